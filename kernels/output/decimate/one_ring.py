"""Half-edge collapse on a closed triangle mesh, and the tests that allow one.

Collapsing a vertex into its neighbour `target` replaces its one-ring by a *fan* of triangles, whose *apex* is that
neighbour. A *spoke* is an edge from the vertex to a neighbour. Every vertex removed so far is listed under the triangle
that now stands for it, so errors are measured against the uniform mesh and do not add up. Lengths are in voxels.
`wedges.py` explains wedges and borders.
"""

import warp as wp

from ...contour.half_edges import next_around_vertex, quad_step
from ...core.bits import NONE, bit, bit_of, unsigned
from ...core.minmax import larger, smaller

MAX_VALENCE = 12  # A vertex with more neighbours stays.
_LONGEST_EDGE = 2.0  # In voxels: of the uniform mesh, nearly always.

# A one-ring's relief is the greatest height of a neighbour above or below the centre.
_LEVEL = 0.15  # Of the tolerance. With less relief, a one-ring needs no quadric.
_MAX_LEVEL_RELIEF = 0.1  # In voxels.
_FLAT = 0.02  # Of the tolerance. With less relief, the removed vertex is not listed for later tests.
_MAX_FLAT_RELIEF = 0.01  # In voxels.

# The least altitude of a fan's triangle, in voxels.
_SLIVER_ALTITUDE = 0.03  # Unless the one-ring already has a thinner triangle.
_LEVEL_SLIVER = 0.2  # Of that, for a level one-ring.
_DEGENERATE_ALTITUDE = 1e-3  # In any case,
_ROUNDING = 1e-6  # plus this much of the distance from the origin.

# The least cosine between a fan's triangle and the one-ring's normal.
_GENTLE_COS = 0.8  # Always enough.
_COS_SLACK = 0.03  # How much steeper than the one-ring's steepest triangle it may be.
_STEEPEST_COS = 0.1  # Whatever the leeway.


@wp.struct
class CollapsingMesh:
    """Corner `3 * face + i` also stands for the half-edge that leaves it. A removed face starts with vertex -1."""

    positions: wp.array[wp.vec3]
    corners: wp.array[int]
    twins: wp.array[int]
    wedges: wp.array[int]  # Corners at one vertex have different wedges where a border runs between them.
    uvs: wp.array2d[wp.vec2]  # [map, wedge]
    quads: wp.array[int]  # The quad that each face was once half of.
    first_removed: wp.array[int]  # [face]: the head of its linked list of removed vertices, or -1.
    next_removed: wp.array[int]  # [removed vertex]: the next in its list, or -1.
    on_border: wp.array[bool]  # [removed vertex]
    outgoing: wp.array[int]  # A half-edge from each vertex that may go in this round, or -1 once it has.
    quad_corners: wp.array[int]  # These three describe the uniform mesh, as in `HalfEdges`.
    quad_twins: wp.array[int]
    quad_outgoing: wp.array[int]


@wp.struct
class OneRing:
    """The triangles around a vertex. Triangle i has the centre and neighbours i and i + 1.

    The arrays are a thread's scratch space. As matrices, Warp would copy them whole for each row that is read.
    """

    vertex: int
    centre: wp.vec3
    count: int
    corners: wp.array[int]  # The corner of each triangle at the centre.
    neighbours: wp.array[int]
    first_removed: wp.array[int]
    offsets: wp.array[wp.vec3]  # Of the neighbours, from the centre.
    dividers: wp.array[wp.vec3]  # Plane normals. Seen along `normal`, fan triangle i lies between i and i + 1.
    far_edges: wp.array[wp.vec3]  # Dotted with a point from the apex: 1 on a fan triangle's far edge, more beyond.
    slopes: wp.array[wp.vec3]  # Dotted with a point from the apex: its height above a fan triangle.
    borders: int  # A bit for each spoke that is a border.
    normal: wp.vec3
    is_level: bool
    is_flat: bool
    min_cos: float  # The least cosine between `normal` and a triangle.
    min_altitude: float  # Of its triangles, in voxels.
    quadric: wp.mat33  # For a move of the centre: the area-weighted mean squared distance from the triangles' planes.


