"""Box sets: unions of boxes in a BVH, which confine costly work to the few places that need it."""

import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, launch

wp.set_module_options(OPTIONS)


@wp.func
def overlaps_box_set(box_set: wp.uint64, low: wp.vec3, high: wp.vec3):
    """Return whether the box from `low` to `high` overlaps any box of the set."""
    box = int(0)
    query = wp.bvh_query_aabb(box_set, low, high)
    return wp.bvh_query_next(query, box)


@wp.kernel
def _make_boxes_kernel(
    first: int, coords: wp.array[wp.vec3i], side: int, margin: float, lows: wp.array[wp.vec3], highs: wp.array[wp.vec3]
):
    """A thread owns a box."""
    box = first + wp.tid()
    corner = wp.vec3(coords[box] * side)
    lows[box] = corner - wp.vec3(margin)
    highs[box] = corner + wp.vec3(float(side) + margin)


def make_box_set(coords: wp.array, side: int, margin: float) -> wp.Bvh:
    """Return the cubes of `side` voxels at `coords * side`, grown by `margin` voxels. There must be at least one."""
    lows, highs = empty(len(coords), wp.vec3, coords.device), empty(len(coords), wp.vec3, coords.device)
    launch(_make_boxes_kernel, len(coords), coords, side, margin, lows, highs)
    return wp.Bvh(lows, highs, constructor=bvh_constructor(coords.device))


def bvh_constructor(device: wp.Device) -> str:
    """Return the name of Warp's BVH builder to use. These BVHs answer few queries, so building time matters most."""
    return "lbvh" if device.is_cuda else "median"
