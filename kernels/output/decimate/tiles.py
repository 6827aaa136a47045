"""A tile: a cube of space in which one thread collapses edges, and keeps triangles from intersecting.

Only one-rings wholly inside the tile change, and their fans stay inside it. So threads never meet, and a fan can hit
nothing but the tile's own members.
"""

import warp as wp

from ...core.bits import NONE, ONE, lowest_bit, unsigned
from ...core.minmax import highest, larger, lowest, smaller
from ...grid.band import Slab
from ..collisions import box_of, boxes_meet, collide
from .one_ring import CollapsingMesh, OneRing, face_at, wrapped

BOUNDS_COLUMNS = 9  # For each member: its lowest corner, its highest corner, and its normal.
_FACING_COS_SQ = 0.09  # A member faces a direction if the squared cosine is at least this: within about 73 degrees.
_OPPOSED = 1e-3  # In voxels squared. A member's area vector opposes a normal if their product is below this.
_HEIGHT_MARGIN = 0.01  # In voxels, above and below a one-ring.
_SWEPT_MARGIN = 1e-3  # A point counts as inside a tetrahedron by this much of its largest sub-volume,
_SWEPT_VOLUME = 1e-3  # if six times that volume is at least this, in voxels cubed.


@wp.struct
class Tile:
    """One thread's tile, with the arrays that all tiles divide among them."""

    key: wp.int64
    start: int  # Its range in `members`.
    stop: int
    first_row: int  # In `bounds`, each row of which describes 64 members.
    facing: wp.vec3  # A direction that all its members face, if there is one, or zero.
    vertex_keys: wp.array[wp.int64]  # The key of each vertex's tile.
    members: wp.array[int]  # The faces that touch each tile.
    vertices: wp.array[int]  # Room to list its vertices, of which a closed mesh has fewer than members.
    member_of: wp.array[int]  # Where each face that can change is among the members.
    bounds: wp.array2d[Slab]
    row_boxes: wp.array2d[wp.vec3]  # The lowest and highest corner of each row of `bounds`.


@wp.func
def owns(tile: Tile, vertex: int):
    return tile.vertex_keys[unsigned(vertex)] == tile.key


@wp.func
def _is_relevant(tile: Tile, face: wp.vec3i):
    """Return False for removed faces, and those wholly in another tile, whose thread may be changing them."""
    if face[0] < 0:
        return False
    key = tile.vertex_keys[unsigned(face[0])]
    return key == tile.key or key != tile.vertex_keys[unsigned(face[1])] or key != tile.vertex_keys[unsigned(face[2])]


@wp.func
def _normal(mesh: CollapsingMesh, face: wp.vec3i):
    a = mesh.positions[unsigned(face[0])]
    return wp.cross(mesh.positions[unsigned(face[1])] - a, mesh.positions[unsigned(face[2])] - a)


@wp.func
def common_facing(mesh: CollapsingMesh, tile: Tile):
    """Return a direction that all members face, or zero. With one, they are a height field and cannot intersect."""
    facing = wp.vec3()
    for attempt in range(int(3)):
        is_common = bool(True)
        for member in range(tile.start, tile.stop):
            face = face_at(mesh, tile.members[member])
            if _is_relevant(tile, face):
                normal = _normal(mesh, face)
                lean = wp.dot(normal, facing)
                if lean <= 0.0 or lean * lean < _FACING_COS_SQ * wp.length_sq(normal) * wp.length_sq(facing):
                    facing += wp.normalize(normal)
                    is_common = False
                    if attempt == 2:
                        return wp.vec3()
        if is_common:
            break
    return wp.normalize(facing)


@wp.func
def _store_bounds(mesh: CollapsingMesh, tile: Tile, member: int):
    low, high, normal = wp.vec3(1e30), wp.vec3(-1e30), wp.vec3()
    if member < tile.stop:
        face = face_at(mesh, tile.members[member])
        if _is_relevant(tile, face):
            low, high = box_of(mesh.positions, face)
            normal = _normal(mesh, face)
            if owns(tile, face[0]) and owns(tile, face[1]) and owns(tile, face[2]):
                tile.member_of[tile.members[member]] = member
    row, lane = tile.first_row + ((member - tile.start) >> 6), (member - tile.start) & 63
    tile.row_boxes[row, 0] = lowest(tile.row_boxes[row, 0], low)
    tile.row_boxes[row, 1] = highest(tile.row_boxes[row, 1], high)
    for axis in range(3):
        tile.bounds[row, axis][lane] = low[axis]
        tile.bounds[row, 3 + axis][lane] = high[axis]
        tile.bounds[row, 6 + axis][lane] = normal[axis]


@wp.func
def store_member_bounds(mesh: CollapsingMesh, tile: Tile):
    for row in range((tile.stop - tile.start + 63) >> 6):
        tile.row_boxes[tile.first_row + row, 0] = wp.vec3(1e30)
        tile.row_boxes[tile.first_row + row, 1] = wp.vec3(-1e30)
        for lane in range(64):
            _store_bounds(mesh, tile, tile.start + row * 64 + lane)


