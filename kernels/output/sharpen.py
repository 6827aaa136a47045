"""Restore sharp edges: move each vertex to the minimum of the QEF of its quads' Hermite data.

The method is that of Ju, Losasso, Schaefer and Warren, Dual Contouring of Hermite Data, 2002. A corner may lie outside
the cell that finds it, so vertices may leave their cells. Where that folds a quad or drives it through another, the
vertices first slide along the surface, and then return to where they were.
"""

from dataclasses import replace
from itertools import count

import warp as wp

from ..contour.dual_mesh import inside_cell, margins_at, quad_normal
from ..contour.half_edges import HalfEdges, next_around_vertex, quad_step, rotate_quads
from ..core.arrays import empty, full, marked
from ..core.bits import ALL, FIRST_Z, NONE, ONE, lowest_bit
from ..core.launch import OPTIONS, launch
from ..core.minmax import highest, larger, lowest, smaller
from ..distance.hermite import HermiteData
from ..grid.crossings import Crossings, crossing_index, edge_slot
from ..grid.grid import Grid, find_from, home_at, leaf_coords_of, sample_below
from .collisions import box_of, boxes_meet, collide

wp.set_module_options(OPTIONS)

# Which planes count.
_SMOOTH_COS = 0.98  # Planes whose normals agree this well stand for one curved face.
_SUPPORT_COS = 0.95  # A neighbour supports a plane if their normals agree this well,
_SUPPORT_GAP = 0.1  # and their points are this close along the sum of the normals, in voxels.

# The QEF.
_DAMPING = 0.02  # The weight of the starting point, where a plane weighs 1.
_QEF_STEPS = 4
_HELD_BACK = 0.01  # Of a move. Keeps apart the vertices that find the same corner.
_CREASE_RATIO = 0.84  # Squared norm over squared trace. Two planes, of two quads each, come under this at 30 degrees.

# How far a vertex moves, in voxels.
_MAX_MOVE = 1.8  # A corner is within a cell's diagonal of the vertex that finds it.
_ERROR_PENALTY = 8.0  # The part of `_MAX_MOVE` that is lost per voxel of plane error.
_DOUBTFUL_MOVE = 0.3  # Toward a minimum that is not trusted.
_LONG_MOVE = 0.5  # A vertex that moves farther can crumple the surface around it.
_TINY_ERROR = 0.01  # A vertex this close to all its planes stays.
_SMALL_ERROR = 0.06  # One this close stays unless it gains
_MIN_GAIN = 0.3  # this much per voxel that it moves.

# Untangling.
_SLIDING_ROUNDS = 3
_SLIDE = 0.8  # Of the way to the one-ring's centroid, per round.
_RETREAT = 0.4  # Of the way back, in each of the two rounds before a vertex is put back altogether.
_FOLD_COS = 0.1  # A triangle that agrees less with its plane's normal is folded.
_TILTED = 0.7  # A triangle with a lower `_alignment` may hit quads that face its own way.
_DIAGONAL_BIAS = 0.01  # The gain in `_alignment` for which a quad takes its second diagonal.
_SLIVER_AREA = 0.01  # Twice the area, in voxels squared, at which `_alignment` is halved.
_ROUNDING = 4e-7  # A few float32 roundings, relative to a coordinate.
_SEARCH_BELOW = 0.3  # Voxels around a quad's box in which to look for the lattice edges of other quads.
_SEARCH_ABOVE = 1.2


@wp.struct
class _Work:
    """The half-edges of `HalfEdges`, a plane per quad, and the flags that drive the next round."""

    corners: wp.array[int]
    twins: wp.array[int]
    outgoing: wp.array[int]
    original: wp.array[wp.vec3]  # The positions before sharpening.
    points: wp.array[wp.vec3]  # With `normals`, each quad's plane.
    normals: wp.array[wp.vec3]
    is_rotated: wp.array[bool]  # Whether a quad is split along its second diagonal.
    # Threads only ever set these, so it does not matter which is last.
    to_place: wp.array[bool]  # The vertices to place next.
    fold_checks: wp.array[bool]  # The quads to check for folds.
    collision_checks: wp.array[bool]  # The quads to check for collisions.


@wp.kernel
def _filter_normals_kernel(first: int, given: wp.array[wp.vec3], work: _Work, normals: wp.array[wp.vec3]):
    """A thread owns a quad's normal, and marks its vertices if the planes around it differ.

    A plane that no neighbour supports is noise, finer than the lattice, and takes the quad's own normal.
    """
    quad = first + wp.tid()
    normal = wp.vec3(given[quad])
    is_supported = bool(False)
    agreement = float(1.0)
    for side in range(4):
        other = work.twins[quad * 4 + side] >> 2
        cosine = wp.dot(normal, given[other])
        agreement = smaller(agreement, cosine)
        if not is_supported and cosine > _SUPPORT_COS:
            is_supported = wp.abs(wp.dot(work.points[other] - work.points[quad], normal + given[other])) < _SUPPORT_GAP
    if is_supported and agreement < _SMOOTH_COS:
        for corner in range(4):
            work.to_place[work.corners[quad * 4 + corner]] = True
    if not is_supported:
        normal = quad_normal(work.original, work.corners, quad)
    normals[quad] = normal


