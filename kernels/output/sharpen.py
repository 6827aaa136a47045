"""Dual contouring: move each vertex to where the tangent planes of its quads meet.

A corner may lie outside the cell that finds it, so vertices may leave their cells. Where that folds a quad or
drives it through another, the vertices first slide along the surface, and then return to where they were.
"""

from dataclasses import replace

import warp as wp

from ..arrays import empty, full, read_back
from ..band import larger, smaller
from ..bits import ALL, FIRST_Z, NONE, ONE, lowest_bit
from ..grid import Grid, find
from ..launch import OPTIONS, launch
from ..mesher import inside_cell, quad_normal
from ..surface import Crossings, Surface, crossing_index, edge_slot
from ..tangents import Tangents
from .collisions import box_of, boxes_meet, collide, highest, lowest
from .rings import Rings, around, quad_step, turn_quads

wp.set_module_options(OPTIONS)

_SMOOTH = 0.995  # Planes whose normals agree this well stand for one curved face.
_ALIKE = 0.95
_DAMPING = 0.02
_FARTHEST = 1.8  # A corner is within a cell's diagonal of the vertex that finds it.
_HELD_BACK = 0.01  # Keeps apart the vertices that find the same corner.
_SLIDING_ROUNDS = 6


@wp.struct
class _Work:
    corners: wp.array[int]
    twins: wp.array[int]
    anchors: wp.array[int]
    plain: wp.array[wp.vec3]
    points: wp.array[wp.vec3]
    normals: wp.array[wp.vec3]
    is_true: wp.array[bool]  # Whether a normal is that of the true surface, and not a guess from the quad.
    moved: wp.array[int]  # One more than the last round in which each vertex moved far.
    faulty: wp.array[int]  # One more than the last round in which each quad was at fault.
    turns: wp.array[wp.int8]  # 1 where a quad is split along its second diagonal.


@wp.kernel
def _trust_normals_kernel(first: int, given: wp.array[wp.vec3], work: _Work, normals: wp.array[wp.vec3]):
    """A plane that no neighbour shares is noise, finer than the lattice."""
    quad = first + wp.tid()
    normal, is_shared = wp.vec3(given[quad]), bool(False)
    for side in range(4):
        other = work.twins[quad * 4 + side] >> 2
        height = wp.dot(work.points[other] - work.points[quad], normal + given[other])
        is_shared = is_shared or (wp.dot(normal, given[other]) > _ALIKE and wp.abs(height) < 0.1)
    if not is_shared:
        normal = quad_normal(work.plain, work.corners, quad)
    normals[quad] = normal
    work.is_true[quad] = is_shared


@wp.func
def _within_cell(p: wp.vec3, plain: wp.vec3):
    kept = wp.vec3()
    for axis in range(3):
        cell = wp.floor(plain[axis])
        kept[axis] = inside_cell(int(cell), p[axis] - cell)
    return kept


@wp.func
def _meeting_point(work: _Work, vertex: int, start: wp.vec3):
    """Give the point nearest to `start` that lies on the planes around a vertex."""
    anchor = work.anchors[vertex]
    first_normal, corner = work.normals[anchor >> 2], int(anchor)
    pull, count, agreement, is_known = wp.vec3(), float(0.0), float(1.0), bool(False)
    while True:
        normal = work.normals[corner >> 2]
        pull += normal * wp.dot(normal, work.points[corner >> 2] - start)
        count += 1.0
        is_known = is_known or work.is_true[corner >> 2]
        agreement = smaller(agreement, wp.dot(normal, first_normal))
        corner = around(work.twins, corner)
        if corner == anchor:
            break
    if agreement > _SMOOTH or not is_known:
        return start + pull / count, False
    stiffness = wp.diag(wp.vec3(_DAMPING))
    while True:
        stiffness += wp.outer(work.normals[corner >> 2], work.normals[corner >> 2])
        corner = around(work.twins, corner)
        if corner == anchor:
            break
    # Each damped step goes nearly all the way where the planes are firm, and hardly moves where they are not.
    give, move = wp.inverse(stiffness), wp.vec3()
    for _step in range(4):
        move = give * (pull + move * _DAMPING)
    return start + move * (1.0 - _HELD_BACK), True


@wp.func
def _misfit(work: _Work, vertex: int, p: wp.vec3):
    corner, worst = int(work.anchors[vertex]), float(0.0)
    while True:
        worst = larger(worst, wp.abs(wp.dot(work.normals[corner >> 2], work.points[corner >> 2] - p)))
        corner = around(work.twins, corner)
        if corner == work.anchors[vertex]:
            break
    return worst


