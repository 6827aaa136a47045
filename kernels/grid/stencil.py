"""Copy a slab and its surroundings into one flat local array, in which every neighbour is a constant step away.

A stencil is then a plain loop over `LANES` entries from `FIRST` on, which the compiler vectorises. The
lanes between rows hold rubbish, and `store_slab` leaves them out. A vector this long would not do, since
a GPU would copy it through its registers on each call.
"""

import warp as wp

from ..core.bits import unsigned
from ..core.minmax import larger, smaller
from .band import Row
from .grid import Grid, neighbour

X, Y, Z = 144, 12, 1  # Strides in the window, whose slabs are 12 x 12 with their halo.
FIRST = 2 * (X + Y + Z)  # Where the slab's first sample is.
LANES = 8 * Y
WINDOW = 5 * X + 4
_TWO_PLANES = 2 * X


@wp.func(inline=True)
def _fill_row(window: wp.array[float], values: wp.array2d[Row], leaves: wp.vec3i, row: int, at: int, has_ends: bool):
    """Copy a row of the middle one of three leaves along z, and if it `has_ends` two samples of each of the others."""
    own = values[unsigned(leaves[1]), row & 63]
    for z in range(8):
        window[(at & 1023) + 2 + z] = own[z]
    if has_ends:
        below = values[unsigned(leaves[0]), row & 63]
        above = values[unsigned(leaves[2]), row & 63]
        for z in range(2):
            window[(at & 1023) + z] = below[6 + z]
            window[(at & 1023) + z + 10] = above[z]


@wp.func
def _leaves_along_z(grid: Grid, leaf: int, x: int, y: int):
    return wp.vec3i(neighbour(grid, leaf, x, y, -1), neighbour(grid, leaf, x, y, 0), neighbour(grid, leaf, x, y, 8))


@wp.func(inline=True)
def _fill_plane(window: wp.array[float], grid: Grid, values: wp.array2d[Row], leaf: int, x: int, dx: int, margin: int):
    """Copy slab `x + dx`, with `margin` rows on each side and, unless that is zero, two samples at each end."""
    at, row = FIRST + dx * X - 2, ((x + dx) & 7) * 8
    leaves = _leaves_along_z(grid, leaf, x + dx, 0)
    for y in range(8):
        _fill_row(window, values, leaves, row + y, at + y * Y, margin > 0)
    beyond = int(0)
    while beyond < margin:
        beyond += 1
        _fill_row(window, values, _leaves_along_z(grid, leaf, x + dx, -1), row + 8 - beyond, at - beyond * Y, True)
        _fill_row(window, values, _leaves_along_z(grid, leaf, x + dx, 8), row + beyond - 1, at + (7 + beyond) * Y, True)


@wp.func(inline=True)
def fill_window(window: wp.array[float], grid: Grid, values: wp.array2d[Row], leaf: int, x: int, is_axial: bool):
    """Copy slab `x` with the 3 x 3 x 3 samples around each, or if `is_axial` two on each side along each axis."""
    halo = wp.where(is_axial, 2, 1)
    for dx in range(-halo, halo + 1):
        _fill_plane(window, grid, values, leaf, x, dx, wp.where(is_axial and dx != 0, 0, halo))


@wp.func(inline=True)
def advance_window(window: wp.array[float], grid: Grid, values: wp.array2d[Row], leaf: int, x: int):
    """Move a window that is not axial on to slab `x` from the one before."""
    for i in range(_TWO_PLANES):
        window[X + i] = window[2 * X + i]
    _fill_plane(window, grid, values, leaf, x, 1, 1)


@wp.func(inline=True)
def store_slab(lanes: wp.array[float], width: float, leaf: int, x: int, values: wp.array2d[Row]):
    """Write a stencil's results into slab `x`, clamped to `width`."""
    for y in range(8):
        row = Row()
        for z in range(8):
            row[z] = larger(smaller(lanes[y * Y + z], width), -width)
        values[leaf, x * 8 + y] = row
