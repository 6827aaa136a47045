"""Distances to a surface that is known by its crossings, at a cost that hardly grows with the distance.

A leaf first finds the point nearest to its centre, the *reference*. A point that is farther than the reference from all
the leaf's corners is farther throughout. That leaves candidates about two leaves across, however far away the surface
is. Each *brick* of 64 samples, a cube where a thread has the whole leaf and else its slab, narrows them down in the
same way. Each sample takes the nearest candidate, and then its distance to a small disc in the tangent plane there.
"""

from collections.abc import Callable
from functools import cache

import warp as wp

from ..contour.dual_mesh import build_vertices, quad_normal
from ..core.arrays import empty, reinterpreted
from ..core.bits import NONE, ONE, bit_of, lowest_bit, unsigned
from ..core.launch import OPTIONS, SizedKernel, launch, launch_slabs, owned_slabs
from ..core.minmax import larger, smaller
from ..grid.band import SMALLEST, Slab, SlabIndices, new_values
from ..grid.crossings import Crossings, leaf_starts, place_crossings
from ..grid.grid import Grid, sign_at
from ..spatial.point_bvh import (
    NOWHERE,
    PointBvh,
    Stack,
    boxes_of,
    build_bvh,
    child_of,
    is_cluster,
    nearest_point,
    root_of,
)

wp.set_module_options(OPTIONS | {"max_unroll": 8})

_FAR = 1e20  # A squared distance: no point was found.
_BATCH = {8: 512, 1: 128}  # By a thread's slabs: the candidates that are listed before the samples try them.
_BOUND_SCALE = 1.00001  # With the next, in voxels squared, covers the rounding of a squared distance.
_BOUND_MARGIN = 0.001
_Lanes, _LaneIndices = wp.types.vector(16, wp.float32), wp.types.vector(16, wp.int32)
DISC = 0.72  # A disc's radius, in voxels. No point of a flat surface is farther than this from a crossing.
_SWEEP_MARGIN = 2.0  # In voxels: for discs, and for the far ends of crossed edges.
_FULL_DISC = 3.0  # In voxels. Farther off, gaps between points matter less than curvature, so discs shrink.


@wp.kernel
def _quad_normals_kernel(first: int, positions: wp.array[wp.vec3], corners: wp.array[int], normals: wp.array[wp.vec3]):
    """A thread owns a quad."""
    quad = first + wp.tid()
    normals[quad] = quad_normal(positions, corners, quad)


@wp.kernel
def _probe_kernel(
    first: int,
    bvh: PointBvh,
    grid: Grid,
    reach: float,
    points: wp.array[wp.vec3],
    nearest: wp.array[int],
    distances: wp.array[float],
):
    """A thread owns a query point."""
    item = first + wp.tid()
    p = points[item]
    found = nearest_point(bvh, p, reach)
    nearest[item] = found
    distance = float(reach)
    if found >= 0:
        distance = wp.length(bvh.points[found] - p)
    sample = wp.vec3i(int(wp.rint(p[0])), int(wp.rint(p[1])), int(wp.rint(p[2])))
    distances[item] = wp.where(sign_at(grid, sample) != 0, -distance, distance)


@wp.kernel
def _test_range_kernel(
    first: int, bvh: PointBvh, grid: Grid, low: float, high: float, points: wp.array[wp.vec3], is_within: wp.array[bool]
):
    """A thread owns a query point. Any point within a limit settles that limit, which is quicker than the nearest."""
    item = first + wp.tid()
    p = points[item]
    is_inside = sign_at(grid, wp.vec3i(int(wp.rint(p[0])), int(wp.rint(p[1])), int(wp.rint(p[2])))) != 0
    limits = wp.where(is_inside, wp.vec2(-low, -high), wp.vec2(high, low))
    passed = int(0)
    while passed < 2:  # Some point must be within the first limit, and none within the second.
        limit = larger(limits[passed], 0.0)
        if (nearest_point(bvh, p, limit, limit) >= 0) != (passed == 0):
            break
        passed += 1
    is_within[item] = passed == 2


