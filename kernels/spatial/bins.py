"""Sort triangles into bins, one for each leaf that they touch or come near: list the pairs, then radix sort them."""

import math
from dataclasses import dataclass

import numpy as np
import warp as wp

from ..core.arrays import collect, empty
from ..core.bits import unsigned
from ..core.launch import OPTIONS, is_fine_grained, launch
from ..grid.grid import key_of, run_starts
from .fixed_point import (
    FRACTION_BITS,
    LEAF_BITS,
    UNIT,
    Triangles,
    axis_last,
    face_points,
)
from .sorting import sort_pairs

wp.set_module_options(OPTIONS)

_GPU_THREADS = 1 << 16  # Fewer triangles than this may be large, so on a GPU several threads share each.
_ROW_NS = 60  # To clip a triangle to a row of leaves.
_BATCH = 32  # Triangles.
BATCH_POINTS = 3 * _BATCH


@dataclass(frozen=True)
class Bins:
    """Bin `i` lies at `coords[i]`, in sorted order. `bin_range` returns the range of its entries in `members`."""

    coords: wp.array
    starts: wp.array
    members: wp.array


@wp.func
def bin_range(starts: wp.array[int], members: wp.array[int], index: int):
    if index + 1 == starts.shape[0]:
        return starts[index], members.shape[0]
    return starts[index], starts[index + 1]


@wp.func(inline=True)
def batched_points(
    batch: wp.array[wp.vec3i],
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    members: wp.array[int],
    member: int,
    start: int,
    stop: int,
):
    """Return the corners of a bin's `member`, which must be asked for in order.

    They are fetched into the local `batch` many at a time, so that the waits for memory overlap.
    """
    place = (member - start) & (_BATCH - 1)
    if place == 0:
        ahead = int(0)
        while ahead < wp.min(_BATCH, stop - member):
            a, b, c = face_points(points, faces, members[unsigned(member + ahead)])
            batch[(ahead & (_BATCH - 1)) * 3] = a
            batch[(ahead & (_BATCH - 1)) * 3 + 1] = b
            batch[(ahead & (_BATCH - 1)) * 3 + 2] = c
            ahead += 1
    return wp.vec3i(batch[place * 3]), wp.vec3i(batch[place * 3 + 1]), wp.vec3i(batch[place * 3 + 2])


@wp.func
def bins_between(keys: wp.array[wp.int64], coords: wp.vec3i, count: int):
    """Return the range of the bins at `count` leaves from `coords` up along z. `keys` are those of all the bins."""
    if keys.shape[0] == 0:
        return 0, 0
    start = int(wp.lower_bound(keys, key_of(coords)))
    start += int(keys[start] < key_of(coords))
    stop = int(start)
    while stop < keys.shape[0] and keys[stop] < key_of(coords) + wp.int64(count):
        stop += 1
    return start, stop


@wp.func
def _leaf_coords(p: wp.vec3i):
    return wp.vec3i(p[0] >> LEAF_BITS, p[1] >> LEAF_BITS, p[2] >> LEAF_BITS)


@wp.func
def _leaf_below(coordinate: wp.float64):
    return int(wp.floor(coordinate * wp.float64(1.0 / float(8 * UNIT))))


@wp.func
def _crosses_no_line(low: wp.vec3i, high: wp.vec3i):
    """Return whether a fixed-point box lies between lattice planes on two axes, so that no lattice line meets it."""
    gaps = int(0)
    for axis in range(3):
        gaps += int(((low[axis] - 1) >> FRACTION_BITS) == (high[axis] >> FRACTION_BITS))
    return gaps >= 2


@wp.func
def _clip_edge(a: wp.vec3d, b: wp.vec3d, left: wp.float64, right: wp.float64, span: wp.vec2d):
    """Return `span` widened to the second coordinates of an edge, where its first is from `left` to `right`."""
    if wp.max(a[0], b[0]) < left or wp.min(a[0], b[0]) > right:
        return span
    start, stop = a[1], b[1]
    if a[0] != b[0]:
        slope = (b[1] - a[1]) / (b[0] - a[0])
        start = a[1] + slope * (wp.clamp(a[0], left, right) - a[0])
        stop = a[1] + slope * (wp.clamp(b[0], left, right) - a[0])
    return wp.vec2d(wp.min(span[0], wp.min(start, stop)), wp.max(span[1], wp.max(start, stop)))


