"""Tie the corners of the dual mesh to points of the source, from which they take their values.

Each quad knows a source triangle. Around a vertex, the quads between two borders form a *wedge*, whose anchor
is the nearest point that can be reached from their triangles without crossing a seam. So no face spans a seam.
"""

from typing import Any

import warp as wp

from ..contour.half_edges import HalfEdges, around
from ..core.arrays import empty, scan
from ..core.launch import OPTIONS, launch
from ..grid.band import larger, smaller

wp.set_module_options(OPTIONS)

_SAME_UV = 1e-5


@wp.struct
class Source:
    """Triangles, with seams where their UVs differ, and borders there and where their classes do."""

    positions: wp.array[wp.vec3]
    faces: wp.array[wp.vec3i]
    mates: wp.array[int]  # The side across each side, or a negative number. It may be left empty.
    classes: wp.array[int]
    uvs: wp.array3d[wp.vec2]  # [map, triangle, corner]


@wp.struct
class SurfacePoints:
    triangles: wp.array[int]
    weights: wp.array[wp.vec3]


@wp.func
def _along(p: wp.vec3, way: wp.vec3):
    share = smaller(larger(wp.dot(p, way) / (wp.length_sq(way) + 1e-20), 0.0), 1.0)
    return share, wp.length_sq(p - way * share)


@wp.func
def _closest(source: Source, triangle: int, point: wp.vec3):
    """Give the corners' weights at the nearest point, its squared distance, and their weights in the whole plane."""
    face = source.faces[triangle]
    a = source.positions[face[0]]
    u, v, p = source.positions[face[1]] - a, source.positions[face[2]] - a, point - a
    normal = wp.cross(u, v)
    scale = 1.0 / (wp.length_sq(normal) + 1e-20)
    s, t = wp.dot(wp.cross(p, v), normal) * scale, wp.dot(wp.cross(u, p), normal) * scale
    free = wp.vec3(1.0 - s - t, s, t)
    if smaller(free[0], smaller(s, t)) >= 0.0 and scale < 1e12:
        return free, wp.dot(p, normal) * wp.dot(p, normal) * scale, free
    first, first_square = _along(p, u)
    second, second_square = _along(p - u, v - u)
    third, third_square = _along(p, v)
    weights = wp.where(
        first_square < second_square, wp.vec3(1.0 - first, first, 0.0), wp.vec3(0.0, 1.0 - second, second)
    )
    square = smaller(first_square, second_square)
    return (
        wp.where(third_square < square, wp.vec3(1.0 - third, 0.0, third), weights),
        smaller(third_square, square),
        free,
    )


@wp.func
def _walk(source: Source, start: int, point: wp.vec3):
    """Step from triangle to triangle toward a point. Also tells whether a seam was in the way."""
    triangle, previous, idle = int(start), int(-1), int(0)
    found, best, least, is_blocked = int(start), wp.vec3(), float(1e30), bool(False)
    while idle < 5:
        weights, square, free = _closest(source, triangle, point)
        idle = wp.where(square < least, 0, idle + 1)
        if square < least:
            found, best, least = triangle, weights, square
        onward, lowest = int(-1), float(0.0)
        for corner in range(3):
            if free[corner] < lowest and source.mates.shape[0] > 0:
                mate = source.mates[triangle * 3 + (corner + 1) % 3]
                is_blocked = is_blocked or mate < 0
                if mate >= 0 and mate // 3 != previous:
                    onward, lowest = mate // 3, free[corner]
        if onward < 0:
            break
        previous = triangle
        triangle = onward
    return found, best, least, is_blocked


@wp.func
def _compare_shared(source: Source, a: int, b: int):
    """Tell whether two triangles share a vertex, and whether their UVs agree at all that they share."""
    first, second, shares, agrees = source.faces[a], source.faces[b], bool(False), bool(True)
    for i in range(3):
        j = wp.where(first[i] == second[0], 0, wp.where(first[i] == second[1], 1, 2))
        if first[i] == second[j]:
            shares = True
            for layer in range(source.uvs.shape[0]):
                agrees = (
                    agrees and wp.length_sq(source.uvs[layer, a, i] - source.uvs[layer, b, j]) < _SAME_UV * _SAME_UV
                )
    return shares, agrees


