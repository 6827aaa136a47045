"""Intersection tests between the triangles of one mesh, and between their bounding boxes."""

import warp as wp

from ..core.minmax import highest, lowest

_MARGIN = 1e-3  # Barycentric. Near misses count, since positions are rounded once more on the way out.


@wp.func
def pierces(p: wp.vec3, q: wp.vec3, u: wp.vec3, v: wp.vec3, normal: wp.vec3):
    """Return whether the segment from `p` to `q` meets the triangle with corners zero, `u` and `v`."""
    before, after = wp.dot(p, normal), wp.dot(q, normal)
    if before * after > 0.0 or before == after:
        return False
    hit = p + (q - p) * (before / (before - after))
    size = wp.length_sq(normal)
    s, t = wp.dot(wp.cross(hit, v), normal), wp.dot(wp.cross(u, hit), normal)
    return s >= -_MARGIN * size and t >= -_MARGIN * size and s + t <= (1.0 + _MARGIN) * size


@wp.func
def _has_vertex(face: wp.vec3i, vertex: int):
    return face[0] == vertex or face[1] == vertex or face[2] == vertex


@wp.func
def _any_edge_pierces(positions: wp.array[wp.vec3], face: wp.vec3i, target: wp.vec3i):
    origin = positions[target[0]]
    u, v = positions[target[1]] - origin, positions[target[2]] - origin
    normal = wp.cross(u, v)
    start = int(2)
    for end in range(3):
        # An edge that ends at a shared vertex touches there, and no more.
        if not (_has_vertex(target, face[start]) or _has_vertex(target, face[end])):
            if pierces(positions[face[start]] - origin, positions[face[end]] - origin, u, v, normal):
                return True
        start = end
    return False


@wp.func
def collide(positions: wp.array[wp.vec3], a: wp.vec3i, b: wp.vec3i):
    """Return whether two triangles pass through each other. Shared vertices and coplanar overlaps do not count."""
    if _any_edge_pierces(positions, a, b):
        return True
    return _any_edge_pierces(positions, b, a)


@wp.func
def box_of(positions: wp.array[wp.vec3], face: wp.vec3i):
    """Return the lowest and highest corner of a triangle's bounding box."""
    a, b, c = positions[face[0]], positions[face[1]], positions[face[2]]
    return lowest(a, lowest(b, c)), highest(a, highest(b, c))


@wp.func
def boxes_meet(low: wp.vec3, high: wp.vec3, other_low: wp.vec3, other_high: wp.vec3):
    gaps = highest(low - other_high, other_low - high)
    return gaps[0] <= 0.0 and gaps[1] <= 0.0 and gaps[2] <= 0.0