@wp.func
def frame_key(coords: wp.vec3i, corner: wp.vec3i, size: wp.vec3l):
    """Return the rank of `coords` in a box. Such keys are short, and sort faster than those of a grid."""
    p = wp.vec3l(coords - corner)
    return (p[0] * size[1] + p[1]) * size[2] + p[2]


@wp.kernel
def _pair_leaves_kernel(
    first: int,
    strip_bits: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    zoom: int,
    margin: int,
    lines_only: bool,
    corner: wp.vec3i,
    size: wp.vec3l,
    starts: wp.array[int],
    keys: wp.array[wp.int64],
    members: wp.array[int],
):
    """A thread owns a triangle, or every `2 ** strip_bits`-th row of the leaves that it covers.

    For `collect`, it lists the leaves within `margin`, which is in fixed point.
    """
    item = unsigned(first + wp.tid())
    face, strip = item >> strip_bits, item & ((1 << strip_bits) - 1)
    filling = keys.shape[0] > 0
    slot = starts[item]
    if filling and slot == starts[item + 1]:
        return
    a, b, c = face_points(points, faces, face)
    a, b, c = a * zoom, b * zoom, c * zoom
    low, high = wp.min(a, wp.min(b, c)), wp.max(a, wp.max(b, c))
    if lines_only and _crosses_no_line(low, high):
        return
    # A leaf reaches to the first sample of the next; with a margin of a voxel or more, that is covered.
    overhang = wp.max(margin - UNIT, 1)
    low, high = _leaf_coords(low - wp.vec3i(overhang)), _leaf_coords(high + wp.vec3i(margin))
    extent = high - low + wp.vec3i(1)
    if wp.max(extent) <= 2:
        if strip > 0:
            return
        if not filling:
            starts[item] = extent[0] * extent[1] * extent[2]
            return
        key = frame_key(low, corner, size)
        spans = (extent[0] * 2 + extent[1]) * 2 + extent[2] - 7
        step = int(0)
        while True:  # Through the subsets of the bits in `spans`.
            keys[unsigned(slot)] = key + frame_key(wp.vec3i(step >> 2, (step >> 1) & 1, step & 1), wp.vec3i(), size)
            members[unsigned(slot)] = face
            slot += 1
            step = (step - spans) & spans
            if step == 0:
                break
        return

    # Rasterize the triangle's projection along its normal's largest axis, so that cost follows area and not bounds.
    normal = wp.abs(wp.cross(wp.vec3d(b) - wp.vec3d(a), wp.vec3d(c) - wp.vec3d(a)))
    axis = wp.where(normal[2] >= wp.max(normal[0], normal[1]), 2, int(normal[1] > normal[0]))
    p, q, r = wp.vec3d(axis_last(a, axis)), wp.vec3d(axis_last(b, axis)), wp.vec3d(axis_last(c, axis))
    low, high = axis_last(low, axis), axis_last(high, axis)
    normal = wp.cross(q - p, r - p)
    side, before, after = wp.float64(8 * UNIT), wp.float64(overhang), wp.float64(margin)
    has_plane = normal[2] != wp.float64(0.0)
    slope = wp.vec2d(-normal[0], -normal[1]) / wp.where(has_plane, normal[2], wp.float64(1.0))
    half = wp.float64(4 * UNIT)
    reach = half * (wp.abs(slope[0]) + wp.abs(slope[1]) + wp.float64(1.0))
    reach += after * wp.sqrt(wp.length_sq(slope) + wp.float64(1.0))
    xz = wp.mat33d(wp.float64(0.0))  # Picks the first and last coordinates.
    xz[0, 0] = wp.float64(1.0)
    xz[1, 2] = wp.float64(1.0)
    for u in range(low[0] + strip, high[0] + 1, 1 << strip_bits):
        left, right = wp.float64(u) * side - after, wp.float64(u + 1) * side + before
        empty_span = wp.vec2d(wp.float64(2.0e9), wp.float64(-2.0e9))
        span = _clip_edge(p, q, left, right, _clip_edge(q, r, left, right, _clip_edge(r, p, left, right, empty_span)))
        depths = _clip_edge(xz * p, xz * q, left, right, empty_span)
        depths = _clip_edge(xz * q, xz * r, left, right, _clip_edge(xz * r, xz * p, left, right, depths))
        for v in range(
            wp.max(_leaf_below(span[0] - before), low[1]), wp.min(_leaf_below(span[1] + after), high[1]) + 1
        ):
            start = wp.max(_leaf_below(depths[0] - before), low[2])
            stop = wp.min(_leaf_below(depths[1] + after), high[2])
            if has_plane:
                centre = wp.vec2d(wp.float64(u) * side + half - p[0], wp.float64(v) * side + half - p[1])
                depth = p[2] + wp.dot(slope, centre) - half
                start = wp.max(start, _leaf_below(depth - reach) + 1)
                stop = wp.min(stop, _leaf_below(depth + reach))
            for w in range(start, stop + 1):
                if filling:
                    keys[slot] = frame_key(axis_last(wp.vec3i(u, v, w), (4 - axis) % 3), corner, size)
                    members[slot] = face
                slot += 1
    if not filling:
        starts[item] = slot


