"""Span pairs of loops that run side by side with strips of triangles.

This is the dynamic program of Fuchs, Kedem and Uselton (1977), within a window that follows the loops.
"""

import numpy as np
import warp as wp

from ..core.launch import EXACT_OPTIONS, launch_on_host

wp.set_module_options(EXACT_OPTIONS)

_WINDOW = 32  # Points of the second loop that each of the first may be joined to.
_TWO_ROWS = 2 * _WINDOW
_NEVER = 1e30
_FOLD_COST = 8.0  # In voxels of rungs, for a triangle that faces backward.
_UPRIGHT = 0.2  # The cosine to the surface's normal below which a triangle starts to pay that.


@wp.func
def _fold_cost(a: wp.vec3, b: wp.vec3, c: wp.vec3, normal: wp.vec3):
    return _FOLD_COST * wp.max(_UPRIGHT - wp.dot(wp.normalize(wp.cross(b - a, c - a)), normal), 0.0)


@wp.kernel
def _span_loops_kernel(
    first: int,
    points: wp.array[wp.vec3],
    starts: wp.array[int],
    others: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    other_starts: wp.array[int],
    came_along: wp.array2d[wp.bool],
    windows: wp.array[int],
    steps: wp.array[wp.vec3i],
):
    """A thread owns a pair of loops. A state is a rung (i, j), and a step advances either end by a triangle."""
    pair = first + wp.tid()
    a, b = starts[pair] + 0, other_starts[pair] + 0
    rows, columns = starts[pair + 1] - a, other_starts[pair + 1] - b
    base = a + pair
    costs = wp.zeros(_TWO_ROWS, dtype=float)
    low, nearest = int(0), int(0)
    for i in range(rows + 1):
        before = low + 0
        low = wp.max(low, wp.min(nearest - _WINDOW // 2, columns + 1 - _WINDOW))
        windows[base + i] = low
        here, last = points[a + i % rows], points[a + (i + rows - 1) % rows]
        row, previous = (i & 1) * _WINDOW, (1 - (i & 1)) * _WINDOW
        least, guess = float(_NEVER), nearest + 0
        for j in range(low, wp.min(low + _WINDOW, columns + 1)):
            there, back = b + j % columns, b + (j + columns - 1) % columns
            across, along = float(wp.where(i + j == 0, 0.0, _NEVER)), float(_NEVER)
            if i > 0 and j < before + _WINDOW:
                across = costs[previous + j - before] + _fold_cost(here, last, others[there], normals[there])
            if j > low:
                along = costs[row + j - low - 1] + _fold_cost(others[back], others[there], here, normals[back])
            rung = wp.length(others[there] - here)
            costs[row + j - low] = wp.min(across, along) + rung
            came_along[base + i, j - low] = along < across
            if rung + 0.05 * float(wp.abs(j - guess)) < least:  # Or a loop that comes back near itself would be lost.
                least = rung + 0.05 * float(wp.abs(j - guess))
                nearest = j
    if columns >= low + _WINDOW:
        return
    at, to = int(rows), int(columns)
    for step in range(a + b, a + b + rows + columns):
        is_along = came_along[base + at, to - windows[base + at]]
        at -= int(not is_along)
        to -= int(is_along)
        steps[step] = wp.vec3i(a + at % rows, b + to % columns, int(is_along))


def span_loops(
    points: np.ndarray, starts: np.ndarray, others: np.ndarray, normals: np.ndarray, other_starts: np.ndarray
) -> np.ndarray:
    """Return a row for each triangle: a place in `points`, one in `others`, and 1 if it advances the latter.

    Both hold loops end to end, which begin at their `starts`. Paired loops begin side by side and run one way, with
    `others` on the right as seen against their `normals`. The rows of a pair that cannot be spanned are -1.
    """
    pairs = len(starts) - 1
    steps = np.full((len(points) + len(others), 3), -1, np.int32)
    scratch = np.empty((len(points) + pairs, _WINDOW), bool), np.empty(len(points) + pairs, np.int32)
    own, far, ups = (np.ascontiguousarray(each, np.float32) for each in (points, others, normals))
    work = 40 * _WINDOW * len(points)
    launch_on_host(_span_loops_kernel, pairs, own, starts, far, ups, other_starts, *scratch, steps, work=work)
    return steps
