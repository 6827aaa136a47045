"""Group points by the cell that they lie in, and pool their values. Sums run in the points' order on any device."""

from typing import Any

import numpy as np
import warp as wp

from ..core.arrays import empty
from ..core.launch import EXACT_OPTIONS, launch
from .bins import Bins, bin_range, frame_key, sort_into_bins

wp.set_module_options(EXACT_OPTIONS)

MEAN, MIN, MAX, SUM = range(4)


@wp.kernel
def _locate_kernel(first: int, points: wp.array[Any], origin: wp.vec3d, size: wp.float64, cells: wp.array[wp.vec3i]):
    """A thread owns a point."""
    item = first + wp.tid()
    p = (wp.vec3d(points[item]) - origin) / size
    cells[item] = wp.vec3i(int(wp.floor(p[0])), int(wp.floor(p[1])), int(wp.floor(p[2])))


@wp.kernel
def _key_kernel(
    first: int,
    cells: wp.array[wp.vec3i],
    shift: int,
    low: wp.vec3i,
    size: wp.vec3l,
    keys: wp.array[wp.int64],
    order: wp.array[int],
):
    """A thread owns an item's sort key."""
    item = first + wp.tid()
    keys[item] = frame_key(
        wp.vec3i(cells[item][0] >> shift, cells[item][1] >> shift, cells[item][2] >> shift), low, size
    )
    order[item] = item


@wp.kernel
def _number_kernel(first: int, starts: wp.array[int], order: wp.array[int], inverse: wp.array[int]):
    """A thread owns a group's items."""
    group = first + wp.tid()
    start, stop = bin_range(starts, order, group)
    for place in range(start, stop):
        inverse[order[place]] = group


@wp.kernel
def _pool_kernel(
    first: int,
    starts: wp.array[int],
    order: wp.array[int],
    method: int,
    values: wp.array2d[Any],
    pooled: wp.array2d[Any],
):
    """A thread owns a group. A NaN among its values makes the result NaN."""
    group = first + wp.tid()
    start, stop = bin_range(starts, order, group)
    for channel in range(values.shape[1]):
        total = wp.float64(values[order[start], channel])
        for place in range(start + 1, stop):
            value = wp.float64(values[order[place], channel])
            if method == MEAN or method == SUM or wp.isnan(value):
                total += value
            elif (method == MIN and value < total) or (method == MAX and value > total):
                total = value
        pooled[group, channel] = pooled.dtype(total / wp.float64(wp.where(method == MEAN, stop - start, 1)))


_LOCATE = {each: wp.overload(_locate_kernel, {"points": wp.array[each]}) for each in (wp.vec3, wp.vec3d)}
_POOL = {
    each: wp.overload(_pool_kernel, {"values": wp.array2d[each], "pooled": wp.array2d[each]})
    for each in (wp.float32, wp.float64)
}


def locate(points: wp.array, origin: np.ndarray, size: float) -> wp.array:
    """Return the cell of each point, where cell (0, 0, 0) reaches from `origin` to `origin + size`."""
    cells = empty(len(points), wp.vec3i, points.device)
    launch(_LOCATE[points.dtype], len(points), points, wp.vec3d(*origin), wp.float64(size), cells, cost=3)
    return cells


def group_cells(cells: wp.array, box: np.ndarray, shift: int = 0) -> Bins:
    """Return a bin per distinct cell, after dropping `shift` bits of each coordinate. All lie within `box`."""
    count, device = len(cells), cells.device
    low, high = box.astype(np.int64) >> shift
    frame = wp.vec3i(*low), wp.vec3l(*(high - low + 1))
    keys, order = empty(2 * count, wp.int64, device), empty(2 * count, wp.int32, device)
    launch(_key_kernel, count, cells, shift, *frame, keys, order, cost=2)
    return sort_into_bins(keys, order, *frame)


def group_numbers(groups: Bins) -> wp.array:
    """Return the group of each item."""
    inverse = wp.empty_like(groups.members)
    launch(_number_kernel, len(groups.starts), groups.starts, groups.members, inverse, cost=_cost(groups, 3))
    return inverse


def pool(groups: Bins, values: wp.array, method: int) -> wp.array:
    """Reduce [item, channel] `values` to [group, channel], by `MEAN`, `MIN`, `MAX` or `SUM`."""
    pooled = empty((len(groups.starts), values.shape[1]), values.dtype, values.device)
    launch(
        _POOL[values.dtype], len(pooled), groups.starts, groups.members, method, values, pooled, cost=_cost(groups, 3)
    )
    return pooled


def _cost(groups: Bins, each: float) -> float:
    return each * len(groups.members) / max(len(groups.starts), 1)
