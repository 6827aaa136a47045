"""Angle-weighted pseudonormals, which tell the front of a mesh from its back also at an edge or a vertex."""

import numpy as np
import warp as wp

from ..core.arrays import upload
from ..core.launch import OPTIONS, run_on_host
from ..core.minmax import larger
from ..mesh.connectivity import OPEN, find_twins, half_edge_vertices

wp.set_module_options(OPTIONS)

_LEAST_SUM = 0.1  # Of normals. A shorter sum is that of faces that lie back to back.


@wp.struct
class OrientedMesh:
    """A *border* is an edge without just one neighbor that is wound alike."""

    positions: wp.array[wp.vec3d]
    faces: wp.array[wp.vec3i]
    twins: wp.array[int]  # Negative on a border.
    vertex_normals: wp.array[wp.vec3]  # Zero on a border.


@wp.kernel
def _sum_normals_kernel(positions: wp.array[wp.vec3d], faces: wp.array[wp.vec3i], normals: wp.array[wp.vec3]):
    """One thread adds each face's normal to its vertices, weighted about as the angle there."""
    for item in range(faces.shape[0]):
        face = faces[item]
        a = wp.normalize(wp.vec3(positions[face[1]] - positions[face[0]]))
        b = wp.normalize(wp.vec3(positions[face[2]] - positions[face[1]]))
        c = wp.normalize(wp.vec3(positions[face[0]] - positions[face[2]]))
        normal = wp.normalize(wp.cross(a, b))
        normals[face[0]] = normals[face[0]] + normal * wp.length(a + c)
        normals[face[1]] = normals[face[1]] + normal * wp.length(b + a)
        normals[face[2]] = normals[face[2]] + normal * wp.length(c + b)


@wp.func
def _share_of_edge(a: wp.vec3, b: wp.vec3):
    """Return how far along an edge it is closest to the origin."""
    return wp.clamp(wp.dot(a, a - b) / larger(wp.length_sq(b - a), 1e-12), 0.0, 1.0)


@wp.func
def triangle_normal(positions: wp.array[wp.vec3d], face: wp.vec3i):
    a = positions[face[0]]
    return wp.vec3(wp.normalize(wp.cross(positions[face[1]] - a, positions[face[2]] - a)))


@wp.func
def closest_with_normals(mesh: OrientedMesh, triangle: int, point: wp.vec3):
    """Return a triangle's closest point, its normal, and the pseudonormal there, which is zero on a border."""
    face, at = mesh.faces[triangle], wp.vec3d(point)
    normal = triangle_normal(mesh.positions, face)
    foot, pseudonormal, is_over = wp.vec3(1e15), wp.vec3(), bool(True)
    for side in range(int(3)):
        start, end = face[side], face[(side + 1) % 3]
        a, b = wp.vec3(mesh.positions[start] - at), wp.vec3(mesh.positions[end] - at)
        is_over = is_over and wp.dot(wp.cross(a, b), normal) > 0.0
        share, twin = _share_of_edge(a, b), mesh.twins[3 * triangle + side]
        if wp.length_sq(wp.lerp(a, b, share)) < wp.length_sq(foot):
            foot = wp.lerp(a, b, share)
            pseudonormal = wp.vec3()
            if share == 0.0 or share == 1.0:
                pseudonormal = mesh.vertex_normals[wp.where(share == 0.0, start, end)]
            elif twin >= 0:
                pseudonormal = normal + triangle_normal(mesh.positions, mesh.faces[twin // 3])
    if is_over:
        return point + normal * wp.dot(foot, normal), normal, normal
    return point + foot, normal, wp.where(wp.length(pseudonormal) > _LEAST_SUM, pseudonormal, wp.vec3())


def summed_normals(positions: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return float32 pseudonormals of the vertices, which are not of unit length."""
    normals = np.zeros((len(positions), 3), np.float32)
    run_on_host(_sum_normals_kernel, positions, faces, normals)
    return normals


def oriented_mesh(positions: np.ndarray, faces: np.ndarray, device: wp.Device) -> OrientedMesh:
    """Put welded triangles on a device, with what their pseudonormals take."""
    twins, starts, normals = find_twins(faces).ravel(), faces.ravel(), summed_normals(positions, faces)
    twins = np.where(starts.take(twins, mode="clip") == starts, OPEN, twins)
    borders = np.flatnonzero(twins < 0)
    normals[starts[borders]] = normals[half_edge_vertices(faces, borders)] = 0
    mesh = OrientedMesh()
    mesh.positions, mesh.faces = upload(positions, wp.vec3d, device), upload(faces, wp.vec3i, device)
    mesh.twins, mesh.vertex_normals = upload(twins, wp.int32, device), upload(normals, wp.vec3, device)
    return mesh
