"""Make grids of cells, and read their cells back. Leaves that are full and buried are not stored."""

import numpy as np
import warp as wp

from ..core.arrays import collect, empty, full, read_back, scan
from ..core.bits import ALL, FIRST_Z, NONE, ONE, bit, count_bits, lowest_bit
from ..core.launch import OPTIONS, launch
from ..grid.grid import Grid, key_of, keys_of, make_grid, new_masks, sign_at, unique_coords
from ..grid.topology import trimmed
from ..spatial.bins import bin_range
from ..spatial.groups import group_cells

wp.set_module_options(OPTIONS)


@wp.kernel
def _set_bits_kernel(
    first: int, cells: wp.array[wp.vec3i], starts: wp.array[int], order: wp.array[int], masks: wp.array2d[wp.uint64]
):
    """A thread owns a leaf's masks."""
    leaf = first + wp.tid()
    start, stop = bin_range(starts, order, leaf)
    for member in range(start, stop):
        cell = cells[order[member]]
        masks[leaf, cell[0] & 7] = masks[leaf, cell[0] & 7] | bit((cell[1] & 7) * 8 + (cell[2] & 7))


@wp.kernel
def _touched_leaves_kernel(
    first: int,
    given: wp.array[wp.vec3i],
    masks: wp.array2d[wp.uint64],
    starts: wp.array[int],
    coords: wp.array[wp.vec3i],
):
    """A thread owns a given leaf. For `collect`, it lists the leaves whose closed boxes hold one of its cells."""
    leaf = first + wp.tid()
    anywhere = wp.uint64(NONE)
    slot = int(starts[leaf])
    for x in range(8):
        anywhere = anywhere | masks[leaf, x]
    for step in range(8):
        facing = wp.where((step & 2) != 0, wp.uint64(255), ALL) & wp.where((step & 1) != 0, FIRST_Z, ALL)
        if (wp.where(step >= 4, masks[leaf, 0], anywhere) & facing) != NONE:
            if coords.shape[0] > 0:
                coords[slot] = given[leaf] - wp.vec3i(step >> 2, (step >> 1) & 1, step & 1)
            slot += 1
    if coords.shape[0] == 0:
        starts[leaf] = slot


@wp.kernel
def _move_masks_kernel(
    first: int,
    given: wp.array[wp.vec3i],
    old: wp.array2d[wp.uint64],
    keys: wp.array[wp.int64],
    masks: wp.array2d[wp.uint64],
):
    """A thread owns a given leaf, and copies its masks to its place among `keys`, if it has one."""
    leaf = first + wp.tid()
    found = wp.lower_bound(keys, key_of(given[leaf]))
    for x in range(wp.where(keys[found] == key_of(given[leaf]), 8, 0)):
        masks[found, x] = old[leaf, x]


@wp.func
def _buried_above(grid: Grid, leaf: int):
    """Return the number of full leaves that are missing just above `leaf`."""
    if grid.neighbours[leaf, 14] != grid.count + 1:
        return 0
    return grid.coords[leaf + 1][2] - grid.coords[leaf][2] - 1


@wp.kernel
def _count_kernel(first: int, grid: Grid, counts: wp.array[wp.int64]):
    """A thread owns a leaf's count, which includes the buried leaves just above it."""
    leaf = first + wp.tid()
    count = int(0)
    for x in range(8):
        count += count_bits(grid.masks[leaf, x])
    counts[leaf] = wp.int64(count) + wp.int64(_buried_above(grid, leaf)) * wp.int64(512)


@wp.kernel
def _all_leaves_kernel(
    first: int, grid: Grid, starts: wp.array[int], coords: wp.array[wp.vec3i], sources: wp.array[int]
):
    """A thread owns a leaf. For `collect`, it lists it and the buried leaves above, each with its row of masks."""
    leaf = first + wp.tid()
    if coords.shape[0] == 0:
        starts[leaf] = 1 + _buried_above(grid, leaf)
        return
    for step in range(starts[leaf + 1] - starts[leaf]):
        coords[starts[leaf] + step] = grid.coords[leaf] + wp.vec3i(0, 0, step)
        sources[starts[leaf] + step] = wp.where(step == 0, leaf, grid.count + 1)


