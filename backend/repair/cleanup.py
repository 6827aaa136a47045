"""Drop collapsed and duplicate faces, close cracks, and find the twins of the half-edges."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ...kernels.core.arrays import full
from ...kernels.mesh.connectivity import NON_MANIFOLD, OPEN, corners_of, find_twins, match_on_device, twins_after_edit
from ...kernels.mesh.corners import collapsed_faces, used_vertices
from ...kernels.mesh.excerpts import Edit, Excerpt, excerpt_of, faces_at_flaws, put_back
from ...kernels.mesh.vertices import Vertices
from ..runtime.report import Repairs
from .cracks import close_cracks


@dataclass(frozen=True)
class CleanFaces:
    """Faces without cracks or duplicates, on the device."""

    faces: wp.array
    twins: wp.array  # For each half-edge, or `OPEN` or `NON_MANIFOLD`.
    # For each face: 1 if it was given as it is, -1 if flipped, 0 if both ways or not at all. None if all are 1.
    windings: "wp.array | None"
    repairs: Repairs


def clean_up(vertices: Vertices, given: wp.array, widest_crack: float) -> CleanFaces:
    """Return the `given` faces, cleaned. Vertices keep their numbers and positions.

    Only faces that touch a flaw can change, so the host gets only those.
    """
    spare = is_wanted = None
    if len(vertices) == 3 * len(given) and _is_in_order(*vertices.read(given)):  # A soup.
        twins = full(len(vertices), OPEN, wp.int32, given.device)
    elif vertices.is_on_host:
        twins = match_on_device(corners_of(given))
    else:
        spare = full(len(given), 0, wp.vec3i, given.device)
        twins = match_on_device(corners_of(given), scratch=corners_of(spare))
        is_wanted = faces_at_flaws(vertices, given, twins)
    excerpt = excerpt_of(vertices, given, twins, is_wanted)
    edit, repairs = _cleaned(excerpt, widest_crack)
    if edit.faces is excerpt.faces:
        return CleanFaces(given, twins, None, repairs)
    return CleanFaces(*put_back(given, twins, excerpt, edit, spare), repairs)


def _is_in_order(faces: np.ndarray) -> bool:
    return np.array_equal(faces.ravel(), np.arange(faces.size, dtype=np.int32))


def _cleaned(excerpt: Excerpt, widest_crack: float) -> tuple[Edit, Repairs]:
    positions, faces, twins = excerpt.positions, excerpt.faces, excerpt.twins
    origins = np.arange(len(faces), dtype=np.int32)

    def with_outer_edges(found: np.ndarray) -> np.ndarray:
        """Edges that lead out of the excerpt have no flaw at either end, and so keep their twins."""
        if excerpt.face_numbers is not None:
            is_outer = (excerpt.twins == np.arange(len(excerpt.twins), dtype=np.int32)).reshape(-1, 3)
            outer = np.flatnonzero(is_outer.take(origins, axis=0))
            found[outer] = outer
        return found

    if (is_collapsed := collapsed_faces(faces)).any():
        faces, origins = faces.compress(~is_collapsed, axis=0), origins.compress(~is_collapsed)
        twins = with_outer_edges(find_twins(faces))
    merged = stitches = 0
    if OPEN in twins:
        welded = close_cracks(positions, faces, twins, widest_crack)
        merged = welded.vertices_merged
        stitches = len(welded.stitches)
        if merged or stitches:
            faces = np.concatenate([welded.faces, welded.stitches]) if stitches else welded.faces
            origins = origins.compress(welded.is_kept)
            twins = with_outer_edges(twins_after_edit(faces, twins, welded.is_kept, welded.is_touched))
    windings = np.ones(len(faces), np.int8)
    windings[len(faces) - stitches :] = 0
    if NON_MANIFOLD in twins:
        is_kept = _drop_duplicates(faces, twins, windings)
        if not is_kept.all():
            is_touched = used_vertices(faces.compress(~is_kept, axis=0), len(positions))
            faces, windings = faces.compress(is_kept, axis=0), windings.compress(is_kept)
            origins = origins.compress(is_kept[: len(origins)])
            twins = with_outer_edges(twins_after_edit(faces, twins, is_kept, is_touched))
    dropped = max(len(excerpt.faces) + stitches - len(faces), 0)
    return Edit(faces, twins, windings, origins), Repairs(vertices_merged=merged, faces_dropped=dropped)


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
