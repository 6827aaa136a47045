"""Span loops with the triangles of least area, by dynamic programming (Barequet and Sharir, 1995)."""

import numpy as np
import warp as wp

from ..launch import EXACT_OPTIONS, run_on_host

wp.set_module_options(EXACT_OPTIONS)

LONGEST_LOOP = 64  # The work is cubic in a loop's length.
_CHORD_WEIGHT = 0.02  # Among spans of nearly equal area, prefers short chords, which follow the rim.


@wp.kernel
def _span_loops_kernel(
    positions: wp.array[wp.vec3d],
    vertices: wp.array[int],
    lengths: wp.array[int],
    rim: wp.array[wp.vec3],
    costs: wp.array2d[float],
    splits: wp.array2d[int],
    pending: wp.array[wp.vec2i],
    faces: wp.array[wp.vec3i],
):
    start, written = int(0), int(0)
    for loop in range(lengths.shape[0]):
        count = lengths[loop]
        for i in range(count):
            rim[i] = wp.vec3(positions[vertices[start + i]] - positions[vertices[start]])
        for gap in range(2, count):
            for i in range(count - gap):
                chord = rim[i + gap] - rim[i]
                least, split = float(3e38), i + 1
                for middle in range(i + 1, i + gap):
                    cost = costs[i, middle] + costs[middle, i + gap] + wp.length(wp.cross(rim[middle] - rim[i], chord))
                    split = wp.where(cost < least, middle, split)
                    least = wp.where(cost < least, cost, least)
                costs[i, i + gap] = least + _CHORD_WEIGHT * wp.length_sq(chord)
                splits[i, i + gap] = split
        pending[0] = wp.vec2i(0, count - 1)
        top = int(1)
        while top > 0:
            top -= 1
            low, high = pending[top][0], pending[top][1]
            if high - low >= 2:
                apex = splits[low, high]
                faces[written] = wp.vec3i(vertices[start + high], vertices[start + apex], vertices[start + low])
                written += 1
                pending[top] = wp.vec2i(low, apex)
                pending[top + 1] = wp.vec2i(apex, high)
                top += 2
        start += count


def span_loops(positions: np.ndarray, vertices: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Give `length - 2` triangles for each loop in turn, which run against its edges and so close it."""
    faces, size = np.empty((len(vertices) - 2 * len(lengths), 3), np.int32), LONGEST_LOOP
    tables = np.zeros((size, size), np.float32), np.empty((size, size), np.int32), np.empty((size, 2), np.int32)
    rim = np.empty((size, 3), np.float32)
    run_on_host(_span_loops_kernel, positions, vertices.astype(np.int32), lengths.astype(np.int32), rim, *tables, faces)
    return faces
