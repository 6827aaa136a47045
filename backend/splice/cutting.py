"""Cut triangles along a border, and fill what remains of them. Lengths are in voxels.

Marching triangles traces the border, on small shards. What remains of a triangle is triangulated anew from its corners
and the border alone, so its neighbours stay whole.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from ...kernels.spatial.hashing import first_equal, hashes_of
from ...kernels.splice.planar import triangulate_regions
from .triangulated import Frame, Triangulated

_END_MARGIN = 0.1  # Of an edge: how far a cut stays from its ends, so that no face is left without area.
_HALVINGS = 4  # Of an edge, in the search for the cut.
_LONGEST_MERGED = 1.1  # Segments within a triangle are merged up to this length,
_MERGING_ROUNDS = 12  # in so many rounds at most.
_SCRAMBLE = np.array([1237.31, 3571.73, 7919.17])


class Shards(NamedTuple):
    """Small triangles within those of a mesh."""

    points: np.ndarray  # [shard, corner, 3]
    weights: np.ndarray  # [shard, corner, 3]: barycentric coordinates in their parents.
    parents: np.ndarray
    signs: np.ndarray  # [shard, corner]: whether it stays.

    @staticmethod
    def whole(mesh: Triangulated, triangles: np.ndarray, signs: np.ndarray) -> "Shards":
        points = mesh.points[mesh.faces[triangles]]
        return Shards(points, np.broadcast_to(np.eye(3), points.shape), triangles, signs[mesh.faces[triangles]])

    def mixed(self) -> "Shards":
        """Return those that the border passes through."""
        return taken(self, (self.signs[:, 0] != self.signs[:, 1]) | (self.signs[:, 0] != self.signs[:, 2]))


class Simplices(NamedTuple):
    """Segments or triangles, each within a triangle of a mesh."""

    vertices: np.ndarray  # [simplex, corner]
    weights: np.ndarray  # [simplex, corner, 3]
    parents: np.ndarray


class CutVertices(NamedTuple):
    positions: np.ndarray
    weights: np.ndarray
    parents: np.ndarray
    keys: np.ndarray  # [vertex, 3]: equal for the same edge of a shard, from whichever side.


_Rows = TypeVar("_Rows", Shards, Simplices, CutVertices)
_Test = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Cut:
    """What remains of the triangles that were cut. The mesh's own vertices are numbered first, then these."""

    vertices: CutVertices  # Some are no longer used.
    pieces: Simplices
    rim: Simplices  # With what remains on the left.
    unfilled: np.ndarray  # Triangles whose pieces are incomplete.

    def updated(self, is_stale: np.ndarray, fresh: "Cut", first: int) -> "Cut":
        """Return this with a `fresh` cut for the stale triangles. Vertices, from the `first` on, keep their numbers."""
        count = len(self.vertices.keys)
        leaders = first_equal(np.concatenate([self.vertices.keys, fresh.vertices.keys]))[count:]
        is_new = leaders >= count
        places = np.where(is_new, count + np.cumsum(is_new) - 1, leaders)
        vertices = together(self.vertices, taken(fresh.vertices, is_new))
        for column, values in zip(vertices, fresh.vertices, strict=True):
            column[places] = values
        pieces, rim = (
            together(
                taken(old, ~is_stale[old.parents]), new._replace(vertices=_renumbered(new.vertices, first, places))
            )
            for old, new in ((self.pieces, fresh.pieces), (self.rim, fresh.rim))
        )
        return Cut(vertices, pieces, rim, np.concatenate([self.unfilled[~is_stale[self.unfilled]], fresh.unfilled]))

    @property
    def failures(self) -> np.ndarray:
        """The vertices of the rim in the unfilled triangles."""
        return self.rim.vertices[np.isin(self.rim.parents, self.unfilled), 0]


def taken(rows: _Rows, is_chosen: np.ndarray) -> _Rows:
    return type(rows)(*(each.compress(is_chosen, axis=0) for each in rows))


