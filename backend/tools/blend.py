"""Booleans with a round fillet or a chamfer along their seams."""

from functools import reduce

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.filters.pointwise import FILLET_DEPTH, FILLET_REACH, fillet, is_under_profile
from ...kernels.grid.band import make_band
from ...kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION
from ..geometry.lattice import padded
from ..isosurface.derived import from_band
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.leaf_search import leaves_within
from ..isosurface.point_sets import CrossingSubset
from .csg import combine

_LEAST_FOLD = 0.1  # Voxels: the gap between two crossings, dotted with the change of normal. Less is no crease.
_SEARCH_MARGIN = 2  # Voxels: one for the error of rough distances, and one for the far ends of crossed edges.
_SEAM_WIDTH = 2.5  # Voxels. A crossing that is nearer than this to both operands may lie on their seam.
# Each operation is a union of the operands, taken inside out where the sign is negative.
_SIGNS = {UNION: (1, 1), INTERSECTION: (-1, -1), DIFFERENCE: (-1, 1)}


def blend(operation: int, surfaces: list[Isosurface], radius: float, is_round: bool) -> Isosurface:
    """Return what `combine` does, with a round fillet or a chamfer along the seams, `radius` from each surface."""
    if operation != UNION or len(surfaces) < 3:
        return reduce(lambda surface, other: _blend_two(operation, surface, other, radius, is_round), surfaces)
    halves = surfaces[: len(surfaces) // 2], surfaces[len(surfaces) // 2 :]  # Or the time would grow with the square.
    return blend(UNION, [blend(UNION, half, radius, is_round) for half in halves], radius, is_round)


def _blend_two(operation: int, surface: Isosurface, other: Isosurface, radius: float, is_round: bool) -> Isosurface:
    sharp = combine(operation, surface, other)
    signs = _SIGNS[operation]
    if 0 in (surface.faces, other.faces, sharp.faces) or not (seam := _find_seam(sharp, surface, other, signs[0])):
        return sharp
    reach = FILLET_REACH * radius + 2

    def gaps(points: wp.array, size: float) -> np.ndarray:
        a, b = (
            sign * each.rough_distances(points, radius + size + 4)
            for sign, each in zip(signs, (surface, other), strict=True)
        )
        between = np.maximum(np.maximum(a, b) - radius, -np.minimum(a, b) - FILLET_DEPTH)
        from_seam = seam.distances(points, reach + size + 4)
        # A fillet shrinks as each of the three distances grows, so their extremes in a box tell where it cannot end.
        margin = size + _SEARCH_MARGIN
        is_outside = ~is_under_profile(radius, is_round, a - margin, b - margin, from_seam - margin)
        is_inside = is_under_profile(radius, is_round, a + margin, b + margin, from_seam + margin)
        is_inside &= np.minimum(a, b) > margin
        return np.where(is_outside | is_inside, np.inf, np.maximum(between, from_seam - reach) - 1)

    growth = radius if operation == UNION else 0
    coords = leaves_within(gaps, padded(surface.bounds, growth + FILLET_DEPTH + 1), surface.device)
    values, others = (each.distances(coords, radius + FILLET_DEPTH + MESHING_WIDTH) for each in (surface, other))
    fillet(radius, is_round, signs, seam.measure(coords, reach + MESHING_WIDTH), others, values)
    fillets = from_band(make_band(coords, values, MESHING_WIDTH), sharp)
    return combine(UNION if operation == UNION else DIFFERENCE, sharp, fillets)


def _find_seam(sharp: Isosurface, surface: Isosurface, other: Isosurface, side: int) -> CrossingSubset | None:
    """Return the crossings of `sharp` along the creases where its operands meet, or None if there are none.

    `side` is 1 for concave creases and -1 for convex ones.
    """
    points = read_back(sharp.bvh.points)
    normals = read_back(sharp.bvh.normals)
    a, b = (abs(each.rough_distances(sharp.bvh.points, 3)) for each in (surface, other))
    is_near = np.maximum(a, b) < _SEAM_WIDTH
    own = np.flatnonzero(is_near & (a <= b))
    others = CrossingSubset(sharp, is_near & (a > b))
    if len(own) == 0:
        return None
    across = others.nearest(upload(points[own], wp.vec3, sharp.device), _SEAM_WIDTH)
    own, across = own[across >= 0], across[across >= 0]
    folding = side * ((points[across] - points[own]) * (normals[own] - normals[across])).sum(axis=1)
    is_seam = np.zeros(len(points), bool)
    is_seam[own[folding > _LEAST_FOLD]] = True
    return CrossingSubset(sharp, is_seam) if is_seam.any() else None
