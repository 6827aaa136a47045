"""From closed triangles to a `Surface`, by intersecting them with the lattice lines of all three axes.

A sample is inside where the winding number is not zero, or where it lies exactly on a triangle, which
keeps shapes with faces on lattice planes symmetric. Edge functions are exact integers, and a line through
a shared edge or vertex counts for exactly one of the triangles there, so no ray leaks.
"""

import warp as wp

from .arrays import empty, full
from .binning import FRACTION_BITS, UNIT, Triangles, bin_range, bin_triangles, face_points, turn
from .bits import FIRST_Z, NONE, ONE, bit, bit_of, lowest_bit, unsigned
from .grid import Grid, make_grid, new_masks
from .launch import EXACT_OPTIONS, launch, launch_slabs, owned_slabs
from .surface import Crossings, Surface, crossing_index, edge_slot, find_crossings

wp.set_module_options(EXACT_OPTIONS | {"max_unroll": 3})

# Flags of a leaf in which some triangle is no part of the solid's boundary.
WALL_INSIDE = 1
WALL_OUTSIDE = 2

_Lines, _Changes = wp.types.vector(64, wp.int32), wp.types.vector(512, wp.int16)
_ON_SURFACE = 1e-6
_ZERO = wp.constant(wp.int64(0))
_TOUCHING_GAP = 0.02


@wp.struct
class _Shadow:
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
def _shadow(a: wp.vec3i, b: wp.vec3i, c: wp.vec3i, origin: wp.vec3i, low: wp.vec3i, high: wp.vec3i):
    """Set up a triangle for the lines from `low` to `high` of a leaf; all arguments are already turned."""
    shadow = _Shadow()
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
def _lines_hit(shadow: _Shadow):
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
def _weights(shadow: _Shadow, line: int):
    return shadow.weights + shadow.per_u * wp.int64(line >> 3) + shadow.per_v * wp.int64(line & 7)


@wp.func
def _depth(shadow: _Shadow, weights: wp.vec3l, origin: int):
    """Give the edge of the line that is crossed, counted from `origin`, and how far along it."""
    depth = shadow.depths[0] + (wp.float64(weights[1]) * shadow.depths[1] + wp.float64(weights[2]) * shadow.depths[2])
    step = wp.floor(depth)
    return int(step) - origin, float(depth - step)


@wp.func
def _owns_line(shadow: _Shadow, weights: wp.vec3l):
    """Break ties as if the line were moved a little along u, and far less along v."""
    owns = True
    for i in range(3):
        grows = shadow.per_u[i] > _ZERO or (shadow.per_u[i] == _ZERO and shadow.per_v[i] > _ZERO)
        owns = owns and (weights[i] > _ZERO or grows)
    return owns


@wp.func
def _grazes(shadow: _Shadow, weights: wp.vec3l):
    """Tell whether the line meets a side that lies in a lattice plane, and so may run along another face."""
    grazes = False
    for i in range(3):
        grazes = grazes or (weights[i] == _ZERO and (shadow.per_u[i] == _ZERO or shadow.per_v[i] == _ZERO))
    return grazes


@wp.func
def _sample_of(line: int, depth: int, axis: int):
    return turn(wp.vec3i(line >> 3, line & 7, depth), (4 - axis) % 3)