@wp.func
def next_corner(corner: int):
    return unsigned(wp.where(unsigned(corner) % 3 == 2, corner - 2, corner + 1))


@wp.func
def previous_corner(corner: int):
    return unsigned(wp.where(unsigned(corner) % 3 == 0, corner + 2, corner - 1))


@wp.func
def face_at(mesh: CollapsingMesh, face: int):
    start = unsigned(3 * face)
    return wp.vec3i(mesh.corners[start], mesh.corners[unsigned(start + 1)], mesh.corners[unsigned(start + 2)])


@wp.func
def wrapped(ring: OneRing, spoke: int):
    """Return `spoke` modulo the valence, given that it is less than twice that."""
    return unsigned(wp.where(spoke >= ring.count, spoke - ring.count, spoke))


@wp.func
def _longest_edge_sq(a: wp.vec3, b: wp.vec3):
    """Return the squared length of the longest edge of the triangle with corners zero, `a` and `b`."""
    return larger(larger(wp.length_sq(a), wp.length_sq(b)), wp.length_sq(b - a))


@wp.func
def one_ring_at(mesh: CollapsingMesh, scratch: OneRing, start: int):
    """Return the one-ring of a corner's vertex, with a count of zero if it exceeds `MAX_VALENCE`."""
    ring = scratch
    corner, count, borders = int(start), int(0), int(0)
    ring.vertex = mesh.corners[start]
    ring.centre = mesh.positions[ring.vertex]
    while count == 0 or corner != start:
        if count == MAX_VALENCE:
            return ring
        ring.corners[count] = corner
        ring.neighbours[count] = mesh.corners[next_corner(corner)]
        ring.offsets[count] = mesh.positions[unsigned(ring.neighbours[count])] - ring.centre
        if mesh.wedges.shape[0] > 0:
            twin = mesh.twins[corner]
            if (
                mesh.wedges[corner] != mesh.wedges[next_corner(twin)]
                or mesh.wedges[twin] != mesh.wedges[next_corner(corner)]
            ):
                borders = borders | (1 << count)
        corner = mesh.twins[previous_corner(corner)]
        count += 1
    ring.count = count
    ring.borders = borders
    return ring


@wp.func
def with_shape(given: OneRing, tolerance: float):
    """Return the one-ring with its normal, its quadric and the measures of its shape filled in."""
    ring = given
    up = wp.vec3()
    last = wp.vec3(ring.offsets[ring.count - 1])
    relief = float(0.0)
    for i in range(ring.count):
        up += wp.cross(last, ring.offsets[i])
        last = wp.vec3(ring.offsets[i])
    for i in range(ring.count):
        relief = larger(relief, wp.abs(wp.dot(ring.offsets[i], up)))
    if relief < smaller(_LEVEL * tolerance, _MAX_LEVEL_RELIEF) * wp.length(up):
        ring.normal = wp.normalize(up)
        ring.is_level = True
        ring.is_flat = relief < smaller(_FLAT * tolerance, _MAX_FLAT_RELIEF) * wp.length(up)
        ring.min_cos = 1.0
        ring.min_altitude = _LEVEL_SLIVER * _SLIVER_ALTITUDE
        return ring
    total = wp.vec3()
    quadric = wp.mat33()
    areas = float(1e-12)
    min_altitude = float(1e9)
    for i in range(ring.count):
        a, b = ring.offsets[i], ring.offsets[wrapped(ring, i + 1)]
        across = wp.cross(a, b)
        area = wp.length(across) + 1e-12
        normal = across * (1.0 / area)
        ring.slopes[i] = normal
        total += normal * wp.sqrt(larger(1.0 - wp.dot(a, b) / wp.sqrt(wp.length_sq(a) * wp.length_sq(b) + 1e-24), 0.0))
        quadric += wp.outer(across, normal)
        areas += area
        min_altitude = smaller(min_altitude, area * area / _longest_edge_sq(a, b))
    ring.normal = wp.normalize(total)
    min_cos = float(1.0)
    for i in range(ring.count):
        min_cos = smaller(min_cos, wp.dot(ring.slopes[i], ring.normal))
    ring.min_cos = min_cos
    ring.min_altitude = wp.sqrt(min_altitude)
    ring.quadric = quadric * (1.0 / areas)
    return ring


