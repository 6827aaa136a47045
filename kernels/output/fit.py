"""Fit the dual mesh to its source, so that remeshing again and again does not wear it down.

The mean of a patch's crossings lies inside a curved surface, so each plain remesh shrinks detail a little. Here a
vertex moves along its normal onto the source instead, but stays in its cell. A mesh with each vertex in its own cell
crosses exactly the lattice edges that it was made from. So on the same lattice it comes back with the same faces, and
each vertex can take the very place that it had.
"""

import warp as wp

from ..contour.dual_mesh import inside_cell, margins_at, quad_normal
from ..contour.half_edges import HalfEdges, next_around_vertex, quad_step
from ..core.arrays import empty, full, read_back
from ..core.launch import OPTIONS, launch
from ..spatial.fixed_point import UNIT
from .collisions import collide
from .surface_points import SourceTriangles, closest_on_triangle, walk_toward

wp.set_module_options(OPTIONS)

_MARGIN = 2 / UNIT  # In voxels, from a cell's faces: rounding to fixed point must leave a vertex in its cell.
_ON_SOURCE = 4 / UNIT  # In voxels. A crossing farther from its triangle belongs to a cap or a sheath.
_STEPS = 3  # Each meets the plane of one triangle, and then walks to the triangle that is there.
_LONGEST_MOVE = 0.75  # In voxels. A plane that lies farther along the normal runs almost parallel to it.
_MOST_PATCHES = 4  # In one cell. Their vertices are consecutive.
_SMOOTH_COS = 0.5  # Triangles within 60 degrees of one direction are taken not to fold over each other.


@wp.func
def _cell_of(point: wp.vec3):
    return wp.vec3(wp.floor(point[0]), wp.floor(point[1]), wp.floor(point[2]))


@wp.func
def _well_inside(mean: wp.vec3, target: wp.vec3):
    """Return `target`, clamped to the cell of `mean` less a margin."""
    cell = _cell_of(mean)
    return inside_cell(cell, target - cell, wp.max(margins_at(cell), wp.vec3(_MARGIN)))


@wp.kernel
def _match_quads_kernel(
    first: int,
    source: SourceTriangles,
    crossed: wp.array[wp.vec4i],
    positions: wp.array[wp.vec3],
    corners: wp.array[int],
    matches: wp.array[int],
):
    """A thread owns a quad's corners. They match if the source quad that it crosses has a vertex in each one's cell."""
    quad = first + wp.tid()
    found = wp.vec4i(-1)
    for i in range(4):
        middle = _cell_of(positions[corners[quad * 4 + i]]) + wp.vec3(0.5)
        for j in range(4):
            if wp.max(wp.abs(source.positions[crossed[quad][j]] - middle)) < 0.5 - 0.5 * _MARGIN:
                found[i] = crossed[quad][j]
    for i in range(4):
        matches[quad * 4 + i] = wp.where(wp.min(found) < 0, -1, found[i])


@wp.func
def _kept_vertex(matches: wp.array[int], twins: wp.array[int], start: int):
    """Return the source vertex that most quads of a one-ring match, and none contradicts, or -1.

    Fewer match by chance, where the source's faces are smaller than a voxel.
    """
    corner = int(start)
    found = int(-1)
    votes = int(0)
    while True:
        if found >= 0 and matches[corner] >= 0 and matches[corner] != found:
            return -1
        found = wp.max(found, matches[corner])
        votes += wp.where(matches[corner] >= 0, 1, -1)
        corner = next_around_vertex(twins, corner)
        if corner == start:
            break
    return wp.where(votes > 0, found, -1)


@wp.kernel
def _claim_vertices_kernel(
    first: int, matches: wp.array[int], twins: wp.array[int], outgoing: wp.array[int], claims: wp.array[int]
):
    """A thread owns a vertex."""
    vertex = first + wp.tid()
    claims[vertex] = _kept_vertex(matches, twins, outgoing[vertex])