@wp.kernel
def _decode_keys_kernel(
    first: int,
    keys: wp.array[wp.int64],
    starts: wp.array[int],
    corner: wp.vec3i,
    size: wp.vec3l,
    coords: wp.array[wp.vec3i],
):
    """A thread owns a bin's coordinates."""
    index = first + wp.tid()
    key, size_y, size_z = keys[starts[index]], size[1], size[2]
    coords[index] = corner + wp.vec3i(int(key // (size_y * size_z)), int((key // size_z) % size_y), int(key % size_z))


def frame_around(triangles: Triangles, margin: float, zoom: int = 1) -> tuple[wp.vec3i, wp.vec3l]:
    """Return the lowest leaf's coordinates and the size of a box around the triangles, for `frame_key`."""
    corner = np.floor((triangles.low * zoom - margin) / 8).astype(int) - 1
    return wp.vec3i(*corner), wp.vec3l(*np.floor((triangles.high * zoom + margin) / 8).astype(int) + 2 - corner)


def bin_triangles(triangles: Triangles, margin: float = 0, zoom: int = 1) -> Bins:
    """List for each leaf the triangles that may lie within `margin` voxels of its samples.

    With no margin, list those that may cross a lattice line inside the leaf's closed box. `zoom` first magnifies
    the triangles, which makes the bins finer.
    """
    device = triangles.faces.device
    frame = frame_around(triangles, margin, zoom)
    count, side = max(len(triangles.faces), 1), int(max(frame[1]))
    strip_bits = max(min(side, _GPU_THREADS // count).bit_length() - 1, 0) * is_fine_grained(device)
    keys, members = collect(
        _pair_leaves_kernel,
        len(triangles.faces) << strip_bits,
        strip_bits,
        triangles.points,
        triangles.faces,
        zoom,
        int(margin * UNIT) + 1,
        margin == 0,
        *frame,
        dtypes=(wp.int64, wp.int32),
        device=device,
        cost=15 + (30 * side**2 / count + _ROW_NS * triangles.span * zoom / 8) / (1 << strip_bits),
        room=2,
    )
    return sort_into_bins(keys, members, *frame)


def sort_into_bins(keys: wp.array, members: wp.array, corner: wp.vec3i, size: wp.vec3l) -> Bins:
    """Group `members` by their `frame_key`, and keep their order. The second half of both arrays is spare."""
    pairs = len(keys) // 2
    if pairs:
        sort_pairs(keys, members, pairs, math.prod(map(int, size)).bit_length())
        members = members[:pairs]
    starts = run_starts(keys, pairs)
    coords = empty(len(starts), wp.vec3i, keys.device)
    launch(_decode_keys_kernel, len(coords), keys, starts, corner, size, coords)
    return Bins(coords, starts, members)
