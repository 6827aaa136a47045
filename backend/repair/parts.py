"""Group faces into parts that each wind one way. An edge with more than two faces joins none of them."""

from dataclasses import dataclass

import numpy as np

from ...kernels.mesh.connectivity import OPEN, connected_components, half_edge_vertices
from ...kernels.mesh.measures import Moments
from ...kernels.mesh.sectors import Sectors, join_sectors

_ALIKE = 0.5  # The cosine between normals of parts that continue each other through a vertex.
_SHORTEST_SEAM = 0.5  # In edges, over the root of the number of faces that it flips. Halving a square sheet gives 1.


@dataclass(frozen=True)
class Parts:
    """For each face or sector: its part, and -1 if it must be flipped to wind with that.

    Labels below `count` may be unused.
    """

    labels: np.ndarray
    signs: np.ndarray
    count: int

    def take(self, sectors: np.ndarray) -> "Parts":
        """Return the parts of the faces that lie in these sectors."""
        return Parts(self.labels.take(sectors), self.signs.take(sectors), self.count)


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


def find_parts(sectors: Sectors, sums: Moments) -> Parts:
    """Return the parts of the sectors, given their `sums`.

    Half-edges across which no winding is consistent become `OPEN` in the excerpt.
    """
    labels, signs = join_sectors(sectors)
    excerpt = sectors.excerpt
    if excerpt.twins.min() >= 0:
        return Parts(labels, signs, int(labels.max()) + 1)
    if signs.min() < 0:
        _split_layers(labels, signs, sums.faces, excerpt.labels, excerpt.twins)
    if (count := int(labels.max()) + 1) == 1:
        return Parts(labels, signs, count)
    flips = np.where(np.bincount(labels, signs * sums.agreement) < 0, -1, 1).astype(np.int8)
    parts = Parts(labels, signs * flips.take(labels), count)
    half_edges = np.flatnonzero(excerpt.twins == OPEN)
    groups = _join_at_vertices(excerpt.positions, excerpt.faces, parts.take(excerpt.labels), half_edges)
    return Parts(groups.take(labels), parts.signs, count)


def _split_layers(
    labels: np.ndarray, signs: np.ndarray, sizes: np.ndarray, sectors: np.ndarray, twins: np.ndarray
) -> None:
    """Split, in place, a part in which a few edges would flip many faces, as where two layers of hair touch.

    `labels`, `signs` and `sizes`, in faces, are of the sectors, and `sectors` of the faces that have these `twins`.
    """
    face_signs = signs.take(sectors)
    half_edges = np.flatnonzero((twins >= 0) & (face_signs.repeat(3) > face_signs.take(twins // 3)))
    owners = labels[sectors[half_edges // 3]]
    count = int(labels.max()) + 1
    flipped = np.bincount(labels, sizes * (signs < 0))
    fewer = np.minimum(flipped, np.bincount(labels, sizes) - flipped)
    is_split = np.bincount(owners, minlength=count) < _SHORTEST_SEAM * np.sqrt(fewer)
    half_edges = half_edges[is_split[owners]]
    twins[np.append(half_edges, twins[half_edges])] = OPEN
    is_moved = is_split[labels] & (signs < 0)
    labels[is_moved] = count - 1 + np.cumsum(is_split)[labels[is_moved]]


def _join_at_vertices(positions: np.ndarray, faces: np.ndarray, parts: Parts, half_edges: np.ndarray) -> np.ndarray:
    """Return for each part the first of those that continue each other through vertices, as where faces are missing."""
    vertices = directed_edges(faces, parts.signs, half_edges)[0]
    order = np.argsort(vertices, kind="stable")
    shared = np.flatnonzero(np.diff(vertices[order]) == 0)
    if len(shared) == 0:
        return np.arange(parts.count, dtype=np.int32)
    pairs = np.stack([half_edges[order[shared]], half_edges[order[shared + 1]]]) // 3
    a, b, c = np.moveaxis(positions[faces[pairs]], 2, 0)
    first, second = np.cross(b - a, c - a) * parts.signs[pairs, None]
    alike = (first * second).sum(axis=1) > _ALIKE * np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return connected_components(parts.count, *parts.labels[pairs[:, alike]])
