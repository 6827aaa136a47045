"""The union of balls, as signs and exact crossings, in three passes over the points and without sorting them.

The passes list the leaves, stamp each ball into their masks, and find the outermost ball on each crossed edge. A ball
reaches a *block* of leaves. Once a block is known to be listed, full or without crossings, every other ball with that
block costs one look-up, which is all that the interior of a liquid takes.

Stamps and crossings are merged by OR and by maximum, so their order never shows. On the CPU, where atomic operations
are not atomic, a thread reads all points and owns a range of leaves along x. On CUDA a thread owns a point, and
if there are few, also only a range: a large ball would hold one thread for seconds.
"""

from typing import Any

import numpy as np
import warp as wp

from ..core.arrays import collect, empty, full, marked, read_back, upload
from ..core.bits import ALL, FIRST_Z, NONE, ONE, lowest_bit, unsigned
from ..core.launch import OPTIONS, is_fine_grained, launch, thread_count
from ..core.minmax import larger, smaller
from ..grid.band import Slab
from ..grid.crossings import Crossings, crossed_samples, crossing_index, edge_slot, starts_inside_at
from ..grid.grid import Grid, find, find_from, leaf_coords_of, make_grid, new_masks, sample_below, unique_coords

wp.set_module_options(OPTIONS)

_PROBES = 8  # Slots that a key tries in the table of listed blocks.
_KEY_BIAS = 1 << 18  # A key holds each leaf coordinate, plus this, in 19 bits. Leaves beyond are not remembered.
_SHAPES = 64  # Of the blocks that are remembered, which have one to four leaves along each axis.
_SLACK = 1e-3  # In voxels. Covers rounding, so that a ball which set a sample is found again on its edges.
_FRACTION_STEPS = float(1 << 24)
_EVERY_X = -(1 << 30), 1 << 30
_GPU_THREADS = 1 << 22  # Points are shared among threads until there are about so many. Most end at once.
_MOST_PARTS = 256


@wp.struct
class Balls:
    """In voxels, a ball's radius is the hypotenuse of `max(radius, least) + growth` and `swell`."""

    centres: wp.array[wp.vec3]
    radii: wp.array[float]  # One for each, or one for all. Zero leaves a point out.
    scale: float  # Voxels for each unit of those two.
    least: float
    growth: float
    swell: float


@wp.func
def radius_at(balls: Balls, point: int):
    """Return a ball's radius in voxels."""
    given = balls.radii[unsigned(wp.min(point, balls.radii.shape[0] - 1))]
    grown = larger(given * balls.scale, balls.least) + balls.growth
    return wp.where(given > 0.0, wp.sqrt(grown * grown + balls.swell * balls.swell), 0.0)


