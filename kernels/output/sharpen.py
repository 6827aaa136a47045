"""Dual contouring: move each vertex to where the tangent planes of its quads meet.

A corner may lie outside the cell that finds it, so vertices may leave their cells. Where that folds a quad or
drives it through another, the vertices first slide along the surface, and then return to where they were.
"""

from dataclasses import replace
from itertools import count

import warp as wp

from ..contour.dual_mesh import inside_cell, margins_at, quad_normal
from ..contour.half_edges import HalfEdges, around, quad_step, turn_quads
from ..core.arrays import empty, full, marked
from ..core.bits import ALL, FIRST_Z, NONE, ONE, lowest_bit
from ..core.launch import OPTIONS, launch
from ..distance.hermite import HermiteData
from ..grid.band import larger, smaller
from ..grid.crossings import Crossings, crossing_index, edge_slot
from ..grid.grid import Grid, cell_of, find_from, home_at, sample_below
from .collisions import box_of, boxes_meet, collide, highest, lowest

wp.set_module_options(OPTIONS)

_SMOOTH = 0.98  # Planes whose normals agree this well stand for one curved face.
_ALIKE = 0.95
_DAMPING = 0.02
_FARTHEST = 1.8  # A corner is within a cell's diagonal of the vertex that finds it.
_HELD_BACK = 0.01  # Keeps apart the vertices that find the same corner.
_SLIDING_ROUNDS = 3
_NEGLIGIBLE = 0.06
_BOLD = 0.5  # A vertex that moves farther can crumple its own sheet.
_BENT = 0.84  # Two planes, of two quads each, come under this at 30 degrees.


@wp.struct
class _Work:
    corners: wp.array[int]
    twins: wp.array[int]
    anchors: wp.array[int]
    plain: wp.array[wp.vec3]
    points: wp.array[wp.vec3]
    normals: wp.array[wp.vec3]
    turns: wp.array[bool]  # Whether a quad is split along its second diagonal.
    # Threads only ever set these, so it does not matter which is last.
    restless: wp.array[bool]  # The vertices to place next.
    suspects: wp.array[bool]  # The quads to check for folds.
    unchecked: wp.array[bool]  # The quads to check for collisions.


@wp.kernel
def _trust_normals_kernel(first: int, given: wp.array[wp.vec3], work: _Work, normals: wp.array[wp.vec3]):
    """A plane that no neighbour shares is noise, finer than the lattice."""
    quad = first + wp.tid()
    normal, is_shared = wp.vec3(given[quad]), bool(False)
    agreement = float(1.0)
    for side in range(4):
        other = work.twins[quad * 4 + side] >> 2
        cosine = wp.dot(normal, given[other])
        agreement = smaller(agreement, cosine)
        if not is_shared and cosine > _ALIKE:
            is_shared = wp.abs(wp.dot(work.points[other] - work.points[quad], normal + given[other])) < 0.1
    if is_shared and agreement < _SMOOTH:
        for corner in range(4):
            work.restless[work.corners[quad * 4 + corner]] = True
    if not is_shared:
        normal = quad_normal(work.plain, work.corners, quad)
    normals[quad] = normal


@wp.func
def _within_cell(p: wp.vec3, plain: wp.vec3):
    cell = wp.vec3(sample_below(plain))
    return inside_cell(cell, p - cell, margins_at(cell))


@wp.func
def _meeting_point(work: _Work, vertex: int, start: wp.vec3):
    """Give the point nearest to `start` that lies on the planes around a vertex, and whether they differ much."""
    corner, pull, stiffness = int(work.anchors[vertex]), wp.vec3(), wp.diag(wp.vec3(_DAMPING))
    while True:
        normal = work.normals[corner >> 2]
        pull += normal * wp.dot(normal, work.points[corner >> 2] - start)
        stiffness += wp.outer(normal, normal)
        corner = around(work.twins, corner)
        if corner == work.anchors[vertex]:
            break
    # Each damped step goes nearly all the way where the planes are firm, and hardly moves where they are not.
    give, move = wp.inverse(stiffness), wp.vec3()
    for _step in range(4):
        move = give * (pull + move * _DAMPING)
    size = wp.trace(stiffness)
    return start + move * (1.0 - _HELD_BACK), wp.ddot(stiffness, stiffness) < _BENT * size * size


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
def _placed(work: _Work, vertex: int, start: wp.vec3):
    """Trust a meeting point as far as the planes agree on it, and go far only for a marked edge."""
    p, is_bent = _meeting_point(work, vertex, start)
    plain = work.plain[vertex]
    distance = wp.length(p - plain)
    if distance > _FARTHEST * (1.0 - 8.0 * _misfit(work, vertex, p)):
        return _within_cell(plain + (p - plain) * (0.3 / larger(distance, 0.3)), plain)
    return wp.where(is_bent, p, plain + (p - plain) * (0.99 * _BOLD / larger(distance, 0.99 * _BOLD)))


