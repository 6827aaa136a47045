"""Cut a mesh along the curves that lie at some distance from the seeds. Lengths are in voxels.

Marching triangles traces the curves. A large triangle is bisected for that, but only near them, and what remains of it
is triangulated anew from its corners and the curves alone. So its neighbours stay whole.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...kernels.splice.box_tree import BoxTree, nearest_balls, sides_of
from ...kernels.splice.faults import first_equal
from ...kernels.splice.planar import triangulate_regions
from .triangulated import Frame, Triangulated

_END_MARGIN = 0.1  # Of an edge: how far a cut stays from its ends, so that no face is left without area.
_HALVINGS = 5  # Of an edge, in the search for the cut.
_LONGEST_MERGED = 1.1  # Segments within a triangle are merged up to this length,
_MERGING_ROUNDS = 12  # in so many rounds at most.


@dataclass(frozen=True)
class Cut:
    """What remains of a mesh. Its vertices are numbered first, and then the `positions` on the cuts."""

    is_whole: np.ndarray  # [triangle]
    positions: np.ndarray
    position_parents: np.ndarray  # The triangle that each lies in,
    position_weights: np.ndarray  # and its barycentric coordinates there.
    pieces: np.ndarray  # [piece, 3]: the triangles that fill what remains of those that were cut.
    parents: np.ndarray  # [piece]
    weights: np.ndarray  # [piece, corner, 3]
    rim: np.ndarray  # [edge, 2], with what remains on the left.
    rim_parents: np.ndarray
    failures: np.ndarray  # Vertices of the cuts through triangles that could not be filled.


class _Segments(NamedTuple):
    ends: np.ndarray  # [segment, 2]: numbers of points on the cuts.
    weights: np.ndarray  # [segment, 2, 3]
    parents: np.ndarray


def cut(
    mesh: Triangulated, frame: Frame, seeds: BoxTree, level: float, longest: float, spared: np.ndarray | None = None
) -> Cut:
    """Keep what is over `level` from the seeds or, given the triangles that are `spared` anyway, what is under.

    The curves have a point at least every `longest` voxels.
    """

    def stays(points: np.ndarray) -> np.ndarray:
        is_far = nearest_balls(seeds, points.reshape(-1, 3), level)[1] < 0
        return (is_far == (spared is None)).reshape(points.shape[:-1])

    sides = sides_of(seeds, mesh.points, mesh.faces, level)
    is_whole = sides > 0 if spared is None else (sides < 0) | spared
    unsure = np.flatnonzero((sides == 0) & ~is_whole)
    points, weights, parents = _bisected(mesh.points[mesh.faces[unsure]], unsure, seeds, level, longest)

    signs = stays(points)
    is_mixed = signs.any(axis=1) & ~signs.all(axis=1)
    points, weights, parents, signs = (each[is_mixed] for each in (points, weights, parents, signs))
    following = np.roll(signs, -1, axis=1)
    leaving, entering = (signs & ~following).argmax(axis=1), (~signs & following).argmax(axis=1)
    rows = np.arange(len(signs))[:, None]
    inner = rows, np.stack([leaving, (entering + 1) % 3], axis=1)
    outer = rows, np.stack([(leaving + 1) % 3, entering], axis=1)
    ends, firsts = _numbered(mesh, points[inner] + points[outer], weights[inner] + weights[outer], parents)

    starts = points[inner].reshape(-1, 3)[firsts]
    runs = points[outer].reshape(-1, 3)[firsts] - starts
    fractions = np.full((len(firsts), 1), 0.5)
    for halving in range(2, _HALVINGS + 1):
        fractions += np.where(stays(starts + runs * fractions), 1, -1)[:, None] / 2**halving
    fractions = fractions.clip(_END_MARGIN, 1 - _END_MARGIN)
    weights = weights[inner] + (weights[outer] - weights[inner]) * fractions[ends]
    own_parents, own_weights = parents[firsts // 2], weights.reshape(-1, 3)[firsts]
    positions = frame.rounded(blended(mesh.positions[mesh.faces[own_parents]], own_weights))
    segments = _merged(_Segments(ends, weights, parents), starts + runs * fractions)

    is_whole[unsure] = stays(mesh.points[mesh.faces[unsure, 0]])
    is_whole[segments.parents] = False
    crossed = np.unique(segments.parents)
    rim = segments._replace(ends=segments.ends + len(mesh.points))
    pieces, piece_parents, weights, failures = _filled(mesh, rim, crossed, stays(mesh.points[mesh.faces[crossed]]))
    return Cut(
        is_whole, positions, own_parents, own_weights, pieces, piece_parents, weights, rim.ends, rim.parents, failures
    )


def blended(corners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Interpolate values [n, corner, channel] with weights [n, corner]. What is constant stays exactly so."""
    start = corners[:, 0]
    return start + (corners[:, 1] - start) * weights[:, 1:2] + (corners[:, 2] - start) * weights[:, 2:]


