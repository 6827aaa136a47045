"""From triangles to the cells that they touch or enclose."""

import numpy as np
import warp as wp

from ...kernels.core.arrays import upload
from ...kernels.grid.grid import UNION, Grid
from ...kernels.occupancy.voxelize import voxelize
from ...kernels.spatial.fixed_point import make_triangles
from ..repair import Reading, repair
from ..tools.morphology import combine, fill_cavities
from .from_mesh import scan

_LARGEST_POCKET = 27  # In cells. The surface cells of a narrow crease seal off such voids.


def from_mesh(positions: np.ndarray, faces: np.ndarray, is_solid: bool, device: wp.Device) -> Grid:
    surface = voxelize(upload(positions, wp.vec3d, device), make_triangles(positions, faces, device))
    if not is_solid:
        return surface
    repaired = repair(positions - 0.5, faces, Reading(), 0)
    if repaired.caps[1] or repaired.fillings:
        inside = scan(repaired, repaired.triangles(device), repaired).crossings.grid
        surface = combine(UNION, surface, inside)
    return fill_cavities(surface, _LARGEST_POCKET)
