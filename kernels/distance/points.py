"""Distances to a surface that is known by its crossings, at a cost that hardly grows with the distance.

A leaf first finds the point nearest to its centre. Any point that loses to that one at all its corners
loses throughout, which leaves a patch about two leaves wide however far away the surface is.
Each sample takes the nearest point of that patch, and then its distance to a small tangent disc there.
"""

import warp as wp

from ..contour.dual_mesh import build_vertices, quad_normal
from ..core.arrays import empty, reinterpreted
from ..core.bits import NONE, ONE, bit_of, lowest_bit, unsigned
from ..core.launch import OPTIONS, launch, launch_slabs, owned_slabs
from ..core.minmax import larger, smaller
from ..grid.band import SMALLEST, Slab, new_values
from ..grid.crossings import Crossings, place_crossings
from ..grid.grid import Grid, sign_at
from ..spatial.point_bvh import PointBvh, Stack, boxes_of, build_bvh, child_of, is_cluster, nearest_point, root_of

wp.set_module_options(OPTIONS)

_FAR = 1e20
_BATCH = 256
_Owners = wp.types.vector(64, wp.int32)
_Batch = wp.types.vector(_BATCH, wp.int32)
DISC = 0.72  # No point of a flat surface is farther than this from a crossing.
_FULL_DISC = 3.0  # Farther off, the gaps between points matter less than curvature does, so discs shrink.


@wp.kernel
def _quad_normals_kernel(first: int, positions: wp.array[wp.vec3], corners: wp.array[int], normals: wp.array[wp.vec3]):
    quad = first + wp.tid()
    normals[quad] = quad_normal(positions, corners, quad)


@wp.kernel
def _probe_kernel(
    first: int,
    tree: PointBvh,
    grid: Grid,
    reach: float,
    points: wp.array[wp.vec3],
    nearest: wp.array[int],
    distances: wp.array[float],
):
    item = first + wp.tid()
    p = points[item]
    found = nearest_point(tree, p, reach)
    nearest[item] = found
    distance = float(reach)
    if found >= 0:
        distance = wp.length(tree.points[found] - p)
    sample = wp.vec3i(int(wp.rint(p[0])), int(wp.rint(p[1])), int(wp.rint(p[2])))
    distances[item] = wp.where(sign_at(grid, sample) != 0, -distance, distance)


@wp.struct
class _Contest:
    """A box of samples, and the point nearest to its centre."""

    centre: wp.vec3
    half: wp.vec3
    champion: wp.vec3
    bound: float  # The champion's squared distance from the centre, rounded up.
    reach: float


@wp.func
def _may_win(contest: _Contest, middle: wp.vec3, size: wp.vec3):
    """Tell whether a box around `middle` may hold a point within reach that beats the champion somewhere."""
    least, apart, lead = float(0.0), float(0.0), float(0.0)
    for axis in range(3):
        gap = larger(wp.abs(middle[axis] - contest.centre[axis]) - size[axis], 0.0)
        clear = larger(gap - contest.half[axis], 0.0)
        least += gap * gap
        apart += clear * clear
        lead += contest.half[axis] * (wp.abs(middle[axis] - contest.champion[axis]) + size[axis])
    return int(larger(least - 2.0 * lead - contest.bound, apart - contest.reach * contest.reach) <= 0.0)


@wp.func(inline=True)
def nearest_in_leaf(
    squares: wp.array[float],
    owners: wp.array[int],
    tree: PointBvh,
    origin: wp.vec3,
    x_start: int,
    x_stop: int,
    reach: float,
):
    """Set each sample's squared distance from its nearest point, and that point's number, in local arrays."""
    stack, batch = Stack(), _Batch()
    for x in range(x_start, x_stop):
        for lane in range(64):
            squares[(x & 7) * 64 + lane] = _FAR
    contest = _Contest()
    contest.half = wp.vec3(0.5 * float(x_stop - x_start - 1), 3.5, 3.5)
    contest.centre = origin + contest.half + wp.vec3(float(x_start), 0.0, 0.0)
    champion = nearest_point(tree, contest.centre, reach + wp.length(contest.half))
    if champion < 0:
        return
    contest.champion = tree.points[champion]
    contest.bound = wp.length_sq(contest.champion - contest.centre) * 1.00001 + 0.001
    contest.reach = reach
    stack[0] = root_of(tree)
    top, point, end = int(1), int(0), int(0)
    while top > 0 or point < end:
        # Listing rivals first keeps erratic branches out of the loop below, and a GPU's threads in step there.
        count = int(0)
        while count < _BATCH and (top > 0 or point < end):
            if point == end:
                top -= 1
                entry = stack[top]
                if is_cluster(entry):
                    point, end = tree.ranges[entry >> 4][0] + 0, tree.ranges[entry >> 4][1] + 0
                else:
                    cx, cy, cz, hx, hy, hz = boxes_of(tree, entry)
                    for i in range(8):
                        stack[top] = child_of(entry, i)
                        top += _may_win(contest, wp.vec3(cx[i], cy[i], cz[i]), wp.vec3(hx[i], hy[i], hz[i]))
            stop = wp.min(end, point + _BATCH - count)
            while point < stop:
                batch[count & (_BATCH - 1)] = point
                count += _may_win(contest, tree.points[unsigned(point)], wp.vec3())
                point += 1
        for x in range(x_start, x_stop):
            best, winners, listed = Slab(), _Owners(), int(0)
            for lane in range(64):
                best[lane] = squares[(x & 7) * 64 + lane]
                winners[lane] = owners[(x & 7) * 64 + lane]
            while listed < count:
                rival = unsigned(batch[listed & (_BATCH - 1)])
                listed += 1
                p = tree.points[rival] - origin
                across = (float(x) - p[0]) * (float(x) - p[0])
                if across <= reach * reach:
                    for lane in range(64):
                        dy, dz = float(lane >> 3) - p[1], float(lane & 7) - p[2]
                        square = dy * dy + (dz * dz + across)
                        winners[lane] = wp.where(square < best[lane], rival, winners[lane])
                        best[lane] = smaller(square, best[lane])
            for lane in range(64):
                squares[(x & 7) * 64 + lane] = best[lane]
                owners[(x & 7) * 64 + lane] = winners[lane]


