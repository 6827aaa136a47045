"""A tree of boxes over points that come in clusters, one for each leaf, with eight children to a node.

Warp's own trees answer only fixed kinds of query, and `nearest` needs a far tighter one.
"""

import numpy as np
import warp as wp

from ..core.arrays import empty, read_back, upload
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from ..grid.band import Row
from .fixed_point import bounds

wp.set_module_options(OPTIONS)

Stack, _Gaps = wp.types.vector(80, wp.int32), wp.types.vector(80, wp.float32)  # Seven wait at each of ten levels.
NOWHERE = 1e15  # A point with this coordinate is left out.


@wp.struct
class PointBvh:
    """Node n of level 0 holds entries 8n to 8n + 7 of `ranges`; a node above holds nodes likewise."""

    points: wp.array[wp.vec3]
    normals: wp.array[wp.vec3]
    ranges: wp.array[wp.vec2i]  # The points of each cluster, in Morton order.
    boxes: wp.array2d[Row]  # [node, 6]: the centres of its children, then their half sizes.
    levels: wp.array[int]  # The first node of each level.


@wp.func
def root_of(tree: PointBvh):
    """Give the root as a stack entry, which is `node * 16 + level + 1`, or `cluster * 16`."""
    return tree.levels.shape[0]


@wp.func
def is_cluster(entry: int):
    return (entry & 15) == 0


@wp.func
def child_of(entry: int, child: int):
    return ((entry >> 4) * 8 + child) * 16 + (entry & 15) - 1


@wp.func
def boxes_of(tree: PointBvh, entry: int):
    node = tree.levels[(entry & 15) - 1] + (entry >> 4)
    boxes = tree.boxes
    return boxes[node, 0], boxes[node, 1], boxes[node, 2], boxes[node, 3], boxes[node, 4], boxes[node, 5]


@wp.func
def squared_gaps(offsets: Row, halves: Row):
    squares = Row()
    for i in range(8):
        gap = larger(wp.abs(offsets[i]) - halves[i], 0.0)
        squares[i] = gap * gap
    return squares


@wp.func
def nearest_point(tree: PointBvh, p: wp.vec3, reach: float):
    """Give the point nearest to `p`, or -1 if none is within `reach`."""
    stack, gaps = Stack(), _Gaps()
    stack[0] = root_of(tree)
    top, found, best = int(1), int(-1), float(reach * reach)
    while top > 0:
        top -= 1
        entry = stack[top]
        if gaps[top] >= best:
            continue
        if is_cluster(entry):
            for point in range(tree.ranges[entry >> 4][0], tree.ranges[entry >> 4][1]):
                square = wp.length_sq(tree.points[point] - p)
                found = wp.where(square < best, point, found)
                best = smaller(square, best)
            continue
        x, y, z, hx, hy, hz = boxes_of(tree, entry)
        squares = squared_gaps(x - Row(p[0]), hx) + squared_gaps(y - Row(p[1]), hy) + squared_gaps(z - Row(p[2]), hz)
        closest, least = int(0), squares[0]
        for i in range(1, 8):
            closest = wp.where(squares[i] < least, i, closest)
            least = smaller(squares[i], least)
        for turn in range(1, 9):  # The closest child goes on top.
            child = (closest + turn) & 7
            stack[top] = child_of(entry, child)
            gaps[top] = squares[child]
            top += int(squares[child] < best)
    return found


@wp.func
def _spread(value: int):
    bits = wp.int64(value)
    bits = (bits | (bits << wp.int64(32))) & wp.int64(0x1F00000000FFFF)
    bits = (bits | (bits << wp.int64(16))) & wp.int64(0x1F0000FF0000FF)
    bits = (bits | (bits << wp.int64(8))) & wp.int64(0x100F00F00F00F00F)
    bits = (bits | (bits << wp.int64(4))) & wp.int64(0x10C30C30C30C30C3)
    return (bits | (bits << wp.int64(2))) & wp.int64(0x1249249249249249)


@wp.func
def morton_code(p: wp.vec3i):
    return (_spread(p[0]) << wp.int64(2)) | (_spread(p[1]) << wp.int64(1)) | _spread(p[2])


@wp.kernel
def _morton_codes_kernel(
    first: int, cells: wp.array[wp.vec3i], low: wp.vec3i, codes: wp.array[wp.int64], order: wp.array[int]
):
    leaf = first + wp.tid()
    codes[leaf] = morton_code(cells[leaf] - low)
    order[leaf] = leaf


@wp.func
def _store_box(boxes: wp.array2d[Row], node: int, child: int, axis: int, low: float, high: float):
    rounding = 2e-7 * (wp.abs(low) + wp.abs(high))
    boxes[node, axis][child] = wp.where(low < NOWHERE, 0.5 * (low + high), NOWHERE)
    boxes[node, 3 + axis][child] = wp.where(low < NOWHERE, 0.5 * (high - low) + rounding, 0.0)


@wp.kernel
def _box_clusters_kernel(
    first: int, order: wp.array[int], starts: wp.array[int], tree: PointBvh, boxes: wp.array2d[Row]
):
    cluster = first + wp.tid()
    low, high = wp.vec3(NOWHERE), wp.vec3(-NOWHERE)
    if cluster < tree.ranges.shape[0]:
        start, stop = starts[order[cluster]] + 0, starts[order[cluster] + 1] + 0
        tree.ranges[cluster] = wp.vec2i(start, stop)
        for point in range(start, stop):
            p = tree.points[point]
            for axis in range(3):
                low[axis] = smaller(low[axis], p[axis])
                high[axis] = wp.where(p[axis] < NOWHERE, larger(high[axis], p[axis]), high[axis])
    for axis in range(3):
        _store_box(boxes, cluster >> 3, cluster & 7, axis, low[axis], high[axis])


@wp.kernel
def _box_nodes_kernel(first: int, below: int, start: int, boxes: wp.array2d[Row]):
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


def build_bvh(cells: wp.array, firsts: wp.array, points: wp.array, normals: wp.array) -> PointBvh:
    """Index some points and their normals. Those of the leaf at `cells[n]` run from `firsts[n]` to the next."""
    count, device = len(cells), points.device
    low, high = bounds(read_back(cells))
    codes, order = empty(2 * count, wp.int64, device), empty(2 * count, wp.int32, device)
    launch(_morton_codes_kernel, count, cells, wp.vec3i(*low), codes, order, cost=4)
    wp.utils.radix_sort_pairs(codes, order, count, end_bit=3 * int((high - low).max() + 1).bit_length())

    starts = [0, (count + 7) // 8]
    while (nodes := starts[-1] - starts[-2]) > 1:
        starts.append(starts[-1] + (nodes + 7) // 8)
    tree = PointBvh()
    tree.points, tree.normals, tree.ranges = points, normals, empty(count, wp.vec2i, device)
    tree.levels, tree.boxes = upload(np.array(starts[:-1]), wp.int32, device), empty((starts[-1], 6), Row, device)
    launch(_box_clusters_kernel, 8 * starts[1], order, firsts, tree, tree.boxes, cost=100)
    for below, start, stop in zip(starts, starts[1:], starts[2:], strict=False):
        launch(_box_nodes_kernel, 8 * (stop - start), below, start, tree.boxes, cost=30)
    return tree
