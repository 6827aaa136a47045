"""The points around which faces must be new. Lengths are in voxels."""

import numpy as np

from ...kernels.mesh.connectivity import half_edge_vertices
from ...kernels.splice.box_tree import BoxTree, ball_tree, sides_of
from ...kernels.splice.faults import bad_half_edges, doubled_areas, first_equal, pinched_corners
from ...kernels.splice.intersections import Triangles, meeting_pairs, meeting_segments
from .triangulated import Frame, Triangulated, Welded

NEW_REACH = 1.5  # The contoured mesh is kept this far from the seeds,
OWN_REACH = 2.1  # and the sources from this far on.
_SPACING = 0.7  # Of the seeds along a line.
_BIN = 0.4  # Seeds within one cube of this side are as good as one.
_SPARED_REACH = OWN_REACH + 0.2


class Seeds:
    """Balls, which are points unless a join has failed for many rounds."""

    def __init__(self) -> None:
        self._centers, self._radii = np.empty((0, 3)), np.empty(0)

    def sow(self, points: np.ndarray, radius: float = 0) -> None:
        points = _thinned(points, _BIN + radius / 4)
        self._centers = np.concatenate([self._centers, points])
        self._radii = np.concatenate([self._radii, np.full(len(points), radius)])

    def tree(self) -> BoxTree:
        return ball_tree(self._centers, self._radii)


def faults_of(source: Welded, triangles: Triangles, frame: Frame, box: np.ndarray) -> np.ndarray:
    """Return points along all that keeps the sources from being a solid, within a `box`."""
    mesh = source.mesh
    is_bad = bad_half_edges(mesh.faces, source.twins)
    pinches = mesh.points[mesh.faces.take(pinched_corners(mesh.faces, source.twins, is_bad))]
    has_area = _has_area(mesh)
    is_bad.reshape(-1, 3)[~has_area] = True
    pairs = meeting_pairs(mesh.positions, triangles._replace(active=has_area))
    overlaps = frame.to_voxels(meeting_segments(mesh.positions, mesh.faces[pairs])[0])
    segments = np.concatenate([_segments(mesh, np.flatnonzero(is_bad)), overlaps, np.stack([pinches] * 2, axis=1)])
    return _along(segments, box)


def marked_triangles(mesh: Triangulated, marks: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return a mask of the triangles that `marks` ask to remesh, and that are clear of those they ask to spare."""
    is_marked = marks > 0
    if is_marked.any() and (marks < 0).any():
        spared = ball_tree(_thinned(outlines(mesh, marks < 0, box), _BIN))
        is_marked[is_marked] = sides_of(spared, mesh.points, mesh.faces[is_marked], _SPARED_REACH) > 0
    return is_marked


def outlines(mesh: Triangulated, is_chosen: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return points along the sides of some triangles, within a `box`."""
    return _along(_segments(mesh, np.flatnonzero(is_chosen.repeat(3))), box)


def frontier(mesh: Triangulated, is_new: np.ndarray) -> np.ndarray:
    """Return the vertices at which the triangles that are new meet the others."""
    uses = np.zeros((2, len(mesh.points)), bool)
    uses[0, mesh.faces.compress(is_new, axis=0)] = uses[1, mesh.faces.compress(~is_new, axis=0)] = True
    return mesh.points[uses[0] & uses[1]]


def _has_area(mesh: Triangulated) -> np.ndarray:
    return abs(doubled_areas(mesh.positions, mesh.faces)) @ np.ones(3) > 0


def _segments(mesh: Triangulated, half_edges: np.ndarray) -> np.ndarray:
    return mesh.points[np.stack([half_edge_vertices(mesh.faces, half_edges, step) for step in (0, 1)], axis=1)]


def _along(segments: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return points along the part of each segment that is in a `box`, with its ends."""
    starts, runs = segments[:, 0], segments[:, 1] - segments[:, 0]
    passages = (box[:, None] - starts) / np.where(abs(runs) < 1e-12, 1e-12, runs)
    enters, leaves = passages.min(axis=0).max(axis=1).clip(0), passages.max(axis=0).min(axis=1).clip(max=1)
    steps = np.ceil(np.linalg.norm(runs, axis=1) * (leaves - enters).clip(0) / _SPACING).astype(int)
    counts = (steps + 1) * (enters <= leaves)
    owners = np.arange(len(segments)).repeat(counts)
    places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    fractions = enters[owners] + places * ((leaves - enters) / np.maximum(steps, 1))[owners]
    return starts[owners] + runs[owners] * fractions[:, None]


def _thinned(points: np.ndarray, side: float) -> np.ndarray:
    return points[first_equal(np.floor(points / side).astype(np.int64)) == np.arange(len(points))]
