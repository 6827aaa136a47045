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
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from ..distance.hermite import HermiteData
from ..grid.crossings import Crossings
from ..grid.grid import sample_below
from .tangles import (
    LAST_ATTEMPT,
    MOST_DENT,
    MovingMesh,
    bound_normals,
    convexity,
    find_collisions,
    find_folds,
    mark_vertices,
    rounding_at,
)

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
_DENT_OVERSHOOT = 1.3  # A dented corner is pushed this many times as far as makes it straight,
_DENT_CLEARANCE = 0.005  # and this much farther, in voxels.
_SLIDING_ROUNDS = 2
_SLIDE = 0.8  # Of the way to the one-ring's centroid, per round.
_RETREAT = 0.4  # Of the way back, per round after those.


@wp.kernel
def _filter_normals_kernel(first: int, given: wp.array[wp.vec3], mesh: MovingMesh, normals: wp.array[wp.vec3]):
    """A thread owns a quad's normal, and marks its vertices if the planes around it differ.

    A plane that no neighbour supports is noise, finer than the lattice, and takes the quad's own normal.
    """
    quad = first + wp.tid()
    normal = wp.vec3(given[quad])
    is_supported = bool(False)
    agreement = float(1.0)
    for side in range(4):
        other = mesh.twins[quad * 4 + side] >> 2
        cosine = wp.dot(normal, given[other])
        agreement = smaller(agreement, cosine)
        if not is_supported and cosine > _SUPPORT_COS:
            is_supported = wp.abs(wp.dot(mesh.points[other] - mesh.points[quad], normal + given[other])) < _SUPPORT_GAP
    if is_supported and agreement < _SMOOTH_COS:
        mark_vertices(mesh, quad)
    if not is_supported:
        normal = quad_normal(mesh.original, mesh.corners, quad)
        for corner in range(4):
            mesh.is_rough[mesh.corners[quad * 4 + corner]] = True
    normals[quad] = normal


@wp.func
def _within_cell(p: wp.vec3, original: wp.vec3):
    """Return `p` clamped to the cell that holds `original`."""
    cell = wp.vec3(sample_below(original))
    return inside_cell(cell, p - cell, margins_at(cell))


@wp.func
def _minimize_qef(mesh: MovingMesh, vertex: int, start: wp.vec3):
    """Return the QEF's minimum closest to `start`, and whether the planes form a crease. Store the vertex's axis."""
    corner = int(mesh.outgoing[vertex])
    rhs, total = wp.vec3(), wp.vec3()
    matrix = wp.diag(wp.vec3(_DAMPING))
    while True:
        normal = mesh.normals[corner >> 2]
        rhs += normal * wp.dot(normal, mesh.points[corner >> 2] - start)
        total += normal
        matrix += wp.outer(normal, normal)
        corner = next_around_vertex(mesh.twins, corner)
        if corner == mesh.outgoing[vertex]:
            break
    # Each damped step goes nearly all the way where the planes are firm, and hardly moves where they are not.
    inverse = wp.inverse(matrix)
    mesh.axes[vertex] = wp.normalize(inverse * total)  # As near as can be to one angle with every normal.
    move = wp.vec3()
    for _step in range(_QEF_STEPS):
        move = inverse * (rhs + move * _DAMPING)
    size = wp.trace(matrix)
    return start + move * (1.0 - _HELD_BACK), wp.ddot(matrix, matrix) < _CREASE_RATIO * size * size


@wp.func
def _plane_error(mesh: MovingMesh, vertex: int, p: wp.vec3):
    """Return the largest distance from `p` to a plane of the vertex's quads."""
    corner, worst = int(mesh.outgoing[vertex]), float(0.0)
    while True:
        worst = larger(worst, wp.abs(wp.dot(mesh.normals[corner >> 2], mesh.points[corner >> 2] - p)))
        corner = next_around_vertex(mesh.twins, corner)
        if corner == mesh.outgoing[vertex]:
            break
    return worst


@wp.func
def _trusted_position(mesh: MovingMesh, vertex: int, start: wp.vec3):
    """Return the QEF's minimum, or a point short of it where the planes disagree or form no crease."""
    p, is_bent = _minimize_qef(mesh, vertex, start)
    original = mesh.original[vertex]
    distance = wp.length(p - original)
    if distance > _MAX_MOVE * (1.0 - _ERROR_PENALTY * _plane_error(mesh, vertex, p)):
        return _within_cell(original + (p - original) * (_DOUBTFUL_MOVE / larger(distance, _DOUBTFUL_MOVE)), original)
    return wp.where(is_bent, p, original + (p - original) * (0.99 * _LONG_MOVE / larger(distance, 0.99 * _LONG_MOVE)))


@wp.func
def _first_position(mesh: MovingMesh, vertex: int):
    original = mesh.original[vertex]
    p = _trusted_position(mesh, vertex, original)
    # Between planes that are nearly parallel, a long move gains little and is likely to fold a quad.
    error = _plane_error(mesh, vertex, original)
    stays = error < _SMALL_ERROR and (error < _MIN_GAIN * wp.length(p - original) or error < _TINY_ERROR)
    return wp.where(stays, original, p)


