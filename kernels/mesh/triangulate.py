"""Triangulate quads and the rims of holes.

Quads are split the way Blender draws them, without its slow table of all triangles. A rim gets the triangulation of
least area, by dynamic programming (Barequet and Sharir, 1995). On the rim of a box that lacks some sides, area is
measured along the box's axes, or a slope would beat the missing corner.
"""

import numpy as np
import warp as wp

from ..core.arrays import upload
from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, launch_on_host, run_on_host
from .vertices import Vertices, point_of

wp.set_module_options(EXACT_OPTIONS)

LONGEST_LOOP = 64  # In edges. The work is cubic in a loop's length.
_CHORD_WEIGHT = 0.02  # Of a chord's squared length, beside doubled area. Breaks near ties for short chords.
_CHUNK = 1 << 14  # Quads that one thread splits.
_BOXY = 0.98  # The share of a rim's length that must run along three axes at right angles.


@wp.kernel
def _split_quads_kernel(
    first: int,
    narrow: wp.array[wp.vec3],
    wide: wp.array[wp.vec3d],
    quads: wp.array[wp.vec4i],
    labels: wp.array[wp.vec4i],
    starts: wp.array[int],
    counts: wp.array[int],
    faces: wp.array[wp.vec3i],
):
    """A thread owns a chunk of quads, whose triangles it writes from its entry in `starts` on, and counts."""
    chunk = first + wp.tid()
    place = int(starts[chunk])
    for item in range(chunk * _CHUNK, wp.min((chunk + 1) * _CHUNK, quads.shape[0])):
        quad = quads[unsigned(item)]
        label = labels[unsigned(item)]
        is_known = wp.min(quad) >= 0 and wp.max(quad) < narrow.shape[0] + wide.shape[0]
        is_concave = False
        if is_known and quad[1] != quad[2] and quad[2] != quad[3]:
            a = point_of(narrow, wide, quad[0])
            diagonal = wp.vec3(point_of(narrow, wide, quad[2]) - a)
            left, right = wp.vec3(point_of(narrow, wide, quad[1]) - a), wp.vec3(point_of(narrow, wide, quad[3]) - a)
            is_concave = wp.dot(wp.cross(left, diagonal), wp.cross(right, diagonal)) > 0.0
        if quad[1] != quad[2] or quad[2] == quad[3]:
            faces[unsigned(place)] = wp.vec3i(label[0], label[1], wp.where(is_concave, label[3], label[2]))
            place += 1
        if quad[2] != quad[3]:
            faces[unsigned(place)] = wp.vec3i(wp.where(is_concave, label[1], label[0]), label[2], label[3])
            place += 1
    counts[chunk] = place - starts[chunk]


@wp.func
def _align_with_axes(rim: wp.array[wp.vec3], count: int):
    """Rotate a rim, in place, so that its longest edges run along the axes. Return whether nearly all then do."""
    longest, widest = wp.vec3(), wp.vec3()
    for i in range(count):
        edge = rim[(i + 1) % count] - rim[i]
        longest = wp.where(wp.length_sq(edge) > wp.length_sq(longest), edge, longest)
    for i in range(count):
        across = wp.cross(longest, rim[(i + 1) % count] - rim[i])
        widest = wp.where(wp.length_sq(across) > wp.length_sq(widest), across, widest)
    u, v = wp.normalize(longest), wp.normalize(widest)
    frame = wp.matrix_from_rows(u, v, wp.cross(u, v))
    aligned, length = float(0.0), float(0.0)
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
    """One thread spans all the loops. `costs[i, j]` is the least cost of the polygon from vertex i to vertex j."""
    start, written = int(0), int(0)
    for loop in range(lengths.shape[0]):
        count = lengths[loop]
        for i in range(count):
            rim[i] = wp.vec3(positions[vertices[start + i]] - positions[vertices[start]])
        is_boxy = count > 4 and _align_with_axes(rim, count)
        for gap in range(2, count):
            for i in range(count - gap):
                chord = rim[i + gap] - rim[i]
                least = float(3e38)
                split = i + 1
                middle = int(i + 1)
                while middle < i + gap:
                    projected = wp.abs(wp.cross(rim[middle] - rim[i], chord))
                    area = wp.where(is_boxy, projected[0] + projected[1] + projected[2], wp.length(projected))
                    cost = costs[i, middle] + costs[middle, i + gap] + area
                    split = wp.where(cost < least, middle, split)
                    least = wp.where(cost < least, cost, least)
                    middle += 1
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


def split_quads(positions: np.ndarray, quads: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """Return two triangles for each of the (n, 4) `quads`, split along its first diagonal unless that lies outside it.

    A quad whose third corner repeats a neighbour stands for one triangle. With `labels`, one for each
    corner, the triangles hold those in place of vertices. A vertex that is not there is passed on.
    """
    faces = np.empty((2 * len(quads), 3), np.int32)
    starts = np.arange(0, len(faces), 2 * _CHUNK, dtype=np.int32)
    counts = np.zeros_like(starts)
    given = (
        *Vertices.of(positions).arguments,
        *(upload(each, wp.vec4i) for each in (quads, quads if labels is None else labels)),
    )
    launch_on_host(_split_quads_kernel, len(starts), *given, starts, counts, faces, work=12 * len(quads))
    if (counts[:-1] != 2 * _CHUNK).any():  # Triangles among the quads have left gaps.
        starts = np.cumsum(counts, dtype=np.int32) - counts
        launch_on_host(_split_quads_kernel, len(starts), *given, starts, counts, faces, work=12 * len(quads))
    return faces[: counts.sum()]


def span_loops(positions: np.ndarray, vertices: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return `length - 2` triangles for each loop in turn, which run against its edges and so close it.

    `vertices` holds the loops end to end. None may be longer than `LONGEST_LOOP`.
    """
    faces = np.empty((len(vertices) - 2 * len(lengths), 3), np.int32)
    size = LONGEST_LOOP
    tables = np.zeros((size, size), np.float32), np.empty((size, size), np.int32), np.empty((size, 2), np.int32)
    rim = np.empty((size, 3), np.float32)
    run_on_host(_span_loops_kernel, positions, vertices.astype(np.int32), lengths.astype(np.int32), rim, *tables, faces)
    return faces
