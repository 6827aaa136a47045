"""Measure the wall behind each vertex, by a ray against its normal.

On a crease the normal leads through the wall at a slant, so each face there sends a ray of its own. Where another
wall branches off, as the floor of a hollow does, the ray runs along that one, so slanted rays look past it.
"""

import numpy as np
import warp as wp

from ..core.launch import OPTIONS, launch_on_host
from ..shaping.directions import tangents, turned
from ..shaping.pseudonormals import summed_normals
from .queries import EXTENT, Searchable, face_normal, nearest_point, ray_exit

wp.set_module_options(OPTIONS)

_ACROSS = 4.0 * EXTENT  # Longer than any ray within the mesh.
_CREASE_COS = 0.97  # A face whose normal agrees less with that of a vertex meets a crease there.
_PARALLEL_COS = 0.85  # A face's own ray counts only if it finds the other side of a wall, and not of an edge.
_INSET = wp.constant(wp.float64(EXTENT / 200))  # Of that ray from the vertex, to clear the face around the crease.
_BRANCH = 2.0  # A ray runs along a branch if it is so many times as long as the wall beside that is thick.
_SLANT_COS, _SLANT_SIN = 0.57, 0.8216  # 55 degrees, to get past a branch that is as thick as the wall.
_SLANTS = 8  # Around the normal.
_BRANCH_COS = 0.95  # Such a ray counts only if the face that it finds is as nearly parallel as this.


@wp.func
def _beside_branch(mesh: Searchable, start: wp.vec3d, normal: wp.vec3, depth: float):
    """Return the thickness of the wall that a ray of `depth` has left along a branch, or else `depth`."""
    clear = 0.5 * depth / _BRANCH
    clearance, _nearest = nearest_point(mesh, wp.vec3(start) - normal * (0.5 * depth), clear)
    if clearance > 0.99 * clear:
        return depth
    u, v = tangents(normal)
    least, reach = float(depth), float(depth / _BRANCH / _SLANT_COS)
    for step in range(int(_SLANTS)):
        direction = turned(u, v, step, _SLANTS) * _SLANT_SIN - normal * _SLANT_COS
        length, far = ray_exit(mesh, start, direction, reach)
        if far >= 0:
            far_normal = face_normal(mesh, far)
            if -wp.dot(far_normal, normal) > _BRANCH_COS:
                least = wp.min(least, length * wp.dot(direction, far_normal))
    return least


@wp.kernel
def _vertex_rays_kernel(first: int, mesh: Searchable, normals: wp.array[wp.vec3], depths: wp.array[float]):
    """A thread owns a vertex."""
    vertex = first + wp.tid()
    normal = wp.normalize(normals[vertex])
    normals[vertex] = normal
    depths[vertex] = wp.inf
    if wp.length_sq(normal) > 0.0:
        depth, far = ray_exit(mesh, mesh.positions[vertex], -normal, _ACROSS)
        if far >= 0:
            depths[vertex] = _beside_branch(mesh, mesh.positions[vertex], normal, depth)


@wp.kernel
def _crease_rays_kernel(
    first: int, mesh: Searchable, normals: wp.array[wp.vec3], depths: wp.array[float], lesser: wp.array2d[float]
):
    """A thread owns a face, and notes at each corner a wall that is thinner than its vertex found."""
    item = first + wp.tid()
    face, normal = mesh.faces[item], face_normal(mesh, item)
    center = (mesh.positions[face[0]] + mesh.positions[face[1]] + mesh.positions[face[2]]) / wp.float64(3)
    for corner in range(int(3)):
        vertex = face[corner]
        if wp.dot(normal, normals[vertex]) < _CREASE_COS and wp.length_sq(normal) > 0.0:
            inward = center - mesh.positions[vertex]
            start = mesh.positions[vertex] + inward * wp.min(_INSET / wp.length(inward), wp.float64(1))
            depth, far = ray_exit(mesh, start, -normal, wp.min(depths[vertex], _ACROSS))
            if far >= 0:
                if -wp.dot(face_normal(mesh, far), normal) > _PARALLEL_COS:
                    lesser[item, corner] = depth


def vertex_thickness(mesh: Searchable, positions: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the thickness at each vertex, which is infinite where no surface lies behind it."""
    count = len(positions)
    normals, depths = summed_normals(positions, faces), np.empty(count, np.float32)
    launch_on_host(_vertex_rays_kernel, count, mesh, normals, depths, work=1500 * count)
    lesser = np.zeros(faces.shape, np.float32)
    launch_on_host(_crease_rays_kernel, len(faces), mesh, normals, depths, lesser, work=200 * len(faces))
    corners = np.flatnonzero(lesser)
    np.minimum.at(depths, faces.take(corners), lesser.take(corners))
    return depths
