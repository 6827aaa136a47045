"""Find the triangles that meet anywhere but at a shared vertex or edge, and where they do.

The tests run in float64 on the very coordinates that are output. What is too close to call counts as meeting.
"""

from typing import NamedTuple

import numpy as np
import warp as wp

from ..core.bits import NONE, ONE, lowest_bit
from ..core.launch import EXACT_OPTIONS, launch_on_host
from ..core.minmax import highest, larger, lowest
from .box_tree import BUCKET, BoxTree, after

wp.set_module_options(EXACT_OPTIONS)

_GROUP = 32  # Triangles that are tested side by side. Warp unrolls a loop over fewer, which then stays scalar.
_Lanes, _VertexLanes = wp.types.vector(_GROUP, wp.float32), wp.types.vector(_GROUP, wp.int32)
_ZERO, _ONE = wp.constant(wp.float64(0)), wp.constant(wp.float64(1))
_COPLANAR = wp.constant(wp.float64(1e-20))  # The squared sine of an angle to a plane that counts as none.
_CLEAR = wp.constant(wp.float64(1e-16))  # The square of a gap that is beyond doubt, relative to the triangles.
_ROUNDING = wp.constant(wp.float64(1e-28))  # The squared relative error of a determinant, generously.


class Triangles(NamedTuple):
    """Triangles with their BVH. Only those that are `active` are tested."""

    faces: np.ndarray
    tree: BoxTree
    active: np.ndarray


@wp.func
def _height(normal: wp.vec3d, offset: wp.vec3d):
    """Return a multiple of the height of `offset` over a plane, and exactly zero if it lies in that."""
    height = wp.dot(normal, offset)
    return wp.where(height * height <= _COPLANAR * wp.length_sq(normal) * wp.length_sq(offset), _ZERO, height)


@wp.func
def _volume(u: wp.vec3d, v: wp.vec3d, w: wp.vec3d):
    """Return a determinant, and exactly zero if rounding leaves its sign in doubt."""
    volume = wp.dot(wp.cross(u, v), w)
    return wp.where(volume * volume <= _ROUNDING * wp.length_sq(u) * wp.length_sq(v) * wp.length_sq(w), _ZERO, volume)


@wp.func
def _left_of(span: wp.vec2d, p: wp.vec3d, q: wp.vec3d, a: wp.vec3d, b: wp.vec3d, normal: wp.vec3d):
    """Return what is left of the line ab, of a `span` of the segment pq in the same plane."""
    start, end = _volume(b - a, p - a, normal), _volume(b - a, q - a, normal)
    if start < _ZERO and end < _ZERO:
        return wp.vec2d(_ONE, _ZERO)
    if start < _ZERO:
        return wp.vec2d(wp.max(span[0], start / (start - end)), span[1])
    if end < _ZERO:
        return wp.vec2d(span[0], wp.min(span[1], start / (start - end)))
    return span


@wp.func
def _span_within(p: wp.vec3d, q: wp.vec3d, a: wp.vec3d, b: wp.vec3d, c: wp.vec3d):
    """Return the fractions between which the segment pq lies in a triangle. If nowhere, the first is larger."""
    normal = wp.cross(b - a, c - a)
    start, end = _height(normal, p - a), _height(normal, q - a)
    if start * end > _ZERO:
        return wp.vec2d(_ONE, _ZERO)
    if start == _ZERO and end == _ZERO:
        span = _left_of(wp.vec2d(_ZERO, _ONE), p, q, a, b, normal)
        return _left_of(_left_of(span, p, q, b, c, normal), p, q, c, a, normal)
    turns = wp.vec3d(_volume(a - p, b - p, q - p), _volume(b - p, c - p, q - p), _volume(c - p, a - p, q - p))
    if wp.min(turns) < _ZERO and wp.max(turns) > _ZERO:
        return wp.vec2d(_ONE, _ZERO)
    return wp.vec2d(start / (start - end))


@wp.func
def _hits(p: wp.vec3d, q: wp.vec3d, a: wp.vec3d, b: wp.vec3d, c: wp.vec3d):
    span = _span_within(p, q, a, b, c)
    return span[0] <= span[1]


@wp.func
def _is_among(vertex: int, face: wp.vec3i):
    return int(vertex == face[0]) | int(vertex == face[1]) | int(vertex == face[2])


@wp.func
def _shared_first(face: wp.vec3i, other: wp.vec3i):
    """Return a triangle turned so that the vertices which `other` has too come first, and their number."""
    a, b, c = _is_among(face[0], other), _is_among(face[1], other), _is_among(face[2], other)
    turned = wp.where(c > b, wp.vec3i(face[2], face[0], face[1]), face)
    return wp.where(b > a, wp.vec3i(face[1], face[2], face[0]), turned), a + b + c


