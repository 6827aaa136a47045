"""Sort points by the cell that they lie in, and pool their values. Sums run in the points' order, on any device."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp

from ..arrays import collect, empty
from ..binning import bin_range
from ..grid import run_starts_kernel
from ..launch import EXACT_OPTIONS, launch

wp.set_module_options(EXACT_OPTIONS)

MEAN, MIN, MAX, SUM = range(4)


@dataclass(frozen=True)
class Groups:
    """Group n has the items `order[starts[n]]` and on, in their own order. Groups are sorted by their `cells`."""

    cells: wp.array
    starts: wp.array
    order: wp.array


@wp.kernel
def _locate_kernel(first: int, points: wp.array[Any], origin: wp.vec3d, size: wp.float64, cells: wp.array[wp.vec3i]):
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
    item = first + wp.tid()
    p = wp.vec3l(wp.vec3i(cells[item][0] >> shift, cells[item][1] >> shift, cells[item][2] >> shift) - low)
    keys[item] = (p[0] * size[1] + p[1]) * size[2] + p[2]
    order[item] = item


@wp.kernel
def _decode_kernel(
    first: int,
    keys: wp.array[wp.int64],
    starts: wp.array[int],
    low: wp.vec3i,
    size: wp.vec3l,
    cells: wp.array[wp.vec3i],
):
    group = first + wp.tid()
    key = keys[starts[group]]
    cells[group] = low + wp.vec3i(int(key // size[2] // size[1]), int(key // size[2] % size[1]), int(key % size[2]))


@wp.kernel
def _number_kernel(first: int, starts: wp.array[int], order: wp.array[int], inverse: wp.array[int]):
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
    """Give the cell of each point."""
    cells = empty(len(points), wp.vec3i, points.device)
    launch(_LOCATE[points.dtype], len(points), points, wp.vec3d(*origin), wp.float64(size), cells, cost=3)
    return cells


def group_cells(cells: wp.array, box: np.ndarray, shift: int = 0) -> Groups:
    """Group equal cells, which lie within `box`, after dropping `shift` bits of each coordinate."""
    count, device, (low, high) = len(cells), cells.device, box.astype(np.int64) >> shift
    frame = wp.vec3i(*low), wp.vec3l(*(high - low + 1))
    keys, order = empty(2 * count, wp.int64, device), empty(2 * count, wp.int32, device)
    launch(_key_kernel, count, cells, shift, *frame, keys, order, cost=2)
    if count:
        wp.utils.radix_sort_pairs(keys, order, count, end_bit=int((high - low + 1).prod()).bit_length())
        order = order[:count]
    (starts,) = collect(run_starts_kernel, count, keys, dtypes=(wp.int32,), device=device, cost=1)
    found = empty(len(starts), wp.vec3i, device)
    launch(_decode_kernel, len(starts), keys, starts, *frame, found)
    return Groups(found, starts, order)


def group_numbers(groups: Groups) -> wp.array:
    """Give the group of each item."""
    inverse = wp.empty_like(groups.order)
    launch(_number_kernel, len(groups.starts), groups.starts, groups.order, inverse, cost=_cost(groups, 3))
    return inverse


def pool(groups: Groups, values: wp.array, method: int) -> wp.array:
    pooled = empty((len(groups.starts), values.shape[1]), values.dtype, values.device)
    launch(_POOL[values.dtype], len(pooled), groups.starts, groups.order, method, values, pooled, cost=_cost(groups, 3))
    return pooled


def _cost(groups: Groups, each: float) -> float:
    return each * len(groups.order) / max(len(groups.starts), 1)