@wp.func
def _within_cell(p: wp.vec3, original: wp.vec3):
    """Return `p` clamped to the cell that holds `original`."""
    cell = wp.vec3(sample_below(original))
    return inside_cell(cell, p - cell, margins_at(cell))


@wp.func
def _minimize_qef(work: _Work, vertex: int, start: wp.vec3):
    """Return the QEF's minimum closest to `start`, and whether the vertex's planes form a crease."""
    corner = int(work.outgoing[vertex])
    rhs = wp.vec3()
    matrix = wp.diag(wp.vec3(_DAMPING))
    while True:
        normal = work.normals[corner >> 2]
        rhs += normal * wp.dot(normal, work.points[corner >> 2] - start)
        matrix += wp.outer(normal, normal)
        corner = next_around_vertex(work.twins, corner)
        if corner == work.outgoing[vertex]:
            break
    # Each damped step goes nearly all the way where the planes are firm, and hardly moves where they are not.
    inverse = wp.inverse(matrix)
    move = wp.vec3()
    for _step in range(_QEF_STEPS):
        move = inverse * (rhs + move * _DAMPING)
    size = wp.trace(matrix)
    return start + move * (1.0 - _HELD_BACK), wp.ddot(matrix, matrix) < _CREASE_RATIO * size * size


@wp.func
def _plane_error(work: _Work, vertex: int, p: wp.vec3):
    """Return the largest distance from `p` to a plane of the vertex's quads."""
    corner, worst = int(work.outgoing[vertex]), float(0.0)
    while True:
        worst = larger(worst, wp.abs(wp.dot(work.normals[corner >> 2], work.points[corner >> 2] - p)))
        corner = next_around_vertex(work.twins, corner)
        if corner == work.outgoing[vertex]:
            break
    return worst


@wp.func
def _trusted_position(work: _Work, vertex: int, start: wp.vec3):
    """Return the QEF's minimum, or a point short of it where the planes disagree or form no crease."""
    p, is_bent = _minimize_qef(work, vertex, start)
    original = work.original[vertex]
    distance = wp.length(p - original)
    if distance > _MAX_MOVE * (1.0 - _ERROR_PENALTY * _plane_error(work, vertex, p)):
        return _within_cell(original + (p - original) * (_DOUBTFUL_MOVE / larger(distance, _DOUBTFUL_MOVE)), original)
    return wp.where(is_bent, p, original + (p - original) * (0.99 * _LONG_MOVE / larger(distance, 0.99 * _LONG_MOVE)))


@wp.kernel
def _place_vertices_kernel(
    first: int,
    work: _Work,
    listed: wp.array[int],
    iteration: int,
    positions: wp.array[wp.vec3],
    placed: wp.array[wp.vec3],
):
    """A thread owns a listed vertex's next position: by the QEF at first, then sliding, then retreating."""
    item = first + wp.tid()
    vertex = listed[item]
    p, original = wp.vec3(positions[vertex]), work.original[vertex]
    if iteration > _SLIDING_ROUNDS:
        placed[item] = wp.where(iteration < _SLIDING_ROUNDS + 3, p + (original - p) * _RETREAT, original)
        return
    corner = int(work.outgoing[vertex])
    middle = wp.vec3()
    valence = float(1e-9)
    while iteration > 0:
        middle += positions[work.corners[quad_step(corner, 1)]] - p
        valence += 1.0
        corner = next_around_vertex(work.twins, corner)
        if corner == work.outgoing[vertex]:
            break
    p = _trusted_position(work, vertex, p + middle * (_SLIDE / valence))
    # Between planes that are nearly parallel, a long move gains little and is likely to fold a quad.
    error = _plane_error(work, vertex, original)
    stays = (
        iteration == 0 and error < _SMALL_ERROR and (error < _MIN_GAIN * wp.length(p - original) or error < _TINY_ERROR)
    )
    placed[item] = wp.where(stays, original, p)


@wp.kernel
def _move_vertices_kernel(
    first: int, work: _Work, listed: wp.array[int], placed: wp.array[wp.vec3], positions: wp.array[wp.vec3]
):
    """A thread owns a listed vertex's position, and marks its quads for the fold check if it moves."""
    item = first + wp.tid()
    vertex = listed[item]
    corner = int(work.outgoing[vertex])
    move = wp.length(placed[item] - positions[vertex])
    positions[vertex] = placed[item]
    while move > 0.0:
        work.fold_checks[corner >> 2] = True
        corner = next_around_vertex(work.twins, corner)
        if corner == work.outgoing[vertex]:
            break


