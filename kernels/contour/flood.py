"""Spread from some quads of the dual mesh over the rest, breadth first."""

import numpy as np
import warp as wp

from ..core.arrays import read_back
from ..core.bits import unsigned
from ..core.launch import OPTIONS, run_on_host
from .half_edges import HalfEdges

wp.set_module_options(OPTIONS)

_QUEUED = -2  # In place of a seed.


@wp.kernel
def _flood_kernel(
    positions: wp.array[wp.vec3],
    corners: wp.array[int],
    twins: wp.array[int],
    missing: wp.array[int],
    queue: wp.array[int],
    seeds: wp.array[int],
):
    """One thread gives each `missing` quad the nearest of its neighbours' seeds, which keeps the fronts round."""
    head, tail = int(0), int(0)
    for place in range(missing.shape[0]):
        quad = unsigned(missing[place])
        highest = int(-1)
        for side in range(4):
            highest = wp.max(highest, seeds[unsigned(twins[quad * 4 + side] >> 2)])
        if highest >= 0:
            seeds[quad] = _QUEUED
            queue[tail] = quad
            tail += 1
    while head < tail:
        quad = unsigned(queue[unsigned(head)])
        head += 1
        own = wp.vec3(positions[unsigned(corners[quad * 4])])
        least, nearest = float(1e30), int(0)
        for side in range(4):
            other = unsigned(twins[quad * 4 + side] >> 2)
            seed = int(seeds[other])
            square = wp.length_sq(positions[unsigned(corners[unsigned(wp.max(seed, 0) * 4)])] - own)
            square = wp.where(seed >= 0, square, 1e30)
            nearest = wp.where(square < least, seed, nearest)
            least = wp.where(square < least, square, least)
            seeds[other] = wp.where(seed == -1, _QUEUED, seed)
            queue[unsigned(tail)] = other
            tail += int(seed == -1)
        seeds[quad] = nearest


def nearest_known(half_edges: HalfEdges, missing: np.ndarray) -> np.ndarray:
    """Return for each `missing` quad about the nearest other on its shell, or -1 if all of that is missing."""
    seeds = np.arange(len(half_edges.twins) // 4, dtype=np.int32)
    seeds[missing] = -1
    mesh = map(read_back, (half_edges.positions, half_edges.corners, half_edges.twins))
    run_on_host(_flood_kernel, *mesh, missing.astype(np.int32), np.empty(len(missing) + 1, np.int32), seeds)
    return seeds.take(missing)