@wp.func
def _are_apart(b: wp.vec3d, c: wp.vec3d, p: wp.vec3d, q: wp.vec3d, r: wp.vec3d):
    """Tell whether the triangles 0bc and pqr have a gap along the line between their centroids, as most do."""
    axis = p + q + r - b - c
    nearest = wp.min(wp.dot(p, axis), wp.min(wp.dot(q, axis), wp.dot(r, axis)))
    gap = nearest - wp.max(_ZERO, wp.max(wp.dot(b, axis), wp.dot(c, axis)))
    size = wp.length_sq(b) + wp.length_sq(c) + wp.length_sq(p) + wp.length_sq(q) + wp.length_sq(r)
    return gap * wp.abs(gap) > _CLEAR * size * size


@wp.func
def _meet(positions: wp.array[wp.vec3d], one: wp.vec3i, other: wp.vec3i):
    own, shared = _shared_first(one, other)
    far, _shared = _shared_first(other, one)
    a, b, c = positions[own[0]], positions[own[1]], positions[own[2]]
    p, q, r = positions[far[0]], positions[far[1]], positions[far[2]]
    if shared == 0 and _are_apart(b - a, c - a, p - a, q - a, r - a):
        return False
    normal = wp.cross(b - a, c - a)
    if shared == 3:
        return True
    last = _height(normal, r - a)
    if shared == 2:
        return last == _ZERO and wp.dot(wp.cross(b - a, r - a), normal) >= _ZERO
    if _height(normal, q - a) * last > _ZERO and (shared == 1 or _height(normal, p - a) * last > _ZERO):
        return False
    for side in range(wp.where(shared == 1, 1, 3)):
        start, end = (side + 1) % 3, (side + 2) % 3
        if _hits(positions[own[start]], positions[own[end]], p, q, r):
            return True
        if _hits(positions[far[start]], positions[far[end]], a, b, c):
            return True
    return False


@wp.func
def _overlap(low: wp.vec3, high: wp.vec3, boxes: wp.array2d[wp.vec3], row: int):
    gaps = highest(low - boxes[row, 1], boxes[row, 0] - high)
    return larger(gaps[0], larger(gaps[1], gaps[2])) <= 0.0


