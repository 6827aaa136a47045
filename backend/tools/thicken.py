"""Give thin walls a least thickness."""

import numpy as np

from ...kernels.core.arrays import read_back
from ...kernels.filters.thickness import thin_middles
from ...kernels.grid.band import make_band
from ...kernels.grid.grid import UNION
from ...kernels.spatial.point_bvh import NOWHERE
from ..isosurface.derived import from_band
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.point_sets import CrossingSubset
from .csg import combine


def thicken(surface: Isosurface, thickness: float) -> Isosurface:
    """Return the solid plus a wall of `thickness` around the middle of every wall that is thinner."""
    middles = read_back(thin_middles(surface.band(3), surface.bvh.points, surface.bvh.normals, thickness))
    if not (is_thin := middles[:, 0] < np.float32(NOWHERE)).any():
        return surface
    moving = CrossingSubset(surface, is_thin, middles)
    radius = thickness / 2
    coords = moving.leaves_between(radius, radius)
    wall = make_band(coords, moving.measure(coords, MESHING_WIDTH, radius), MESHING_WIDTH)
    return combine(UNION, surface, from_band(wall, surface))
