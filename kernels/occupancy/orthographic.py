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
_FAR = 1 << 30


@wp.struct
class _Shadow:
    """Columns along an axis, sorted by their cells as `axis_last` gives them, with zero along the axis."""

    coords: wp.array[wp.vec3i]
    keys: wp.array[wp.int64]
    spans: wp.array2d[wp.vec2i]  # [column, line]: the first and last set cell.
    limits: wp.array[wp.vec4i]  # The least and greatest of the first ones, and of the last ones.


@wp.kernel
def _span_lines_kernel(
    first: int,
    grid: Grid,
    crossings: Crossings,
    axis: int,
    starts: wp.array[int],
    order: wp.array[int],
    shadow: _Shadow,
    spans: wp.array2d[wp.vec2i],
):
    column = first + wp.tid()
    for line in range(64):
        spans[column, line] = wp.vec2i(_FAR, -_FAR)
    start, stop = bin_range(starts, order, column)
    for place in range(start * 8, stop * 8):
        leaf = order[place >> 3]
        edges = crossings.edges[edge_slot(leaf, place & 7, axis)]
        while edges != NONE:
            at = axis_last(
                grid.coords[leaf] * 8 + wp.vec3i(place & 7, lowest_bit(edges) >> 3, lowest_bit(edges) & 7), axis
            )
            edges = edges & (edges - ONE)
            span = spans[column, (at[0] & 7) * 8 + (at[1] & 7)]
            spans[column, (at[0] & 7) * 8 + (at[1] & 7)] = wp.vec2i(wp.min(span[0], at[2] + 1), wp.max(span[1], at[2]))
    least, most = wp.vec2i(_FAR), wp.vec2i(-_FAR)
    for line in range(64):
        least, most = wp.min(least, spans[column, line]), wp.max(most, spans[column, line])
    shadow.limits[column] = wp.vec4i(least[0], most[0], least[1], most[1])


@wp.func
def _column_at(shadow: _Shadow, cell: wp.vec3i, axis: int):
    p = axis_last(cell, axis)
    found = wp.lower_bound(shadow.keys, key_of(wp.vec3i(p[0], p[1], 0)))
    return wp.where(shadow.keys[found] == key_of(wp.vec3i(p[0], p[1], 0)), found, -1)


@wp.func
def _cover(shadow: _Shadow, cell: wp.vec3i, axis: int):
    column, low = _column_at(shadow, cell, axis), cell[axis] * 8
    limits = shadow.limits[wp.max(column, 0)]
    if column < 0 or low + 7 < limits[0] or low > limits[3]:
        return _EMPTY
    return wp.where(low >= limits[1] and low + 7 <= limits[2], _FULL, _MIXED)


@wp.func
def _covered(x: _Shadow, y: _Shadow, z: _Shadow, cell: wp.vec3i):
    return wp.min(_cover(x, cell, 0), wp.min(_cover(y, cell, 1), _cover(z, cell, 2)))


@wp.kernel
def _outer_leaves_kernel(
    first: int, x: _Shadow, y: _Shadow, z: _Shadow, starts: wp.array[int], cells: wp.array[wp.vec3i]
):
    """Walk a column along z by the columns along x that cross it, and so skip the gaps between parts."""
    column = first + wp.tid()
    place, limits, slot = z.coords[column], z.limits[column], int(starts[column])
    crossing = wp.lower_bound(x.keys, key_of(wp.vec3i(place[1], wp.min(limits[0] >> 3, 1 << 19), 0)))
    while crossing < x.keys.shape[0] and x.coords[wp.min(crossing, x.keys.shape[0] - 1)][0] == place[1]:
        cell = wp.vec3i(place[0], place[1], x.coords[crossing][1])
        if cell[2] * 8 > limits[3]:
            break
        crossing += 1
        cover, side = _covered(x, y, z, cell), int(0)
        while cover == _FULL and side < 6:
            beside = wp.vec3i(cell)
            beside[side >> 1] += (side & 1) * 2 - 1
            cover = wp.max(_covered(x, y, z, beside), _MIXED)
            side += 1
        if cover == _MIXED:
            if cells.shape[0] > 0:
                cells[slot] = cell
            slot += 1
    if cells.shape[0] == 0:
        starts[column] = slot


@wp.func
def _is_between(shadow: _Shadow, column: int, sample: wp.vec3i, axis: int):
    p = axis_last(sample, axis)
    span = shadow.spans[column, (p[0] & 7) * 8 + (p[1] & 7)]
    return p[2] >= span[0] and p[2] <= span[1]


@wp.kernel
def _shade_kernel(
    first: int, x: _Shadow, y: _Shadow, z: _Shadow, cells: wp.array[wp.vec3i], masks: wp.array2d[wp.uint64]
):
    slab = first + wp.tid()
    cell, mask = cells[slab >> 3], wp.uint64(NONE)
    i, j, k = _column_at(x, cell, 0), _column_at(y, cell, 1), _column_at(z, cell, 2)
    for place in range(wp.where(wp.min(i, wp.min(j, k)) < 0, 0, 64)):
        p = cell * 8 + wp.vec3i(slab & 7, place >> 3, place & 7)
        if _is_between(x, i, p, 0) and _is_between(y, j, p, 1) and _is_between(z, k, p, 2):
            mask = mask | bit(place)
    masks[slab >> 3, slab & 7] = mask


def _cast(grid: Grid, crossings: Crossings, axis: int) -> _Shadow:
    flat, device = np.roll(read_back(grid.coords), 2 - axis, axis=1) * (1, 1, 0), grid.masks.device
    columns, shadow = group_cells(upload(flat, wp.vec3i, device), np.array(bounds(flat))), _Shadow()
    count = len(columns.coords)
    shadow.coords, shadow.keys = columns.coords, keys_of(columns.coords)
    shadow.spans, shadow.limits = empty((count, 64), wp.vec2i, device), empty(count, wp.vec4i, device)
    launch(
        _span_lines_kernel,
        count,
        grid,
        crossings,
        axis,
        columns.starts,
        columns.members,
        shadow,
        shadow.spans,
        cost=1000,
    )
    return shadow


def fill_orthographic(grid: Grid) -> Grid:
    if grid.count == 0:
        return grid
    crossings, device = find_crossings(grid), grid.masks.device
    shadows = [_cast(grid, crossings, axis) for axis in range(3)]
    (outer,) = collect(
        _outer_leaves_kernel, len(shadows[2].keys), *shadows, dtypes=(wp.vec3i,), device=device, cost=5000
    )
    cells = with_lower_neighbours(outer)
    masks = new_masks(len(cells), device)
    launch(_shade_kernel, 8 * len(cells), *shadows, cells, masks, cost=300)
    return trimmed(make_grid(cells, masks))
