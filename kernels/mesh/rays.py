"""Pick points that stand for a part, and count the crossings of rays from them with other parts."""

import numpy as np
import warp as wp

from ..core.arrays import collect, read_back, upload
from ..core.launch import EXACT_OPTIONS, run_on_host

wp.set_module_options(EXACT_OPTIONS)


@wp.kernel
def _farthest_vertices_kernel(
    positions: wp.array[wp.vec3d],
    vertices: wp.array[int],
    parts: wp.array[int],
    directions: wp.array[wp.vec3d],
    reaches: wp.array2d[wp.float64],
    farthest: wp.array2d[int],
):
    for item in range(vertices.shape[0]):
        for direction in range(directions.shape[0]):
            reach = wp.dot(positions[vertices[item]], directions[direction])
            if reach > reaches[parts[item], direction]:
                reaches[parts[item], direction] = reach
                farthest[parts[item], direction] = vertices[item]


@wp.func
def _turning(a: wp.vec3d, b: wp.vec3d):
    return a[0] * b[1] - a[1] * b[0]


@wp.kernel
def _cross_rays_kernel(
    first: int,
    positions: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    face_parts: wp.array[int],
    probes: wp.array[wp.vec3d],
    per_part: int,
    tree: wp.uint64,
    starts: wp.array[int],
    crossings: wp.array[wp.vec3i],
):
    face = first + wp.tid()
    slot = starts[face]
    if crossings.shape[0] > 0 and slot == starts[face + 1]:
        return
    a, b, c = positions[faces[face][0]], positions[faces[face][1]], positions[faces[face][2]]
    low, high = wp.vec3(wp.min(a, wp.min(b, c))), wp.vec3(wp.max(a, wp.max(b, c)))
    query = wp.bvh_query_aabb(tree, wp.vec3(low[0], low[1], -1e30), high)
    probe = int(0)
    while wp.bvh_query_next(query, probe):
        p, q, r = a - probes[probe], b - probes[probe], c - probes[probe]
        weights = wp.vec3d(_turning(q, r), _turning(r, p), _turning(p, q))
        facing = int(wp.min(weights) > wp.float64(0.0)) - int(wp.max(weights) < wp.float64(0.0))
        is_above = wp.dot(weights, wp.vec3d(p[2], q[2], r[2])) * wp.float64(facing) > wp.float64(0.0)
        if is_above and probe // per_part != face_parts[face]:
            if crossings.shape[0] > 0:
                crossings[slot] = wp.vec3i(probe, face_parts[face], facing)
            slot += 1
    if crossings.shape[0] == 0:
        starts[face] = slot


def farthest_vertices(
    positions: np.ndarray, faces: np.ndarray, parts: np.ndarray, count: int, directions: np.ndarray
) -> np.ndarray:
    """Give [part, direction], the vertex of the part that lies farthest that way."""
    farthest = np.zeros((count, len(directions)), np.int32)
    reaches = np.full(farthest.shape, -np.inf)
    run_on_host(_farthest_vertices_kernel, positions, faces.ravel(), np.repeat(parts, 3), directions, reaches, farthest)
    return farthest


def cross_rays(positions: np.ndarray, faces: np.ndarray, parts: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """List (probe, part, sign) for each face of another part that lies above one of `probes`, [part, n, 3].

    Ties are not broken, so the probes must be in general position.
    """
    points = probes.reshape(-1, 3)
    boxes = upload(points, wp.vec3)
    tree = wp.Bvh(boxes, boxes, constructor="median")
    mesh = upload(positions, wp.vec3d), upload(faces, wp.vec3i), upload(parts, wp.int32)
    (crossings,) = collect(
        _cross_rays_kernel,
        len(faces),
        *mesh,
        upload(points, wp.vec3d),
        probes.shape[1],
        tree.id,
        dtypes=(wp.vec3i,),
        device=boxes.device,
        cost=60,
    )
    return read_back(crossings)
