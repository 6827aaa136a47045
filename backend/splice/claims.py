"""Decide which pieces of the sources are the result's surface, by the crossings that lie on them."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.crossings import place_crossings
from ...kernels.output.closest_triangles import closest_triangles
from ...kernels.splice.box_tree import BoxTree, are_within
from ...kernels.splice.faults import label_vertices
from ...kernels.splice.tallies import crossings_on, totals, votes_of
from ..convert.mesh_history import MeshHistory
from ..geometry.lattice import padded
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import SourceFaces
from .remains import Remains
from .seeds import OWN_REACH
from .triangulated import Frame, Triangulated

UNMOVED = 1 / 16  # Voxels. Steps that leave a surface in place still resample it, to about half of this.
_LEAST_CLAIMED = 0.4  # Of the crossings that a piece would have if all of it showed, net of those facing backward.
_LEAST_CLAIMS = 8  # More than that, for a piece that would need a strip around it.
_BOX_MARGIN = 4  # Voxels around the result, beyond which the sources cannot matter.


class Claims:
    """For each crossing of the result, the welded triangle that it lies on, or -1."""

    def __init__(self, surface: Isosurface, triangles: np.ndarray, mesh: Triangulated, shares: np.ndarray) -> None:
        self.triangles, self._shares = triangles, shares
        self.points, directions = map(read_back, place_crossings(surface.crossings))
        # A vote is 1 where the triangle faces out of the solid, and -1 where it faces in. A vertex is one of what
        # remains of that triangle, on the same side of the cuts, or -1 near the seeds.
        self._votes, self._vertices = votes_of(mesh.points, mesh.faces, triangles, directions)

    def judge(self, own: Remains, frame: Frame, fresh: BoxTree) -> "Verdict":
        """Keep or drop each connected piece of what remains as a whole.

        The seeds cover every place where the result leaves the sources, so no piece shows only in part.
        """
        faces, pieces, rim, count = own.mesh.faces, own.cut.pieces.vertices, own.cut.rim.vertices, own.vertex_count
        corners = own.points_at(frame, pieces)
        labels = label_vertices(count + 1, faces, own.is_whole, np.concatenate([pieces, rim[:, (0, 1, 1)]]))
        firsts = np.where(own.is_whole, faces[:, 0], -1)
        shares = totals(labels, firsts, self._shares) + totals(labels, pieces[:, 0], crossings_on(*_apart(corners)))
        needed = _LEAST_CLAIMED * shares
        needed[labels.take(rim[:, 0])] += _LEAST_CLAIMS

        self._follow(own, corners, fresh, labels.take(pieces[:, 0]))
        votes = totals(labels, self._vertices, self._votes)
        signs = (np.sign(votes) * (abs(votes) >= needed)).astype(np.int8).take(labels)  # The last is zero, for -1.
        is_refused = (self._vertices >= 0) & (signs.take(self._vertices) == 0)
        self._vertices[is_refused] = -1
        return Verdict(signs.take(firsts), signs.take(pieces[:, 0]), signs[:-1], is_refused)

    def _follow(self, own: Remains, corners: np.ndarray, fresh: BoxTree, labels: np.ndarray) -> None:
        """Find the vertices anew for the crossings on changed triangles, from the pieces' `corners` and `labels`."""
        pieces = own.cut.pieces
        some = np.full(len(own.is_whole), -1, np.int32)  # A piece of each triangle.
        some[pieces.parents] = np.arange(len(labels))
        moved = np.flatnonzero(~own.is_whole.take(self.triangles) & (self._vertices >= 0))
        is_gone = some[self.triangles[moved]] < 0
        self._vertices[moved[is_gone]] = -1
        moved = moved[~is_gone & own.is_recut[self.triangles[moved]]]
        is_covered = are_within(fresh, self.points[moved], OWN_REACH)
        self._vertices[moved[is_covered]] = -1
        moved = moved[~is_covered]
        found = some[self.triangles[moved]]
        is_split = np.zeros(len(some), bool)
        is_split[pieces.parents[labels != labels[some[pieces.parents]]]] = True
        if len(unsure := np.flatnonzero(is_split[self.triangles[moved]])):
            among = np.flatnonzero((is_split & own.is_recut)[pieces.parents])
            queries = upload(self.points[moved[unsure]], wp.vec3)
            found[unsure] = among[read_back(closest_triangles(*_apart(corners[among]), queries))]
        self._vertices[moved] = pieces.vertices[found, 0]


@dataclass(frozen=True)
class Verdict:
    """1 for what shows as it is, -1 for what shows its back, and 0 for the rest."""

    triangles: np.ndarray
    pieces: np.ndarray
    vertices: np.ndarray
    is_refused: np.ndarray  # [crossing]: whether it lies on a piece that does not show enough to be kept.


def _apart(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and faces of triangles that share no vertex."""
    return corners.reshape(-1, 3), np.arange(3 * len(corners), dtype=np.int32).reshape(-1, 3)


def box_around(surface: Isosurface) -> np.ndarray:
    return padded(surface.bounds, _BOX_MARGIN)


def triangles_under(surface: Isosurface, sources: SourceFaces) -> np.ndarray:
    """Return for each crossing the triangle of the sources that it lies on, or -1."""
    # Before any step, only the triangles that lattice lines pass through have crossings, and in a fine scan few do.
    margin = 0 if isinstance(surface.history, MeshHistory) else UNMOVED
    found = sources.nearest_to(surface.crossings, margin, UNMOVED)
    return found.astype(np.int32)  # The low half, which for no source is -1 too.