@wp.func
def lay_fan(ring: OneRing, target: int, leeway: float):
    """Store the planes of the fan from `target`. Return False if it has a new sliver or is much steeper."""
    apex = ring.offsets[target]
    least_cos = larger(smaller(_GENTLE_COS, ring.min_cos - _COS_SLACK) - leeway, _STEEPEST_COS)
    min_altitude = larger(
        smaller(_SLIVER_ALTITUDE, ring.min_altitude), _DEGENERATE_ALTITUDE + _ROUNDING * wp.length(ring.centre)
    )
    a = ring.offsets[wrapped(ring, target + 1)] - apex
    ring.dividers[0] = wp.normalize(wp.cross(ring.normal, a))
    for i in range(ring.count - 2):
        b = ring.offsets[wrapped(ring, target + i + 2)] - apex
        across = wp.cross(a, b)
        square = wp.length_sq(across)
        projected = wp.dot(across, ring.normal)
        if projected * wp.abs(
            projected
        ) <= least_cos * least_cos * square or square < min_altitude * min_altitude * _longest_edge_sq(a, b):
            return False
        ring.slopes[i] = across * (1.0 / projected)
        ring.far_edges[i] = wp.cross(b - a, ring.normal) * (1.0 / projected)
        ring.dividers[i + 1] = wp.cross(ring.normal, b) * (1.0 / wp.length(b))
        a = b
    return True


@wp.func
def _locate(ring: OneRing, p: wp.vec3):
    """Return the fan's triangle under `p`, given from the apex, and about how far `p` is inside its dividers."""
    found = int(0)
    best = float(-1e30)
    before = wp.dot(ring.dividers[0], p)
    for i in range(ring.count - 2):
        after = wp.dot(ring.dividers[i + 1], p)
        depth = smaller(before, -after)
        found = wp.where(depth > best, i, found)
        best = larger(depth, best)
        before = after
    return found, best


@wp.func
def _edges_stay_within(mesh: CollapsingMesh, ring: OneRing, point: int, apex: wp.vec3, divider: int, tolerance: float):
    """Test the uniform mesh's edges from a vertex where they pass a crease of the fan, which may cut between them."""
    p = mesh.positions[unsigned(point)] - ring.centre - apex
    normal = ring.dividers[divider]
    corner = int(mesh.quad_outgoing[point])
    while True:
        for step in range(1, 3):
            q = mesh.positions[mesh.quad_corners[quad_step(corner, step)]] - ring.centre - apex
            before, after = wp.dot(p, normal), wp.dot(q, normal)
            is_edge = step == 1 or (corner & 1) == 0
            if is_edge and before * after < 0.0:
                if wp.abs(wp.dot(ring.slopes[divider], p * after - q * before)) > tolerance * wp.abs(after - before):
                    return False
        corner = next_around_vertex(mesh.quad_twins, corner)
        if corner == mesh.quad_outgoing[point]:
            break
    return True


@wp.func
def _segment_distance(p: wp.vec3, a: wp.vec3, b: wp.vec3):
    return wp.length(p - a - (b - a) * wp.clamp(wp.dot(p - a, b - a) / wp.length_sq(b - a), 0.0, 1.0))