@wp.kernel
def _place_vertices_kernel(
    first: int, work: _Work, listed: wp.array[int], turn: int, positions: wp.array[wp.vec3], placed: wp.array[wp.vec3]
):
    item = first + wp.tid()
    vertex = listed[item]
    p, plain = wp.vec3(positions[vertex]), work.plain[vertex]
    if turn > _SLIDING_ROUNDS:
        placed[item] = wp.where(turn < _SLIDING_ROUNDS + 3, p + (plain - p) * 0.4, plain)
        return
    corner, middle, spokes = int(work.anchors[vertex]), wp.vec3(), float(1e-9)
    while turn > 0:
        middle += positions[work.corners[quad_step(corner, 1)]] - p
        spokes += 1.0
        corner = around(work.twins, corner)
        if corner == work.anchors[vertex]:
            break
    p = _placed(work, vertex, p + middle * (0.8 / spokes))
    # Between planes that are nearly parallel, a long move gains little and is likely to fold a quad.
    misfit = _misfit(work, vertex, plain)
    is_idle = turn == 0 and misfit < _NEGLIGIBLE and (misfit < 0.3 * wp.length(p - plain) or misfit < 0.01)
    placed[item] = wp.where(is_idle, plain, p)


@wp.kernel
def _move_vertices_kernel(
    first: int, work: _Work, listed: wp.array[int], placed: wp.array[wp.vec3], positions: wp.array[wp.vec3]
):
    item = first + wp.tid()
    vertex = listed[item]
    corner, move = int(work.anchors[vertex]), wp.length(placed[item] - positions[vertex])
    positions[vertex] = placed[item]
    while move > 0.0:
        work.suspects[corner >> 2] = True
        corner = around(work.twins, corner)
        if corner == work.anchors[vertex]:
            break


@wp.func
def _half(work: _Work, quad: int, turn: int, half: int):
    start = quad * 4 + turn + 2 * half
    return wp.vec3i(work.corners[start], work.corners[quad_step(start, 1)], work.corners[quad_step(start, 2)])


@wp.func
def _farthest_move(work: _Work, positions: wp.array[wp.vec3], quad: int):
    square = float(0.0)
    for corner in range(4):
        vertex = work.corners[quad * 4 + corner]
        square = larger(square, wp.length_sq(positions[vertex] - work.plain[vertex]))
    return wp.sqrt(square)


@wp.func
def _blame(work: _Work, quad: int):
    for corner in range(4):
        work.restless[work.corners[quad * 4 + corner]] = True


@wp.func
def _uprightness(positions: wp.array[wp.vec3], face: wp.vec3i, normal: wp.vec3):
    """Give about the cosine between a triangle and `normal`, less for a sliver, and under zero if it has no area."""
    a = positions[face[0]]
    u, v = positions[face[1]] - a, positions[face[2]] - a
    area = wp.cross(u, v)
    rounding = 4e-7 * (wp.length(a) + 10.0) * (wp.length(u) + wp.length(v))
    return (wp.dot(area, normal) - rounding - 0.1 * wp.length(area)) / (wp.length(area) + 0.01)


@wp.kernel
def _find_folds_kernel(first: int, work: _Work, listed: wp.array[int], positions: wp.array[wp.vec3]):
    quad = listed[first + wp.tid()]
    scores, move = wp.vec2(1.0), _farthest_move(work, positions, quad)
    for corner in range(4):
        score = _uprightness(positions, _half(work, quad, corner & 1, corner >> 1), work.normals[quad])
        scores[corner & 1] = smaller(scores[corner & 1], score)
    work.turns[quad] = move > 0.0 and (scores[1] > scores[0] + 0.01 or scores[0] <= 0.0)
    work.unchecked[quad] = move > 0.0
    if move > 0.0 and larger(scores[0], scores[1]) <= 0.0:
        _blame(work, quad)


@wp.func
def _window(low: wp.vec3i, high: wp.vec3i):
    """Give the samples of a slab from `low` to `high`, which may lie beyond it."""
    rows = (ALL << wp.uint64(8 * wp.max(low[1], 0))) & (ALL >> wp.uint64(8 * (7 - wp.min(high[1], 7))))
    return rows & (FIRST_Z * wp.uint64((255 << wp.max(low[2], 0)) & (255 >> (7 - wp.min(high[2], 7)))))


@wp.func
def _straddles(work: _Work, positions: wp.array[wp.vec3], face: wp.vec3i, quad: int):
    """Tell whether a quad has corners on both sides of a triangle's plane."""
    origin = positions[face[0]]
    normal, low, high = wp.cross(positions[face[1]] - origin, positions[face[2]] - origin), float(0.0), float(0.0)
    for corner in range(4):
        vertex = work.corners[quad * 4 + corner]
        height = wp.where(vertex == face[1] or vertex == face[2], 0.0, wp.dot(positions[vertex] - origin, normal))
        low, high = smaller(low, height), larger(high, height)
    return low < 0.0 and high > 0.0


@wp.func
def _quads_collide(work: _Work, positions: wp.array[wp.vec3], quad: int, other: int):
    half = int(0)
    while half < 2:  # Not unrolled: each copy of the test is long.
        own, theirs = _half(work, quad, int(work.turns[quad]), half), int(0)
        while theirs < 2 and _straddles(work, positions, own, other):
            face = _half(work, other, int(work.turns[other]), theirs)
            if _straddles(work, positions, face, quad):
                if collide(positions, own, face):
                    return True
            theirs += 1
        half += 1
    return False


