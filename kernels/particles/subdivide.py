"""Halve the voxels of a band by cubic B-spline subdivision, whose limit has no creases between the old samples."""

import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, launch
from ..grid.band import Band, Row, make_band, new_values, value_near
from ..grid.grid import Grid, find, unique_coords
from ..grid.topology import narrowed

wp.set_module_options(OPTIONS)

VARIANCE = 0.25  # By how much one subdivision blurs, in old voxels squared.


@wp.func
def _weights(fine: int):
    """Return the weights of the old samples from `fine // 2 - 1` on."""
    return wp.where((fine & 1) == 0, wp.vec3(0.125, 0.75, 0.125), wp.vec3(0.0, 0.5, 0.5))


@wp.kernel
def _list_children_kernel(first: int, coords: wp.array[wp.vec3i], children: wp.array[wp.vec3i]):
    """A thread owns one of a leaf's eight children."""
    item = first + wp.tid()
    children[item] = coords[item >> 3] * 2 + wp.vec3i((item >> 2) & 1, (item >> 1) & 1, item & 1)


@wp.kernel
def _subdivide_kernel(
    first: int, grid: Grid, old: wp.array2d[Row], coords: wp.array[wp.vec3i], values: wp.array2d[Row]
):
    """A thread owns a slab of `values`, which are in the new voxels."""
    item = first + wp.tid()
    child, x = coords[item >> 3], item & 7
    leaf = find(grid, wp.vec3i(child[0] >> 1, child[1] >> 1, child[2] >> 1))
    low = wp.vec3i((child[0] & 1) * 4 + (x >> 1), (child[1] & 1) * 4, (child[2] & 1) * 4) - wp.vec3i(1)
    plane = wp.zeros(36, dtype=float)[:]
    for tap in range(108):
        at = tap % 36
        plane[at] += _weights(x)[tap // 36] * value_near(
            grid, old, leaf, low[0] + tap // 36, low[1] + at // 6, low[2] + at % 6
        )
    for lane in range(64):
        y, z = lane >> 3, lane & 7
        total = float(0.0)
        for dy in range(3):
            at = ((y >> 1) + dy) * 6 + (z >> 1)
            total += _weights(y)[dy] * wp.dot(_weights(z), wp.vec3(plane[at], plane[at + 1], plane[at + 2]))
        values[item >> 3, x * 8 + y][z] = 2.0 * total


def subdivided(band: Band, width: float) -> Band:
    """Return a band of `width` on the lattice whose sample 2i is the old sample i."""
    device = band.values.device
    children = empty(8 * band.grid.count, wp.vec3i, device)
    launch(_list_children_kernel, len(children), band.grid.coords, children, cost=2)
    coords = unique_coords(children)
    values = new_values(len(coords), width, device)
    launch(_subdivide_kernel, 8 * len(coords), band.grid, band.values, coords, values, cost=400)
    return narrowed(make_band(coords, values, width), width)
