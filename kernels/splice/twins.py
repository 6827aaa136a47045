"""Carry the twins of half-edges over to a mesh that has changed in a few places, and number its edges from them."""

import numpy as np
import warp as wp

from ..core.launch import EXACT_OPTIONS, launch_on_host, run_on_host
from ..mesh.connectivity import OPEN, half_edge_vertices, match_edges

wp.set_module_options(EXACT_OPTIONS)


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
def _number_edges_kernel(
    corners: wp.array[int],
    twins: wp.array[int],
    half_edges: wp.array[int],
    numbers: wp.array[int],
    edges: wp.array[int],
    ends: wp.array[wp.vec2i],
):
    """One thread numbers all the edges. `numbers` holds one more than that of each half-edge, or zero."""
    count = int(0)
    for place in range(half_edges.shape[0]):
        half_edge = half_edges[place]
        if numbers[half_edge] == 0:
            ends[count] = wp.vec2i(corners[half_edge], corners[twins[half_edge]])
            count += 1
            numbers[twins[half_edge]] = count
            edges[place] = count - 1
        else:
            edges[place] = numbers[half_edge] - 1


def carried_twins(old: np.ndarray, origins: np.ndarray, is_flipped: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return what `find_twins` would, for `faces` that begin with the `origins` among those whose twins were `old`.

    Where `is_flipped`, one of those has its last two corners swapped. No other face may have an edge that two of them
    had to themselves.
    """
    places = np.full(len(old) // 3, -1, np.int32)
    places[origins] = np.arange(len(origins), dtype=np.int32)
    twins = np.full(faces.size, OPEN, np.int32)
    launch_on_host(_carry_twins_kernel, len(places), old.reshape(-1, 3), places, is_flipped, twins, work=2 * len(old))
    rest = np.flatnonzero(twins < 0)
    found = match_edges(half_edge_vertices(faces, rest, 0), half_edge_vertices(faces, rest))
    twins[rest] = np.where(found < 0, found, rest.take(found, mode="clip"))
    return twins


def number_edges(faces: np.ndarray, twins: np.ndarray, half_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the edge of each of some half-edges of a solid, which come with their twins, and each edge's vertices."""
    edges, ends = np.empty(len(half_edges), np.int32), np.empty((len(half_edges), 2), np.int32)
    run_on_host(_number_edges_kernel, faces.ravel(), twins, half_edges, np.zeros(len(twins), np.int32), edges, ends)
    return edges, ends[: edges.max() + 1]
