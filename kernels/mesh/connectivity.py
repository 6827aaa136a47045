"""Find the twins of half-edges, by a hash table of edges, and the loops that open edges form."""

from typing import Any

import numpy as np
import warp as wp

from ..core.arrays import full, reinterpreted, upload
from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, is_fine_grained, launch, launch_on_host, run_on_host, thread_count
from .components import component_roots

wp.set_module_options(EXACT_OPTIONS)

# In place of a twin, on an edge with one face and on an edge with more than two.
OPEN = -1
NON_MANIFOLD = -2

_WORK_PER_OWNER_NS = 1e6  # At least, since each reads all the items.
_FEW_TOUCHED = 0.05  # The share of the vertices up to which matching only their edges is quicker.
_RUN_BITS = 12  # A core owns runs of 2 ** 12 buckets.


@wp.func
def _ends_of(starts: wp.array[int], ends: wp.array[int], half_edge: int):
    """Return an edge's lower and higher vertex. Without `ends`, `starts` are the corners of triangles."""
    start = int(starts[unsigned(half_edge)])
    if ends.shape[0] == 0:
        end = int(starts[unsigned(half_edge + wp.where(unsigned(half_edge) % 3 == 2, -2, 1))])
    else:
        end = int(ends[unsigned(half_edge)])
    return wp.vec2i(wp.min(start, end), wp.max(start, end))


@wp.func
def owns_bucket(thread: int, owners: int, bucket: int):
    """Return whether a thread of `launch_on_buckets` is to handle the items in a bucket."""
    return ((bucket >> _RUN_BITS) ^ thread) & (owners - 1) == 0


@wp.kernel
def _match_edges_kernel(
    first: int,
    size: int,
    owners: int,
    starts: wp.array[int],
    ends: wp.array[int],
    buckets: wp.array[int],
    chain: wp.array[int],
    twins: wp.array[int],
):
    """A thread owns what `launch_on_buckets` says. `buckets` holds the first edge of each, and `chain` the next after
    each edge, counted from 1.
    """
    thread = first + wp.tid()
    start = (thread // owners) * size
    for item in range(start, wp.min(start + size, starts.shape[0])):
        half_edge = unsigned(item)
        own = _ends_of(starts, ends, half_edge)
        # Close vertex numbers get close buckets, which stay in the cache; a fan still spreads out.
        bucket = unsigned((3 * own[0] + own[1]) & (buckets.shape[0] - 1))
        if not owns_bucket(thread, owners, bucket):
            continue
        other = wp.atomic_cas(buckets, bucket, 0, half_edge + 1) - 1
        while other >= 0:
            if _ends_of(starts, ends, other) == own:
                break
            other = wp.atomic_cas(chain, unsigned(other), 0, half_edge + 1) - 1
        if other < 0:
            continue
        if wp.atomic_cas(twins, unsigned(other), OPEN, half_edge) == OPEN:
            wp.atomic_cas(twins, half_edge, OPEN, other)  # Unless a third has come meanwhile.
        else:
            second = wp.atomic_exch(twins, other, NON_MANIFOLD)
            if second >= 0:
                wp.atomic_exch(twins, second, NON_MANIFOLD)
            twins[half_edge] = NON_MANIFOLD


@wp.kernel
def _carry_twins_kernel(
    first: int, old: wp.array[int], places: wp.array[int], is_flipped: wp.array[wp.bool], twins: wp.array[int]
):
    """A thread owns the half-edges of an old triangle, in their new place."""
    item = first + wp.tid()
    place = places[item]
    if place < 0:
        return
    theirs = wp.vec3i(old[item * 3], old[item * 3 + 1], old[item * 3 + 2])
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


def corners_of(faces: wp.array) -> wp.array:
    """Return a view of the faces' vertices, which are the starts of their half-edges."""
    return reinterpreted(faces, wp.int32)


def launch_on_buckets(kernel: wp.Kernel, count: int, *args: Any, cost: float) -> None:
    """Run a kernel that puts `count` items in a hash table with atomics. It takes `first`, `size` and `owners`.

    Thread t reads chunk `t // owners` of `size` items, and handles those for which it `owns_bucket`. On CUDA that is
    one item. The CPU's atomics are not atomic, so there each core reads all items, and has its buckets to itself.
    """
    if is_fine_grained(args[-1].device):
        launch(kernel, count, 1, 1, *args, cost=cost)
    else:
        owners = 1 << (min(thread_count.get(), int(count * cost / _WORK_PER_OWNER_NS) + 1).bit_length() - 1)
        launch(kernel, owners, count, owners, *args, cost=cost * count / owners)


def match_on_device(starts: wp.array, ends: "wp.array | None" = None, scratch: "wp.array | None" = None) -> wp.array:
    """Return for each edge the only other one between the same vertices, or `OPEN` or `NON_MANIFOLD`.

    Without `ends`, `starts` are the corners of triangles. `scratch` may give a zero for each, to be overwritten.
    """
    count, device = len(starts), starts.device
    twins = full(count, OPEN, wp.int32, device)
    chain = full(count, 0, wp.int32, device) if scratch is None else scratch
    given = starts, ends, full(1 << (count // 2).bit_length(), 0, wp.int32, device), chain, twins
    launch_on_buckets(_match_edges_kernel, count, *given, cost=10)
    return twins


def match_edges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return what `match_on_device` does, on the host. `ends` may be empty."""
    if len(starts) == 0:
        return np.empty(0, np.int32)
    return match_on_device(upload(starts, wp.int32), upload(ends, wp.int32) if len(ends) else None).numpy()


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


def carry_twins(old: wp.array, places: wp.array, is_flipped: wp.array, count: int) -> wp.array:
    """Return the twins of `count` half-edges: as they were among the faces that have new `places`, or else `OPEN`."""
    twins = full(count, OPEN, wp.int32, old.device)
    launch(_carry_twins_kernel, len(places), old, places, is_flipped, twins, cost=6)
    return twins


def _carried(old: np.ndarray, origins: np.ndarray, is_flipped: np.ndarray, count: int) -> np.ndarray:
    places = np.full(len(old) // 3, -1, np.int32)
    places[origins] = np.arange(len(origins), dtype=np.int32)
    return carry_twins(upload(old, wp.int32), upload(places, wp.int32), upload(is_flipped, wp.bool), count).numpy()


def _with_rest_matched(faces: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """Match, in place, the half-edges that have no twin yet."""
    rest = np.flatnonzero(twins < 0)
    found = match_edges(half_edge_vertices(faces, rest, 0), half_edge_vertices(faces, rest))
    twins[rest] = np.where(found < 0, found, rest.take(found, mode="clip"))
    return twins


def connected_components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return for each of `count` nodes the lowest node that the edges from `first` to `second` connect it to."""
    return component_roots(count, upload(first, wp.int32), upload(second, wp.int32)).numpy()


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
