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
from ..isosurface.leaf_search import CROSSING_GAP
from ..isosurface.point_sets import CrossingSubset
from .csg import combine
from .masks import Mask, MaskedSurface

# Voxels. A surface with an exact history moves this far by exact distances, whose cost grows with the cube of the
# reach. That rounds its sharp edges enough for crossings to stand for them the rest of the way.
_EXACT_REACH = 3
_FRINGE = 2.5  # Voxels around a mask's weights, within which crossings of weight zero hold the surface in place.


def offset(surface: Isosurface, distance: float) -> Isosurface:
    """Return the surface moved outward by `distance`, or inward if `distance` is negative."""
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
        coords = start.leaves_between(rest - CROSSING_GAP, rest + CROSSING_GAP)
        moved = make_band(coords, start.distances(coords, MESHING_WIDTH, rest), MESHING_WIDTH)
    return from_band(moved, surface, distance=distance, crumbs=distance < 0, bubbles=distance > 0)


def masked_offset(surface: Isosurface, distance: float, mask: Mask) -> Isosurface:
    """Return the surface with each point moved by `distance` times its weight."""
    masked = MaskedSurface(surface, mask)
    normals = read_back(surface.bvh.normals)
    if not (is_moved := masked.weights > 0).any():
        return surface
    # A fringe without weight keeps the move from spreading sideways. The far side of a wall is no such fringe.
    beside = CrossingSubset(surface, is_moved).nearest(surface.bvh.points, _FRINGE)
    moving = CrossingSubset(surface, (beside >= 0) & ((normals * normals[beside]).sum(axis=1) > 0))
    coords = moving.leaves_between(0, abs(distance) + 2)
    values, weights = masked.measure(moving.bvh, coords, None, abs(distance) + MESHING_WIDTH + 1)
    sweep(distance, weights, values)
    swept = from_band(make_band(coords, values, MESHING_WIDTH), surface)
    return masked.restored_in(combine(UNION if distance > 0 else DIFFERENCE, surface, swept))


def closing(surface: Isosurface, radius: float) -> Isosurface:
    """Return the solid plus what a ball cannot reach from outside. The union keeps sharp edges and thin parts."""
    return combine(UNION, surface, offset(offset(surface, radius), -radius)) if radius else surface


def opening(surface: Isosurface, radius: float) -> Isosurface:
    """Return the solid less what a ball cannot reach from inside."""
    return combine(INTERSECTION, surface, offset(offset(surface, -radius), radius)) if radius else surface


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
