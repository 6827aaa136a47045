"""Put the pieces that were kept together again, so that a flat middle sheet is a few large triangles.

A face's pieces come in rows, two to a quad. Quads that continue each other in a plane make a strip, and strips a plate.
"""

import warp as wp

from ...core.arrays import collect
from ...core.launch import OPTIONS
from ...spatial.fixed_point import Triangles, to_fixed
from .pieces import THICKEST, Pieces, share_bits_for

wp.set_module_options(OPTIONS | {"max_unroll": 1})

_Quad = wp.types.matrix((4, 3), wp.float32)  # Its corners in order, from the near left. It is split from there.
_BLOCK = 1 << 14  # Pieces of a face that are joined together, so that threads can share a large face.
_SAME_SQ = 4e-6  # In voxels squared: how far a corner may lie from another, or from a line or plane.


@wp.func
def _is_same(a: wp.vec3, b: wp.vec3):
    return wp.length_sq(a - b) < _SAME_SQ


@wp.func
def _is_between(p: wp.vec3, a: wp.vec3, b: wp.vec3):
    return wp.length_sq(wp.cross(p - a, b - a)) < _SAME_SQ * wp.length_sq(b - a) and wp.dot(p - a, b - p) > 0.0


@wp.func
def _joined(left: _Quad, right: _Quad):
    """Return whether two quads side by side make one that is flat and convex, and that one."""
    a, b, c, d = left[0], left[1], right[2], right[3]
    normal = wp.cross(b - a, c - a)
    height = wp.dot(d - a, normal)
    is_flat = height * height < _SAME_SQ * wp.length_sq(normal) and wp.dot(wp.cross(c - a, d - a), normal) > 0.0
    is_straight = _is_between(left[3], a, d) and _is_between(left[2], b, c)
    meets = _is_same(left[3], right[0]) and _is_same(left[2], right[1])
    return meets and is_straight and is_flat, wp.matrix_from_rows(a, b, c, d)


@wp.func
def _emit(a: wp.vec3, b: wp.vec3, c: wp.vec3, slot: int, points: wp.array[wp.vec3i], faces: wp.array[wp.vec3i]):
    """Store a triangle with vertices of its own, unless this pass only counts, and return the next slot."""
    if faces.shape[0] > 0:
        faces[slot] = wp.vec3i(slot * 3, slot * 3 + 1, slot * 3 + 2)
        points[slot * 3] = to_fixed(a)
        points[slot * 3 + 1] = to_fixed(b)
        points[slot * 3 + 2] = to_fixed(c)
    return slot + 1


@wp.func
def _join_block(
    pieces: Pieces, start: int, stop: int, first_slot: int, points: wp.array[wp.vec3i], faces: wp.array[wp.vec3i]
):
    """Emit the triangles of a range of one face's pieces, and return the next slot."""
    item, slot = int(start), int(first_slot)
    strip, plate = _Quad(), _Quad()  # A plate is held mirrored, so that its strips lie side by side.
    has_strip, has_plate = bool(False), bool(False)
    while item < stop or has_strip:
        quad, has_quad = _Quad(), bool(False)
        if item < stop:
            item += 1
            if not pieces.is_kept[item - 1]:
                continue
            own, other = wp.mat33(pieces.corners[item - 1]), wp.mat33(pieces.corners[wp.min(item, stop - 1)])
            is_forward = _is_same(own[2], other[1])
            has_quad = item < stop and _is_same(own[0], other[0]) and (is_forward or _is_same(own[1], other[2]))
            if not (has_quad and pieces.is_kept[wp.min(item, stop - 1)]):
                slot = _emit(own[0], own[1], own[2], slot, points, faces)
                continue
            item += 1
            quad = wp.where(
                is_forward,
                wp.matrix_from_rows(own[0], own[1], own[2], other[2]),
                wp.matrix_from_rows(own[0], own[2], own[1], other[1]),
            )
        if has_strip:
            continues, longer = _joined(strip, quad)
            if has_quad and continues:
                strip = longer
                continue
            mirrored = wp.matrix_from_rows(strip[0], strip[3], strip[2], strip[1])
            extends, larger = _joined(plate, mirrored)
            if has_plate and not extends:
                slot = _emit(plate[0], plate[1], plate[2], slot, points, faces)
                slot = _emit(plate[0], plate[2], plate[3], slot, points, faces)
            plate = wp.where(has_plate and extends, larger, mirrored)
            has_plate = True
        strip = quad
        has_strip = has_quad
    if has_plate:
        slot = _emit(plate[0], plate[1], plate[2], slot, points, faces)
        slot = _emit(plate[0], plate[2], plate[3], slot, points, faces)
    return slot


@wp.kernel
def _list_middles_kernel(
    first: int,
    share_bits: int,
    pieces: Pieces,
    firsts: wp.array[int],
    starts: wp.array[int],
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
):
    """A thread owns one of a face's `2 ** share_bits` shares of blocks, and lists their triangles for `collect`."""
    item = first + wp.tid()
    face, share = item >> share_bits, item & ((1 << share_bits) - 1)
    start, stop, slot = firsts[face], firsts[face + 1], int(starts[item])
    if start == stop:
        return
    blocks = (stop - start + _BLOCK - 1) // _BLOCK
    for block in range((share * blocks) >> share_bits, ((share + 1) * blocks) >> share_bits):
        begin = start + block * _BLOCK
        slot = _join_block(pieces, begin, wp.min(begin + _BLOCK, stop), slot, points, faces)
    if faces.shape[0] == 0:
        starts[item] = slot


def middle_sheets(triangles: Triangles, pieces: Pieces, firsts: wp.array) -> Triangles | None:
    """Return the pieces of `triangles` that are kept, or None if none is. Each face's begin at its one of `firsts`."""
    bits = share_bits_for(triangles)
    count, given = len(triangles.faces) << bits, (bits, pieces, firsts)
    cost = 2 + 12 * len(pieces.faces) / count
    points, faces = collect(
        _list_middles_kernel, count, *given, dtypes=(wp.vec3i,) * 2, device=firsts.device, cost=cost, room=3
    )
    if len(faces) == 0:
        return None
    return Triangles(points, faces[: len(faces) // 3], triangles.low - THICKEST, triangles.high + THICKEST)