@wp.kernel
def _cut_seams_kernel(first: int, source: Source, mates: wp.array[int]):
    triangle = first + wp.tid()
    for side in range(triangle * 3, triangle * 3 + 3):
        other = wp.max(mates[side], 0) // 3
        _shares, agrees = _compare_shared(source, triangle, other)
        if not agrees:
            mates[side] = -1


@wp.kernel
def _map_quads_kernel(
    first: int, source: Source, tags: wp.array[int], points: wp.array[wp.vec3], mapped: wp.array2d[wp.vec3]
):
    """Move each point onto its triangle, and give its UV and how fast that changes."""
    quad = first + wp.tid()
    triangle = tags[quad]
    weights, _square, _free = _closest(source, triangle, points[quad])
    face = source.faces[triangle]
    a = source.positions[face[0]]
    u, v = source.positions[face[1]] - a, source.positions[face[2]] - a
    points[quad] = a + u * weights[1] + v * weights[2]
    for layer in range(source.uvs.shape[0]):
        start = source.uvs[layer, triangle, 0]
        du, dv = source.uvs[layer, triangle, 1] - start, source.uvs[layer, triangle, 2] - start
        uv = start + du * weights[1] + dv * weights[2]
        change = wp.length_sq(u * dv[0] - v * du[0]) + wp.length_sq(u * dv[1] - v * du[1])
        mapped[quad, layer] = wp.vec3(uv[0], uv[1], change / (wp.length_sq(wp.cross(u, v)) + 1e-12))


@wp.func
def _is_border(
    source: Source, tags: wp.array[int], points: wp.array[wp.vec3], mapped: wp.array2d[wp.vec3], a: int, b: int
):
    if tags[a] == tags[b]:
        return False
    if source.classes[tags[a]] != source.classes[tags[b]]:
        return True
    apart, jumps = smaller(wp.length_sq(points[a] - points[b]), 9.0) + 0.01, bool(False)
    for layer in range(source.uvs.shape[0]):
        own, other = mapped[a, layer], mapped[b, layer]
        gap = wp.length_sq(wp.vec2(own[0] - other[0], own[1] - other[1]))
        jumps = jumps or gap > 3.0 * apart * smaller(own[2], other[2]) + _SAME_UV * _SAME_UV
    if not jumps:
        return False
    shares, agrees = _compare_shared(source, tags[a], tags[b])
    return not (shares and agrees)


@wp.kernel
def _find_borders_kernel(
    first: int,
    source: Source,
    tags: wp.array[int],
    points: wp.array[wp.vec3],
    mapped: wp.array2d[wp.vec3],
    twins: wp.array[int],
    borders: wp.array[wp.uint8],
):
    quad = first + wp.tid()
    for side in range(quad * 4, quad * 4 + 4):
        if twins[side] > side:
            found = wp.uint8(wp.where(_is_border(source, tags, points, mapped, quad, twins[side] >> 2), 1, 0))
            borders[side] = found
            borders[twins[side]] = found


@wp.kernel
def _count_wedges_kernel(
    first: int,
    twins: wp.array[int],
    anchors: wp.array[int],
    borders: wp.array[wp.uint8],
    openings: wp.array[int],
    extra: wp.array[int],
):
    vertex = first + wp.tid()
    corner, opening, count = int(anchors[vertex]), int(anchors[vertex]), int(0)
    while True:
        following = around(twins, corner)
        count += int(borders[corner])
        opening = wp.where(int(borders[corner]) != 0, following, opening)
        corner = following
        if corner == anchors[vertex]:
            break
    openings[vertex] = opening
    extra[vertex] = wp.max(count - 1, 0)


