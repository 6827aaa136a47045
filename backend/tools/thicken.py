"""Give thin walls a least thickness.

Relief is thin too: a ridge, a nose, the crest of a fold. It is told from a wall by the *core*, which is all that a ball
of that thickness can reach within the solid. Relief stands out from the core by less than the thickness, and ends
there. A wall stands out farther, leads to more of the core, or goes on alongside it, as a handle does.
"""

from functools import partial

import numpy as np
import warp as wp

from ...kernels.contour.half_edges import build_half_edges
from ...kernels.core.arrays import prefetch, read_back, read_back_all, upload
from ...kernels.filters.thickness import thin_middles
from ...kernels.grid.band import Band, make_band
from ...kernels.grid.grid import UNION
from ...kernels.grid.sample import sample
from ...kernels.mesh.geodesics import path_lengths
from ...kernels.mesh.measures import normalized
from ...kernels.shaping.continuation import are_continued
from ...kernels.spatial.point_bvh import NOWHERE
from ..isosurface.derived import from_band
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.point_sets import CrossingSubset
from .csg import combine

_FIT = 0.3  # Voxels by which a ball may stick out of a rough surface, and still fit.
_LONGEST_RELIEF = 2.5  # In thicknesses, along the surface. A flap that lies close over the core is a wall beyond this.
_DETOUR = 1  # Voxels by which a path from a wall to the core may be longer than the shortest.
_BRIDGE_STEP = 2  # Voxels past a point, at which to look for the core on its other side.
_OPPOSITE_COS = -0.8  # Directions to the core that agree less than this lead to opposite sides.
_BRIDGE_SLACK = 1  # Voxels by which a straight way may leave a curved wall.
_BRIDGE_SAMPLES = 8  # Along the way to the core on each side, all of which must be solid.


def thicken(surface: Isosurface, thickness: float) -> Isosurface:
    """Return the solid plus a wall of `thickness` around the middle of every wall that is thinner."""
    distances = surface.band(3)
    middles = read_back(thin_middles(distances, surface.bvh.points, surface.bvh.normals, thickness))
    is_wall = middles[:, 0] < np.float32(NOWHERE)
    if is_wall.any():
        is_wall = _without_relief(surface, distances, is_wall, middles, thickness)
    if not is_wall.any():
        return surface
    walls = CrossingSubset(surface, is_wall, middles)
    radius = thickness / 2
    coords = walls.leaves_between(radius, radius)
    band = make_band(coords, walls.measure(coords, MESHING_WIDTH, radius), MESHING_WIDTH)
    return combine(UNION, surface, from_band(band, surface))


def _without_relief(
    surface: Isosurface, band: Band, is_thin: np.ndarray, middles: np.ndarray, thickness: float
) -> np.ndarray:
    """Return which of the thin crossings belong to walls."""
    radius, limit = thickness / 2, float(np.float32(_LONGEST_RELIEF * thickness))
    points, normals, twins = read_back_all(
        surface.bvh.points, surface.bvh.normals, build_half_edges(surface.crossings).twins
    )
    along_surface = partial(path_lengths, twins, points, limit=limit)

    def on_device(some: np.ndarray) -> wp.array:
        return upload(some, wp.vec3, surface.device)

    is_near = along_surface(~is_thin, np.where(is_thin, 0, limit)) < limit
    centres = points - np.float32(radius) * normals
    is_core = is_near & ~is_thin
    is_core[is_core] = surface.rough_distances(on_device(centres[is_core]), radius) < _FIT - radius
    if not is_core.any():
        return is_thin
    core = CrossingSubset(surface, is_core, centres)
    is_raised = is_near & ~is_core
    paths = along_surface(is_raised, np.where(is_core, 0, limit))

    # Walls are found by their far parts, and then followed down to the core.
    is_far = is_raised & (paths >= limit)
    unsure = is_raised & ~is_far
    is_far[unsure] = core.nearest(on_device(points[unsure]), radius + thickness) < 0
    unsure = is_thin & ~is_far
    is_continued = prefetch(are_continued(band, on_device(points[unsure]), on_device(middles[unsure]), thickness))
    is_far[unsure] = _is_bridge(band, core, centres, middles[unsure], radius + limit) | read_back(is_continued)
    return is_thin & (along_surface(is_raised, np.where(is_far, -paths, limit)) + paths <= _DETOUR)


def _is_bridge(band: Band, core: CrossingSubset, centres: np.ndarray, middles: np.ndarray, reach: float) -> np.ndarray:
    """Return whether the solid leads straight from each of `middles` to the core in two opposite directions."""

    def ways_to_core(points: np.ndarray) -> np.ndarray:
        nearest = core.nearest(upload(points, wp.vec3, band.values.device), reach)
        return np.where(nearest[:, None] < 0, 0, centres[nearest] - middles.astype(float))

    back = ways_to_core(middles)
    onward = ways_to_core(middles - _BRIDGE_STEP * normalized(back))
    is_bridge = (normalized(back) * normalized(onward)).sum(axis=1) < _OPPOSITE_COS
    shares = np.linspace(0, 1, _BRIDGE_SAMPLES + 1)[1:, None, None, None]
    ways = middles[is_bridge] + shares * np.stack([back[is_bridge], onward[is_bridge]])
    heights = read_back(sample(band, upload(ways.reshape(-1, 3), wp.vec3d, band.values.device)))[:, 3]
    is_bridge[is_bridge] = (heights.reshape(2 * _BRIDGE_SAMPLES, -1) < _BRIDGE_SLACK).all(axis=0)
    return is_bridge
