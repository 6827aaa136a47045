"""Union, intersection and difference. Away from seams, the operands' crossings carry over untouched."""

from functools import reduce

import numpy as np
import warp as wp

from ...kernels.arrays import read_back, upload
from ...kernels.band import make_band
from ...kernels.formulas import FILLET_DEPTH, SEAM_REACH, fillet
from ...kernels.grid import DIFFERENCE, INTERSECTION, UNION, combined_signs, signs_at, with_masks
from ...kernels.ingest import trimmed
from ...kernels.specks import remove_specks
from ...kernels.surface import Surface, carry_over
from ..body import MESHING_WIDTH, Body
from ..lattice import padded
from ..search import leaves_within
from .patch import Patch

_LEAST_FOLD = 0.1

# Each operation is a union of the operands, taken inside out where the sign is negative.
_SIGNS = {UNION: (1, 1), INTERSECTION: (-1, -1), DIFFERENCE: (-1, 1)}


class Assembly(Body):
    """The union of one body, as it was converted, with shapes and clouds. It always remembers them as its parents."""

    def __init__(self, surface: Surface, *members: Body) -> None:
        super().__init__(surface, *members)
        self.parents = tuple(each for each in members if each.faces)


def combine(operation: int, *bodies: Body) -> Body:
    """Combine the first body with all the others."""
    if len(bodies) == 1:
        return bodies[0]
    signs = trimmed(combined_signs(*(body.grid for body in bodies), operation=operation))
    cleaned = remove_specks(signs, crumbs=operation != UNION, bubbles=operation == UNION)
    if cleaned is not signs and operation != UNION:  # Grains that were there before are no crumbs of the cut.
        grains = signs_at(
            signs.cells, bodies[0].grid, remove_specks(bodies[0].grid, bubbles=False), operation=DIFFERENCE
        )
        kept = with_masks(signs, signs_at(signs.cells, with_masks(signs, grains), signs, operation=INTERSECTION))
        cleaned = with_masks(signs, signs_at(signs.cells, cleaned, kept))
    adds_shapes = operation == UNION and all(each.is_shape for each in bodies[1:])
    kind = Assembly if adds_shapes and not bodies[0].parents else Body
    return kind(carry_over(cleaned, *(body.surface for body in bodies), operation=operation), *bodies)


def blend(operation: int, bodies: list[Body], radius: float, is_round: bool) -> Body:
    """Combine bodies, and round or chamfer their seams as far as `radius` from each surface."""
    if operation != UNION or len(bodies) < 3:
        return reduce(lambda body, other: _blend_two(operation, body, other, radius, is_round), bodies)
    halves = bodies[: len(bodies) // 2], bodies[len(bodies) // 2 :]  # Or the time would grow with the square.
    return blend(UNION, [blend(UNION, half, radius, is_round) for half in halves], radius, is_round)


def _blend_two(operation: int, body: Body, other: Body, radius: float, is_round: bool) -> Body:
    sharp = combine(operation, body, other)
    signs = _SIGNS[operation]
    if 0 in (body.faces, other.faces, sharp.faces) or not (seam := _find_seam(sharp, body, other, signs[0])):
        return sharp
    reach = SEAM_REACH * radius + 2

    def gaps(points: wp.array, size: float) -> np.ndarray:
        a, b = (
            sign * each.rough_distances(points, radius + size + 3)
            for sign, each in zip(signs, (body, other), strict=True)
        )
        between = np.maximum(np.maximum(a, b) - radius, -np.minimum(a, b) - FILLET_DEPTH)
        return np.maximum(between, seam.distances(points, reach + size + 2) - reach) - 1

    cells = leaves_within(gaps, padded(body.bounds, radius + FILLET_DEPTH), body.device)
    values, others = (each.distances(cells, radius + FILLET_DEPTH + MESHING_WIDTH) for each in (body, other))
    fillet(radius, is_round, signs, seam.measure(cells, reach + MESHING_WIDTH), others, values)
    piece = Body.from_band(make_band(cells, values, MESHING_WIDTH), sharp)
    return combine(UNION if operation == UNION else DIFFERENCE, sharp, piece)


def _find_seam(sharp: Body, body: Body, other: Body, side: int) -> Patch | None:
    """Give the points at which the result passes from one body's surface to the other's with a crease."""
    points = read_back(sharp.tree.points)
    normals = read_back(sharp.tree.normals)
    a, b = (abs(each.rough_distances(sharp.tree.points, 3)) for each in (body, other))
    is_near = np.maximum(a, b) < 2.5
    own = np.flatnonzero(is_near & (a <= b))
    others = Patch(sharp, is_near & (a > b))
    if len(own) == 0:
        return None
    across = others.nearest(upload(points[own], wp.vec3, sharp.device), 2.5)
    own, across = own[across >= 0], across[across >= 0]
    folding = side * ((points[across] - points[own]) * (normals[own] - normals[across])).sum(axis=1)
    is_seam = np.zeros(len(points), bool)
    is_seam[own[folding > _LEAST_FOLD]] = True
    return Patch(sharp, is_seam) if is_seam.any() else None
