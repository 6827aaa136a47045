"""Find the vertices and edges on the two sides of a crack."""

import numpy as np
import warp as wp

from ..core.arrays import upload
from ..core.launch import EXACT_OPTIONS, run_on_host

wp.set_module_options(EXACT_OPTIONS | {"max_unroll": 1})


@wp.func
def _cell(p: wp.vec3d):
    return wp.vec3l(wp.int64(wp.floor(p[0])), wp.int64(wp.floor(p[1])), wp.int64(wp.floor(p[2])))


@wp.func
def _bucket(cell: wp.vec3l, buckets: wp.array[int]):
    spread = cell[0] * wp.int64(73856093) + cell[1] * wp.int64(19349663) + cell[2]
    return int(spread & wp.int64(buckets.shape[0] - 1))


@wp.kernel
def _cluster_kernel(
    positions: wp.array[wp.vec3d],
    vertices: wp.array[int],
    radii: wp.array[wp.float64],
    per_cell: wp.float64,
    buckets: wp.array[int],
    chain: wp.array[int],
    leaders: wp.array[int],
):
    for item in range(vertices.shape[0]):
        p, radius = positions[vertices[item]], radii[item]
        low, high = _cell((p - wp.vec3d(radius)) * per_cell), _cell((p + wp.vec3d(radius)) * per_cell)
        nearest, leader = radius * radius, int(item)
        own, size = _cell(p * per_cell), wp.vec3i(high - low) + wp.vec3i(1)
        for turn in range(-1, size[0] * size[1] * size[2]):
            cell = wp.where(
                turn < 0,
                own,
                low
                + wp.vec3l(
                    wp.vec3i(
                        turn & (size[0] - 1), (turn >> (size[0] - 1)) & (size[1] - 1), turn >> (size[0] + size[1] - 2)
                    )
                ),
            )
            other = buckets[_bucket(cell, buckets)] - 1
            while other >= 0:
                distance = wp.length_sq(positions[vertices[other]] - p)
                if distance <= nearest and distance <= radii[other] * radii[other]:
                    nearest = distance
                    leader = other
                other = chain[other]
            if nearest < wp.float64(0.04) * radius * radius:  # Close enough to skip the other cells.
                break
        leaders[item] = vertices[leader]
        if leader == item:
            bucket = _bucket(_cell(p * per_cell), buckets)
            chain[item] = buckets[bucket] - 1
            buckets[bucket] = item + 1


@wp.kernel
def _nearest_edges_kernel(
    positions: wp.array[wp.vec3d],
    vertices: wp.array[int],
    starts: wp.array[int],
    ends: wp.array[int],
    radii: wp.array[wp.float64],
    tree: wp.uint64,
    edges: wp.array[int],
    shares: wp.array[wp.float64],
):
    for item in range(vertices.shape[0]):
        p = positions[vertices[item]]
        nearest, edge = wp.float64(1e30), int(0)
        query = wp.bvh_query_aabb(tree, wp.vec3(p), wp.vec3(p))
        while wp.bvh_query_next(query, edge):
            if starts[edge] == vertices[item] or ends[edge] == vertices[item]:
                continue
            a = positions[starts[edge]]
            along = positions[ends[edge]] - a
            share = wp.dot(p - a, along) / wp.length_sq(along)
            distance = wp.length(p - a - along * share)
            if share > wp.float64(0.0) and share < wp.float64(1.0) and distance < wp.min(nearest, radii[edge]):
                nearest = distance
                edges[item] = edge
                shares[item] = share


def cluster(positions: np.ndarray, vertices: np.ndarray, radii: np.ndarray, cell: float) -> np.ndarray:
    """Give each of `vertices` the nearest earlier leader within both their radii, or make it a leader.

    Nothing moves farther than its radius, where merging all close pairs would collapse whole chains.
    `cell` is the side of the search grid, at least twice any radius.
    """
    leaders, buckets = np.empty_like(vertices), np.zeros(1 << len(vertices).bit_length(), np.int32)
    run_on_host(_cluster_kernel, positions, vertices, radii, 1 / cell, buckets, np.empty_like(vertices), leaders)
    return leaders


def nearest_edges(
    positions: np.ndarray, vertices: np.ndarray, starts: np.ndarray, ends: np.ndarray, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each of `vertices` the nearest edge that passes it within that edge's radius, or -1, and where along it."""
    a, b = positions[starts], positions[ends]
    lows, highs = upload(np.minimum(a, b) - radii[:, None], wp.vec3), upload(np.maximum(a, b) + radii[:, None], wp.vec3)
    tree = wp.Bvh(lows, highs, constructor="median")
    edges, shares = np.full(len(vertices), -1, np.int32), np.zeros(len(vertices))
    run_on_host(_nearest_edges_kernel, positions, vertices, starts, ends, radii, tree.id, edges, shares)
    return edges, shares