@wp.func
def _point_stays_within(mesh: CollapsingMesh, ring: OneRing, point: int, target: int, tolerance: float):
    """Return whether a removed vertex, and its edges in the uniform mesh, are within `tolerance` of the fan."""
    apex = ring.offsets[target]
    p = mesh.positions[unsigned(point)] - ring.centre - apex
    found, depth = _locate(ring, p)
    if depth < 0.0 or wp.dot(ring.far_edges[found], p) > 1.0:  # Seen along the normal, it is beside the fan.
        a, b = (
            ring.offsets[wrapped(ring, target + found + 1)] - apex,
            ring.offsets[wrapped(ring, target + found + 2)] - apex,
        )
        if (
            smaller(
                _segment_distance(p, a, b),
                smaller(_segment_distance(p, wp.vec3(), a), _segment_distance(p, wp.vec3(), b)),
            )
            > tolerance
        ):
            return False
    elif wp.abs(wp.dot(ring.slopes[found], p)) > tolerance:
        return False
    for divider in range(1, wp.where(depth < _LONGEST_EDGE, ring.count - 2, 0)):
        if wp.abs(wp.dot(ring.slopes[divider - int(divider <= found)], p)) > tolerance:
            if wp.abs(wp.dot(ring.dividers[divider], p)) < _LONGEST_EDGE:
                if not _edges_stay_within(mesh, ring, point, apex, divider, tolerance):
                    return False
    return True


