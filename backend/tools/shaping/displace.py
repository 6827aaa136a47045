"""Move a surface by fractal noise."""

from dataclasses import dataclass

import numpy as np

from ....kernels.grid.band import make_band
from ....kernels.grid.grid import signs_at
from ....kernels.shaping.noise import subtract_noise
from ...isosurface.derived import from_band
from ...isosurface.isosurface import MESHING_WIDTH, Isosurface
from ...isosurface.leaf_search import CROSSING_GAP
from ..masks import Mask, MaskedSurface

FINEST_SIZE = 2  # Voxels. The lattice would show a finer octave only as aliasing, so that is left out.


@dataclass(frozen=True)
class Noise:
    """Lengths are in voxels. `zero` is where the lattice's first sample lies in the job's frame."""

    strength: float
    size: float
    detail: int
    seed: int
    zero: np.ndarray

    @property
    def amplitudes(self) -> np.ndarray:
        """Those of the octaves that the lattice can show. With the others they add up to the strength."""
        shares = 0.5 ** np.arange(self.detail + 1)
        return (self.strength * shares / shares.sum())[(self.size * shares >= FINEST_SIZE) | (shares == 1)]


def displace(surface: Isosurface, noise: Noise, mask: Mask | None) -> Isosurface:
    """Return the solid in which the distance to `surface` is less than the noise, times the mask's weight."""
    masked = MaskedSurface(surface, mask) if mask and noise.strength else None
    if noise.strength == 0 or (masked and not masked.weights.any()):
        return surface
    coords = surface.leaves_between(-noise.strength - CROSSING_GAP, noise.strength + CROSSING_GAP)
    width = noise.strength + MESHING_WIDTH
    if masked:
        values, weights = masked.measure(surface.bvh, coords, signs_at(coords, surface.grid), width)
    else:
        values, weights = surface.distances(coords, width), None
    subtract_noise(coords, noise.zero, noise.size, noise.amplitudes, noise.seed, weights, values)
    moved = from_band(make_band(coords, values, 2 * width), surface, crumbs=True, bubbles=True)
    return masked.restored_in(moved) if masked else moved