@wp.func
def _sole_claim(claims: wp.array[int], vertex: int):
    """Return a vertex's claim, or -1 if another patch of its cell has the same. The two would meet in one point."""
    for other in range(wp.max(vertex - _MOST_PATCHES + 1, 0), wp.min(vertex + _MOST_PATCHES, claims.shape[0])):
        if other != vertex and claims[other] == claims[vertex]:
            return -1
    return claims[vertex]


@wp.func
def _along_normal(source: SourceTriangles, start: int, point: wp.vec3, normal: wp.vec3):
    """Return where the line through `point` meets the source near triangle `start`, or else a point close to that.

    The closest point would jump from one side of a ridge to the other, and mirror images could jump differently.
    """
    triangle = int(start)
    target = wp.vec3(point)
    steps = int(_STEPS)  # A variable, or Warp would unroll the loop and compile three walks.
    for _step in range(steps):
        face = source.faces[triangle]
        a = source.positions[face[0]]
        facing = wp.cross(source.positions[face[1]] - a, source.positions[face[2]] - a)
        height, slope = wp.dot(a - point, facing), wp.dot(normal, facing)
        if wp.abs(height) < _LONGEST_MOVE * wp.abs(slope):
            target = point + normal * (height / slope)
        found, _weights, _square, _is_blocked = walk_toward(source, triangle, target)
        triangle = found
    weights, _gap, _unclamped = closest_on_triangle(source, triangle, target)
    face = source.faces[triangle]
    a = source.positions[face[0]]
    return a + (source.positions[face[1]] - a) * weights[1] + (source.positions[face[2]] - a) * weights[2]


@wp.kernel
def _fit_vertices_kernel(
    first: int,
    source: SourceTriangles,
    triangles: wp.array[int],
    points: wp.array[wp.vec3],
    claims: wp.array[int],
    twins: wp.array[int],
    outgoing: wp.array[int],
    positions: wp.array[wp.vec3],
    kept: wp.array[int],
):
    """A thread owns a vertex. One on a cap or a sheath stays at the mean."""
    vertex = first + wp.tid()
    start = int(outgoing[vertex])
    kept[vertex] = _sole_claim(claims, vertex)
    if kept[vertex] >= 0:
        positions[vertex] = source.positions[kept[vertex]]
        return
    mean = wp.vec3(positions[vertex])
    corner = int(start)
    normal = wp.vec3()
    nearest = int(0)
    least = float(1e30)
    is_on_source = bool(True)
    while True:  # A walk from each quad, since seams stop walks and no quad should count more than another.
        quad = corner >> 2
        corner = next_around_vertex(twins, corner)
        normal += wp.cross(points[quad] - mean, points[corner >> 2] - mean)
        _weights, gap, _unclamped = closest_on_triangle(source, triangles[quad], points[quad])
        is_on_source = is_on_source and gap < _ON_SOURCE * _ON_SOURCE
        triangle, _found, square, _is_blocked = walk_toward(source, triangles[quad], mean)
        nearest = wp.where(square < least, triangle, nearest)
        least = wp.min(square, least)
        if corner == start:
            break
    target = wp.vec3(mean)
    if is_on_source:
        target = _along_normal(source, nearest, mean, wp.normalize(normal))
    positions[vertex] = _well_inside(mean, target)


@wp.func
def _corner_triangle(corners: wp.array[int], corner: int):
    """Return the triangle at a quad's corner. The four of them make up both ways to split the quad."""
    return wp.vec3i(corners[corner], corners[quad_step(corner, 1)], corners[quad_step(corner, 3)])


@wp.func
def _is_smooth(positions: wp.array[wp.vec3], corners: wp.array[int], twins: wp.array[int], start: int):
    """Tell whether all triangles of the quads around a vertex face much the same way as the first."""
    corner = int(start)
    facing = quad_normal(positions, corners, start >> 2)
    is_smooth = bool(True)
    while is_smooth:
        for i in range(4):
            face = _corner_triangle(corners, quad_step(corner, i))
            normal = wp.cross(positions[face[1]] - positions[face[0]], positions[face[2]] - positions[face[0]])
            is_smooth = is_smooth and wp.dot(normal, facing) > _SMOOTH_COS * wp.length(normal)
        corner = next_around_vertex(twins, corner)
        if corner == start:
            break
    return is_smooth