@wp.struct
class _Query:
    """A box of samples, and the point nearest to its centre."""

    centre: wp.vec3
    half: wp.vec3
    reference: wp.vec3
    bound: float  # The reference's squared distance from the centre, rounded up.
    reach: float


@wp.func
def _may_be_nearest(query: _Query, middle: wp.vec3, size: wp.vec3):
    """Return 1 if a box may hold a point within reach that is nearer than the reference to some sample, else 0.

    The box lies around `middle`, and `size` is half its extent.
    """
    least, apart, lead = float(0.0), float(0.0), float(0.0)
    for axis in range(3):
        gap = larger(wp.abs(middle[axis] - query.centre[axis]) - size[axis], 0.0)
        clear = larger(gap - query.half[axis], 0.0)
        least += gap * gap
        apart += clear * clear
        lead += query.half[axis] * (wp.abs(middle[axis] - query.reference[axis]) + size[axis])
    return int(larger(least - 2.0 * lead - query.bound, apart - query.reach * query.reach) <= 0.0)


@wp.func
def _excess(query: _Query, p: wp.vec3):
    """Return a number that is over the query's bound if its reference is nearer than `p` to every sample."""
    return wp.length_sq(p - query.centre) - 2.0 * wp.dot(query.half, wp.abs(p - query.reference))


@wp.func
def _sample_of(low: wp.vec3i, is_cube: bool, four: int, samples: int):
    """Return the number, among a thread's `samples`, of the first of a brick's lanes `4 * four` to `4 * four + 3`."""
    step = wp.where(is_cube, (four >> 2) * 64 + (four & 3) * 8, four * 4)
    return (low[0] * 64 + low[1] * 8 + low[2] + step) & (samples - 4)


@wp.func(inline=True)
def _search_brick(
    squares: wp.array[float],
    closest: wp.array[int],
    xs: wp.array[float],
    ys: wp.array[float],
    zs: wp.array[float],
    numbers: wp.array[int],
    count: int,
    low: wp.vec3i,
    is_cube: bool,
    inner: float,
    reach: float,
):
    """Try `count` candidates on the brick that starts at sample `low`."""
    samples, batch = squares.shape[0] + 0, xs.shape[0] + 0
    half = wp.where(is_cube, wp.vec3(1.5), wp.vec3(0.0, 3.5, 3.5))
    centre = wp.vec3(low) + half
    nearest, owners = _Lanes(_FAR), _LaneIndices()
    for start in range(0, count, 16):
        for lane in range(16):
            at = (start & (batch - 16)) + lane
            square = wp.length_sq(wp.vec3(xs[at], ys[at], zs[at]) - centre)
            owners[lane] = wp.where(square < nearest[lane], at, owners[lane])
            nearest[lane] = smaller(square, nearest[lane])
    least, found = float(_FAR), int(0)
    for lane in range(16):
        found = wp.where(nearest[lane] < least, owners[lane], found) & (batch - 1)
        least = smaller(nearest[lane], least)
    radius = wp.length(half)
    if wp.sqrt(least) > reach + radius:
        return
    reference = wp.vec3(xs[found], ys[found], zs[found])
    # Where every sample is nearer than `inner`, the reference alone shows that.
    lead = wp.where(wp.sqrt(least) + radius < inner, wp.vec3(), half * 2.0)
    bound = least * _BOUND_SCALE + _BOUND_MARGIN
    x, y, z, best, best_points = Slab(), Slab(), Slab(), Slab(), SlabIndices()
    for lane in range(64):
        x[lane] = float(low[0] + wp.where(is_cube, lane >> 4, 0))
        y[lane] = float(low[1] + wp.where(is_cube, (lane >> 2) & 3, lane >> 3))
        z[lane] = float(low[2] + wp.where(is_cube, lane & 3, lane & 7))
    for four in range(16):
        for lane in range(4):
            best[four * 4 + lane] = squares[_sample_of(low, is_cube, four, samples) + lane]
            best_points[four * 4 + lane] = closest[_sample_of(low, is_cube, four, samples) + lane]
    for start in range(0, count, 32):
        chosen = wp.uint32(0)
        for lane in range(32):
            at = (start & (batch - 32)) + lane
            p = wp.vec3(xs[at], ys[at], zs[at])
            excess = wp.length_sq(p - centre) - wp.dot(lead, wp.abs(p - reference))
            chosen = chosen | (wp.uint32(excess <= bound) << wp.uint32(lane))
        left = wp.uint64(chosen)
        while left != NONE:
            at = (start + lowest_bit(left)) & (batch - 1)
            left = left & (left - ONE)
            p = wp.vec3(xs[at], ys[at], zs[at])
            candidate = int(numbers[at])
            for lane in range(64):
                dx, dy, dz = x[lane] - p[0], y[lane] - p[1], z[lane] - p[2]
                square = dy * dy + (dz * dz + dx * dx)
                best_points[lane] = wp.where(square < best[lane], candidate, best_points[lane])
                best[lane] = smaller(square, best[lane])
    for four in range(16):
        for lane in range(4):
            squares[_sample_of(low, is_cube, four, samples) + lane] = best[four * 4 + lane]
            closest[_sample_of(low, is_cube, four, samples) + lane] = best_points[four * 4 + lane]