@wp.kernel
def _sign_columns_kernel(
    first: int,
    span: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    first_cap: int,
    least: int,
    cells: wp.array[wp.vec3i],
    starts: wp.array[int],
    members: wp.array[int],
    masks: wp.array2d[wp.uint64],
    flags: wp.array2d[wp.uint8],
):
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    column = cells[leaf]
    if leaf > 0 and cells[leaf - 1][0] == column[0] and cells[leaf - 1][1] == column[1]:
        return  # The column's lowest leaf does the work.
    low, high = wp.vec3i(x_start, 0, 0), wp.vec3i(x_stop - 1, 7, 7)
    windings, changes = _Lines(), _Changes()
    while leaf < cells.shape[0]:
        if cells[leaf][0] != column[0] or cells[leaf][1] != column[1]:
            break
        origin = cells[leaf] * 8
        member, stop = bin_range(starts, members, leaf)
        while member < stop:
            face = members[unsigned(member)] + 0
            member += 1
            a, b, c = face_points(points, faces, face)
            # Lines along z reach every sample on a triangle, unless they see it edge-on.
            upright = (wp.int64(b[0]) - wp.int64(a[0])) * (wp.int64(c[1]) - wp.int64(a[1])) == (
                wp.int64(b[1]) - wp.int64(a[1])
            ) * (wp.int64(c[0]) - wp.int64(a[0]))
            axis = wp.where(upright, wp.where(a[1] == b[1] and a[1] == c[1], 1, 0), 2)
            base, near, far = turn(origin, axis), turn(low, axis), turn(high, axis)
            shadow = _shadow(turn(a, axis), turn(b, axis), turn(c, axis), base, near, far)
            if shadow.facing == 0:
                continue
            hit = _lines_hit(shadow)
            while hit != NONE:
                line = lowest_bit(hit) & 63
                hit = hit & (hit - ONE)
                weights = _weights(shadow, line)
                z, along = _depth(shadow, weights, base[2])
                if wp.abs(along - 0.5) > 0.5 - _ON_SURFACE and face < first_cap:
                    nearest = z + int(along > 0.5)
                    if nearest >= near[2] and nearest <= far[2]:
                        sample = _sample_of(line, nearest, axis)
                        masks[leaf, sample[0]] = masks[leaf, sample[0]] | bit(sample[1] * 8 + sample[2])
                if axis == 2 and z >= 0 and z < 8 and _owns_line(shadow, weights):
                    changes[(line * 8 + z) & 511] -= wp.int16(shadow.facing)

        for x in range(x_start, x_stop):
            below = _Lines()  # The winding number at each sample.
            for y in range(8):
                winding = windings[(x & 7) * 8 + y] + 0
                for z in range(8):
                    below[y * 8 + z] = winding
                    winding += int(changes[(x & 7) * 64 + y * 8 + z])
                windings[(x & 7) * 8 + y] = winding
            mask, seen = wp.uint64(masks[leaf, x]), int(0)
            for lane in range(64):
                mask = mask | wp.where(below[lane] > 0, bit(lane), wp.where(below[lane] < least, bit(lane), NONE))
                past = below[lane] + int(changes[(x & 7) * 64 + lane])
                seen = seen | wp.where(wp.abs(past) > 1, WALL_INSIDE, 0)
                seen = seen | wp.where(past < 0, wp.where(past > least, WALL_OUTSIDE, 0), 0)
                changes[(x & 7) * 64 + lane] = wp.int16(0)
            masks[leaf, x] = mask
            flags[leaf, x] = wp.uint8(seen)
        leaf += 1