def together(*parts: _Rows) -> _Rows:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def cut(mesh: Triangulated, frame: Frame, shards: Shards, vertex_stays: np.ndarray, stays: _Test) -> Cut:
    """Cut the parents of `shards`, which must be all that are mixed in those. `stays` is asked for points on them."""
    points, weights, parents, signs = shards
    following = np.roll(signs, -1, axis=1)
    leaving, entering = (signs & ~following).argmax(axis=1), (~signs & following).argmax(axis=1)
    rows = np.arange(len(signs))[:, None]
    inner = rows, np.stack([leaving, (entering + 1) % 3], axis=1)
    outer = rows, np.stack([(leaving + 1) % 3, entering], axis=1)
    keys = _keys(mesh, points[inner] + points[outer], weights[inner] + weights[outer], parents)
    leaders = first_equal(keys)
    is_first = leaders == np.arange(len(leaders))
    ends, firsts = (np.cumsum(is_first, dtype=np.int32) - 1)[leaders].reshape(-1, 2), np.flatnonzero(is_first)

    starts = points[inner].reshape(-1, 3)[firsts]
    runs = points[outer].reshape(-1, 3)[firsts] - starts
    fractions = np.full((len(firsts), 1), 0.5)
    for halving in range(2, _HALVINGS + 1):
        fractions += np.where(stays(starts + runs * fractions), 1, -1)[:, None] / 2**halving
    fractions = fractions.clip(_END_MARGIN, 1 - _END_MARGIN)
    weights = weights[inner] + (weights[outer] - weights[inner]) * fractions[ends]

    traced = Simplices(ends, weights, parents)
    rim = _merged(traced, starts + runs * fractions)
    pieces, unfilled = _filled(mesh, rim, vertex_stays)
    if len(unfilled):  # Merged segments may cross, where those that were traced cannot.
        again = taken(traced, np.isin(parents, unfilled))
        rim = together(taken(rim, ~np.isin(rim.parents, unfilled)), again)
        more, still_unfilled = _filled(mesh, again, vertex_stays)
        pieces, unfilled = together(taken(pieces, ~np.isin(pieces.parents, unfilled)), more), still_unfilled

    is_used = np.zeros(len(firsts), bool)
    is_used[rim.vertices] = True
    firsts = firsts[is_used]
    owners, places = parents[firsts // 2], weights.reshape(-1, 3)[firsts]
    positions = frame.rounded(blended(mesh.positions[mesh.faces[owners]], places))
    count = len(mesh.points)
    numbers = np.cumsum(is_used) - 1
    pieces, rim = (
        pieces._replace(vertices=_renumbered(pieces.vertices, count, numbers)),
        rim._replace(vertices=_renumbered(count + rim.vertices, count, numbers)),
    )
    return Cut(CutVertices(positions, places, owners, keys[firsts]), pieces, rim, unfilled)


def blended(corners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Interpolate values [n, corner, channel] with weights [n, corner]. What is constant stays exactly so."""
    start = corners[:, 0]
    return start + (corners[:, 1] - start) * weights[:, 1:2] + (corners[:, 2] - start) * weights[:, 2:]


def _renumbered(vertices: np.ndarray, first: int, places: np.ndarray) -> np.ndarray:
    """Return the vertices with those from the `first` on in new `places` after it."""
    moved, is_added = vertices.astype(np.int32), vertices >= first
    moved[is_added] = first + places[vertices[is_added] - first]
    return moved


def _keys(mesh: Triangulated, middles: np.ndarray, weights: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return keys for the cut edges [segment, 2] from their `middles`.

    Surfaces may touch, so an edge also goes by the side or the triangle of the mesh that it lies in.
    """
    owners = parents.repeat(2)
    weights = weights.reshape(-1, 3)
    opposite = weights.argmin(axis=1)
    side = np.sort(mesh.faces[owners[:, None], (opposite[:, None] + (1, 2)) % 3], axis=1)
    places = np.where(weights.min(axis=1, keepdims=True) == 0, side, ~owners[:, None])
    return np.column_stack([hashes_of(middles.reshape(-1, 3) + 0.0).view(np.int64), places])


def _merged(segments: Simplices, points: np.ndarray) -> Simplices:
    """Leave out points within triangles where they are dense, as bisection leaves them in slender ones."""
    ends, weights, parents = segments.vertices.copy(), segments.weights.copy(), segments.parents
    for number in range(_MERGING_ROUNDS):
        leaving = np.zeros(len(points), int)
        leaving[ends[:, 0]] = np.arange(len(ends))
        following = leaving[ends[:, 1]]
        inner = np.flatnonzero(weights[:, 1].all(axis=1))
        ahead = following[inner]
        is_short = np.linalg.norm(points[ends[ahead, 1]] - points[ends[inner, 0]], axis=1) < _LONGEST_MERGED
        third = following[following[ahead]]
        if not len(inner := inner[is_short & (third != inner) & (following[third] != inner)]):
            break
        # Chance keeps neighbours from both going. It goes by position, so that a cut changes only near new seeds.
        turns = np.zeros(len(ends))
        turns[inner] = 1 + (points[ends[inner, 1]] @ _SCRAMBLE * (number + 1)) % 1
        before = np.zeros(len(ends))
        before[following[inner]] = turns[inner]
        merging = inner[(turns[inner] > turns[following[inner]]) & (turns[inner] > before[inner])]
        ends[merging, 1], weights[merging, 1] = ends[following[merging], 1], weights[following[merging], 1]
        ends, weights, parents = (np.delete(each, following[merging], axis=0) for each in (ends, weights, parents))
    return Simplices(ends, weights, parents)


def _filled(mesh: Triangulated, rim: Simplices, vertex_stays: np.ndarray) -> tuple[Simplices, np.ndarray]:
    """Return the pieces of the triangles that the `rim` passes through, and those that could not be filled."""
    crossed = np.unique(rim.parents)
    # The nodes are the starts of the segments, then their ends on a triangle's sides, then the corners that stay.
    ends_on_side = ~rim.weights[:, 1].all(axis=1)
    rows, corners = np.nonzero(vertex_stays[mesh.faces[crossed]])
    ends = rim.vertices + len(mesh.points)
    vertices = np.concatenate([ends[:, 0], ends[ends_on_side, 1], mesh.faces[crossed[rows], corners]])
    weights = np.concatenate([rim.weights[:, 0], rim.weights[ends_on_side, 1], np.eye(3)[corners]])
    parents = np.concatenate([rim.parents, rim.parents[ends_on_side], crossed[rows]])

    on_side = np.flatnonzero(~weights.all(axis=1))
    first, second, third = weights[on_side].T
    around = np.where(third == 0, second, np.where(first == 0, 1 + third, 2 + first))
    on_side = on_side[np.lexsort((around, parents[on_side]))]
    owners = parents[on_side]
    is_last = np.diff(owners, append=-1) != 0
    following = np.empty(len(vertices), np.int32)
    following[on_side] = on_side[np.where(is_last, np.searchsorted(owners, owners), np.arange(len(owners)) + 1)]
    count = len(rim.vertices)
    leaving = np.zeros(rim.vertices.max(initial=0) + 1, np.int32)
    leaving[rim.vertices[:, 0]] = np.arange(count)
    following[:count] = np.where(ends_on_side, count + np.cumsum(ends_on_side) - 1, leaving[rim.vertices[:, 1]])

    order = np.argsort(parents, kind="stable")
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    vertices, weights, parents = vertices[order], weights[order], parents[order]
    starts = np.append(np.searchsorted(parents, crossed), len(parents)).astype(np.int32)
    nodes, is_done = triangulate_regions(_flattened(mesh, parents, weights), places[following[order]], starts)
    return Simplices(vertices[nodes], weights[nodes], parents[nodes[:, 0]]), crossed[~is_done]


def _flattened(mesh: Triangulated, parents: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return points in the planes of their triangles."""
    corners = mesh.points[mesh.faces[parents]]
    u, v = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    base = np.linalg.norm(u, axis=1).clip(1e-30)
    apex, height = (u * v).sum(axis=1) / base, np.linalg.norm(np.cross(u, v), axis=1) / base
    return np.stack([weights[:, 1] * base + weights[:, 2] * apex, weights[:, 2] * height], axis=1)