@wp.func(inline=True)
def _search_leaf(
    squares: wp.array[float],
    closest: wp.array[int],
    xs: wp.array[float],
    ys: wp.array[float],
    zs: wp.array[float],
    numbers: wp.array[int],
    bvh: PointBvh,
    origin: wp.vec3,
    x_start: int,
    x_stop: int,
    reach: float,
    inner: float,
):
    batch = xs.shape[0] + 0
    for x in range(x_start, x_stop):
        for lane in range(64):
            squares[(x * 64 & (squares.shape[0] - 64)) + lane] = _FAR
    query = _Query()
    query.half = wp.vec3(0.5 * float(x_stop - x_start - 1), 3.5, 3.5)
    query.centre = origin + query.half + wp.vec3(float(x_start), 0.0, 0.0)
    reference = nearest_point(bvh, query.centre, reach + wp.length(query.half))
    if reference < 0:
        return
    query.reference = bvh.points[reference]
    query.bound = wp.length_sq(query.reference - query.centre) * _BOUND_SCALE + _BOUND_MARGIN
    query.reach = reach
    stack = Stack()
    stack[0] = root_of(bvh)
    top = int(1)
    point = int(0)
    end = int(0)
    while top > 0 or point < end:
        # Listing candidates first keeps erratic branches out of the loop below, and a GPU's threads in step there.
        count = int(0)
        while count < batch and (top > 0 or point < end):
            if point == end:
                top -= 1
                entry = stack[top]
                if is_cluster(entry):
                    point, end = bvh.ranges[entry >> 4][0] + 0, bvh.ranges[entry >> 4][1] + 0
                else:
                    cx, cy, cz, hx, hy, hz = boxes_of(bvh, entry)
                    for i in range(8):
                        stack[top] = child_of(entry, i)
                        top += _may_be_nearest(query, wp.vec3(cx[i], cy[i], cz[i]), wp.vec3(hx[i], hy[i], hz[i]))
            stop = wp.min(end, point + batch - count)
            while point < stop:
                p = wp.vec3(bvh.points[unsigned(point)])
                numbers[count & (batch - 1)] = point
                xs[count & (batch - 1)] = p[0] - origin[0]
                ys[count & (batch - 1)] = p[1] - origin[1]
                zs[count & (batch - 1)] = p[2] - origin[2]
                count += int(_excess(query, p) <= query.bound)
                point += 1
        for spare in range(count, (count + 31) & -32):
            xs[spare & (batch - 1)] = NOWHERE
        is_cube = x_stop - x_start == 8
        for brick in range(x_stop - x_start):
            low = wp.vec3i(x_start + (brick & 4), (brick & 2) * 2, (brick & 1) * 4)
            _search_brick(squares, closest, xs, ys, zs, numbers, count, low, is_cube, inner, reach)


