"""Pair the rims of what remains of the two meshes, and span the gaps. Lengths are in voxels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...kernels.mesh.connectivity import trace_loops
from ...kernels.mesh.measures import normalized
from ...kernels.splice.box_tree import ball_tree, nearest_balls
from ...kernels.splice.strips import span_loops

_WIDEST_GAP = 2.0  # From a point on one rim to the nearest on the other.
_LONGEST_LEAP = 8.0  # Along one rim, between the points nearest to two neighbours on the other.
_LONGEST_RUNG = 3.5
_FOLDED = -0.3  # The cosine to the contoured surface below which a strip's triangle faces backward.


class Rim(NamedTuple):
    edges: np.ndarray  # [edge, 2], with the mesh on the left.
    points: np.ndarray  # [edge, 2, 3]


class Strips(NamedTuple):
    faces: np.ndarray
    beside: np.ndarray  # [face]: an edge of the contoured rim that it touches.
    failures: np.ndarray  # Points at which the rims could not be joined.


@dataclass(frozen=True)
class _Loops:
    """A rim's edges in the order of its loops."""

    edges: np.ndarray
    vertices: np.ndarray
    points: np.ndarray
    labels: np.ndarray
    starts: np.ndarray  # [loop], and the end of the last.

    @staticmethod
    def of(rim: Rim) -> "_Loops":
        count = len(rim.edges)
        following = np.empty(count, np.int32)
        following[np.argsort(rim.edges[:, 1])] = np.argsort(rim.edges[:, 0])
        edges, lengths = trace_loops(np.arange(count, dtype=np.int32), following, count)
        labels = np.arange(len(lengths)).repeat(lengths)
        return _Loops(edges, rim.edges[edges, 0], rim.points[edges, 0], labels, np.cumsum([0, *lengths]))

    @property
    def following(self) -> np.ndarray:
        following = np.arange(1, len(self.edges) + 1)
        following[self.starts[1:] - 1] = self.starts[:-1]
        return following

    def from_places(self, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the places of the loops that have these `firsts`, each from there on, and where each loop starts."""
        begins = self.starts[self.labels[firsts]]
        lengths = np.diff(self.starts)[self.labels[firsts]]
        starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
        steps = np.arange(starts[-1]) + (firsts - begins - starts[:-1]).repeat(lengths)
        return begins.repeat(lengths) + steps % lengths.repeat(lengths), starts


def join(own: Rim, new: Rim, normals: np.ndarray, *, is_fussy: bool) -> Strips:
    """Span the gaps between the sources' rim and the contoured one, at whose edges the surface has `normals`.

    One that `is_fussy` also counts it a failure where a strip is folded.
    """
    loose = np.concatenate([_loose_ends(own), _loose_ends(new)])
    if len(loose) or not (len(own.edges) and len(new.edges)):
        failures = loose if len(loose) else np.concatenate([own.points[:, 0], new.points[:, 0]])
        return Strips(np.empty((0, 3), np.int32), np.empty(0, int), failures)
    one, other = _Loops.of(own), _Loops.of(Rim(new.edges[:, ::-1], new.points[:, ::-1]))
    (gaps, partners, strays), (_, other_partners, other_strays) = _partners(one, other), _partners(other, one)
    mates, other_mates = _mates(one, other, partners, strays), _mates(other, one, other_partners, other_strays)
    is_paired = (mates >= 0) & (other_mates[mates] == np.arange(len(mates)))
    # A loop that follows another faithfully is at fault only if that one is taken, as beside a speck.
    is_spare = (mates >= 0) & (other_mates[mates] >= 0) & ~is_paired
    other_is_spare = (
        (other_mates >= 0) & (mates[other_mates] >= 0) & (mates[other_mates] != np.arange(len(other_mates)))
    )
    failures = [one.points[strays | is_spare[one.labels]], other.points[other_strays | other_is_spare[other.labels]]]

    firsts = np.lexsort((gaps, one.labels))[one.starts[:-1]][is_paired]
    (places, starts), (other_places, other_starts) = one.from_places(firsts), other.from_places(partners[firsts])
    normals = normals[other.edges]
    steps = span_loops(one.points[places], starts, other.points[other_places], normals[other_places], other_starts)
    is_lost = steps[(starts + other_starts)[:-1], 0] < 0
    failures.append(one.points[places[is_lost.repeat(np.diff(starts))]])
    steps = steps[steps[:, 0] >= 0]
    here, there, is_along = places[steps[:, 0]], other_places[steps[:, 1]], steps[:, 2] > 0
    count = len(one.edges)
    nodes = np.stack([here, count + there, np.where(is_along, count + other.following[there], one.following[here])], 1)
    a, b, c = np.concatenate([one.points, other.points])[nodes.T]
    is_folded = (normalized(np.cross(b - a, c - a)) * normals[there]).sum(axis=1) < _FOLDED
    failures.append(a[(is_folded & is_fussy) | (np.linalg.norm(b - a, axis=1) > _LONGEST_RUNG)])
    return Strips(np.concatenate([one.vertices, other.vertices])[nodes], other.edges[there], np.concatenate(failures))


def _loose_ends(rim: Rim) -> np.ndarray:
    """Return the points that do not have one edge in and one out."""
    vertices, ends = np.unique(rim.edges.ravel(), return_inverse=True)
    is_loose = (np.bincount(ends[::2], minlength=len(vertices)) != 1) | (
        np.bincount(ends[1::2], minlength=len(vertices)) != 1
    )
    return rim.points[is_loose[ends].reshape(-1, 2)]


def _partners(loops: _Loops, others: _Loops) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each point's distance to the nearest of `others`, which that is, and whether it strays from their loop."""
    gaps, partners = nearest_balls(ball_tree(others.points), loops.points, _WIDEST_GAP)
    lengths = np.linalg.norm(others.points[others.following] - others.points, axis=1)
    arcs = np.cumsum(lengths) - lengths
    ahead, labels = partners[loops.following], others.labels[partners]
    leaps = abs(arcs[ahead] - arcs[partners])
    leaps = np.minimum(leaps, np.bincount(others.labels, lengths)[labels] - leaps)
    return gaps, partners, (partners < 0) | (others.labels[ahead] != labels) | (leaps > _LONGEST_LEAP)


def _mates(loops: _Loops, others: _Loops, partners: np.ndarray, strays: np.ndarray) -> np.ndarray:
    """Return the other loop that each follows all the way round, or -1."""
    return np.where(np.bincount(loops.labels, strays) > 0, -1, others.labels[partners[loops.starts[:-1]]])
