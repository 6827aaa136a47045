"""Read a band at arbitrary points, or as dense blocks."""

import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, launch
from .band import Band, Row, value_near
from .grid import Grid, find, leaf_coords_of

wp.set_module_options(OPTIONS)


@wp.func
def interpolate(grid: Grid, values: wp.array2d[Row], p: wp.vec3d):
    """Give the trilinear gradient and, last, the value."""
    base = wp.vec3i(int(wp.floor(p[0])), int(wp.floor(p[1])), int(wp.floor(p[2])))
    t = wp.vec3(p - wp.vec3d(base))
    leaf, v = find(grid, leaf_coords_of(base)), Row()
    for corner in range(8):
        at = wp.vec3i((base[0] & 7) + (corner >> 2), (base[1] & 7) + ((corner >> 1) & 1), (base[2] & 7) + (corner & 1))
        if leaf < grid.count:
            v[corner] = value_near(grid, values, leaf, at[0], at[1], at[2])
        else:
            v[corner] = values[find(grid, leaf_coords_of(base) + leaf_coords_of(at)), (at[0] & 7) * 8 + (at[1] & 7)][
                at[2] & 7
            ]
    low, high = wp.vec4(v[0], v[1], v[2], v[3]), wp.vec4(v[4], v[5], v[6], v[7])
    weights = wp.vec4((1.0 - t[1]) * (1.0 - t[2]), (1.0 - t[1]) * t[2], t[1] * (1.0 - t[2]), t[1] * t[2])
    face = wp.lerp(low, high, t[0])
    return wp.vec4(
        wp.dot(high - low, weights),
        wp.lerp(face[2] - face[0], face[3] - face[1], t[2]),
        wp.lerp(face[1] - face[0], face[3] - face[2], t[1]),
        wp.dot(face, weights),
    )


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


def gather_bricks(band: Band, corners: wp.array, leaves: tuple[int, ...], scale: float, deep: float) -> wp.array:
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
