"""Morphology, filling and resampling of sets of cells."""

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.crossings import find_crossings, restore
from ...kernels.grid.grid import DIFFERENCE, Grid, combined_signs
from ...kernels.grid.topology import trimmed
from ...kernels.occupancy.morphology import MAX_STEPS, dilate_or_erode
from ...kernels.occupancy.resample import resample
from ...kernels.spatial.fixed_point import MAX_COORDINATE
from ..errors import TooLargeError
from ..geometry.lattice import padded
from ..isosurface.derived import derive
from ..isosurface.isosurface import Isosurface
from ..isosurface.leaf_search import CROSSING_GAP, leaves_within
from ..runtime.budget import require_bytes
from ..runtime.memory_model import CELL_LEAF_BYTES
from . import components

_FEW_LEAVES = 2000  # Trimming a smaller grid costs more than it saves.


def cell_surface(grid: Grid, *parent: Isosurface) -> Isosurface:
    """Return the boundary of a set of cells. Crossings lie midway along their edges, or where a `parent` has them."""
    crossings = find_crossings(grid)
    crossings.fractions.fill_(0.5)
    for each in parent:
        restore(crossings, each.crossings, each.crossings.fractions)
    return derive(crossings, *parent)


def combine(operation: int, *grids: Grid) -> Grid:
    """Return the union or intersection of sets of cells, or the first less all the others."""
    return trimmed(combined_signs(*grids, operation=operation))


def morph(grid: Grid, connectivity: int, iterations: int, *signs: int) -> Grid:
    """Return the cells dilated for each positive sign and eroded for each negative one, in turn."""
    for sign in signs:
        grid = _dilated(grid, connectivity, sign * iterations)
    return grid


def _dilated(grid: Grid, connectivity: int, iterations: int) -> Grid:
    """Return the cells dilated any number of times, or eroded if `iterations` is negative."""
    if iterations > 0 and grid.count:
        if int(abs(read_back(grid.coords)).max()) * 8 + 7 + iterations >= MAX_COORDINATE:
            raise TooLargeError(f"The result would reach over {MAX_COORDINATE:,} voxels")
        require_bytes(0.2 * iterations**2 * CELL_LEAF_BYTES, grid.masks.device)  # A single cell grows this much.
    for done in range(0, abs(iterations), MAX_STEPS):
        if grid.count == 0:
            break
        require_bytes(grid.count * CELL_LEAF_BYTES, grid.masks.device)
        steps = min(abs(iterations) - done, MAX_STEPS)
        grid = dilate_or_erode(grid, connectivity, steps, iterations < 0)
        grid = trimmed(grid, slack=0.4) if grid.count > _FEW_LEAVES or iterations < -MAX_STEPS else grid
    return grid


def outer_cells(grid: Grid, connectivity: int, iterations: int) -> Grid:
    """Return the cells that an erosion would remove."""
    return combine(DIFFERENCE, grid, morph(grid, connectivity, iterations, -1))


def fill_cavities(grid: Grid, largest: float = np.inf) -> Grid:
    """Return the cells with each 6-connected cavity of up to `largest` cells filled."""
    return components.fill_cavities(cell_surface(grid), largest=largest)[0].grid


def resampled(grid: Grid, ratio: float, shift: np.ndarray) -> Grid:
    """Return the cells of another lattice whose centres lie in the set.

    Its cells are `ratio` times as large, and its origin lies at `shift`, in cells of `grid`.
    """
    if (surface := cell_surface(grid)).faces == 0:
        return grid

    def gaps(points: wp.array, radius: float) -> np.ndarray:
        old = upload((read_back(points) + 0.5) * ratio + shift - 0.5, wp.vec3, surface.device)
        return (abs(surface.rough_distances(old, radius * ratio + 2)) - CROSSING_GAP) / ratio

    return resample(
        grid,
        leaves_within(gaps, (padded(surface.bounds, 1) - shift) / ratio, surface.device, CELL_LEAF_BYTES),
        ratio,
        shift,
    )
