"""Test which parts contain which, by the signed hits of rays along +z from a few probe points on each."""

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
    """One thread tries every vertex in every direction."""
    for item in range(vertices.shape[0]):
        for direction in range(directions.shape[0]):
            reach = wp.dot(positions[vertices[item]], directions[direction])
            if reach > reaches[parts[item], direction]:
                reaches[parts[item], direction] = reach
                farthest[parts[item], direction] = vertices[item]


@wp.func
def _cross_2d(a: wp.vec3d, b: wp.vec3d):
    return a[0] * b[1] - a[1] * b[0]


@wp.kernel
def _cast_upward_kernel(
    first: int,
    positions: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    face_parts: wp.array[int],
    probes: wp.array[wp.vec3d],
    per_part: int,
    bvh: wp.uint64,
    starts: wp.array[int],
    hits: wp.array[wp.vec3i],
):
    """A thread owns a face, and lists the probes below it for `collect`. The BVH is over the probes."""
    face = first + wp.tid()
    slot = starts[face]
    if hits.shape[0] > 0 and slot == starts[face + 1]:
        return
    a, b, c = positions[faces[face][0]], positions[faces[face][1]], positions[faces[face][2]]
    low, high = wp.vec3(wp.min(a, wp.min(b, c))), wp.vec3(wp.max(a, wp.max(b, c)))
    query = wp.bvh_query_aabb(bvh, wp.vec3(low[0], low[1], -1e30), high)
    probe = int(0)
    while wp.bvh_query_next(query, probe):
        p, q, r = a - probes[probe], b - probes[probe], c - probes[probe]
        weights = wp.vec3d(_cross_2d(q, r), _cross_2d(r, p), _cross_2d(p, q))
        facing = int(wp.min(weights) > wp.float64(0.0)) - int(wp.max(weights) < wp.float64(0.0))
        is_above = wp.dot(weights, wp.vec3d(p[2], q[2], r[2])) * wp.float64(facing) > wp.float64(0.0)
        if is_above and probe // per_part != face_parts[face]:
            if hits.shape[0] > 0:
                hits[slot] = wp.vec3i(probe, face_parts[face], facing)
            slot += 1
    if hits.shape[0] == 0:
        starts[face] = slot


def farthest_vertices(
    positions: np.ndarray, faces: np.ndarray, parts: np.ndarray, count: int, directions: np.ndarray
) -> np.ndarray:
    """Return (count, directions): the vertex of each part that lies farthest in each direction."""
    farthest = np.zeros((count, len(directions)), np.int32)
    reaches = np.full(farthest.shape, -np.inf)
    run_on_host(_farthest_vertices_kernel, positions, faces.ravel(), np.repeat(parts, 3), directions, reaches, farthest)
    return farthest


def cast_upward(positions: np.ndarray, faces: np.ndarray, parts: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Return a row (probe, part, sign of the normal's z) for each face above a probe of another part.

    `probes` is (parts, n, 3), and numbered in that order. Ties are not broken, so they must be in general position.
    """
    points = probes.reshape(-1, 3)
    boxes = upload(points, wp.vec3)
    bvh = wp.Bvh(boxes, boxes, constructor="median")
    mesh = upload(positions, wp.vec3d), upload(faces, wp.vec3i), upload(parts, wp.int32)
    (hits,) = collect(
        _cast_upward_kernel,
        len(faces),
        *mesh,
        upload(points, wp.vec3d),
        probes.shape[1],
        bvh.id,
        dtypes=(wp.vec3i,),
        device=boxes.device,
        cost=60,
    )
    return read_back(hits)
