"""Assign the corners of the dual mesh to surface points, so that no face spans a seam of the source.

Each quad has a source triangle. A *seam* is a source edge across which UVs differ. A *border* is an edge of the dual
mesh whose quads lie across a seam, or on triangles of different classes. The corners at a vertex between two borders
form a *wedge* (Hoppe, Efficient Implementation of Progressive Meshes, 1998). Its surface point is the closest that can
be reached from its quads' triangles without crossing a seam.
"""

from dataclasses import dataclass

import warp as wp

from ..contour.half_edges import HalfEdges, next_around_vertex
from ..core.arrays import empty, full, scan
from ..core.bits import unsigned
from ..core.launch import OPTIONS, launch
from ..core.minmax import smaller
from .surface_points import SourceTriangles, SurfacePoints, closest_on_triangle, walk_toward

wp.set_module_options(OPTIONS)

_SAME_UV = 1e-5  # UVs closer than this are equal.
_UV_JUMP_SQ = 3.0  # A squared UV difference this many times what the distance explains is a jump.
_MAX_DISTANCE_SQ = 9.0  # In voxels squared: the most that two quads' distance can explain.
_DISTANCE_SLACK_SQ = 0.01  # In voxels squared.


@dataclass(frozen=True)
class Wedges:
    """Where on the sources the vertices and corners of a mesh read their attributes."""

    points: SurfacePoints  # [wedge]
    of_vertex: wp.array  # [vertex]: its wedge that lies closest to the sources.
    of_corner: wp.array  # [corner]: its wedge.


@wp.func
def _compare_shared(source: SourceTriangles, a: int, b: int):
    """Return whether two triangles share a vertex, and whether their UVs agree at every shared vertex."""
    first = source.faces[a]
    second = source.faces[b]
    is_adjacent = bool(False)
    agrees = bool(True)
    for i in range(3):
        j = wp.where(first[i] == second[0], 0, wp.where(first[i] == second[1], 1, 2))
        if first[i] == second[j]:
            is_adjacent = True
            for uv_map in range(source.uvs.shape[0]):
                agrees = (
                    agrees and wp.length_sq(source.uvs[uv_map, a, i] - source.uvs[uv_map, b, j]) < _SAME_UV * _SAME_UV
                )
    return is_adjacent, agrees


@wp.kernel
def _cut_seams_kernel(first: int, source: SourceTriangles, twins: wp.array[int]):
    """A thread owns a source triangle's three half-edges."""
    triangle = first + wp.tid()
    for half_edge in range(triangle * 3, triangle * 3 + 3):
        other = wp.max(twins[half_edge], 0) // 3
        _is_adjacent, agrees = _compare_shared(source, triangle, other)
        if not agrees:
            twins[half_edge] = -1


@wp.kernel
def _map_quads_kernel(
    first: int,
    source: SourceTriangles,
    source_triangles: wp.array[int],
    twins: wp.array[int],
    points: wp.array[wp.vec3],
    mapped: wp.array2d[wp.vec3],
    is_mixed: wp.array[bool],
):
    """A thread owns a quad, which `is_mixed` if a neighbour has another triangle.

    Then it moves its point onto its triangle, and stores (u, v, squared UV gradient) per map.
    """
    quad = unsigned(first + wp.tid())
    triangle = int(source_triangles[quad])
    differences = int(0)
    for side in range(4):
        differences = differences | (source_triangles[unsigned(twins[unsigned(quad * 4 + side)] >> 2)] ^ triangle)
    is_mixed[quad] = differences != 0
    if differences == 0 or source.uvs.shape[0] == 0:
        return
    weights, _square, _unclamped = closest_on_triangle(source, triangle, points[quad])
    face = source.faces[triangle]
    a = source.positions[face[0]]
    u, v = source.positions[face[1]] - a, source.positions[face[2]] - a
    points[quad] = a + u * weights[1] + v * weights[2]
    for uv_map in range(source.uvs.shape[0]):
        start = source.uvs[uv_map, triangle, 0]
        du, dv = source.uvs[uv_map, triangle, 1] - start, source.uvs[uv_map, triangle, 2] - start
        uv = start + du * weights[1] + dv * weights[2]
        change = wp.length_sq(u * dv[0] - v * du[0]) + wp.length_sq(u * dv[1] - v * du[1])
        mapped[quad, uv_map] = wp.vec3(uv[0], uv[1], change / (wp.length_sq(wp.cross(u, v)) + 1e-12))


@wp.func
def _is_border(
    source: SourceTriangles,
    source_triangles: wp.array[int],
    points: wp.array[wp.vec3],
    mapped: wp.array2d[wp.vec3],
    a: int,
    b: int,
):
    """Return whether a border runs between the adjacent quads `a` and `b`."""
    if source_triangles[a] == source_triangles[b]:
        return False
    if source.classes[source_triangles[a]] != source.classes[source_triangles[b]]:
        return True
    distance_sq = smaller(wp.length_sq(points[a] - points[b]), _MAX_DISTANCE_SQ) + _DISTANCE_SLACK_SQ
    jumps = bool(False)
    for uv_map in range(source.uvs.shape[0]):
        own, other = mapped[a, uv_map], mapped[b, uv_map]
        gap = wp.length_sq(wp.vec2(own[0] - other[0], own[1] - other[1]))
        jumps = jumps or gap > _UV_JUMP_SQ * distance_sq * smaller(own[2], other[2]) + _SAME_UV * _SAME_UV
    if not jumps:
        return False
    is_adjacent, agrees = _compare_shared(source, source_triangles[a], source_triangles[b])
    return not (is_adjacent and agrees)


