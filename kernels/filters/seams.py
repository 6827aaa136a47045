"""Find the seam where two solids meet, and the boxes in which a fillet along it may end."""

import warp as wp

from ..core.arrays import empty, full
from ..core.launch import OPTIONS, launch
from ..spatial.point_bvh import PointBvh, nearest_point
from .pointwise import FADE_MARGIN, FILLET_DEPTH, FILLET_REACH

wp.set_module_options(OPTIONS)

SEAM_WIDTH = 2.5  # Voxels. A crossing that is nearer than this to both operands may lie on their seam.
_LEAST_FOLD = 0.1  # Voxels: the gap between two crossings, dotted with the change of normal. Less is no crease.
_SEARCH_MARGIN = 2.0  # Voxels: one for the error of rough distances, and one for the far ends of crossed edges.


@wp.kernel
def _sort_sides_kernel(
    first: int, own: wp.array[float], other: wp.array[float], is_own: wp.array[bool], is_other: wp.array[bool]
):
    """A thread owns a crossing."""
    item = first + wp.tid()
    a, b = wp.abs(own[item]), wp.abs(other[item])
    is_own[item] = b < SEAM_WIDTH and a <= b
    is_other[item] = a < SEAM_WIDTH and a > b


@wp.kernel
def _keep_folds_kernel(
    first: int, whole: PointBvh, others: PointBvh, side: float, is_seam: wp.array[bool], found: wp.array[int]
):
    """A thread owns a crossing's flag. All threads only ever set `found`."""
    item = first + wp.tid()
    if is_seam[item]:
        across = nearest_point(others, whole.points[item], SEAM_WIDTH)
        is_seam[item] = False
        if across >= 0:
            gap = whole.points[across] - whole.points[item]
            if side * wp.dot(gap, whole.normals[item] - whole.normals[across]) > _LEAST_FOLD:
                is_seam[item] = True
                found[0] = 1


@wp.func
def _is_under_profile(radius: float, is_round: bool, distances: wp.vec3):
    """Return whether a point at these distances from two solids and their seam lies under the profile of `fillet`."""
    remaining = FILLET_REACH * radius + FADE_MARGIN - distances[2]
    size = wp.min(radius, remaining)
    a, b = size - distances[0], size - distances[1]
    return remaining > 0.5 and wp.min(a, b) > 0.0 and wp.where(is_round, wp.sqrt(a * a + b * b), a + b) > size


@wp.kernel
def _may_hold_fillet_kernel(
    first: int,
    radius: float,
    is_round: bool,
    signs: wp.vec2,
    reach: float,
    size: float,
    own: wp.array[float],
    other: wp.array[float],
    from_seam: wp.array[float],
    may_hold: wp.array[bool],
):
    """A thread owns a box. A fillet shrinks as each distance grows, so their extremes tell where it cannot end."""
    item = first + wp.tid()
    a, b = signs[0] * own[item], signs[1] * other[item]
    between = wp.max(wp.max(a, b) - radius, -wp.min(a, b) - FILLET_DEPTH)
    distances, margin = wp.vec3(a, b, from_seam[item]), size + _SEARCH_MARGIN
    is_outside = not _is_under_profile(radius, is_round, distances - wp.vec3(margin))
    is_inside = _is_under_profile(radius, is_round, distances + wp.vec3(margin)) and wp.min(a, b) > margin
    may_hold[item] = not (is_outside or is_inside) and wp.max(between, from_seam[item] - reach) - 1.0 < size


def sides_of_seam(own: wp.array, other: wp.array) -> tuple[wp.array, wp.array]:
    """Given the crossings' distances from two operands, return which lie near both: on the first, and on the second."""
    is_own, is_other = (empty(len(own), wp.bool, own.device) for _ in range(2))
    launch(_sort_sides_kernel, len(own), own, other, is_own, is_other, cost=2)
    return is_own, is_other


def keep_folds(whole: PointBvh, others: PointBvh, side: int, is_seam: wp.array) -> wp.array:
    """Clear `is_seam` where no crease lies between a crossing and the `others`. Return a flag: whether any is left.

    `side` is 1 for concave creases and -1 for convex ones.
    """
    found = full(1, 0, wp.int32, is_seam.device)
    launch(_keep_folds_kernel, len(is_seam), whole, others, float(side), is_seam, found, cost=10)
    return found


def may_hold_fillet(
    radius: float, is_round: bool, signs: tuple[int, int], reach: float, size: float, *distances: wp.array
) -> wp.array:
    """Return whether the boundary of a fillet, which ends `reach` from its seam, may pass through each box.

    `size` is their half diagonal, and `distances` are from their centres to both operands and to the seam.
    """
    may_hold = empty(len(distances[0]), wp.bool, distances[0].device)
    settings = radius, is_round, wp.vec2(*signs), reach, size
    launch(_may_hold_fillet_kernel, len(may_hold), *settings, *distances, may_hold, cost=10)
    return may_hold
