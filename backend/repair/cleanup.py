"""Drop collapsed and duplicate faces, close cracks, and find the twins of the half-edges."""

import math
from dataclasses import dataclass

import numpy as np
import warp as wp

from ...kernels.core.arrays import full
from ...kernels.mesh.connectivity import NON_MANIFOLD, OPEN, corners_of, find_twins, match_on_device, twins_after_edit
from ...kernels.mesh.corners import collapsed_faces, used_vertices
from ...kernels.mesh.excerpts import Edit, Excerpt, excerpt_of, faces_at_flaws, put_back, whole_of
from ...kernels.mesh.vertices import Vertices
from ...kernels.mesh.weld import weld_in_cells
from ..runtime.report import Repairs
from .cracks import COINCIDENT, HARMLESS, close_cracks, soup_may_repeat

_HAIRLINE = 0.05  # Of a usual edge: the widest crack that the device closes.


@dataclass(frozen=True)
class CleanFaces:
    """Faces without cracks or duplicates, on the device."""

    faces: wp.array
    twins: wp.array  # For each half-edge, or `OPEN` or `NON_MANIFOLD`.
    # For each face: 1 if it was given as it is, -1 if flipped, 0 if both ways or not at all. None if all are 1.
    windings: "wp.array | None"
    repairs: Repairs


def clean_up(vertices: Vertices, given: wp.array, widest_crack: float, usual_edge: float = math.inf) -> CleanFaces:
    """Return the `given` faces, cleaned. Vertices keep their numbers and positions.

    Only faces that touch a flaw can change, so the host gets only those. If they are many, the device welds first.
    """
    faces, merged, spare, excerpt = given, 0, None, None
    twins = None  # While no two faces share a vertex.
    is_soup = len(vertices) == 3 * len(given) and (not vertices.is_on_host or _is_in_order(given.numpy()))
    if not is_soup:
        spare = None if vertices.is_on_host else full(len(given), 0, wp.vec3i, given.device)
        twins = match_on_device(corners_of(given), scratch=None if spare is None else corners_of(spare))
        excerpt = _flawed(vertices, faces, twins)
    hairline = max(min(HARMLESS / 3, _HAIRLINE * usual_edge), COINCIDENT)
    for radius, is_thorough in (COINCIDENT, False), (hairline, True):  # Closest first.
        if excerpt or vertices.is_on_host or (is_soup and not is_thorough and not soup_may_repeat(vertices)):
            continue
        welded, count = weld_in_cells(vertices, faces, twins, radius, is_thorough)
        if count:
            faces, merged, twins = welded, merged + count, match_on_device(corners_of(welded))
            excerpt = _flawed(vertices, faces, twins)
    if twins is None:
        twins = full(len(vertices), OPEN, wp.int32, given.device)
    excerpt = excerpt or whole_of(vertices, faces, twins)
    edit, repairs = _cleaned(excerpt, widest_crack)
    repairs += Repairs(vertices_merged=merged)
    if edit.faces is excerpt.faces:
        return CleanFaces(faces, twins, None, repairs)
    return CleanFaces(*put_back(faces, twins, excerpt, edit, spare), repairs)


def _flawed(vertices: Vertices, faces: wp.array, twins: wp.array) -> Excerpt | None:
    """Return the faces of a large mesh that touch a flaw, if they are few."""
    return None if vertices.is_on_host else excerpt_of(vertices, faces, twins, faces_at_flaws(vertices, faces, twins))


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
