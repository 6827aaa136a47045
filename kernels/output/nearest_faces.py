"""Find the nearest point of any triangles, and read the values that they have there."""

import numpy as np
import warp as wp

from ..core.arrays import empty, upload
from ..core.launch import OPTIONS, launch
from ..spatial.boxes import tree_builder
from .attributes import Source, anchor_points, interpolate

wp.set_module_options(OPTIONS)


@wp.kernel
def _nearest_faces_kernel(first: int, mesh: wp.uint64, points: wp.array[wp.vec3], found: wp.array[int]):
    item = first + wp.tid()
    found[item] = wp.mesh_query_point_no_sign(mesh, points[item], 1e15).face


def nearest_faces(vertices: np.ndarray, faces: np.ndarray, points: wp.array) -> wp.array:
    device = points.device
    corners = upload(faces.ravel(), wp.int32, device)
    mesh = wp.Mesh(upload(vertices, wp.vec3, device), corners, bvh_constructor=tree_builder(device))
    found = empty(len(points), wp.int32, device)
    launch(_nearest_faces_kernel, len(points), mesh.id, points, found, cost=1500)
    return found


def transfer(vertices: np.ndarray, faces: np.ndarray, values: np.ndarray, points: wp.array) -> wp.array:
    """Interpolate `values`, one for each vertex, at the point of the triangles that is nearest to each of `points`."""
    source, device = Source(), points.device
    source.positions, source.faces = upload(vertices, wp.vec3, device), upload(faces, wp.vec3i, device)
    anchors = anchor_points(source, nearest_faces(vertices, faces, points), points)
    every = upload(np.arange(len(points)), wp.int32, device)
    return interpolate(anchors, every, source.faces, upload(values, wp.float32, device))
