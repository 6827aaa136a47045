"""A surface as signs plus one crossing on each lattice edge whose ends differ in sign.

That is all that meshing needs, at a fraction of the cost of a distance band. An edge belongs to the leaf
of its lower end, and its crossing is the share of the way from its inside end to its outside end.
"""

import warp as wp

from .arrays import empty, full, scan
from .bits import NONE, ONE, count_below, count_bits, lowest_bit, next_y, next_z
from .grid import Grid, find, make_grid, signs_at, slab_near, sort_cells
from .launch import OPTIONS, launch

wp.set_module_options(OPTIONS)


@wp.struct
class Crossings:
    """The edges of a `Grid` that change sign. Entry `leaf * 24 + x * 3 + axis` describes one slab's."""

    edges: wp.array[wp.uint64]
    starts: wp.array[int]
    shares: wp.array[float]


Surface = tuple[Grid, Crossings]


@wp.func
def edge_slot(leaf: int, x: int, axis: int):
    return leaf * 24 + x * 3 + axis


@wp.func
def crossing_index(crossings: Crossings, slot: int, sample: int):
    return crossings.starts[slot] + count_below(crossings.edges[slot], sample)


@wp.kernel
def _find_edges_kernel(first: int, grid: Grid, edges: wp.array[wp.uint64], counts: wp.array[int]):
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    own = grid.masks[leaf, x]
    along_x = own ^ slab_near(grid, leaf, x + 1, 0, 0)
    along_y = own ^ next_y(own, slab_near(grid, leaf, x, 8, 0))
    along_z = own ^ next_z(own, slab_near(grid, leaf, x, 0, 8))
    edges[slab * 3] = along_x
    edges[slab * 3 + 1] = along_y
    edges[slab * 3 + 2] = along_z
    counts[slab * 3] = count_bits(along_x)
    counts[slab * 3 + 1] = count_bits(along_y)
    counts[slab * 3 + 2] = count_bits(along_z)


@wp.kernel
def _carry_shares_kernel(
    first: int, old_grid: Grid, old: Crossings, grid: Grid, kept: Crossings, shares: wp.array[float]
):
    leaf = first + wp.tid()
    old_leaf = find(old_grid, grid.cells[leaf])
    if old_leaf >= old_grid.count:
        return
    for slot in range(leaf * 24, leaf * 24 + 24):
        old_slot = slot + (old_leaf - leaf) * 24
        both = kept.edges[slot] & old.edges[old_slot]
        while both != NONE:
            sample = lowest_bit(both)
            both = both & (both - ONE)
            index = crossing_index(kept, slot, sample)
            shares[index] = wp.max(shares[index], old.shares[crossing_index(old, old_slot, sample)])


def find_crossings(grid: Grid) -> Crossings:
    """Number the edges that change sign, each with its crossing at its inside end."""
    device = grid.masks.device
    crossings = Crossings()
    crossings.edges = empty(grid.count * 24, wp.uint64, device)
    crossings.starts = empty(grid.count * 24 + 1, wp.int32, device)
    launch(_find_edges_kernel, grid.count * 8, grid, crossings.edges, crossings.starts, cost=5)
    crossings.shares = full(scan(crossings.starts), 0, wp.float32, device)
    return crossings


def carry_over(grid: Grid, *surfaces: Surface) -> Surface:
    """Make the surface of `grid` from the outermost crossings that `surfaces` have on its edges."""
    crossings = find_crossings(grid)
    for surface in surfaces:
        launch(_carry_shares_kernel, grid.count, *surface, grid, crossings, crossings.shares, cost=400)
    return grid, crossings


def unite(*surfaces: Surface) -> Surface:
    """Give the surface of the union of solids."""
    grids = [grid for grid, _ in surfaces]
    cells = sort_cells(*(grid.cells for grid in grids))
    return carry_over(make_grid(cells, signs_at(cells, *grids)), *surfaces)
