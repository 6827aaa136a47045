"""One level of an implicit octree over the leaves: cut boxes up, and pick some of them. A box is a cube of leaves."""

import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, launch
from .grid import key_of

wp.set_module_options(OPTIONS)


@wp.kernel
def _cut_boxes_kernel(
    first: int,
    parents: wp.array[wp.vec3i],
    picked: wp.array[int],
    bits: int,
    side: int,
    coords: wp.array[wp.vec3i],
    centres: wp.array[wp.vec3],
):
    """A thread owns a child."""
    item = first + wp.tid()
    last = (1 << bits) - 1
    low = parents[picked[item >> (3 * bits)]] + side * wp.vec3i(
        (item >> (2 * bits)) & last, (item >> bits) & last, item & last
    )
    coords[item] = low
    centres[item] = wp.vec3(low * 8 + wp.vec3i(4 * side))


@wp.kernel
def _test_gaps_kernel(first: int, values: wp.array[float], limit: float, is_near: wp.array[bool]):
    """A thread owns a value."""
    item = first + wp.tid()
    is_near[item] = wp.abs(values[item]) < limit


@wp.kernel
def _pick_keys_kernel(
    first: int, coords: wp.array[wp.vec3i], picked: wp.array[int], keys: wp.array[wp.int64], order: wp.array[int]
):
    """A thread owns a picked leaf's sort key."""
    item = first + wp.tid()
    keys[item] = key_of(coords[picked[item]])
    order[item] = picked[item]


@wp.kernel
def _gather_kernel(first: int, given: wp.array[wp.vec3i], order: wp.array[int], coords: wp.array[wp.vec3i]):
    """A thread owns a leaf."""
    item = first + wp.tid()
    coords[item] = given[order[item]]


def cut_boxes(parents: wp.array, picked: wp.array, bits: int, side: int) -> tuple[wp.array, wp.array]:
    """Halve the `picked` boxes `bits` times, down to `side` leaves. Return each child's lowest leaf and its centre."""
    coords, centres = (empty(len(picked) << 3 * bits, dtype, parents.device) for dtype in (wp.vec3i, wp.vec3))
    launch(_cut_boxes_kernel, len(coords), parents, picked, bits, side, coords, centres, cost=3)
    return coords, centres


def are_near_zero(values: wp.array, limit: float) -> wp.array:
    """Return whether each value is under `limit` in size."""
    is_near = empty(len(values), wp.bool, values.device)
    launch(_test_gaps_kernel, len(values), values, limit, is_near, cost=1)
    return is_near


def sorted_leaves(given: wp.array, picked: wp.array) -> wp.array:
    """Return the `picked` ones among distinct leaf coordinates, sorted."""
    count = len(picked)
    keys, order = (empty(2 * count, dtype, given.device) for dtype in (wp.int64, wp.int32))
    coords = empty(count, wp.vec3i, given.device)
    launch(_pick_keys_kernel, count, given, picked, keys, order, cost=2)
    if count:
        wp.utils.radix_sort_pairs(keys, order, count)
    launch(_gather_kernel, count, given, order, coords, cost=2)
    return coords