@wp.kernel
def _find_borders_kernel(
    first: int,
    source: SourceTriangles,
    source_triangles: wp.array[int],
    points: wp.array[wp.vec3],
    mapped: wp.array2d[wp.vec3],
    twins: wp.array[int],
    corners: wp.array[int],
    is_mixed: wp.array[bool],
    borders: wp.array[wp.uint8],
    is_on_border: wp.array[bool],
):
    """A thread owns those half-edges of a quad that precede their twins, and those twins.

    Threads only ever set the flags of vertices.
    """
    quad = first + wp.tid()
    for half_edge in range(quad * 4, quad * 4 + wp.where(is_mixed[quad], 4, 0)):
        twin = int(twins[half_edge])
        if twin > half_edge:
            if _is_border(source, source_triangles, points, mapped, quad, twin >> 2):
                borders[half_edge] = wp.uint8(1)
                borders[twin] = wp.uint8(1)
                is_on_border[corners[half_edge]] = True
                is_on_border[corners[twin]] = True


@wp.kernel
def _count_wedges_kernel(
    first: int,
    twins: wp.array[int],
    outgoing: wp.array[int],
    borders: wp.array[wp.uint8],
    is_on_border: wp.array[bool],
    openings: wp.array[int],
    extra: wp.array[int],
):
    """A thread owns a vertex. It stores a corner that begins a wedge, and the number of wedges after the first."""
    vertex = first + wp.tid()
    corner = int(outgoing[vertex])
    opening = int(outgoing[vertex])
    count = int(0)
    while is_on_border[vertex]:
        following = next_around_vertex(twins, corner)
        count += int(borders[corner])
        opening = wp.where(int(borders[corner]) != 0, following, opening)
        corner = following
        if corner == outgoing[vertex]:
            break
    openings[vertex] = opening
    extra[vertex] = wp.max(count - 1, 0)


@wp.kernel
def _project_wedges_kernel(
    first: int,
    source: SourceTriangles,
    source_triangles: wp.array[int],
    positions: wp.array[wp.vec3],
    twins: wp.array[int],
    borders: wp.array[wp.uint8],
    is_on_border: wp.array[bool],
    extra: wp.array[int],
    found: SurfacePoints,
    nearest: wp.array[int],
    wedges: wp.array[int],
):
    """A thread owns a vertex, with its wedges and corners.

    `nearest` comes in as the first wedge's first corner, and `wedges` as each corner's vertex.
    """
    vertex = first + wp.tid()
    opening = nearest[vertex] + 0
    next_wedge = positions.shape[0] + extra[vertex]
    corner = int(opening)
    wedge = int(vertex)
    tried = int(-1)
    least = float(1e31)
    least_of_all = float(1e31)
    is_searching = bool(True)
    while True:
        if wedge != vertex:
            wedges[corner] = wedge
        if is_searching and source_triangles[corner >> 2] != tried:
            tried = source_triangles[corner >> 2]
            triangle, weights, square, is_blocked = walk_toward(source, tried, positions[vertex])
            is_searching = is_blocked
            if square < least:
                least = square
                found.triangles[wedge] = triangle
                found.weights[wedge] = weights
            if square < least_of_all:
                least_of_all = square
                nearest[vertex] = wedge
        if not (is_searching or is_on_border[vertex]):
            break
        if int(borders[corner]) != 0:
            wedge, tried, least, is_searching = next_wedge, -1, 1e31, True
            next_wedge += 1
        corner = next_around_vertex(twins, corner)
        if corner == opening:
            break


def cut_seams(source: SourceTriangles) -> None:
    """Set `source.twins` to -1 along the seams."""
    launch(_cut_seams_kernel, len(source.twins) // 3, source, source.twins, cost=30)


def project_wedges(
    source: SourceTriangles, source_triangles: wp.array, points: wp.array, half_edges: HalfEdges
) -> Wedges:
    """Return the wedges of the dual mesh, each with its surface point.

    `source_triangles` and `points` have an entry per quad, and `points` is overwritten. Wedge v is the first of vertex
    v.
    """
    device = source_triangles.device
    vertices = len(half_edges.positions)
    quads = len(source_triangles)
    mapped = empty((quads, len(source.uvs)), wp.vec3, device)
    is_mixed, twins = empty(quads, wp.bool, device), half_edges.twins
    marks = full(4 * quads, 0, wp.uint8, device), full(vertices, 0, wp.bool, device)
    given = source, source_triangles
    launch(_map_quads_kernel, quads, *given, twins, points, mapped, is_mixed, cost=10)
    launch(_find_borders_kernel, quads, *given, points, mapped, twins, half_edges.corners, is_mixed, *marks, cost=8)
    nearest, extra = empty(vertices, wp.int32, device), empty(vertices + 1, wp.int32, device)
    launch(_count_wedges_kernel, vertices, twins, half_edges.outgoing, *marks, nearest, extra, cost=3)
    found = SurfacePoints()
    count = vertices + scan(extra)
    found.triangles = empty(count, wp.int32, device)
    found.weights = empty(count, wp.vec3, device)
    wedges = wp.clone(half_edges.corners)
    mesh = half_edges.positions, twins
    launch(_project_wedges_kernel, vertices, *given, *mesh, *marks, extra, found, nearest, wedges, cost=40)
    return Wedges(found, nearest, wedges)
