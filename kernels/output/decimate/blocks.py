"""A cube of space in which one thread removes vertices, and keeps the triangles from passing through each other.

Only stars wholly inside the block change, and their fans stay inside it. So threads never meet, and a fan
can hit nothing but the block's own members.
"""

import warp as wp

from ...core.bits import NONE, ONE, lowest_bit
from ...grid.band import Slab, larger, smaller
from ..collisions import box_of, boxes_meet, collide, highest, lowest
from .one_ring import OneRing, Shrinking, face_at, wrapped

BOUNDS = 9  # For each member: its lowest corner, its highest corner, and its normal.


@wp.struct
class Block:
    key: wp.int64
    start: int
    stop: int
    group: int  # Its first row in `bounds`, each of which describes 64 members.
    facing: wp.vec3  # A way that all its members face, if there is one, or zero.
    homes: wp.array[wp.int64]  # The key of each vertex's block.
    members: wp.array[int]
    vertices: wp.array[int]  # Room to list its vertices, of which a closed mesh has fewer than members.
    places: wp.array[int]  # Where each face that can change is among the members.
    bounds: wp.array2d[Slab]
    hulls: wp.array2d[wp.vec3]  # The lowest and highest corner of each row of `bounds`.


@wp.func
def owns(block: Block, vertex: int):
    return block.homes[vertex] == block.key


@wp.func
def _matters(block: Block, face: wp.vec3i):
    """Leave out dead faces, and those that lie wholly in another block, whose thread may be changing them."""
    if face[0] < 0:
        return False
    home = block.homes[face[0]]
    return home == block.key or home != block.homes[face[1]] or home != block.homes[face[2]]


@wp.func
def _normal(mesh: Shrinking, face: wp.vec3i):
    a = mesh.positions[face[0]]
    return wp.cross(mesh.positions[face[1]] - a, mesh.positions[face[2]] - a)


@wp.func
def common_facing(mesh: Shrinking, block: Block):
    """Look for a way that all members face. They are then one sheet, which has no way to cross itself."""
    facing = wp.vec3()
    for turn in range(int(3)):
        is_common = bool(True)
        for member in range(block.start, block.stop):
            face = face_at(mesh, block.members[member])
            if _matters(block, face):
                normal = _normal(mesh, face)
                lean = wp.dot(normal, facing)
                if lean <= 0.0 or lean * lean < 0.09 * wp.length_sq(normal) * wp.length_sq(facing):
                    facing += wp.normalize(normal)
                    is_common = False
                    if turn == 2:
                        return wp.vec3()
        if is_common:
            break
    return wp.normalize(facing)


@wp.func
def _describe(mesh: Shrinking, block: Block, member: int):
    low, high, normal = wp.vec3(1e30), wp.vec3(-1e30), wp.vec3()
    if member < block.stop:
        face = face_at(mesh, block.members[member])
        if _matters(block, face):
            low, high = box_of(mesh.positions, face)
            normal = _normal(mesh, face)
            if owns(block, face[0]) and owns(block, face[1]) and owns(block, face[2]):
                block.places[block.members[member]] = member
    row, lane = block.group + ((member - block.start) >> 6), (member - block.start) & 63
    block.hulls[row, 0] = lowest(block.hulls[row, 0], low)
    block.hulls[row, 1] = highest(block.hulls[row, 1], high)
    for axis in range(3):
        block.bounds[row, axis][lane] = low[axis]
        block.bounds[row, 3 + axis][lane] = high[axis]
        block.bounds[row, 6 + axis][lane] = normal[axis]


@wp.func
def describe_members(mesh: Shrinking, block: Block):
    for row in range((block.stop - block.start + 63) >> 6):
        block.hulls[block.group + row, 0] = wp.vec3(1e30)
        block.hulls[block.group + row, 1] = wp.vec3(-1e30)
        for lane in range(64):
            _describe(mesh, block, block.start + row * 64 + lane)


