"""An implicit BVH over boxes in Morton order. Node n has the children 2n and 2n + 1, and the root is node 1."""

import numpy as np
import warp as wp

from ..core.arrays import upload
from ..core.launch import OPTIONS, launch_on_host, run_on_host
from ..core.minmax import highest, lowest

wp.set_module_options(OPTIONS)

BUCKET = 8  # Items under each node of the last level.
_NOWHERE = 1e18  # The corners of an empty box. Its square still fits a float32.
_RUN = 512  # Triangles that a thread sorts by their side.
_BRANCHES = 64  # Of a tree, which threads share out.
_ROUNDING = 1e-6  # Of a box's coordinates, generously.
_MOST_BITS = 16  # Per axis of a Morton code.


@wp.struct
class BoxTree:
    first_bucket: int  # The first node of the last level.
    items: wp.array[int]  # In the tree's order.
    item_boxes: wp.array2d[wp.vec3]  # [place in `items`, lowest or highest corner]
    boxes: wp.array2d[wp.vec3]  # [node, lowest or highest corner]


@wp.func
def after(node: int):
    """Return the node that follows all those under `node`, or zero at the end."""
    found = int(node)
    while (found & 1) == 1:
        found = found >> 1
    return wp.where(found == 0, 0, found + 1)


@wp.func
def _spread(value: int):
    """Return the low 16 bits with two zeros after each."""
    bits = wp.int64(value)
    bits = (bits | (bits << wp.int64(16))) & wp.int64(0xFF0000FF)
    bits = (bits | (bits << wp.int64(8))) & wp.int64(0xF00F00F00F)
    bits = (bits | (bits << wp.int64(4))) & wp.int64(0xC30C30C30C3)
    return (bits | (bits << wp.int64(2))) & wp.int64(0x249249249249)


@wp.kernel
def _triangle_boxes_kernel(
    first: int, positions: wp.array[wp.vec3d], faces: wp.array[wp.vec3i], boxes: wp.array2d[wp.vec3]
):
    """A thread owns a triangle. Rounding keeps the order of numbers, so boxes that touched still do."""
    item = first + wp.tid()
    face = faces[item]
    a, b, c = wp.vec3(positions[face[0]]), wp.vec3(positions[face[1]]), wp.vec3(positions[face[2]])
    boxes[item, 0] = lowest(a, lowest(b, c))
    boxes[item, 1] = highest(a, highest(b, c))


@wp.kernel
def _sort_keys_kernel(
    first: int, boxes: wp.array2d[wp.vec3], low: wp.vec3, scale: float, top: float, shift: int, keys: wp.array[wp.int64]
):
    """A thread owns an item, whose key is its Morton code above its number."""
    item = first + wp.tid()
    at = lowest(highest(((boxes[item, 0] + boxes[item, 1]) * 0.5 - low) * scale, wp.vec3()), wp.vec3(top))
    code = (_spread(int(at[0])) << wp.int64(2)) | (_spread(int(at[1])) << wp.int64(1)) | _spread(int(at[2]))
    keys[item] = (code << wp.int64(shift)) | wp.int64(item)


@wp.kernel
def _fit_kernel(tree: BoxTree, boxes: wp.array2d[wp.vec3]):
    """One thread fits all the boxes, from the last level up."""
    for bucket in range(tree.first_bucket):
        low, high = wp.vec3(_NOWHERE), wp.vec3(-_NOWHERE)
        for place in range(bucket * BUCKET, wp.min((bucket + 1) * BUCKET, tree.items.shape[0])):
            item = tree.items[place]
            tree.item_boxes[place, 0] = boxes[item, 0]
            tree.item_boxes[place, 1] = boxes[item, 1]
            low = lowest(low, boxes[item, 0])
            high = highest(high, boxes[item, 1])
        tree.boxes[tree.first_bucket + bucket, 0] = low
        tree.boxes[tree.first_bucket + bucket, 1] = high
    for node in range(tree.first_bucket - 1, 0, -1):
        tree.boxes[node, 0] = lowest(tree.boxes[2 * node, 0], tree.boxes[2 * node + 1, 0])
        tree.boxes[node, 1] = highest(tree.boxes[2 * node, 1], tree.boxes[2 * node + 1, 1])