@wp.kernel
def _anchor_wedges_kernel(
    first: int,
    source: Source,
    tags: wp.array[int],
    positions: wp.array[wp.vec3],
    twins: wp.array[int],
    borders: wp.array[wp.uint8],
    extra: wp.array[int],
    found: SurfacePoints,
    nearest: wp.array[int],
    wedges: wp.array[int],
):
    """`nearest` comes in as the corner at which each vertex's first wedge opens."""
    vertex = first + wp.tid()
    opening, spare = nearest[vertex] + 0, positions.shape[0] + extra[vertex]
    corner, wedge, tried = int(opening), int(vertex), int(-1)
    least, least_of_all, is_open = float(1e31), float(1e31), bool(True)
    while True:
        wedges[corner] = wedge
        if is_open and tags[corner >> 2] != tried:
            tried = tags[corner >> 2]
            triangle, weights, square, is_blocked = _walk(source, tried, positions[vertex])
            is_open = is_blocked
            if square < least:
                least = square
                found.triangles[wedge] = triangle
                found.weights[wedge] = weights
            if square < least_of_all:
                least_of_all = square
                nearest[vertex] = wedge
        if int(borders[corner]) != 0:
            wedge, tried, least, is_open = spare, -1, 1e31, True
            spare += 1
        corner = around(twins, corner)
        if corner == opening:
            break


@wp.kernel
def _anchor_points_kernel(first: int, source: Source, found: SurfacePoints, points: wp.array[wp.vec3]):
    item = first + wp.tid()
    triangle, weights, _square, _is_blocked = _walk(source, found.triangles[item], points[item])
    found.triangles[item] = triangle
    found.weights[item] = weights


@wp.kernel
def _interpolate_kernel(
    first: int,
    anchors: SurfacePoints,
    picked: wp.array[int],
    rows: wp.array[wp.vec3i],
    values: wp.array[Any],
    found: wp.array[Any],
):
    item = first + wp.tid()
    row, weights = rows[anchors.triangles[picked[item]]], anchors.weights[picked[item]]
    start = values[row[0]]  # Differences, so that equal values come through exactly.
    found[item] = start + (values[row[1]] - start) * weights[1] + (values[row[2]] - start) * weights[2]


CHANNELS = {1: wp.float32, 2: wp.vec2, 3: wp.vec3, 4: wp.vec4}
_INTERPOLATE = {
    dtype: wp.overload(_interpolate_kernel, {"values": wp.array[dtype], "found": wp.array[dtype]})
    for dtype in CHANNELS.values()
}


def cut_seams(source: Source) -> None:
    launch(_cut_seams_kernel, len(source.mates) // 3, source, source.mates, cost=30)


def anchor_wedges(
    source: Source, tags: wp.array, points: wp.array, half_edges: HalfEdges
) -> tuple[SurfacePoints, wp.array, wp.array]:
    """Give each wedge's anchor, each vertex's nearest wedge, and each corner's. The quads' `points` are used up."""
    device, vertices, quads = tags.device, len(half_edges.positions), len(tags)
    mapped, borders = empty((quads, len(source.uvs)), wp.vec3, device), empty(4 * quads, wp.uint8, device)
    launch(_map_quads_kernel, quads if len(source.uvs) else 0, source, tags, points, mapped, cost=25)
    launch(_find_borders_kernel, quads, source, tags, points, mapped, half_edges.twins, borders, cost=15)
    nearest, extra, wedges = (empty(size, wp.int32, device) for size in (vertices, vertices + 1, 4 * quads))
    launch(_count_wedges_kernel, vertices, half_edges.twins, half_edges.anchors, borders, nearest, extra)
    found, count = SurfacePoints(), vertices + scan(extra)
    found.triangles, found.weights = empty(count, wp.int32, device), empty(count, wp.vec3, device)
    mesh = half_edges.positions, half_edges.twins
    launch(_anchor_wedges_kernel, vertices, source, tags, *mesh, borders, extra, found, nearest, wedges, cost=70)
    return found, nearest, wedges


def anchor_points(source: Source, starts: wp.array, points: wp.array) -> SurfacePoints:
    """Anchor points from a triangle near each. The result takes over `starts`."""
    found = SurfacePoints()
    found.triangles, found.weights = starts, empty(len(points), wp.vec3, points.device)
    launch(_anchor_points_kernel, len(points), source, found, points, cost=50)
    return found


def interpolate(anchors: SurfacePoints, picked: wp.array, rows: wp.array, values: wp.array) -> wp.array:
    """Give `values` at the `picked` anchors. `rows` numbers the three values of each triangle."""
    found = empty(len(picked), values.dtype, picked.device)
    launch(_INTERPOLATE[values.dtype], len(picked), anchors, picked, rows, values, found, cost=4)
    return found
