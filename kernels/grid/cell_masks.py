"""Classify cells, a slab at a time, by the signs at their corners. A cell has the bit of its lowest corner."""

import warp as wp

from ..core.bits import ALL, NONE, previous_y, previous_z
from ..core.launch import OPTIONS, launch
from .grid import Grid, face_corners, is_inside, neighbour, new_masks

wp.set_module_options(OPTIONS)

Corners = wp.types.vector(8, wp.uint64)  # Corner (x, y, z) is entry `x * 4 + y * 2 + z`.


@wp.func
def slab_corners(grid: Grid, leaf: int, x: int):
    """Return masks of the signs at the eight corners of a slab's cells, and of the cells in which they differ."""
    a, b, c, d = face_corners(grid, leaf, x)
    e, f, g, h = face_corners(grid, leaf, x + 1)
    return Corners(a, b, c, d, e, f, g, h), (a | b | c | d | e | f | g | h) & ~(a & b & c & d & e & f & g & h)


@wp.func
def case_at(grid: Grid, leaf: int, cell: wp.vec3i):
    """Return the signs at a cell's corners as 8 bits. `cell` is counted from `leaf`'s first sample."""
    case = int(0)
    for corner in range(8):
        x, y, z = cell[0] + (corner >> 2), cell[1] + ((corner >> 1) & 1), cell[2] + (corner & 1)
        case = case | (is_inside(grid, leaf, x, y, z) << corner)
    return case


@wp.func
def corners_of_cells(grid: Grid, cells: wp.array2d[wp.uint64], leaf: int, x: int):
    """Return the mask of the samples of a slab that are corners of marked cells."""
    found = wp.uint64(NONE)
    for slab in range(x - 1, x + 1):
        own = cells[neighbour(grid, leaf, slab, 0, 0), slab & 7]
        below = cells[neighbour(grid, leaf, slab, -1, 0), slab & 7]
        own = own | previous_z(own, cells[neighbour(grid, leaf, slab, 0, -1), slab & 7])
        below = below | previous_z(below, cells[neighbour(grid, leaf, slab, -1, -1), slab & 7])
        found = found | own | previous_y(own, below)
    return found


@wp.kernel
def _classify_kernel(first: int, grid: Grid, full: wp.array2d[wp.uint64], empty: wp.array2d[wp.uint64]):
    """A thread owns a slab of both masks."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    own = grid.masks[leaf, x]
    mixed = wp.uint64(NONE)
    if leaf < grid.count:
        _corners, mixed = slab_corners(grid, leaf, x)
    full[leaf, x] = own & ~mixed
    empty[leaf, x] = ~own & ~mixed


@wp.kernel
def _split_cells_kernel(first: int, grid: Grid, split: wp.array2d[wp.uint64], used: wp.array2d[wp.uint64]):
    """A thread owns a slab of both masks. In all 64 cells at once, it floods from the first inside corner."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    if leaf >= grid.count:
        split[leaf, x] = NONE
        return
    corners, _mixed = slab_corners(grid, leaf, x)
    reached = Corners()
    unseeded = ALL
    for corner in range(8):
        reached[corner] = corners[corner] & unseeded
        unseeded = unseeded & ~corners[corner]
    for _edge in range(4):  # The longest path from corner to corner.
        for corner in range(8):
            beside = reached[corner ^ 1] | reached[corner ^ 2] | reached[corner ^ 4]
            reached[corner] = reached[corner] | (corners[corner] & beside)
    missed = NONE
    for corner in range(8):
        missed = missed | (corners[corner] & ~reached[corner])
    split[leaf, x] = missed
    used[leaf, x] = ~unseeded


def uniform_cells(grid: Grid) -> tuple[wp.array, wp.array]:
    """Return masks of the cells whose corners are all inside, and of those whose corners are all outside."""
    full, empty = wp.empty_like(grid.masks), wp.empty_like(grid.masks)
    launch(_classify_kernel, (grid.count + 2) * 8, grid, full, empty, cost=10)
    return full, empty


def split_cells(grid: Grid) -> tuple[wp.array, wp.array]:
    """Return masks of the cells whose inside corners are not connected along edges, and of those that have any."""
    split = wp.empty_like(grid.masks)
    used = new_masks(grid.count, grid.masks.device)
    launch(_split_cells_kernel, (grid.count + 2) * 8, grid, split, used, cost=30)
    return split, used
