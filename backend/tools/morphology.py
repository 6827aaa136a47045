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
from ..isosurface.leaf_search import leaves_within
from ..runtime.budget import require_bytes
from ..runtime.memory_model import CELL_LEAF_BYTES
from .components import Shells

_FEW_LEAVES = 2000


def cell_surface(grid: Grid, *parent: Isosurface) -> Isosurface:
    """Give the surface between set cells and the rest. Where a `parent` has the same crossings, they stay put."""
    crossings = find_crossings(grid)
    crossings.fractions.fill_(0.5)
    for each in parent:
        restore(crossings, each.crossings, each.crossings.fractions)
    return derive(crossings, *parent)


def combine(operation: int, *grids: Grid) -> Grid:
    return trimmed(combined_signs(*grids, operation=operation))


def morph(grid: Grid, connectivity: int, iterations: int, *signs: int) -> Grid:
    """Dilate for each positive sign, and erode for each negative one, in turn."""
    for sign in signs:
        grid = _spread_far(grid, connectivity, sign * iterations)
    return grid


def _spread_far(grid: Grid, connectivity: int, iterations: int) -> Grid:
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
    return combine(DIFFERENCE, grid, morph(grid, connectivity, iterations, -1))


def fill_cavities(grid: Grid, largest: float = np.inf) -> Grid:
    """Set every cell that no path across faces leads out from, in cavities up to a size."""
    if (surface := cell_surface(grid)).faces == 0:
        return grid
    shells = Shells(surface, by_faces=True)
    return shells.enclosed_by((shells.volumes > 0) | (shells.volumes < -largest - 0.5)).grid


def resampled(grid: Grid, ratio: float, shift: np.ndarray) -> Grid:
    """Give the cells, `ratio` times as large and from `shift` on, whose centres lie in set cells."""
    if (surface := cell_surface(grid)).faces == 0:
        return grid

    def gaps(points: wp.array, radius: float) -> np.ndarray:
        old = upload((read_back(points) + 0.5) * ratio + shift - 0.5, wp.vec3, surface.device)
        return (abs(surface.rough_distances(old, radius * ratio + 2)) - 0.8) / ratio

    return resample(
        grid,
        leaves_within(gaps, (padded(surface.bounds, 1) - shift) / ratio, surface.device, CELL_LEAF_BYTES),
        ratio,
        shift,
    )
