"""Constrained Delaunay triangulation of plane regions with holes, by gift wrapping from their edges."""

import numpy as np
import warp as wp

from ..core.launch import EXACT_OPTIONS, launch_on_host

wp.set_module_options(EXACT_OPTIONS)

_ZERO = wp.constant(wp.float64(0))
_COLLINEAR = wp.constant(wp.float64(1e-22))  # The squared sine of an angle that counts as none.
_ROOM = 3  # Rows for each edge of a region: more than its triangles take, or its front.


@wp.func
def _turn(a: wp.vec2d, b: wp.vec2d, c: wp.vec2d):
    """Return twice the signed area of a triangle, and exactly zero if it is a line."""
    u, v = b - a, c - a
    area = u[0] * v[1] - u[1] * v[0]
    return wp.where(area * area <= _COLLINEAR * wp.length_sq(u) * wp.length_sq(v), _ZERO, area)


@wp.func
def _is_clear(points: wp.array[wp.vec2d], front: wp.array[wp.vec2i], start: int, stop: int, face: wp.vec3i):
    """Return whether no edge of the front enters a triangle whose first side is one of them."""
    a, b, c = points[face[0]], points[face[1]], points[face[2]]
    for place in range(start, stop):
        edge = front[place]
        p, q = points[edge[0]], points[edge[1]]
        right, left = _turn(b, c, p), _turn(c, a, p)
        if right >= _ZERO and left >= _ZERO and _turn(a, b, p) >= _ZERO:
            if edge[0] != face[0] and edge[0] != face[1] and edge[0] != face[2]:
                return False
        if right * _turn(b, c, q) < _ZERO and _turn(p, q, b) * _turn(p, q, c) < _ZERO:
            return False
        if left * _turn(c, a, q) < _ZERO and _turn(p, q, c) * _turn(p, q, a) < _ZERO:
            return False
    return True


@wp.func
def _advanced(front: wp.array[wp.vec2i], start: int, stop: int, tail: int, head: int):
    """Add an edge to the front, or take out its reverse, and return where the front then stops."""
    for place in range(start, stop):
        if front[place][0] == head and front[place][1] == tail:
            front[place] = front[stop - 1]
            return stop - 1
    front[stop] = wp.vec2i(tail, head)
    return stop + 1


@wp.kernel
def _triangulate_kernel(
    first: int,
    points: wp.array[wp.vec2d],
    following: wp.array[int],
    starts: wp.array[int],
    front: wp.array[wp.vec2i],
    tried: wp.array[int],
    faces: wp.array[wp.vec3i],
    is_done: wp.array[wp.bool],
):
    """A thread owns a region. Each edge of its front takes the point in its sight that it subtends most widely."""
    region = first + wp.tid()
    start, limit = _ROOM * starts[region], _ROOM * starts[region + 1] - 2
    stop = int(start)
    for node in range(starts[region], starts[region + 1]):
        front[stop] = wp.vec2i(node, following[node])
        stop += 1
    for face in range(start, limit):
        if stop == start or stop > limit:
            break
        stop -= 1
        tail, head = front[stop][0] + 0, front[stop][1] + 0
        a, b = points[tail], points[head]
        apex = int(-1)
        while apex < 0:
            least = wp.float64(1e300)
            for place in range(start, stop):
                node = front[place][0] + 0
                area = _turn(a, b, points[node])
                if area > _ZERO and tried[node] != face:
                    cotangent = wp.dot(a - points[node], b - points[node]) / area
                    if cotangent < least:
                        least = cotangent
                        apex = node
            if apex < 0:
                return
            tried[apex] = face
            if not _is_clear(points, front, start, stop, wp.vec3i(tail, head, apex)):
                apex = -1
        faces[face] = wp.vec3i(tail, head, apex)
        stop = _advanced(front, start, stop, tail, apex)
        stop = _advanced(front, start, stop, apex, head)
    is_done[region] = stop == start


def triangulate_regions(points: np.ndarray, following: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return triangles of the `points` [n, 2], and a mask of the regions that they fill.

    Region r has the points from `starts[r]` up to `starts[r + 1]`. It lies left of the edge from each to that
    `following` it. A region whose edges cross is left unfinished.
    """
    rows, regions = _ROOM * len(points), len(starts) - 1
    faces, is_done = np.full((rows, 3), -1, np.int32), np.zeros(regions, bool)
    scratch = np.empty((rows, 2), np.int32), np.full(len(points), -1, np.int32)
    work = 20 * float(np.square(np.diff(starts), dtype=float).sum())
    launch_on_host(_triangulate_kernel, regions, points, following, starts, *scratch, faces, is_done, work=work)
    return faces[faces[:, 0] >= 0], is_done
