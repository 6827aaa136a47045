"""Schedule the rounds of edge collapses: what error each allows, and when to stop. Lengths are in voxels."""

from typing import NamedTuple

import numpy as np

from ...kernels.output.decimate.rounds import Decimation
from ..errors import VoxelsmithError

# A round's *yield* is the part of the faces that it removed, over the portion of the vertices that it tried.
_SETTLED_YIELD = 0.03  # Below this, a tolerance has given what it can.
_BRISK_YIELD = 0.2  # Below this, the tiles' borders hold back much of what is left, so tiles are made twice as wide.
_TILE_EDGES = 20  # The side of a tile, in edges of average length.

# On a GPU, a round is several passes with narrow tiles. Once too little is left for that, the CPU finishes.
_NARROW_TILE_EDGES = 6
_NARROW_PASSES = 3  # They reach about as many vertices as wide tiles do at once.
_MOST_MEMBERS = 512  # Faces in a narrow tile. With the next, this bounds the length of a thread.
_LONGEST_NARROW_EDGE = 10  # On average. A collapse is tested against all the vertices that once lay under it.
_FEWEST_NARROW_FACES = 100_000  # About two thousand threads.
_LEAST_NARROW_PORTION = 0.3  # The last rounds before a budget must not leave out what narrow tiles cannot reach.
_NARROW_SETTLED_YIELD = 0.1
_MOST_UNTRIED = 0.4  # Of the vertices. With more, a low yield does not show that the allowed error is too small.

# Toward a budget.
_FIRST_ERROR_PER_RATIO = 0.002  # The error first allowed, per factor by which the faces exceed the budget,
_MOST_FIRST_ERROR = 0.25  # and at most.
_WANTED_YIELD = 0.35  # Below this, the allowed error grows,
_LEAST_GROWTH, _MOST_GROWTH = 1.1, 2  # by a factor between these.
_VISIBLE_ERROR = 1  # Before the error grows past this, all else gives way, and after it the error grows
_CAREFUL_GROWTH = 1.25  # by no more than this.
_CROWDED_BORDERS = 0.3  # Borders and textures give way for as long as this part of the vertices lie on borders,
_MOST_DRIFT = 64  # and as far as this.
_LEEWAY_STEP = 0.5  # In cosine: how the steepness of fans gives way.
_LEEWAY_PER_STALL = 0.1  # In cosine: how much steeper fans may get after each round that had settled.
_HOPELESS_STALLS = 10  # After more such rounds than this,
_HOPELESS_PART = 0.002  # one that removes less of the faces than this ends the attempt.


def decimate(work: Decimation, tolerance: float, max_faces: int) -> None:
    """Remove what can go within `tolerance`, then go past it as far as `max_faces` demands. Zero turns either off."""
    if tolerance:
        _reach_tolerance(work, tolerance)
    if max_faces:
        _meet_budget(work, tolerance, max_faces)


class _Allowance(NamedTuple):
    """What a round allows, as in `Round`."""

    error: float
    drift: float
    leeway: float = 0


def _run_round(work: Decimation, last_yield: float, allowed: _Allowance, portion: float = 1, budget: int = 0) -> float:
    """Return the yield of one more round."""
    has_threads = work.faces >= _FEWEST_NARROW_FACES and _edge_length(work) <= _LONGEST_NARROW_EDGE
    is_last_resort = budget > 0 and allowed.error >= _VISIBLE_ERROR
    if work.is_fine_grained and (not has_threads or is_last_resort or portion < _LEAST_NARROW_PORTION):
        work.move_to_host()
    if work.is_fine_grained:
        return _run_narrow_round(work, allowed, portion, budget)
    before = work.faces
    work.run_round((1 if last_yield > _BRISK_YIELD else 2) * _TILE_EDGES * _edge_length(work), *allowed, portion)
    return (1 - work.faces / before) / portion


def _run_narrow_round(work: Decimation, allowed: _Allowance, portion: float, budget: int) -> float:
    """Long triangles do not fit in narrow tiles. A yield that is low for that reason is not passed on."""
    before = work.faces
    for _ in range(_NARROW_PASSES):
        if work.faces > budget:
            work.run_round(_NARROW_TILE_EDGES * _edge_length(work), *allowed, portion, _MOST_MEMBERS)
    found = (1 - work.faces / before) / portion
    if budget and work.untried_share() < _MOST_UNTRIED:
        return found
    if found < _NARROW_SETTLED_YIELD:
        work.move_to_host()
    return max(found, _WANTED_YIELD if budget else _BRISK_YIELD)


def _edge_length(work: Decimation) -> float:
    return float((work.first_faces / max(work.faces, 1)) ** 0.5)


def _reach_tolerance(work: Decimation, tolerance: float) -> None:
    last_yield = 1.0
    while last_yield > _SETTLED_YIELD:
        last_yield = _run_round(work, last_yield, _Allowance(tolerance, tolerance))


def _loosened(allowed: _Allowance, work: Decimation, growth: float, is_stuck: bool) -> _Allowance:
    """Return the next allowance. The shape comes first: an error that would show is the last resort."""
    error, drift, leeway = allowed
    if error * growth <= _VISIBLE_ERROR:
        return _Allowance(error * growth, drift * growth)
    if drift < _MOST_DRIFT and work.border_share() > _CROWDED_BORDERS:
        return _Allowance(max(error, _VISIBLE_ERROR), drift * growth, leeway)
    if error < _VISIBLE_ERROR:
        return _Allowance(_VISIBLE_ERROR, max(drift, _VISIBLE_ERROR))
    if leeway < 1:
        return _Allowance(error, drift, leeway + _LEEWAY_STEP)
    error *= growth if is_stuck else min(growth, _CAREFUL_GROWTH)
    return _Allowance(error, max(drift, error), leeway)


def _meet_budget(work: Decimation, tolerance: float, max_faces: int) -> None:
    """Allow more, only when rounds run dry, until the faces fit."""
    error = max(tolerance, min(_FIRST_ERROR_PER_RATIO * work.first_faces / max_faces, _MOST_FIRST_ERROR))
    allowed = _Allowance(error, error)
    last_yield = _BRISK_YIELD / 2 if tolerance else 1  # A tolerance has been used up.
    stalls = 0
    while work.faces > max_faces:
        excess = 1 - max_faces / work.faces
        if last_yield < min(_WANTED_YIELD, 2 * excess):
            is_stuck = last_yield < _SETTLED_YIELD / 2
            growth = _MOST_GROWTH if is_stuck else np.clip(work.faces / max_faces, _LEAST_GROWTH, _MOST_GROWTH)
            allowed = _loosened(allowed, work, growth, is_stuck)
        allows_anything = allowed.error > np.ptp(work.bounds, axis=0).max()
        portion = 1 if allows_anything and stalls > _HOPELESS_STALLS else _portion_for(excess)
        leeway = min(allowed.leeway + _LEEWAY_PER_STALL * stalls, 1)
        last_yield = _run_round(work, last_yield, allowed._replace(leeway=leeway), portion, max_faces)
        stalls += last_yield < _SETTLED_YIELD
        if allows_anything and stalls > _HOPELESS_STALLS and last_yield < _HOPELESS_PART and work.faces > max_faces:
            raise VoxelsmithError(
                f"max_faces is {max_faces:,}, but keeping every part, handle and wall takes about {work.faces:,} faces."
                " Raise it, or first close gaps and remove islands"
            )


def _portion_for(excess: float) -> float:
    """Return the portion of the vertices to try: a little over the faces' `excess`, to land just below the budget."""
    return float(np.clip(1.3 * excess + 0.02, 0.08, 1))