@cache
def leaf_search(slabs: int) -> wp.Function:
    """Return a function that stores the nearest point and squared distance of each sample in one slab or eight.

    A sample with a point nearer than `inner` may get any such point.
    """
    batch = _BATCH[slabs]

    @wp.func(inline=True)
    def nearest_in_leaf(
        squares: wp.array[float],
        closest: wp.array[int],
        bvh: PointBvh,
        origin: wp.vec3,
        x_start: int,
        x_stop: int,
        reach: float,
        inner: float,
    ):
        xs = wp.zeros(batch, dtype=float)[:]
        ys = wp.zeros(batch, dtype=float)[:]
        zs = wp.zeros(batch, dtype=float)[:]
        numbers = wp.zeros(batch, dtype=int)[:]
        _search_leaf(squares, closest, xs, ys, zs, numbers, bvh, origin, x_start, x_stop, reach, inner)

    return nearest_in_leaf


@SizedKernel
def _measure_kernel(slabs: int) -> Callable[..., None]:
    samples, nearest_in_leaf = 64 * slabs, leaf_search(slabs)

    def measure(
        first: int,
        span: int,
        bvh: PointBvh,
        disc: float,
        coords: wp.array[wp.vec3i],
        masks: wp.array2d[wp.uint64],
        level: float,
        width: float,
        weights: wp.array[float],
        carried: wp.array2d[Slab],
        values: wp.array2d[Slab],
    ):
        """A thread owns `span` slabs of a leaf."""
        leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
        origin = wp.vec3(coords[leaf] * 8)
        reach = wp.abs(level) + width + disc
        squares = wp.zeros(samples, dtype=float)[:]
        closest = wp.zeros(samples, dtype=int)[:]
        inner = larger(wp.abs(level) - width, 0.0)
        nearest_in_leaf(squares, closest, bvh, origin, x_start, x_stop, reach, inner)
        for x in range(x_start, x_stop):
            heights = Slab()
            slab = Slab()
            in_band = wp.uint64(NONE)
            for lane in range(64):
                square = squares[(x * 64 & (samples - 64)) + lane]
                outside_by = larger(inner * inner - square, square - reach * reach)
                in_band = in_band | (wp.uint64(outside_by <= 0.0) << wp.uint64(lane))
            while in_band != NONE:
                place = lowest_bit(in_band)
                in_band = in_band & (in_band - ONE)
                point = closest[(x * 64 & (samples - 64)) + place]
                offset = wp.vec3(float(x), float(place >> 3), float(place & 7)) - (bvh.points[point] - origin)
                heights[place] = wp.dot(offset, bvh.normals[point])
                if weights.shape[0] > 0:
                    slab[place] = weights[point]
            if weights.shape[0] > 0:
                carried[leaf, x] = slab
            mask = wp.uint64(NONE)
            if masks.shape[0] > 0:
                mask = masks[leaf, x]
            else:
                for lane in range(64):
                    mask = mask | (wp.uint64(heights[lane] < 0.0) << wp.uint64(lane))
            for lane in range(64):
                square = squares[(x * 64 & (samples - 64)) + lane]
                height = smaller(heights[lane] * heights[lane], square)
                radius = disc * _FULL_DISC * _FULL_DISC / larger(square, _FULL_DISC * _FULL_DISC)
                beyond = larger(wp.sqrt(square - height) - radius, 0.0)
                distance = larger(wp.sqrt(height + beyond * beyond), SMALLEST)
                distance = wp.where(bit_of(mask, lane) != 0, -distance, distance)
                slab[lane] = larger(smaller(distance - level, width), -width)
            values[leaf, x] = slab

    return measure


