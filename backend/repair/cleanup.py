"""Drop collapsed and duplicate faces, close cracks, and find the twins of the half-edges."""

from dataclasses import dataclass

import numpy as np

from ...kernels.mesh.connectivity import NON_MANIFOLD, OPEN, find_twins, twins_after_edit
from ...kernels.mesh.corners import collapsed_faces, used_vertices
from ..runtime.report import Repairs
from .cracks import close_cracks


@dataclass(frozen=True)
class CleanFaces:
    """Faces without cracks or duplicates."""

    faces: np.ndarray
    twins: np.ndarray  # For each half-edge, or `OPEN` or `NON_MANIFOLD`.
    windings: np.ndarray  # For each face: 1 if it was given as it is, -1 if flipped, 0 if both ways or not at all.
    repairs: Repairs


def clean_up(positions: np.ndarray, given: np.ndarray, widest_crack: float) -> CleanFaces:
    """Return the `given` faces, cleaned. Vertices keep their numbers and positions."""
    is_collapsed = collapsed_faces(given)
    faces = given.compress(~is_collapsed, axis=0) if is_collapsed.any() else given
    is_soup = len(positions) == given.size and np.array_equal(given.ravel(), np.arange(given.size, dtype=np.int32))
    twins = np.full(faces.size, OPEN, np.int32) if is_soup else find_twins(faces)
    merged = stitches = 0
    if OPEN in twins:
        welded = close_cracks(positions, faces, twins, widest_crack)
        merged = welded.vertices_merged
        stitches = len(welded.stitches)
        if merged or stitches:
            faces = np.concatenate([welded.faces, welded.stitches]) if stitches else welded.faces
            twins = twins_after_edit(faces, twins, welded.is_kept, welded.is_touched)
    windings = np.ones(len(faces), np.int8)
    windings[len(faces) - stitches :] = 0
    if NON_MANIFOLD in twins:
        is_kept = _drop_duplicates(faces, twins, windings)
        if not is_kept.all():
            is_touched = used_vertices(faces.compress(~is_kept, axis=0), len(positions))
            faces, windings = faces.compress(is_kept, axis=0), windings.compress(is_kept)
            twins = twins_after_edit(faces, twins, is_kept, is_touched)
    dropped = max(len(given) + stitches - len(faces), 0)
    return CleanFaces(faces, twins, windings, Repairs(vertices_merged=merged, faces_dropped=dropped))


def _drop_duplicates(faces: np.ndarray, twins: np.ndarray, windings: np.ndarray) -> np.ndarray:
    """Mark one of each set of faces on the same vertices, and set its winding to the way that most of the set face."""
    suspects = np.flatnonzero(twins == NON_MANIFOLD) // 3
    suspects = suspects[np.diff(suspects, prepend=-1) > 0]
    a, b, c = faces[suspects].T
    parities = np.where((a < b) ^ (b < c) ^ (c < a), 1, -1)
    corners = np.sort(faces[suspects], axis=1)
    order = np.lexsort(corners.T)
    heads = np.flatnonzero(np.diff(corners[order], axis=0, prepend=-1).any(axis=1))
    windings[suspects[order[heads]]] = np.sign(np.add.reduceat(parities[order], heads)) * parities[order[heads]]
    is_kept = np.ones(len(faces), bool)
    is_kept[suspects] = False
    is_kept[suspects[order[heads]]] = True
    return is_kept
