"""Which sides share an edge, which faces form a patch, and how open edges form loops."""

import numpy as np
import warp as wp

from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, launch_on_host, run_on_host, thread_count

wp.set_module_options(EXACT_OPTIONS)

# In place of a mate.
OPEN = -1
CROWDED = -2

_FOLDED = 0.9
_LEAST_SHARE = 100_000
_CHUNK_BITS = 15


@wp.kernel
def _match_sides_kernel(
    first: int,
    shares: int,
    starts: wp.array[int],
    ends: wp.array[int],
    buckets: wp.array[int],
    chain: wp.array[int],
    mates: wp.array[int],
):
    """Each thread looks at every side, and deals with those in its share of the buckets."""
    share = first + wp.tid()
    side = int(-1)
    while side + 1 < starts.shape[0]:
        side = unsigned(side + 1)
        low, high = wp.min(starts[side], ends[side]), wp.max(starts[side], ends[side])
        # Nearby vertices get nearby buckets, which stay in the cache; a fan still spreads out.
        bucket = unsigned((3 * low + high) & (buckets.shape[0] - 1))
        if (bucket >> 14) & (shares - 1) != share:
            continue
        other = buckets[bucket] - 1
        while other >= 0:
            if wp.min(starts[other], ends[other]) == low and wp.max(starts[other], ends[other]) == high:
                break
            other = chain[other]
        if other < 0:
            chain[side] = buckets[bucket] - 1
            buckets[bucket] = side + 1
            mates[side] = OPEN
        elif mates[other] == OPEN:
            mates[other] = side
            mates[side] = other
        else:
            if mates[other] >= 0:
                mates[mates[other]] = CROWDED
            mates[other] = CROWDED
            mates[side] = CROWDED


@wp.func
def _normal(positions: wp.array[wp.vec3d], corners: wp.array[int], face: int):
    a = positions[corners[face * 3]]
    return wp.normalize(wp.cross(positions[corners[face * 3 + 1]] - a, positions[corners[face * 3 + 2]] - a))


@wp.func
def _root(parents: wp.array[int], node: int):
    root = int(node)
    while parents[root] != root:
        parents[root] = parents[parents[root]]
        root = parents[root]
    return root


@wp.func
def _root_and_sign(parents: wp.array[int], signs: wp.array[wp.int8], node: int):
    root, sign = int(node), wp.int8(1)
    while parents[root] != root:
        signs[root] = signs[root] * signs[parents[root]]
        parents[root] = parents[parents[root]]
        sign *= signs[root]
        root = parents[root]
    return root, sign


@wp.kernel
def _join_chunks_kernel(
    first: int, corners: wp.array[int], mates: wp.array[int], parents: wp.array[int], pending: wp.array[bool]
):
    """Join the faces that wind alike within a chunk, and mark the other sides for one thread to finish."""
    chunk = first + wp.tid()
    stop = wp.min((chunk + 1) << _CHUNK_BITS, parents.shape[0])
    for face in range(chunk << _CHUNK_BITS, stop):
        for side in range(face * 3, face * 3 + 3):
            mate = mates[side]
            if mate > side:
                if mate >= stop * 3 or corners[side] == corners[mate]:
                    pending[side] = True
                else:
                    a, b = _root(parents, face), _root(parents, mate // 3)
                    parents[wp.max(a, b)] = wp.min(a, b)


@wp.kernel
def _find_patches_kernel(
    positions: wp.array[wp.vec3d],
    corners: wp.array[int],
    mates: wp.array[int],
    pending: wp.array[int],
    parents: wp.array[int],
    signs: wp.array[wp.int8],
):
    # Edges across which the winding changes come last, so that a surface with no consistent winding gets
    # its seam where the input has one.
    for place in range(pending.shape[0]):
        side = pending[place]
        if corners[side] != corners[mates[side]]:
            a, b = _root(parents, side // 3), _root(parents, mates[side] // 3)
            parents[wp.max(a, b)] = wp.min(a, b)
    for place in range(pending.shape[0]):
        side = pending[place]
        mate = mates[side]
        if corners[side] == corners[mate]:
            a, a_sign = _root_and_sign(parents, signs, side // 3)
            b, b_sign = _root_and_sign(parents, signs, mate // 3)
            # Two faces that lie on each other and face the same way are two parts with a common rim.
            alike = wp.dot(_normal(positions, corners, side // 3), _normal(positions, corners, mate // 3))
            if (a == b and a_sign == b_sign) or alike > wp.float64(_FOLDED):
                mates[mate] = OPEN
                mates[side] = OPEN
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
def _join_kernel(first: wp.array[int], second: wp.array[int], parents: wp.array[int]):
    for pair in range(first.shape[0]):
        a, b = _root(parents, first[pair]), _root(parents, second[pair])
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


def side_ends(faces: np.ndarray, sides: np.ndarray, step: int = 1) -> np.ndarray:
    """Give the vertices `step` corners after the start of each of `sides`."""
    return faces[sides // 3, (sides + step) % 3]


def match_edges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Give each edge the only other one between the same vertices, or `OPEN` or `CROWDED`."""
    mates = np.empty(len(starts), np.int32)
    buckets = np.zeros(1 << (len(starts) // 2).bit_length(), np.int32)
    shares = 1 << (min(thread_count.get(), len(starts) // _LEAST_SHARE + 1).bit_length() - 1)
    chain = np.empty_like(mates)
    launch_on_host(_match_sides_kernel, shares, shares, starts, ends, buckets, chain, mates, work=10 * len(starts))
    return mates


def match_sides(faces: np.ndarray) -> np.ndarray:
    """Match the sides of triangles, as `match_edges` does."""
    corners = faces.ravel()
    ends = np.roll(corners, -1)
    ends[2::3] = corners[::3]
    return match_edges(corners, ends)


def find_patches(positions: np.ndarray, faces: np.ndarray, mates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Label the faces that mates connect, and give each the sign that makes its patch wind one way.

    Sides across which that cannot be done become `OPEN` in `mates`.
    """
    patches, signs = np.arange(len(faces), dtype=np.int32), np.ones(len(faces), np.int8)
    pending, chunks = np.zeros(len(mates), bool), (len(faces) >> _CHUNK_BITS) + 1
    launch_on_host(_join_chunks_kernel, chunks, faces.ravel(), mates, patches, pending, work=30 * len(faces))
    run_on_host(
        _find_patches_kernel, positions, faces.ravel(), mates, np.flatnonzero(pending).astype(np.int32), patches, signs
    )
    return patches, signs


def join(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Label each of `count` nodes with the lowest node that the given pairs connect it to."""
    parents = np.arange(count, dtype=np.int32)
    run_on_host(_join_kernel, first.astype(np.int32), second.astype(np.int32), parents)
    return parents


def trace_loops(starts: np.ndarray, ends: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Split directed edges, as many into as out of each of `count` nodes, into loops that repeat no node.

    Returns the loops' nodes end to end, and their lengths.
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
