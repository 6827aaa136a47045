"""Measure and fill shells along the lattice lines in z, on which crossings enter and leave the solid by turns."""

import warp as wp

from ..core.arrays import full
from ..core.bits import NONE, ONE, bit, bit_of, lowest_bit
from ..core.launch import OPTIONS, launch
from ..grid.crossings import Crossings, crossing_index, edge_slot, starts_inside_at
from ..grid.grid import find, new_masks

wp.set_module_options(OPTIONS)

_PerLine = wp.types.vector(8, wp.int32)
_PADDING = 1e-3  # In voxels, at both ends of a span, so that no shell has a volume of zero.


@wp.func
def _column_end(coords: wp.array[wp.vec3i], leaf: int):
    """Return the end of the column of leaves that starts at `leaf`, or `leaf` itself if none starts there."""
    x, y = coords[leaf][0], coords[leaf][1]
    if leaf > 0 and coords[leaf - 1][0] == x and coords[leaf - 1][1] == y:
        return leaf
    end = leaf + 1
    while end < coords.shape[0] and coords[wp.min(end, coords.shape[0] - 1)][0] == x and coords[end][1] == y:
        end += 1
    return end


@wp.kernel
def _pair_crossings_kernel(first: int, crossings: Crossings, entries: wp.array[int], heights: wp.array[wp.float64]):
    """A thread owns the z crossings in slab x of a whole column. Only those of a column's first leaf have work."""
    slab = first + wp.tid()
    x = slab & 7
    latest = _PerLine()
    for leaf in range(slab >> 3, _column_end(crossings.grid.coords, slab >> 3)):
        edges = crossings.edges[edge_slot(leaf, x, 2)]
        index = crossings.starts[edge_slot(leaf, x, 2)]
        while edges != NONE:
            place = lowest_bit(edges)
            edges = edges & (edges - ONE)
            z = wp.float64(crossings.grid.coords[leaf][2] * 8 + (place & 7))
            fraction = wp.float64(crossings.fractions[index] + _PADDING)
            if starts_inside_at(crossings.grid, leaf, x, place):
                entries[index] = latest[place >> 3]
                heights[index] = z + fraction
            else:
                latest[place >> 3] = index
                heights[index] = fraction - z - wp.float64(1.0)
            index += 1


@wp.kernel
def _enclose_kernel(
    first: int,
    crossings: Crossings,
    labels: wp.array[int],
    wanted: wp.array[bool],
    coords: wp.array[wp.vec3i],
    masks: wp.array2d[wp.uint64],
):
    """A thread owns the masks of slab x in a whole column, and counts winding numbers along its eight lines."""
    slab = first + wp.tid()
    x = slab & 7
    windings = _PerLine()
    for leaf in range(slab >> 3, _column_end(coords, slab >> 3)):
        source = find(crossings.grid, coords[leaf])
        edges = wp.uint64(NONE)
        mask = wp.uint64(NONE)
        if source < crossings.grid.count:
            edges = crossings.edges[edge_slot(source, x, 2)]
        for place in range(64):
            mask = mask | wp.where(windings[place >> 3] > 0, bit(place), NONE)
            if bit_of(edges, place) != 0:
                if wanted[labels[crossing_index(crossings, edge_slot(source, x, 2), place)]]:
                    windings[place >> 3] += wp.where(starts_inside_at(crossings.grid, source, x, place), -1, 1)
        masks[leaf, x] = mask


def pair_crossings(crossings: Crossings) -> tuple[wp.array, wp.array]:
    """Return, for each crossing that leaves the solid upward, the one by which its line entered; for others -1.

    Also return signed heights, whose sum over a shell is its volume: never zero, and negative for a cavity.
    """
    count = len(crossings.fractions)
    device = crossings.grid.masks.device
    entries = full(count, -1, wp.int32, device)
    heights = full(count, 0, wp.float64, device)
    launch(_pair_crossings_kernel, crossings.grid.count * 8, crossings, entries, heights, cost=30)
    return entries, heights


def enclosed_signs(crossings: Crossings, labels: wp.array, wanted: wp.array, coords: wp.array) -> wp.array:
    """Return masks, for the leaves at `coords`, of what the shells with `wanted` labels enclose.

    `labels` has an entry per crossing, and `coords` must cover the wanted shells.
    """
    masks = new_masks(len(coords), coords.device)
    launch(_enclose_kernel, len(coords) * 8, crossings, labels, wanted, coords, masks, cost=150)
    return masks
