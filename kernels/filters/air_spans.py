"""Find and fill sealed air, from its *spans*: the runs of outside samples along the lattice lines in z.

A span begins above an *exit*, where its line leaves the solid. Of two spans that touch, the one that begins higher has
its first sample beside the other, so four links from each first sample connect them all. Spans are numbered from 1 in
the order of their exits, and 0 stands for all those that have no bottom or no top.
"""

import warp as wp

from ..core.arrays import empty, scan
from ..core.bits import FIRST_Z, LAST_Z, NONE, ONE, bit, count_below, count_bits, lowest_bit
from ..core.launch import OPTIONS, launch
from ..grid.crossings import Crossings, edge_slot
from ..grid.grid import Grid, is_inside, key_of, leaf_coords_of, neighbour, new_masks, sign_at

wp.set_module_options(OPTIONS | {"max_unroll": 1})

_Links = wp.types.vector(5, wp.int32)  # To the four sides, and to the outside. A span stands for none.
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
    links: wp.array[_Links],
    lengths: wp.array[int],
):
    """A thread owns the spans that begin above a slab's exits."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    exits = _exits(crossings, leaf, x)
    for row in range(starts[slab], starts[slab + 1]):
        place = lowest_bit(exits)
        exits = exits & (exits - ONE)
        y, z = place >> 3, place & 7
        found = _Links(row + 1)
        for side in range(4):
            step = (side & 1) * 2 - 1
            beside = wp.vec2i(x + wp.where(side < 2, step, 0), y + wp.where(side < 2, 0, step))
            if is_inside(crossings.grid, leaf, beside[0], beside[1], z + 1) == 0:
                found[side] = _span_above(crossings, starts, leaf, beside[0], beside[1], z)
        lengths[row] = _length_above(crossings, leaf, x, place)
        if lengths[row] == 0:
            found[4] = 0
        elif spared.count > 0:
            if sign_at(spared, crossings.grid.coords[leaf] * 8 + wp.vec3i(x, y, z + 1)) != 0:
                found[4] = 0
        links[row] = found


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


class AirSpans:
    """The spans of a surface. Row n of `links` and `lengths` belongs to span n + 1."""

    def __init__(self, crossings: Crossings, spared: "Grid | None" = None) -> None:
        """Spans that begin in a `spared` sample are linked to the outside."""
        device, slabs = crossings.grid.masks.device, crossings.grid.count * 8
        self._crossings = crossings
        self._starts = empty(slabs + 1, wp.int32, device)
        launch(_count_spans_kernel, slabs, crossings, self._starts, cost=2)
        count = scan(self._starts)
        self.links, self.lengths = empty(count, _Links, device), empty(count, wp.int32, device)
        launch(_link_spans_kernel, slabs, crossings, spared or Grid(), self._starts, self.links, self.lengths, cost=60)

    def filled(self, is_filled: wp.array) -> wp.array:
        """Return the grid's masks with some spans inside. Those must be all that they are connected to."""
        count = self._crossings.grid.count
        masks = new_masks(count, is_filled.device)
        launch(_fill_spans_kernel, count * 8, self._crossings, self._starts, is_filled, masks, cost=15)
        return masks