@wp.func
def _triangle(work: _Work, quad: int, diagonal: int, half: int):
    """Return triangle `half` of a quad that is split along `diagonal`, each 0 or 1."""
    start = quad * 4 + diagonal + 2 * half
    return wp.vec3i(work.corners[start], work.corners[quad_step(start, 1)], work.corners[quad_step(start, 2)])


@wp.func
def _farthest_move(work: _Work, positions: wp.array[wp.vec3], quad: int):
    square = float(0.0)
    for corner in range(4):
        vertex = work.corners[quad * 4 + corner]
        square = larger(square, wp.length_sq(positions[vertex] - work.original[vertex]))
    return wp.sqrt(square)


@wp.func
def _mark_vertices(work: _Work, quad: int):
    """Have a quad's vertices placed again in the next round."""
    for corner in range(4):
        work.to_place[work.corners[quad * 4 + corner]] = True


@wp.func
def _alignment(positions: wp.array[wp.vec3], face: wp.vec3i, normal: wp.vec3):
    """Return about the cosine between a triangle's normal and `normal`: less for a sliver, negative if folded."""
    a = positions[face[0]]
    u, v = positions[face[1]] - a, positions[face[2]] - a
    area = wp.cross(u, v)
    rounding = _ROUNDING * (wp.length(a) + 10.0) * (wp.length(u) + wp.length(v))
    return (wp.dot(area, normal) - rounding - _FOLD_COS * wp.length(area)) / (wp.length(area) + _SLIVER_AREA)


@wp.kernel
def _find_folds_kernel(first: int, work: _Work, listed: wp.array[int], positions: wp.array[wp.vec3]):
    """A thread owns a listed quad's choice of diagonal, and marks its vertices if both diagonals fold."""
    quad = listed[first + wp.tid()]
    scores = wp.vec2(1.0)
    move = _farthest_move(work, positions, quad)
    for corner in range(4):
        score = _alignment(positions, _triangle(work, quad, corner & 1, corner >> 1), work.normals[quad])
        scores[corner & 1] = smaller(scores[corner & 1], score)
    work.is_rotated[quad] = move > 0.0 and (scores[1] > scores[0] + _DIAGONAL_BIAS or scores[0] <= 0.0)
    work.collision_checks[quad] = move > 0.0
    if move > 0.0 and larger(scores[0], scores[1]) <= 0.0:
        _mark_vertices(work, quad)


@wp.func
def _box_mask(low: wp.vec3i, high: wp.vec3i):
    """Return the mask of a slab's samples from `low` to `high` in y and z, which may lie beyond it."""
    rows = (ALL << wp.uint64(8 * wp.max(low[1], 0))) & (ALL >> wp.uint64(8 * (7 - wp.min(high[1], 7))))
    return rows & (FIRST_Z * wp.uint64((255 << wp.max(low[2], 0)) & (255 >> (7 - wp.min(high[2], 7)))))


@wp.func
def _straddles(work: _Work, positions: wp.array[wp.vec3], face: wp.vec3i, quad: int):
    """Return whether a quad has corners on both sides of a triangle's plane."""
    origin = positions[face[0]]
    normal = wp.cross(positions[face[1]] - origin, positions[face[2]] - origin)
    low = float(0.0)
    high = float(0.0)
    for corner in range(4):
        vertex = work.corners[quad * 4 + corner]
        height = wp.where(vertex == face[1] or vertex == face[2], 0.0, wp.dot(positions[vertex] - origin, normal))
        low, high = smaller(low, height), larger(high, height)
    return low < 0.0 and high > 0.0


@wp.func
def _quads_collide(work: _Work, positions: wp.array[wp.vec3], quad: int, other: int):
    half = int(0)
    while half < 2:  # Not unrolled: each copy of the test is long.
        own = _triangle(work, quad, int(work.is_rotated[quad]), half)
        theirs = int(0)
        while theirs < 2 and _straddles(work, positions, own, other):
            face = _triangle(work, other, int(work.is_rotated[other]), theirs)
            if _straddles(work, positions, face, quad):
                if collide(positions, own, face):
                    return True
            theirs += 1
        half += 1
    return False


