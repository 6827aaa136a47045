"""A surface as signs plus one crossing on each lattice edge whose ends differ in sign.

That is all that meshing needs, at a fraction of the cost of a distance band. An edge belongs to the leaf
of its lower end, and its crossing is stored as the *fraction* of the way from its inside end to its outside end.
"""

import warp as wp

from ..core.arrays import empty, full, prefetch, read_back, scan, scan_or_bound
from ..core.bits import NONE, ONE, bit_of, count_below, count_bits, lowest_bit, next_y, next_z, unsigned
from ..core.launch import OPTIONS, is_fine_grained, launch
from .grid import DIFFERENCE, INTERSECTION, UNION, Grid, find, slab_near

wp.set_module_options(OPTIONS)

RESTORE = -1  # Beside the boolean operations: take the other's fraction unless it is negative.


@wp.struct
class Crossings:
    """The edges of a `Grid` that change sign. *Slot* `leaf * 24 + x * 3 + axis` holds one slab's along one axis."""

    grid: Grid
    edges: wp.array[wp.uint64]  # [slot]: the samples at which a crossed edge starts.
    starts: wp.array[int]  # [slot]: the index of its first crossing. A last entry holds their number.
    fractions: wp.array[float]  # [crossing]


@wp.func
def edge_slot(leaf: int, x: int, axis: int):
    return unsigned(leaf * 24 + x * 3 + axis)


@wp.func
def crossed_samples(edges: wp.array[wp.uint64], leaf: int, x: int):
    """Return the mask of a slab's samples at which a crossed edge starts, along any axis."""
    slot = edge_slot(leaf, x, 0)
    return edges[slot] | edges[slot + 1] | edges[slot + 2]


@wp.func
def crossing_index(crossings: Crossings, slot: int, place: int):
    """Return the index of the crossing on the edge that starts at `place` in `slot`."""
    return unsigned(crossings.starts[slot] + count_below(crossings.edges[slot], place))


@wp.func
def starts_inside_at(grid: Grid, leaf: int, x: int, place: int):
    """Return whether the edges that start at `place` in slab `x` have their lower end inside."""
    return bit_of(grid.masks[leaf, x], place) != 0


@wp.func
def _crossed_edges(grid: Grid, leaf: int, x: int):
    """Return masks of a slab's samples at which a crossed edge starts, along x, y and z."""
    own = grid.masks[leaf, x]
    along_y = own ^ next_y(own, slab_near(grid, leaf, x, 8, 0))
    along_z = own ^ next_z(own, slab_near(grid, leaf, x, 0, 8))
    return wp.vec3ul(own ^ slab_near(grid, leaf, x + 1, 0, 0), along_y, along_z)


@wp.kernel
def _count_crossings_kernel(first: int, grid: Grid, counts: wp.array[int]):
    """A thread owns a slab."""
    slab = first + wp.tid()
    found = _crossed_edges(grid, slab >> 3, slab & 7)
    counts[slab] = count_bits(found[0]) + count_bits(found[1]) + count_bits(found[2])


@wp.kernel
def _find_edges_kernel(first: int, grid: Grid, edges: wp.array[wp.uint64], counts: wp.array[int]):
    """A thread owns the three slots of a slab."""
    slab = first + wp.tid()
    found = _crossed_edges(grid, slab >> 3, slab & 7)
    for axis in range(3):
        edges[slab * 3 + axis] = found[axis]
        counts[slab * 3 + axis] = count_bits(found[axis])


@wp.kernel
def _place_crossings_kernel(first: int, crossings: Crossings, points: wp.array[wp.vec3], directions: wp.array[wp.vec3]):
    """A thread owns the crossings of a slab."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    for axis in range(3):
        edges = crossings.edges[edge_slot(leaf, x, axis)]
        index = crossings.starts[edge_slot(leaf, x, axis)]
        while edges != NONE:
            place = lowest_bit(edges)
            edges = edges & (edges - ONE)
            p = wp.vec3(crossings.grid.coords[leaf] * 8 + wp.vec3i(x, place >> 3, place & 7))
            direction = wp.vec3()
            starts_inside = starts_inside_at(crossings.grid, leaf, x, place)
            p[axis] += wp.where(starts_inside, crossings.fractions[index], 1.0 - crossings.fractions[index])
            direction[axis] = wp.where(starts_inside, 1.0, -1.0)
            points[index] = p
            directions[index] = direction
            index += 1


@wp.func
def _merged(operation: int, own: float, other: float):
    """Return the fraction that a boolean `operation` leaves on an edge that both operands cross."""
    if operation == RESTORE:
        return wp.where(other < 0.0, own, other)
    fraction = wp.where(operation == DIFFERENCE, 1.0 - other, other)
    return wp.where((fraction > own) == (operation == UNION), fraction, own)


@wp.kernel
def _carry_fractions_kernel(first: int, old: Crossings, kept: Crossings, operation: int, fractions: wp.array[float]):
    """A thread owns the fractions of a leaf of `kept`, and merges in those of `old` on the same edges."""
    leaf = first + wp.tid()
    old_leaf = find(old.grid, kept.grid.coords[leaf])
    if old_leaf >= old.grid.count:
        return
    changes = wp.uint64(NONE)
    for slot in range(24):
        changes = changes | (kept.edges[leaf * 24 + slot] ^ old.edges[old_leaf * 24 + slot])
    if changes == NONE:
        moved = old.starts[old_leaf * 24] - kept.starts[leaf * 24]
        item, stop = int(kept.starts[leaf * 24]), int(kept.starts[leaf * 24 + 24])
        while item < stop:
            fractions[unsigned(item)] = _merged(
                operation, fractions[unsigned(item)], old.fractions[unsigned(item + moved)]
            )
            item += 1
        return
    for slot in range(leaf * 24, leaf * 24 + 24):
        old_slot = slot + (old_leaf - leaf) * 24
        both = kept.edges[slot] & old.edges[old_slot]
        while both != NONE:
            place = lowest_bit(both)
            both = both & (both - ONE)
            index = crossing_index(kept, slot, place)
            fractions[index] = _merged(operation, fractions[index], old.fractions[crossing_index(old, old_slot, place)])


@wp.kernel
def _pick_leaves_kernel(first: int, crossings: Crossings, leaves: wp.array[int], own: Crossings):
    """A thread owns a leaf of `own`, and copies its signs and edges."""
    leaf = first + wp.tid()
    for x in range(8):
        own.grid.masks[leaf, x] = crossings.grid.masks[leaves[leaf], x]
    for slot in range(24):
        own.edges[leaf * 24 + slot] = crossings.edges[leaves[leaf] * 24 + slot]
        own.starts[leaf * 24 + slot] = count_bits(own.edges[leaf * 24 + slot])


def leaf_starts(crossings: Crossings) -> wp.array:
    """Return the index of each leaf's first crossing, and then their number."""
    return crossings.starts[::24]