@wp.func
def stays_within(mesh: CollapsingMesh, ring: OneRing, target: int, tolerance: float, slack: float):
    """Return whether the fan is within `tolerance` of every vertex it stands for, and its border within `slack`."""
    apex = ring.offsets[target]
    others = ring.borders & ~(1 << target)
    far = ring.offsets[int(wp.bit_count(wp.uint64((others - 1) & ~others & 2047)))]
    if others != 0 and _segment_distance(wp.vec3(), far, apex) > slack:
        return False
    point = wp.where(ring.is_flat, -1, ring.vertex)
    spoke = int(0)
    while True:
        while point < 0 and spoke < ring.count:
            point = mesh.first_removed[unsigned(ring.corners[spoke]) // 3]
            spoke += 1
        if point < 0:
            break
        if not _point_stays_within(mesh, ring, point, target, (1.0 - 2.0 * _FLAT) * tolerance):
            return False
        if others != 0 and mesh.on_border[point]:
            p = mesh.positions[unsigned(point)] - ring.centre
            if (
                _segment_distance(p, far, apex) > slack
                and smaller(_segment_distance(p, wp.vec3(), far), _segment_distance(p, wp.vec3(), apex)) <= slack
            ):
                return False
        point = mesh.next_removed[point]
    return True


@wp.func
def keeps_uvs(mesh: CollapsingMesh, ring: OneRing, target: int, drift: float):
    """Return whether the fan moves the texture at the removed vertex by no more than `drift` voxels."""
    apex = ring.offsets[target]
    found, _depth = _locate(ring, -apex)
    spoke = wrapped(ring, target + found + 1)
    corner = ring.corners[spoke]
    a = ring.offsets[spoke] - apex
    b = ring.offsets[wrapped(ring, spoke + 1)] - apex
    scale = 1.0 / wp.dot(wp.cross(a, b), ring.normal)
    s, t = wp.dot(wp.cross(b, apex), ring.normal) * scale, wp.dot(wp.cross(apex, a), ring.normal) * scale
    stays = next_corner(ring.corners[target])
    if mesh.wedges[corner] != mesh.wedges[ring.corners[target]]:  # The triangle is on the other side of a border.
        stays = previous_corner(ring.corners[wrapped(ring, target + ring.count - 1)])
    for uv_map in range(mesh.uvs.shape[0]):
        own = mesh.uvs[uv_map, mesh.wedges[corner]]
        start = mesh.uvs[uv_map, mesh.wedges[stays]] - own
        first = mesh.uvs[uv_map, mesh.wedges[next_corner(corner)]] - own
        second = mesh.uvs[uv_map, mesh.wedges[previous_corner(corner)]] - own
        change = wp.length_sq(start) + wp.length_sq(first) + wp.length_sq(second)
        size = wp.length_sq(apex) + wp.length_sq(a + apex) + wp.length_sq(b + apex)
        if wp.length_sq(start + (first - start) * s + (second - start) * t) * size > drift * drift * change:
            return False
    return True


@wp.func
def keeps_topology(mesh: CollapsingMesh, ring: OneRing, target: int):
    """Test the link condition: the two ends of the edge share no neighbours but the two opposite it."""
    start = next_corner(ring.corners[target])
    sieve = wp.uint64(NONE)
    for i in range(2, ring.count - 1):
        sieve = sieve | bit(ring.neighbours[wrapped(ring, target + i)] & 63)
    corner, shared, count = int(start), int(0), int(0)
    while count == 0 or corner != start:
        end = mesh.corners[next_corner(corner)]
        for i in range(2, (ring.count - 1) * bit_of(sieve, end & 63)):
            shared += int(ring.neighbours[wrapped(ring, target + i)] == end)
        corner = mesh.twins[previous_corner(corner)]
        count += 1
    return shared == 0 and count + ring.count > 6  # A tetrahedron is the least that a shell can be.


@wp.func
def _list_point(mesh: CollapsingMesh, ring: OneRing, target: int, point: int):
    """Add a removed vertex to the list of the fan's triangle under it."""
    found, _depth = _locate(ring, mesh.positions[unsigned(point)] - ring.centre - ring.offsets[target])
    face = unsigned(ring.corners[wrapped(ring, target + found + 1)]) // 3
    mesh.next_removed[point] = mesh.first_removed[face]
    mesh.first_removed[face] = point


@wp.func
def _make_twins(mesh: CollapsingMesh, half_edge: int, other: int):
    mesh.twins[half_edge] = other
    mesh.twins[other] = half_edge


@wp.func
def collapse(mesh: CollapsingMesh, ring: OneRing, target: int):
    """Collapse the one-ring's centre into neighbour `target`, whose fan `lay_fan` has stored."""
    count = ring.count
    for i in range(count):
        ring.first_removed[i] = mesh.first_removed[unsigned(ring.corners[i]) // 3]
        mesh.first_removed[unsigned(ring.corners[i]) // 3] = -1
    for i in range(count):
        point = int(ring.first_removed[i])
        while point >= 0:
            following = mesh.next_removed[point] + 0
            _list_point(mesh, ring, target, point)
            point = following
    mesh.on_border[ring.vertex] = ring.borders != 0
    if not ring.is_flat or ring.borders != 0:
        _list_point(mesh, ring, target, ring.vertex)

    after, before = ring.corners[target], ring.corners[wrapped(ring, target + count - 1)]
    if mesh.wedges.shape[0] > 0:  # A corner beyond a border keeps its own values, which is better than smearing.
        for i in range(1, count - 1):
            if (ring.borders >> wrapped(ring, target + i)) & 1 != 0:
                break
            mesh.wedges[ring.corners[wrapped(ring, target + i)]] = mesh.wedges[next_corner(after)]
        for i in range(2, count):
            if (ring.borders >> wrapped(ring, target + count - i + 1)) & 1 != 0:
                break
            mesh.wedges[ring.corners[wrapped(ring, target + count - i)]] = mesh.wedges[previous_corner(before)]
    for i in range(1, count - 1):
        mesh.corners[ring.corners[wrapped(ring, target + i)]] = ring.neighbours[target]
    _make_twins(mesh, mesh.twins[next_corner(after)], ring.corners[wrapped(ring, target + 1)])
    _make_twins(mesh, mesh.twins[next_corner(before)], previous_corner(ring.corners[wrapped(ring, target + count - 2)]))
    mesh.outgoing[ring.vertex] = -1
    mesh.outgoing[ring.neighbours[target]] = ring.corners[wrapped(ring, target + 1)]
    mesh.outgoing[ring.neighbours[wrapped(ring, target + 1)]] = next_corner(ring.corners[wrapped(ring, target + 1)])
    mesh.outgoing[ring.neighbours[wrapped(ring, target + count - 1)]] = previous_corner(
        ring.corners[wrapped(ring, target + count - 2)]
    )
    mesh.corners[after // 3 * 3] = -1
    mesh.corners[before // 3 * 3] = -1
