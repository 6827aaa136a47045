"""Schedule the rounds of edge collapses: what error each allows, and when to stop. Lengths are in voxels."""

import numpy as np

from ...kernels.output.decimate.rounds import Decimation
from ..errors import VoxelsmithError

# A round's *yield* is the part of the faces that it removed, over the portion of the vertices that it tried.
_SETTLED_YIELD = 0.03  # Below this, a tolerance has given what it can.
_BRISK_YIELD = 0.2  # Below this, the tiles' borders hold back much of what is left, so tiles are made twice as wide.
_TILE_EDGES = 20  # The side of a tile, in edges of average length.

# Toward a budget.
_FIRST_ERROR_PER_RATIO = 0.002  # The error first allowed, per factor by which the faces exceed the budget,
_MOST_FIRST_ERROR = 0.25  # and at most.
_WANTED_YIELD = 0.35  # Below this, the allowed error grows,
_LEAST_GROWTH, _MOST_GROWTH = 1.1, 2  # by a factor between these.
_LEEWAY_PER_STALL = 0.1  # In cosine: how much steeper fans may get after each round that had settled.
_HOPELESS_STALLS = 10  # After more such rounds than this,
_HOPELESS_PART = 0.002  # one that removes less of the faces than this ends the attempt.


def decimate(work: Decimation, tolerance: float, max_faces: int) -> None:
    """Remove what can go within `tolerance`, then go past it as far as `max_faces` demands. Zero turns either off."""
    if tolerance:
        _reach_tolerance(work, tolerance)
    if max_faces:
        _meet_budget(work, tolerance, max_faces)


def _run_round(work: Decimation, last_yield: float, error: float, leeway: float = 0, portion: float = 1) -> float:
    """Return the yield of one more round."""
    before = work.faces
    edge_length = (work.first_faces / before) ** 0.5
    work.run_round((1 if last_yield > _BRISK_YIELD else 2) * _TILE_EDGES * edge_length, error, leeway, portion)
    return (1 - work.faces / before) / portion


def _reach_tolerance(work: Decimation, tolerance: float) -> None:
    last_yield = 1.0
    while last_yield > _SETTLED_YIELD:
        last_yield = _run_round(work, last_yield, tolerance)


def _meet_budget(work: Decimation, tolerance: float, max_faces: int) -> None:
    """Raise the allowed error, only when rounds run dry, until the faces fit."""
    error = max(tolerance, min(_FIRST_ERROR_PER_RATIO * work.first_faces / max_faces, _MOST_FIRST_ERROR))
    last_yield = _BRISK_YIELD / 2 if tolerance else 1  # A tolerance has been used up.
    stalls = 0
    while work.faces > max_faces:
        excess = 1 - max_faces / work.faces
        if last_yield < _SETTLED_YIELD / 2 and last_yield < 2 * excess:
            error *= _MOST_GROWTH
        elif last_yield < min(_WANTED_YIELD, 2 * excess):
            error *= np.clip(work.faces / max_faces, _LEAST_GROWTH, _MOST_GROWTH)
        portion = _portion_for(excess)
        last_yield = _run_round(work, last_yield, error, min(_LEEWAY_PER_STALL * stalls, 1), portion)
        stalls += last_yield < _SETTLED_YIELD
        allows_anything = error > np.ptp(work.bounds, axis=0).max()
        if allows_anything and stalls > _HOPELESS_STALLS and last_yield * portion < _HOPELESS_PART:
            raise VoxelsmithError(
                f"max_faces is {max_faces:,}, but keeping every part, handle and wall takes about {work.faces:,} faces."
                " Raise it, or first close gaps and remove islands"
            )


def _portion_for(excess: float) -> float:
    """Return the portion of the vertices to try: a little over the faces' `excess`, to land just below the budget."""
    return float(np.clip(1.3 * excess + 0.02, 0.08, 1))
