"""Smoothing, and redistancing."""

import warp as wp

from ...kernels import godunov
from ...kernels.band import Band, make_band, new_values, shift_values
from ...kernels.formulas import mix
from ...kernels.grid import make_grid, signs_at, with_masks
from ...kernels.ingest import has_leaks, values_at, with_lower_neighbours
from ...kernels.smoothing import CURVATURE, GAUSSIAN, MEDIAN, smooth_once
from ..body import Body
from .masks import Mask, Weighted

WIDTH = 3.0
_STEP = 1 / 6  # As in OpenVDB: a sphere of radius r shrinks by 1 / 3r in a pass.
# The filters of one iteration, and how many iterations a band lasts before the surface nears its edge.
_METHODS = {
    "taubin": (((CURVATURE, _STEP), (CURVATURE, -_STEP)), 20),
    "mean_curvature": (((CURVATURE, _STEP),), 8),
    "gaussian": (((GAUSSIAN, 0),), 5),
    "median": (((MEDIAN, 0),), 50),
}
_SOLVER_STEPS = 5


def smooth(body: Body, method: str, iterations: int, mask: Mask | None = None) -> Body:
    """Smooth a body, with a new band whenever its surface may have moved far."""
    filters, lasting = _METHODS[method]
    while iterations and body.faces:
        band = body.steady_band(WIDTH)
        passes = min(iterations, lasting)
        values = band.values
        buffers = [new_values(band.grid.count, WIDTH, body.device) for _ in range(2)]
        weighted = Weighted(body, mask) if mask else None
        weights = weighted.measure(body.tree, band.grid.cells, band.grid.masks, WIDTH)[1] if weighted else None
        for turn, (kind, step) in enumerate(filters * passes):
            smooth_once(band.grid, kind, step, WIDTH, values, buffers[turn % 2])
            if weights is not None:
                mix(values, weights, buffers[turn % 2])
            values = buffers[turn % 2]
        smoothed = Band(with_masks(band.grid, shift_values(values, WIDTH)), values, WIDTH)
        if has_leaks(smoothed.grid):  # The surface has moved up to the edge of the stored leaves.
            cells = with_lower_neighbours(band.grid.cells)
            smoothed = make_band(cells, values_at(Band(band.grid, values, WIDTH), cells, WIDTH), WIDTH)
        body = Body.from_band(smoothed, body, crumbs=True, bubbles=True)
        if weighted:
            body = weighted.restored_in(body)
        iterations -= passes
    return body


def redistance(body: Body, width: float, order: int, cells: wp.array | None) -> Band:
    """Solve for distances, starting from those to the crossings, so that a few steps settle any width.

    The band keeps to the leaves at `cells`, if those are given and hold the surface.
    """
    if cells is None:
        return godunov.solve(body.band(width), order, _SOLVER_STEPS)
    start = Band(make_grid(cells, signs_at(cells, body.grid)), body.distances(cells, width), width)
    return godunov.solve(body.band(width) if has_leaks(start.grid) else start, order, _SOLVER_STEPS)