@wp.func
def describe_fan(mesh: Shrinking, block: Block, ring: OneRing):
    for i in range(ring.count):
        _describe(mesh, block, block.places[ring.spokes[i] // 3])


@wp.func
def faces_common_way(block: Block, ring: OneRing):
    least = float(1.0)
    for i in range(ring.count - 2):
        least = smaller(least, wp.dot(ring.slopes[i], block.facing))
    return least > 0.0


@wp.func
def _is_swept(mesh: Shrinking, centre: wp.vec3, face: wp.vec3i, point: wp.vec3):
    """Tell whether a point lies between a star's centre and a triangle of its fan, as a small shell may."""
    a, b, c, d = (
        mesh.positions[face[0]] - point,
        mesh.positions[face[1]] - point,
        mesh.positions[face[2]] - point,
        centre - point,
    )
    ab, cd = wp.cross(a, b), wp.cross(c, d)
    volumes = wp.vec4(wp.dot(ab, c), -wp.dot(ab, d), wp.dot(cd, a), -wp.dot(cd, b))
    least, most = (
        smaller(smaller(volumes[0], volumes[1]), smaller(volumes[2], volumes[3])),
        larger(larger(volumes[0], volumes[1]), larger(volumes[2], volumes[3])),
    )
    return (least > 1e-3 * most and most > 1e-3) or (most < 1e-3 * least and least < -1e-3)


@wp.func
def _fan_meets(mesh: Shrinking, ring: OneRing, target: int, face: wp.vec3i):
    if face[0] == ring.vertex or face[1] == ring.vertex or face[2] == ring.vertex:
        return False
    low, high = box_of(mesh.positions, face)
    is_loose = bool(True)
    for i in range(ring.count):
        is_loose = is_loose and ring.ends[i] != face[0]
    for i in range(target + 1, target + ring.count - 1):
        own = wp.vec3i(ring.ends[target], ring.ends[wrapped(ring, i)], ring.ends[wrapped(ring, i + 1)])
        own_low, own_high = box_of(mesh.positions, own)
        if is_loose and _is_swept(mesh, ring.centre, own, mesh.positions[face[0]]):
            return True
        if boxes_meet(low, high, own_low, own_high):
            if collide(mesh.positions, own, face):
                return True
    return False


@wp.func
def _look_around(mesh: Shrinking, block: Block, ring: OneRing, target: int, is_thorough: bool):
    """Tell whether a member that faces against a star lies level with it, or if thorough whether any hits its fan."""
    low, high, under, over, up = wp.vec3(), wp.vec3(), float(0.0), float(0.0), wp.vec3(ring.normal)
    for i in range(ring.count):
        low, high = lowest(low, ring.rim[i]), highest(high, ring.rim[i])
        under, over = smaller(under, wp.dot(ring.rim[i], up)), larger(over, wp.dot(ring.rim[i], up))
    low, high = low + ring.centre, high + ring.centre
    for start in range(block.start, block.stop, 64):
        row = block.group + ((start - block.start) >> 6)
        if not boxes_meet(low, high, block.hulls[row, 0], block.hulls[row, 1]):
            continue
        gaps, leans, near = Slab(-1.0), Slab(wp.where(is_thorough, -1e30, -1e-3)), wp.uint64(NONE)
        for axis in range(3):
            least = block.bounds[row, axis]
            most = block.bounds[row, 3 + axis]
            normals = block.bounds[row, 6 + axis]
            for lane in range(64):
                gaps[lane] = larger(gaps[lane], larger(least[lane] - high[axis], low[axis] - most[lane]))
                leans[lane] = leans[lane] + normals[lane] * up[axis]
        for lane in range(64):
            near = near | (wp.uint64(larger(gaps[lane], leans[lane]) <= 0.0) << wp.uint64(lane))
        while near != NONE:
            face = face_at(mesh, block.members[start + lowest_bit(near)])
            near = near & (near - ONE)
            a = wp.dot(mesh.positions[face[0]] - ring.centre, up)
            b = wp.dot(mesh.positions[face[1]] - ring.centre, up)
            c = wp.dot(mesh.positions[face[2]] - ring.centre, up)
            if larger(a, larger(b, c)) > under - 0.01 and smaller(a, smaller(b, c)) < over + 0.01:
                if not is_thorough:
                    return True
                if _fan_meets(mesh, ring, target, face):
                    return True
    return False


@wp.func
def fan_collides(mesh: Shrinking, block: Block, ring: OneRing, target: int):
    """Between a fan and any sheet that faces its way there is one that faces against it, so look for that first."""
    turn = int(0)
    while turn < 2:
        if not _look_around(mesh, block, ring, target, turn == 1):
            return False
        turn += 1
    return True
