"""Copy a slab and its surroundings into one flat local array, in which every neighbour is a constant step away.

A stencil is then a plain loop over `LANES` entries from `FIRST` on, which the compiler vectorises. The
lanes between rows hold rubbish, and `store_slab` leaves them out. A vector this long would not do, since
a GPU would copy it through its registers on each call.
"""

import warp as wp

from ..core.minmax import larger, smaller
from .band import Row
from .grid import Grid, neighbour

X, Y, Z = 144, 12, 1  # Strides in the window, whose slabs are 12 x 12 with their halo.
FIRST = 2 * (X + Y + Z)  # Where the slab's first sample is.
LANES = 8 * Y
WINDOW = 5 * X + 4


@wp.func(inline=True)
def _fill_plane(window: wp.array[float], grid: Grid, values: wp.array2d[Row], leaf: int, x: int, dx: int, margin: int):
    """Copy slab `x + dx`, with `margin` rows on each side and, unless that is zero, two samples at each end."""
    for y in range(-margin, 8 + margin):
        at, row = (FIRST + dx * X + y * Y) & 1023, ((x + dx) & 7) * 8 + (y & 7)
        own = values[neighbour(grid, leaf, x + dx, y, 0), row]
        for z in range(8):
            window[at + z] = own[z]
        if margin > 0:
            below = values[neighbour(grid, leaf, x + dx, y, -1), row]
            above = values[neighbour(grid, leaf, x + dx, y, 8), row]
            for z in range(2):
                window[at + z - 2] = below[6 + z]
                window[at + z + 8] = above[z]


@wp.func(inline=True)
def fill_window(window: wp.array[float], grid: Grid, values: wp.array2d[Row], leaf: int, x: int, is_axial: bool):
    """Copy slab `x` with the 3 x 3 x 3 samples around each, or if `is_axial` two on each side along each axis."""
    halo = wp.where(is_axial, 2, 1)
    for dx in range(-halo, halo + 1):
        _fill_plane(window, grid, values, leaf, x, dx, wp.where(is_axial and dx != 0, 0, halo))


@wp.func(inline=True)
def advance_window(window: wp.array[float], grid: Grid, values: wp.array2d[Row], leaf: int, x: int):
    """Move a window that is not axial on to slab `x` from the one before."""
    for i in range(X, 3 * X):
        window[i] = window[i + X]
    _fill_plane(window, grid, values, leaf, x, 1, 1)


@wp.func(inline=True)
def store_slab(lanes: wp.array[float], width: float, leaf: int, x: int, values: wp.array2d[Row]):
    """Write a stencil's results into slab `x`, clamped to `width`."""
    for y in range(8):
        row = Row()
        for z in range(8):
            row[z] = larger(smaller(lanes[y * Y + z], width), -width)
        values[leaf, x * 8 + y] = row
