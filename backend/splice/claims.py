"""Decide which pieces of the sources are the result's surface, by the crossings that lie on them."""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.crossings import place_crossings
from ...kernels.mesh.connectivity import connected_components
from ...kernels.output.closest_triangles import closest_triangles
from ...kernels.splice.box_tree import BoxTree, nearest_balls
from ...kernels.splice.faults import doubled_areas
from ..geometry.lattice import padded
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import NO_SOURCE, SourceFaces
from .cutting import Cut
from .seeds import OWN_REACH
from .triangulated import Welded

UNMOVED = 1 / 16  # Voxels. Steps that leave a surface in place still resample it, to about half of this.
_LEAST_CLAIMED = 0.4  # Of the crossings that a piece would have if all of it showed, net of those facing backward.
_LEAST_CLAIMS = 8  # More than that, for a piece that would need a strip around it.
_BOX_MARGIN = 4  # Voxels around the result, beyond which the sources cannot matter.


@dataclass(frozen=True)
class Claims:
    """For each crossing of the result, the welded triangle that it lies on, or -1."""

    triangles: np.ndarray
    points: np.ndarray
    votes: np.ndarray  # 1 where the triangle faces out of the solid, and -1 where it faces in.

    @staticmethod
    def of(surface: Isosurface, sources: SourceFaces, source: Welded) -> "Claims":
        found = sources.nearest_to(surface.crossings, UNMOVED, UNMOVED)
        triangles = source.numbers.take(np.where(found == NO_SOURCE, -1, found.astype(np.int32)))
        points, directions = map(read_back, place_crossings(surface.crossings))
        facings = np.einsum("ij,ij->i", source.mesh.areas.take(triangles, axis=0), directions)
        return Claims(triangles, points, np.sign(facings))

    def without(self, is_void: np.ndarray) -> "Claims":
        return replace(self, triangles=np.where(is_void, -1, self.triangles))


@dataclass(frozen=True)
class Verdict:
    """1 for each triangle that shows as it is, -1 for one that shows its back, and 0 for the rest."""

    triangles: np.ndarray
    pieces: np.ndarray
    vertices: np.ndarray
    is_refused: np.ndarray  # [crossing]: whether it lies on a piece that does not show enough to be kept.


def box_around(surface: Isosurface) -> np.ndarray:
    return padded(surface.bounds, _BOX_MARGIN)


def judge(source: Welded, remains: Cut, points: np.ndarray, claims: Claims, seeds: BoxTree) -> Verdict:
    """Keep or drop each connected piece of what `remains` as a whole. `points` are its vertices, in voxels.

    The seeds cover every place where the result leaves the sources, so no piece shows only in part.
    """
    mesh, count = source.mesh, len(points)
    faces = np.concatenate([mesh.faces.compress(remains.is_whole, axis=0), remains.pieces])
    labels = connected_components(count, np.tile(faces[:, 0], 2), faces[:, 1:].T.ravel())
    whole_labels = np.where(remains.is_whole, labels.take(mesh.faces[:, 0]), count)
    piece_labels = labels.take(remains.pieces[:, 0])
    expected = np.bincount(whole_labels, abs(mesh.areas) @ np.full(3, 0.5), count + 1)
    expected += np.bincount(piece_labels, abs(doubled_areas(points, remains.pieces)) @ np.full(3, 0.5), count + 1)

    claimed = np.append(whole_labels, np.int32(count)).take(claims.triangles)
    is_cut = np.zeros(len(mesh.faces) + 1, bool)
    is_cut[remains.parents] = True
    unsure = np.flatnonzero(is_cut.take(claims.triangles))
    if len(unsure := unsure[nearest_balls(seeds, claims.points[unsure], OWN_REACH)[1] < 0]):
        nearest = closest_triangles(points, remains.pieces, upload(claims.points[unsure], wp.vec3))
        claimed[unsure] = piece_labels[read_back(nearest)]
    votes = np.bincount(claimed, claims.votes, count + 1)
    needed = _LEAST_CLAIMED * expected
    needed[np.unique(piece_labels)] += _LEAST_CLAIMS
    signs = (np.sign(votes) * (abs(votes) >= needed)).astype(np.int8)
    signs[count] = 0
    is_refused = (claimed < count) & (signs.take(claimed) == 0)
    return Verdict(signs.take(whole_labels), signs.take(piece_labels), signs.take(labels), is_refused)
