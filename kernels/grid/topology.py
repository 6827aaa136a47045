"""Make values that come from elsewhere, or from a filter, keep a `Grid`'s promises."""

import warp as wp

from ..core.arrays import collect, empty, full, read_back
from ..core.bits import ALL, FIRST_Z, NONE
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from .band import Band, Row, new_values
from .cell_masks import slab_corners
from .grid import Grid, find, make_grid, signs_at, unique_coords

wp.set_module_options(OPTIONS)


@wp.kernel
def _lower_cells_kernel(first: int, given: wp.array[wp.vec3i], cells: wp.array[wp.vec3i]):
    item = first + wp.tid()
    cells[item] = given[item >> 3] - wp.vec3i((item >> 2) & 1, (item >> 1) & 1, item & 1)


@wp.kernel
def _read_volume_kernel(first: int, volume: wp.uint64, cells: wp.array[wp.vec3i], values: wp.array2d[Row]):
    item = first + wp.tid()
    start = cells[item >> 6] * 8 + wp.vec3i((item >> 3) & 7, item & 7, 0)
    z = int(0)
    while z < 8:  # Not unrolled: each copy of the lookup is long.
        values[item >> 6, item & 63][z] = wp.volume_lookup_f(volume, start[0], start[1], start[2] + z)
        z += 1


@wp.kernel
def _needed_cells_kernel(
    first: int, grid: Grid, values: wp.array2d[Row], width: float, starts: wp.array[int], cells: wp.array[wp.vec3i]
):
    leaf = first + wp.tid()
    if cells.shape[0] > 0:
        if starts[leaf] != starts[leaf + 1]:
            cells[starts[leaf]] = grid.coords[leaf]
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
    first: int, grid: Grid, source: wp.array2d[Row], cells: wp.array[wp.vec3i], width: float, values: wp.array2d[Row]
):
    leaf = first + wp.tid()
    found = find(grid, cells[leaf])
    for row in range(64):
        own = source[found, row]
        for z in range(8):
            own[z] = larger(smaller(own[z], width), -width)
        values[leaf, row] = own


@wp.kernel
def _find_leaks_kernel(first: int, grid: Grid, leaks: wp.array[int]):
    item = first + wp.tid()
    leaf, place = item // 27, item % 27
    missing = grid.neighbours[leaf, place]
    if missing < grid.count:
        return
    x, y, z = place // 9, (place // 3) % 3, place % 3
    for step in range(1, 8):
        dx, dy, dz = step >> 2, (step >> 1) & 1, step & 1
        if wp.max(wp.vec3i(x + dx, y + dy, z + dz)) <= 2:
            upper = grid.neighbours[leaf, place + dx * 9 + dy * 3 + dz]
            facing = wp.where(dy == 1, wp.uint64(255), ALL) & wp.where(dz == 1, FIRST_Z, ALL)
            for slab in range(8 - 7 * dx):
                if ((grid.masks[upper, slab] ^ grid.masks[missing, 0]) & facing) != NONE:
                    leaks[0] = 1


def with_lower_neighbours(given: wp.array) -> wp.array:
    """Give the sorted cells of some leaves, and of all whose closed box touches one."""
    cells = empty(len(given) * 8, wp.vec3i, given.device)
    launch(_lower_cells_kernel, len(cells), given, cells, cost=2)
    return unique_coords(cells)


def read_volume(volume: wp.Volume, cells: wp.array) -> wp.array:
    """Give a float volume's values in the leaves at `cells`."""
    values = empty((len(cells), 64), Row, cells.device)
    launch(_read_volume_kernel, len(cells) * 64, volume.id, cells, values, cost=60)
    return values


def has_leaks(grid: Grid) -> bool:
    """Tell whether a sign changes in the closed box of a missing leaf, so that the surface is not closed."""
    leaks = full(1, 0, wp.int32, grid.masks.device)
    launch(_find_leaks_kernel, grid.count * 27, grid, leaks, cost=20)
    return bool(read_back(leaks)[0])


def values_at(band: Band, cells: wp.array, width: float) -> wp.array:
    """Give a band's values in other leaves, clamped to a `width` no larger than its own."""
    values = new_values(len(cells), width, cells.device)
    launch(_copy_leaves_kernel, len(cells), band.grid, band.values, cells, width, values, cost=300)
    return values


def trimmed(grid: Grid, values: wp.array | None = None, width: float = 0, slack: float = 0) -> Grid:
    """Keep the leaves that hold a sign change, or one of `values` that is under `width` in size.

    The grid is left as it is unless that saves more than the share `slack` of its leaves.
    """
    within = width - 1e-4  # Rounding must not pass off a clamped value as one within the band.
    (cells,) = collect(
        _needed_cells_kernel, grid.count, grid, values, within, dtypes=(wp.vec3i,), device=grid.masks.device, cost=100
    )
    return grid if len(cells) >= (1 - slack) * grid.count else make_grid(cells, signs_at(cells, grid))


def narrowed(band: Band, width: float) -> Band:
    """Clamp a band to `width`, and keep only the leaves that it then needs."""
    grid = trimmed(band.grid, band.values, width)
    return Band(grid, values_at(band, grid.coords, width), width)
