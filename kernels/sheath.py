"""Wrap middle sheets in the thinnest layer that the lattice holds in one piece."""

import math

import warp as wp

from .band import Band, Row, shift_band, smaller, surface_of
from .binning import Triangles, bin_triangles
from .bits import bit
from .cell_table import SPLIT_SHIFT
from .distance import measure
from .grid import Grid, new_masks, with_masks
from .launch import OPTIONS, launch
from .mesher import case_at, cell_table
from .surface import Surface

wp.set_module_options(OPTIONS | {"max_unroll": 1})

RADIUS = 0.72  # Over half a face's diagonal, so that no rod slips between the samples.
_BRIDGE = 0.875  # Over half a cell's diagonal: the samples this near a curve are joined along edges.


@wp.kernel
def _bridge_kernel(
    first: int, grid: Grid, table: wp.array2d[int], values: wp.array2d[Row], masks: wp.array2d[wp.uint64]
):
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    for place in range(64):
        row = values[leaf, x * 8 + (place >> 3)]
        if row[place & 7] < 0.0 or row[place & 7] >= _BRIDGE - RADIUS:
            continue
        headers, cases = int(0), int(0)
        for corner in range(8):
            cell = wp.vec3i(x - (corner >> 2), (place >> 3) - ((corner >> 1) & 1), (place & 7) - (corner & 1))
            case = case_at(grid, leaf, cell)
            headers = headers | table[case, 0]
            cases = cases | case
        # With nothing inside all around, the part is a grain in the middle of a cell.
        if ((headers >> SPLIT_SHIFT) & 1) != 0 or cases == 0:
            row[place & 7] = -0.1
            values[leaf, x * 8 + (place >> 3)] = row
            masks[leaf, x] = masks[leaf, x] | bit(place)


@wp.kernel
def _add_sheath_kernel(first: int, distances: wp.array2d[Row], values: wp.array2d[Row]):
    item = first + wp.tid()
    own = values[item >> 6, item & 63]
    other = distances[item >> 6, item & 63]
    for z in range(8):
        own[z] = smaller(own[z], other[z] - RADIUS)
    values[item >> 6, item & 63] = own


def sheath_surface(middles: Triangles) -> Surface:
    """Give the surface around `middles`, with samples added where it would otherwise fall apart."""
    device, width = middles.faces.device, 1.0 + _BRIDGE - RADIUS
    bins = bin_triangles(middles, _BRIDGE + math.sqrt(3))  # Every cell with an inside corner must be stored.
    distances = measure(middles, bins, bins.cells, new_masks(len(bins.cells), device), RADIUS + width)
    band = shift_band(bins.cells, distances, RADIUS, width)
    masks = wp.clone(band.grid.masks)
    launch(_bridge_kernel, band.grid.count * 8, band.grid, cell_table(str(device)), band.values, masks, cost=200)
    return surface_of(Band(with_masks(band.grid, masks), band.values, width))


def add_sheath(distances: wp.array, values: wp.array) -> None:
    """Unite `values`, in place, with the sheath whose middle is at `distances`."""
    launch(_add_sheath_kernel, (len(values) - 2) * 64, distances, values, cost=3)
