"""Intersect a triangle with the lattice lines of one leaf, along one axis.

Edge functions are exact integers, so no line slips between two triangles that share an edge.
"""

import warp as wp

from ..core.bits import FIRST_Z, NONE
from ..spatial.fixed_point import FRACTION_BITS, UNIT, axis_last

ON_SURFACE = 1e-6  # In voxels: a crossing this near a sample passes through it.
_ZERO = wp.constant(wp.int64(0))


@wp.struct
class Shadow:
    """A triangle seen along an axis. The weights of its corners are linear in the line's (u, v)."""

    facing: int  # +1 where its normal points along the axis, -1 against it, 0 edge-on or out of range.
    low: wp.vec2i
    high: wp.vec2i
    weights: wp.vec3l  # At line (0, 0) of the leaf.
    per_u: wp.vec3l
    per_v: wp.vec3l
    depths: wp.vec3d  # The first corner's depth, then the depth per unit of the other two weights.


@wp.func
def _offset(p: wp.vec3i, origin: wp.vec3i):
    return wp.vec3l(p) - wp.vec3l(origin) * wp.int64(UNIT)


@wp.func
def shadow_of(a: wp.vec3i, b: wp.vec3i, c: wp.vec3i, origin: wp.vec3i, low: wp.vec3i, high: wp.vec3i):
    """Set up a triangle for the lines from `low` to `high` of a leaf; all arguments are already turned."""
    shadow = Shadow()
    least, most = wp.min(a, wp.min(b, c)), wp.max(a, wp.max(b, c))
    for i in range(2):
        shadow.low[i] = wp.max(((least[i] + UNIT - 1) >> FRACTION_BITS) - origin[i], low[i])
        shadow.high[i] = wp.min((most[i] >> FRACTION_BITS) - origin[i], high[i])
    if shadow.low[0] > shadow.high[0] or shadow.low[1] > shadow.high[1]:
        return shadow
    p, q, r = _offset(a, origin), _offset(b, origin), _offset(c, origin)
    weights = wp.vec3l(q[0] * r[1] - q[1] * r[0], r[0] * p[1] - r[1] * p[0], p[0] * q[1] - p[1] * q[0])
    area = weights[0] + weights[1] + weights[2]
    if area == _ZERO:
        return shadow
    shadow.facing = wp.where(area > _ZERO, 1, -1)
    sign, step = wp.int64(shadow.facing), wp.int64(shadow.facing * UNIT)
    shadow.weights = weights * sign
    shadow.per_u = wp.vec3l(q[1] - r[1], r[1] - p[1], p[1] - q[1]) * step
    shadow.per_v = wp.vec3l(r[0] - q[0], p[0] - r[0], q[0] - p[0]) * step
    # Nothing here depends on the leaf, so every leaf finds the same depth and exactly one owns it.
    scale = wp.float64(1.0) / (wp.float64(area * sign) * wp.float64(UNIT))
    rise = wp.vec2d(wp.float64(q[2] - p[2]), wp.float64(r[2] - p[2])) * scale
    shadow.depths = wp.vec3d(wp.float64(a[2]) / wp.float64(UNIT), rise[0], rise[1])
    return shadow


@wp.func
def lines_hit(shadow: Shadow):
    """Give bit `u * 8 + v` for each line with no negative weight. Branch-free, as hits are erratic."""
    hit, u = wp.uint64(NONE), shadow.low[0] + 0
    while u <= shadow.high[0]:
        weights, row = shadow.weights + shadow.per_u * wp.int64(u), int(0)
        for v in range(8):
            row = row | (int((weights[0] | weights[1] | weights[2]) >= _ZERO) << v)
            weights += shadow.per_v
        hit = hit | (wp.uint64(row) << wp.uint64(u * 8))
        u += 1
    return hit & (FIRST_Z * wp.uint64((255 << shadow.low[1]) & (255 >> (7 - shadow.high[1]))))


@wp.func
def weights_at(shadow: Shadow, line: int):
    return shadow.weights + shadow.per_u * wp.int64(line >> 3) + shadow.per_v * wp.int64(line & 7)


@wp.func
def depth_at(shadow: Shadow, weights: wp.vec3l, origin: int):
    """Give the edge of the line that is crossed, counted from `origin`, and how far along it."""
    depth = shadow.depths[0] + (wp.float64(weights[1]) * shadow.depths[1] + wp.float64(weights[2]) * shadow.depths[2])
    step = wp.floor(depth)
    return int(step) - origin, float(depth - step)


@wp.func
def owns_line(shadow: Shadow, weights: wp.vec3l):
    """Break ties as if the line were moved a little along u, and far less along v."""
    owns = True
    for i in range(3):
        grows = shadow.per_u[i] > _ZERO or (shadow.per_u[i] == _ZERO and shadow.per_v[i] > _ZERO)
        owns = owns and (weights[i] > _ZERO or grows)
    return owns


@wp.func
def grazes_side(shadow: Shadow, weights: wp.vec3l):
    """Tell whether the line meets a side that lies in a lattice plane, and so may run along another face."""
    grazes = False
    for i in range(3):
        grazes = grazes or (weights[i] == _ZERO and (shadow.per_u[i] == _ZERO or shadow.per_v[i] == _ZERO))
    return grazes


@wp.func
def sample_on(line: int, depth: int, axis: int):
    return axis_last(wp.vec3i(line >> 3, line & 7, depth), (4 - axis) % 3)
