"""Regions made of boxes, which confine costly work to the few places that need it."""

import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, launch

wp.set_module_options(OPTIONS)


@wp.func
def overlaps_box_set(zone: wp.uint64, low: wp.vec3, high: wp.vec3):
    box = int(0)
    query = wp.bvh_query_aabb(zone, low, high)
    return wp.bvh_query_next(query, box)


@wp.kernel
def _make_boxes_kernel(
    first: int, cells: wp.array[wp.vec3i], side: int, margin: float, lows: wp.array[wp.vec3], highs: wp.array[wp.vec3]
):
    box = first + wp.tid()
    corner = wp.vec3(cells[box] * side)
    lows[box] = corner - wp.vec3(margin)
    highs[box] = corner + wp.vec3(float(side) + margin)


def make_box_set(cells: wp.array, side: int, margin: float) -> wp.Bvh:
    """Cover cubes of `side` voxels at `cells`, at least one, and `margin` voxels around them."""
    lows, highs = empty(len(cells), wp.vec3, cells.device), empty(len(cells), wp.vec3, cells.device)
    launch(_make_boxes_kernel, len(cells), cells, side, margin, lows, highs)
    return wp.Bvh(lows, highs, constructor=bvh_constructor(cells.device))


def bvh_constructor(device: wp.Device) -> str:
    """Name the tree builder to use. These trees answer few queries, so building time matters most."""
    return "lbvh" if device.is_cuda else "median"
