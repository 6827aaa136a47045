"""Ray and closest-point queries on a `BoxTree` of triangles.

Both visit the nearer child first, without a stack: each bit of a *trail* says whether a sibling on the way down waits.
"""

import numpy as np
import warp as wp

from ..core.arrays import upload
from ..core.minmax import highest, larger, lowest, smaller
from ..output.surface_points import SourceTriangles, closest_on_triangle
from ..shaping.pseudonormals import triangle_normal
from ..splice.box_tree import BUCKET, BoxTree

EXTENT = 1024  # Positions lie within this of the origin, and no mesh is much smaller.
_PADDING = 1e-6 * EXTENT  # Around a box, for rounding to 32 bits.
_MISSED = 1e30
_ZERO = wp.constant(wp.float64(0))
_OVERLAP = wp.constant(wp.float64(1e-9))  # In barycentric coordinates, so that no ray slips between triangles.
_OWN_FACE = wp.constant(wp.float64(1e-9 * EXTENT))  # A nearer hit is the surface that the ray starts from.


@wp.struct
class Searchable:
    tree: BoxTree
    rounded: SourceTriangles
    positions: wp.array[wp.vec3d]
    faces: wp.array[wp.vec3i]


@wp.func
def face_normal(mesh: Searchable, triangle: int):
    return triangle_normal(mesh.positions, mesh.faces[triangle])


@wp.func
def _descended(node: int, trail: int, left: float, right: float, best: float):
    """Return the nearer child and its trail. If neither is within `best`, the node is zero."""
    child = wp.where(smaller(left, right) < best, 2 * node + int(right < left), 0)
    return child, 2 * trail + int(larger(left, right) < best)


@wp.func
def _resumed(node: int, trail: int):
    """Return the deepest sibling that waits, or zero, and its trail."""
    found, rest = int(node), int(trail)
    while rest != 0 and (rest & 1) == 0:
        found = found >> 1
        rest = rest >> 1
    return wp.where(rest == 0, 0, found ^ 1), rest ^ 1


@wp.func
def _entry(boxes: wp.array2d[wp.vec3], row: int, start: wp.vec3, inverse: wp.vec3):
    """Return how far along a ray it enters a box, by the slab test."""
    low, high = boxes[row, 0], boxes[row, 1]
    a = wp.cw_mul(low - wp.vec3(_PADDING) - start, inverse)
    b = wp.cw_mul(high + wp.vec3(_PADDING) - start, inverse)
    near, far = lowest(a, b), highest(a, b)
    enters = larger(larger(near[0], near[1]), larger(near[2], 0.0))
    leaves = smaller(smaller(far[0], far[1]), far[2])
    return wp.where(low[0] > high[0], _MISSED, wp.where(enters <= leaves, enters, _MISSED))


@wp.func
def _back_hit(mesh: Searchable, triangle: int, start: wp.vec3d, direction: wp.vec3d):
    """Return how far along a ray it meets the back of a triangle, by Moller and Trumbore's test."""
    face = mesh.faces[triangle]
    a = mesh.positions[face[0]]
    u, v, offset = mesh.positions[face[1]] - a, mesh.positions[face[2]] - a, start - a
    normal = wp.cross(u, v)
    facing = wp.dot(normal, direction)
    if facing <= _ZERO:
        return _MISSED
    swept = wp.cross(direction, offset)
    s, t, distance = wp.dot(v, swept) / facing, -wp.dot(u, swept) / facing, -wp.dot(offset, normal) / facing
    is_hit = s >= -_OVERLAP and t >= -_OVERLAP and s + t - _OVERLAP <= wp.float64(1) and distance > _OWN_FACE
    return wp.where(is_hit, float(distance), _MISSED)


@wp.func
def ray_exit(mesh: Searchable, start: wp.vec3d, direction: wp.vec3, reach: float):
    """Return how far a ray runs until it leaves the solid, up to `reach`, and the triangle there or -1."""
    rounded, precise, inverse = wp.vec3(start), wp.vec3d(direction), wp.vec3()
    for axis in range(3):
        inverse[axis] = 1.0 / wp.where(wp.abs(direction[axis]) < 1e-12, 1e-12, direction[axis])
    best, found, node, trail = float(reach), int(-1), int(1), int(0)
    while node != 0:
        if node < mesh.tree.first_bucket:
            left = _entry(mesh.tree.boxes, 2 * node, rounded, inverse)
            right = _entry(mesh.tree.boxes, 2 * node + 1, rounded, inverse)
            child, deeper = _descended(node, trail, left, right, best)
            if child != 0:
                node = child
                trail = deeper
                continue
        else:
            begin = (node - mesh.tree.first_bucket) * BUCKET
            for place in range(begin, wp.min(begin + BUCKET, mesh.tree.items.shape[0])):
                if _entry(mesh.tree.item_boxes, place, rounded, inverse) < best:
                    distance = _back_hit(mesh, mesh.tree.items[place], start, precise)
                    if distance < best:
                        best = distance
                        found = mesh.tree.items[place]
        sibling, rest = _resumed(node, trail)
        node = sibling
        trail = rest
    return best, found


@wp.func
def _gap_squared(boxes: wp.array2d[wp.vec3], row: int, point: wp.vec3):
    return wp.length_sq(highest(highest(boxes[row, 0] - point, point - boxes[row, 1]), wp.vec3()))


@wp.func
def nearest_point(mesh: Searchable, point: wp.vec3, reach: float):
    """Return the distance to the surface and the closest point on it, or else `reach` and any point."""
    best, found, node, trail = float(reach * reach), wp.vec3(), int(1), int(0)
    while node != 0:
        if node < mesh.tree.first_bucket:
            left = _gap_squared(mesh.tree.boxes, 2 * node, point)
            right = _gap_squared(mesh.tree.boxes, 2 * node + 1, point)
            child, deeper = _descended(node, trail, left, right, best)
            if child != 0:
                node = child
                trail = deeper
                continue
        else:
            begin = (node - mesh.tree.first_bucket) * BUCKET
            for place in range(begin, wp.min(begin + BUCKET, mesh.tree.items.shape[0])):
                if _gap_squared(mesh.tree.item_boxes, place, point) < best:
                    weights, square, _unclamped = closest_on_triangle(mesh.rounded, mesh.tree.items[place], point)
                    if square < best:
                        face, corners = mesh.faces[mesh.tree.items[place]], mesh.rounded.positions
                        best = square
                        found = wp.matrix_from_cols(corners[face[0]], corners[face[1]], corners[face[2]]) * weights
        sibling, rest = _resumed(node, trail)
        node = sibling
        trail = rest
    return wp.sqrt(best), found


def searchable(positions: np.ndarray, faces: np.ndarray, tree: BoxTree) -> Searchable:
    """Bundle outward triangles with their tree."""
    mesh, rounded = Searchable(), SourceTriangles()
    mesh.positions, rounded.positions = upload(positions, wp.vec3d), upload(positions, wp.vec3)
    mesh.faces = rounded.faces = upload(faces, wp.vec3i)
    mesh.tree, mesh.rounded = tree, rounded
    return mesh
