"""Exact distances from the samples of leaves to the triangles near them.

In a frame that puts a triangle's longest side on the x axis and its apex above it, the nearest point is
on one side that two comparisons choose. All coordinates are linear along a row, so a row of eight
samples takes about two dozen vector instructions and no branch.
"""

import warp as wp

from .band import Row, larger, new_values, smaller
from .binning import FRACTION_BITS, Bins, Triangles, bin_range, to_voxels
from .grid import key_of, keys_of
from .launch import OPTIONS, launch_slabs, owned_slabs

wp.set_module_options(OPTIONS)

_SMALLEST = 1e-6  # Keeps the sign of a sample that lies on the surface.


@wp.func
def longest_side_first(a: wp.vec3, b: wp.vec3, c: wp.vec3):
    ab, bc, ca = wp.length_sq(b - a), wp.length_sq(c - b), wp.length_sq(a - c)
    keep, once = ab >= bc and ab >= ca, bc >= ca
    return (
        wp.where(keep, a, wp.where(once, b, c)),
        wp.where(keep, b, wp.where(once, c, a)),
        wp.where(keep, c, wp.where(once, a, b)),
    )


@wp.func
def _frame(base: wp.vec3, apex: wp.vec3):
    """Give orthonormal rows: along the base, toward the apex, and normal. Any will do for a degenerate triangle."""
    length = wp.length(base)
    along = wp.where(length > 0.0, base * (1.0 / length), wp.vec3(1.0, 0.0, 0.0))
    up = apex - along * wp.dot(apex, along)
    if wp.length_sq(up) < 1e-10 * (1.0 + length * length):
        up = wp.where(wp.abs(along[0]) < 0.6, wp.vec3(1.0, 0.0, 0.0), wp.vec3(0.0, 1.0, 0.0))
    normal = wp.cross(along, up)
    normal *= 1.0 / wp.length(normal)
    return wp.matrix_from_rows(along, wp.cross(normal, along), normal), length


@wp.func
def _side(run: float, rise: float):
    """Give the direction and length of a side from the base up to the apex."""
    length = wp.sqrt(run * run + rise * rise)
    return wp.where(length > 1e-6, wp.vec3(run / length, rise / length, length), wp.vec3(0.0, 1.0, 0.0))


@wp.func
def _squared_distance(x: float, y: float, height: float, base: float, apex: float, left: wp.vec3, right: wp.vec3):
    is_left, is_below = x < apex, y < 0.0
    run = wp.where(is_left, x, base - x)
    cosine = wp.where(is_below, 1.0, wp.where(is_left, left[0], right[0]))
    sine = wp.where(is_below, 0.0, wp.where(is_left, left[1], right[1]))
    length = wp.where(is_below, base, wp.where(is_left, left[2], right[2]))
    along = run * cosine + y * sine
    across = larger(y * cosine - run * sine, larger(-y, 0.0))
    beyond = along - smaller(larger(along, 0.0), length)
    return height * height + across * across + beyond * beyond


@wp.kernel
def _measure_kernel(
    first: int,
    span: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    bin_keys: wp.array[wp.int64],
    starts: wp.array[int],
    members: wp.array[int],
    cells: wp.array[wp.vec3i],
    masks: wp.array2d[wp.uint64],
    width: float,
    values: wp.array2d[Row],
):
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    for row in range(x_start * 8, x_stop * 8):
        values[leaf, row] = Row(width * width)
    start, stop = int(0), int(0)
    if bin_keys.shape[0] > 0:
        found = wp.lower_bound(bin_keys, key_of(cells[leaf]))
        if bin_keys[found] == key_of(cells[leaf]):
            start, stop = bin_range(starts, members, found)
    origin = cells[leaf] * (8 << FRACTION_BITS)
    lanes = Row(0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0)

    for member in range(start, stop):
        face = faces[members[member]]
        p, q, r = points[face[0]] - origin, points[face[1]] - origin, points[face[2]] - origin
        low, high = to_voxels(wp.min(p, wp.min(q, r))), to_voxels(wp.max(p, wp.max(q, r)))
        gap_z = larger(larger(low[2] - 7.0, -high[2]), 0.0)
        gap_y = larger(larger(low[1] - 7.0, -high[1]), 0.0)
        room = width * width - gap_z * gap_z
        reach = wp.sqrt(larger(room - gap_y * gap_y, 0.0))
        x_first = int(larger(wp.ceil(low[0] - reach), float(x_start)))
        x_last = int(smaller(wp.floor(high[0] + reach), float(x_stop - 1)))
        if reach == 0.0 or x_first > x_last:
            continue
        a, b, c = longest_side_first(to_voxels(p), to_voxels(q), to_voxels(r))
        frame, base = _frame(b - a, c - a)
        apex = frame * (c - a)
        rise = larger(apex[1], 0.0)
        left, right = _side(apex[0], rise), _side(base - apex[0], rise)
        for x in range(x_first, x_last + 1):
            gap_x = larger(larger(low[0] - float(x), float(x) - high[0]), 0.0)
            reach = wp.sqrt(larger(room - gap_x * gap_x, 0.0))
            y_first, y_last = int(larger(wp.ceil(low[1] - reach), 0.0)), int(smaller(wp.floor(high[1] + reach), 7.0))
            slab = frame * (wp.vec3(float(x), 0.0, 0.0) - a)
            xs, ys, heights = (
                Row(slab[0]) + lanes * frame[0, 2],
                Row(slab[1]) + lanes * frame[1, 2],
                Row(slab[2]) + lanes * frame[2, 2],
            )
            for y in range(y_first, y_last + 1):
                best = values[leaf, x * 8 + y]
                dx, dy, dh = float(y) * frame[0, 1], float(y) * frame[1, 1], float(y) * frame[2, 1]
                closer = Row()
                for z in range(8):
                    squared = _squared_distance(xs[z] + dx, ys[z] + dy, heights[z] + dh, base, apex[0], left, right)
                    closer[z] = smaller(squared, best[z])
                values[leaf, x * 8 + y] = closer

    for row in range(x_start * 8, x_stop * 8):
        squares, signed = values[leaf, row], Row()
        signs = int((masks[leaf, row >> 3] >> wp.uint64((row & 7) * 8)) & wp.uint64(255))
        for z in range(8):
            distance = wp.where(squares[z] < width * width, larger(wp.sqrt(squares[z]), _SMALLEST), width)
            signed[z] = wp.where((signs & (1 << z)) != 0, -distance, distance)
        values[leaf, row] = signed


def measure(triangles: Triangles, bins: Bins, cells: wp.array, masks: wp.array, width: float) -> wp.array:
    """Give distances up to `width` for the leaves at `cells`, negative where `masks` is set.

    `bins` must hold `triangles` with a margin of `width`.
    """
    values = new_values(len(cells), width, cells.device)
    launch_slabs(
        _measure_kernel,
        len(cells),
        triangles.points,
        triangles.faces,
        keys_of(bins.cells),
        bins.starts,
        bins.members,
        cells,
        masks,
        width,
        values,
        cost=500 + 200 * len(bins.members) / max(len(cells), 1),
    )
    return values
