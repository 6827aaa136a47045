"""Grow the region of new faces until every join holds. Lengths are in voxels."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...kernels.mesh.connectivity import carried_twins
from ...kernels.mesh.measures import normalized
from ...kernels.splice.box_tree import BoxTree, are_within, ball_tree, triangle_tree
from ...kernels.splice.faults import bad_half_edges, doubled_areas
from ...kernels.splice.intersections import Triangles, meeting_pairs, meeting_segments
from ..isosurface.isosurface import Isosurface
from .claims import Claims, Verdict
from .clefts import Clefts, has_clefts
from .joining import Rim, Strips, join
from .remains import Remains, grown, shrunk
from .seeds import OWN_REACH, Seeds, frontier
from .triangulated import Frame, Triangulated, Welded, flipped
from .window import Window

_FUSSY_ROUNDS = 3  # In these, a join also fails for its looks.
_CHECKED_ROUNDS = 4  # One in so many looks for crossing faces even though other joins have failed.
_MOST_ROUNDS = 100


class Joined(NamedTuple):
    """All the triangles of a splice: those that are kept, the seams, and the inner ones."""

    faces: np.ndarray
    twins: np.ndarray


@dataclass(frozen=True)
class Splice:
    """A joined mesh. Its vertices are the sources', those on their cuts, the contoured mesh's, and those on its."""

    window: Window
    source: Welded
    own: Remains
    verdict: Verdict
    new: Remains
    strips: Strips

    @property
    def frame(self) -> Frame:
        return self.window.frame

    @cached_property
    def positions(self) -> np.ndarray:
        blocks = self.own.mesh, self.own.cut.vertices, self.new.mesh, self.new.cut.vertices
        return np.concatenate([each.positions for each in blocks])

    @property
    def first_new(self) -> int:
        return self.own.vertex_count

    @cached_property
    def kept(self) -> np.ndarray:
        """The triangles of the sources that stay whole."""
        return np.flatnonzero(self.verdict.triangles)

    @cached_property
    def is_flipped(self) -> np.ndarray:
        """Whether each of those shows its back."""
        return self.verdict.triangles.take(self.kept) < 0

    @cached_property
    def kept_faces(self) -> np.ndarray:
        return flipped(self.source.mesh.faces.take(self.kept, axis=0), self.is_flipped)

    @property
    def contoured(self) -> Triangulated:
        return self.new.mesh

    @property
    def own_faces(self) -> np.ndarray:
        """All that is kept of the sources."""
        return np.concatenate([self.kept_faces, self.own.cut.pieces.vertices[self.verdict.pieces != 0]])

    @cached_property
    def seam_faces(self) -> np.ndarray:
        """The pieces of the sources' triangles, the strips, and the pieces of the contoured ones."""
        pieces = flipped(self.own.cut.pieces.vertices, self.verdict.pieces < 0)[self.verdict.pieces != 0]
        return np.concatenate([pieces, self.strips.faces, self.new.cut.pieces.vertices + self.first_new]).astype(
            np.int32
        )

    @cached_property
    def inner_faces(self) -> np.ndarray:
        """The contoured triangles that stay whole."""
        return self.contoured.faces.compress(self.new.is_whole, axis=0) + self.first_new

    def points_at(self, vertices: np.ndarray) -> np.ndarray:
        return self.frame.to_voxels(self.positions[vertices])

    def crossings(self, source_tree: BoxTree, inner: np.ndarray) -> np.ndarray:
        """Return points at which the seams and the `inner` faces meet other faces, or where they have no area."""
        positions, seams = self.positions, self.seam_faces
        has_area = doubled_areas(positions, seams).any(axis=1)
        groups = [
            Triangles(self.source.mesh.faces, source_tree, self.verdict.triangles != 0),
            Triangles(seams, triangle_tree(positions, seams), has_area),
            Triangles(inner, triangle_tree(positions, inner), np.ones(len(inner), bool)),
        ]
        found = [positions[seams[~has_area].max(axis=1)]]
        for first, second in (1, 1), (1, 0), (1, 2), (2, 0):
            pairs = meeting_pairs(positions, groups[first], None if first == second else groups[second])
            faces = np.stack([groups[first].faces[pairs[:, 0]], groups[second].faces[pairs[:, 1]]], axis=1)
            found.append(meeting_segments(positions, faces)[0].reshape(-1, 3))
        return self.frame.to_voxels(np.concatenate(found))

    def joined(self, inner: np.ndarray) -> Joined:
        faces = np.concatenate([self.kept_faces, self.seam_faces, inner], dtype=np.int32)
        return Joined(faces, carried_twins(self.source.twins, self.kept, self.is_flipped, faces))

    @cached_property
    def with_even_faces(self) -> Joined:
        return self.joined(self.inner_faces)

    def leaks(self, joined: Joined) -> np.ndarray:
        """Return the starts of the edges that do not have two faces."""
        return self.points_at(joined.faces.ravel()[bad_half_edges(*joined)])

    def failed_joins(self) -> np.ndarray:
        own = self.own.cut.failures[self.verdict.vertices[self.own.cut.failures] != 0]
        unfilled = self.own.points_at(self.frame, own), self.new.points_at(self.frame, self.new.cut.failures)
        return np.concatenate([*unfilled, self.strips.failures])


