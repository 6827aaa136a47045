"""Decide how far, and in what rounds, a mesh loses faces. Lengths are in voxels."""

import numpy as np

from ...kernels.output.decimate.rounds import Decimation
from ..errors import VoxelsmithError

_BLOCK_EDGES = 20  # The side of a block, in edges of average length.
_SETTLED = 0.03


def simplify(work: Decimation, tolerance: float, max_faces: int, limit: float) -> None:
    """Remove what can go within `tolerance`, and then go past it as far as a budget of `max_faces` demands."""
    start = work.faces

    def run(allowed: float, leeway: float = 0, share: float = 1, widening: float = 1) -> float:
        before = work.faces
        work.run_round(widening * _BLOCK_EDGES * (start / before) ** 0.5, allowed, leeway, share)
        return (1 - work.faces / before) / share

    removed = 1.0
    while tolerance and removed > _SETTLED:
        removed = run(tolerance, widening=1 if removed > 0.2 else 2)
    if not max_faces:
        return
    allowed = max(tolerance, min(0.002 * start / max_faces, 0.25))
    removed = 0.1 if tolerance else 0.7
    idle = 0
    while work.faces > max_faces:
        excess = 1 - max_faces / work.faces
        if removed < min(0.35, 2 * excess):
            allowed *= 2 if removed < _SETTLED / 2 else np.clip(work.faces / max_faces, 1.1, 2)
        share = np.clip(1.3 * excess + 0.02, 0.08, 1)  # So as not to land far below the budget.
        removed = run(min(allowed, limit), min(0.1 * idle, 1), share, widening=1 if removed > 0.2 else 2)
        idle += removed < _SETTLED
        if removed * share < 0.002 and idle > 10 and allowed > np.ptp(work.bounds, axis=0).max():
            raise VoxelsmithError(
                f"max_faces is {max_faces:,}, but keeping every part, handle and wall takes about {work.faces:,} faces."
                " Raise it, or first close gaps and remove islands"
            )