def _bisected(
    points: np.ndarray, parents: np.ndarray, seeds: BoxTree, level: float, longest: float
) -> list[np.ndarray]:
    """Return the corners, their weights and the parents of small triangles that cover the curves.

    An edge is halved for its length alone, so the triangles on its two sides agree without knowing of each other.
    """
    weights = np.broadcast_to(np.eye(3), points.shape)
    found = []
    while True:
        runs = np.roll(points, -1, axis=1) - points
        squares = runs[..., 0] ** 2 + runs[..., 1] ** 2 + runs[..., 2] ** 2
        is_small = (squares <= longest**2).all(axis=1)
        found.append((points[is_small], weights[is_small], parents[is_small]))
        if not len(large := np.flatnonzero(~is_small)):
            return [np.concatenate(each) for each in zip(*found, strict=True)]
        turned = large[:, None], (squares[large].argmax(axis=1)[:, None] + np.arange(3)) % 3
        points, weights, parents = _halves(points[turned]), _halves(weights[turned]), parents[large].repeat(2)
        faces = np.arange(3 * len(points), dtype=np.int32).reshape(-1, 3)
        is_near = sides_of(seeds, points.reshape(-1, 3), faces, level) == 0
        points, weights, parents = points[is_near], weights[is_near], parents[is_near]


def _halves(corners: np.ndarray) -> np.ndarray:
    halves = corners.repeat(2, axis=0)
    halves[::2, 1] = halves[1::2, 0] = (corners[:, 0] + corners[:, 1]) / 2
    return halves


def _numbered(
    mesh: Triangulated, middles: np.ndarray, weights: np.ndarray, parents: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Number the cut edges [segment, 2] by their `middles`, and return also where each first occurs.

    Surfaces may touch, so an edge also goes by the side or the triangle of the mesh that it lies in.
    """
    owners = parents.repeat(2)
    weights = weights.reshape(-1, 3)
    opposite = weights.argmin(axis=1)
    side = np.sort(mesh.faces[owners[:, None], (opposite[:, None] + (1, 2)) % 3], axis=1)
    places = np.where(weights.min(axis=1, keepdims=True) == 0, side, ~owners[:, None])
    leaders = first_equal(np.column_stack([first_equal(middles.reshape(-1, 3) + 0.0), places]).astype(np.int64))
    is_first = leaders == np.arange(len(leaders))
    return (np.cumsum(is_first, dtype=np.int32) - 1)[leaders].reshape(-1, 2), np.flatnonzero(is_first)


def _merged(segments: _Segments, points: np.ndarray) -> _Segments:
    """Leave out points within triangles where they are dense, as bisection leaves them in slender ones."""
    ends, weights, parents = segments
    random = np.random.default_rng(0)
    for _ in range(_MERGING_ROUNDS):
        leaving = np.zeros(len(points), int)
        leaving[ends[:, 0]] = np.arange(len(ends))
        following = leaving[ends[:, 1]]
        is_short = np.linalg.norm(points[ends[following, 1]] - points[ends[:, 0]], axis=1) < _LONGEST_MERGED
        if not (
            may_merge := is_short & weights[:, 1].all(axis=1) & (following[following[following]] != leaving[ends[:, 0]])
        ).any():
            break
        may_merge &= random.random(len(ends)) < 0.5
        merging = np.flatnonzero(may_merge & ~may_merge[following])
        ends[merging, 1], weights[merging, 1] = ends[following[merging], 1], weights[following[merging], 1]
        ends, weights, parents = (np.delete(each, following[merging], axis=0) for each in (ends, weights, parents))
    return _Segments(ends, weights, parents)


def _filled(
    mesh: Triangulated, rim: _Segments, crossed: np.ndarray, corner_stays: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the pieces of the `crossed` triangles with their parents and weights, and the failures, as in `Cut`."""
    # The nodes are the starts of the segments, then their ends on a triangle's sides, then the corners that stay.
    ends_on_side = ~rim.weights[:, 1].all(axis=1)
    rows, corners = np.nonzero(corner_stays)
    vertices = np.concatenate([rim.ends[:, 0], rim.ends[ends_on_side, 1], mesh.faces[crossed[rows], corners]])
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
    count = len(rim.ends)
    leaving = np.zeros(rim.ends.max(initial=0) + 1, np.int32)
    leaving[rim.ends[:, 0]] = np.arange(count)
    following[:count] = np.where(ends_on_side, count + np.cumsum(ends_on_side) - 1, leaving[rim.ends[:, 1]])

    order = np.argsort(parents, kind="stable")
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    vertices, weights, parents = vertices[order], weights[order], parents[order]
    starts = np.append(np.searchsorted(parents, crossed), len(parents)).astype(np.int32)
    nodes, is_done = triangulate_regions(_flattened(mesh, parents, weights), places[following[order]], starts)
    is_failed = (~is_done).repeat(np.diff(starts)) & (vertices >= len(mesh.points))
    return vertices[nodes].astype(np.int32), parents[nodes[:, 0]], weights[nodes], vertices[is_failed]


def _flattened(mesh: Triangulated, parents: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return points in the planes of their triangles."""
    corners = mesh.points[mesh.faces[parents]]
    u, v = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    base = np.linalg.norm(u, axis=1).clip(1e-30)
    apex, height = (u * v).sum(axis=1) / base, np.linalg.norm(np.cross(u, v), axis=1) / base
    return np.stack([weights[:, 1] * base + weights[:, 2] * apex, weights[:, 2] * height], axis=1)
