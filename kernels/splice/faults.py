"""Find what keeps triangles from being a closed manifold."""

import numpy as np
import warp as wp

from ..core.arrays import upload
from ..core.launch import EXACT_OPTIONS, launch_on_host, run_on_host
from ..mesh.components import root_of

wp.set_module_options(EXACT_OPTIONS)

PINCHED = 1  # A vertex where several fans of triangles meet.
PLAIN = 2  # One whose triangles, seen from some side, lie side by side, and so cannot cross each other.
_ZERO = wp.constant(wp.float64(0))
_NO_AREA = wp.constant(wp.float64(1e-20))  # The squared height of a triangle over its longest side squared.


@wp.func
def doubled_area(positions: wp.array[wp.vec3d], face: wp.vec3i):
    u, v = positions[face[1]] - positions[face[0]], positions[face[2]] - positions[face[0]]
    area = wp.cross(u, v)
    longest = wp.max(wp.length_sq(u), wp.length_sq(v))
    return wp.where(wp.length_sq(area) > _NO_AREA * longest * longest, area, wp.vec3d())


@wp.kernel
def _doubled_areas_kernel(
    first: int, positions: wp.array[wp.vec3d], faces: wp.array[wp.vec3i], areas: wp.array[wp.vec3d]
):
    """A thread owns a triangle."""
    item = first + wp.tid()
    areas[item] = doubled_area(positions, faces[item])


@wp.kernel
def _bad_edges_kernel(first: int, corners: wp.array[int], twins: wp.array[int], is_bad: wp.array[wp.bool]):
    """A thread owns a half-edge."""
    edge = first + wp.tid()
    is_bad[edge] = twins[edge] < 0 or corners[wp.max(twins[edge], 0)] == corners[edge]


@wp.kernel
def _count_corners_kernel(corners: wp.array[int], outgoing: wp.array[int], valences: wp.array[int]):
    """One thread counts the corners at every vertex, and notes one of them."""
    for corner in range(corners.shape[0]):
        vertex = corners[corner]
        outgoing[vertex] = corner
        valences[vertex] = valences[vertex] + 1


@wp.func
def _next_around(twins: wp.array[int], edge: int):
    return twins[edge] + wp.where(twins[edge] % 3 == 2, -2, 1)


@wp.kernel
def _classify_rings_kernel(
    first: int,
    positions: wp.array[wp.vec3d],
    corners: wp.array[int],
    outgoing: wp.array[int],
    valences: wp.array[int],
    twins: wp.array[int],
    is_bad: wp.array[wp.bool],
    kinds: wp.array[wp.int8],
):
    """A thread owns a vertex, and walks its one-ring: for its normal, and then to see it along that."""
    vertex = first + wp.tid()
    center = positions[vertex]
    edge = int(outgoing[vertex])
    spoke, normal = wp.vec3d(), wp.vec3d()
    for step in range(valences[vertex]):
        if is_bad[edge]:
            return
        if step > 0 and edge == outgoing[vertex]:
            kinds[vertex] = wp.int8(PINCHED)
            return
        ahead = positions[corners[twins[edge]]] - center
        normal += wp.cross(ahead, spoke)
        spoke = ahead
        edge = _next_around(twins, edge)
    across = wp.cross(normal, spoke) + spoke * wp.length(normal) * wp.float64(0.37)  # Along no edge, most likely.
    turns = int(0)
    across -= normal * (wp.dot(across, normal) / wp.length_sq(normal))
    for _step in range(valences[vertex]):
        ahead = positions[corners[twins[edge]]] - center
        rise = wp.dot(wp.cross(ahead, spoke), normal)
        if not (
            rise > _ZERO and rise * rise > _NO_AREA * wp.length_sq(ahead) * wp.length_sq(spoke) * wp.length_sq(normal)
        ):
            return
        turns += int(wp.dot(spoke, across) < _ZERO) & int(wp.dot(ahead, across) >= _ZERO)
        spoke = ahead
        edge = _next_around(twins, edge)
    kinds[vertex] = wp.int8(wp.where(turns == 1, PLAIN, 0))


@wp.func
def _join(parents: wp.array[int], face: wp.vec3i):
    a, b, c = root_of(parents, face[0]), root_of(parents, face[1]), root_of(parents, face[2])
    root = wp.min(a, wp.min(b, c))
    parents[a] = root
    parents[b] = root
    parents[c] = root


@wp.kernel
def _label_vertices_kernel(
    faces: wp.array[wp.vec3i], is_chosen: wp.array[wp.bool], others: wp.array[wp.vec3i], parents: wp.array[int]
):
    """One thread joins the vertices of all the triangles, and then turns `parents` into labels."""
    for item in range(faces.shape[0]):
        if is_chosen[item]:
            _join(parents, faces[item])
    for item in range(others.shape[0]):
        _join(parents, others[item])
    count = int(0)
    for node in range(parents.shape[0]):  # A parent comes before its children, and now holds their label.
        parent = parents[node] + 0
        parents[node] = wp.where(parent == node, count, parents[parent])
        count += int(parent == node)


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


def ring_kinds(positions: np.ndarray, faces: np.ndarray, twins: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
    """Return `PINCHED`, `PLAIN` or else zero for each vertex. One with a bad edge may be zero in any case."""
    count = len(positions)
    outgoing, valences, kinds = np.zeros(count, np.int32), np.zeros(count, np.int32), np.zeros(count, np.int8)
    run_on_host(_count_corners_kernel, faces.ravel(), outgoing, valences)
    rings = faces.ravel(), outgoing, valences, twins, is_bad
    launch_on_host(_classify_rings_kernel, count, positions, *rings, kinds, work=15 * faces.size)
    return kinds


def label_vertices(count: int, faces: np.ndarray, is_chosen: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Number in order the pieces that the chosen `faces` and all `others` join `count` vertices into."""
    labels = np.arange(count, dtype=np.int32)
    run_on_host(_label_vertices_kernel, faces, is_chosen, upload(others, wp.vec3i), labels)
    return labels