@wp.func
def _mark_collisions(
    positions: wp.array[wp.vec3],
    corners: wp.array[int],
    twins: wp.array[int],
    start: int,
    other_start: int,
    is_colliding: wp.array[bool],
):
    """Test the quads around one vertex against those around another, or the same, and mark the vertices of any hit."""
    corner = int(start)
    other = int(other_start)
    pairs = int(16)  # A variable, or Warp would unroll the loop.
    while True:
        if other > corner or start != other_start:
            for pair in range(pairs):
                first = _corner_triangle(corners, quad_step(corner, pair >> 2))
                second = _corner_triangle(corners, quad_step(other, pair))
                if collide(positions, first, second):
                    for i in range(3):
                        is_colliding[first[i]] = True
                        is_colliding[second[i]] = True
        other = next_around_vertex(twins, other)
        if other == other_start:
            corner = next_around_vertex(twins, corner)
            if corner == start:
                break


@wp.kernel
def _find_collisions_kernel(
    first: int,
    positions: wp.array[wp.vec3],
    corners: wp.array[int],
    twins: wp.array[int],
    outgoing: wp.array[int],
    is_colliding: wp.array[bool],
):
    """A thread tests the quads at one vertex, and only sets flags.

    A quad stays within the cells of its vertices, so it can meet only quads at the same vertex, or at that of another
    patch in the same cell, which comes next in order.
    """
    vertex = first + wp.tid()
    other = vertex + int(_is_smooth(positions, corners, twins, outgoing[vertex]))
    while other < positions.shape[0]:
        if wp.length_sq(_cell_of(positions[other]) - _cell_of(positions[vertex])) > 0.0:
            break
        _mark_collisions(positions, corners, twins, outgoing[vertex], outgoing[other], is_colliding)
        other += 1


@wp.kernel
def _retreat_kernel(
    first: int,
    means: wp.array[wp.vec3],
    kept: wp.array[int],
    is_colliding: wp.array[bool],
    positions: wp.array[wp.vec3],
):
    """A thread owns a vertex. It clears the flag of one that cannot go back, or already has."""
    vertex = first + wp.tid()
    mean = _well_inside(means[vertex], means[vertex])
    is_colliding[vertex] = is_colliding[vertex] and kept[vertex] < 0 and wp.length_sq(positions[vertex] - mean) > 0.0
    if is_colliding[vertex]:
        positions[vertex] = mean


def fit_vertices(
    half_edges: HalfEdges, source: SourceTriangles, points: wp.array, triangles: wp.array, crossed: wp.array
) -> wp.array:
    """Move vertices onto the source, in place. Return for each the source vertex whose place it took, or -1.

    For each quad, `points` has its crossing, `triangles` the source triangle there, and `crossed` the four vertices of
    that triangle's face, with a repeat if it has three. Vertices whose faces would cross go back to the mean.
    """
    positions, corners, device = half_edges.positions, half_edges.corners, points.device
    means, count = wp.clone(positions), len(positions)
    matches, kept = empty(len(corners), wp.int32, device), empty(count, wp.int32, device)
    launch(_match_quads_kernel, len(points), source, crossed, positions, corners, matches, cost=30)
    adjacency = half_edges.twins, half_edges.outgoing
    claims = empty(count, wp.int32, device)
    launch(_claim_vertices_kernel, count, matches, *adjacency, claims, cost=15)
    launch(_fit_vertices_kernel, count, source, triangles, points, claims, *adjacency, positions, kept, cost=300)
    while True:
        is_colliding = full(count, 0, wp.bool, device)
        launch(_find_collisions_kernel, count, positions, corners, *adjacency, is_colliding, cost=150)
        launch(_retreat_kernel, count, means, kept, is_colliding, positions, cost=3)
        if not read_back(is_colliding).any():
            return kept
