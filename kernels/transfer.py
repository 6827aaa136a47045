"""Read values that a mesh has at its vertices, at the nearest point of its surface."""

import numpy as np
import warp as wp

from .arrays import empty, upload
from .launch import OPTIONS, launch
from .zones import quickest_tree

wp.set_module_options(OPTIONS)


@wp.kernel
def _transfer_kernel(
    first: int, mesh: wp.uint64, values: wp.array[float], points: wp.array[wp.vec3], found: wp.array[float]
):
    item = first + wp.tid()
    nearest = wp.mesh_query_point_no_sign(mesh, points[item], 1e15)
    found[item] = 0.0
    if nearest.result:
        shares = wp.vec3(nearest.u, nearest.v, 1.0 - nearest.u - nearest.v)
        for corner in range(3):
            found[item] = found[item] + shares[corner] * values[wp.mesh_get_index(mesh, nearest.face * 3 + corner)]


def transfer(vertices: np.ndarray, faces: np.ndarray, values: np.ndarray, points: wp.array) -> wp.array:
    """Interpolate `values` at the point of the triangles that is nearest to each of `points`."""
    device = points.device
    corners = upload(faces.ravel(), wp.int32, device)
    mesh = wp.Mesh(upload(vertices, wp.vec3, device), corners, bvh_constructor=quickest_tree(device))
    found = empty(len(points), wp.float32, device)
    launch(_transfer_kernel, len(points), mesh.id, upload(values, wp.float32, device), points, found, cost=1500)
    return found
