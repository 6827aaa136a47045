"""Find the cells that lie between set cells along all three axes.

For each axis, a table gives the first and last set cell of every line, by columns of leaves.
"""

import numpy as np
import warp as wp

from ..core.arrays import collect, empty, read_back, upload
from ..core.bits import NONE, ONE, bit, lowest_bit
from ..core.launch import OPTIONS, launch
from ..grid.crossings import Crossings, edge_slot, find_crossings
from ..grid.grid import Grid, key_of, keys_of, make_grid, new_masks
from ..grid.topology import trimmed, with_lower_neighbours
from ..spatial.bins import bin_range
from ..spatial.fixed_point import axis_last, bounds
from ..spatial.groups import group_cells

wp.set_module_options(OPTIONS)

_EMPTY, _MIXED, _FULL = 0, 1, 2
_FAR = 1 << 30  # Beyond any cell.


@wp.struct
class _Projection:
    """Columns of leaves along an axis, sorted by their coordinates with that axis last and zero."""

    coords: wp.array[wp.vec3i]
    keys: wp.array[wp.int64]
    spans: wp.array2d[wp.vec2i]  # [column, line]: the first and last set cell.
    limits: wp.array[wp.vec4i]  # The least and greatest of the first ones, and of the last ones.


@wp.kernel
def _span_lines_kernel(
    first: int,
    crossings: Crossings,
    axis: int,
    starts: wp.array[int],
    order: wp.array[int],
    projection: _Projection,
    spans: wp.array2d[wp.vec2i],
):
    """A thread owns a column, with its 64 lines."""
    column = first + wp.tid()
    for line in range(64):
        spans[column, line] = wp.vec2i(_FAR, -_FAR)
    start, stop = bin_range(starts, order, column)
    for slab in range(start * 8, stop * 8):
        leaf = order[slab >> 3]
        edges = crossings.edges[edge_slot(leaf, slab & 7, axis)]
        while edges != NONE:
            at = axis_last(
                crossings.grid.coords[leaf] * 8 + wp.vec3i(slab & 7, lowest_bit(edges) >> 3, lowest_bit(edges) & 7),
                axis,
            )
            edges = edges & (edges - ONE)
            span = spans[column, (at[0] & 7) * 8 + (at[1] & 7)]
            spans[column, (at[0] & 7) * 8 + (at[1] & 7)] = wp.vec2i(wp.min(span[0], at[2] + 1), wp.max(span[1], at[2]))
    least, most = wp.vec2i(_FAR), wp.vec2i(-_FAR)
    for line in range(64):
        least, most = wp.min(least, spans[column, line]), wp.max(most, spans[column, line])
    projection.limits[column] = wp.vec4i(least[0], most[0], least[1], most[1])


@wp.func
def _column_at(projection: _Projection, coords: wp.vec3i, axis: int):
    """Return the column that holds the leaf at `coords`, or -1."""
    p = axis_last(coords, axis)
    found = wp.lower_bound(projection.keys, key_of(wp.vec3i(p[0], p[1], 0)))
    return wp.where(projection.keys[found] == key_of(wp.vec3i(p[0], p[1], 0)), found, -1)


@wp.func
def _cover(projection: _Projection, coords: wp.vec3i, axis: int):
    """Return whether the spans along one axis leave the leaf at `coords` `_EMPTY`, `_MIXED` or `_FULL`."""
    column = _column_at(projection, coords, axis)
    low = coords[axis] * 8
    limits = projection.limits[wp.max(column, 0)]
    if column < 0 or low + 7 < limits[0] or low > limits[3]:
        return _EMPTY
    return wp.where(low >= limits[1] and low + 7 <= limits[2], _FULL, _MIXED)


@wp.func
def _covered(x: _Projection, y: _Projection, z: _Projection, coords: wp.vec3i):
    return wp.min(_cover(x, coords, 0), wp.min(_cover(y, coords, 1), _cover(z, coords, 2)))