@wp.func
def _nearest_ball(tree: BoxTree, point: wp.vec3, reach: float, enough: float):
    """Return the distance to the nearest of the balls that fill the boxes, up to `reach`, and that ball or -1.

    The search ends at the first that is nearer than `enough`.
    """
    best, found, node = float(reach), int(-1), int(1)
    while node != 0 and best >= enough:
        outside = highest(highest(tree.boxes[node, 0] - point, point - tree.boxes[node, 1]), wp.vec3())
        if wp.length_sq(outside) >= best * best:
            node = after(node)
        elif node < tree.first_bucket:
            node = 2 * node
        else:
            start = (node - tree.first_bucket) * BUCKET
            for place in range(start, wp.min(start + BUCKET, tree.items.shape[0])):
                half = (tree.item_boxes[place, 1] - tree.item_boxes[place, 0]) * 0.5
                distance = wp.length(tree.item_boxes[place, 0] + half - point) - half[0]
                if distance < best:
                    best = wp.max(distance, 0.0)
                    found = tree.items[place]
            node = after(node)
    return best, found


@wp.kernel
def _nearest_balls_kernel(
    first: int,
    tree: BoxTree,
    points: wp.array[wp.vec3],
    reach: float,
    enough: float,
    distances: wp.array[float],
    found: wp.array[int],
):
    """A thread owns a point."""
    item = first + wp.tid()
    distance, ball = _nearest_ball(tree, points[item], reach, enough)
    distances[item] = distance
    found[item] = ball


@wp.kernel
def _sides_kernel(
    first: int,
    tree: BoxTree,
    points: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    level: float,
    sides: wp.array[wp.int8],
):
    """A thread owns a run of triangles. One search that finds nothing also answers for those nearby."""
    run = first + wp.tid()
    clear_center, clear, margin = wp.vec3(), float(0.0), float(0.0)
    for item in range(run * _RUN, wp.min((run + 1) * _RUN, faces.shape[0])):
        face = faces[item]
        a, b, c = wp.vec3(points[face[0]]), wp.vec3(points[face[1]]), wp.vec3(points[face[2]])
        center = (a + b + c) / 3.0
        size = wp.max(wp.length_sq(a - center), wp.max(wp.length_sq(b - center), wp.length_sq(c - center)))
        radius = 1.001 * wp.sqrt(size) + 0.01
        side = int(1)
        if clear - wp.length(center - clear_center) <= level + radius:
            enough = wp.where(radius < level, level - radius, level + radius)
            distance, _ball = _nearest_ball(tree, center, level + radius + margin + 0.01, enough)
            if distance > level + radius:
                clear_center = center
                clear = distance
                margin = wp.where(distance > level + radius + margin, 2.0 * margin + 0.5, 0.0)
            else:
                side = wp.where(distance < level - radius, -1, 0)
                margin = 0.0
        sides[item] = wp.int8(side)


@wp.kernel
def _items_near_kernel(
    first: int,
    branches: int,
    tree: BoxTree,
    scale: float,
    shift: wp.vec3,
    balls: BoxTree,
    reach: float,
    is_near: wp.array[wp.bool],
):
    """A thread owns the items under one node."""
    top = branches + first + wp.tid()
    node = int(top)
    while True:
        low, high = tree.boxes[node, 0], tree.boxes[node, 1]
        ball = int(-1)
        if low[0] <= high[0]:
            center = (low + high) * (0.5 * scale)
            radius = 0.501 * scale * wp.length(high - low) + _ROUNDING * (wp.length(center) + wp.length(shift)) + reach
            _distance, ball = _nearest_ball(balls, center + shift, radius + 0.01, radius + 0.01)
        if ball >= 0 and node < tree.first_bucket:
            node = 2 * node
            continue
        if ball >= 0:
            start = (node - tree.first_bucket) * BUCKET
            for place in range(start, wp.min(start + BUCKET, tree.items.shape[0])):
                is_near[tree.items[place]] = True
        while node != top and (node & 1) == 1:
            node = node >> 1
        if node == top:
            return
        node += 1


