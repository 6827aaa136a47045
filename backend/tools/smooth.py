"""Smoothing, and redistancing."""

import warp as wp

from ...kernels.filters.pointwise import mix
from ...kernels.filters.redistance import solve_eikonal
from ...kernels.filters.smoothing import CURVATURE, GAUSSIAN, MEDIAN, smooth_once
from ...kernels.grid.band import Band, make_band, new_values, shift_values
from ...kernels.grid.grid import make_grid, signs_at, with_masks
from ...kernels.grid.topology import has_leaks, values_at, with_lower_neighbours
from ..isosurface.derived import from_band
from ..isosurface.isosurface import Isosurface
from .masks import Mask, MaskedSurface

WIDTH = 3.0  # Voxels: the half width of the band that is filtered.
_TIME_STEP = 1 / 6  # As in OpenVDB: a sphere of radius r shrinks by 1 / 3r in a pass.
# The filters of one iteration, and how many iterations a band lasts before the surface nears its edge.
_METHODS = {
    "taubin": (((CURVATURE, _TIME_STEP), (CURVATURE, -_TIME_STEP)), 20),
    "mean_curvature": (((CURVATURE, _TIME_STEP),), 8),
    "gaussian": (((GAUSSIAN, 0),), 5),
    "median": (((MEDIAN, 0),), 50),
}
_SOLVER_STEPS = 5  # Of the eikonal solver.


def smooth(surface: Isosurface, method: str, iterations: int, mask: Mask | None = None) -> Isosurface:
    """Return the smoothed surface. The band is rebuilt whenever the surface may have come near its edge."""
    filters, band_life = _METHODS[method]
    while iterations and surface.faces:
        band = surface.band(WIDTH, steady=True)
        passes = min(iterations, band_life)
        values, spare = band.values, new_values(band.grid.count, WIDTH, surface.device)
        masked = MaskedSurface(surface, mask) if mask else None
        weights = masked.measure(surface.bvh, band.grid.coords, band.grid.masks, WIDTH)[1] if masked else None
        for kind, step in filters * passes:
            smooth_once(band.grid, kind, step, WIDTH, values, spare)
            if weights is not None:
                mix(values, weights, spare)
            values, spare = spare, values
        smoothed = Band(with_masks(band.grid, shift_values(values, WIDTH)), values, WIDTH)
        if has_leaks(smoothed.grid):  # The surface has moved up to the edge of the stored leaves.
            coords = with_lower_neighbours(band.grid.coords)
            smoothed = make_band(coords, values_at(Band(band.grid, values, WIDTH), coords, WIDTH), WIDTH)
        surface = from_band(smoothed, surface, crumbs=True, bubbles=True)
        if masked:
            surface = masked.restored_in(surface)
        iterations -= passes
    return surface


def redistance(surface: Isosurface, width: float, order: int, coords: wp.array | None) -> Band:
    """Return a band of `width` that solves the eikonal equation, by a Runge-Kutta scheme of `order`.

    It starts from distances to the crossings, so a few steps settle any width.
    The band keeps to the leaves at `coords`, if those are given and hold the surface.
    """
    if coords is None:
        return solve_eikonal(surface.band(width), order, _SOLVER_STEPS)
    start = Band(make_grid(coords, signs_at(coords, surface.grid)), surface.distances(coords, width), width)
    return solve_eikonal(surface.band(width) if has_leaks(start.grid) else start, order, _SOLVER_STEPS)