@wp.func
def _quad_box(work: _Work, positions: wp.array[wp.vec3], quad: int):
    low, high = box_of(positions, _triangle(work, quad, 0, 0))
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
    box_mask: wp.uint64,
):
    """Test a quad against those of the lattice edges in `slot` and `box_mask`, and mark any that collide."""
    edges = crossings.edges[slot] & box_mask
    while edges != NONE:
        other = crossing_index(crossings, slot, lowest_bit(edges))
        edges = edges & (edges - ONE)
        if wp.dot(work.normals[quad], work.normals[other]) < _SMOOTH_COS:
            other_low, other_high = _quad_box(work, positions, other)
            if boxes_meet(low, high, other_low, other_high):
                if _quads_collide(work, positions, quad, other):
                    _mark_vertices(work, quad)
                    _mark_vertices(work, other)


@wp.kernel
def _find_collisions_kernel(
    first: int,
    grid: Grid,  # That of `crossings`. Read from there, this kernel compiles to slower code.
    crossings: Crossings,
    work: _Work,
    listed: wp.array[int],
    positions: wp.array[wp.vec3],
):
    """A thread tests one listed quad against those around it, and only sets flags. The lattice is the index."""
    quad = listed[first + wp.tid()]
    low, high = _quad_box(work, positions, quad)
    near, far = wp.vec3i(), wp.vec3i()
    for axis in range(3):
        near[axis] = int(wp.floor(low[axis] - _SEARCH_BELOW))
        far[axis] = int(wp.floor(high[axis] + _SEARCH_ABOVE))
    # Most quads have moved a little, and have no lattice edge around them that runs against them.
    # Phase 0 looks for such an edge, and only then does phase 1 test triangles.
    facing = work.normals[quad]
    steepest = int(wp.argmax(wp.abs(facing)))
    against = wp.where(facing[steepest] > 0.0, ALL, NONE)
    home = home_at(grid, leaf_coords_of(near))
    is_crowded = _farthest_move(work, positions, quad) > _LONG_MOVE
    for half in range(2):
        is_crowded = (
            is_crowded
            or _alignment(positions, _triangle(work, quad, int(work.is_rotated[quad]), half), facing) < _TILTED
        )
    for phase in range(int(is_crowded), 2):
        if phase == 1 and not is_crowded:
            return
        for i in range(near[0] >> 3, (far[0] >> 3) + 1):
            for j in range(near[1] >> 3, (far[1] >> 3) + 1):
                for k in range(near[2] >> 3, (far[2] >> 3) + 1):
                    leaf = find_from(grid, home, wp.vec3i(i, j, k))
                    origin = wp.vec3i(i, j, k) * 8
                    box_mask = _box_mask(near - origin, far - origin)
                    start = wp.max(near[0] - origin[0], 0)
                    stop = wp.where(leaf < grid.count, wp.min(far[0] - origin[0], 7) + 1, 0)
                    for x in range(start, wp.where(phase == 0, stop, 0)):
                        edges = crossings.edges[edge_slot(leaf, x, steepest)] & box_mask
                        is_crowded = is_crowded or (edges & (grid.masks[leaf, x] ^ against)) != NONE
                    for slot in range(edge_slot(leaf, start, 0), edge_slot(leaf, stop * phase, 0)):
                        _test_edges(crossings, work, positions, quad, low, high, slot, box_mask)


def sharpen(crossings: Crossings, half_edges: HalfEdges, hermite: HermiteData) -> HalfEdges:
    """Return the mesh with sharpened positions. It takes over the other arrays of `half_edges`."""
    work = _Work()
    device = half_edges.corners.device
    quads = len(hermite.points)
    positions = wp.clone(half_edges.positions)
    work.corners = half_edges.corners
    work.twins = half_edges.twins
    work.outgoing = half_edges.outgoing
    work.original = half_edges.positions
    work.points = hermite.points
    work.normals = empty(quads, wp.vec3, device)
    work.is_rotated, work.fold_checks, work.collision_checks = (full(quads, 0, wp.bool, device) for _ in range(3))
    work.to_place = full(len(positions), 0, wp.bool, device)
    launch(_filter_normals_kernel, quads, hermite.normals, work, work.normals, cost=15)
    for iteration in count():
        if len(vertices := marked(work.to_place)) == 0:  # The costlier check waits until no quad is folded.
            listed = marked(work.collision_checks)
            launch(_find_collisions_kernel, len(listed), crossings.grid, crossings, work, listed, positions, cost=300)
            if len(vertices := marked(work.to_place)) == 0:
                break
        placed = empty(len(vertices), wp.vec3, device)
        launch(_place_vertices_kernel, len(vertices), work, vertices, iteration, positions, placed, cost=80)
        launch(_move_vertices_kernel, len(vertices), work, vertices, placed, positions, cost=15)
        listed = marked(work.fold_checks)
        launch(_find_folds_kernel, len(listed), work, listed, positions, cost=50)
    rotate_quads(half_edges, work.is_rotated)
    return replace(half_edges, positions=positions)
