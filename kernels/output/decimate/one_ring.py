"""A closed triangle mesh that loses vertices, and the star of triangles around one of them.

Removing the centre of a star in favour of one of its rim vertices leaves a fan. Every vertex removed so far is
listed under the triangle that now stands for it, so that errors are measured and do not add up.
"""

import warp as wp

from ...contour.half_edges import around, quad_step
from ...core.bits import NONE, bit, bit_of
from ...grid.band import larger, smaller

MOST_SPOKES = 12
_THINNEST = 0.03
_LEVEL = 0.15  # Of the tolerance. A star that is level within this needs no closer look.
_FLAT = 0.02  # One within this leaves no point to test later.
_LONGEST_EDGE = 2.0  # Of the uniform mesh, nearly always.


@wp.struct
class Shrinking:
    """Corner `3 * face + i` also stands for the side that leaves it. A dead face starts with vertex -1."""

    positions: wp.array[wp.vec3]
    corners: wp.array[int]
    twins: wp.array[int]
    wedges: wp.array[int]  # Corners at one vertex have different wedges where a border runs between them.
    uvs: wp.array2d[wp.vec2]  # [map, wedge]
    quads: wp.array[int]  # The quad that each face was once half of.
    heads: wp.array[int]  # The first removed vertex under each face.
    links: wp.array[int]  # The next, for each removed vertex.
    on_border: wp.array[bool]
    handles: wp.array[int]  # A corner at each vertex that may go in this round.
    quad_corners: wp.array[int]  # These three describe the uniform mesh, as in `HalfEdges`.
    quad_twins: wp.array[int]
    anchors: wp.array[int]


@wp.struct
class OneRing:
    """Triangle i has the centre and rim vertices i and i + 1. Positions are from the centre.

    Its arrays are a thread's scratch space. Warp would copy a whole matrix for each row that is read.
    """

    vertex: int
    centre: wp.vec3
    count: int
    spokes: wp.array[int]  # The corner of each triangle at the centre.
    ends: wp.array[int]
    heads: wp.array[int]
    rim: wp.array[wp.vec3]
    dividers: wp.array[wp.vec3]  # Triangle i of the fan lies between i and i + 1, as seen along `normal`.
    fences: wp.array[wp.vec3]  # Each gives 1 on the outer side of a triangle of the fan, and more beyond.
    slopes: wp.array[wp.vec3]  # Each gives a point's height above a triangle of the fan.
    borders: int  # A bit for each spoke.
    normal: wp.vec3
    is_level: bool
    is_flat: bool
    flatness: float  # The least cosine between `normal` and a triangle.
    thinnest: float
    stiffness: wp.mat33  # Gives the mean square by which a move of the centre leaves the triangles.


@wp.func
def next_corner(corner: int):
    return wp.where(corner % 3 == 2, corner - 2, corner + 1)


@wp.func
def previous_corner(corner: int):
    return wp.where(corner % 3 == 0, corner + 2, corner - 1)


@wp.func
def face_at(mesh: Shrinking, face: int):
    return wp.vec3i(mesh.corners[3 * face], mesh.corners[3 * face + 1], mesh.corners[3 * face + 2])


@wp.func
def wrapped(ring: OneRing, spoke: int):
    return wp.where(spoke >= ring.count, spoke - ring.count, spoke)


@wp.func
def _longest(a: wp.vec3, b: wp.vec3):
    """Give the squared length of a triangle's longest side."""
    return larger(larger(wp.length_sq(a), wp.length_sq(b)), wp.length_sq(b - a))


