"""Read a band at arbitrary points, or as *bricks*: dense copies of boxes of leaves."""

import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, launch
from .band import Band, Row, value_near
from .grid import Grid, find, leaf_coords_of

wp.set_module_options(OPTIONS)


@wp.func
def interpolate(grid: Grid, values: wp.array2d[Row], p: wp.vec3d):
    """Return the gradient and, last, the value of the trilinear interpolant at `p`."""
    base = wp.vec3i(int(wp.floor(p[0])), int(wp.floor(p[1])), int(wp.floor(p[2])))
    t = wp.vec3(p - wp.vec3d(base))
    leaf = find(grid, leaf_coords_of(base))
    v = Row()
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
    """A thread owns a query point."""
    item = first + wp.tid()
    results[item] = interpolate(grid, values, points[item])


@wp.kernel
def _gather_bricks_kernel(
    first: int,
    grid: Grid,
    values: wp.array2d[Row],
    coords: wp.array[wp.vec3i],
    scale: float,
    bricks: wp.array4d[Row],
):
    """A thread owns one leaf of a brick."""
    item = first + wp.tid()
    nx, ny, nz = bricks.shape[1] >> 3, bricks.shape[2] >> 3, bricks.shape[3]
    brick, x, y, z = item // (nx * ny * nz), (item // (ny * nz)) % nx, (item // nz) % ny, item % nz
    leaf = find(grid, coords[brick] + wp.vec3i(x, y, z))
    for row in range(64):
        bricks[brick, x * 8 + (row >> 3), y * 8 + (row & 7), z] = values[leaf, row] * scale


@wp.kernel
def _signs_kernel(first: int, grid: Grid, coords: wp.array[wp.vec3i], inside: wp.array[bool]):
    """A thread owns a query leaf."""
    item = first + wp.tid()
    inside[item] = (grid.masks[find(grid, coords[item]), 0] & wp.uint64(1)) != wp.uint64(0)


def sample(band: Band, points: wp.array) -> wp.array:
    """Return (gradient, value) as a vec4 for each point."""
    results = empty(len(points), wp.vec4, points.device)
    launch(_sample_kernel, len(points), band.grid, band.values, points, results, cost=150)
    return results


def gather_bricks(band: Band, coords: wp.array, leaves: tuple[int, ...], scale: float) -> wp.array:
    """Return [brick, x, y, z / 8] rows of values times `scale`, for bricks of `leaves` that start at `coords`."""
    nx, ny, nz = leaves
    bricks = empty((len(coords), nx * 8, ny * 8, nz), Row, coords.device)
    launch(_gather_bricks_kernel, len(coords) * nx * ny * nz, band.grid, band.values, coords, scale, bricks, cost=300)
    return bricks


def starts_inside(grid: Grid, coords: wp.array) -> wp.array:
    """Return whether the first sample of each leaf at `coords`, stored or not, is inside."""
    inside = empty(len(coords), wp.bool, coords.device)
    launch(_signs_kernel, len(coords), grid, coords, inside, cost=40)
    return inside