def _tree_of(boxes: np.ndarray) -> BoxTree:
    count = len(boxes)
    keys = np.empty(count, np.int64)
    shift = count.bit_length()
    if count:
        sample = boxes[:: count // 1000 + 1].reshape(-1, 3)
        top = float((1 << min((63 - shift) // 3, _MOST_BITS)) - 1)
        side = 1.5 * float(np.ptp(sample, axis=0).max()) or 1.0
        low = wp.vec3(*(sample.min(axis=0) - side / 6))
        launch_on_host(_sort_keys_kernel, count, boxes, low, top / side, top, shift, keys, work=5 * count)
        keys.sort()
    tree = BoxTree()
    tree.first_bucket = first_bucket = 1 << (max(count - 1, 0) // BUCKET).bit_length()
    tree.items = upload(keys & ((1 << shift) - 1), wp.int32)
    tree.item_boxes = upload(np.empty_like(boxes), wp.vec3)
    tree.boxes = upload(np.empty((2 * first_bucket, 2, 3), np.float32), wp.vec3)
    run_on_host(_fit_kernel, tree, upload(boxes, wp.vec3))
    return tree


def triangle_tree(positions: np.ndarray, faces: np.ndarray) -> BoxTree:
    boxes = np.empty((len(faces), 2, 3), np.float32)
    launch_on_host(_triangle_boxes_kernel, len(faces), positions, faces, boxes, work=8 * len(faces))
    return _tree_of(boxes)


def ball_tree(centers: np.ndarray, radii: np.ndarray | float = 0) -> BoxTree:
    margins = np.reshape(radii, (-1, 1))
    return _tree_of(np.stack([centers - margins, centers + margins], axis=1).astype(np.float32))


def nearest_balls(tree: BoxTree, points: np.ndarray, reach: float, enough: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's distance from the balls, between zero and `reach`, and the nearest in reach or -1.

    Any ball that is nearer than `enough` will do.
    """
    count = len(points)
    distances, found = np.empty(count, np.float32), np.empty(count, np.int32)
    rounded = np.ascontiguousarray(points, np.float32)
    launch_on_host(_nearest_balls_kernel, count, tree, rounded, reach, enough, distances, found, work=300 * count)
    return distances, found


def are_within(tree: BoxTree, points: np.ndarray, reach: float) -> np.ndarray:
    return nearest_balls(tree, points, reach, reach)[1] >= 0


def items_near(tree: BoxTree, unit: float, zero: np.ndarray, balls: BoxTree, reach: float) -> np.ndarray:
    """Mark at least those items that come within `reach` of the balls, among which x lies at `zero + x / unit`."""
    is_near, branches = np.zeros(len(tree.items), bool), min(tree.first_bucket, _BRANCHES)
    placed = tree, 1 / unit, wp.vec3(*zero)
    launch_on_host(_items_near_kernel, branches, branches, *placed, balls, reach, is_near, work=100 * len(balls.items))
    return is_near


def sides_of(tree: BoxTree, points: np.ndarray, faces: np.ndarray, level: float) -> np.ndarray:
    """Return 1 for each triangle that lies wholly over `level` from the balls, -1 if wholly under, and 0 if unsure."""
    sides = np.empty(len(faces), np.int8)
    launch_on_host(_sides_kernel, -(-len(faces) // _RUN), tree, points, faces, level, sides, work=40 * len(faces))
    return sides