@wp.func
def _cross_edges(
    a: wp.vec3i,
    b: wp.vec3i,
    c: wp.vec3i,
    axis: int,
    leaf: int,
    low: wp.vec3i,
    high: wp.vec3i,
    is_cap: bool,
    grid: Grid,
    crossings: Crossings,
    flags: wp.array2d[wp.uint8],
    buried: wp.array2d[wp.vec3i],
):
    """Record a triangle's crossings along one axis."""
    base, near, far = turn(grid.cells[leaf] * 8, axis), turn(low, axis), turn(high, axis)
    shadow = _shadow(turn(a, axis), turn(b, axis), turn(c, axis), base, near, far)
    if shadow.facing == 0:
        return
    hit = _lines_hit(shadow)
    while hit != NONE:
        line = lowest_bit(hit) & 63
        hit = hit & (hit - ONE)
        weights = _weights(shadow, line)
        step, along = _depth(shadow, weights, base[2])
        if step < near[2] or step > far[2]:
            continue
        sample = _sample_of(line, step & 7, axis)
        place, slot = sample[1] * 8 + sample[2], edge_slot(leaf, sample[0], axis)
        starts_inside = bit_of(grid.masks[leaf, sample[0]], place) != 0
        if bit_of(crossings.edges[slot], place) != 0:
            index = crossing_index(crossings, slot, place)
            share, known = wp.where(starts_inside, along, 1.0 - along), crossings.shares[index]
            crossings.shares[index] = wp.where(share > known, share, known)
        elif is_cap:
            side = wp.where(starts_inside, WALL_INSIDE, WALL_OUTSIDE)
            flags[leaf, sample[0]] = flags[leaf, sample[0]] | wp.uint8(side)
        elif starts_inside and _owns_line(shadow, weights) and not _grazes(shadow, weights):
            tally = wp.vec3i(int(shadow.facing > 0), int(shadow.facing < 0), int(along * float(UNIT)) * shadow.facing)
            buried[leaf, sample[0]] = buried[leaf, sample[0]] + tally


@wp.kernel
def _cross_edges_kernel(
    first: int,
    span: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    first_cap: int,
    starts: wp.array[int],
    members: wp.array[int],
    grid: Grid,
    crossings: Crossings,
    flags: wp.array2d[wp.uint8],
    buried: wp.array2d[wp.vec3i],
):
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    low, high = wp.vec3i(x_start, 0, 0), wp.vec3i(x_stop - 1, 7, 7)
    member, stop = bin_range(starts, members, leaf)
    while member < stop:
        face = members[unsigned(member)] + 0
        member += 1
        a, b, c = face_points(points, faces, face)
        for axis in range(3):
            _cross_edges(a, b, c, axis, leaf, low, high, face >= first_cap, grid, crossings, flags, buried)


@wp.kernel
def _flag_leaves_kernel(first: int, flags: wp.array2d[wp.uint8], buried: wp.array2d[wp.vec3i], walls: wp.array[int]):
    leaf = first + wp.tid()
    found, tally = int(0), wp.vec3i()
    for x in range(8):
        found = found | int(flags[leaf, x])
        tally += buried[leaf, x]
    # Exits and entries with no room between them are two parts that touch, and not a narrow crack.
    pairs = wp.min(tally[0], tally[1])
    touching = pairs >= 2 and float(wp.abs(tally[2])) < _TOUCHING_GAP * float(UNIT * pairs)
    walls[leaf] = found | wp.where(touching, WALL_INSIDE, 0)


def rasterize(triangles: Triangles, first_cap: int, has_cavities: bool) -> tuple[Surface, wp.array]:
    """Give the surface of the solid that `triangles` enclose, and the wall flags of its leaves.

    Faces from `first_cap` on close holes. They may overlap and cancel, so lying on one is not being inside.
    With cavities, a negative winding number is where two of them overlap, and is outside.
    """
    device = triangles.faces.device
    bins = bin_triangles(triangles)
    count = len(bins.cells)
    mesh = triangles.points, triangles.faces, first_cap
    cost = 600 + 60 * len(bins.members) / max(count, 1)
    masks, flags = new_masks(count, device), full((count, 8), 0, wp.uint8, device)
    launch_slabs(
        _sign_columns_kernel,
        count,
        *mesh,
        -(1 << 30) * has_cavities,
        bins.cells,
        bins.starts,
        bins.members,
        masks,
        flags,
        cost=cost,
    )
    grid = make_grid(bins.cells, masks)
    surface = grid, find_crossings(grid)
    buried, walls = full((count, 8), 0, wp.vec3i, device), empty(count, wp.int32, device)
    launch_slabs(_cross_edges_kernel, count, *mesh, bins.starts, bins.members, *surface, flags, buried, cost=2 * cost)
    launch(_flag_leaves_kernel, count, flags, buried, walls)
    return surface, walls
