"""Lay a grid out as OpenVDB stores it: the active values of each leaf end to end, and a sign for each tile."""

import numpy as np
import warp as wp

from ..core.arrays import empty, upload
from ..core.bits import NONE, ONE, count_bits, lowest_bit, unsigned
from ..core.launch import OPTIONS, launch
from .band import Band, Row
from .grid import Grid, key_of, leaf_at_rank

wp.set_module_options(OPTIONS)


@wp.kernel
def _mark_within_kernel(first: int, values: wp.array2d[Row], width: float, masks: wp.array2d[wp.uint64]):
    """A thread owns a slab's mask."""
    slab = unsigned(first + wp.tid())
    mask = NONE
    for y in range(8):
        row = values[slab >> 3, (slab & 7) * 8 + y]
        lanes = int(0)
        for z in range(8):
            lanes = lanes | (int(wp.abs(row[z]) < width) << z)
        mask = mask | (wp.uint64(lanes) << wp.uint64(y * 8))
    masks[slab >> 3, slab & 7] = mask


@wp.kernel
def _count_active_kernel(first: int, active: wp.array2d[wp.uint64], counts: wp.array[int]):
    """A thread owns a leaf."""
    leaf = first + wp.tid()
    count = int(0)
    for x in range(8):
        count += count_bits(active[leaf, x])
    counts[leaf] = count


@wp.kernel
def _pack_values_kernel(
    first: int,
    values: wp.array2d[float],
    active: wp.array2d[wp.uint64],
    leaves: wp.array[int],
    starts: wp.array[int],
    divisor: float,
    scale: float,
    packed: wp.array[float],
):
    """A thread owns the values of one of `leaves`."""
    item = first + wp.tid()
    leaf, slot = unsigned(leaves[item]), int(starts[item])
    x = int(0)
    while x < 8:
        left = wp.uint64(active[leaf, x])
        while left != NONE:
            packed[unsigned(slot)] = values[leaf, unsigned(x * 64 + lowest_bit(left))] / divisor * scale
            left = left & (left - ONE)
            slot += 1
        x += 1


@wp.kernel
def _sign_tiles_kernel(first: int, grid: Grid, nodes: wp.array[wp.vec3i], step: int, is_inside: wp.array4d[bool]):
    """A thread owns a column of a node's tiles."""
    item = first + wp.tid()
    side = is_inside.shape[1]
    node, x, y = item // (side * side), (item // side) % side, item % side
    key = key_of(nodes[node] + wp.vec3i(x, y, 0) * step)
    rank = int(wp.lower_bound(grid.keys, key))
    for z in range(side):
        while rank + 1 < grid.count and grid.keys[rank] < key:
            rank += 1
        is_inside[node, x, y, z] = grid.masks[leaf_at_rank(grid, rank, key), 0] & ONE != NONE
        key += wp.int64(step)


def within_band(band: Band) -> wp.array:
    """Return [leaf, slab] masks of the samples whose values are not clamped."""
    masks = empty((band.grid.count, 8), wp.uint64, band.values.device)
    launch(_mark_within_kernel, band.grid.count * 8, band.values, band.width, masks, cost=15)
    return masks


def count_active(active: wp.array, leaves: int) -> wp.array:
    counts = empty(leaves, wp.int32, active.device)
    launch(_count_active_kernel, leaves, active, counts, cost=5)
    return counts


def pack_values(
    values: wp.array, active: wp.array, leaves: np.ndarray, starts: np.ndarray, divisor: float, scale: float
) -> wp.array:
    """Return the `active` ones of the [leaf, 512] `values` in some `leaves`, over `divisor` and times `scale`.

    `starts` ends with their number.
    """
    packed = empty(int(starts[-1]), wp.float32, values.device)
    places = (upload(each, wp.int32, values.device) for each in (leaves, starts))
    launch(_pack_values_kernel, len(leaves), values, active, *places, divisor, scale, packed, cost=300)
    return packed


def tile_signs(grid: Grid, nodes: wp.array, side: int, step: int) -> wp.array:
    """Return [node, x, y, z]: whether a tile's first sample is inside. Tiles are `step` leaves wide."""
    is_inside = empty((len(nodes), side, side, side), wp.bool, nodes.device)
    launch(_sign_tiles_kernel, len(nodes) * side * side, grid, nodes, step, is_inside, cost=50 + 3 * side)
    return is_inside