def grow(
    surface: Isosurface, window: Window, source: Welded, source_tree: BoxTree, claims: Claims, seeds: Seeds
) -> Splice | None:
    """Return a splice that is a solid without crossing faces, or None if nothing of the sources is left."""
    frame, is_new = window.frame, claims.triangles < 0
    window = _sown_around(is_new, is_new, window, seeds)
    own, new = Remains.of(source.mesh, frame, True), Remains.of(window.mesh, frame, False)
    is_live, clefts = own.is_whole, None
    for number in range(_MOST_ROUNDS):
        is_fussy = number < _FUSSY_ROUNDS
        tree, fresh = seeds.trees()
        own = shrunk(own, source_tree, frame, tree, fresh, is_live)
        verdict = claims.judge(own, frame, fresh)
        is_live = verdict.triangles != 0
        is_live[own.cut.pieces.parents[verdict.pieces != 0]] = True
        if not is_live.any():
            return None

        edges = own.cut.rim.vertices
        signs = verdict.vertices[edges[:, :1]]
        edges = np.where(signs < 0, edges[:, ::-1], edges)[signs[:, 0] != 0]
        own_rim = Rim(edges, own.points_at(frame, edges))
        window = window.around_seeds(fresh)
        if (contoured := window.mesh) is not new.mesh:
            new, fresh = Remains.of(contoured, frame, False), tree
        new = grown(new, frame, tree, fresh, is_new.take(contoured.owners), own_rim.points)
        rim = new.cut.rim
        normals = normalized(doubled_areas(contoured.points, contoured.faces[rim.parents]))
        new_rim = Rim(rim.vertices + own.vertex_count, new.points_at(frame, rim.vertices))
        strips = join(own_rim, new_rim, normals, is_fussy=is_fussy)
        splice = Splice(window, source, own, verdict, new.by_quads(), strips)

        failures = splice.failed_joins()
        if is_unsettled := bool(verdict.is_refused.any()):
            is_new |= verdict.is_refused
            window = _sown_around(verdict.is_refused, is_new, window, seeds)
            failures = failures[~are_within(ball_tree(claims.points[verdict.is_refused]), failures, OWN_REACH)]
        if number == 0 and has_clefts(surface, frame, splice.positions, splice.own_faces):
            clefts = Clefts(surface, frame, splice.positions, splice.own_faces)
            seeds.sow(clefts.take(failures[:0]))
            is_unsettled = True
        if not (len(failures) or is_unsettled) or number % _CHECKED_ROUNDS == _CHECKED_ROUNDS - 1:
            failures = np.concatenate([failures, splice.crossings(source_tree, splice.inner_faces)])
        if not (len(failures) or is_unsettled) and not len(failures := splice.leaks(splice.with_even_faces)):
            return splice
        if not is_fussy:
            clefts = clefts or Clefts(surface, frame, splice.positions, splice.own_faces)
            seeds.sow(clefts.take(failures))
        seeds.sow_at_failures(failures)
    return None


def _sown_around(is_chosen: np.ndarray, is_new: np.ndarray, window: Window, seeds: Seeds) -> Window:
    """Sow seeds where some of the new quads meet those that are not new. Return a window that has them."""
    window = window.around_quads(is_chosen)
    quads = window.mesh.owners
    seeds.sow(frontier(window.mesh, is_chosen.take(quads), ~is_new.take(quads)))
    return window
