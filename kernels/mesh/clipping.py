"""Clip triangles to a box, one plane at a time (Sutherland and Hodgman, 1974), and close the cut with lids.

What lies beyond a plane is flattened onto it. That keeps a closed mesh closed, and its winding number within the box.
"""

from dataclasses import dataclass

import numpy as np

LID = -1


@dataclass(frozen=True)
class Clipped:
    positions: np.ndarray  # All within the box: those given, and then the new ones.
    faces: np.ndarray
    parents: np.ndarray  # The given face that each is a piece of, or `LID`.


def clip_triangles(positions: np.ndarray, faces: np.ndarray, box: np.ndarray, *, with_lids: bool = False) -> Clipped:
    """Return the pieces of `faces` that lie in a box, which is its lowest and highest corner."""
    parents = np.arange(len(faces), dtype=np.int32)
    positions = positions.copy()
    for axis in range(3):
        for level, side in zip(box[:, axis], (-1, 1), strict=True):
            positions, faces, origins, is_beyond = _split(positions, faces, axis, level, side)
            parents = np.where(is_beyond, np.int32(LID), parents.take(origins))
            positions[:, axis] = (np.maximum if side < 0 else np.minimum)(positions[:, axis], level)
            is_kept = parents != LID
            if with_lids:
                corners = positions.take(faces[~is_kept].T, axis=0)
                # A lid that has shrunk to a line along an axis covers nothing.
                is_kept[~is_kept] = ((corners[0] == corners[1]) & (corners[0] == corners[2])).sum(axis=1) < 2
            faces, parents = faces[is_kept], parents[is_kept]
    return Clipped(positions, faces, parents)


def _split(positions: np.ndarray, faces: np.ndarray, axis: int, level: float, side: int) -> tuple[np.ndarray, ...]:
    """Cut the faces that cross a plane in three. Also returns the face that each came from, and which are beyond it."""
    is_beyond = side * (positions[:, axis] - level) > 0
    flags = is_beyond.take(faces)
    counts = flags[:, 0].view(np.int8) + flags[:, 1] + flags[:, 2]
    whole, cut = np.flatnonzero(counts % 3 == 0), np.flatnonzero(counts % 3)
    is_tip_beyond = counts[cut] == 1
    tips = (flags[cut] == is_tip_beyond[:, None]).argmax(axis=1)
    tip, second, third = (faces[cut, (tips + turn) % 3] for turn in range(3))

    def points_toward(other: np.ndarray) -> np.ndarray:
        # Both faces at an edge measure from its inner end, and so find exactly the same point.
        inner = positions[np.where(is_tip_beyond, other, tip)]
        edges = positions[np.where(is_tip_beyond, tip, other)] - inner
        points = inner + edges * ((level - inner[:, axis]) / edges[:, axis])[:, None]
        points[:, axis] = level
        return points

    left, right = (len(positions) + np.arange(2 * len(cut), dtype=np.int32)).reshape(2, -1)
    pieces = (tip, left, right), (left, second, third), (left, third, right)
    return (
        np.concatenate([positions, points_toward(second), points_toward(third)]),
        np.concatenate([faces[whole], *(np.stack(each, axis=1) for each in pieces)]),
        np.concatenate([whole, cut, cut, cut]),
        np.concatenate([counts[whole] == 3, is_tip_beyond, ~is_tip_beyond, ~is_tip_beyond]),
    )
