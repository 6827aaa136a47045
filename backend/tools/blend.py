"""Booleans with a round fillet or a chamfer along their seams."""

from functools import reduce

import warp as wp

from ...kernels.core.arrays import read_back
from ...kernels.distance.points import probe
from ...kernels.filters.pointwise import FILLET_DEPTH, FILLET_REACH, fillet
from ...kernels.filters.seams import SEAM_WIDTH, keep_folds, may_hold_fillet, sides_of_seam
from ...kernels.grid.band import make_band
from ...kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION
from ..geometry.lattice import padded
from ..isosurface.derived import from_band
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.leaf_search import leaves_where
from ..isosurface.point_sets import CrossingSubset
from .csg import combine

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

    def may_touch(points: wp.array, size: float) -> wp.array:
        own, others = (probe(each.bvh, each.grid, points, radius + size + 4)[0] for each in (surface, other))
        from_seam = seam.probe(points, reach + size + 4)[0]
        return may_hold_fillet(radius, is_round, signs, reach, size, own, others, from_seam)

    growth = radius if operation == UNION else 0
    coords = leaves_where(may_touch, padded(surface.bounds, growth + FILLET_DEPTH + 1), surface.device)
    values, others = (each.distances(coords, radius + FILLET_DEPTH + MESHING_WIDTH) for each in (surface, other))
    fillet(radius, is_round, signs, seam.measure(coords, reach + MESHING_WIDTH), others, values)
    fillets = from_band(make_band(coords, values, MESHING_WIDTH), sharp)
    return combine(UNION if operation == UNION else DIFFERENCE, sharp, fillets)


def _find_seam(sharp: Isosurface, surface: Isosurface, other: Isosurface, side: int) -> CrossingSubset | None:
    """Return the crossings of `sharp` along the creases where its operands meet, or None if there are none.

    `side` is 1 for concave creases and -1 for convex ones.
    """
    distances = (probe(each.bvh, each.grid, sharp.bvh.points, SEAM_WIDTH + 0.5)[0] for each in (surface, other))
    is_seam, is_across = sides_of_seam(*distances)
    found = keep_folds(sharp.bvh, CrossingSubset(sharp, is_across).bvh, side, is_seam)
    return CrossingSubset(sharp, is_seam) if read_back(found)[0] else None
