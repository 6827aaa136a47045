"""Read a band at arbitrary points, or as dense blocks."""

import warp as wp

from .arrays import empty
from .band import Band, Row
from .grid import Grid, cell_of, find, find_from, home_at
from .launch import OPTIONS, launch

wp.set_module_options(OPTIONS)


@wp.func
def interpolate(grid: Grid, values: wp.array2d[Row], p: wp.vec3d):
    """Give the trilinear gradient and, last, the value."""
    base = wp.vec3i(int(wp.floor(p[0])), int(wp.floor(p[1])), int(wp.floor(p[2])))
    t = wp.vec3(p - wp.vec3d(base))
    result, home = wp.vec4(), home_at(grid, cell_of(base))
    corner = int(0)
    while corner < 8:
        step = wp.vec3i(corner >> 2, (corner >> 1) & 1, corner & 1)
        sign = wp.vec3(step) * 2.0 - wp.vec3(1.0)
        w = wp.vec3(0.5) + wp.cw_mul(sign, t - wp.vec3(0.5))
        weights = wp.vec4(sign[0] * w[1] * w[2], w[0] * sign[1] * w[2], w[0] * w[1] * sign[2], w[0] * w[1] * w[2])
        at = base + step
        result += weights * values[find_from(grid, home, cell_of(at)), (at[0] & 7) * 8 + (at[1] & 7)][at[2] & 7]
        corner += 1
    return result


@wp.kernel
def _sample_kernel(
    first: int, grid: Grid, values: wp.array2d[Row], points: wp.array[wp.vec3d], results: wp.array[wp.vec4]
):
    item = first + wp.tid()
    results[item] = interpolate(grid, values, points[item])


@wp.kernel
def _gather_blocks_kernel(
    first: int,
    grid: Grid,
    values: wp.array2d[Row],
    corners: wp.array[wp.vec3i],
    width: float,
    deep: float,
    scale: float,
    blocks: wp.array4d[Row],
):
    item = first + wp.tid()
    nx, ny, nz = blocks.shape[1] >> 3, blocks.shape[2] >> 3, blocks.shape[3]
    block, x, y, z = item // (nx * ny * nz), (item // (ny * nz)) % nx, (item // nz) % ny, item % nz
    leaf = find(grid, corners[block] + wp.vec3i(x, y, z))
    for row in range(64):
        own = values[leaf, row]
        scaled = Row()
        for lane in range(8):
            scaled[lane] = scale * wp.where(own[lane] > -width, own[lane], deep)
        blocks[block, x * 8 + (row >> 3), y * 8 + (row & 7), z] = scaled


@wp.kernel
def _signs_kernel(first: int, grid: Grid, cells: wp.array[wp.vec3i], inside: wp.array[bool]):
    item = first + wp.tid()
    inside[item] = (grid.masks[find(grid, cells[item]), 0] & wp.uint64(1)) != wp.uint64(0)


def sample(band: Band, points: wp.array) -> wp.array:
    """Give the gradient and value at each point."""
    results = empty(len(points), wp.vec4, points.device)
    launch(_sample_kernel, len(points), band.grid, band.values, points, results, cost=150)
    return results


def gather_blocks(band: Band, corners: wp.array, leaves: tuple[int, ...], scale: float, deep: float) -> wp.array:
    """Give [block, x, y, z / 8] rows for boxes of `leaves` from the cells `corners` on, times `scale`.

    Values inside the band's inner edge are replaced by `deep` first.
    """
    nx, ny, nz = leaves
    blocks = empty((len(corners), nx * 8, ny * 8, nz), Row, corners.device)
    launch(
        _gather_blocks_kernel,
        len(corners) * nx * ny * nz,
        band.grid,
        band.values,
        corners,
        band.width,
        deep,
        scale,
        blocks,
        cost=300,
    )
    return blocks


def starts_inside(grid: Grid, cells: wp.array) -> wp.array:
    """Tell for each cell whether the first sample of the leaf there, stored or not, is inside."""
    inside = empty(len(cells), wp.bool, cells.device)
    launch(_signs_kernel, len(cells), grid, cells, inside, cost=40)
    return inside
