"""Morphology, filling and resampling of sets of cells."""

import numpy as np
import warp as wp

from ...kernels.arrays import read_back, upload
from ...kernels.binning import MAX_COORDINATE, make_triangles
from ...kernels.grid import DIFFERENCE, UNION, Grid, combined_signs
from ...kernels.ingest import trimmed
from ...kernels.occupancy.morphology import MOST_STEPS, spread
from ...kernels.occupancy.resample import resample
from ...kernels.occupancy.voxelize import voxelize
from ...kernels.surface import find_crossings, restore
from ..body import Body
from ..lattice import padded
from ..limits import TooLargeError, require_bytes
from ..repair import Reading, repair
from ..search import leaves_within
from ..solid import sample
from ..tools.islands import Pieces

LEAF_BYTES = 1000  # While a grid is built. It keeps a fifth of that.
_FEW_LEAVES = 2000
_LARGEST_POCKET = 27  # In cells. The surface cells of a narrow crease seal off such voids.


def body_of(grid: Grid, *parent: Body) -> Body:
    """Give the surface between set cells and the rest. Where a `parent` has the same crossings, they stay put."""
    surface = grid, find_crossings(grid)
    surface[1].shares.fill_(0.5)
    for each in parent:
        restore(surface, each.surface, each.surface[1].shares)
    return Body(surface, *parent)


def combine(operation: int, *grids: Grid) -> Grid:
    return trimmed(combined_signs(*grids, operation=operation))


def morph(grid: Grid, connectivity: int, iterations: int, *signs: int) -> Grid:
    """Dilate for each positive sign, and erode for each negative one, in turn."""
    for sign in signs:
        grid = _spread_far(grid, connectivity, sign * iterations)
    return grid


def _spread_far(grid: Grid, connectivity: int, iterations: int) -> Grid:
    if iterations > 0 and grid.count:
        if int(abs(read_back(grid.cells)).max()) * 8 + 7 + iterations >= MAX_COORDINATE:
            raise TooLargeError(f"The result would reach over {MAX_COORDINATE:,} voxels")
        require_bytes(0.2 * iterations**2 * LEAF_BYTES, grid.masks.device)  # A single cell grows this much.
    for done in range(0, abs(iterations), MOST_STEPS):
        if grid.count == 0:
            break
        require_bytes(grid.count * LEAF_BYTES, grid.masks.device)
        steps = min(abs(iterations) - done, MOST_STEPS)
        grid = spread(grid, connectivity, steps, iterations < 0)
        grid = trimmed(grid, slack=0.4) if grid.count > _FEW_LEAVES or iterations < -MOST_STEPS else grid
    return grid


def shell(grid: Grid, connectivity: int, iterations: int) -> Grid:
    return combine(DIFFERENCE, grid, morph(grid, connectivity, iterations, -1))


def fill_cavities(grid: Grid, largest: float = np.inf) -> Grid:
    """Set every cell that no path across faces leads out from, in cavities up to a size."""
    if (body := body_of(grid)).faces == 0:
        return grid
    pieces = Pieces(body, by_faces=True)
    return pieces.enclosed_by((pieces.shell_volumes > 0) | (pieces.shell_volumes < -largest - 0.5)).grid


def from_mesh(positions: np.ndarray, faces: np.ndarray, is_solid: bool, device: wp.Device) -> Grid:
    surface = voxelize(upload(positions, wp.vec3d, device), make_triangles(positions, faces, device))
    if not is_solid:
        return surface
    repaired = repair(positions - 0.5, faces, Reading(), 0)
    if repaired.caps[1] or repaired.fillings:
        inside = sample(repaired, make_triangles(repaired.positions, repaired.faces, device))[0][0]
        surface = combine(UNION, surface, inside)
    return fill_cavities(surface, _LARGEST_POCKET)


def resampled(grid: Grid, ratio: float, shift: np.ndarray) -> Grid:
    """Give the cells, `ratio` times as large and from `shift` on, whose centres lie in set cells."""
    if (body := body_of(grid)).faces == 0:
        return grid

    def gaps(points: wp.array, radius: float) -> np.ndarray:
        old = upload((read_back(points) + 0.5) * ratio + shift - 0.5, wp.vec3, body.device)
        return (abs(body.rough_distances(old, radius * ratio + 2)) - 0.8) / ratio

    return resample(
        grid,
        leaves_within(gaps, (padded(body.bounds, 1) - shift) / ratio, body.device, LEAF_BYTES),
        ratio,
        shift,
    )
