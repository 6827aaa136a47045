"""Formulas that work sample by sample on the values of the same leaves. Each overwrites its last array."""

import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from ..grid.band import Row

wp.set_module_options(OPTIONS)

FILLET_DEPTH = 1.5  # In voxels: how far a fillet reaches into the solids that it joins.
FILLET_REACH = 3.0  # In radii. A fillet is whole for two, which is enough for surfaces that meet at 30 degrees.
FADE_MARGIN = 2.0  # In voxels, added to that reach.
TAPER_REACH = 2**0.5  # The least gap to a fixed point, over the height above the surface: a slope of 45 degrees.
_TAPER_FADE = 2.0  # In voxels: the least width over which weights rise beside a fixed point.


@wp.kernel
def _sample_points_kernel(first: int, coords: wp.array[wp.vec3i], points: wp.array[wp.vec3]):
    """A thread owns a row."""
    item = first + wp.tid()
    start = coords[item >> 6] * 8 + wp.vec3i((item >> 3) & 7, item & 7, 0)
    for z in range(8):
        points[item * 8 + z] = wp.vec3(start + wp.vec3i(0, 0, z))


@wp.kernel
def _fillet_kernel(
    first: int,
    radius: float,
    is_round: bool,
    signs: wp.vec2,
    joint_distances: wp.array2d[Row],
    others: wp.array2d[Row],
    values: wp.array2d[Row],
):
    """A thread owns a row."""
    item = first + wp.tid()
    own = values[item >> 6, item & 63] * signs[0]
    other = others[item >> 6, item & 63] * signs[1]
    joint = joint_distances[item >> 6, item & 63]
    for z in range(8):
        # The fillet fades out where the surfaces merely run close.
        remaining = FILLET_REACH * radius + FADE_MARGIN - joint[z]
        size = smaller(radius, remaining)
        a, b = size - own[z], size - other[z]
        profile = wp.where(is_round, size - wp.sqrt(a * a + b * b), (size - a - b) * 0.70710678)
        own[z] = larger(larger(profile, -smaller(a, b)), larger(larger(a, b) - size - FILLET_DEPTH, 0.5 - remaining))
    values[item >> 6, item & 63] = own


@wp.kernel
def _gyroid_kernel(first: int, coords: wp.array[wp.vec3i], period: float, level: float, values: wp.array2d[Row]):
    """A thread owns a leaf, for which 24 sines and cosines are enough."""
    leaf = first + wp.tid()
    frequency = 6.2831853 / period
    sines, cosines = wp.matrix(0.0, shape=(3, 8)), wp.matrix(0.0, shape=(3, 8))
    for entry in range(24):
        angle = float(coords[leaf][entry >> 3] * 8 + (entry & 7)) * frequency
        sines[entry >> 3, entry & 7] = wp.sin(angle)
        cosines[entry >> 3, entry & 7] = wp.cos(angle)
    for row in range(64):
        x, y = row >> 3, row & 7
        own = values[leaf, row]
        for z in range(8):
            gyroid = sines[0, x] * cosines[1, y] + sines[1, y] * cosines[2, z] + sines[2, z] * cosines[0, x]
            own[z] = larger(own[z], (gyroid - level) / frequency)
        values[leaf, row] = own


@wp.kernel
def _sweep_kernel(first: int, distance: float, weights: wp.array2d[Row], values: wp.array2d[Row]):
    """A thread owns a row."""
    item = first + wp.tid()
    own = values[item >> 6, item & 63] * wp.sign(distance)
    weight = weights[item >> 6, item & 63]
    for z in range(8):
        own[z] = larger(own[z] - weight[z] * wp.abs(distance), -1.0 - own[z])
    values[item >> 6, item & 63] = own


@wp.kernel
def _mix_kernel(first: int, others: wp.array2d[Row], weights: wp.array2d[Row], values: wp.array2d[Row]):
    """A thread owns a row."""
    item = first + wp.tid()
    other = others[item >> 6, item & 63]
    values[item >> 6, item & 63] = other + wp.cw_mul(
        values[item >> 6, item & 63] - other, weights[item >> 6, item & 63]
    )


@wp.kernel
def _mix_tapered_kernel(
    first: int, others: wp.array2d[Row], weights: wp.array2d[Row], gaps: wp.array2d[Row], values: wp.array2d[Row]
):
    """A thread owns a row."""
    item = first + wp.tid()
    other = others[item >> 6, item & 63]
    weight = weights[item >> 6, item & 63]
    gap = gaps[item >> 6, item & 63]
    own = values[item >> 6, item & 63]
    for z in range(8):
        mixed = other[z] + (own[z] - other[z]) * smaller(weight[z], larger(gap[z] - 1.0, 0.0) / _TAPER_FADE)
        side, height = wp.sign(other[z]), wp.abs(other[z])
        own[z] = side * larger(side * mixed, smaller(height, TAPER_REACH * height - gap[z]))
    values[item >> 6, item & 63] = own


def _rows(values: wp.array) -> int:
    """Return the number of rows, without those of the two constant leaves."""
    return (len(values) - 2) * 64


def sample_points(coords: wp.array) -> wp.array:
    """Return the positions of all samples of the leaves at `coords`, in the order of a band's values."""
    points = empty(len(coords) * 512, wp.vec3, coords.device)
    launch(_sample_points_kernel, len(coords) * 64, coords, points)
    return points


def fillet(
    radius: float, is_round: bool, signs: tuple[int, int], joint_distances: wp.array, others: wp.array, values: wp.array
) -> None:
    """Turn `values` into the field of the round fillet or chamfer between two solids, `values` and `others`.

    A solid is taken inside out where its sign is -1. `joint_distances` are to the curve in which the surfaces meet.
    """
    launch(_fillet_kernel, _rows(values), radius, is_round, wp.vec2(*signs), joint_distances, others, values, cost=8)


def subtract_gyroid(coords: wp.array, period: float, level: float, values: wp.array) -> None:
    """Subtract the network of struts in which the gyroid function is above `level`. `period` is in voxels."""
    launch(_gyroid_kernel, len(coords), coords, period, level, values, cost=1000)


def sweep(distance: float, weights: wp.array, values: wp.array) -> None:
    """Turn distances into the field of what the surface sweeps in moving by `distance` times `weights`.

    The swept solid starts a voxel behind the surface.
    """
    launch(_sweep_kernel, _rows(values), distance, weights, values, cost=4)


def mix(others: wp.array, weights: wp.array, values: wp.array) -> None:
    """Interpolate linearly from `others`, at weight 0, to `values`, at weight 1."""
    launch(_mix_kernel, _rows(values), others, weights, values, cost=4)


def mix_tapered(others: wp.array, weights: wp.array, gaps: wp.array, values: wp.array) -> None:
    """Do as `mix` does, but taper the change toward the points of the surface of `others` that must stay put.

    `gaps` are distances to those points. Samples within a voxel of one keep their value.
    """
    launch(_mix_tapered_kernel, _rows(values), others, weights, gaps, values, cost=8)
