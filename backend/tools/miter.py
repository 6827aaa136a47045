"""Offsets that keep edges sharp, as a mitered join does for a line."""

from ...kernels.contour.half_edges import build_half_edges
from ...kernels.core.arrays import read_back
from ...kernels.distance.miters import MITER_LIMIT, measure_miters, planes_at_edges
from ...kernels.grid.band import make_band
from ...kernels.grid.grid import DIFFERENCE, UNION
from ..isosurface.derived import Mitered, from_band
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.point_sets import CrossingSubset
from .csg import combine
from .offset import offset


def mitered_offset(surface: Isosurface, distance: float) -> Isosurface:
    """Return the offset with the faces extended until they meet, at each edge that `offset` would round."""
    rounded = offset(surface, distance)
    if rounded is surface or rounded.faces == 0:
        return rounded
    points, normals = surface.hermite.points, surface.hermite.normals
    planes = planes_at_edges(build_half_edges(surface.crossings).twins, points, normals, distance)
    if not (is_at_edge := read_back(planes)[:, 1] >= 0).any():
        return rounded
    coords = CrossingSubset(surface, is_at_edge).leaves_between(0, MITER_LIMIT * abs(distance) + 1 + MESHING_WIDTH)
    values = measure_miters(surface.bvh, points, normals, planes, distance, coords, MESHING_WIDTH)
    miters = from_band(make_band(coords, values, MESHING_WIDTH))
    joined = combine(UNION if distance > 0 else DIFFERENCE, rounded, miters)
    return Isosurface(joined.crossings, Mitered(surface, distance, planes))