@wp.func
def store_fan_bounds(mesh: CollapsingMesh, tile: Tile, ring: OneRing):
    for i in range(ring.count):
        _store_bounds(mesh, tile, tile.member_of[ring.corners[i] // 3])


@wp.func
def faces_common_way(tile: Tile, ring: OneRing):
    """Return whether every triangle of the fan faces the tile's common direction."""
    least = float(1.0)
    for i in range(ring.count - 2):
        least = smaller(least, wp.dot(ring.slopes[i], tile.facing))
    return least > 0.0


@wp.func
def _is_swept(mesh: CollapsingMesh, centre: wp.vec3, face: wp.vec3i, point: wp.vec3):
    """Return whether a point lies between a one-ring's centre and a triangle of its fan, as a small shell may."""
    a, b, c = (
        mesh.positions[unsigned(face[0])] - point,
        mesh.positions[unsigned(face[1])] - point,
        mesh.positions[unsigned(face[2])] - point,
    )
    d = centre - point
    ab, cd = wp.cross(a, b), wp.cross(c, d)
    volumes = wp.vec4(wp.dot(ab, c), -wp.dot(ab, d), wp.dot(cd, a), -wp.dot(cd, b))
    least = smaller(smaller(volumes[0], volumes[1]), smaller(volumes[2], volumes[3]))
    most = larger(larger(volumes[0], volumes[1]), larger(volumes[2], volumes[3]))
    return (least > _SWEPT_MARGIN * most and most > _SWEPT_VOLUME) or (
        most < _SWEPT_MARGIN * least and least < -_SWEPT_VOLUME
    )


@wp.func
def _fan_meets(mesh: CollapsingMesh, ring: OneRing, target: int, face: wp.vec3i):
    """Return whether the fan from `target` intersects `face`, or has swept past it."""
    if face[0] == ring.vertex or face[1] == ring.vertex or face[2] == ring.vertex:
        return False
    low, high = box_of(mesh.positions, face)
    is_detached = bool(True)
    for i in range(ring.count):
        is_detached = is_detached and ring.neighbours[i] != face[0]
    for i in range(target + 1, target + ring.count - 1):
        own = wp.vec3i(
            ring.neighbours[target], ring.neighbours[wrapped(ring, i)], ring.neighbours[wrapped(ring, i + 1)]
        )
        own_low, own_high = box_of(mesh.positions, own)
        if is_detached and _is_swept(mesh, ring.centre, own, mesh.positions[unsigned(face[0])]):
            return True
        if boxes_meet(low, high, own_low, own_high):
            if collide(mesh.positions, own, face):
                return True
    return False


@wp.func
def _scan_members(mesh: CollapsingMesh, tile: Tile, ring: OneRing, target: int, is_exact: bool):
    """Return whether a member opposes the one-ring at its height or, if `is_exact`, whether any meets the fan."""
    low = wp.vec3()
    high = wp.vec3()
    under = float(0.0)
    over = float(0.0)
    up = wp.vec3(ring.normal)
    for i in range(ring.count):
        low, high = lowest(low, ring.offsets[i]), highest(high, ring.offsets[i])
        under, over = smaller(under, wp.dot(ring.offsets[i], up)), larger(over, wp.dot(ring.offsets[i], up))
    low, high = low + ring.centre, high + ring.centre
    for start in range(tile.start, tile.stop, 64):
        row = tile.first_row + ((start - tile.start) >> 6)
        if not boxes_meet(low, high, tile.row_boxes[row, 0], tile.row_boxes[row, 1]):
            continue
        gaps = Slab(-1.0)
        leans = Slab(wp.where(is_exact, -1e30, -_OPPOSED))
        near = wp.uint64(NONE)
        for axis in range(3):
            least = tile.bounds[row, axis]
            most = tile.bounds[row, 3 + axis]
            normals = tile.bounds[row, 6 + axis]
            for lane in range(64):
                gaps[lane] = larger(gaps[lane], larger(least[lane] - high[axis], low[axis] - most[lane]))
                leans[lane] = leans[lane] + normals[lane] * up[axis]
        for lane in range(64):
            near = near | (wp.uint64(larger(gaps[lane], leans[lane]) <= 0.0) << wp.uint64(lane))
        while near != NONE:
            face = face_at(mesh, tile.members[start + lowest_bit(near)])
            near = near & (near - ONE)
            a = wp.dot(mesh.positions[unsigned(face[0])] - ring.centre, up)
            b = wp.dot(mesh.positions[unsigned(face[1])] - ring.centre, up)
            c = wp.dot(mesh.positions[unsigned(face[2])] - ring.centre, up)
            if larger(a, larger(b, c)) > under - _HEIGHT_MARGIN and smaller(a, smaller(b, c)) < over + _HEIGHT_MARGIN:
                if not is_exact:
                    return True
                if _fan_meets(mesh, ring, target, face):
                    return True
    return False


@wp.func
def fan_collides(mesh: CollapsingMesh, tile: Tile, ring: OneRing, target: int):
    """Return whether the fan meets a member.

    Between a fan and any surface that faces its way there is one that opposes it, so that is looked for first.
    """
    phase = int(0)
    while phase < 2:
        if not _scan_members(mesh, tile, ring, target, phase == 1):
            return False
        phase += 1
    return True
