"""Choose the leaves that a grid stores: enough that no sign changes in a missing leaf's closed box, and no more."""

import warp as wp

from ..core.arrays import collect, empty, full, read_back
from ..core.bits import ALL, FIRST_Z, NONE
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from .band import Band, Row, new_values
from .cell_masks import slab_corners
from .crossings import Crossings, carry_over, count_ahead
from .grid import UNION, Grid, find, make_grid, signs_at, unique_coords

wp.set_module_options(OPTIONS)

_CLAMP_MARGIN = 1e-4  # In voxels. Rounding must not pass off a clamped value as one within the band.


@wp.kernel
def _lower_neighbours_kernel(first: int, given: wp.array[wp.vec3i], coords: wp.array[wp.vec3i]):
    """A thread owns one of eight entries per leaf: the leaf itself, or one of its seven lower neighbours."""
    item = first + wp.tid()
    coords[item] = given[item >> 3] - wp.vec3i((item >> 2) & 1, (item >> 1) & 1, item & 1)


@wp.kernel
def _read_volume_kernel(first: int, volume: wp.uint64, coords: wp.array[wp.vec3i], values: wp.array2d[Row]):
    """A thread owns a row."""
    item = first + wp.tid()
    start = coords[item >> 6] * 8 + wp.vec3i((item >> 3) & 7, item & 7, 0)
    z = int(0)
    while z < 8:  # Not unrolled: each copy of the lookup is long.
        values[item >> 6, item & 63][z] = wp.volume_lookup_f(volume, start[0], start[1], start[2] + z)
        z += 1


@wp.kernel
def _needed_leaves_kernel(
    first: int, grid: Grid, values: wp.array2d[Row], width: float, starts: wp.array[int], coords: wp.array[wp.vec3i]
):
    """A thread owns a leaf. For `collect`, it lists it if it holds a sign change or a value within `width`."""
    leaf = first + wp.tid()
    if coords.shape[0] > 0:
        if starts[leaf] != starts[leaf + 1]:
            coords[starts[leaf]] = grid.coords[leaf]
        return
    x = int(0)
    while x < 8:
        _corners, mixed = slab_corners(grid, leaf, x)
        if mixed != NONE:
            starts[leaf] = 1
            return
        x += 1
    nearest = Row(width)
    for row in range(wp.where(values.shape[0] > 0, 64, 0)):
        own = values[leaf, row]
        for z in range(8):
            nearest[z] = smaller(nearest[z], wp.abs(own[z]))
    starts[leaf] = int(wp.length_sq(nearest - Row(width)) > 0.0)


@wp.kernel
def _copy_leaves_kernel(
    first: int, grid: Grid, source: wp.array2d[Row], coords: wp.array[wp.vec3i], width: float, values: wp.array2d[Row]
):
    """A thread owns a leaf of `values`."""
    leaf = first + wp.tid()
    found = find(grid, coords[leaf])
    for row in range(64):
        own = source[found, row]
        for z in range(8):
            own[z] = larger(smaller(own[z], width), -width)
        values[leaf, row] = own


@wp.kernel
def _find_leaks_kernel(first: int, grid: Grid, leaks: wp.array[int]):
    """A thread checks one neighbour of a leaf, if that is missing. All threads only ever set the one flag."""
    item = first + wp.tid()
    leaf, entry = item // 27, item % 27
    missing = grid.neighbours[leaf, entry]
    if missing < grid.count:
        return
    x, y, z = entry // 9, (entry // 3) % 3, entry % 3
    for step in range(1, 8):
        dx, dy, dz = step >> 2, (step >> 1) & 1, step & 1
        if wp.max(wp.vec3i(x + dx, y + dy, z + dz)) <= 2:
            upper = grid.neighbours[leaf, entry + dx * 9 + dy * 3 + dz]
            facing = wp.where(dy == 1, wp.uint64(255), ALL) & wp.where(dz == 1, FIRST_Z, ALL)
            for slab in range(8 - 7 * dx):
                if ((grid.masks[upper, slab] ^ grid.masks[missing, 0]) & facing) != NONE:
                    leaks[0] = 1


def with_lower_neighbours(given: wp.array) -> wp.array:
    """Return the sorted coordinates of the `given` leaves, and of all whose closed box touches one."""
    coords = empty(len(given) * 8, wp.vec3i, given.device)
    launch(_lower_neighbours_kernel, len(coords), given, coords, cost=2)
    return unique_coords(coords)


def read_volume(volume: wp.Volume, coords: wp.array) -> wp.array:
    """Return a float volume's values in the leaves at `coords`, as [leaf, row]."""
    values = empty((len(coords), 64), Row, coords.device)
    launch(_read_volume_kernel, len(coords) * 64, volume.id, coords, values, cost=60)
    return values


def has_leaks(grid: Grid) -> bool:
    """Return whether a sign changes in the closed box of a missing leaf, so that the surface is not closed."""
    leaks = full(1, 0, wp.int32, grid.masks.device)
    launch(_find_leaks_kernel, grid.count * 27, grid, leaks, cost=20)
    return bool(read_back(leaks)[0])


def values_at(band: Band, coords: wp.array, width: float) -> wp.array:
    """Return a band's values in the leaves at `coords`, clamped to a `width` no larger than its own."""
    values = new_values(len(coords), width, coords.device)
    launch(_copy_leaves_kernel, len(coords), band.grid, band.values, coords, width, values, cost=300)
    return values


def trimmed(grid: Grid, values: wp.array | None = None, width: float = 0, slack: float = 0) -> Grid:
    """Return a grid of the leaves that hold a sign change, or one of `values` that is under `width` in size.

    The grid itself is returned unless that drops more than `slack` times its leaves.
    """
    within = width - _CLAMP_MARGIN
    (coords,) = collect(
        _needed_leaves_kernel, grid.count, grid, values, within, dtypes=(wp.vec3i,), device=grid.masks.device, cost=100
    )
    return grid if len(coords) >= (1 - slack) * grid.count else make_grid(coords, signs_at(coords, grid))


def carry_over_trimmed(grid: Grid, *parents: Crossings, operation: int = UNION) -> Crossings:
    """Do what `trimmed` and then `carry_over` do, with one read-back."""
    count = count_ahead(grid)
    return carry_over(trimmed(grid), *parents, operation=operation, count=count)


def narrowed(band: Band, width: float) -> Band:
    """Return a band clamped to `width`, with only the leaves that it then needs."""
    grid = trimmed(band.grid, band.values, width)
    return Band(grid, values_at(band, grid.coords, width), width)