@wp.func
def _first_from(keys: wp.array[wp.int64], key: wp.int64):
    """Return the index of the first key that is at least `key`, or the number of keys."""
    found = wp.lower_bound(keys, key)
    return found + int(keys[found] < key)


@wp.kernel
def _list_cells_kernel(
    first: int,
    masks: wp.array2d[wp.uint64],
    coords: wp.array[wp.vec3i],
    sources: wp.array[int],
    keys: wp.array[wp.int64],
    starts: wp.array[int],
    cells: wp.array[wp.vec3i],
):
    """A thread owns a leaf's rows. It counts their cells, or lists them once `cells` has room.

    Rows are numbered in the order of their cells, so that the list needs no sorting.
    """
    leaf = first + wp.tid()
    row_step, plane_step = wp.int64(1 << 21), wp.int64(1 << 21) << wp.int64(21)
    column_key, plane_key = keys[leaf] & -row_step, keys[leaf] & -plane_step
    column, plane = _first_from(keys, column_key), _first_from(keys, plane_key)
    in_column = _first_from(keys, column_key + row_step) - column
    in_plane = _first_from(keys, plane_key + plane_step) - plane
    for row in range(64):
        slot = plane * 64 + ((row >> 3) * in_plane + column - plane) * 8 + (row & 7) * in_column + leaf - column
        bits = (masks[sources[leaf], row >> 3] >> wp.uint64((row & 7) * 8)) & wp.uint64(255)
        if cells.shape[0] == 0:
            starts[slot] = count_bits(bits)
        else:
            for member in range(starts[slot], starts[slot + 1]):
                cells[member] = coords[leaf] * 8 + wp.vec3i(row >> 3, row & 7, lowest_bit(bits))
                bits = bits & (bits - ONE)


@wp.kernel
def _contains_kernel(first: int, grid: Grid, cells: wp.array[wp.vec3i], found: wp.array[bool]):
    """A thread owns a query cell."""
    item = first + wp.tid()
    found[item] = sign_at(grid, cells[item]) != 0


def from_leaves(given: wp.array, masks: wp.array) -> Grid:
    """Return the grid whose cells are set in `masks`, for the distinct leaves at the coordinates `given`."""
    device = masks.device
    coords = unique_coords(
        *collect(_touched_leaves_kernel, len(given), given, masks, dtypes=(wp.vec3i,), device=device, cost=20)
    )
    moved = new_masks(len(coords), device)
    launch(_move_masks_kernel, len(given) if len(coords) else 0, given, masks, keys_of(coords), moved, cost=50)
    return trimmed(make_grid(coords, moved))


def from_cells(cells: wp.array, box: np.ndarray) -> Grid:
    """Return the grid of some cells, which lie within `box`."""
    leaves = group_cells(cells, box, shift=3)
    masks = full((len(leaves.coords), 8), 0, wp.uint64, cells.device)
    count = len(leaves.coords)
    launch(_set_bits_kernel, count, cells, leaves.starts, leaves.members, masks, cost=4 * len(cells) / max(count, 1))
    return from_leaves(leaves.coords, masks)


def count_cells(grid: Grid) -> int:
    counts = empty(grid.count, wp.int64, grid.masks.device)
    launch(_count_kernel, grid.count, grid, counts)
    return int(read_back(counts).sum())


def list_cells(grid: Grid) -> wp.array:
    """Return every set cell, sorted by (x, y, z)."""
    device = grid.masks.device
    coords, sources = collect(_all_leaves_kernel, grid.count, grid, dtypes=(wp.vec3i, wp.int32), device=device, cost=10)
    given = (grid.masks, coords, sources, keys_of(coords))
    starts = full(64 * len(coords) + 1, 0, wp.int32, device)
    launch(_list_cells_kernel, len(coords), *given, starts, None, cost=300)
    cells = empty(scan(starts), wp.vec3i, device)
    launch(_list_cells_kernel, len(coords) if len(cells) else 0, *given, starts, cells, cost=1000)
    return cells


def contains(grid: Grid, cells: wp.array) -> wp.array:
    """Return whether each of `cells` is set."""
    found = empty(len(cells), wp.bool, cells.device)
    launch(_contains_kernel, len(cells), grid, cells, found, cost=40)
    return found