@wp.kernel
def _outer_leaves_kernel(
    first: int, x: _Projection, y: _Projection, z: _Projection, starts: wp.array[int], coords: wp.array[wp.vec3i]
):
    """A thread owns a column along z. For `collect`, it lists its leaves that are neither empty nor buried.

    It steps by the columns along x that cross it, and so skips the gaps between islands.
    """
    column = first + wp.tid()
    column_coords = z.coords[column]
    limits = z.limits[column]
    slot = int(starts[column])
    across = wp.lower_bound(x.keys, key_of(wp.vec3i(column_coords[1], wp.min(limits[0] >> 3, 1 << 19), 0)))
    while across < x.keys.shape[0] and x.coords[wp.min(across, x.keys.shape[0] - 1)][0] == column_coords[1]:
        own = wp.vec3i(column_coords[0], column_coords[1], x.coords[across][1])
        if own[2] * 8 > limits[3]:
            break
        across += 1
        cover = _covered(x, y, z, own)
        side = int(0)
        while cover == _FULL and side < 6:
            beside = wp.vec3i(own)
            beside[side >> 1] += (side & 1) * 2 - 1
            cover = wp.max(_covered(x, y, z, beside), _MIXED)
            side += 1
        if cover == _MIXED:
            if coords.shape[0] > 0:
                coords[slot] = own
            slot += 1
    if coords.shape[0] == 0:
        starts[column] = slot


@wp.func
def _is_between(projection: _Projection, column: int, sample: wp.vec3i, axis: int):
    p = axis_last(sample, axis)
    span = projection.spans[column, (p[0] & 7) * 8 + (p[1] & 7)]
    return p[2] >= span[0] and p[2] <= span[1]


@wp.kernel
def _fill_kernel(
    first: int, x: _Projection, y: _Projection, z: _Projection, coords: wp.array[wp.vec3i], masks: wp.array2d[wp.uint64]
):
    """A thread owns a slab's mask."""
    slab = first + wp.tid()
    own = coords[slab >> 3]
    mask = wp.uint64(NONE)
    i, j, k = _column_at(x, own, 0), _column_at(y, own, 1), _column_at(z, own, 2)
    for place in range(wp.where(wp.min(i, wp.min(j, k)) < 0, 0, 64)):
        p = own * 8 + wp.vec3i(slab & 7, place >> 3, place & 7)
        if _is_between(x, i, p, 0) and _is_between(y, j, p, 1) and _is_between(z, k, p, 2):
            mask = mask | bit(place)
    masks[slab >> 3, slab & 7] = mask


def _project(crossings: Crossings, axis: int) -> _Projection:
    grid = crossings.grid
    flat = np.roll(read_back(grid.coords), 2 - axis, axis=1) * (1, 1, 0)
    device = grid.masks.device
    columns = group_cells(upload(flat, wp.vec3i, device), np.array(bounds(flat)))
    projection = _Projection()
    count = len(columns.coords)
    projection.coords, projection.keys = columns.coords, keys_of(columns.coords)
    projection.spans = empty((count, 64), wp.vec2i, device)
    projection.limits = empty(count, wp.vec4i, device)
    launch(
        _span_lines_kernel,
        count,
        crossings,
        axis,
        columns.starts,
        columns.members,
        projection,
        projection.spans,
        cost=1000,
    )
    return projection


def fill_orthographic(grid: Grid) -> Grid:
    """Return the cells that lie within the span of set cells on their line along each of the three axes."""
    if grid.count == 0:
        return grid
    crossings = find_crossings(grid)
    device = grid.masks.device
    projections = [_project(crossings, axis) for axis in range(3)]
    (outer,) = collect(
        _outer_leaves_kernel, len(projections[2].keys), *projections, dtypes=(wp.vec3i,), device=device, cost=5000
    )
    coords = with_lower_neighbours(outer)
    masks = new_masks(len(coords), device)
    launch(_fill_kernel, 8 * len(coords), *projections, coords, masks, cost=300)
    return trimmed(make_grid(coords, masks))