@wp.kernel
def _meeting_pairs_kernel(
    first: int,
    positions: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    tree: BoxTree,
    active: wp.array[wp.bool],
    other_faces: wp.array[wp.vec3i],
    other: BoxTree,
    other_active: wp.array[wp.bool],
    is_same: bool,
    is_plain: wp.array[wp.bool],
    starts: wp.array[int],
    pairs: wp.array[wp.vec2i],
):
    """A thread owns a group of the first tree's triangles. Without `pairs` it counts them, and then it lists them."""
    group = first + wp.tid()
    is_listing = pairs.shape[0] > 0
    if is_listing and starts[group] == starts[group + 1]:
        return
    begin, end = group * _GROUP, wp.min((group + 1) * _GROUP, tree.items.shape[0])
    low, high = wp.vec3(wp.inf), wp.vec3(-wp.inf)
    # The group's boxes and plain vertices, side by side so that the tests vectorize.
    low_x, low_y, low_z = _Lanes(wp.inf), _Lanes(), _Lanes()
    high_x, high_y, high_z = _Lanes(), _Lanes(), _Lanes()
    plain_a, plain_b, plain_c = _VertexLanes(-1), _VertexLanes(-1), _VertexLanes(-1)
    for place in range(begin, end):
        item, slot = tree.items[place] + 0, place - begin
        if active[item]:
            least, most, corners = tree.item_boxes[place, 0], tree.item_boxes[place, 1], faces[item]
            low, high = lowest(low, least), highest(high, most)
            low_x[slot] = least[0]
            low_y[slot] = least[1]
            low_z[slot] = least[2]
            high_x[slot] = most[0]
            high_y[slot] = most[1]
            high_z[slot] = most[2]
            if is_plain.shape[0] > 0:
                plain_a[slot] = wp.where(is_plain[corners[0]], corners[0], -1)
                plain_b[slot] = wp.where(is_plain[corners[1]], corners[1], -1)
                plain_c[slot] = wp.where(is_plain[corners[2]], corners[2], -1)
    count = int(0)
    # Within one tree, each pair is left to the earlier of the two.
    node = int(wp.where(is_same, wp.max(tree.first_bucket * BUCKET // _GROUP, 1) + group, 1))
    while node != 0:
        if not _overlap(low, high, other.boxes, node):
            node = after(node)
        elif node < other.first_bucket:
            node = 2 * node
        else:
            start = (node - other.first_bucket) * BUCKET
            near = wp.uint64(0)
            for far in range(start, wp.min(start + BUCKET, other.items.shape[0])):
                near = near | (wp.uint64(_overlap(low, high, other.item_boxes, far)) << wp.uint64(far - start))
            while near != NONE:
                far = start + lowest_bit(near)
                near = near & (near - ONE)
                that = other.items[far] + 0
                if not other_active[that]:
                    continue
                far_low, far_high = wp.vec3(other.item_boxes[far, 0]), wp.vec3(other.item_boxes[far, 1])
                face = wp.vec3i(other_faces[that])
                lanes = wp.uint32(0)
                for lane in range(_GROUP):
                    apart = int(low_x[lane] > far_high[0]) | int(high_x[lane] < far_low[0])
                    apart = apart | int(low_y[lane] > far_high[1]) | int(high_y[lane] < far_low[1])
                    apart = apart | int(low_z[lane] > far_high[2]) | int(high_z[lane] < far_low[2])
                    apart = apart | _is_among(plain_a[lane], face) | _is_among(plain_b[lane], face)
                    lanes = lanes | (wp.uint32(1 - (apart | _is_among(plain_c[lane], face))) << wp.uint32(lane))
                suspects = wp.uint64(lanes)
                if is_same and far < end:
                    suspects = suspects & ((ONE << wp.uint64(far - begin)) - ONE)
                while suspects != NONE:
                    own = tree.items[begin + lowest_bit(suspects)]
                    suspects = suspects & (suspects - ONE)
                    if _meet(positions, faces[own], face):
                        if is_listing:
                            pairs[starts[group] + count] = wp.vec2i(own, that)
                        count += 1
            node = after(node)
    if not is_listing:
        starts[group + 1] = count


@wp.kernel
def _meeting_points_kernel(
    first: int,
    positions: wp.array[wp.vec3d],
    faces: wp.array2d[wp.vec3i],
    points: wp.array2d[wp.vec3d],
    counts: wp.array[int],
):
    """A thread owns a pair of triangles, and lists where the sides of each enter and leave the other."""
    pair = first + wp.tid()
    count = int(0)
    for which in range(2):
        own = faces[pair, which]
        far = faces[pair, 1 - which]
        for side in range(3):
            p = positions[own[side]]
            q = positions[own[(side + 1) % 3]]
            span = _span_within(p, q, positions[far[0]], positions[far[1]], positions[far[2]])
            if span[0] <= span[1]:
                points[pair, count] = p + (q - p) * span[0]
                points[pair, count + 1] = p + (q - p) * span[1]
                count += 1 + int(span[0] < span[1])
    if count == 0:
        points[pair, 0] = positions[faces[pair, 0][0]]
    counts[pair] = wp.max(count, 1)


def meeting_pairs(
    positions: np.ndarray, one: Triangles, other: Triangles | None = None, plain: np.ndarray | None = None
) -> np.ndarray:
    """Return the pairs [n, 2] of a triangle of `one` and one of `other` that meet, or those within `one`.

    Triangles that share a vertex which is marked as `plain` are known not to.
    """
    groups = -(-len(one.faces) // _GROUP)
    starts, pairs = np.zeros(groups + 1, np.int32), np.empty((0, 2), np.int32)
    arguments = positions, *one, *(other or one), other is None, np.empty(0, bool) if plain is None else plain, starts
    launch_on_host(_meeting_pairs_kernel, groups, *arguments, pairs, work=200 * len(one.faces))
    if total := np.cumsum(starts, out=starts)[-1]:
        pairs = np.empty((total, 2), np.int32)
        launch_on_host(_meeting_pairs_kernel, groups, *arguments, pairs, work=1000 * total)
    return pairs


def meeting_segments(positions: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return segments [n, 2, 3] that trace where the pairs of triangles [pair, 2, 3] meet, and the pair of each."""
    points, counts = np.empty((len(faces), 12, 3)), np.empty(len(faces), np.int32)
    launch_on_host(_meeting_points_kernel, len(faces), positions, faces, points, counts, work=200 * len(faces))
    pairs, places = np.nonzero(np.arange(12) < np.maximum(counts - 1, 1)[:, None])
    return np.stack([points[pairs, places], points[pairs, (places + 1) % counts[pairs]]], axis=1), pairs
