"""Make a band from values that come from elsewhere, and so may not keep a `Grid`'s promises."""

import warp as wp

from .arrays import collect, empty, full, read_back
from .band import Band, Row, new_values, shift_band
from .bits import ALL, FIRST_Z, NONE
from .grid import Grid, cell_of, face_corners, sort_cells
from .launch import OPTIONS, launch

wp.set_module_options(OPTIONS | {"max_unroll": 1})


@wp.kernel
def _lower_cells_kernel(first: int, corners: wp.array[wp.vec3i], cells: wp.array[wp.vec3i]):
    item = first + wp.tid()
    cells[item] = cell_of(corners[item >> 3]) - wp.vec3i((item >> 2) & 1, (item >> 1) & 1, item & 1)


@wp.kernel
def _read_volume_kernel(
    first: int, volume: wp.uint64, shift: wp.vec3i, cells: wp.array[wp.vec3i], scale: float, values: wp.array2d[Row]
):
    item = first + wp.tid()
    start = cells[item >> 6] * 8 + shift + wp.vec3i(0, item & 7, 0)
    row = Row()
    for z in range(8):
        row[z] = wp.volume_lookup_f(volume, start[0] + ((item >> 3) & 7), start[1], start[2] + z) * scale
    values[item >> 6, item & 63] = row


@wp.kernel
def _needed_leaves_kernel(
    first: int,
    grid: Grid,
    values: wp.array2d[Row],
    width: float,
    starts: wp.array[int],
    kept: wp.array[int],
    cells: wp.array[wp.vec3i],
):
    leaf = first + wp.tid()
    if kept.shape[0] > 0:
        if starts[leaf] != starts[leaf + 1]:
            kept[starts[leaf]] = leaf
            cells[starts[leaf]] = grid.cells[leaf]
        return
    some, every = wp.uint64(NONE), wp.uint64(ALL)
    for x in range(9):
        a, b, c, d = face_corners(grid, leaf, x)
        some = some | a | b | c | d
        every = every & a & b & c & d
    needed = some != NONE and every != ALL
    for row in range(64):
        needed = needed or wp.min(wp.abs(values[leaf, row])) < width
    starts[leaf] = int(needed)


@wp.kernel
def _find_leaks_kernel(first: int, grid: Grid, leaks: wp.array[int]):
    item = first + wp.tid()
    leaf, place = item // 27, item % 27
    missing = grid.near[leaf, place]
    if missing < grid.count:
        return
    x, y, z = place // 9, (place // 3) % 3, place % 3
    for step in range(1, 8):
        dx, dy, dz = step >> 2, (step >> 1) & 1, step & 1
        if wp.max(wp.vec3i(x + dx, y + dy, z + dz)) <= 2:
            upper = grid.near[leaf, place + dx * 9 + dy * 3 + dz]
            facing = wp.where(dy == 1, wp.uint64(255), ALL) & wp.where(dz == 1, FIRST_Z, ALL)
            for slab in range(8 - 7 * dx):
                if ((grid.masks[upper, slab] ^ grid.masks[missing, 0]) & facing) != NONE:
                    leaks[0] = 1


def with_lower_neighbours(corners: wp.array) -> wp.array:
    """Give the sorted cells of the leaves that start at `corners`, and of all whose closed box touches one."""
    cells = empty(len(corners) * 8, wp.vec3i, corners.device)
    launch(_lower_cells_kernel, len(cells), corners, cells, cost=2)
    return sort_cells(cells)


def read_volume(volume: wp.Volume, shift: tuple[int, ...], cells: wp.array, scale: float, width: float) -> wp.array:
    """Give a float volume's values, times `scale`, in the leaves at `cells` moved by `shift` voxels."""
    values = new_values(len(cells), width, cells.device)
    launch(_read_volume_kernel, len(cells) * 64, volume.id, wp.vec3i(*shift), cells, scale, values, cost=60)
    return values


def ingest(cells: wp.array, values: wp.array, width: float) -> Band | None:
    """Keep the leaves that hold a sign change or a value under `width`. None if the surface is not closed."""
    whole = shift_band(cells, values, 0.0, width)
    kept, cells = collect(
        _needed_leaves_kernel,
        len(cells),
        whole.grid,
        whole.values,
        width - 1e-4,
        dtypes=(wp.int32, wp.vec3i),
        device=cells.device,
        cost=300,
    )
    band, leaks = shift_band(cells, whole.values, 0.0, width, kept), full(1, 0, wp.int32, cells.device)
    launch(_find_leaks_kernel, len(cells) * 27, band.grid, leaks, cost=20)
    return None if read_back(leaks)[0] else band
