"""Offsets by true distance, and what is built from them."""

import numpy as np

from ...kernels.core.arrays import read_back
from ...kernels.filters.pointwise import sweep
from ...kernels.filters.thickness import thin_middles
from ...kernels.grid.band import make_band
from ...kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION
from ...kernels.spatial.point_bvh import NOWHERE
from ..isosurface.derived import from_band
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.point_sets import Patch
from .csg import combine
from .masks import Mask, Weighted

# An exact body moves this far by exact distances, whose cost grows with the cube of the reach. That rounds
# its sharp edges enough for crossings to stand for them the rest of the way.
_EXACT_REACH = 3


def offset(surface: Isosurface, distance: float) -> Isosurface:
    """Move the surface outward, or inward if `distance` is negative."""
    if distance == 0 or surface.faces == 0:
        return surface
    start, rest = surface, distance
    if surface.history.is_exact:
        first = distance if abs(distance) <= _EXACT_REACH + 1 else float(np.copysign(_EXACT_REACH, distance))
        band = surface.band(abs(first) + MESHING_WIDTH)
        moved = make_band(band.grid.coords, band.values, MESHING_WIDTH, first)
        rest = distance - first
        if rest:
            start = from_band(moved)
            if start.faces == 0:
                return start
    if rest:
        cells = start.leaves_between(rest - 0.8, rest + 0.8)
        moved = make_band(cells, start.distances(cells, MESHING_WIDTH, rest), MESHING_WIDTH)
    return from_band(moved, surface, distance=distance, crumbs=distance < 0, bubbles=distance > 0)


def masked_offset(surface: Isosurface, distance: float, mask: Mask) -> Isosurface:
    """Move each point of the surface by `distance` times its weight."""
    weighted = Weighted(surface, mask)
    normals = read_back(surface.bvh.normals)
    if not (is_moved := weighted.weights > 0).any():
        return surface
    # A fringe without weight keeps the move from spreading sideways. The far side of a wall is no such fringe.
    beside = Patch(surface, is_moved).nearest(surface.bvh.points, 2.5)
    patch = Patch(surface, (beside >= 0) & ((normals * normals[beside]).sum(axis=1) > 0))
    cells = patch.leaves_between(0, abs(distance) + 2)
    values, weights = weighted.measure(patch.bvh, cells, None, abs(distance) + MESHING_WIDTH + 1)
    sweep(distance, weights, values)
    swept = from_band(make_band(cells, values, MESHING_WIDTH), surface)
    return weighted.restored_in(combine(UNION if distance > 0 else DIFFERENCE, surface, swept))


def closing(surface: Isosurface, radius: float) -> Isosurface:
    """Fill what a ball cannot reach from outside. The union keeps sharp edges and thin parts as they were."""
    return combine(UNION, surface, offset(offset(surface, radius), -radius)) if radius else surface


def opening(surface: Isosurface, radius: float) -> Isosurface:
    """Remove what a ball cannot reach from inside."""
    return combine(INTERSECTION, surface, offset(offset(surface, -radius), radius)) if radius else surface


def thicken(surface: Isosurface, thickness: float) -> Isosurface:
    """Add a wall of `thickness` around the middle of every wall that is thinner."""
    middles = read_back(thin_middles(surface.band(3), surface.bvh.points, surface.bvh.normals, thickness))
    if not (is_thin := middles[:, 0] < np.float32(NOWHERE)).any():
        return surface
    patch = Patch(surface, is_thin, middles)
    radius = thickness / 2
    cells = patch.leaves_between(radius, radius)
    wall = make_band(cells, patch.measure(cells, MESHING_WIDTH, radius), MESHING_WIDTH)
    return combine(UNION, surface, from_band(wall, surface))
