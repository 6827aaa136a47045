"""Closest-point queries on any triangle mesh, through Warp's BVH, for points that have no provenance."""

import numpy as np
import warp as wp

from ..core.arrays import empty, upload
from ..core.launch import OPTIONS, launch
from ..spatial.boxes import bvh_constructor
from .surface_points import SourceTriangles, interpolate, project_points

wp.set_module_options(OPTIONS)

_UNLIMITED = 1e15  # A search radius, in voxels.


@wp.kernel
def _closest_triangles_kernel(first: int, mesh: wp.uint64, points: wp.array[wp.vec3], found: wp.array[int]):
    """A thread owns a query point."""
    item = first + wp.tid()
    found[item] = wp.mesh_query_point_no_sign(mesh, points[item], _UNLIMITED).face


def closest_triangles(vertices: np.ndarray, faces: np.ndarray, points: wp.array) -> wp.array:
    """Return the index of the triangle that is closest to each of `points`."""
    device = points.device
    corners = upload(faces.ravel(), wp.int32, device)
    mesh = wp.Mesh(upload(vertices, wp.vec3, device), corners, bvh_constructor=bvh_constructor(device))
    found = empty(len(points), wp.int32, device)
    launch(_closest_triangles_kernel, len(points), mesh.id, points, found, cost=1500)
    return found


def interpolate_at_closest(vertices: np.ndarray, faces: np.ndarray, values: np.ndarray, points: wp.array) -> wp.array:
    """Return `values`, one float per vertex, interpolated at the surface point closest to each of `points`."""
    source = SourceTriangles()
    device = points.device
    source.positions = upload(vertices, wp.vec3, device)
    source.faces = upload(faces, wp.vec3i, device)
    surface_points = project_points(source, closest_triangles(vertices, faces, points), points)
    every = upload(np.arange(len(points)), wp.int32, device)
    return interpolate(surface_points, every, source.faces, upload(values, wp.float32, device))
