"""Surface points, each a source triangle with barycentric coordinates, and interpolation at them.

A point is projected by walking across edges from a triangle that is known to be close. That needs no BVH, and does not
jump to another surface that happens to be closer.
"""

from typing import Any

import warp as wp

from ..core.arrays import empty
from ..core.bits import unsigned
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller

wp.set_module_options(OPTIONS)

_MAX_IDLE_STEPS = 5  # A walk ends after this many triangles in a row that are no closer.
_DEGENERATE = 1e12  # The reciprocal of a triangle's squared double area, in voxels, from which only its edges count.


@wp.struct
class SourceTriangles:
    """The triangles that attributes are read from."""

    positions: wp.array[wp.vec3]  # In voxels.
    faces: wp.array[wp.vec3i]
    twins: wp.array[int]  # [3 * triangle + i]: the opposite half-edge, or negative at a seam or rim. May be empty.
    classes: wp.array[int]  # [triangle]: differs where materials, face sets or shading do.
    uvs: wp.array3d[wp.vec2]  # [map, triangle, corner]


@wp.struct
class SurfacePoints:
    """Points on `SourceTriangles`."""

    triangles: wp.array[int]
    weights: wp.array[wp.vec3]  # Barycentric coordinates.


@wp.func
def _closest_on_segment(p: wp.vec3, end: wp.vec3):
    """Return the parameter of the point closest to `p` between zero and `end`, and its squared distance."""
    t = smaller(larger(wp.dot(p, end) / (wp.length_sq(end) + 1e-20), 0.0), 1.0)
    return t, wp.length_sq(p - end * t)


@wp.func
def closest_on_triangle(source: SourceTriangles, triangle: int, point: wp.vec3):
    """Return the closest point's barycentric coordinates, its squared distance, and the unclamped coordinates."""
    face = source.faces[unsigned(triangle)]
    a = source.positions[unsigned(face[0])]
    u, v, p = source.positions[unsigned(face[1])] - a, source.positions[unsigned(face[2])] - a, point - a
    normal = wp.cross(u, v)
    scale = 1.0 / (wp.length_sq(normal) + 1e-20)
    s, t = wp.dot(wp.cross(p, v), normal) * scale, wp.dot(wp.cross(u, p), normal) * scale
    unclamped = wp.vec3(1.0 - s - t, s, t)
    if smaller(unclamped[0], smaller(s, t)) >= 0.0 and scale < _DEGENERATE:
        return unclamped, wp.dot(p, normal) * wp.dot(p, normal) * scale, unclamped
    first, first_square = _closest_on_segment(p, u)
    second, second_square = _closest_on_segment(p - u, v - u)
    third, third_square = _closest_on_segment(p, v)
    weights = wp.where(
        first_square < second_square, wp.vec3(1.0 - first, first, 0.0), wp.vec3(0.0, 1.0 - second, second)
    )
    square = smaller(first_square, second_square)
    return (
        wp.where(third_square < square, wp.vec3(1.0 - third, 0.0, third), weights),
        smaller(third_square, square),
        unclamped,
    )


@wp.func
def walk_toward(source: SourceTriangles, start: int, point: wp.vec3):
    """Walk across edges from triangle `start` toward `point`.

    Return the closest triangle found, the barycentric coordinates, the squared distance, and whether a seam or rim was
    in the way.
    """
    triangle = int(start)
    previous = int(-1)
    idle_steps = int(0)
    found = int(start)
    best = wp.vec3()
    least = float(1e30)
    is_blocked = bool(False)
    while idle_steps < _MAX_IDLE_STEPS:
        weights, square, unclamped = closest_on_triangle(source, triangle, point)
        idle_steps = wp.where(square < least, 0, idle_steps + 1)
        if square < least:
            found = triangle
            best = weights
            least = square
        onward, most_negative = int(-1), float(0.0)
        for corner in range(3):
            if unclamped[corner] < most_negative and source.twins.shape[0] > 0:
                twin = source.twins[triangle * 3 + (corner + 1) % 3]
                is_blocked = is_blocked or twin < 0
                if twin >= 0 and twin // 3 != previous:
                    onward, most_negative = twin // 3, unclamped[corner]
        if onward < 0:
            break
        previous = triangle
        triangle = onward
    return found, best, least, is_blocked


@wp.kernel
def _project_points_kernel(first: int, source: SourceTriangles, found: SurfacePoints, points: wp.array[wp.vec3]):
    """A thread owns a point, whose entry in `found.triangles` comes in as the start of its walk."""
    item = first + wp.tid()
    triangle, weights, _square, _is_blocked = walk_toward(source, found.triangles[item], points[item])
    found.triangles[item] = triangle
    found.weights[item] = weights


@wp.kernel
def _interpolate_kernel(
    first: int,
    surface_points: SurfacePoints,
    rows: wp.array[wp.vec3i],
    values: wp.array[Any],
    found: wp.array[Any],
):
    """A thread owns a surface point."""
    item = unsigned(first + wp.tid())
    row, weights = rows[unsigned(surface_points.triangles[item])], surface_points.weights[item]
    a, b, c = values[unsigned(row[0])], values[unsigned(row[1])], values[unsigned(row[2])]
    found[item] = a + (b - a) * weights[1] + (c - a) * weights[2]  # So that equal values come through exactly.


@wp.kernel
def _pick_kernel(first: int, picked: wp.array[int], values: wp.array[Any], found: wp.array[Any]):
    """A thread owns an entry of `picked`."""
    item = unsigned(first + wp.tid())
    found[item] = values[unsigned(picked[item])]


CHANNELS = {1: wp.float32, 2: wp.vec2, 3: wp.vec3, 4: wp.vec4}
_INTERPOLATE, _PICK = (
    {each: wp.overload(kernel, {"values": wp.array[each], "found": wp.array[each]}) for each in CHANNELS.values()}
    for kernel in (_interpolate_kernel, _pick_kernel)
)


def project_points(source: SourceTriangles, starts: wp.array, points: wp.array) -> SurfacePoints:
    """Return the surface points of `points`, walking from the triangles `starts`. The result takes over `starts`."""
    found = SurfacePoints()
    found.triangles = starts
    found.weights = empty(len(points), wp.vec3, points.device)
    launch(_project_points_kernel, len(points), source, found, points, cost=50)
    return found


def interpolate(surface_points: SurfacePoints, picked: wp.array, rows: wp.array, values: wp.array) -> wp.array:
    """Return `values` interpolated at the `picked` surface points. `rows` indexes each triangle's three values."""
    count = len(surface_points.triangles)
    at_points, found = (empty(size, values.dtype, picked.device) for size in (count, len(picked)))
    launch(_INTERPOLATE[values.dtype], count, surface_points, rows, values, at_points, cost=3)
    launch(_PICK[values.dtype], len(picked), picked, at_points, found, cost=1)
    return found
