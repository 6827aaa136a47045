"""Weld vertices that nearly coincide, by greedy clustering in a spatial hash, and find T-junctions with a BVH."""

import numpy as np
import warp as wp

from ..core.arrays import upload
from ..core.launch import EXACT_OPTIONS, run_on_host

wp.set_module_options(EXACT_OPTIONS | {"max_unroll": 1})

_CLOSE_ENOUGH = 0.04  # Of the squared radius. With a leader this near, the other bins are skipped.


@wp.func
def _bin_of(p: wp.vec3d):
    return wp.vec3l(wp.int64(wp.floor(p[0])), wp.int64(wp.floor(p[1])), wp.int64(wp.floor(p[2])))


@wp.func
def _bucket(key: wp.vec3l, buckets: wp.array[int]):
    spread = key[0] * wp.int64(73856093) + key[1] * wp.int64(19349663) + key[2]
    return int(spread & wp.int64(buckets.shape[0] - 1))


@wp.kernel
def _weld_kernel(
    positions: wp.array[wp.vec3d],
    vertices: wp.array[int],
    radii: wp.array[wp.float64],
    bins_per_unit: wp.float64,
    buckets: wp.array[int],
    chain: wp.array[int],
    leaders: wp.array[int],
):
    """One thread visits the vertices in order. The hash table holds the leaders so far."""
    for item in range(vertices.shape[0]):
        p = positions[vertices[item]]
        radius = radii[item]
        low, high = _bin_of((p - wp.vec3d(radius)) * bins_per_unit), _bin_of((p + wp.vec3d(radius)) * bins_per_unit)
        nearest = radius * radius
        leader = int(item)
        own = _bin_of(p * bins_per_unit)
        size = wp.vec3i(high - low) + wp.vec3i(1)
        for step in range(-1, size[0] * size[1] * size[2]):
            # The vertex's own bin comes first. Each side of the box is one or two bins, and so takes a bit or none.
            offset = wp.vec3i(
                step & (size[0] - 1), (step >> (size[0] - 1)) & (size[1] - 1), step >> (size[0] + size[1] - 2)
            )
            key = wp.where(step < 0, own, low + wp.vec3l(offset))
            other = buckets[_bucket(key, buckets)] - 1
            while other >= 0:
                distance = wp.length_sq(positions[vertices[other]] - p)
                if distance <= nearest and distance <= radii[other] * radii[other]:
                    nearest = distance
                    leader = other
                other = chain[other]
            if nearest < wp.float64(_CLOSE_ENOUGH) * radius * radius:
                break
        leaders[item] = vertices[leader]
        if leader == item:
            bucket = _bucket(_bin_of(p * bins_per_unit), buckets)
            chain[item] = buckets[bucket] - 1
            buckets[bucket] = item + 1


@wp.kernel
def _nearest_edges_kernel(
    positions: wp.array[wp.vec3d],
    vertices: wp.array[int],
    starts: wp.array[int],
    ends: wp.array[int],
    radii: wp.array[wp.float64],
    bvh: wp.uint64,
    edges: wp.array[int],
    fractions: wp.array[wp.float64],
):
    """One thread visits all the vertices."""
    for item in range(vertices.shape[0]):
        p = positions[vertices[item]]
        nearest = wp.float64(1e30)
        edge = int(0)
        query = wp.bvh_query_aabb(bvh, wp.vec3(p), wp.vec3(p))
        while wp.bvh_query_next(query, edge):
            if starts[edge] == vertices[item] or ends[edge] == vertices[item]:
                continue
            a = positions[starts[edge]]
            along = positions[ends[edge]] - a
            fraction = wp.dot(p - a, along) / wp.length_sq(along)
            distance = wp.length(p - a - along * fraction)
            if fraction > wp.float64(0.0) and fraction < wp.float64(1.0) and distance < wp.min(nearest, radii[edge]):
                nearest = distance
                edges[item] = edge
                fractions[item] = fraction


def weld_vertices(positions: np.ndarray, vertices: np.ndarray, radii: np.ndarray, bin_size: float) -> np.ndarray:
    """Return the leader of each of `vertices`: the nearest earlier leader within both their radii, or else itself.

    Nothing moves farther than its radius, where merging all close pairs would collapse whole chains.
    `bin_size` is the side of the hash's bins, at least twice any radius.
    """
    leaders = np.empty_like(vertices)
    buckets = np.zeros(1 << len(vertices).bit_length(), np.int32)
    run_on_host(_weld_kernel, positions, vertices, radii, 1 / bin_size, buckets, np.empty_like(vertices), leaders)
    return leaders


def nearest_edges(
    positions: np.ndarray, vertices: np.ndarray, starts: np.ndarray, ends: np.ndarray, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each of `vertices` the nearest edge that passes it within that edge's radius, or -1 if none does,
    and the fraction of the way along that edge.
    """
    a, b = positions[starts], positions[ends]
    lows, highs = upload(np.minimum(a, b) - radii[:, None], wp.vec3), upload(np.maximum(a, b) + radii[:, None], wp.vec3)
    bvh = wp.Bvh(lows, highs, constructor="median")
    edges = np.full(len(vertices), -1, np.int32)
    fractions = np.zeros(len(vertices))
    run_on_host(_nearest_edges_kernel, positions, vertices, starts, ends, radii, bvh.id, edges, fractions)
    return edges, fractions
