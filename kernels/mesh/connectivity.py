"""Find the twins of half-edges, the parts that faces form, and the loops that open edges form.

Twins come from a hash table of edges. Parts come from union-find with path halving, in which each face also keeps its
winding relative to its parent.
"""

import numpy as np
import warp as wp

from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, launch_on_host, run_on_host, thread_count

wp.set_module_options(EXACT_OPTIONS)

# In place of a twin, on an edge with one face and on an edge with more than two.
OPEN = -1
NON_MANIFOLD = -2

_FOLDED = 0.9  # The cosine between normals, above which two faces that wind against each other lie on each other.
_EDGES_PER_THREAD = 100_000  # At least.
_FEW_TOUCHED = 0.05  # The share of the vertices up to which matching only their edges is quicker.
_CHUNK_BITS = 15  # A chunk has 2 ** 15 faces.


@wp.func
def _ends_of(starts: wp.array[int], ends: wp.array[int], half_edge: int):
    """Return an edge's lower and higher vertex. Without `ends`, `starts` are the corners of triangles."""
    start = int(starts[unsigned(half_edge)])
    if ends.shape[0] == 0:
        end = int(starts[unsigned(half_edge + wp.where(unsigned(half_edge) % 3 == 2, -2, 1))])
    else:
        end = int(ends[unsigned(half_edge)])
    return wp.vec2i(wp.min(start, end), wp.max(start, end))


@wp.kernel
def _match_edges_kernel(
    first: int,
    threads: int,
    starts: wp.array[int],
    ends: wp.array[int],
    buckets: wp.array[int],
    chain: wp.array[int],
    twins: wp.array[int],
):
    """A thread owns every `threads`-th run of hash buckets. It reads all edges, and matches those that fall there."""
    thread = first + wp.tid()
    half_edge = int(-1)
    while half_edge + 1 < starts.shape[0]:
        half_edge = unsigned(half_edge + 1)
        own = _ends_of(starts, ends, half_edge)
        # Close vertex numbers get close buckets, which stay in the cache; a fan still spreads out.
        bucket = unsigned((3 * own[0] + own[1]) & (buckets.shape[0] - 1))
        if (bucket >> 14) & (threads - 1) != thread:
            continue
        other = buckets[bucket] - 1
        while other >= 0:
            if _ends_of(starts, ends, other) == own:
                break
            other = chain[other]
        if other < 0:
            chain[half_edge] = buckets[bucket] - 1
            buckets[bucket] = half_edge + 1
            twins[half_edge] = OPEN
        elif twins[other] == OPEN:
            twins[other] = half_edge
            twins[half_edge] = other
        else:
            if twins[other] >= 0:
                twins[twins[other]] = NON_MANIFOLD
            twins[other] = NON_MANIFOLD
            twins[half_edge] = NON_MANIFOLD


