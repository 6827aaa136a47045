"""Group faces into parts that each wind one way. An edge with more than two faces joins none of them."""

from dataclasses import dataclass

import numpy as np

from ...kernels.mesh.connectivity import OPEN, connected_components, half_edge_vertices, label_parts
from ...kernels.mesh.measures import moments

_ALIKE = 0.5  # The cosine between normals of parts that continue each other through a vertex.
_SHORTEST_SEAM = 0.5  # In edges, over the root of the number of faces that it flips. Halving a square sheet gives 1.


@dataclass(frozen=True)
class Parts:
    """For each face: its part, and -1 if it must be flipped to wind with that. Labels below `count` may be unused."""

    labels: np.ndarray
    signs: np.ndarray
    count: int


def directed_edges(faces: np.ndarray, signs: np.ndarray, half_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and end vertices of `half_edges`, once their faces are flipped by `signs`."""
    a = half_edge_vertices(faces, half_edges, 0)
    b = half_edge_vertices(faces, half_edges)
    forward = signs[half_edges // 3] > 0
    return np.where(forward, a, b), np.where(forward, b, a)


def flip_faces(faces: np.ndarray, which: np.ndarray) -> np.ndarray:
    """Flip, in place, the faces that a mask marks, and return `faces`. The mask may end early."""
    rows = np.flatnonzero(which)
    faces[rows, 1], faces[rows, 2] = faces[rows, 2], faces[rows, 1]
    return faces


def number_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return for each pair of non-negative integers its rank among the distinct pairs."""
    return np.unique(first.astype(np.int64) << 32 | second, return_inverse=True)[1]


def find_parts(positions: np.ndarray, faces: np.ndarray, twins: np.ndarray, windings: np.ndarray) -> Parts:
    """Return the parts. Half-edges across which no winding is consistent become `OPEN` in `twins`."""
    labels, signs = label_parts(positions, faces, twins)
    if signs.min() < 0 and twins.min() < 0:
        _split_layers(labels, signs, twins)
    count = int(labels.max()) + 1
    if count == 1 or twins.min() >= 0:
        return Parts(labels, signs, count)
    flips = np.where(moments(positions, faces, labels, count, signs, windings).agreement < 0, -1, 1).astype(np.int8)
    parts = Parts(labels, signs * flips.take(labels), count)
    return _join_at_vertices(positions, faces, parts, np.flatnonzero(twins == OPEN))


def _split_layers(labels: np.ndarray, signs: np.ndarray, twins: np.ndarray) -> None:
    """Split, in place, a part in which a few edges would flip many faces, as where two layers of hair touch."""
    half_edges = np.flatnonzero((twins >= 0) & (signs.repeat(3) > signs.take(twins // 3)))
    count = int(labels.max()) + 1
    flipped = np.bincount(labels[signs < 0], minlength=count)
    fewer = np.minimum(flipped, np.bincount(labels) - flipped)
    is_split = np.bincount(labels[half_edges // 3], minlength=count) < _SHORTEST_SEAM * np.sqrt(fewer)
    half_edges = half_edges[is_split[labels[half_edges // 3]]]
    twins[np.append(half_edges, twins[half_edges])] = OPEN
    is_moved = is_split[labels] & (signs < 0)
    labels[is_moved] = count - 1 + np.cumsum(is_split)[labels[is_moved]]


def _join_at_vertices(positions: np.ndarray, faces: np.ndarray, parts: Parts, half_edges: np.ndarray) -> Parts:
    """Return `parts`, with those joined that continue each other through a vertex, as where many faces are missing."""
    vertices = directed_edges(faces, parts.signs, half_edges)[0]
    order = np.argsort(vertices, kind="stable")
    shared = np.flatnonzero(np.diff(vertices[order]) == 0)
    if len(shared) == 0:
        return parts
    pairs = np.stack([half_edges[order[shared]], half_edges[order[shared + 1]]]) // 3
    a, b, c = np.moveaxis(positions[faces[pairs]], 2, 0)
    first, second = np.cross(b - a, c - a) * parts.signs[pairs, None]
    alike = (first * second).sum(axis=1) > _ALIKE * np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    groups = connected_components(parts.count, *parts.labels[pairs[:, alike]])
    return Parts(groups[parts.labels], parts.signs, parts.count)
