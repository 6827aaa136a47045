"""Narrow bands: a signed distance for every sample of a `Grid`'s leaves, clamped to a width."""

from dataclasses import dataclass

import warp as wp

from ..core.arrays import empty
from ..core.bits import NONE, ONE, lowest_bit
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from .crossings import Crossings, edge_slot, find_crossings
from .grid import Grid, make_grid, neighbour, new_masks

wp.set_module_options(OPTIONS)

Row = wp.types.vector(8, wp.float32)
Slab = wp.types.vector(64, wp.float32)
SlabIndices = wp.types.vector(64, wp.int32)
SMALLEST = 1e-6  # In voxels. Keeps the sign of a sample that lies on the surface.


@dataclass(frozen=True)
class Band:
    """Values are [leaf, row], negative exactly where the grid is inside, and at most `width` in size."""

    grid: Grid
    values: wp.array
    width: float


@wp.func
def signed(distances: Row, mask: wp.uint64, y: int):
    """Return unsigned `distances`, row `y` of a slab, with the signs of the slab's mask."""
    signs, row = int((mask >> wp.uint64(y * 8)) & wp.uint64(255)), Row()
    for z in range(8):
        distance = larger(distances[z], SMALLEST)
        row[z] = wp.where((signs & (1 << z)) != 0, -distance, distance)
    return row


@wp.func
def total(row: Row):
    """Return a row's sum, in an order that vectorizes."""
    return ((row[0] + row[4]) + (row[1] + row[5])) + ((row[2] + row[6]) + (row[3] + row[7]))


@wp.func
def value_near(grid: Grid, values: wp.array2d[Row], leaf: int, x: int, y: int, z: int):
    """Return the value at sample (x, y, z), counted as for `neighbour`."""
    return values[neighbour(grid, leaf, x, y, z), (x & 7) * 8 + (y & 7)][z & 7]


@wp.kernel
def _set_constants_kernel(first: int, width: float, values: wp.array2d[Row]):
    """A thread owns one row of both constant leaves."""
    row = first + wp.tid()
    values[values.shape[0] - 2, row] = Row(width)
    values[values.shape[0] - 1, row] = Row(-width)


@wp.kernel
def _shift_kernel(first: int, level: float, width: float, values: wp.array2d[Row], masks: wp.array2d[wp.uint64]):
    """A thread owns a slab's values and mask."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    mask = NONE
    for y in range(8):
        own = values[leaf, x * 8 + y]
        row, signs = Row(), int(0)
        for z in range(8):
            row[z] = larger(smaller(own[z] - level, width), -width)
            signs = signs | (int(own[z] < level) << z)
        values[leaf, x * 8 + y] = row
        mask = mask | (wp.uint64(signs) << wp.uint64(y * 8))
    masks[leaf, x] = mask


@wp.kernel
def _zero_crossings_kernel(first: int, values: wp.array2d[Row], crossings: Crossings, fractions: wp.array[float]):
    """A thread owns the crossings of a slab."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    grid = crossings.grid
    for axis in range(3):
        slot = edge_slot(leaf, x, axis)
        edges = crossings.edges[slot]
        index = crossings.starts[slot]
        while edges != NONE:
            place = lowest_bit(edges)
            edges = edges & (edges - ONE)
            y, z = place >> 3, place & 7
            low = values[leaf, x * 8 + y][z]
            high = value_near(grid, values, leaf, x + int(axis == 0), y + int(axis == 1), z + int(axis == 2))
            fractions[index] = -smaller(low, high) / wp.abs(high - low)
            index += 1


def new_values(count: int, width: float, device: wp.Device) -> wp.array:
    """Allocate unset values for `count` leaves, followed by the two constant ones."""
    values = empty((count + 2, 64), Row, device)
    launch(_set_constants_kernel, 64, width, values)
    return values


def shift_values(values: wp.array, width: float, level: float = 0) -> wp.array:
    """Make `level` the zero of `values` and clamp them to `width`, in place. Return the masks of their signs."""
    masks = new_masks(len(values) - 2, values.device)
    launch(_set_constants_kernel, 64, width, values)
    launch(_shift_kernel, (len(values) - 2) * 8, level, width, values, masks, cost=40)
    return masks


def make_band(coords: wp.array, values: wp.array, width: float, level: float = 0) -> Band:
    """Return a band around the `level` of `values`, for the leaves at `coords`. It takes over `values`."""
    return Band(make_grid(coords, shift_values(values, width, level)), values, width)


def zero_crossings(band: Band) -> Crossings:
    """Return the band's zero crossings, by linear interpolation."""
    crossings = find_crossings(band.grid)
    launch(_zero_crossings_kernel, band.grid.count * 8, band.values, crossings, crossings.fractions, cost=80)
    return crossings
