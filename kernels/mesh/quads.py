"""Split quads into triangles the way Blender draws them, without its slow table of all triangles."""

import numpy as np
import warp as wp

from ..core.launch import EXACT_OPTIONS, run_on_host

wp.set_module_options(EXACT_OPTIONS)


@wp.kernel
def _split_quads_kernel(
    positions: wp.array[wp.vec3],
    quads: wp.array[wp.vec4i],
    labels: wp.array[wp.vec4i],
    faces: wp.array[wp.vec3i],
    total: wp.array[int],
):
    count = int(0)
    for item in range(quads.shape[0]):
        quad, label = quads[item], labels[item]
        a = positions[quad[0]]
        diagonal = positions[quad[2]] - a
        turns = wp.dot(wp.cross(positions[quad[1]] - a, diagonal), wp.cross(positions[quad[3]] - a, diagonal))
        is_concave = turns > 0.0 and quad[1] != quad[2] and quad[2] != quad[3]
        faces[count] = wp.vec3i(label[0], label[1], wp.where(is_concave, label[3], label[2]))
        count += int(quad[1] != quad[2] or quad[2] == quad[3])
        faces[count] = wp.vec3i(wp.where(is_concave, label[1], label[0]), label[2], label[3])
        count += int(quad[2] != quad[3])
    total[0] = count


def split_quads(positions: np.ndarray, quads: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """Give two triangles for each quad, along its first diagonal unless that one lies outside it.

    A quad whose third corner repeats a neighbour stands for one triangle. With `labels`, one for each
    corner, the triangles hold those in place of vertices.
    """
    faces, total = np.empty((2 * len(quads), 3), np.int32), np.zeros(1, np.int32)
    if positions.dtype != np.float32:
        positions = positions - np.nan_to_num(positions[quads[0, 0]], posinf=0, neginf=0)
    run_on_host(
        _split_quads_kernel,
        np.ascontiguousarray(positions, np.float32),
        quads,
        quads if labels is None else labels,
        faces,
        total,
    )
    return faces[: total[0]]
