"""Intersect a triangle with the lattice lines of one leaf, along one axis.

The triangle is projected along the axis and tested with edge functions (Pineda, 1988), which are its unnormalised
barycentric *weights*. They are exact integers, so no line slips between two triangles that share an edge. The other two
axes are u and v, in cyclic order, and the leaf's line at (u, v) has the number `u * 8 + v`.
"""

import warp as wp

from ..core.bits import ALL, FIRST_Z, NONE, bit, lowest_bit
from ..spatial.fixed_point import FRACTION_BITS, UNIT, axis_last

ON_SURFACE = 1e-6  # In voxels: a crossing this near a sample passes through it.
_ZERO = wp.constant(wp.int64(0))


@wp.struct
class Projection:
    """A triangle seen along an axis. The weights of its corners are linear in the line's (u, v)."""

    facing: int  # +1 where its normal points along the axis, -1 against it, 0 edge-on or out of range.
    low: wp.vec2i  # The (u, v) of the first line that may meet it,
    high: wp.vec2i  # and of the last.
    weights: wp.vec3l  # At line (0, 0) of the leaf.
    per_u: wp.vec3l
    per_v: wp.vec3l
    depths: wp.vec3d  # The first corner's depth, then the depth per unit of the other two weights.


@wp.struct
class Hit:
    """Where a line meets a triangle."""

    line: int
    weights: wp.vec3l
    step: int  # The edge of the line that is crossed, counted from the leaf's first. It may lie in another leaf.
    along: float  # How far along that edge, from 0 to 1.


@wp.func
def _offset(p: wp.vec3i, origin: wp.vec3i):
    return wp.vec3l(p) - wp.vec3l(origin) * wp.int64(UNIT)


@wp.func
def project(a: wp.vec3i, b: wp.vec3i, c: wp.vec3i, origin: wp.vec3i, low: wp.vec3i, high: wp.vec3i):
    """Return a fixed-point triangle's projection, for the lines from `low` to `high` of the leaf at `origin`.

    All arguments have been through `axis_last`.
    """
    projection = Projection()
    least, most = wp.min(a, wp.min(b, c)), wp.max(a, wp.max(b, c))
    for i in range(2):
        projection.low[i] = wp.max(((least[i] + UNIT - 1) >> FRACTION_BITS) - origin[i], low[i])
        projection.high[i] = wp.min((most[i] >> FRACTION_BITS) - origin[i], high[i])
    if projection.low[0] > projection.high[0] or projection.low[1] > projection.high[1]:
        return projection
    p, q, r = _offset(a, origin), _offset(b, origin), _offset(c, origin)
    weights = wp.vec3l(q[0] * r[1] - q[1] * r[0], r[0] * p[1] - r[1] * p[0], p[0] * q[1] - p[1] * q[0])
    area = weights[0] + weights[1] + weights[2]
    if area == _ZERO:
        return projection
    projection.facing = wp.where(area > _ZERO, 1, -1)
    sign, step = wp.int64(projection.facing), wp.int64(projection.facing * UNIT)
    projection.weights = weights * sign
    projection.per_u = wp.vec3l(q[1] - r[1], r[1] - p[1], p[1] - q[1]) * step
    projection.per_v = wp.vec3l(r[0] - q[0], p[0] - r[0], q[0] - p[0]) * step
    # Nothing here depends on the leaf, so every leaf finds the same depth and exactly one owns it.
    scale = wp.float64(1.0) / (wp.float64(area * sign) * wp.float64(UNIT))
    rise = wp.vec2d(wp.float64(q[2] - p[2]), wp.float64(r[2] - p[2])) * scale
    projection.depths = wp.vec3d(wp.float64(a[2]) / wp.float64(UNIT), rise[0], rise[1])
    return projection


@wp.func
def _in_units(weights: wp.vec3l):
    shift = wp.int64(FRACTION_BITS)
    return wp.vec3d(wp.float64(weights[0] >> shift), wp.float64(weights[1] >> shift), wp.float64(weights[2] >> shift))


@wp.func
def lines_hit(projection: Projection):
    """Return a mask of the lines that have no negative weight. No branch depends on a line, as hits are erratic.

    Weights step by whole `UNIT`s. Counted in those, they keep their signs and are exact in float64, which vectorizes.
    """
    start, per_u, per_v = _in_units(projection.weights), _in_units(projection.per_u), _in_units(projection.per_v)
    lines = wp.uint64(NONE)
    u = projection.low[0] + 0
    while u <= projection.high[0]:
        first = start + per_u * wp.float64(u)
        rows = wp.uint64(NONE)
        for lane in range(32):
            weights = first + per_u * wp.float64(lane >> 3) + per_v * wp.float64(lane & 7)
            least = wp.where(weights[0] < weights[1], weights[0], weights[1])
            rows = rows | wp.where(wp.where(least < weights[2], least, weights[2]) < wp.float64(0.0), NONE, bit(lane))
        lines = lines | (rows << wp.uint64(u * 8))
        u += 4
    columns = FIRST_Z * wp.uint64((255 << projection.low[1]) & (255 >> (7 - projection.high[1])))
    return lines & columns & (ALL >> wp.uint64((7 - projection.high[0]) * 8))


@wp.func
def first_hit(projection: Projection, lines: wp.uint64, origin: wp.vec3i):
    """Return the hit of the lowest of `lines`. `origin` is as for `project`."""
    line = lowest_bit(lines) & 63
    weights = projection.weights + projection.per_u * wp.int64(line >> 3) + projection.per_v * wp.int64(line & 7)
    rise = wp.float64(weights[1]) * projection.depths[1] + wp.float64(weights[2]) * projection.depths[2]
    depth = projection.depths[0] + rise
    step = wp.floor(depth)
    return Hit(line, weights, int(step) - origin[2], float(depth - step))  # type: ignore[call-arg]


@wp.func
def is_on_sample(hit: Hit):
    return wp.abs(hit.along - 0.5) > 0.5 - ON_SURFACE


@wp.func
def owns_line(projection: Projection, weights: wp.vec3l):
    """Return whether a line through an edge or vertex counts for this triangle, of those that share it.

    Ties are broken as if the line were moved a little along u, and far less along v.
    """
    owns = True
    for i in range(3):
        grows = projection.per_u[i] > _ZERO or (projection.per_u[i] == _ZERO and projection.per_v[i] > _ZERO)
        owns = owns and (weights[i] > _ZERO or grows)
    return owns


@wp.func
def grazes_edge(projection: Projection, weights: wp.vec3l):
    """Return whether the line meets an edge that lies in a lattice plane, and so may run along another face."""
    grazes = False
    for i in range(3):
        grazes = grazes or (weights[i] == _ZERO and (projection.per_u[i] == _ZERO or projection.per_v[i] == _ZERO))
    return grazes


@wp.func
def sample_on(line: int, depth: int, axis: int):
    """Return the (x, y, z), within its leaf, of the sample at `depth` on a line along `axis`."""
    return axis_last(wp.vec3i(line >> 3, line & 7, depth), (4 - axis) % 3)