@wp.func
def owned_range(item: int, run: int, cuts: wp.array[int], balls: Balls):
    """Return the first and last leaf along x, and the start and stop of the points, of a `launch_on_ranges` thread."""
    parts = cuts.shape[0] - 1
    start = (item // parts) * run
    return int(cuts[item % parts]), cuts[item % parts + 1] - 1, start, wp.min(start + run, balls.centres.shape[0])


@wp.func
def _ball_at(balls: Balls, point: int):
    """Return a ball's centre and radius in voxels, and the first and last leaf whose closed box it may touch."""
    radius = radius_at(balls, point)
    centre, reach = balls.centres[unsigned(point)] * balls.scale, wp.vec3(radius + _SLACK)
    return centre, radius, leaf_coords_of(sample_below(centre - reach)), leaf_coords_of(sample_below(centre + reach))


@wp.func
def _range_in_leaf(centre: wp.vec3, coords: wp.vec3i):
    """Return the least and the greatest distance from a point to the closed box of a leaf."""
    offset = wp.abs(centre - wp.vec3(coords * 8) - wp.vec3(4.0))
    gap = wp.vec3(larger(offset[0] - 4.0, 0.0), larger(offset[1] - 4.0, 0.0), larger(offset[2] - 4.0, 0.0))
    return wp.length(gap), wp.length(offset + wp.vec3(4.0))


@wp.func
def _meets_sphere(centre: wp.vec3, radius: float, coords: wp.vec3i):
    least, greatest = _range_in_leaf(centre, coords)
    return least <= radius + _SLACK and greatest >= radius - _SLACK


@wp.func
def _is_small(span: wp.vec3i):
    """Return whether a block is one of the `_SHAPES`, given its last leaf less its first."""
    return (span[0] | span[1] | span[2]) < 4


@wp.func
def _shape_of(span: wp.vec3i):
    return (span[0] * 16 + span[1] * 4 + span[2]) & (_SHAPES - 1)


@wp.func
def _square_of(low: wp.vec3i, high: wp.vec3i):
    """Return the mask of the samples from `low` to `high` in a slab, for coordinates from 0 to 7."""
    rows = (ALL << wp.uint64(8 * low[1])) & (ALL >> wp.uint64(56 - 8 * high[1]))
    return rows & (FIRST_Z * wp.uint64((255 << low[2]) & (255 >> (7 - high[2]))))


@wp.func
def _is_new(table: wp.array[wp.int64], low: wp.vec3i, span: wp.vec3i):
    """Enter a small block. A race can lose an entry, which then only counts as new again."""
    if wp.max(wp.abs(low)) >= _KEY_BIAS:
        return True
    shape = _shape_of(span)
    x, y, z = wp.int64(low[0] + _KEY_BIAS), wp.int64(low[1] + _KEY_BIAS), wp.int64(low[2] + _KEY_BIAS)
    key = (x << wp.int64(44)) | (y << wp.int64(25)) | (z << wp.int64(6)) | wp.int64(shape)
    mixed = wp.uint32(low[0]) * wp.uint32(0x1E3779B1) + wp.uint32(low[1]) * wp.uint32(0x7FEB352D)
    start = (int(mixed >> wp.uint32(8)) + low[2]) * 8 + ((span[0] & 1) * 4 + (span[1] & 1) * 2 + (span[2] & 1))
    probe = int(0)
    while probe < _PROBES:
        slot = unsigned((start + probe * 4099) & (table.shape[0] - 1))
        held = wp.int64(table[slot])
        if held == key:
            return False
        if held == wp.int64(0):
            table[slot] = key
            return True
        probe += 1
    return True


@wp.kernel
def _pick_pioneers_kernel(first: int, balls: Balls, table: wp.array[wp.int64], is_picked: wp.array[bool]):
    """A thread owns a point, and picks it if no other is known to list the same leaves."""
    point = first + wp.tid()
    centre, radius, low, high = _ball_at(balls, point)
    is_new = bool(False)
    if radius > 0.0 and _is_small(high - low):
        is_new = _is_new(table, low, high - low)
    elif radius > 0.0:
        for x in range(low[0], high[0] + 1):
            for y in range(low[1], high[1] + 1):
                for z in range(low[2], high[2] + 1):
                    if _meets_sphere(centre, radius, wp.vec3i(x, y, z)):
                        if _is_new(table, wp.vec3i(x, y, z), wp.vec3i()):
                            is_new = True
    is_picked[unsigned(point)] = is_new


@wp.kernel
def _list_leaves_kernel(
    first: int, balls: Balls, picked: wp.array[int], starts: wp.array[int], coords: wp.array[wp.vec3i]
):
    """A thread owns a picked point. For `collect`, it lists a small ball's block, or the leaves on a large one."""
    item = first + wp.tid()
    centre, radius, low, high = _ball_at(balls, picked[item])
    slot = int(starts[item])
    for x in range(low[0], high[0] + 1):
        for y in range(low[1], high[1] + 1):
            for z in range(low[2], high[2] + 1):
                if _is_small(high - low) or _meets_sphere(centre, radius, wp.vec3i(x, y, z)):
                    if coords.shape[0] > 0:
                        coords[slot] = wp.vec3i(x, y, z)
                    slot += 1
    if coords.shape[0] == 0:
        starts[item] = slot


@wp.func(inline=True)
def _stamp(masks: wp.array2d[wp.uint64], leaf: int, centre: wp.vec3, radius: float):
    """Set a leaf's samples that are in a ball, whose centre counts from the first. Return whether that filled it."""
    low = wp.max(sample_below(centre - wp.vec3(radius)) + wp.vec3i(1), wp.vec3i())
    high = wp.min(sample_below(centre + wp.vec3(radius)), wp.vec3i(7))
    unset = wp.uint64(NONE)
    for slab in range(8):
        unset = unset | wp.where(((slab - low[0]) | (high[0] - slab)) < 0, NONE, ~masks[leaf, slab])
    if wp.min(high - low) < 0 or (unset & _square_of(low, high)) == NONE:
        return False
    across = Slab()
    for lane in range(64):
        dy, dz = float(lane >> 3) - centre[1], float(lane & 7) - centre[2]
        across[lane] = dy * dy + dz * dz
    for x in range(low[0], high[0] + 1):
        left = radius * radius - (float(x) - centre[0]) * (float(x) - centre[0])
        lower, upper = wp.uint32(0), wp.uint32(0)
        for lane in range(32):
            lower = lower | (wp.uint32(across[lane] < left) << wp.uint32(lane))
        for lane in range(32):
            upper = upper | (wp.uint32(across[32 + lane] < left) << wp.uint32(lane))
        wp.atomic_or(masks, leaf, x & 7, wp.uint64(lower) | (wp.uint64(upper) << wp.uint64(32)))
    common = ALL
    for slab in range(8):
        common = common & masks[leaf, slab]
    return common == ALL


@wp.func(inline=True)
def _cross(crossings: Crossings, exits: wp.array[wp.int64], leaf: int, centre: wp.vec3, radius: float, point: int):
    """Raise the `exits` of a leaf's crossed edges to where they leave a ball."""
    reach = wp.vec3(radius + _SLACK)
    low, high = wp.max(sample_below(centre - reach), wp.vec3i()), wp.min(sample_below(centre + reach), wp.vec3i(7))
    near, crossed = _square_of(low, high), wp.uint64(NONE)
    for slab in range(8):
        of_slab = crossed_samples(crossings.edges, leaf, slab)
        crossed = crossed | wp.where(((slab - low[0]) | (high[0] - slab)) < 0, NONE, of_slab)
    if (crossed & near) == NONE:
        return
    for x in range(low[0], high[0] + 1):
        for axis in range(3):
            slot = edge_slot(leaf, x, axis)
            edges = crossings.edges[slot] & near
            while edges != NONE:
                place = lowest_bit(edges)
                edges = edges & (edges - ONE)
                offset = centre - wp.vec3(float(x), float(place >> 3), float(place & 7))
                square = reach[0] * reach[0] - wp.length_sq(offset) + offset[axis] * offset[axis]
                middle = wp.where(starts_inside_at(crossings.grid, leaf, x, place), offset[axis], 1.0 - offset[axis])
                half = wp.sqrt(larger(square, 0.0))
                if square >= 0.0 and middle + half >= 0.0 and middle < 1.0:
                    steps = int(smaller(larger(middle + half - _SLACK, 0.0), 1.0) * _FRACTION_STEPS)
                    found = (wp.int64(steps) << wp.int64(32)) | wp.int64(point)
                    wp.atomic_max(exits, crossing_index(crossings, slot, place), found)


@wp.func(inline=True)
def _visit_block(
    balls: Balls,
    point: int,
    x_start: int,
    x_last: int,
    crossings: Crossings,
    exits: wp.array[wp.int64],
    is_leaf_done: wp.array[bool],
    is_block_done: wp.array2d[bool],
):
    """Stamp a ball into those of its leaves that lie in a range along x, or else raise their `exits`."""
    grid = crossings.grid
    centre, radius, low, high = _ball_at(balls, point)
    span, home = high - low, unsigned(find(grid, low))
    is_remembered = home < grid.count and _is_small(span)
    is_done = bool(is_remembered)
    x_first = wp.where(is_remembered, low[0], wp.max(low[0], x_start))
    x_end = wp.where(is_remembered, high[0], wp.min(high[0], x_last))
    # One loop for all three axes, since each of their ends would be a branch that cannot be predicted.
    coords = wp.vec3i(x_first, low[1], low[2])
    while coords[0] <= x_end:
        leaf = unsigned(find_from(grid, wp.vec4i(low[0], low[1], low[2], home), coords))
        if leaf < grid.count and not is_leaf_done[leaf]:
            is_done = False
            if coords[0] >= x_start and coords[0] <= x_last:
                local = centre - wp.vec3(coords * 8)
                if exits.shape[0] > 0:
                    _cross(crossings, exits, leaf, local, radius, point)
                elif _stamp(grid.masks, leaf, local, radius):
                    is_leaf_done[leaf] = True
        ends_row = int(coords[2] == high[2])
        ends_slab = ends_row & int(coords[1] == high[1])
        coords += wp.vec3i(ends_slab, ends_row - ends_slab * (span[1] + 1), 1 - ends_row * (span[2] + 1))
    if is_done:
        is_block_done[home, _shape_of(span)] = True


@wp.kernel
def _visit_leaves_kernel(
    first: int,
    run: int,
    cuts: wp.array[int],
    balls: Balls,
    crossings: Crossings,
    exits: wp.array[wp.int64],
    is_leaf_done: wp.array[bool],
    is_block_done: wp.array2d[bool],
):
    """A thread owns what a `run` of points does to the leaves between two `cuts`.

    The flags are only ever set, so a stale one costs only time.
    """
    x_start, x_last, start, stop = owned_range(first + wp.tid(), run, cuts, balls)
    for batch in range(start, stop, 64):
        # Points come in no order, so they are sifted without branches.
        in_range, pending = wp.uint64(NONE), wp.uint64(NONE)
        for point in range(batch, wp.min(batch + 64, stop)):
            _centre, radius, low, high = _ball_at(balls, point)
            is_met = int(high[0] >= x_start) & int(low[0] <= x_last) & int(radius > 0.0)
            in_range = in_range | (wp.uint64(is_met) << wp.uint64(point - batch))
        while in_range != NONE:
            lane = lowest_bit(in_range)
            in_range = in_range & (in_range - ONE)
            _centre, _radius, low, high = _ball_at(balls, batch + lane)
            is_done = int(is_block_done[find(crossings.grid, low), _shape_of(high - low)]) & int(_is_small(high - low))
            pending = pending | (wp.uint64(1 - is_done) << wp.uint64(lane))
        while pending != NONE:
            point = batch + lowest_bit(pending)
            pending = pending & (pending - ONE)
            _visit_block(balls, point, x_start, x_last, crossings, exits, is_leaf_done, is_block_done)


@wp.kernel
def _mark_uncrossed_kernel(first: int, starts: wp.array[int], is_uncrossed: wp.array[bool]):
    """A thread owns a leaf."""
    leaf = first + wp.tid()
    is_uncrossed[leaf] = starts[leaf * 24] == starts[leaf * 24 + 24]


@wp.kernel
def _unpack_exits_kernel(first: int, exits: wp.array[wp.int64], fractions: wp.array[float], owners: wp.array[int]):
    """A thread owns a crossing."""
    item = first + wp.tid()
    fractions[item] = float(exits[item] >> wp.int64(32)) / _FRACTION_STEPS
    owners[item] = int(exits[item] & wp.int64(0x7FFFFFFF))


def pick_pioneers(balls: Balls, leaves_each: float) -> wp.array:
    """Return points whose balls reach all the leaves that any does. A ball's sphere meets about `leaves_each`."""
    count, device = len(balls.centres), balls.centres.device
    table = full(1 << min(max(int(count * leaves_each).bit_length(), 12), 21), 0, wp.int64, device)
    is_picked = empty(count, wp.bool, device)
    launch(_pick_pioneers_kernel, count, balls, table, is_picked, cost=3 * leaves_each)
    return marked(is_picked)


def leaves_of(balls: Balls, pioneers: wp.array, leaves_each: float) -> wp.array:
    """Return the sorted coordinates of the leaves whose closed boxes the spheres may touch."""
    options = {"dtypes": (wp.vec3i,), "device": pioneers.device, "cost": 10 * leaves_each}
    return unique_coords(*collect(_list_leaves_kernel, len(pioneers), balls, pioneers, **options))


def signs_of_balls(balls: Balls, coords: wp.array, leaves_each: float) -> Grid:
    """Return the leaves at `coords`, with the samples set that are in any ball."""
    unsigned_yet = Crossings()
    unsigned_yet.grid = make_grid(coords, masks := new_masks(len(coords), coords.device))
    _visit(balls, unsigned_yet, None, full(len(coords), 0, wp.bool, coords.device), leaves_each)
    return make_grid(coords, masks)  # Anew, since the signs of missing neighbours follow from the masks.


def cross_balls(balls: Balls, crossings: Crossings, leaves_each: float) -> wp.array:
    """Put each of the `crossings` on the outermost sphere along its edge, and return that sphere's point."""
    count, device = len(crossings.fractions), crossings.fractions.device
    exits, owners = full(count, 0, wp.int64, device), empty(count, wp.int32, device)
    if count:
        is_uncrossed = empty(crossings.grid.count, wp.bool, device)
        launch(_mark_uncrossed_kernel, len(is_uncrossed), crossings.starts, is_uncrossed, cost=2)
        _visit(balls, crossings, exits, is_uncrossed, leaves_each)
        launch(_unpack_exits_kernel, count, exits, crossings.fractions, owners, cost=1)
    return owners


def _visit(balls: Balls, crossings: Crossings, exits: wp.array | None, is_done: wp.array, leaves_each: float) -> None:
    is_block_done = full((crossings.grid.count + 2, _SHAPES), 0, wp.bool, is_done.device)
    given = crossings, exits, is_done, is_block_done
    launch_on_ranges(_visit_leaves_kernel, balls, crossings.grid, *given, cost=20 * leaves_each)


def launch_on_ranges(kernel: wp.Kernel, balls: Balls, grid: Grid, *args: Any, cost: float) -> None:
    """Run a kernel that takes `first`, `run`, `cuts` and `balls`; see `owned_range`. `cost` is for each point."""
    count, device = len(balls.centres), balls.centres.device
    run, parts = count, thread_count.get()
    if is_fine_grained(device):
        run, parts = 1, min(_GPU_THREADS // count, _MOST_PARTS)
    cuts = np.array(_EVERY_X)
    if parts > 1:
        cuts = np.unique(np.append(cuts, read_back(grid.coords)[np.arange(1, parts) * grid.count // parts, 0]))
    launch(kernel, count // run * (len(cuts) - 1), run, upload(cuts, wp.int32, device), balls, *args, cost=run * cost)
