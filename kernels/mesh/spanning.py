"""Span loops with the triangles of least area, by dynamic programming (Barequet and Sharir, 1995).

On the rim of a box that lacks walls, area is measured along the box's axes, or a slope would beat the missing corner.
"""

import numpy as np
import warp as wp

from ..core.launch import EXACT_OPTIONS, run_on_host

wp.set_module_options(EXACT_OPTIONS)

LONGEST_LOOP = 64  # The work is cubic in a loop's length.
_CHORD_WEIGHT = 0.02  # Among spans of nearly equal area, prefers short chords, which follow the rim.
_BOXY = 0.98  # The share of a rim's length that must run along three axes at right angles.


@wp.func
def _turn_to_axes(rim: wp.array[wp.vec3], count: int):
    """Turn a rim, in place, so that its longest edges run along the axes. Tells whether nearly all then do."""
    longest, widest = wp.vec3(), wp.vec3()
    for i in range(count):
        edge = rim[(i + 1) % count] - rim[i]
        longest = wp.where(wp.length_sq(edge) > wp.length_sq(longest), edge, longest)
    for i in range(count):
        across = wp.cross(longest, rim[(i + 1) % count] - rim[i])
        widest = wp.where(wp.length_sq(across) > wp.length_sq(widest), across, widest)
    u, v = wp.normalize(longest), wp.normalize(widest)
    frame, aligned, length = wp.matrix_from_rows(u, v, wp.cross(u, v)), float(0.0), float(0.0)
    for i in range(count):
        edge = rim[(i + 1) % count] - rim[i]
        aligned += wp.max(wp.abs(frame * edge))
        length += wp.length(edge)
    for i in range(count):
        rim[i] = frame * rim[i]
    return aligned > _BOXY * length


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
        is_boxy = count > 4 and _turn_to_axes(rim, count)
        for gap in range(2, count):
            for i in range(count - gap):
                chord = rim[i + gap] - rim[i]
                least, split = float(3e38), i + 1
                for middle in range(i + 1, i + gap):
                    shadows = wp.abs(wp.cross(rim[middle] - rim[i], chord))
                    area = wp.where(is_boxy, shadows[0] + shadows[1] + shadows[2], wp.length(shadows))
                    cost = costs[i, middle] + costs[middle, i + gap] + area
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
