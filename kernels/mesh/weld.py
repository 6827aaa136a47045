"""Weld vertices that nearly coincide, and find T-junctions with a BVH.

The device welds those that share a small cell, which closes most cracks. The host clusters the rest greedily.
"""

import numpy as np
import warp as wp

from ..core.arrays import empty, full, scan, upload
from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, launch, run_on_host
from .connectivity import OPEN, corners_of, launch_on_buckets, owns_bucket
from .vertices import Vertices, point_of

wp.set_module_options(EXACT_OPTIONS | {"max_unroll": 1})

_CLOSE_ENOUGH = 0.04  # Of the squared radius. With a leader this near, the other bins are skipped.
WELD_SHARE = 0.3  # Of a vertex's shortest edge. Any farther, and it could merge with the wrong corner.
_SHIFTS = 3  # Of the cells, by which points that lie across a cell's wall get their turn. A cell is so many radii wide.
_CHUNK = 256  # Vertices that one thread counts.


@wp.func
def _bin_of(p: wp.vec3d):
    return wp.vec3l(wp.int64(wp.floor(p[0])), wp.int64(wp.floor(p[1])), wp.int64(wp.floor(p[2])))


@wp.func
def _bucket(key: wp.vec3l, buckets: wp.array[int]):
    spread = key[0] * wp.int64(73856093) + key[1] * wp.int64(19349663) + key[2]
    return int(spread & wp.int64(buckets.shape[0] - 1))


@wp.kernel
def _mark_open_kernel(first: int, corners: wp.array[int], twins: wp.array[int], is_open: wp.array[bool]):
    """A thread looks at a half-edge. Threads only ever set `is_open`."""
    half_edge = unsigned(first + wp.tid())
    if twins[half_edge] == OPEN:
        is_open[corners[half_edge]] = True
        is_open[corners[half_edge + wp.where(half_edge % 3 == 2, -2, 1)]] = True