@wp.func
def star_at(mesh: Shrinking, scratch: OneRing, start: int):
    """Give the star around a corner's vertex, with a count of zero if it has too many spokes."""
    ring = scratch
    corner, count, borders = int(start), int(0), int(0)
    ring.vertex = mesh.corners[start]
    ring.centre = mesh.positions[ring.vertex]
    while count == 0 or corner != start:
        if count == MOST_SPOKES:
            return ring
        ring.spokes[count] = corner
        ring.ends[count] = mesh.corners[next_corner(corner)]
        ring.rim[count] = mesh.positions[ring.ends[count]] - ring.centre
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
def measured(given: OneRing, tolerance: float):
    """Give a star with its normal and all that follows it."""
    ring = given
    up, last, relief = wp.vec3(), wp.vec3(ring.rim[ring.count - 1]), float(0.0)
    for i in range(ring.count):
        up += wp.cross(last, ring.rim[i])
        last = wp.vec3(ring.rim[i])
    for i in range(ring.count):
        relief = larger(relief, wp.abs(wp.dot(ring.rim[i], up)))
    if relief < smaller(_LEVEL * tolerance, 0.1) * wp.length(up):
        ring.normal = wp.normalize(up)
        ring.is_level = True
        ring.is_flat = relief < smaller(_FLAT * tolerance, 0.01) * wp.length(up)
        ring.flatness = 1.0
        ring.thinnest = 0.2 * _THINNEST
        return ring
    total, stiffness, areas, thinnest = wp.vec3(), wp.mat33(), float(1e-12), float(1e9)
    for i in range(ring.count):
        a, b = ring.rim[i], ring.rim[wrapped(ring, i + 1)]
        across = wp.cross(a, b)
        area = wp.length(across) + 1e-12
        normal = across * (1.0 / area)
        ring.slopes[i] = normal
        total += normal * wp.sqrt(larger(1.0 - wp.dot(a, b) / wp.sqrt(wp.length_sq(a) * wp.length_sq(b) + 1e-24), 0.0))
        stiffness += wp.outer(across, normal)
        areas += area
        thinnest = smaller(thinnest, area * area / _longest(a, b))
    ring.normal = wp.normalize(total)
    flatness = float(1.0)
    for i in range(ring.count):
        flatness = smaller(flatness, wp.dot(ring.slopes[i], ring.normal))
    ring.flatness = flatness
    ring.thinnest = wp.sqrt(thinnest)
    ring.stiffness = stiffness * (1.0 / areas)
    return ring


@wp.func
def lay_fan(ring: OneRing, target: int, leeway: float):
    """Lay a fan from a rim vertex. Refuse one with a new sliver, or a triangle much steeper than the star's."""
    apex = ring.rim[target]
    steepest = larger(smaller(0.8, ring.flatness - 0.03) - leeway, 0.1)
    thinnest = larger(smaller(_THINNEST, ring.thinnest), 1e-3 + 1e-6 * wp.length(ring.centre))
    a = ring.rim[wrapped(ring, target + 1)] - apex
    ring.dividers[0] = wp.normalize(wp.cross(ring.normal, a))
    for i in range(ring.count - 2):
        b = ring.rim[wrapped(ring, target + i + 2)] - apex
        across = wp.cross(a, b)
        square, shadow = wp.length_sq(across), wp.dot(across, ring.normal)
        if shadow * wp.abs(shadow) <= steepest * steepest * square or square < thinnest * thinnest * _longest(a, b):
            return False
        ring.slopes[i] = across * (1.0 / shadow)
        ring.fences[i] = wp.cross(b - a, ring.normal) * (1.0 / shadow)
        ring.dividers[i + 1] = wp.cross(ring.normal, b) * (1.0 / wp.length(b))
        a = b
    return True


@wp.func
def _locate(ring: OneRing, p: wp.vec3):
    """Give the fan's triangle that a point, from its apex, lies over, and about how far it is from its sides."""
    found, best, before = int(0), float(-1e30), wp.dot(ring.dividers[0], p)
    for i in range(ring.count - 2):
        after = wp.dot(ring.dividers[i + 1], p)
        depth = smaller(before, -after)
        found = wp.where(depth > best, i, found)
        best = larger(depth, best)
        before = after
    return found, best


