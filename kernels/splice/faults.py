"""Find what keeps triangles from being a closed manifold, and the vertices that are one point."""

import numpy as np
import warp as wp

from ..core.launch import EXACT_OPTIONS, launch_on_host

wp.set_module_options(EXACT_OPTIONS)

_NO_AREA = wp.constant(wp.float64(1e-20))  # The squared height of a triangle over its longest side squared.
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)


@wp.kernel
def _doubled_areas_kernel(
    first: int, positions: wp.array[wp.vec3d], faces: wp.array[wp.vec3i], areas: wp.array[wp.vec3d]
):
    """A thread owns a triangle."""
    item = first + wp.tid()
    face = faces[item]
    u, v = positions[face[1]] - positions[face[0]], positions[face[2]] - positions[face[0]]
    area = wp.cross(u, v)
    longest = wp.max(wp.length_sq(u), wp.length_sq(v))
    areas[item] = wp.where(wp.length_sq(area) > _NO_AREA * longest * longest, area, wp.vec3d())


@wp.kernel
def _bad_edges_kernel(first: int, corners: wp.array[int], twins: wp.array[int], is_bad: wp.array[wp.bool]):
    """A thread owns a half-edge."""
    edge = first + wp.tid()
    is_bad[edge] = twins[edge] < 0 or corners[wp.max(twins[edge], 0)] == corners[edge]


@wp.kernel
def _pinched_kernel(
    first: int,
    outgoing: wp.array[int],
    valences: wp.array[wp.int64],
    twins: wp.array[int],
    is_bad: wp.array[wp.bool],
    is_pinched: wp.array[wp.bool],
):
    """A thread owns a vertex, and walks its one-ring. Where that has a bad edge, the edge is the fault."""
    vertex = first + wp.tid()
    edge = int(outgoing[vertex])
    for _step in range(int(valences[vertex]) - 1):
        if is_bad[edge]:
            return
        twin = twins[edge]
        edge = twin + wp.where(twin % 3 == 2, -2, 1)
        if edge == outgoing[vertex]:
            is_pinched[vertex] = True
            return


def doubled_areas(positions: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return each triangle's normal at twice its area, and exactly zero if it has none to speak of."""
    areas = np.empty((len(faces), 3))
    launch_on_host(_doubled_areas_kernel, len(faces), positions, faces, areas, work=8 * len(faces))
    return areas


def bad_half_edges(faces: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """Return a mask of the half-edges that lack one twin which runs the other way."""
    is_bad = np.empty(len(twins), bool)
    launch_on_host(_bad_edges_kernel, len(twins), faces.ravel(), twins, is_bad, work=2 * len(twins))
    return is_bad


def pinched_corners(faces: np.ndarray, twins: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
    """Return a corner at each vertex where several fans of triangles meet."""
    valences = np.bincount(faces.ravel()).astype(np.int64, copy=False)
    outgoing, is_pinched = np.zeros(len(valences), np.int32), np.zeros(len(valences), bool)
    outgoing[faces.ravel()] = np.arange(faces.size, dtype=np.int32)
    launch_on_host(_pinched_kernel, len(valences), outgoing, valences, twins, is_bad, is_pinched, work=3 * faces.size)
    return outgoing[is_pinched]


def first_equal(rows: np.ndarray) -> np.ndarray:
    """Return for each row of 64-bit numbers, [n, 3], the first row that has the same bits."""
    bits = np.ascontiguousarray(rows).view(np.uint64)
    keys = np.zeros(len(rows), np.uint64)
    for column, mixer in zip(bits.T, _MIXERS, strict=True):
        keys ^= column
        keys ^= keys >> np.uint64(29)
        keys *= mixer
    # Sorting a hash with the row's number under it is many times faster than sorting the rows.
    shift = np.uint64(len(rows).bit_length())
    numbers = np.arange(len(rows), dtype=np.int32)
    keys = np.sort(keys >> shift << shift | numbers.astype(np.uint64))
    hashes = keys >> shift
    repeats = np.flatnonzero(hashes[1:] == hashes[:-1]) + 1
    order = (keys - (hashes << shift)).astype(np.int32)
    heads = numbers.copy()
    heads[repeats] = 0
    later, leaders = order[repeats], order[np.maximum.accumulate(heads)[repeats]]
    is_equal = (bits[later] == bits[leaders]).all(axis=1)
    numbers[later[is_equal]] = leaders[is_equal]
    if len(rest := later[~is_equal]):
        _, firsts, groups = np.unique(bits[rest], axis=0, return_index=True, return_inverse=True)
        numbers[rest] = rest[firsts][groups.ravel()]
    return numbers
