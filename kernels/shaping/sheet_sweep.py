"""The prisms between a plane and loose triangles, which need be neither closed nor wound alike.

Each triangle is turned to face away from the plane. Of the walls under their edges, opposite ones cancel.
"""

import numpy as np
import warp as wp

from ..core.arrays import collect, empty, read_back
from ..core.launch import OPTIONS, launch
from ..spatial.fixed_point import Triangles, face_points, to_fixed, to_voxels

wp.set_module_options(OPTIONS)

_FACES_PER_THREAD = 64


@wp.func
def _edge_key(start: int, end: int):
    return (wp.int64(start) << wp.int64(32)) | wp.int64(end)


@wp.kernel
def _turn_faces_kernel(
    first: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    direction: wp.vec3,
    turned: wp.array[wp.vec3i],
    keys: wp.array[wp.int64],
    farthest: wp.array[float],
):
    """A thread owns a run of faces, the keys of their edges, and their largest depth."""
    run = first + wp.tid()
    deepest = float(-1e30)
    for face in range(run * _FACES_PER_THREAD, wp.min((run + 1) * _FACES_PER_THREAD, faces.shape[0])):
        a, b, c = face_points(points, faces, face)
        own = wp.vec3i(faces[face])
        if wp.dot(wp.cross(wp.vec3(b - a), wp.vec3(c - a)), direction) > 0.0:
            own = wp.vec3i(own[0], own[2], own[1])
        turned[face] = own
        for side in range(3):
            keys[3 * face + side] = _edge_key(own[side], own[(side + 1) % 3])
            deepest = wp.max(deepest, wp.dot(to_voxels(points[own[side]]), direction))
    farthest[run] = deepest


@wp.kernel
def _project_kernel(first: int, points: wp.array[wp.vec3i], direction: wp.vec3, plane: float, ends: wp.array[wp.vec3i]):
    """A thread owns the two ends of a vertex's way to the plane, which are points `2v` and `2v + 1`."""
    vertex = first + wp.tid()
    ends[2 * vertex] = points[vertex]
    ends[2 * vertex + 1] = points[vertex] + to_fixed(direction * (plane - wp.dot(to_voxels(points[vertex]), direction)))


@wp.kernel
def _prisms_kernel(
    first: int, turned: wp.array[wp.vec3i], keys: wp.array[wp.int64], starts: wp.array[int], faces: wp.array[wp.vec3i]
):
    """A thread owns a face and three of the sorted edges. For `collect`, it lists its two ends and their walls."""
    face = first + wp.tid()
    slot, top = int(starts[face]), turned[face] * 2
    is_writing = faces.shape[0] > 0
    if is_writing:
        faces[slot] = top
        faces[slot + 1] = wp.vec3i(top[0], top[2], top[1]) + wp.vec3i(1)
    slot += 2
    for edge in range(3 * face, 3 * face + 3):
        key = wp.int64(keys[edge])
        start, end = int(key >> wp.int64(32)), int(key & wp.int64(0x7FFFFFFF))
        # The nth copy of an edge cancels the nth copy of its opposite.
        mate = wp.lower_bound(keys, _edge_key(end, start)) + edge - wp.lower_bound(keys, key)
        if mate >= keys.shape[0] or keys[wp.min(mate, keys.shape[0] - 1)] != _edge_key(end, start):
            if is_writing:
                faces[slot] = wp.vec3i(2 * end, 2 * start, 2 * start + 1)
                faces[slot + 1] = wp.vec3i(2 * end, 2 * start + 1, 2 * end + 1)
            slot += 2
    if not is_writing:
        starts[face] = slot


def sheet_prisms(sheets: Triangles, direction: np.ndarray, beyond: float) -> tuple[wp.array, wp.array, float]:
    """Return the prisms' points and closed triangles, and the depth of their plane, `beyond` the farthest corner."""
    count, device, along = len(sheets.faces), sheets.faces.device, wp.vec3(*direction)
    turned, keys = empty(count, wp.vec3i, device), empty(6 * count, wp.int64, device)  # Sorting takes twice the room.
    farthest = empty(-(-count // _FACES_PER_THREAD), wp.float32, device)
    arrays = sheets.points, sheets.faces, along, turned, keys, farthest
    launch(_turn_faces_kernel, len(farthest), *arrays, cost=15 * _FACES_PER_THREAD)
    wp.utils.radix_sort_pairs(keys, empty(6 * count, wp.int32, device), 3 * count)
    plane = float(read_back(farthest).max()) + beyond
    ends = empty(2 * len(sheets.points), wp.vec3i, device)
    launch(_project_kernel, len(sheets.points), sheets.points, along, plane, ends, cost=4)
    (faces,) = collect(_prisms_kernel, count, turned, keys[: 3 * count], dtypes=(wp.vec3i,), device=device, cost=200)
    return ends, faces, plane
