"""Set every closed cell that a closed triangle meets, by the 13 separating axes (Akenine-Möller, 2001)."""

import warp as wp

from ..core.arrays import full
from ..core.bits import NONE, bit
from ..core.launch import EXACT_OPTIONS, launch_slabs, owned_slabs
from ..grid.grid import Grid
from ..spatial.bins import bin_range, bin_triangles
from ..spatial.fixed_point import UNIT, Triangles
from .build import from_leaves

wp.set_module_options(EXACT_OPTIONS)

_HALF = wp.constant(wp.float64(0.5))


@wp.func
def _range_along(axis: wp.vec3d, p: wp.vec3d, q: wp.vec3d):
    """Return the interval along `axis` for a cell's centre in which its projection overlaps a segment's."""
    radius = _HALF * (wp.abs(axis[0]) + wp.abs(axis[1]) + wp.abs(axis[2]))
    a = wp.dot(axis, p)
    b = wp.dot(axis, q)
    return wp.vec2d(wp.where(a < b, a, b) - radius, wp.where(a < b, b, a) + radius)


@wp.func
def _allows(axis: wp.vec3d, limits: wp.vec2d, centre: wp.vec3d):
    """Return whether `axis` fails to separate the triangle from the cell around `centre`."""
    along = wp.dot(axis, centre)
    return along >= limits[0] and along <= limits[1]


@wp.func
def _sides_allow(a: wp.vec3d, b: wp.vec3d, c: wp.vec3d, edge: wp.vec3d, centre: wp.vec3d):
    """Return whether none of the three axes across both `edge` and a side of the triangle separates the two."""
    first, second, third = wp.cross(edge, b - a), wp.cross(edge, c - b), wp.cross(edge, a - c)
    return (
        _allows(first, _range_along(first, a, c), centre)
        and _allows(second, _range_along(second, b, a), centre)
        and _allows(third, _range_along(third, c, b), centre)
    )


@wp.kernel
def _voxelize_kernel(
    first: int,
    span: int,
    positions: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    coords: wp.array[wp.vec3i],
    starts: wp.array[int],
    members: wp.array[int],
    masks: wp.array2d[wp.uint64],
):
    """A thread owns the masks of `span` slabs of a leaf."""
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    origin = wp.vec3d(coords[leaf] * 8) + wp.vec3d(_HALF)
    unit = wp.identity(3, dtype=wp.float64)
    start, stop = bin_range(starts, members, leaf)
    for member in range(start, stop):
        face = faces[members[member]]
        a, b, c = positions[face[0]] - origin, positions[face[1]] - origin, positions[face[2]] - origin
        low = wp.vec3i()
        high = wp.vec3i()
        long_axes = int(0)
        for axis in range(3):
            least = wp.where(a[axis] < b[axis], a[axis], b[axis])
            most = wp.where(a[axis] < b[axis], b[axis], a[axis])
            low[axis] = int(wp.ceil(wp.where(c[axis] < least, c[axis], least) - _HALF))
            high[axis] = int(wp.floor(wp.where(c[axis] > most, c[axis], most) + _HALF))
            long_axes += int(high[axis] > low[axis])
        low, high = wp.max(low, wp.vec3i(x_start, 0, 0)), wp.min(high, wp.vec3i(x_stop - 1, 7, 7))
        normal = wp.cross(b - a, c - a)
        plane = _range_along(normal, a, a)
        for x in range(low[0], high[0] + 1):
            mask = wp.uint64(masks[leaf, x])
            for y in range(low[1], high[1] + 1):
                for z in range(low[2], high[2] + 1):
                    centre = wp.vec3d(wp.vec3i(x, y, z))
                    if long_axes < 2:  # A triangle within one row of cells meets all that it spans.
                        mask = mask | bit(y * 8 + z)
                    elif (mask & bit(y * 8 + z)) == NONE and _allows(normal, plane, centre):
                        if _sides_allow(a, b, c, unit[0], centre) and _sides_allow(a, b, c, unit[1], centre):
                            mask = mask | wp.where(_sides_allow(a, b, c, unit[2], centre), bit(y * 8 + z), NONE)
            masks[leaf, x] = mask


def voxelize(positions: wp.array, triangles: Triangles) -> Grid:
    """Return the grid of the cells that the triangles meet. Cell (i, j, k) reaches from there to one more.

    `positions` are the exact ones, in voxels, from which `triangles` were rounded.
    """
    bins = bin_triangles(triangles, 2 / UNIT)
    masks = full((len(bins.coords), 8), 0, wp.uint64, positions.device)
    count = len(bins.coords)
    listed = (bins.coords, bins.starts, bins.members)
    cost = 2000 + 100 * len(bins.members) / max(count, 1)
    launch_slabs(_voxelize_kernel, count, positions, triangles.faces, *listed, masks, cost=cost)
    return from_leaves(bins.coords, masks)