@wp.func
def _edges_stay_within(mesh: Shrinking, ring: OneRing, point: int, apex: wp.vec3, divider: int, tolerance: float):
    """Test the uniform mesh's edges from a point where they pass a crease of the fan, which may cut between points."""
    p, normal = mesh.positions[point] - ring.centre - apex, ring.dividers[divider]
    corner = int(mesh.anchors[point])
    while True:
        for step in range(1, 3):
            q = mesh.positions[mesh.quad_corners[quad_step(corner, step)]] - ring.centre - apex
            before, after = wp.dot(p, normal), wp.dot(q, normal)
            is_edge = step == 1 or (corner & 1) == 0
            if is_edge and before * after < 0.0:
                if wp.abs(wp.dot(ring.slopes[divider], p * after - q * before)) > tolerance * wp.abs(after - before):
                    return False
        corner = around(mesh.quad_twins, corner)
        if corner == mesh.anchors[point]:
            break
    return True


@wp.func
def _gap(p: wp.vec3, a: wp.vec3, b: wp.vec3):
    return wp.length(p - a - (b - a) * wp.clamp(wp.dot(p - a, b - a) / wp.length_sq(b - a), 0.0, 1.0))


@wp.func
def _point_stays_within(mesh: Shrinking, ring: OneRing, point: int, target: int, tolerance: float):
    apex = ring.rim[target]
    p = mesh.positions[point] - ring.centre - apex
    found, depth = _locate(ring, p)
    if depth < 0.0 or wp.dot(ring.fences[found], p) > 1.0:  # Seen from this way, it is beside the fan.
        a, b = ring.rim[wrapped(ring, target + found + 1)] - apex, ring.rim[wrapped(ring, target + found + 2)] - apex
        if smaller(_gap(p, a, b), smaller(_gap(p, wp.vec3(), a), _gap(p, wp.vec3(), b))) > tolerance:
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
def stays_within(mesh: Shrinking, ring: OneRing, target: int, tolerance: float, slack: float):
    """Tell whether a fan is within `tolerance` of all that it stands for, and its border within `slack`."""
    apex, others = ring.rim[target], ring.borders & ~(1 << target)
    far = ring.rim[int(wp.bit_count(wp.uint64((others - 1) & ~others & 2047)))]
    if others != 0 and _gap(wp.vec3(), far, apex) > slack:
        return False
    point, spoke = wp.where(ring.is_flat, -1, ring.vertex), int(0)
    while True:
        while point < 0 and spoke < ring.count:
            point = mesh.heads[ring.spokes[spoke] // 3]
            spoke += 1
        if point < 0:
            break
        if not _point_stays_within(mesh, ring, point, target, (1.0 - 2.0 * _FLAT) * tolerance):
            return False
        if others != 0 and mesh.on_border[point]:
            p = mesh.positions[point] - ring.centre
            if _gap(p, far, apex) > slack and smaller(_gap(p, wp.vec3(), far), _gap(p, wp.vec3(), apex)) <= slack:
                return False
        point = mesh.links[point]
    return True


@wp.func
def keeps_textures(mesh: Shrinking, ring: OneRing, target: int, drift: float):
    """Tell whether a fan moves the texture at the star's centre by no more than `drift`."""
    apex = ring.rim[target]
    found, _depth = _locate(ring, -apex)
    spoke = wrapped(ring, target + found + 1)
    corner, a, b = ring.spokes[spoke], ring.rim[spoke] - apex, ring.rim[wrapped(ring, spoke + 1)] - apex
    scale = 1.0 / wp.dot(wp.cross(a, b), ring.normal)
    s, t = wp.dot(wp.cross(b, apex), ring.normal) * scale, wp.dot(wp.cross(apex, a), ring.normal) * scale
    stays = next_corner(ring.spokes[target])
    if mesh.wedges[corner] != mesh.wedges[ring.spokes[target]]:  # The triangle is on the other side of a border.
        stays = previous_corner(ring.spokes[wrapped(ring, target + ring.count - 1)])
    for layer in range(mesh.uvs.shape[0]):
        own = mesh.uvs[layer, mesh.wedges[corner]]
        start = mesh.uvs[layer, mesh.wedges[stays]] - own
        first = mesh.uvs[layer, mesh.wedges[next_corner(corner)]] - own
        second = mesh.uvs[layer, mesh.wedges[previous_corner(corner)]] - own
        change = wp.length_sq(start) + wp.length_sq(first) + wp.length_sq(second)
        size = wp.length_sq(apex) + wp.length_sq(a + apex) + wp.length_sq(b + apex)
        if wp.length_sq(start + (first - start) * s + (second - start) * t) * size > drift * drift * change:
            return False
    return True


@wp.func
def keeps_topology(mesh: Shrinking, ring: OneRing, target: int):
    """Tell whether the vertex that stays is joined to no more of the rim than its two neighbours there."""
    start, sieve = next_corner(ring.spokes[target]), wp.uint64(NONE)
    for i in range(2, ring.count - 1):
        sieve = sieve | bit(ring.ends[wrapped(ring, target + i)] & 63)
    corner, shared, count = int(start), int(0), int(0)
    while count == 0 or corner != start:
        end = mesh.corners[next_corner(corner)]
        for i in range(2, (ring.count - 1) * bit_of(sieve, end & 63)):
            shared += int(ring.ends[wrapped(ring, target + i)] == end)
        corner = mesh.twins[previous_corner(corner)]
        count += 1
    return shared == 0 and count + ring.count > 6  # A tetrahedron is the least that a shell can be.


@wp.func
def _list_point(mesh: Shrinking, ring: OneRing, target: int, point: int):
    found, _depth = _locate(ring, mesh.positions[point] - ring.centre - ring.rim[target])
    face = ring.spokes[wrapped(ring, target + found + 1)] // 3
    mesh.links[point] = mesh.heads[face]
    mesh.heads[face] = point


@wp.func
def _join(mesh: Shrinking, side: int, other: int):
    mesh.twins[side] = other
    mesh.twins[other] = side


@wp.func
def collapse(mesh: Shrinking, ring: OneRing, target: int):
    """Replace a star by its fan."""
    count = ring.count
    for i in range(count):
        ring.heads[i] = mesh.heads[ring.spokes[i] // 3]
        mesh.heads[ring.spokes[i] // 3] = -1
    for i in range(count):
        point = int(ring.heads[i])
        while point >= 0:
            following = mesh.links[point] + 0
            _list_point(mesh, ring, target, point)
            point = following
    mesh.on_border[ring.vertex] = ring.borders != 0
    if not ring.is_flat or ring.borders != 0:
        _list_point(mesh, ring, target, ring.vertex)

    after, before = ring.spokes[target], ring.spokes[wrapped(ring, target + count - 1)]
    if mesh.wedges.shape[0] > 0:  # A corner beyond a border keeps its own values, which is better than smearing.
        for i in range(1, count - 1):
            if (ring.borders >> wrapped(ring, target + i)) & 1 != 0:
                break
            mesh.wedges[ring.spokes[wrapped(ring, target + i)]] = mesh.wedges[next_corner(after)]
        for i in range(2, count):
            if (ring.borders >> wrapped(ring, target + count - i + 1)) & 1 != 0:
                break
            mesh.wedges[ring.spokes[wrapped(ring, target + count - i)]] = mesh.wedges[previous_corner(before)]
    for i in range(1, count - 1):
        mesh.corners[ring.spokes[wrapped(ring, target + i)]] = ring.ends[target]
    _join(mesh, mesh.twins[next_corner(after)], ring.spokes[wrapped(ring, target + 1)])
    _join(mesh, mesh.twins[next_corner(before)], previous_corner(ring.spokes[wrapped(ring, target + count - 2)]))
    mesh.handles[ring.vertex] = -1
    mesh.handles[ring.ends[target]] = ring.spokes[wrapped(ring, target + 1)]
    mesh.handles[ring.ends[wrapped(ring, target + 1)]] = next_corner(ring.spokes[wrapped(ring, target + 1)])
    mesh.handles[ring.ends[wrapped(ring, target + count - 1)]] = previous_corner(
        ring.spokes[wrapped(ring, target + count - 2)]
    )
    mesh.corners[after // 3 * 3] = -1
    mesh.corners[before // 3 * 3] = -1
