"""Union, intersection and difference. Away from seams, the operands' crossings carry over untouched."""

from functools import reduce

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.filters.pointwise import FILLET_DEPTH, FILLET_REACH, fillet
from ...kernels.grid.band import make_band
from ...kernels.grid.crossings import carry_over
from ...kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION, combined_signs, signs_at, with_masks
from ...kernels.grid.topology import trimmed
from ...kernels.voxelize.specks import remove_specks
from ..geometry.lattice import padded
from ..isosurface.derived import Derived, derive, from_band
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.leaf_search import leaves_within
from ..isosurface.point_sets import CrossingSubset

_LEAST_FOLD = 0.1  # Voxels: the gap between two crossings, dotted with the change of normal. Less is no crease.
_SEAM_WIDTH = 2.5  # Voxels. A crossing that is nearer than this to both operands may lie on their seam.

# Each operation is a union of the operands, taken inside out where the sign is negative.
_SIGNS = {UNION: (1, 1), INTERSECTION: (-1, -1), DIFFERENCE: (-1, 1)}


class Assembly(Derived):
    """The union of one isosurface, as it was converted, with shapes and clouds. It never becomes a `Summary`."""


def combine(operation: int, *surfaces: Isosurface) -> Isosurface:
    """Return the union or intersection of all `surfaces`, or the first less all the others."""
    if len(surfaces) == 1:
        return surfaces[0]
    signs = trimmed(combined_signs(*(surface.grid for surface in surfaces), operation=operation))
    cleaned = remove_specks(signs, crumbs=operation != UNION, bubbles=operation == UNION)
    if cleaned is not signs and operation != UNION:  # Only specks that the cut made are removed.
        old_specks = signs_at(
            signs.coords, surfaces[0].grid, remove_specks(surfaces[0].grid, bubbles=False), operation=DIFFERENCE
        )
        kept = with_masks(signs, signs_at(signs.coords, with_masks(signs, old_specks), signs, operation=INTERSECTION))
        cleaned = with_masks(signs, signs_at(signs.coords, cleaned, kept))
    crossings = carry_over(cleaned, *(surface.crossings for surface in surfaces), operation=operation)
    adds_shapes = operation == UNION and all(each.history.is_shape for each in surfaces[1:])
    if adds_shapes and not isinstance(surfaces[0].history, Derived):
        return Isosurface(crossings, Assembly(surfaces))
    return derive(crossings, *surfaces)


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
            sign * each.rough_distances(points, radius + size + 3)
            for sign, each in zip(signs, (surface, other), strict=True)
        )
        between = np.maximum(np.maximum(a, b) - radius, -np.minimum(a, b) - FILLET_DEPTH)
        return np.maximum(between, seam.distances(points, reach + size + 2) - reach) - 1

    coords = leaves_within(gaps, padded(surface.bounds, radius + FILLET_DEPTH), surface.device)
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
