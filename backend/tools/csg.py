"""Union, intersection and difference. Away from seams, the operands' crossings carry over untouched."""

from functools import reduce

import numpy as np
import warp as wp

from ...kernels.band import make_band
from ...kernels.formulas import FILLET_DEPTH, fillet
from ...kernels.grid import DIFFERENCE, INTERSECTION, UNION, combined_signs
from ...kernels.ingest import trimmed
from ...kernels.specks import remove_specks
from ...kernels.surface import carry_over
from ..body import MESHING_WIDTH, Body
from ..search import leaves_within

# Each operation is a union of the operands, taken inside out where the sign is negative.
_SIGNS = {UNION: (1, 1), INTERSECTION: (-1, -1), DIFFERENCE: (-1, 1)}


def combine(operation: int, *bodies: Body) -> Body:
    """Combine the first body with all the others."""
    if len(bodies) == 1:
        return bodies[0]
    signs = trimmed(combined_signs(*(body.grid for body in bodies), operation=operation))
    signs = remove_specks(signs, crumbs=operation != UNION, bubbles=operation == UNION)
    return Body(carry_over(signs, *(body.surface for body in bodies), operation=operation))


def blend(operation: int, bodies: list[Body], radius: float, is_round: bool) -> Body:
    """Combine bodies, and round or chamfer where their surfaces are within `radius` of each other."""
    if operation != UNION or len(bodies) < 3:
        return reduce(lambda body, other: _blend_two(operation, body, other, radius, is_round), bodies)
    halves = bodies[: len(bodies) // 2], bodies[len(bodies) // 2 :]  # Or the time would grow with the square.
    return blend(UNION, [blend(UNION, half, radius, is_round) for half in halves], radius, is_round)


def _blend_two(operation: int, body: Body, other: Body, radius: float, is_round: bool) -> Body:
    sharp, signs = combine(operation, body, other), _SIGNS[operation]
    if 0 in (body.faces, other.faces, sharp.faces):
        return sharp

    def gaps(points: wp.array, reach: float) -> np.ndarray:
        a, b = (
            sign * each.rough_distances(points, radius + reach + 3)
            for sign, each in zip(signs, (body, other), strict=True)
        )
        return np.maximum(np.maximum(a, b) - radius, -np.minimum(a, b) - FILLET_DEPTH) - 1

    cells = leaves_within(gaps, body.bounds + (radius + FILLET_DEPTH) * np.array([[-1], [1]]), body.device)
    values, others = (each.distances(cells, radius + FILLET_DEPTH + MESHING_WIDTH) for each in (body, other))
    fillet(radius, is_round, signs, others, values)
    piece = Body.from_band(make_band(cells, values, MESHING_WIDTH))
    return combine(UNION if operation == UNION else DIFFERENCE, sharp, piece)
