"""Group faces into parts that each wind one way. An edge with more than two faces joins none of them."""

from dataclasses import dataclass

import numpy as np

from ...kernels.mesh.connectivity import CROWDED, OPEN, find_patches, join, side_ends
from ...kernels.mesh.measures import moments

_ALIKE = 0.5  # The cosine between normals of patches that continue each other through a vertex.
_SHORTEST_SEAM = 0.5  # In edges, for the root of the faces that it turns. Half a square sheet has a seam of 1.


@dataclass(frozen=True)
class Parts:
    """For each face: its part, and the sign that orients it. Labels below `count` may be unused."""

    labels: np.ndarray
    signs: np.ndarray
    count: int


def drop_duplicates(faces: np.ndarray, mates: np.ndarray, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep one of each set of faces on the same vertices. Also gives each face the way most of its set wound."""
    suspects = np.flatnonzero((mates[::3] == CROWDED) | (mates[1::3] == CROWDED) | (mates[2::3] == CROWDED))
    a, b, c = faces[suspects].T
    winding = np.where((a < b) ^ (b < c) ^ (c < a), 1, -1)
    corners = np.sort(faces[suspects], axis=1)
    order = np.lexsort(corners.T)
    heads = np.flatnonzero(np.diff(corners[order], axis=0, prepend=-1).any(axis=1))
    votes = votes.copy()
    kept = np.ones(len(faces), bool)
    votes[suspects[order[heads]]] = np.sign(np.add.reduceat(winding[order], heads)) * winding[order[heads]]
    kept[suspects] = False
    kept[suspects[order[heads]]] = True
    return faces[kept], votes[kept]


def directed_sides(faces: np.ndarray, signs: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the start and end vertices of `sides`, once their faces are turned by `signs`."""
    a = side_ends(faces, sides, 0)
    b = side_ends(faces, sides)
    forward = signs[sides // 3] > 0
    return np.where(forward, a, b), np.where(forward, b, a)


def turned(faces: np.ndarray, which: np.ndarray) -> np.ndarray:
    """Turn some faces over, in place."""
    rows = np.flatnonzero(which)
    faces[rows, 1], faces[rows, 2] = faces[rows, 2], faces[rows, 1]
    return faces


def number_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of non-negative integers in sorted order."""
    return np.unique(first.astype(np.int64) << 32 | second, return_inverse=True)[1]


def find_parts(positions: np.ndarray, faces: np.ndarray, mates: np.ndarray, votes: np.ndarray) -> Parts:
    """Find the parts. Opens the sides in `mates` across which no winding is consistent."""
    patches, signs = find_patches(positions, faces, mates)
    if signs.min() < 0 and mates.min() < 0:
        _part_layers(patches, signs, mates)
    count = int(patches.max()) + 1
    if count == 1 or mates.min() >= 0:
        return Parts(patches, signs, count)
    turns = np.where(moments(positions, faces, patches, count, signs, votes).agreement < 0, -1, 1).astype(np.int8)
    parts = Parts(patches, signs * turns.take(patches), count)
    return _join_at_vertices(positions, faces, parts, np.flatnonzero(mates == OPEN))


def _part_layers(patches: np.ndarray, signs: np.ndarray, mates: np.ndarray) -> None:
    """Undo, in place, the turning of many faces on the word of a few edges, as where two layers of hair touch."""
    sides = np.flatnonzero((mates >= 0) & (signs.repeat(3) > signs.take(mates // 3)))
    count = int(patches.max()) + 1
    turned_faces = np.bincount(patches[signs < 0], minlength=count)
    fewer = np.minimum(turned_faces, np.bincount(patches) - turned_faces)
    is_parted = np.bincount(patches[sides // 3], minlength=count) < _SHORTEST_SEAM * np.sqrt(fewer)
    sides = sides[is_parted[patches[sides // 3]]]
    mates[np.append(sides, mates[sides])] = OPEN
    is_moved = is_parted[patches] & (signs < 0)
    patches[is_moved] = count - 1 + np.cumsum(is_parted)[patches[is_moved]]


def _join_at_vertices(positions: np.ndarray, faces: np.ndarray, parts: Parts, sides: np.ndarray) -> Parts:
    """Rejoin a surface with so many faces missing that its pieces hang together only by their corners."""
    vertices = directed_sides(faces, parts.signs, sides)[0]
    order = np.argsort(vertices, kind="stable")
    shared = np.flatnonzero(np.diff(vertices[order]) == 0)
    if len(shared) == 0:
        return parts
    pairs = np.stack([sides[order[shared]], sides[order[shared + 1]]]) // 3
    a, b, c = np.moveaxis(positions[faces[pairs]], 2, 0)
    first, second = np.cross(b - a, c - a) * parts.signs[pairs, None]
    alike = (first * second).sum(axis=1) > _ALIKE * np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    groups = join(parts.count, *parts.labels[pairs[:, alike]])
    return Parts(groups[parts.labels], parts.signs, parts.count)
