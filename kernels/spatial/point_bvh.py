"""A BVH over points that come in *clusters*, one per leaf of a grid. Clusters are in Morton order, eight to a node.

Warp's own BVH answers only fixed kinds of query, and `distance/points.py` needs a far tighter one.
"""

import numpy as np
import warp as wp

from ..core.arrays import empty, read_back, upload
from ..core.bits import unsigned
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from ..grid.band import Row
from .fixed_point import bounds

wp.set_module_options(OPTIONS)

Stack, _Gaps = wp.types.vector(80, wp.int32), wp.types.vector(80, wp.float32)  # Seven wait at each of ten levels.
NOWHERE = 1e15  # A point with this coordinate is left out.
_ROUNDING = 2e-7  # Relative to a coordinate. Keeps float32 boxes around their points.


@wp.struct
class PointBvh:
    """Node n of level 0 holds entries 8n to 8n + 7 of `ranges`; a node above holds nodes likewise."""

    points: wp.array[wp.vec3]
    normals: wp.array[wp.vec3]
    ranges: wp.array[wp.vec2i]  # The points of each cluster, in Morton order.
    boxes: wp.array2d[Row]  # [node, 6]: the centres of its children, then their half sizes.
    levels: wp.array[int]  # The first node of each level.


@wp.func
def root_of(bvh: PointBvh):
    """Return the root as a stack entry. An entry is `node * 16 + level + 1`, or `cluster * 16`."""
    return bvh.levels.shape[0]


@wp.func
def is_cluster(entry: int):
    return (entry & 15) == 0


@wp.func
def child_of(entry: int, child: int):
    """Return the stack entry of a node's `child`, from 0 to 7."""
    return ((entry >> 4) * 8 + child) * 16 + (entry & 15) - 1


@wp.func
def boxes_of(bvh: PointBvh, entry: int):
    """Return six rows for a node's children: their centres' x, y and z, then their half sizes'."""
    node = bvh.levels[(entry & 15) - 1] + (entry >> 4)
    boxes = bvh.boxes
    return boxes[node, 0], boxes[node, 1], boxes[node, 2], boxes[node, 3], boxes[node, 4], boxes[node, 5]


@wp.func
def squared_gaps(offsets: Row, halves: Row):
    """Return the squared distances, along one axis, to eight intervals given by centre and half size."""
    squares = Row()
    for i in range(8):
        gap = larger(wp.abs(offsets[i]) - halves[i], 0.0)
        squares[i] = gap * gap
    return squares


@wp.func
def nearest_point(bvh: PointBvh, p: wp.vec3, reach: float, enough: float = 0.0):
    """Return the index of the point nearest to `p`, or of any nearer than `enough`, or -1 if none is within `reach`."""
    stack, gaps = Stack(), _Gaps()
    stack[0] = root_of(bvh)
    top = int(1)
    found = int(-1)
    best = float(reach * reach)
    while top > 0 and best >= enough * enough:
        top -= 1
        entry = stack[top]
        if gaps[top] >= best:
            continue
        if is_cluster(entry):
            point, stop = int(bvh.ranges[entry >> 4][0]), int(bvh.ranges[entry >> 4][1])
            while point < stop:
                square = wp.length_sq(bvh.points[unsigned(point)] - p)
                found = wp.where(square < best, point, found)
                best = smaller(square, best)
                point += 1
            continue
        x, y, z, hx, hy, hz = boxes_of(bvh, entry)
        squares = squared_gaps(x - Row(p[0]), hx) + squared_gaps(y - Row(p[1]), hy) + squared_gaps(z - Row(p[2]), hz)
        closest = int(0)
        least = squares[0]
        for i in range(1, 8):
            closest = wp.where(squares[i] < least, i, closest)
            least = smaller(squares[i], least)
        for step in range(1, 9):  # The closest child goes on top.
            child = (closest + step) & 7
            stack[top] = child_of(entry, child)
            gaps[top] = squares[child]
            top += int(squares[child] < best)
    return found


@wp.func
def _spread_bits(value: int):
    """Return the low 21 bits of `value`, with two zeros after each."""
    bits = wp.int64(value)
    bits = (bits | (bits << wp.int64(32))) & wp.int64(0x1F00000000FFFF)
    bits = (bits | (bits << wp.int64(16))) & wp.int64(0x1F0000FF0000FF)
    bits = (bits | (bits << wp.int64(8))) & wp.int64(0x100F00F00F00F00F)
    bits = (bits | (bits << wp.int64(4))) & wp.int64(0x10C30C30C30C30C3)
    return (bits | (bits << wp.int64(2))) & wp.int64(0x1249249249249249)