@wp.kernel
def _may_hold_sweep_kernel(
    first: int,
    bvh: PointBvh,
    weights: wp.array[float],
    distance: float,
    radius: float,
    centres: wp.array[wp.vec3],
    may_hold: wp.array[bool],
):
    """A thread owns a box. It is passed over if all candidates agree that it is swept, or that it is not."""
    item = first + wp.tid()
    may_hold[item] = False
    margin = radius + _SWEEP_MARGIN
    query = _Query()
    query.centre = centres[item]
    query.half = wp.vec3(radius / wp.sqrt(3.0) + 1.0)
    query.reach = wp.abs(distance) + _SWEEP_MARGIN
    reference = nearest_point(bvh, query.centre, wp.abs(distance) + margin)
    if reference < 0:
        return
    query.reference = bvh.points[reference]
    query.bound = wp.length_sq(query.reference - query.centre) * _BOUND_SCALE + _BOUND_MARGIN
    least = wp.length(query.reference - query.centre) - margin
    most = least + 2.0 * margin
    is_swept = weights[reference] * wp.abs(distance) > most
    is_swept = is_swept and wp.dot(query.centre - query.reference, bvh.normals[reference]) * distance > 0.0
    may_hold[item] = True
    if least < 0.0:
        return
    stack = Stack()
    stack[0] = root_of(bvh)
    top = int(1)
    while top > 0:
        top -= 1
        entry = stack[top]
        if is_cluster(entry):
            for point in range(bvh.ranges[entry >> 4][0], bvh.ranges[entry >> 4][1]):
                if _may_be_nearest(query, bvh.points[point], wp.vec3()) != 0:
                    ahead = wp.dot(query.centre - bvh.points[point], bvh.normals[point]) * wp.sign(distance)
                    moved = weights[point] * wp.abs(distance)
                    if not wp.where(is_swept, ahead > margin and moved > most, ahead < -margin or moved < least):
                        return
        else:
            cx, cy, cz, hx, hy, hz = boxes_of(bvh, entry)
            for i in range(8):
                stack[top] = child_of(entry, i)
                top += _may_be_nearest(query, wp.vec3(cx[i], cy[i], cz[i]), wp.vec3(hx[i], hy[i], hz[i]))
    may_hold[item] = False


def crossings_bvh(crossings: Crossings) -> PointBvh:
    """Return a BVH over the crossings of a surface that is not empty, with the normals of their quads."""
    points, normals = place_crossings(crossings)
    launch(_quad_normals_kernel, len(points), *build_vertices(crossings, 1.0, may_pad=True)[:2], normals, cost=6)
    return build_bvh(crossings.grid.coords, leaf_starts(crossings), points, normals)


def probe(bvh: PointBvh, grid: Grid, points: wp.array, reach: float) -> tuple[wp.array, wp.array]:
    """Return for each point its distance to the BVH, up to `reach` and signed by `grid`, and the nearest point.

    That is an index, or -1 if none is within `reach`.
    """
    distances = empty(len(points), wp.float32, points.device)
    nearest = empty(len(points), wp.int32, points.device)
    launch(_probe_kernel, len(points), bvh, grid, reach, points, nearest, distances, cost=800)
    return distances, nearest


def are_in_range(bvh: PointBvh, grid: Grid, points: wp.array, low: float, high: float) -> wp.array:
    """Return whether each point's distance to the BVH, signed by `grid`, is between two limits."""
    is_within = empty(len(points), wp.bool, points.device)
    launch(_test_range_kernel, len(points), bvh, grid, low, high, points, is_within, cost=300)
    return is_within


def may_hold_sweep(bvh: PointBvh, weights: wp.array, distance: float, centres: wp.array, radius: float) -> wp.array:
    """Return whether each cube, of half diagonal `radius`, may touch the boundary of a swept solid.

    That holds what lies ahead of its nearest point, by up to `distance` times the point's weight.
    """
    may_hold = empty(len(centres), wp.bool, centres.device)
    launch(_may_hold_sweep_kernel, len(centres), bvh, weights, distance, radius, centres, may_hold, cost=3000)
    return may_hold


def measure_points(
    bvh: PointBvh,
    coords: wp.array,
    masks: wp.array | None,
    width: float,
    level: float = 0,
    *,
    disc: float = DISC,
    weights: wp.array | None = None,
    carried: wp.array | None = None,
) -> wp.array:
    """Return signed distances minus `level`, clamped to `width`, as [leaf, row] for the leaves at `coords`.

    They are negative where `masks` is set or, without `masks`, behind the nearest point. With `weights`, one for each
    point, also fill `carried` with the weight of each sample's nearest point.
    """
    values = new_values(len(coords), width, coords.device)
    outputs = (None if each is None else reinterpreted(each, Slab) for each in (carried, values))
    launch_slabs(_measure_kernel, len(coords), bvh, disc, coords, masks, level, width, weights, *outputs, cost=20_000)
    return values