def _new_crossings(grid: Grid) -> Crossings:
    crossings = Crossings()
    crossings.grid = grid
    crossings.edges = empty(grid.count * 24, wp.uint64, grid.masks.device)
    crossings.starts = empty(grid.count * 24 + 1, wp.int32, grid.masks.device)
    return crossings


def crossings_in_leaves(crossings: Crossings, leaves: wp.array, coords: wp.array) -> Crossings:
    """Return the crossings in some `leaves`, which lie at `coords`. The result's grid has no keys or neighbours."""
    subset = Grid()
    subset.count = len(coords)
    subset.coords = coords
    subset.masks = empty((len(coords), 8), wp.uint64, coords.device)
    own = _new_crossings(subset)
    launch(_pick_leaves_kernel, subset.count, crossings, leaves, own, cost=100)
    own.fractions = full(scan(own.starts), 0, wp.float32, coords.device)
    launch(_carry_fractions_kernel, subset.count, crossings, own, UNION, own.fractions, cost=200)
    return own


def count_ahead(grid: Grid) -> wp.array | None:
    """On a GPU, return the number of crossings in an array that comes with the next read-back."""
    if not is_fine_grained(grid.masks.device):
        return None
    counts = empty(grid.count * 8 + 1, wp.int32, grid.masks.device)
    launch(_count_crossings_kernel, grid.count * 8, grid, counts, cost=5)
    wp.utils.array_scan(counts, counts, inclusive=False)
    return prefetch(counts[grid.count * 8 :])


def find_crossings(grid: Grid, count: wp.array | None = None) -> Crossings:
    """Return the edges that change sign, each with a fraction of zero. `count` may come from `count_ahead`."""
    device = grid.masks.device
    crossings = _new_crossings(grid)
    launch(_find_edges_kernel, grid.count * 8, grid, crossings.edges, crossings.starts, cost=5)
    starts = crossings.starts
    total = scan(starts) if count is None else scan_or_bound(starts, int(read_back(count)[0]))
    crossings.fractions = full(total, 0, wp.float32, device)
    return crossings


def place_crossings(crossings: Crossings) -> tuple[wp.array, wp.array]:
    """Return the position of each crossing, and the direction in which its edge leaves the solid."""
    points, directions = (empty(len(crossings.fractions), wp.vec3, crossings.grid.masks.device) for _ in range(2))
    launch(_place_crossings_kernel, crossings.grid.count * 8, crossings, points, directions, cost=60)
    return points, directions


def carry_over(grid: Grid, *parents: Crossings, operation: int = UNION, count: wp.array | None = None) -> Crossings:
    """Return the crossings of `grid`, whose signs come from combining `parents`, with the parents' fractions."""
    if len(parents) == 1 and grid is parents[0].grid:
        return parents[0]
    crossings = find_crossings(grid, count)
    if operation != UNION:
        crossings.fractions.fill_(1)
    for number, old in enumerate(parents):
        merge = INTERSECTION if operation == DIFFERENCE and number == 0 else operation
        launch(_carry_fractions_kernel, grid.count, old, crossings, merge, crossings.fractions, cost=200)
    return crossings


def restore(crossings: Crossings, earlier: Crossings, fractions: wp.array) -> None:
    """Copy `fractions`, which belong to an `earlier` surface, onto the same edges of `crossings`, unless negative."""
    old = Crossings()
    old.grid, old.edges, old.starts = earlier.grid, earlier.edges, earlier.starts
    old.fractions = fractions
    launch(_carry_fractions_kernel, crossings.grid.count, old, crossings, RESTORE, crossings.fractions, cost=200)
