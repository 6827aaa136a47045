"""Shortcuts for a *crowd*: many small balls to each leaf, where walking each ball's leaves would take most of the time.

A small ball lies within the 4 x 4 x 4 samples around its centre's cell. It is stamped without branches into the *tray*
of that cell's leaf, which overhangs the leaf. Word `y * 11 + x + 1` of a tray holds rows y - 1 to y + 2 of slab x, in
16 bits each, of which the lowest is at z = -1.
"""

import warp as wp

from ..core.arrays import empty, full, marked
from ..core.bits import NONE, ONE, lowest_bit, unsigned
from ..core.launch import OPTIONS, launch
from ..grid.crossings import Crossings, crossed_samples
from ..grid.grid import Grid, find, leaf_coords_of, make_grid, neighbour, new_masks, sample_below, sign_at
from ..occupancy.morphology import dilate_or_erode
from .balls import Balls, cross_balls, launch_on_ranges, owned_range, radius_at

wp.set_module_options(OPTIONS)

_REACH = 2  # Samples from a cell that a small ball can touch.
_LARGEST_RADIUS = _REACH - 0.01  # In voxels, with room for rounding.
_FEWEST_PER_LEAF = 32  # Balls. With fewer, the trays would take more memory than the points.
_SLABS = 11  # Of a tray.
_LOW_BITS = wp.constant(wp.uint64(0x0001000100010001))  # Of a word's four rows.


@wp.func
def _samples_in_ball(centre: wp.vec3, radius: float):
    """Return a mask, with bit `x * 16 + y * 4 + z`, of the samples in a ball whose centre counts from the first."""
    found = wp.uint64(NONE)
    for half in range(2):
        bits = wp.uint32(0)
        for lane in range(32):
            dx = float(half * 2 + (lane >> 4)) - centre[0]
            dy, dz = float((lane >> 2) & 3) - centre[1], float(lane & 3) - centre[2]
            bits = bits | (wp.uint32(dy * dy + dz * dz < radius * radius - dx * dx) << wp.uint32(lane))
        found = found | (wp.uint64(bits) << wp.uint64(half * 32))
    return found


@wp.func
def _as_word(square: wp.uint64):
    """Return the lowest four rows of four bits, each in 16 bits."""
    rows = square & wp.uint64(0xFFFF)
    rows = (rows | (rows << wp.uint64(24))) & wp.uint64(0x000000FF000000FF)
    return (rows | (rows << wp.uint64(12))) & wp.uint64(0x000F000F000F000F)


@wp.kernel
def _stamp_trays_kernel(
    first: int, run: int, cuts: wp.array[int], balls: Balls, grid: Grid, trays: wp.array[wp.uint64]
):
    """A thread owns what a `run` of points adds to the trays between two `cuts`."""
    x_start, x_last, start, stop = owned_range(first + wp.tid(), run, cuts, balls)
    low, high = float(x_start) * 8.0, float(x_last + 1) * 8.0
    for batch in range(start, stop, 64):
        in_range = wp.uint64(NONE)
        lane = int(0)
        while lane < wp.min(64, stop - batch):
            x = balls.centres[unsigned(batch + lane)][0] * balls.scale
            in_range = in_range | (wp.uint64(int(x >= low) & int(x < high)) << wp.uint64(lane))
            lane += 1
        while in_range != NONE:
            point = unsigned(batch + lowest_bit(in_range))
            in_range = in_range & (in_range - ONE)
            centre = balls.centres[point] * balls.scale
            cell = sample_below(centre)
            inside = _samples_in_ball(centre - wp.vec3(cell - wp.vec3i(1)), radius_at(balls, point))
            word = (find(grid, leaf_coords_of(cell)) * 8 + (cell[1] & 7)) * _SLABS + (cell[0] & 7)
            for slab in range(4):
                rows = _as_word(inside >> wp.uint64(slab * 16)) << wp.uint64(cell[2] & 7)
                wp.atomic_or(trays, unsigned(word + slab), rows)


@wp.func
def _rows_from(grid: Grid, trays: wp.array[wp.uint64], leaf: int, side: int, x: int, y: int):
    """Return rows y - 1 to y + 2 of a leaf's slab x, a byte each, from the trays that lie `side` leaves along x."""
    word = (y & 7) * _SLABS + x - side * 8 + 1
    below = trays[neighbour(grid, leaf, side * 8, y, -8) * 8 * _SLABS + word]
    level = trays[neighbour(grid, leaf, side * 8, y, 0) * 8 * _SLABS + word]
    above = trays[neighbour(grid, leaf, side * 8, y, 8) * 8 * _SLABS + word]
    rows = (below >> wp.uint64(9)) & (_LOW_BITS * wp.uint64(3))
    rows = rows | ((level >> ONE) & (_LOW_BITS * wp.uint64(255))) | ((above & _LOW_BITS) << wp.uint64(7))
    rows = (rows | (rows >> wp.uint64(8))) & wp.uint64(0x0000FFFF0000FFFF)
    return (rows | (rows >> wp.uint64(16))) & wp.uint64(0xFFFFFFFF)


