"""Label shells, and measure and fill them along the lines in z, where crossings enter and leave the solid by turns."""

from typing import NamedTuple

import numpy as np
import warp as wp

from ..contour.dual_mesh import build_vertices
from ..core.arrays import empty, full, prefetch, read_back_all, scan_or_bound
from ..core.bits import NONE, ONE, bit, bit_of, lowest_bit
from ..core.launch import OPTIONS, launch, launch_atomic
from ..grid.crossings import Crossings, crossing_index, edge_slot, starts_inside_at
from ..grid.grid import find, new_masks
from ..mesh.components import join, root_of, roots_of, separate_nodes

wp.set_module_options(OPTIONS)

_PerLine = wp.types.vector(8, wp.int32)
_PADDING = 1e-3  # In voxels, at both ends of a span, so that no shell has a volume of zero.
_UNIT = 1 << 20  # A voxel in the fixed point of volumes, whose sums then do not depend on their order.
_CROSSINGS_PER_THREAD = 64
_FEWEST_QUADS = 6  # Of a shell: those around a single sample.
_USUAL_SHELLS = 1024  # The rows of the table that are read back first.


class ShellTable(NamedTuple):
    """Shells are numbered in the order of their lowest vertices."""

    labels: wp.array  # [crossing]: its shell.
    volumes: np.ndarray  # [shell]: never zero, and negative for a cavity.
    first_crossings: np.ndarray  # [shell]
    roots: np.ndarray  # [shell]: the lowest shell of its island.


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
def _join_quads_kernel(first: int, corners: wp.array[int], parents: wp.array[int]):
    """A thread joins the ends of a quad's two upward edges, atomically."""
    quad = first + wp.tid()
    join(parents, corners[quad * 4], corners[quad * 4 + 1])
    join(parents, corners[quad * 4 + 1], corners[quad * 4 + 2])


@wp.kernel
def _mark_roots_kernel(first: int, parents: wp.array[int], is_root: wp.array[int]):
    """A thread owns a vertex."""
    vertex = first + wp.tid()
    is_root[vertex] = int(parents[vertex] == vertex)


@wp.kernel
def _label_kernel(
    first: int, corners: wp.array[int], parents: wp.array[int], ranks: wp.array[int], labels: wp.array[int]
):
    """A thread owns a crossing."""
    crossing = first + wp.tid()
    labels[crossing] = ranks[root_of(parents, corners[crossing * 4])]


@wp.kernel
def _pair_crossings_kernel(first: int, crossings: Crossings, entries: wp.array[int], heights: wp.array[wp.int64]):
    """A thread owns the z crossings in slab x of a whole column. Only those of a column's first leaf have work.

    It stores signed heights, whose sum over a shell is its volume, and for each exit the crossing by which its line
    entered.
    """
    slab = first + wp.tid()
    x = slab & 7
    latest = _PerLine()
    for leaf in range(slab >> 3, _column_end(crossings.grid.coords, slab >> 3)):
        edges = crossings.edges[edge_slot(leaf, x, 2)]
        index = crossings.starts[edge_slot(leaf, x, 2)]
        while edges != NONE:
            place = lowest_bit(edges)
            edges = edges & (edges - ONE)
            z = wp.int64(crossings.grid.coords[leaf][2] * 8 + (place & 7)) * wp.int64(_UNIT)
            fraction = wp.int64((crossings.fractions[index] + _PADDING) * float(_UNIT) + 0.5)
            if starts_inside_at(crossings.grid, leaf, x, place):
                entries[index] = latest[place >> 3]
                heights[index] = z + fraction
            else:
                latest[place >> 3] = index
                heights[index] = fraction - z - wp.int64(_UNIT)
            index += 1


@wp.kernel
def _sum_shells_kernel(
    first: int,
    labels: wp.array[int],
    entries: wp.array[int],
    heights: wp.array[wp.int64],
    volumes: wp.array[wp.int64],
    first_crossings: wp.array[int],
    parents: wp.array[int],
):
    """A thread adds a chunk of crossings to their shells, atomically, and joins shells with solid between them."""
    index = int((first + wp.tid()) * _CROSSINGS_PER_THREAD)
    stop = wp.min(index + _CROSSINGS_PER_THREAD, labels.shape[0])
    while index < stop:
        shell, volume = int(labels[index]), wp.int64(0)
        wp.atomic_min(first_crossings, shell, index)
        while index < stop and labels[wp.min(index, stop - 1)] == shell:
            volume += heights[index]
            if entries[index] >= 0:
                if labels[entries[index]] != shell:
                    join(parents, shell, labels[entries[index]])
            index += 1
        wp.atomic_add(volumes, shell, volume)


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


def _labels_of(crossings: Crossings) -> tuple[wp.array, int]:
    """Return each crossing's shell, and at least the number of shells."""
    positions, corners = build_vertices(crossings, 1.0, may_pad=True)[:2]
    vertices, quads, device = len(positions), len(crossings.fractions), corners.device
    parents = separate_nodes(vertices, device)
    launch_atomic(_join_quads_kernel, quads, corners, parents, cost=10)
    ranks, labels = empty(vertices + 1, wp.int32, device), empty(quads, wp.int32, device)
    launch(_mark_roots_kernel, vertices, parents, ranks, cost=1)
    count = scan_or_bound(ranks, quads // _FEWEST_QUADS)
    launch(_label_kernel, quads, corners, parents, ranks, labels, cost=4)
    return labels, count


def find_shells(crossings: Crossings, with_labels: bool = False) -> ShellTable:
    """Label the shells of a surface. Only a few numbers for each shell leave the device, unless `with_labels`."""
    labels, shells = _labels_of(crossings)
    if with_labels:
        prefetch(labels)
    count, device = len(labels), labels.device
    entries, heights = full(count, -1, wp.int32, device), full(count, 0, wp.int64, device)
    launch(_pair_crossings_kernel, crossings.grid.count * 8, crossings, entries, heights, cost=30)
    sums = full(shells, 0, wp.int64, device), full(shells, count, wp.int32, device)
    parents, chunks = separate_nodes(shells, device), -(-count // _CROSSINGS_PER_THREAD)
    launch_atomic(_sum_shells_kernel, chunks, labels, entries, heights, *sums, parents, cost=2 * _CROSSINGS_PER_THREAD)
    columns = *sums, roots_of(parents)
    table = read_back_all(*(each[:_USUAL_SHELLS] if shells > _USUAL_SHELLS else each for each in columns))
    if shells > _USUAL_SHELLS and table[1][-1] < count:
        table = read_back_all(*columns)
    volumes, first_crossings, roots = (each[: np.count_nonzero(table[1] < count)] for each in table)
    return ShellTable(labels, volumes / _UNIT, first_crossings, roots)


def enclosed_signs(crossings: Crossings, labels: wp.array, wanted: wp.array, coords: wp.array) -> wp.array:
    """Return masks, for the leaves at `coords`, of what the shells with `wanted` labels enclose.

    `labels` has an entry per crossing, and `coords` must cover the wanted shells.
    """
    masks = new_masks(len(coords), coords.device)
    launch(_enclose_kernel, len(coords) * 8, crossings, labels, wanted, coords, masks, cost=150)
    return masks
