"""Points with radii as a liquid: grow their balls until they merge, blur that surface, and shrink it back.

All three lengths follow the mean radius. The first two stages run on a lattice on which the growth is a few voxels, so
their cost does not rise with the radius, and growing first leaves no surface between the points within.
"""

import math

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back
from ...kernels.filters.smoothing import GAUSSIAN, smooth_once
from ...kernels.grid.band import Band, make_band, new_values, zero_crossings
from ...kernels.grid.crossings import place_crossings
from ...kernels.particles.subdivide import VARIANCE, subdivided
from ..geometry.geometry import Geometry
from ..geometry.lattice import Lattice
from ..isosurface.derived import from_band
from ..isosurface.history import History
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.leaf_search import CROSSING_GAP
from ..runtime.budget import require_fit
from ..runtime.memory_model import LIQUID_BYTES, Estimate
from .particles import ParticleHistory, ball_crossings, largest_radius

_LEAST_DROP = 1.5  # Voxels of radius. A smaller drop would come and go as it moves among the samples.
_MOST_GROWTH = 4.0  # Voxels of the coarse lattice.
_BLUR = 0.5  # The Gaussian's deviation, as a share of the growth.
_PASS_VARIANCE = 0.5  # Of one pass of the binomial filter, in voxels squared.
_BLUR_WIDTH, _FINE_WIDTH = 4.0, 3.0  # Half widths in voxels: two deviations, and the reach of a subdivision.


def from_liquid(
    cloud: Geometry, radii: np.ndarray, blend: float, lattice: Lattice, device: wp.Device, bytes_per_face: float
) -> Isosurface:
    """Return a smooth solid that spans gaps up to twice `blend` mean radii. A point that is alone stays a ball."""
    largest_radius(radii)
    mean = float(radii.sum(dtype=float)) / max(np.count_nonzero(radii), 1)
    growth = blend * max(mean / lattice.voxel_size, _LEAST_DROP)
    halvings = max(math.ceil(math.log2(growth / _MOST_GROWTH)), 0)
    factor = 2**halvings
    coarse = Lattice(lattice.voxel_size * factor, origin=tuple(lattice.zero.tolist()))
    passes = round((_BLUR * growth / factor) ** 2 / _PASS_VARIANCE)
    variance = passes * _PASS_VARIANCE + sum(VARIANCE / 4**each for each in range(halvings))
    # Blurring takes twice its variance off the square of a ball's radius, so each ball gets that beforehand.
    sizes = {"least": _LEAST_DROP / factor, "growth": growth / factor, "swell": math.sqrt(2 * variance)}
    crossings, owners = ball_crossings(cloud, radii, coarse, LIQUID_BYTES, device, **sizes)
    grown = Isosurface(crossings, History())
    extent = float(abs(grown.bounds).max()) * factor
    require_fit(
        Estimate(lattice.voxel_size, grown.faces * factor**2, max(bytes_per_face, LIQUID_BYTES), extent), device
    )
    band = _blurred(grown.band(_BLUR_WIDTH), passes)
    for _ in range(halvings):
        band = subdivided(band, _FINE_WIDTH)
    smooth = from_band(band, bubbles=True)
    del band
    # An offset would take small drops for crumbs.
    coords = smooth.leaves_between(-growth - CROSSING_GAP, -growth + CROSSING_GAP)
    crossings = zero_crossings(make_band(coords, smooth.distances(coords, MESHING_WIDTH, -growth), MESHING_WIDTH))
    found = None
    if len(crossings.fractions) and not cloud.attributes.is_uniform:
        found = read_back(owners).take(grown.nearest_crossings(read_back(place_crossings(crossings)[0]) / factor))
    return Isosurface(crossings, ParticleHistory(cloud, lattice, found))


def _blurred(band: Band, passes: int) -> Band:
    values, spare = band.values, new_values(band.grid.count, band.width, band.values.device)
    for _ in range(passes):
        smooth_once(band.grid, GAUSSIAN, 0, band.width, values, spare)
        values, spare = spare, values
    return make_band(band.grid.coords, values, band.width)
