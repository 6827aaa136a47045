"""Formulas that work sample by sample on the values of the same leaves. Each overwrites its last array."""

import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from ..grid.band import Row

wp.set_module_options(OPTIONS)

FILLET_DEPTH = 1.5  # How far a fillet reaches into the solids that it joins.
FILLET_REACH = 3.0  # In radii. A fillet is whole for two, which is enough for surfaces that meet at 30 degrees.


@wp.kernel
def _sample_points_kernel(first: int, cells: wp.array[wp.vec3i], points: wp.array[wp.vec3]):
    item = first + wp.tid()
    start = cells[item >> 6] * 8 + wp.vec3i((item >> 3) & 7, item & 7, 0)
    for z in range(8):
        points[item * 8 + z] = wp.vec3(start + wp.vec3i(0, 0, z))


@wp.kernel
def _fillet_kernel(
    first: int,
    radius: float,
    is_round: bool,
    signs: wp.vec2,
    seams: wp.array2d[Row],
    others: wp.array2d[Row],
    values: wp.array2d[Row],
):
    item = first + wp.tid()
    own = values[item >> 6, item & 63] * signs[0]
    other = others[item >> 6, item & 63] * signs[1]
    seam = seams[item >> 6, item & 63]
    for z in range(8):
        left = FILLET_REACH * radius + 2.0 - seam[z]  # The fillet fades out where the surfaces merely run close.
        size = smaller(radius, left)
        a, b = size - own[z], size - other[z]
        profile = wp.where(is_round, size - wp.sqrt(a * a + b * b), (size - a - b) * 0.70710678)
        own[z] = larger(larger(profile, -smaller(a, b)), larger(larger(a, b) - size - FILLET_DEPTH, 0.5 - left))
    values[item >> 6, item & 63] = own


@wp.kernel
def _gyroid_kernel(first: int, cells: wp.array[wp.vec3i], period: float, level: float, values: wp.array2d[Row]):
    leaf = first + wp.tid()
    turn = 6.2831853 / period
    sines, cosines = wp.matrix(0.0, shape=(3, 8)), wp.matrix(0.0, shape=(3, 8))
    for entry in range(24):
        angle = float(cells[leaf][entry >> 3] * 8 + (entry & 7)) * turn
        sines[entry >> 3, entry & 7] = wp.sin(angle)
        cosines[entry >> 3, entry & 7] = wp.cos(angle)
    for row in range(64):
        x, y = row >> 3, row & 7
        own = values[leaf, row]
        for z in range(8):
            gyroid = sines[0, x] * cosines[1, y] + sines[1, y] * cosines[2, z] + sines[2, z] * cosines[0, x]
            own[z] = larger(own[z], (gyroid - level) / turn)
        values[leaf, row] = own


@wp.kernel
def _sweep_kernel(first: int, distance: float, weights: wp.array2d[Row], values: wp.array2d[Row]):
    item = first + wp.tid()
    own = values[item >> 6, item & 63] * wp.sign(distance)
    weight = weights[item >> 6, item & 63]
    for z in range(8):
        own[z] = larger(own[z] - weight[z] * wp.abs(distance), -1.0 - own[z])
    values[item >> 6, item & 63] = own


@wp.kernel
def _mix_kernel(first: int, others: wp.array2d[Row], shares: wp.array2d[Row], values: wp.array2d[Row]):
    item = first + wp.tid()
    other = others[item >> 6, item & 63]
    values[item >> 6, item & 63] = other + wp.cw_mul(values[item >> 6, item & 63] - other, shares[item >> 6, item & 63])


def _rows(values: wp.array) -> int:
    return (len(values) - 2) * 64


def sample_points(cells: wp.array) -> wp.array:
    """Give the positions of all samples of the leaves at `cells`."""
    points = empty(len(cells) * 512, wp.vec3, cells.device)
    launch(_sample_points_kernel, len(cells) * 64, cells, points)
    return points


def fillet(
    radius: float, is_round: bool, signs: tuple[int, int], seams: wp.array, others: wp.array, values: wp.array
) -> None:
    """Describe the piece that fills the seam between two solids, each taken inside out where its sign is -1."""
    launch(_fillet_kernel, _rows(values), radius, is_round, wp.vec2(*signs), seams, others, values, cost=8)


def subtract_gyroid(cells: wp.array, period: float, level: float, values: wp.array) -> None:
    """Take away the network of struts in which the gyroid function is above `level`."""
    launch(_gyroid_kernel, len(cells), cells, period, level, values, cost=1000)


def sweep(distance: float, weights: wp.array, values: wp.array) -> None:
    """Describe what a surface sweeps in moving by `distance` times `weights`, starting a voxel behind it."""
    launch(_sweep_kernel, _rows(values), distance, weights, values, cost=4)


def mix(others: wp.array, shares: wp.array, values: wp.array) -> None:
    """Keep only `shares` of the way from `others` to `values`."""
    launch(_mix_kernel, _rows(values), others, shares, values, cost=4)