@wp.kernel
def _measure_kernel(
    first: int,
    span: int,
    tree: PointBvh,
    disc: float,
    cells: wp.array[wp.vec3i],
    masks: wp.array2d[wp.uint64],
    level: float,
    width: float,
    weights: wp.array[float],
    carried: wp.array2d[Slab],
    values: wp.array2d[Slab],
):
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    origin, reach = wp.vec3(cells[leaf] * 8), wp.abs(level) + width + disc
    squares = wp.zeros(512, dtype=float)
    owners = wp.zeros(512, dtype=int)
    nearest_in_leaf(squares, owners, tree, origin, x_start, x_stop, reach)
    inner = larger(wp.abs(level) - width, 0.0)
    for x in range(x_start, x_stop):
        heights, slab, in_band = Slab(), Slab(), wp.uint64(NONE)
        for lane in range(64):
            square = squares[(x & 7) * 64 + lane]
            outside_by = larger(inner * inner - square, square - reach * reach)
            in_band = in_band | (wp.uint64(outside_by <= 0.0) << wp.uint64(lane))
        while in_band != NONE:
            place = lowest_bit(in_band)
            in_band = in_band & (in_band - ONE)
            owner = owners[(x & 7) * 64 + place]
            offset = wp.vec3(float(x), float(place >> 3), float(place & 7)) - (tree.points[owner] - origin)
            heights[place] = wp.dot(offset, tree.normals[owner])
            if weights.shape[0] > 0:
                slab[place] = weights[owner]
        if weights.shape[0] > 0:
            carried[leaf, x] = slab
        mask = wp.uint64(NONE)
        if masks.shape[0] > 0:
            mask = masks[leaf, x]
        else:
            for lane in range(64):
                mask = mask | (wp.uint64(heights[lane] < 0.0) << wp.uint64(lane))
        for lane in range(64):
            square = squares[(x & 7) * 64 + lane]
            height = smaller(heights[lane] * heights[lane], square)
            radius = disc * _FULL_DISC * _FULL_DISC / larger(square, _FULL_DISC * _FULL_DISC)
            beyond = larger(wp.sqrt(square - height) - radius, 0.0)
            distance = larger(wp.sqrt(height + beyond * beyond), SMALLEST)
            distance = wp.where(bit_of(mask, lane) != 0, -distance, distance)
            slab[lane] = larger(smaller(distance - level, width), -width)
        values[leaf, x] = slab


def crossings_bvh(crossings: Crossings) -> PointBvh:
    """Index the crossings of a surface that has some, with the normals of their quads."""
    points, normals = place_crossings(crossings)
    launch(_quad_normals_kernel, len(points), *build_vertices(crossings, 1.0)[:2], normals, cost=6)
    return build_bvh(crossings.grid.coords, crossings.starts[::24], points, normals)


def probe(tree: PointBvh, grid: Grid, points: wp.array, reach: float) -> tuple[wp.array, wp.array]:
    """Give the distance to the nearest of the tree's points, up to `reach` and signed by `grid`, and its number."""
    distances, nearest = empty(len(points), wp.float32, points.device), empty(len(points), wp.int32, points.device)
    launch(_probe_kernel, len(points), tree, grid, reach, points, nearest, distances, cost=800)
    return distances, nearest


def measure_points(
    tree: PointBvh,
    cells: wp.array,
    masks: wp.array | None,
    width: float,
    level: float = 0,
    *,
    disc: float = DISC,
    weights: wp.array | None = None,
    carried: wp.array | None = None,
) -> wp.array:
    """Give distances, negative where `masks` is set, less `level` and clamped to `width`, for the leaves at `cells`.

    Without `masks`, they are negative behind the nearest point. With `weights`, one for each point,
    also fill `carried` with that of each sample's nearest point.
    """
    values = new_values(len(cells), width, cells.device)
    outputs = (None if each is None else reinterpreted(each, Slab) for each in (carried, values))
    launch_slabs(_measure_kernel, len(cells), tree, disc, cells, masks, level, width, weights, *outputs, cost=20_000)
    return values