@wp.func
def _guarded(work: _Work, vertex: int, p: wp.vec3):
    """Trust a point as far as the planes agree on it."""
    plain = work.plain[vertex]
    distance, allowed = wp.length(p - plain), _FARTHEST * (1.0 - 8.0 * _misfit(work, vertex, p))
    if distance < allowed:
        return p
    return _within_cell(plain + (p - plain) * (0.3 / larger(distance, 0.3)), plain)


@wp.kernel
def _place_vertices_kernel(first: int, work: _Work, positions: wp.array[wp.vec3]):
    vertex = first + wp.tid()
    plain = work.plain[vertex]
    p, is_feature = _meeting_point(work, vertex, plain)
    if is_feature:
        p = _guarded(work, vertex, p)
    else:  # A curved face lies midway between its chords and its tangents.
        p = _within_cell((p + plain) * 0.5, plain)
    positions[vertex] = p
    work.moved[vertex] = int(wp.length_sq(p - plain) > 0.03 * 0.03)


@wp.func
def _half(work: _Work, quad: int, turn: int, half: int):
    start = quad * 4 + turn + 2 * half
    return wp.vec3i(work.corners[start], work.corners[quad_step(start, 1)], work.corners[quad_step(start, 2)])


@wp.func
def _has_moved(work: _Work, quad: int, since: int):
    latest = int(0)
    for corner in range(4):
        latest = wp.max(latest, work.moved[work.corners[quad * 4 + corner]])
    return latest > since


@wp.func
def _uprightness(positions: wp.array[wp.vec3], face: wp.vec3i, normal: wp.vec3):
    """Give about the cosine between a triangle and `normal`, less for a sliver, and under zero if it has no area."""
    a = positions[face[0]]
    u, v = positions[face[1]] - a, positions[face[2]] - a
    area = wp.cross(u, v)
    rounding = 4e-7 * (wp.length(a) + 10.0) * (wp.length(u) + wp.length(v))
    return (wp.dot(area, normal) - rounding) / (wp.length(area) + 0.01) - 0.3 * wp.length(area) / (
        wp.length(area) + 0.01
    )


@wp.kernel
def _find_folds_kernel(first: int, work: _Work, turn: int, positions: wp.array[wp.vec3], alarm: wp.array[int]):
    quad = first + wp.tid()
    if not _has_moved(work, quad, turn):
        return
    scores, is_plain = wp.vec2(1.0), bool(True)
    for corner in range(4):
        vertex = work.corners[quad * 4 + corner]
        is_plain = is_plain and wp.length_sq(positions[vertex] - work.plain[vertex]) == 0.0
        score = _uprightness(positions, _half(work, quad, corner & 1, corner >> 1), work.normals[quad])
        scores[corner & 1] = smaller(scores[corner & 1], score)
    is_turned = not is_plain and (scores[1] > scores[0] + 0.01 or scores[0] <= 0.0)
    work.turns[quad] = wp.int8(wp.where(is_turned, 1, 0))
    if not is_plain and larger(scores[0], scores[1]) <= 0.0:
        work.faulty[quad] = turn + 1
        alarm[0] = 1


@wp.func
def _window(low: wp.vec3i, high: wp.vec3i):
    """Give the samples of a slab from `low` to `high`, which may lie beyond it."""
    rows = (ALL << wp.uint64(8 * wp.max(low[1], 0))) & (ALL >> wp.uint64(8 * (7 - wp.min(high[1], 7))))
    return rows & (FIRST_Z * wp.uint64((255 << wp.max(low[2], 0)) & (255 >> (7 - wp.min(high[2], 7)))))


@wp.func
def _quads_collide(work: _Work, positions: wp.array[wp.vec3], quad: int, other: int, low: wp.vec3, high: wp.vec3):
    pair = int(0)
    while pair < 4:  # Not unrolled: each copy of the test is long.
        theirs = _half(work, other, int(work.turns[other]), pair >> 1)
        other_low, other_high = box_of(positions, theirs)
        if boxes_meet(low, high, other_low, other_high):
            if collide(positions, _half(work, quad, int(work.turns[quad]), pair & 1), theirs):
                return True
        pair += 1
    return False