@wp.func
def _quad_box(work: _Work, positions: wp.array[wp.vec3], quad: int):
    low, high = box_of(positions, _half(work, quad, 0, 0))
    return lowest(low, positions[work.corners[quad * 4 + 3]]), highest(high, positions[work.corners[quad * 4 + 3]])


@wp.func
def _test_edges(
    crossings: Crossings,
    work: _Work,
    positions: wp.array[wp.vec3],
    quad: int,
    low: wp.vec3,
    high: wp.vec3,
    slot: int,
    window: wp.uint64,
):
    edges = crossings.edges[slot] & window
    while edges != NONE:
        other = crossing_index(crossings, slot, lowest_bit(edges))
        edges = edges & (edges - ONE)
        if wp.dot(work.normals[quad], work.normals[other]) < _SMOOTH:
            other_low, other_high = _quad_box(work, positions, other)
            if boxes_meet(low, high, other_low, other_high):
                if _quads_collide(work, positions, quad, other):
                    _blame(work, quad)
                    _blame(work, other)


@wp.kernel
def _find_collisions_kernel(
    first: int, grid: Grid, crossings: Crossings, work: _Work, listed: wp.array[int], positions: wp.array[wp.vec3]
):
    quad = listed[first + wp.tid()]
    low, high = _quad_box(work, positions, quad)
    near, far = wp.vec3i(), wp.vec3i()
    for axis in range(3):
        near[axis] = int(wp.floor(low[axis] - 0.3))
        far[axis] = int(wp.floor(high[axis] + 1.2))
    # Most quads have moved a little, and have no lattice edge nearby that runs against them: they are alone.
    facing = work.normals[quad]
    steepest = int(wp.argmax(wp.abs(facing)))
    against = wp.where(facing[steepest] > 0.0, ALL, NONE)
    home = home_at(grid, cell_of(near))
    is_crowded = _farthest_move(work, positions, quad) > _BOLD
    for half in range(2):
        is_crowded = is_crowded or _uprightness(positions, _half(work, quad, int(work.turns[quad]), half), facing) < 0.7
    for turn in range(int(is_crowded), 2):
        if turn == 1 and not is_crowded:
            return
        for i in range(near[0] >> 3, (far[0] >> 3) + 1):
            for j in range(near[1] >> 3, (far[1] >> 3) + 1):
                for k in range(near[2] >> 3, (far[2] >> 3) + 1):
                    leaf, origin = find_from(grid, home, wp.vec3i(i, j, k)), wp.vec3i(i, j, k) * 8
                    window, start = _window(near - origin, far - origin), wp.max(near[0] - origin[0], 0)
                    stop = wp.where(leaf < grid.count, wp.min(far[0] - origin[0], 7) + 1, 0)
                    for x in range(start, wp.where(turn == 0, stop, 0)):
                        edges = crossings.edges[edge_slot(leaf, x, steepest)] & window
                        is_crowded = is_crowded or (edges & (grid.masks[leaf, x] ^ against)) != NONE
                    for slot in range(edge_slot(leaf, start, 0), edge_slot(leaf, stop * turn, 0)):
                        _test_edges(crossings, work, positions, quad, low, high, slot, window)


def sharpen(crossings: Crossings, half_edges: HalfEdges, hermite: HermiteData) -> HalfEdges:
    """Give the mesh with new positions. It takes over the other arrays of `half_edges`."""
    work, device, quads, positions = (
        _Work(),
        half_edges.corners.device,
        len(hermite.points),
        wp.clone(half_edges.positions),
    )
    work.corners, work.twins, work.anchors, work.plain = (
        half_edges.corners,
        half_edges.twins,
        half_edges.anchors,
        half_edges.positions,
    )
    work.points, work.normals = hermite.points, empty(quads, wp.vec3, device)
    work.turns, work.suspects, work.unchecked = (full(quads, 0, wp.bool, device) for _ in range(3))
    work.restless = full(len(positions), 0, wp.bool, device)
    launch(_trust_normals_kernel, quads, hermite.normals, work, work.normals, cost=15)
    for turn in count():
        if len(vertices := marked(work.restless)) == 0:  # The costlier check waits until no quad is folded.
            listed = marked(work.unchecked)
            launch(_find_collisions_kernel, len(listed), crossings.grid, crossings, work, listed, positions, cost=300)
            if len(vertices := marked(work.restless)) == 0:
                break
        placed = empty(len(vertices), wp.vec3, device)
        launch(_place_vertices_kernel, len(vertices), work, vertices, turn, positions, placed, cost=80)
        launch(_move_vertices_kernel, len(vertices), work, vertices, placed, positions, cost=15)
        listed = marked(work.suspects)
        launch(_find_folds_kernel, len(listed), work, listed, positions, cost=50)
    turn_quads(half_edges, work.turns)
    return replace(half_edges, positions=positions)