@wp.kernel
def _merge_trays_kernel(first: int, grid: Grid, trays: wp.array[wp.uint64], masks: wp.array2d[wp.uint64]):
    """A thread owns a slab."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    mask = wp.uint64(NONE)
    for side in range(-int(x < _REACH), 1 + int(x == 7)):
        y = int(-_REACH)
        while y <= 8:
            rows = _rows_from(grid, trays, leaf, side, x, y)
            mask = mask | ((rows >> wp.uint64(8 * wp.max(1 - y, 0))) << wp.uint64(8 * wp.max(y - 1, 0)))
            y += 1
    masks[leaf, x] = mask


@wp.kernel
def _mark_crossed_kernel(first: int, edges: wp.array[wp.uint64], masks: wp.array2d[wp.uint64]):
    """A thread owns a slab, and marks the samples at which a crossed edge starts."""
    slab = first + wp.tid()
    masks[slab >> 3, slab & 7] = crossed_samples(edges, slab >> 3, slab & 7)


@wp.kernel
def _pick_outer_kernel(first: int, balls: Balls, near: Grid, is_picked: wp.array[bool]):
    """A thread owns a point."""
    point = unsigned(first + wp.tid())
    is_picked[point] = sign_at(near, sample_below(balls.centres[point] * balls.scale)) != 0


@wp.kernel
def _gather_balls_kernel(
    first: int, balls: Balls, picked: wp.array[int], centres: wp.array[wp.vec3], radii: wp.array[float]
):
    """A thread owns a picked point."""
    item = first + wp.tid()
    centres[item] = balls.centres[picked[item]]
    radii[item] = balls.radii[wp.min(picked[item], balls.radii.shape[0] - 1)]


@wp.kernel
def _renumber_kernel(first: int, picked: wp.array[int], owners: wp.array[int]):
    """A thread owns a crossing."""
    item = first + wp.tid()
    owners[item] = picked[owners[item]]


def is_crowd(balls: Balls, largest: float, leaves: int) -> bool:
    """Return whether balls, of which the `largest` has that radius in voxels, are a crowd in so many `leaves`."""
    return largest <= _LARGEST_RADIUS and len(balls.centres) >= _FEWEST_PER_LEAF * leaves


def signs_of_crowd(balls: Balls, coords: wp.array) -> Grid:
    """Return what `signs_of_balls` does."""
    count, device = len(coords), coords.device
    grid, masks = make_grid(coords, new_masks(count, device)), new_masks(count, device)
    trays = full((count + 2) * 8 * _SLABS, 0, wp.uint64, device)
    launch_on_ranges(_stamp_trays_kernel, balls, grid, grid, trays, cost=10)
    launch(_merge_trays_kernel, count * 8, grid, trays, masks, cost=60)
    return make_grid(coords, masks)


def cross_crowd(balls: Balls, crossings: Crossings, leaves_each: float) -> wp.array:
    """Do what `cross_balls` does, with only the balls at the surface."""
    picked, outer = _outer_points(balls, crossings), Balls()
    outer.scale, outer.least, outer.growth, outer.swell = balls.scale, balls.least, balls.growth, balls.swell
    outer.centres, outer.radii = (empty(len(picked), dtype, picked.device) for dtype in (wp.vec3, wp.float32))
    launch(_gather_balls_kernel, len(picked), balls, picked, outer.centres, outer.radii)
    owners = cross_balls(outer, crossings, leaves_each)
    launch(_renumber_kernel, len(owners), picked, owners, cost=2)
    return owners


def _outer_points(balls: Balls, crossings: Crossings) -> wp.array:
    """Return the points of a crowd whose balls may reach a crossed edge, in order."""
    grid, device = crossings.grid, crossings.edges.device
    crossed, is_picked = new_masks(grid.count, device), empty(len(balls.centres), wp.bool, device)
    launch(_mark_crossed_kernel, grid.count * 8, crossings.edges, crossed, cost=2)
    near = dilate_or_erode(make_grid(grid.coords, crossed), 26, _REACH, False)
    launch(_pick_outer_kernel, len(is_picked), balls, near, is_picked, cost=5)
    return marked(is_picked)