@wp.func
def _untangled_position(mesh: MovingMesh, positions: wp.array[wp.vec3], vertex: int, may_slide: bool):
    """Return a position without dents or, beside a tangled quad, one that has slid on the planes or retreated."""
    p = wp.vec3(positions[vertex])
    corner = int(mesh.outgoing[vertex])
    middle, push = wp.vec3(), wp.vec3()
    valence = float(0.0)
    is_tangled = bool(False)
    while True:
        after = positions[mesh.corners[quad_step(corner, 1)]] - p
        before = positions[mesh.corners[quad_step(corner, 3)]] - p
        normal = mesh.normals[corner >> 2]
        spare = convexity(wp.cross(after, before), normal, rounding_at(p))
        if spare <= 0.0 and mesh.is_dented[corner >> 2]:
            outward = wp.cross(after - before, normal)
            depth = smaller(-spare / (wp.length(outward) + 1e-9), MOST_DENT)
            push += wp.normalize(outward) * (_DENT_OVERSHOOT * depth + _DENT_CLEARANCE)
        middle += after
        valence += 1.0
        is_tangled = is_tangled or mesh.is_tangled[corner >> 2]
        corner = next_around_vertex(mesh.twins, corner)
        if corner == mesh.outgoing[vertex]:
            break
    if not is_tangled:
        return p + push
    if may_slide:
        return _trusted_position(mesh, vertex, p + middle * (_SLIDE / valence))
    return p + (mesh.original[vertex] - p) * _RETREAT


@wp.kernel
def _place_vertices_kernel(
    first: int,
    mesh: MovingMesh,
    listed: wp.array[int],
    number: int,
    positions: wp.array[wp.vec3],
    placed: wp.array[wp.vec3],
):
    """A thread owns a listed vertex's axis and next position: by the QEF in round 0, and then to untangle."""
    item = first + wp.tid()
    vertex = listed[item]
    attempt = wp.max(int(mesh.attempts[vertex]), wp.min(number, 1))
    if int(mesh.attempts[vertex]) == 0:
        mesh.axes[vertex] = mesh.normals[mesh.outgoing[vertex] >> 2]
    mesh.attempts[vertex] = wp.uint8(wp.min(attempt, LAST_ATTEMPT) + 1)
    if number == 0:
        placed[item] = _first_position(mesh, vertex)
    elif attempt < LAST_ATTEMPT:
        placed[item] = _untangled_position(mesh, positions, vertex, number <= _SLIDING_ROUNDS)
    else:
        placed[item] = mesh.original[vertex]


@wp.kernel
def _move_vertices_kernel(
    first: int, mesh: MovingMesh, listed: wp.array[int], placed: wp.array[wp.vec3], positions: wp.array[wp.vec3]
):
    """A thread owns a listed vertex's position, and marks its quads for the fold check."""
    item = first + wp.tid()
    vertex = listed[item]
    if int(mesh.attempts[vertex]) == 1 and placed[item] == positions[vertex]:
        return
    corner = int(mesh.outgoing[vertex])
    positions[vertex] = placed[item]
    while True:
        mesh.fold_checks[corner >> 2] = True
        corner = next_around_vertex(mesh.twins, corner)
        if corner == mesh.outgoing[vertex]:
            break


def sharpen(crossings: Crossings, half_edges: HalfEdges, hermite: HermiteData) -> HalfEdges:
    """Return the mesh with sharpened positions. It takes over the other arrays of `half_edges`."""
    device = half_edges.corners.device
    quads = len(hermite.points)
    positions = wp.clone(half_edges.positions)
    mesh = MovingMesh()
    mesh.corners = half_edges.corners
    mesh.twins = half_edges.twins
    mesh.outgoing = half_edges.outgoing
    mesh.original = half_edges.positions
    mesh.points = hermite.points
    mesh.normals = empty(quads, wp.vec3, device)
    mesh.attempts = full(len(positions), 0, wp.uint8, device)
    mesh.axes = empty(len(positions), wp.vec3, device)
    mesh.irregular = full(quads, 0, wp.uint8, device)
    mesh.is_dented, mesh.is_rotated, mesh.is_tangled, mesh.fold_checks, mesh.collision_checks = (
        full(quads, 0, wp.bool, device) for _ in range(5)
    )
    mesh.is_rough, mesh.to_place = (full(len(positions), 0, wp.bool, device) for _ in range(2))
    launch(_filter_normals_kernel, quads, hermite.normals, mesh, mesh.normals, cost=15)
    mesh.normal_boxes = bound_normals(crossings, mesh.normals)
    for number in count():
        if number > _SLIDING_ROUNDS + 1 or len(vertices := marked(mesh.to_place)) == 0:  # Most folds are undone first.
            find_collisions(crossings, mesh, marked(mesh.collision_checks), positions)
            if len(vertices := marked(mesh.to_place)) == 0:
                break
        placed = empty(len(vertices), wp.vec3, device)
        launch(_place_vertices_kernel, len(vertices), mesh, vertices, number, positions, placed, cost=80)
        launch(_move_vertices_kernel, len(vertices), mesh, vertices, placed, positions, cost=15)
        find_folds(mesh, marked(mesh.fold_checks), positions)
    rotate_quads(half_edges, mesh.is_rotated)
    return replace(half_edges, positions=positions)
