"""Wrap middle sheets in the thinnest layer that the lattice holds in one piece: an offset by `RADIUS`, with single
samples added as *bridges* wherever inside samples would touch only diagonally.
"""

import math

import warp as wp

from ...core.bits import NONE, ONE, bit_of, lowest_bit
from ...core.launch import OPTIONS, launch
from ...core.minmax import smaller
from ...distance.triangles import TriangleBins, index_triangles, measure_triangles
from ...grid.band import Band, Row, make_band, zero_crossings
from ...grid.cell_masks import corners_of_cells, split_cells
from ...grid.crossings import Crossings
from ...grid.grid import Grid, find, new_masks, with_masks
from ...spatial.fixed_point import Triangles

wp.set_module_options(OPTIONS)

RADIUS = 0.72  # In voxels. Over half a face's diagonal, so that no rod slips between the samples.
_BRIDGE = 0.875  # In voxels. Over half a cell's diagonal: the samples this near a curve are joined along edges.
_BRIDGE_VALUE = -0.1  # In voxels: the distance that a bridge is given.


@wp.kernel
def _bridge_kernel(
    first: int,
    grid: Grid,
    split: wp.array2d[wp.uint64],
    used: wp.array2d[wp.uint64],
    values: wp.array2d[Row],
    masks: wp.array2d[wp.uint64],
):
    """A thread owns a slab, and adds its bridges. `split` and `used` are from `split_cells`."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    # A sample with nothing inside all around may be the nearest to a grain in the middle of a cell.
    wanted = corners_of_cells(grid, split, leaf, x) | ~corners_of_cells(grid, used, leaf, x)
    close = wp.uint64(NONE)
    for y in range(8):
        row = values[leaf, x * 8 + y]
        lanes = int(0)
        for z in range(8):
            lanes = lanes | (int(row[z] < _BRIDGE - RADIUS) << z)
        close = close | (wp.uint64(lanes) << wp.uint64(y * 8))
    added = wanted & close & ~grid.masks[leaf, x]
    masks[leaf, x] = grid.masks[leaf, x] | added
    while added != NONE:
        place = lowest_bit(added)
        added = added & (added - ONE)
        values[leaf, x * 8 + (place >> 3)][place & 7] = _BRIDGE_VALUE


@wp.kernel
def _add_sheath_kernel(
    first: int,
    coords: wp.array[wp.vec3i],
    distances: wp.array2d[Row],
    sheath: Grid,
    grid: Grid,
    values: wp.array2d[Row],
):
    """A thread owns a slab of the leaves at `coords`, and the same slab of the band."""
    slab = first + wp.tid()
    source, x = slab >> 3, slab & 7
    leaf = find(grid, coords[source])
    inside = sheath.masks[find(sheath, coords[source]), x]
    grid.masks[leaf, x] = grid.masks[leaf, x] | inside
    for y in range(8):
        own = values[leaf, x * 8 + y]
        other = distances[source, x * 8 + y]
        for z in range(8):
            is_bridge = bit_of(inside, y * 8 + z) != 0 and other[z] >= RADIUS
            own[z] = smaller(own[z], wp.where(is_bridge, _BRIDGE_VALUE, other[z] - RADIUS))
        values[leaf, x * 8 + y] = own


def sheath_crossings(middles: Triangles) -> Crossings:
    """Return the surface around `middles`, with bridges where it would otherwise fall apart."""
    device = middles.faces.device
    width = 1.0 + _BRIDGE - RADIUS
    bins = index_triangles(middles, _BRIDGE + math.sqrt(3))  # Every cell with an inside corner must be stored.
    distances = measure_triangles(bins, bins.coords, new_masks(len(bins.coords), device), RADIUS + width)
    band = make_band(bins.coords, distances, width, RADIUS)
    masks = wp.clone(band.grid.masks)
    launch(_bridge_kernel, band.grid.count * 8, band.grid, *split_cells(band.grid), band.values, masks, cost=50)
    return zero_crossings(Band(with_masks(band.grid, masks), band.values, width))


def add_sheath(band: Band, middles: TriangleBins, sheath: Grid) -> None:
    """Unite `band`, in place, with the sheath around `middles`. It must hold the leaves of all their bins."""
    coords = middles.coords
    distances = measure_triangles(middles, coords, new_masks(len(coords), coords.device), band.width + RADIUS)
    launch(_add_sheath_kernel, len(coords) * 8, coords, distances, sheath, band.grid, band.values, cost=80)
