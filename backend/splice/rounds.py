"""Grow the region of new faces until every join holds. Lengths are in voxels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.core.arrays import upload
from ...kernels.mesh.connectivity import find_twins
from ...kernels.mesh.measures import normalized
from ...kernels.splice.box_tree import BoxTree, triangle_tree
from ...kernels.splice.faults import bad_half_edges, doubled_areas
from ...kernels.splice.intersections import Triangles, meeting_pairs, meeting_segments
from ..isosurface.isosurface import Isosurface
from .claims import Claims, Verdict, judge
from .cutting import Cut, blended, cut
from .joining import Rim, Strips, join
from .seeds import NEW_REACH, OWN_REACH, Seeds, frontier
from .triangulated import Frame, Triangulated, Welded, flipped

_OWN_STEP = 1.0  # The longest edge that a cut through the sources is traced on.
_MOST_ROUNDS = 40
_GENTLE_ROUNDS = 8  # After these, the seeds are balls,
_GROWTH = 1.25  # which grow by this factor in each round.
_FARTHEST = 2.5  # From the result's crossings. A kept face beyond this is in a cleft that the solid does not have.
_PROBES, _MOST_PROBES = 4000, 400_000  # Points that look for such faces, and that then cover them.


@dataclass(frozen=True)
class Splice:
    """A joined mesh. Its vertices are the sources', those on their cuts, the contoured mesh's, and those on its."""

    frame: Frame
    source: Welded
    own: Cut
    verdict: Verdict
    contoured: Triangulated
    new: Cut

    @cached_property
    def positions(self) -> np.ndarray:
        blocks = self.source.mesh, self.own, self.contoured, self.new
        return np.concatenate([each.positions for each in blocks])

    @property
    def first_new(self) -> int:
        return len(self.source.mesh.positions) + len(self.own.positions)

    @cached_property
    def kept(self) -> np.ndarray:
        """The triangles of the sources that stay whole."""
        return np.flatnonzero(self.verdict.triangles)

    @cached_property
    def kept_faces(self) -> np.ndarray:
        return flipped(self.source.mesh.faces.take(self.kept, axis=0), self.verdict.triangles.take(self.kept) < 0)

    @cached_property
    def strips(self) -> Strips:
        signs = self.verdict.vertices[self.own.rim[:, :1]]
        own = np.where(signs < 0, self.own.rim[:, ::-1], self.own.rim)[signs[:, 0] != 0]
        rims = (Rim(edges, self.points_at(edges)) for edges in (own, self.new.rim + self.first_new))
        return join(next(rims), next(rims), normalized(self.contoured.areas[self.new.rim_parents]))

    @cached_property
    def seam_faces(self) -> np.ndarray:
        """The pieces of the sources' triangles, the strips, and the pieces of the contoured ones."""
        pieces = flipped(self.own.pieces, self.verdict.pieces < 0)[self.verdict.pieces != 0]
        return np.concatenate([pieces, self.strips.faces, self.new.pieces + self.first_new]).astype(np.int32)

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

    def leaks(self, inner: np.ndarray) -> np.ndarray:
        """Return the starts of the edges that do not have two faces."""
        faces = np.concatenate([self.kept_faces, self.seam_faces, inner])
        return self.points_at(faces.ravel()[bad_half_edges(faces, find_twins(faces))])

    def failed_joins(self) -> np.ndarray:
        own = self.own.failures[self.verdict.vertices[self.own.failures] != 0]
        unfilled = self.points_at(np.concatenate([own, self.new.failures + self.first_new]))
        return np.concatenate([unfilled, self.strips.failures])


def grow(
    surface: Isosurface,
    frame: Frame,
    source: Welded,
    source_tree: BoxTree,
    contoured: Triangulated,
    claims: Claims,
    seeds: Seeds,
) -> Splice | None:
    """Return a splice that is a solid without crossing faces, or None if nothing of the sources is left."""
    is_new = claims.triangles.take(contoured.owners) < 0
    seeds.sow(frontier(contoured, is_new))
    for number in range(_MOST_ROUNDS):
        tree = seeds.tree()
        own = cut(source.mesh, frame, tree, OWN_REACH, _OWN_STEP)
        verdict = judge(source, own, np.concatenate([source.mesh.points, frame.to_voxels(own.positions)]), claims, tree)
        if not (verdict.triangles.any() or verdict.pieces.any()):
            return None
        if verdict.is_refused.any():
            claims = claims.without(verdict.is_refused)
            is_new = claims.triangles.take(contoured.owners) < 0
            seeds.sow(frontier(contoured, is_new))
        new = _by_quads(cut(contoured, frame, tree, NEW_REACH, np.inf, is_new), contoured)
        splice = Splice(frame, source, own, verdict, contoured, new)
        failures = np.concatenate([splice.failed_joins(), splice.crossings(source_tree, splice.inner_faces)])
        failures = failures if len(failures) else splice.leaks(splice.inner_faces)
        failures = failures if len(failures) else _hidden_points(splice, surface)
        if not len(failures):
            return splice
        seeds.sow(failures, _GROWTH ** max(number - _GENTLE_ROUNDS, 0) - 1)
    return None


def _by_quads(remains: Cut, mesh: Triangulated) -> Cut:
    """Count among the pieces a whole triangle whose quad is not whole."""
    is_whole = (remains.is_whole[::2] & remains.is_whole[1::2]).repeat(2)
    halves = np.flatnonzero(remains.is_whole & ~is_whole)
    return replace(
        remains,
        is_whole=is_whole,
        pieces=np.concatenate([remains.pieces, mesh.faces[halves]]),
        parents=np.concatenate([remains.parents, halves]),
        weights=np.concatenate([remains.weights, np.broadcast_to(np.eye(3), (len(halves), 3, 3))]),
    )


def _hidden_points(splice: Splice, surface: Isosurface) -> np.ndarray:
    """Return points on kept faces that are far from the result, as where parts nearly touch over a wide area."""
    faces = np.concatenate([splice.kept_faces, splice.own.pieces[splice.verdict.pieces != 0]])
    areas = (
        np.cumsum(abs(doubled_areas(splice.positions, faces)) @ np.full(3, 0.5)) / splice.frame.lattice.voxel_size**2
    )
    random = np.random.default_rng(0)
    for count in (_PROBES, min(int(areas[-1]) + _PROBES, _MOST_PROBES)):
        picked = np.searchsorted(areas, (np.arange(count) + 0.5) * areas[-1] / count)
        points = blended(splice.points_at(faces[picked]), random.dirichlet(np.ones(3), count))
        distances = surface.rough_distances(upload(points, wp.vec3, surface.device), _FARTHEST + 1)
        if not len(points := points[abs(distances) > _FARTHEST]):
            break
    return points