@wp.kernel
def _find_collisions_kernel(
    first: int,
    grid: Grid,
    crossings: Crossings,
    work: _Work,
    turn: int,
    positions: wp.array[wp.vec3],
    hits: wp.array[int],
):
    quad = first + wp.tid()
    if not _has_moved(work, quad, turn):
        return
    low, high = box_of(positions, _half(work, quad, 0, 0))
    low, high = lowest(low, positions[work.corners[quad * 4 + 3]]), highest(high, positions[work.corners[quad * 4 + 3]])
    near, far = wp.vec3i(), wp.vec3i()
    for axis in range(3):
        near[axis] = int(wp.floor(low[axis] - 1.0))
        far[axis] = int(wp.floor(high[axis] + 1.5))
    for i in range(near[0] >> 3, (far[0] >> 3) + 1):
        for j in range(near[1] >> 3, (far[1] >> 3) + 1):
            for k in range(near[2] >> 3, (far[2] >> 3) + 1):
                leaf, origin = find(grid, wp.vec3i(i, j, k)), wp.vec3i(i, j, k) * 8
                window = _window(near - origin, far - origin)
                stop = wp.where(leaf < grid.count, wp.min(far[0] - origin[0], 7) + 1, 0)
                for slot in range(edge_slot(leaf, wp.max(near[0] - origin[0], 0), 0), edge_slot(leaf, stop, 0)):
                    edges = crossings.edges[slot] & window
                    while edges != NONE:
                        other = crossing_index(crossings, slot, lowest_bit(edges))
                        edges = edges & (edges - ONE)
                        # Unfolded quads that face alike belong to one sheet.
                        if wp.dot(work.normals[quad], work.normals[other]) < 0.8:
                            if _quads_collide(work, positions, quad, other, low, high):
                                # Every thread writes the same number, so it does not matter which is last.
                                work.faulty[quad] = turn + 1
                                work.faulty[other] = turn + 1
                                hits[0] = 1


@wp.kernel
def _mend_kernel(first: int, work: _Work, turn: int, positions: wp.array[wp.vec3], mended: wp.array[wp.vec3]):
    vertex = first + wp.tid()
    corner, middle, count, latest = int(work.anchors[vertex]), wp.vec3(), float(0.0), int(0)
    p, plain = wp.vec3(positions[vertex]), work.plain[vertex]
    while True:
        latest = wp.max(latest, work.faulty[corner >> 2])
        middle += positions[work.corners[quad_step(corner, 1)]] - p
        count += 1.0
        corner = around(work.twins, corner)
        if corner == work.anchors[vertex]:
            break
    if latest > turn and turn < _SLIDING_ROUNDS:
        slid, _is_feature = _meeting_point(work, vertex, p + middle * (0.7 / count))
        p = _guarded(work, vertex, slid)
        work.moved[vertex] = turn + 2
    elif latest > turn and wp.length_sq(p - plain) > 0.0:
        p = wp.where(turn < _SLIDING_ROUNDS + 3, p + (plain - p) * 0.3, plain)
        work.moved[vertex] = turn + 2
    mended[vertex] = p


def sharpen(surface: Surface, rings: Rings, tangents: Tangents) -> Rings:
    """Give the mesh with new positions. It takes over the other arrays of `rings`."""
    work, device, quads, vertices = _Work(), rings.corners.device, len(tangents.points), len(rings.positions)
    work.corners, work.twins, work.anchors, work.plain = rings.corners, rings.twins, rings.anchors, rings.positions
    work.points, work.normals = tangents.points, empty(quads, wp.vec3, device)
    work.is_true = empty(quads, wp.bool, device)
    work.moved, work.faulty = empty(vertices, wp.int32, device), full(quads, 0, wp.int32, device)
    work.turns, (positions, spare) = (
        full(quads, 0, wp.int8, device),
        (empty(vertices, wp.vec3, device) for _ in range(2)),
    )
    launch(_trust_normals_kernel, quads, tangents.normals, work, work.normals, cost=20)
    launch(_place_vertices_kernel, vertices, work, positions, cost=40)
    for turn in range(40):
        alarm = full(1, 0, wp.int32, device)
        launch(_find_folds_kernel, quads, work, turn, positions, alarm, cost=5)
        launch(_find_collisions_kernel, quads, *surface, work, turn, positions, alarm, cost=30 if turn == 0 else 5)
        if not read_back(alarm)[0]:
            break
        launch(_mend_kernel, vertices, work, turn, positions, spare, cost=15)
        positions, spare = spare, positions
    turn_quads(rings, work.turns)
    return replace(rings, positions=positions)