@wp.func
def morton_code(p: wp.vec3i):
    return (_spread_bits(p[0]) << wp.int64(2)) | (_spread_bits(p[1]) << wp.int64(1)) | _spread_bits(p[2])


@wp.kernel
def _morton_codes_kernel(
    first: int, coords: wp.array[wp.vec3i], low: wp.vec3i, codes: wp.array[wp.int64], order: wp.array[int]
):
    """A thread owns a leaf's sort key."""
    leaf = first + wp.tid()
    codes[leaf] = morton_code(coords[leaf] - low)
    order[leaf] = leaf


@wp.func
def _store_box(boxes: wp.array2d[Row], node: int, child: int, axis: int, low: float, high: float):
    rounding = _ROUNDING * (wp.abs(low) + wp.abs(high))
    boxes[node, axis][child] = wp.where(low < NOWHERE, 0.5 * (low + high), NOWHERE)
    boxes[node, 3 + axis][child] = wp.where(low < NOWHERE, 0.5 * (high - low) + rounding, 0.0)


@wp.kernel
def _box_clusters_kernel(
    first: int, order: wp.array[int], starts: wp.array[int], bvh: PointBvh, boxes: wp.array2d[Row]
):
    """A thread owns a cluster's range and its box in a node of level 0. Boxes past the last are `NOWHERE`."""
    cluster = first + wp.tid()
    low, high = wp.vec3(NOWHERE), wp.vec3(-NOWHERE)
    if cluster < bvh.ranges.shape[0]:
        start, stop = starts[order[cluster]] + 0, starts[order[cluster] + 1] + 0
        bvh.ranges[cluster] = wp.vec2i(start, stop)
        for point in range(start, stop):
            p = bvh.points[point]
            for axis in range(3):
                low[axis] = smaller(low[axis], p[axis])
                high[axis] = wp.where(p[axis] < NOWHERE, larger(high[axis], p[axis]), high[axis])
    for axis in range(3):
        _store_box(boxes, cluster >> 3, cluster & 7, axis, low[axis], high[axis])


@wp.kernel
def _box_nodes_kernel(first: int, below: int, start: int, boxes: wp.array2d[Row]):
    """A thread owns one child's box in a node. `below` and `start` are the first nodes of the two levels."""
    child = first + wp.tid()
    for axis in range(3):
        low, high = float(NOWHERE), float(-NOWHERE)
        if below + child < start:
            centres = boxes[below + child, axis]
            halves = boxes[below + child, 3 + axis]
            for i in range(8):
                low = smaller(low, centres[i] - halves[i])
                high = wp.where(centres[i] < NOWHERE, larger(high, centres[i] + halves[i]), high)
        _store_box(boxes, start + (child >> 3), child & 7, axis, low, high)


@wp.kernel
def _leave_out_kernel(first: int, given: wp.array[wp.vec3], wanted: wp.array[bool], points: wp.array[wp.vec3]):
    """A thread owns a point."""
    item = first + wp.tid()
    points[item] = wp.where(wanted[item], given[item], wp.vec3(NOWHERE))


def only_wanted(given: wp.array, wanted: wp.array) -> wp.array:
    """Return points of which a BVH leaves out all but the `wanted`."""
    points = empty(len(given), wp.vec3, given.device)
    launch(_leave_out_kernel, len(given), given, wanted, points, cost=2)
    return points


def build_bvh(coords: wp.array, firsts: wp.array, points: wp.array, normals: wp.array) -> PointBvh:
    """Return a BVH over points with normals. Those of the leaf at `coords[n]` run from `firsts[n]` to the next."""
    count = len(coords)
    device = points.device
    low, high = bounds(read_back(coords))
    codes, order = empty(2 * count, wp.int64, device), empty(2 * count, wp.int32, device)
    launch(_morton_codes_kernel, count, coords, wp.vec3i(*low), codes, order, cost=4)
    wp.utils.radix_sort_pairs(codes, order, count, end_bit=3 * int((high - low).max() + 1).bit_length())

    starts = [0, (count + 7) // 8]
    while (nodes := starts[-1] - starts[-2]) > 1:
        starts.append(starts[-1] + (nodes + 7) // 8)
    bvh = PointBvh()
    bvh.points = points
    bvh.normals = normals
    bvh.ranges = empty(count, wp.vec2i, device)
    bvh.levels = upload(np.array(starts[:-1]), wp.int32, device)
    bvh.boxes = empty((starts[-1], 6), Row, device)
    launch(_box_clusters_kernel, 8 * starts[1], order, firsts, bvh, bvh.boxes, cost=100)
    for below, start, stop in zip(starts, starts[1:], starts[2:], strict=False):
        launch(_box_nodes_kernel, 8 * (stop - start), below, start, bvh.boxes, cost=30)
    return bvh
