"""Find and fill sealed air, from its *spans*: the runs of outside samples along the lattice lines in z.

A span begins above an *exit*, where its line leaves the solid. Of two spans that touch, the one that begins higher has
its first sample beside the other, so four links from each first sample connect them all. Spans are numbered from 1 in
the order of their exits, and 0 stands for all those that have no bottom or no top.
"""

import math

import warp as wp

from ..core.arrays import empty, full, read_back, scan_or_bound
from ..core.bits import FIRST_Z, LAST_Z, NONE, ONE, bit, count_below, count_bits, lowest_bit
from ..core.launch import OPTIONS, launch, launch_atomic
from ..grid.crossings import Crossings, edge_slot
from ..grid.grid import Grid, is_inside, key_of, leaf_coords_of, neighbour, new_masks, sign_at
from ..mesh.components import join, root_of

wp.set_module_options(OPTIONS | {"max_unroll": 1})

_LINE = wp.constant(wp.uint64(255))


@wp.func
def _exits(crossings: Crossings, leaf: int, x: int):
    return crossings.edges[edge_slot(leaf, x, 2)] & crossings.grid.masks[leaf, x]


@wp.func
def _is_in_column(grid: Grid, leaf: int, coords: wp.vec3i):
    if leaf < 0 or leaf >= grid.count:
        return False
    return grid.coords[leaf][0] == coords[0] and grid.coords[leaf][1] == coords[1]


@wp.func
def _span_above(crossings: Crossings, starts: wp.array[int], home: int, x: int, y: int, z: int):
    """Return the span of the outside sample above (x, y, z), which is counted from the first of the leaf `home`."""
    grid = crossings.grid
    coords = grid.coords[home] + leaf_coords_of(wp.vec3i(x, y, 0))
    line = _LINE << wp.uint64((y & 7) * 8)
    leaf = int(neighbour(grid, home, x, y, 0))
    lower = wp.uint64((2 << z) - 1) << wp.uint64((y & 7) * 8)
    if leaf >= grid.count:
        leaf = wp.lower_bound(grid.keys, key_of(coords))
        leaf -= int(grid.keys[leaf] > key_of(coords))
        lower = line
    while _is_in_column(grid, leaf, coords):
        exits = _exits(crossings, leaf, x & 7)
        if exits & lower != NONE:
            return starts[leaf * 8 + (x & 7)] + count_below(exits, (y & 7) * 8) + count_bits(exits & lower)
        lower = line
        leaf -= 1
    return 0


@wp.func
def _length_above(crossings: Crossings, home: int, x: int, place: int):
    """Return the number of samples in the span above an exit, or 0 if it has no top."""
    grid = crossings.grid
    line = _LINE << wp.uint64(place & 56)
    higher = line & ~((bit(place) << ONE) - ONE)
    leaf = int(home)
    while _is_in_column(grid, leaf, grid.coords[home]):
        entries = crossings.edges[edge_slot(leaf, x, 2)] & higher
        if entries != NONE:
            return (grid.coords[leaf][2] - grid.coords[home][2]) * 8 + lowest_bit(entries) - place
        higher = line
        leaf += 1
    return 0


@wp.kernel
def _count_spans_kernel(first: int, crossings: Crossings, counts: wp.array[int]):
    """A thread owns a slab."""
    slab = first + wp.tid()
    counts[slab] = count_bits(_exits(crossings, slab >> 3, slab & 7))


