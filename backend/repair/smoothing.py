"""Curve the caps of holes, so that they continue the surface around them. Lengths are in voxels."""

from dataclasses import replace

import numpy as np

from ...kernels.mesh.connectivity import match_sides
from ...kernels.mesh.fairing import lifted
from ...kernels.mesh.measures import moments
from .holes import Holes
from .parts import Parts
from .rims import Rims

_SMALLEST_AREA = 4.0  # A smaller cap cannot rise by enough to show.
_SHORTEST_SIDE = 2.0
_SIDES_ACROSS = 16  # How finely a large cap is cut.
_MOST_ROUNDS = 8


def curved_caps(
    positions: np.ndarray, faces: np.ndarray, parts: Parts, holes: Holes, is_used: np.ndarray, spares_cuts: bool
) -> tuple[np.ndarray, Holes]:
    """Curve the caps of the loops that are used. Returns the positions with the new vertices, and the new holes."""
    is_curved = is_used & (holes.sums.area > _SMALLEST_AREA) & (np.bincount(holes.cap_loops) > 1)
    if not is_curved.any():
        return positions, holes
    rims, ranks = Rims.of(positions, faces, parts, holes, is_curved), np.cumsum(is_curved) - 1
    if spares_cuts:
        is_curved[is_curved] = rims.heads_across & ~rims.is_flat & ~rims.is_outline
        if not is_curved.any():
            return positions, holes
    picked = is_curved[holes.cap_loops]
    sides = np.maximum(np.sqrt(holes.sums.area) / _SIDES_ACROSS, _SHORTEST_SIDE)
    count = len(positions)
    positions, caps, cap_loops, loops = _subdivided(positions, holes.caps[picked], holes.cap_loops[picked], sides)
    edges = rims.loops, rims.middles, rims.normals, rims.lengths
    positions[count:] = lifted(positions[count:], ranks[loops], edges, rims.directions)
    caps, cap_loops = np.concatenate([holes.caps[~picked], caps]), np.concatenate([holes.cap_loops[~picked], cap_loops])
    sums = moments(positions, caps, cap_loops, len(is_used))
    return positions, replace(holes, caps=caps, cap_loops=cap_loops, sums=sums)


def _subdivided(
    positions: np.ndarray, caps: np.ndarray, cap_loops: np.ndarray, longest: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Halve the inner edges of caps until none is over the `longest` of its loop. Rims stay, so nothing cracks.

    Returns the positions, the caps, their loops, and the loop of each new vertex.
    """
    loops = [cap_loops[:0]]
    for _ in range(_MOST_ROUNDS):
        mates, starts, ends = match_sides(caps), caps.ravel(), np.roll(caps, -1, axis=1).ravel()
        sides = np.flatnonzero(mates > np.arange(len(mates)))
        a, b, owners = positions[starts[sides]], positions[ends[sides]], cap_loops[sides // 3]
        is_long = (np.linalg.norm(b - a, axis=1) > longest[owners]) & (owners == cap_loops[mates[sides] // 3])
        if not is_long.any():
            break
        sides = sides[is_long]
        middles = np.full(len(mates), -1, np.int32)
        middles[sides] = middles[mates[sides]] = len(positions) + np.arange(len(sides))
        positions = np.concatenate([positions, (a + b)[is_long] / 2])
        loops.append(owners[is_long])
        caps, parents = _split(caps, middles.reshape(-1, 3), positions)
        cap_loops = cap_loops[parents]
    return positions, caps, cap_loops, np.concatenate(loops)


def _split(faces: np.ndarray, middles: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut triangles at the `middles` of their sides, the longest first. Also gives the parent of each piece."""
    lengths = np.linalg.norm(positions[faces] - positions[np.roll(faces, -1, axis=1)], axis=2)
    turns = (np.where(middles >= 0, lengths, -1).argmax(axis=1)[:, None] + np.arange(3)) % 3
    (a, b, c), (ab, bc, ca) = (np.take_along_axis(each, turns, axis=1).T for each in (faces, middles))
    pieces = np.array(
        [
            (a, np.where(ab < 0, b, ab), np.where(ca < 0, c, ca)),
            (ab, b, np.where(bc < 0, c, bc)),
            (ab, bc, c),
            (ab, c, ca),
        ]
    ).transpose(0, 2, 1)
    is_made = pieces.min(axis=2) >= 0
    return pieces[is_made], np.nonzero(is_made)[1]
