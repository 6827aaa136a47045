"""Follow the lattice lines along z through a surface, where crossings enter and leave the solid by turns."""

import warp as wp

from ..core.arrays import full
from ..core.bits import NONE, ONE, bit, bit_of, lowest_bit
from ..core.launch import OPTIONS, launch
from ..grid.crossings import Crossings, crossing_index, edge_slot, starts_inside_at
from ..grid.grid import Grid, find, new_masks

wp.set_module_options(OPTIONS)

_PerLine = wp.types.vector(8, wp.int32)


@wp.func
def _column_end(cells: wp.array[wp.vec3i], leaf: int):
    """Give the end of the column that starts at `leaf`, or `leaf` itself if none starts there."""
    x, y = cells[leaf][0], cells[leaf][1]
    if leaf > 0 and cells[leaf - 1][0] == x and cells[leaf - 1][1] == y:
        return leaf
    end = leaf + 1
    while end < cells.shape[0] and cells[wp.min(end, cells.shape[0] - 1)][0] == x and cells[end][1] == y:
        end += 1
    return end


@wp.kernel
def _pair_crossings_kernel(
    first: int, grid: Grid, crossings: Crossings, entries: wp.array[int], heights: wp.array[wp.float64]
):
    slab = first + wp.tid()
    x, latest = slab & 7, _PerLine()
    for leaf in range(slab >> 3, _column_end(grid.coords, slab >> 3)):
        edges = crossings.edges[edge_slot(leaf, x, 2)]
        index = crossings.starts[edge_slot(leaf, x, 2)]
        while edges != NONE:
            place = lowest_bit(edges)
            edges = edges & (edges - ONE)
            z, share = wp.float64(grid.coords[leaf][2] * 8 + (place & 7)), wp.float64(crossings.fractions[index] + 1e-3)
            if starts_inside_at(grid, leaf, x, place):
                entries[index] = latest[place >> 3]
                heights[index] = z + share
            else:
                latest[place >> 3] = index
                heights[index] = share - z - wp.float64(1.0)
            index += 1


@wp.kernel
def _enclose_kernel(
    first: int,
    grid: Grid,
    crossings: Crossings,
    labels: wp.array[int],
    wanted: wp.array[bool],
    cells: wp.array[wp.vec3i],
    masks: wp.array2d[wp.uint64],
):
    slab = first + wp.tid()
    x, windings = slab & 7, _PerLine()
    for leaf in range(slab >> 3, _column_end(cells, slab >> 3)):
        source, edges, mask = find(grid, cells[leaf]), wp.uint64(NONE), wp.uint64(NONE)
        if source < grid.count:
            edges = crossings.edges[edge_slot(source, x, 2)]
        for place in range(64):
            mask = mask | wp.where(windings[place >> 3] > 0, bit(place), NONE)
            if bit_of(edges, place) != 0:
                if wanted[labels[crossing_index(crossings, edge_slot(source, x, 2), place)]]:
                    windings[place >> 3] += wp.where(starts_inside_at(grid, source, x, place), -1, 1)
        masks[leaf, x] = mask


def pair_crossings(crossings: Crossings) -> tuple[wp.array, wp.array]:
    """Give each crossing that leaves the solid upward the one by which its line entered, and -1 to the rest.

    Also gives signed heights, whose sum over a closed shell is its volume: never zero, negative for a cavity.
    """
    count, device = len(crossings.fractions), crossings.grid.masks.device
    entries, heights = full(count, -1, wp.int32, device), full(count, 0, wp.float64, device)
    launch(_pair_crossings_kernel, crossings.grid.count * 8, crossings.grid, crossings, entries, heights, cost=30)
    return entries, heights


def enclosed_signs(crossings: Crossings, labels: wp.array, wanted: wp.array, cells: wp.array) -> wp.array:
    """Give masks for what the shells with `wanted` labels enclose. `cells` must cover those shells."""
    masks = new_masks(len(cells), cells.device)
    launch(_enclose_kernel, len(cells) * 8, crossings.grid, crossings, labels, wanted, cells, masks, cost=150)
    return masks