@wp.kernel
def _group_by_cell_kernel(
    first: int,
    size: int,
    owners: int,
    narrow: wp.array[wp.vec3],
    wide: wp.array[wp.vec3d],
    corner: wp.vec3d,
    cells_per_unit: wp.float64,
    is_open: wp.array[bool],
    buckets: wp.array[int],
    chain: wp.array[int],
    heads: wp.array[int],
    lowest: wp.array[int],
):
    """A thread owns what `launch_on_buckets` says. The first vertex to arrive in a cell is the head of all there, and
    its entry in `lowest` gets their lowest number.
    """
    thread = first + wp.tid()
    start = (thread // owners) * size
    for item in range(start, wp.min(start + size, is_open.shape[0])):
        vertex = unsigned(item)
        if not is_open[vertex]:
            continue
        own = _bin_of((point_of(narrow, wide, vertex) - corner) * cells_per_unit)
        spread = own[0] * wp.int64(0x1E3779B97F4A7) + own[1] * wp.int64(0x42B2AE3D27D4F) + own[2] * wp.int64(0x165667B1)
        bucket = int((spread ^ (spread >> wp.int64(23))) & wp.int64(buckets.shape[0] - 1))
        if not owns_bucket(thread, owners, bucket):
            continue
        other = wp.atomic_cas(buckets, unsigned(bucket), 0, vertex + 1) - 1
        while other >= 0:
            if _bin_of((point_of(narrow, wide, other) - corner) * cells_per_unit) == own:
                break
            other = wp.atomic_cas(chain, unsigned(other), 0, vertex + 1) - 1
        head = wp.where(other < 0, vertex, other)
        heads[vertex] = head
        wp.atomic_min(lowest, unsigned(head), vertex)


@wp.kernel
def _propose_leaders_kernel(
    first: int,
    narrow: wp.array[wp.vec3],
    wide: wp.array[wp.vec3d],
    per_radius: wp.float64,
    is_open: wp.array[bool],
    lowest: wp.array[int],
    leaders: wp.array[int],
    moves: wp.array[float],
):
    """A thread owns a vertex. It turns its head into its leader, and stores how far that is, squared and in radii."""
    vertex = unsigned(first + wp.tid())
    leader, move = int(vertex), float(-1.0)
    if is_open[vertex]:
        found = lowest[leaders[vertex]]
        gap = wp.length_sq(wp.vec3((point_of(narrow, wide, found) - point_of(narrow, wide, vertex)) * per_radius))
        if found != vertex and gap <= 1.0:
            leader = found
            move = gap
    leaders[vertex] = leader
    moves[vertex] = move


@wp.kernel
def _veto_moves_kernel(
    first: int,
    narrow: wp.array[wp.vec3],
    wide: wp.array[wp.vec3d],
    per_radius: wp.float64,
    faces: wp.array[wp.vec3i],
    moves: wp.array[float],
    leaders: wp.array[int],
):
    """A thread looks at a face. Threads only ever make a vertex its own leader, where an edge is short for its move."""
    face = faces[unsigned(first + wp.tid())]
    for side in range(3):
        start, end = unsigned(face[side]), unsigned(face[(side + 1) % 3])
        if moves[start] >= 0.0 or moves[end] >= 0.0:
            edge = wp.vec3((point_of(narrow, wide, end) - point_of(narrow, wide, start)) * per_radius)
            limit = WELD_SHARE * WELD_SHARE * wp.length_sq(edge)
            if moves[start] >= limit:
                leaders[start] = start
            if moves[end] >= limit:
                leaders[end] = end


@wp.kernel
def _retire_followers_kernel(first: int, leaders: wp.array[int], is_open: wp.array[bool], counts: wp.array[int]):
    """A thread owns a chunk of vertices. It counts those that have moved, and leaves them out of later rounds."""
    chunk = first + wp.tid()
    count = int(0)
    for vertex in range(chunk * _CHUNK, wp.min((chunk + 1) * _CHUNK, leaders.shape[0])):
        if leaders[unsigned(vertex)] != vertex:
            is_open[unsigned(vertex)] = False
            count += 1
    counts[chunk] = counts[chunk] + count


@wp.kernel
def _follow_leaders_kernel(first: int, leaders: wp.array[int], old: wp.array[wp.vec3i], faces: wp.array[wp.vec3i]):
    """A thread owns a face."""
    item = unsigned(first + wp.tid())
    face = wp.vec3i(old[item])
    faces[item] = wp.vec3i(leaders[unsigned(face[0])], leaders[unsigned(face[1])], leaders[unsigned(face[2])])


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


def weld_in_cells(
    vertices: Vertices, faces: wp.array, twins: "wp.array | None", radius: float, is_thorough: bool
) -> tuple[wp.array, int]:
    """Weld most vertices of open edges that lie within `radius` voxels. Return the faces, and how many have moved.

    Without `twins`, all edges are open. If it `is_thorough` it takes three rounds, in each of which a vertex may move
    that far. No face collapses.
    """
    count, device = len(vertices), faces.device
    is_open = full(count, int(twins is None), wp.bool, device)
    if twins is not None:
        launch(_mark_open_kernel, len(twins), corners_of(faces), twins, is_open, cost=1)
    length, chunks = radius * vertices.voxel_size, count // _CHUNK + 1
    scaled = *vertices.arguments, wp.float64(1 / length)
    welded, leaders = empty(len(faces), wp.vec3i, device), empty(count, wp.int32, device)
    counts = full(chunks + 1, 0, wp.int32, device)
    for shift in range(_SHIFTS if is_thorough else 1):
        # No wall lies at a round number, where a model's points often do.
        cells = wp.vec3d(*(vertices.zero + (shift + 0.382) * length)), wp.float64(1 / (_SHIFTS * length))
        chain, lowest = full(count, 0, wp.int32, device), full(count, count, wp.int32, device)
        table = full(1 << (count // 2).bit_length(), 0, wp.int32, device), chain, leaders, lowest
        launch_on_buckets(_group_by_cell_kernel, count, *vertices.arguments, *cells, is_open, *table, cost=25)
        moves = chain.view(wp.float32)
        launch(_propose_leaders_kernel, count, *scaled, is_open, lowest, leaders, moves, cost=5)
        launch(_veto_moves_kernel, len(faces), *scaled, faces, moves, leaders, cost=8)
        launch(_retire_followers_kernel, chunks, leaders, is_open, counts, cost=_CHUNK)
        launch(_follow_leaders_kernel, len(faces), leaders, faces, welded, cost=3)
        faces = welded
    return welded, scan(counts)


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
