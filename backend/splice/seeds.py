"""The points around which faces must be new. Lengths are in voxels."""

import numpy as np

from ...kernels.mesh.connectivity import half_edge_vertices
from ...kernels.spatial.hashing import first_equal
from ...kernels.splice.box_tree import BoxTree, ball_tree, nearest_balls, sides_of
from ...kernels.splice.faults import PINCHED, PLAIN, bad_half_edges, ring_kinds
from ...kernels.splice.intersections import Triangles, meeting_pairs, meeting_segments
from .triangulated import Frame, Triangulated, Welded

NEW_REACH = 1.5  # The contoured mesh is kept this far from the seeds,
OWN_REACH = 2.1  # and the sources from this far on.
_SPACING = 0.7  # Of the seeds along a line.
_BIN = 0.4  # Seeds within one cube of this side are as good as one.
_GENTLE_TRIES = 5  # After so many failures in one place, its seeds are balls,
_GROWTH = 1.3  # which grow by about this factor with each more.
_SPARED_REACH = 2 * OWN_REACH + 0.5  # Room for a join to fail once.


class Seeds:
    """Balls, which are points unless a join has failed there again and again."""

    def __init__(self) -> None:
        self._centers, self._radii = np.empty((0, 3)), np.empty(0)
        self._tries = np.empty(0, int)  # The failures in a row that led to each.
        self._known = 0

    def sow(self, points: np.ndarray) -> None:
        points = points[_are_first(points, _BIN)]
        self._add(points, np.zeros(len(points), int))

    def sow_at_failures(self, points: np.ndarray) -> None:
        """Sow seeds that are the larger, the more often a join has failed around there."""
        points = points[_are_first(points, _BIN)]
        failed = np.flatnonzero(self._tries)
        nearest = nearest_balls(ball_tree(self._centers[failed], self._radii[failed]), points, 2 * OWN_REACH)[1]
        self._add(points, np.concatenate([self._tries[failed], [0]])[nearest] + 1)

    def trees(self) -> tuple[BoxTree, BoxTree]:
        """Return all the seeds, and those that were sown since the last call."""
        every = ball_tree(self._centers, self._radii)
        known, self._known = self._known, len(self._radii)
        return every, ball_tree(self._centers[known:], self._radii[known:]) if known else every

    def _add(self, points: np.ndarray, tries: np.ndarray) -> None:
        self._centers = np.concatenate([self._centers, points])
        self._radii = np.concatenate([self._radii, _GROWTH ** np.maximum(tries - _GENTLE_TRIES, 0) - 1])
        self._tries = np.concatenate([self._tries, tries])


def faults_of(source: Welded, tree: BoxTree, has_area: np.ndarray, frame: Frame, box: np.ndarray) -> np.ndarray:
    """Return points along all that keeps the sources from being a solid, within a `box`."""
    mesh = source.mesh
    is_bad = bad_half_edges(mesh.faces, source.twins)
    kinds = ring_kinds(mesh.positions, mesh.faces, source.twins, is_bad)
    pinches = mesh.points[kinds == PINCHED]
    is_bad.reshape(-1, 3)[~has_area] = True
    pairs = meeting_pairs(mesh.positions, Triangles(mesh.faces, tree, has_area), plain=kinds == PLAIN)
    overlaps = frame.to_voxels(meeting_segments(mesh.positions, mesh.faces[pairs])[0])
    segments = np.concatenate([_segments(mesh, np.flatnonzero(is_bad)), overlaps, np.stack([pinches] * 2, axis=1)])
    return _along(segments, box)


def marked_triangles(mesh: Triangulated, marks: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return a mask of the triangles that `marks` ask to remesh, and that are clear of those they ask to spare."""
    is_marked = marks > 0
    if is_marked.any() and (marks < 0).any():
        points = outlines(mesh, marks < 0, box)
        spared = ball_tree(points[_are_first(points, _BIN)])
        is_marked[is_marked] = sides_of(spared, mesh.points, mesh.faces[is_marked], _SPARED_REACH) > 0
    return is_marked


def outlines(mesh: Triangulated, is_chosen: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return points along the sides of some triangles, within a `box`."""
    return _along(_segments(mesh, np.flatnonzero(is_chosen.repeat(3))), box)


def frontier(mesh: Triangulated, is_new: np.ndarray, is_old: np.ndarray) -> np.ndarray:
    """Return the vertices at which the triangles that are new meet those that are old."""
    uses = np.zeros((2, len(mesh.points)), bool)
    uses[0, mesh.faces.compress(is_new, axis=0)] = uses[1, mesh.faces.compress(is_old, axis=0)] = True
    return mesh.points[uses[0] & uses[1]]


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


def _are_first(points: np.ndarray, side: float) -> np.ndarray:
    """Mark one point in each cube of a lattice."""
    return first_equal(np.floor(points / side).astype(np.int64)) == np.arange(len(points))
