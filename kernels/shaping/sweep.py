"""The prisms between a plane and the triangles of a mesh that face the other way. They make up the solid's sweep.

Triangle `t` is the half of quad `t >> 1` that has the half-edges `2t` and `2t + 1`. Neighbouring prisms share no
wall, so walls stand only along silhouettes. Prisms may overlap, which the nonzero winding rule takes as their union.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ..contour.half_edges import HalfEdges, quad_step
from ..core.arrays import collect, empty, read_back
from ..core.launch import OPTIONS, launch
from ..spatial.fixed_point import to_fixed

wp.set_module_options(OPTIONS)

_LEAST_FACING = 5e-4  # A cosine. Rounding alone must not give each triangle of an upright wall a prism.
_SINKING = 0.3  # Voxels by which prisms start within the solid, so that a union with it keeps its own crossings.
_QUADS_PER_THREAD = 64


@dataclass(frozen=True)
class Shadow:
    """The triangles that face against a direction. A *depth* is a position along that, in voxels."""

    is_facing: wp.array  # [triangle]
    farthest: float  # The largest depth of the solid.
    area: float  # Of the facing triangles, seen along the direction.
    walls: float  # The number of edges on silhouettes.
    wall_heights: float  # The sum of their distances from the farthest depth.


@wp.func
def _vertex(corners: wp.array[int], triangle: int, place: int):
    return corners[quad_step(2 * triangle, place % 3)]


@wp.func
def _has_wall(twins: wp.array[int], is_facing: wp.array[bool], triangle: int, side: int):
    """Return whether the edge that leaves a facing triangle's corner `side` lies on a silhouette."""
    return not is_facing[wp.where(side == 2, triangle ^ 1, twins[2 * triangle + (side & 1)] >> 1)]


@wp.func
def _normal(positions: wp.array[wp.vec3], corners: wp.array[int], triangle: int):
    """Return a triangle's normal, as long as twice its area."""
    a = positions[_vertex(corners, triangle, 0)]
    return wp.cross(positions[_vertex(corners, triangle, 1)] - a, positions[_vertex(corners, triangle, 2)] - a)


@wp.kernel
def _facing_kernel(
    first: int, positions: wp.array[wp.vec3], corners: wp.array[int], direction: wp.vec3, is_facing: wp.array[bool]
):
    """A thread owns a triangle."""
    triangle = first + wp.tid()
    normal = _normal(positions, corners, triangle)
    is_facing[triangle] = -wp.dot(normal, direction) > _LEAST_FACING * wp.length(normal)


@wp.kernel
def _measure_shadow_kernel(
    first: int,
    positions: wp.array[wp.vec3],
    corners: wp.array[int],
    twins: wp.array[int],
    crossings: wp.array[wp.vec3],
    direction: wp.vec3,
    is_facing: wp.array[bool],
    sums: wp.array[wp.vec4],
):
    """A thread owns the farthest depth, the facing area, the walls and the sum of their depths, for a run of quads."""
    run = first + wp.tid()
    farthest, area, walls, depths = float(-1e30), float(0.0), float(0.0), float(0.0)
    for triangle in range(2 * run * _QUADS_PER_THREAD, wp.min(2 * (run + 1) * _QUADS_PER_THREAD, is_facing.shape[0])):
        farthest = wp.max(farthest, wp.dot(crossings[triangle >> 1], direction))
        if is_facing[triangle]:
            area -= 0.5 * wp.dot(_normal(positions, corners, triangle), direction)
        for side in range(3):
            depth = wp.dot(positions[_vertex(corners, triangle, side)], direction)
            farthest = wp.max(farthest, depth)
            if is_facing[triangle] and _has_wall(twins, is_facing, triangle, side):
                walls += 1.0
                depths += depth
    sums[run] = wp.vec4(farthest, area, walls, depths)


@wp.kernel
def _project_kernel(
    first: int, positions: wp.array[wp.vec3], direction: wp.vec3, plane: float, points: wp.array[wp.vec3i]
):
    """A thread owns the two ends of a vertex's way to the plane, which are points `2v` and `2v + 1`."""
    vertex = first + wp.tid()
    p = positions[vertex]
    height = plane - wp.dot(p, direction)
    points[2 * vertex] = to_fixed(p + direction * wp.min(_SINKING, height))
    points[2 * vertex + 1] = to_fixed(p + direction * height)


@wp.kernel
def _prisms_kernel(
    first: int,
    corners: wp.array[int],
    twins: wp.array[int],
    is_facing: wp.array[bool],
    starts: wp.array[int],
    faces: wp.array[wp.vec3i],
):
    """A thread owns the prisms of a run of quads. For `collect`, it lists their outward faces."""
    run = first + wp.tid()
    slot = int(starts[run])
    is_writing = faces.shape[0] > 0
    for triangle in range(2 * run * _QUADS_PER_THREAD, wp.min(2 * (run + 1) * _QUADS_PER_THREAD, is_facing.shape[0])):
        if not is_facing[triangle]:
            continue
        top = wp.vec3i(_vertex(corners, triangle, 0), _vertex(corners, triangle, 1), _vertex(corners, triangle, 2)) * 2
        if is_writing:
            faces[slot] = top
            faces[slot + 1] = wp.vec3i(top[0], top[2], top[1]) + wp.vec3i(1)
        slot += 2
        for side in range(3):
            if _has_wall(twins, is_facing, triangle, side):
                a, b = top[(side + 1) % 3], top[side]
                if is_writing:
                    faces[slot] = wp.vec3i(a, b, b + 1)
                    faces[slot + 1] = wp.vec3i(a, b + 1, a + 1)
                slot += 2
    if not is_writing:
        starts[run] = slot


def _runs(mesh: HalfEdges) -> int:
    return -(-len(mesh.corners) // (4 * _QUADS_PER_THREAD))


def cast_shadow(mesh: HalfEdges, crossings: wp.array, direction: np.ndarray) -> Shadow:
    """Find and measure the triangles that face against a unit `direction`. `crossings` has a point for each quad."""
    device, along = crossings.device, wp.vec3(*direction)
    is_facing, sums = empty(2 * len(crossings), wp.bool, device), empty(_runs(mesh), wp.vec4, device)
    launch(_facing_kernel, len(is_facing), mesh.positions, mesh.corners, along, is_facing, cost=5)
    arrays = mesh.positions, mesh.corners, mesh.twins, crossings
    launch(_measure_shadow_kernel, len(sums), *arrays, along, is_facing, sums, cost=15 * _QUADS_PER_THREAD)
    found = read_back(sums)
    farthest, (area, walls, depths) = float(found[:, 0].max()), found[:, 1:].sum(axis=0, dtype=float).tolist()
    return Shadow(is_facing, farthest, area, walls, walls * farthest - depths)


def project_ends(mesh: HalfEdges, direction: np.ndarray, plane: float) -> wp.array:
    """Return, in fixed point, the ends of prisms that reach from each vertex to depth `plane`."""
    points = empty(2 * len(mesh.positions), wp.vec3i, mesh.positions.device)
    launch(_project_kernel, len(mesh.positions), mesh.positions, wp.vec3(*direction), plane, points, cost=4)
    return points


def prism_faces(mesh: HalfEdges, is_facing: wp.array) -> wp.array:
    """Return the closed triangles of a prism for each chosen triangle, from points `2v` back to points `2v + 1`."""
    arrays, cost = (mesh.corners, mesh.twins, is_facing), 10 * _QUADS_PER_THREAD
    return collect(_prisms_kernel, _runs(mesh), *arrays, dtypes=(wp.vec3i,), device=is_facing.device, cost=cost)[0]