@wp.kernel
def _link_spans_kernel(
    first: int,
    crossings: Crossings,
    spared: Grid,
    starts: wp.array[int],
    links: wp.array[wp.vec4i],
    lengths: wp.array[int],
    parents: wp.array[int],
):
    """A thread owns the spans that begin above a slab's exits. It links each to its four sides, or else to itself."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    exits = _exits(crossings, leaf, x)
    for row in range(starts[slab], starts[slab + 1]):
        place = lowest_bit(exits)
        exits = exits & (exits - ONE)
        y, z = place >> 3, place & 7
        found = wp.vec4i(row + 1)
        for side in range(4):
            step = (side & 1) * 2 - 1
            beside = wp.vec2i(x + wp.where(side < 2, step, 0), y + wp.where(side < 2, 0, step))
            if is_inside(crossings.grid, leaf, beside[0], beside[1], z + 1) == 0:
                found[side] = _span_above(crossings, starts, leaf, beside[0], beside[1], z)
        lengths[row] = _length_above(crossings, leaf, x, place)
        parents[row + 1] = row + 1
        if lengths[row] == 0:
            parents[row + 1] = 0
        elif spared.count > 0:
            if sign_at(spared, crossings.grid.coords[leaf] * 8 + wp.vec3i(x, y, z + 1)) != 0:
                parents[row + 1] = 0
        links[row] = found


@wp.kernel
def _join_spans_kernel(first: int, links: wp.array[wp.vec4i], parents: wp.array[int]):
    """A thread joins a span to those beside it, atomically. Most are outside already, and need no joining."""
    row = first + wp.tid()
    for side in range(4):
        if parents[row + 1] != parents[links[row][side]]:
            join(parents, row + 1, links[row][side])


@wp.kernel
def _sum_lengths_kernel(first: int, lengths: wp.array[int], parents: wp.array[int], sizes: wp.array[wp.int64]):
    """A thread adds a span to its cavity, atomically."""
    row = first + wp.tid()
    root = root_of(parents, row + 1)
    if root > 0:
        wp.atomic_add(sizes, root, wp.int64(lengths[row]))


@wp.kernel
def _choose_spans_kernel(
    first: int,
    parents: wp.array[int],
    sizes: wp.array[wp.int64],
    largest: wp.int64,
    is_filled: wp.array[bool],
    cavities: wp.array[int],
):
    """A thread owns a span's flag. If the span is the first of a cavity that gets filled, it counts that atomically."""
    row = first + wp.tid()
    root = root_of(parents, row + 1)
    is_filled[row] = root > 0
    if sizes.shape[0] > 0:
        is_filled[row] = root > 0 and sizes[root] <= largest
    if root == row + 1 and is_filled[row]:
        wp.atomic_add(cavities, 0, 1)


@wp.kernel
def _fill_spans_kernel(
    first: int, crossings: Crossings, starts: wp.array[int], is_filled: wp.array[bool], masks: wp.array2d[wp.uint64]
):
    """A thread owns the masks of slab x in a whole column. Only those of a column's first leaf have work."""
    slab = first + wp.tid()
    grid = crossings.grid
    leaf, x = slab >> 3, slab & 7
    coords = wp.vec3i(grid.coords[leaf])
    if _is_in_column(grid, leaf - 1, coords):
        return
    rising = wp.uint64(NONE)  # The lines that are being filled, at z = 0.
    while _is_in_column(grid, leaf, coords):
        exits = _exits(crossings, leaf, x)
        chosen = wp.uint64(NONE)
        for row in range(starts[leaf * 8 + x], starts[leaf * 8 + x + 1]):
            chosen = chosen | wp.where(is_filled[row], exits & ~(exits - ONE), NONE)
            exits = exits & (exits - ONE)
        air = ~grid.masks[leaf, x]
        filled = rising & air
        for _z in range(7):
            filled = filled | (((filled | chosen) << ONE) & ~FIRST_Z & air)
        masks[leaf, x] = ~air | filled
        rising = ((filled | chosen) & LAST_Z) >> wp.uint64(7)
        leaf += 1


def filled_signs(crossings: Crossings, spared: "Grid | None", largest: float) -> tuple[wp.array | None, int]:
    """Return the grid's masks with the cavities of up to `largest` samples inside, if there are any, and their number.

    A cavity with a span that begins in a `spared` sample counts as outside.
    """
    device, slabs = crossings.grid.masks.device, crossings.grid.count * 8
    starts = empty(slabs + 1, wp.int32, device)
    launch(_count_spans_kernel, slabs, crossings, starts, cost=2)
    count = scan_or_bound(starts, len(crossings.fractions) // 2)
    links = full(count, 0, wp.vec4i, device)  # [span - 1], as are the next. Rows past the last span stay outside.
    lengths, is_filled = (empty(count, dtype, device) for dtype in (wp.int32, wp.bool))
    parents, cavities = full(count + 1, 0, wp.int32, device), full(1, 0, wp.int32, device)
    launch(_link_spans_kernel, slabs, crossings, spared or Grid(), starts, links, lengths, parents, cost=60)
    launch_atomic(_join_spans_kernel, count, links, parents, cost=5)
    sizes, limit = None, wp.int64(0)
    if math.isfinite(largest):
        sizes, limit = full(count + 1, 0, wp.int64, device), wp.int64(math.floor(largest))
        launch_atomic(_sum_lengths_kernel, count, lengths, parents, sizes, cost=2)
    launch_atomic(_choose_spans_kernel, count, parents, sizes, limit, is_filled, cavities, cost=2)
    if not (found := int(read_back(cavities)[0])):
        return None, 0
    masks = new_masks(crossings.grid.count, device)
    launch(_fill_spans_kernel, slabs, crossings, starts, is_filled, masks, cost=15)
    return masks, found
