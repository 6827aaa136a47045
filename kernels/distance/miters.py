"""Miters: the corners that a solid's faces enclose beyond its round offset, when each moves along its own normal.

Each crossing near an edge lists up to three crossings whose planes meet there: itself first, and -1 for none. Near the
edge, the mitered distance is the greatest height above those planes. A negative offset has its miters at inner edges.
"""

from collections.abc import Callable

import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, SizedKernel, launch, launch_slabs, owned_slabs
from ..core.minmax import larger, smaller
from ..grid.band import Row, new_values
from ..spatial.point_bvh import PointBvh
from .points import leaf_search

wp.set_module_options(OPTIONS)

MITER_LIMIT = 2.0  # Of the offset: the farthest that a miter reaches. A cube's corner takes 1.73.
_SAME_FACE_COS = 0.95  # Planes whose normals agree this well stand for one face.
_ROUNDS = 3  # Each passes planes on by one quad.


@wp.func
def _is_convex(points: wp.array[wp.vec3], normals: wp.array[wp.vec3], a: int, b: int, side: float):
    """Return whether two planes part as they move toward `side`, 1 or -1."""
    return side * wp.dot(points[b] - points[a], normals[b] - normals[a]) > 0.0


@wp.func
def _with_plane(points: wp.array[wp.vec3], normals: wp.array[wp.vec3], listed: wp.vec3i, other: int, side: float):
    """Return a crossing's list with one more plane. Of two that are alike, or form an inner edge, the nearer stays."""
    own = listed[0]
    planes = wp.vec3i(listed)
    is_new = wp.dot(normals[other], normals[own]) < _SAME_FACE_COS and wp.length_sq(normals[other]) > 0.0
    if is_new and _is_convex(points, normals, own, other, side):
        for slot in range(1, 3):
            held = planes[slot] + 0
            if held < 0:
                planes[slot] = other
                return planes
            is_alike = wp.dot(normals[other], normals[held]) >= _SAME_FACE_COS
            if is_alike or not _is_convex(points, normals, held, other, side):
                if wp.length_sq(points[other] - points[own]) < wp.length_sq(points[held] - points[own]):
                    planes[slot] = other
                return planes
    return planes


@wp.kernel
def _list_planes_kernel(
    first: int,
    twins: wp.array[int],
    points: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    side: float,
    earlier: wp.array[wp.vec3i],
    planes: wp.array[wp.vec3i],
):
    """A thread owns a crossing's list, and adds its neighbours' lists to it. At first, `earlier` is empty."""
    quad = first + wp.tid()
    listed = wp.vec3i(quad, -1, -1)
    if earlier.shape[0] > 0:
        listed = wp.vec3i(earlier[quad])
    for corner in range(quad * 4, wp.where(wp.length_sq(normals[quad]) > 0.0, quad * 4 + 4, 0)):
        offered = wp.vec3i(twins[corner] >> 2, -1, -1)
        if earlier.shape[0] > 0:
            offered = wp.vec3i(earlier[offered[0]])
        slot = int(0)
        while slot < 3 and offered[wp.min(slot, 2)] >= 0:
            listed = _with_plane(points, normals, listed, offered[slot], side)
            slot += 1
    planes[quad] = listed


@SizedKernel
def _measure_miters_kernel(slabs: int) -> Callable[..., None]:
    samples, nearest_in_leaf = 64 * slabs, leaf_search(slabs)

    def measure_miters(
        first: int,
        span: int,
        bvh: PointBvh,
        points: wp.array[wp.vec3],
        normals: wp.array[wp.vec3],
        planes: wp.array[wp.vec3i],
        distance: float,
        width: float,
        coords: wp.array[wp.vec3i],
        values: wp.array2d[Row],
    ):
        """A thread owns `span` slabs of a leaf."""
        leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
        origin = wp.vec3(coords[leaf] * 8)
        limit = MITER_LIMIT * wp.abs(distance) + 1.0  # The nearest crossing may be a voxel from the edge.
        squares = wp.zeros(samples, dtype=float)[:]
        closest = wp.zeros(samples, dtype=int)[:]
        nearest_in_leaf(squares, closest, bvh, origin, x_start, x_stop, limit + width, 0.0)
        for sample in range(x_start * 64, x_stop * 64):
            value = float(width)
            beyond = wp.sqrt(squares[sample - x_start * 64]) - limit
            if beyond < width and planes[closest[sample - x_start * 64]][1] >= 0:
                p = origin + wp.vec3(float(sample >> 6), float((sample >> 3) & 7), float(sample & 7))
                value = beyond
                for slot in range(3):
                    plane = planes[closest[sample - x_start * 64]][slot]
                    if plane >= 0:
                        height = wp.sign(distance) * wp.dot(p - points[plane], normals[plane])
                        value = larger(value, height - wp.abs(distance))
            values[leaf, sample >> 3][sample & 7] = smaller(value, width)

    return measure_miters


def planes_at_edges(twins: wp.array, points: wp.array, normals: wp.array, distance: float) -> wp.array:
    """Return each crossing's list of planes, from Hermite data, for an offset by `distance`."""
    planes = empty(0, wp.vec3i, points.device)
    for _ in range(_ROUNDS):
        earlier, planes = planes, empty(len(points), wp.vec3i, points.device)
        side = 1.0 if distance > 0 else -1.0
        launch(_list_planes_kernel, len(points), twins, points, normals, side, earlier, planes, cost=30)
    return planes


def measure_miters(
    bvh: PointBvh,
    points: wp.array,
    normals: wp.array,
    planes: wp.array,
    distance: float,
    coords: wp.array,
    width: float,
) -> wp.array:
    """Return values up to `width` that are negative within the miters, for the leaves at `coords`."""
    values = new_values(len(coords), width, coords.device)
    hermite = points, normals
    launch_slabs(_measure_miters_kernel, len(coords), bvh, *hermite, planes, distance, width, coords, values, cost=25e3)
    return values