@wp.kernel
def _carry_twins_kernel(
    first: int, old: wp.array[wp.vec3i], places: wp.array[int], is_flipped: wp.array[wp.bool], twins: wp.array[int]
):
    """A thread owns the half-edges of an old triangle, in their new place."""
    item = first + wp.tid()
    place = places[item]
    if place < 0:
        return
    theirs = old[item]
    for side in range(3):
        twin = int(OPEN)
        if theirs[side] >= 0:
            other = places[theirs[side] // 3]
            if other >= 0:
                twin = 3 * other + wp.where(is_flipped[other], 2 - theirs[side] % 3, theirs[side] % 3)
        twins[3 * place + wp.where(is_flipped[place], 2 - side, side)] = twin


@wp.kernel
def _open_touched_kernel(first: int, faces: wp.array[wp.vec3i], is_touched: wp.array[bool], twins: wp.array[int]):
    """A thread owns a face's half-edges."""
    face = unsigned(first + wp.tid())
    corners = faces[face]
    for side in range(3):
        if is_touched[corners[side]] or is_touched[corners[(side + 1) % 3]]:
            twins[face * 3 + side] = OPEN


@wp.func
def _normal(positions: wp.array[wp.vec3d], corners: wp.array[int], face: int):
    a = positions[corners[face * 3]]
    return wp.normalize(wp.cross(positions[corners[face * 3 + 1]] - a, positions[corners[face * 3 + 2]] - a))


@wp.func
def root_of(parents: wp.array[int], node: int):
    root = int(node)
    while parents[root] != root:
        parents[root] = parents[parents[root]]
        root = parents[root]
    return root


@wp.func
def _root_and_sign(parents: wp.array[int], signs: wp.array[wp.int8], node: int):
    """Return the root of a face, and -1 if the two wind against each other or else 1."""
    root = int(node)
    sign = wp.int8(1)
    while parents[root] != root:
        signs[root] = signs[root] * signs[parents[root]]
        parents[root] = parents[parents[root]]
        sign *= signs[root]
        root = parents[root]
    return root, sign


@wp.kernel
def _join_chunks_kernel(
    first: int, corners: wp.array[int], twins: wp.array[int], parents: wp.array[int], pending: wp.array[bool]
):
    """A thread owns a chunk of faces. It joins those that wind alike, and marks the other half-edges as `pending`."""
    chunk = first + wp.tid()
    stop = wp.min((chunk + 1) << _CHUNK_BITS, parents.shape[0])
    for face in range(chunk << _CHUNK_BITS, stop):
        for half_edge in range(face * 3, face * 3 + 3):
            twin = twins[half_edge]
            if twin > half_edge:
                if twin >= stop * 3 or corners[half_edge] == corners[twin]:
                    pending[half_edge] = True
                else:
                    a, b = root_of(parents, face), root_of(parents, twin // 3)
                    parents[wp.max(a, b)] = wp.min(a, b)


@wp.kernel
def _label_parts_kernel(
    positions: wp.array[wp.vec3d],
    corners: wp.array[int],
    twins: wp.array[int],
    pending: wp.array[int],
    parents: wp.array[int],
    signs: wp.array[wp.int8],
):
    """One thread joins across the `pending` half-edges, and then turns `parents` into labels."""
    # Edges across which the winding changes come last, so that a surface with no consistent winding gets
    # its seam where the input has one.
    for place in range(pending.shape[0]):
        half_edge = pending[place]
        if corners[half_edge] != corners[twins[half_edge]]:
            a, b = root_of(parents, half_edge // 3), root_of(parents, twins[half_edge] // 3)
            parents[wp.max(a, b)] = wp.min(a, b)
    for place in range(pending.shape[0]):
        half_edge = pending[place]
        twin = twins[half_edge]
        if corners[half_edge] == corners[twin]:
            a, a_sign = _root_and_sign(parents, signs, half_edge // 3)
            b, b_sign = _root_and_sign(parents, signs, twin // 3)
            # Two faces that lie on each other and face the same way are two parts with a common rim.
            alike = wp.dot(_normal(positions, corners, half_edge // 3), _normal(positions, corners, twin // 3))
            if (a == b and a_sign == b_sign) or alike > wp.float64(_FOLDED):
                twins[twin] = OPEN
                twins[half_edge] = OPEN
            elif a != b:
                parents[wp.max(a, b)] = wp.min(a, b)
                signs[wp.max(a, b)] = -a_sign * b_sign
    count = int(0)
    for face in range(parents.shape[0]):  # A parent comes before its children, and now holds their label.
        parent = parents[face]
        signs[face] = signs[face] * signs[parent]
        parents[face] = wp.where(parent == face, count, parents[parent])
        count += int(parent == face)


@wp.kernel
def _label_components_kernel(first: wp.array[int], second: wp.array[int], parents: wp.array[int]):
    """One thread joins all the pairs."""
    for pair in range(first.shape[0]):
        a, b = root_of(parents, first[pair]), root_of(parents, second[pair])
        parents[wp.max(a, b)] = wp.min(a, b)
    for node in range(parents.shape[0]):
        parents[node] = parents[parents[node]]


@wp.kernel
def _trace_loops_kernel(
    exits: wp.array[int],
    unused: wp.array[int],
    ends: wp.array[int],
    path: wp.array[int],
    depths: wp.array[int],
    nodes: wp.array[int],
    lengths: wp.array[int],
):
    """One thread walks unused edges, and cuts off a loop whenever the path meets itself."""
    loops, written = int(0), int(0)
    for seed in range(unused.shape[0]):
        path[0] = seed
        depths[seed] = 1
        depth = int(1)
        while unused[path[depth - 1]] < exits[path[depth - 1] + 1]:
            here = path[depth - 1]
            node = ends[unused[here]]
            unused[here] = unused[here] + 1
            if depths[node] == 0:
                path[depth] = node
                depth += 1
                depths[node] = depth
                continue
            start = depths[node] - 1
            for place in range(start, depth):
                nodes[written] = path[place]
                depths[path[place]] = 0
                written += 1
            lengths[loops] = depth - start
            loops += 1
            depth = start + 1
            depths[node] = depth
        depths[seed] = 0


def half_edge_vertices(faces: np.ndarray, half_edges: np.ndarray, step: int = 1) -> np.ndarray:
    """Return the vertex `step` corners after the start of each half-edge: 0 is its start, 1 its end, 2 opposite."""
    return faces[half_edges // 3, (half_edges + step) % 3]


def match_edges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return for each edge the only other one between the same vertices, or `OPEN` or `NON_MANIFOLD`."""
    twins = np.empty(len(starts), np.int32)
    buckets = np.zeros(1 << (len(starts) // 2).bit_length(), np.int32)
    threads = 1 << (min(thread_count.get(), len(starts) // _EDGES_PER_THREAD + 1).bit_length() - 1)
    chain = np.empty_like(twins)
    launch_on_host(_match_edges_kernel, threads, threads, starts, ends, buckets, chain, twins, work=10 * len(starts))
    return twins


def find_twins(faces: np.ndarray) -> np.ndarray:
    """Return the twin of each half-edge, or `OPEN` or `NON_MANIFOLD`."""
    return match_edges(faces.ravel(), np.empty(0, np.int32))


def twins_after_edit(faces: np.ndarray, twins: np.ndarray, is_kept: np.ndarray, is_touched: np.ndarray) -> np.ndarray:
    """Return `find_twins(faces)`, given the `twins` before an edit. Only edges at touched vertices are matched again.

    The faces that were kept come first, in their order. Every face that was dropped, added or changed must have
    changed only edges that end at a touched vertex.
    """
    if np.count_nonzero(is_touched) > _FEW_TOUCHED * len(is_touched):
        return find_twins(faces)
    origins = np.flatnonzero(is_kept)
    found = _carried(twins, origins, np.zeros(len(origins), bool), faces.size)
    launch_on_host(_open_touched_kernel, len(faces), faces, is_touched, found, work=2 * len(faces))
    return _with_rest_matched(faces, found)


def carried_twins(old: np.ndarray, origins: np.ndarray, is_flipped: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return what `find_twins` would, for `faces` that begin with the `origins` among those whose twins were `old`.

    Where `is_flipped`, one of those has its last two corners swapped. No other face may have an edge that two of them
    had to themselves.
    """
    return _with_rest_matched(faces, _carried(old, origins, is_flipped, faces.size))


def _carried(old: np.ndarray, origins: np.ndarray, is_flipped: np.ndarray, count: int) -> np.ndarray:
    """Return the twins of `count` half-edges: as they were among the `origins`, and `OPEN` elsewhere."""
    places = np.full(len(old) // 3, -1, np.int32)
    places[origins] = np.arange(len(origins), dtype=np.int32)
    twins = np.full(count, OPEN, np.int32)
    launch_on_host(_carry_twins_kernel, len(places), old.reshape(-1, 3), places, is_flipped, twins, work=2 * len(old))
    return twins


def _with_rest_matched(faces: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """Match, in place, the half-edges that have no twin yet."""
    rest = np.flatnonzero(twins < 0)
    found = match_edges(half_edge_vertices(faces, rest, 0), half_edge_vertices(faces, rest))
    twins[rest] = np.where(found < 0, found, rest.take(found, mode="clip"))
    return twins


def label_parts(positions: np.ndarray, faces: np.ndarray, twins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return for each face its part, and the sign that makes that part wind one way. Twins join faces into parts.

    Half-edges across which no winding is consistent become `OPEN` in `twins`.
    """
    labels = np.arange(len(faces), dtype=np.int32)
    signs = np.ones(len(faces), np.int8)
    pending = np.zeros(len(twins), bool)
    chunks = (len(faces) >> _CHUNK_BITS) + 1
    launch_on_host(_join_chunks_kernel, chunks, faces.ravel(), twins, labels, pending, work=30 * len(faces))
    run_on_host(
        _label_parts_kernel, positions, faces.ravel(), twins, np.flatnonzero(pending).astype(np.int32), labels, signs
    )
    return labels, signs


def connected_components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return for each of `count` nodes the lowest node that the edges from `first` to `second` connect it to."""
    parents = np.arange(count, dtype=np.int32)
    run_on_host(_label_components_kernel, *(np.asarray(each, np.int32) for each in (first, second)), parents)
    return parents


def trace_loops(starts: np.ndarray, ends: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Split directed edges, as many into as out of each of `count` nodes, into loops that repeat no node.

    Return the loops' nodes end to end, and their lengths.
    """
    exits = np.cumsum(np.bincount(starts + 1, minlength=count + 1), dtype=np.int32)
    ordered = ends[np.argsort(starts, kind="stable")].astype(np.int32)
    nodes, lengths = np.empty_like(ordered), np.zeros_like(ordered)
    run_on_host(
        _trace_loops_kernel,
        exits,
        exits[:-1].copy(),
        ordered,
        np.empty_like(exits),
        np.zeros_like(exits),
        nodes,
        lengths,
    )
    return nodes, lengths[lengths > 0]
