"""Number the edges of a solid from the twins of its half-edges."""

import numpy as np
import warp as wp

from ..core.launch import EXACT_OPTIONS, run_on_host

wp.set_module_options(EXACT_OPTIONS)


@wp.kernel
def _number_edges_kernel(
    corners: wp.array[int],
    twins: wp.array[int],
    half_edges: wp.array[int],
    numbers: wp.array[int],
    edges: wp.array[int],
    ends: wp.array[wp.vec2i],
):
    """One thread numbers all the edges. `numbers` holds one more than that of each half-edge, or zero."""
    count = int(0)
    for place in range(half_edges.shape[0]):
        half_edge = half_edges[place]
        if numbers[half_edge] == 0:
            ends[count] = wp.vec2i(corners[half_edge], corners[twins[half_edge]])
            count += 1
            numbers[twins[half_edge]] = count
            edges[place] = count - 1
        else:
            edges[place] = numbers[half_edge] - 1


def number_edges(faces: np.ndarray, twins: np.ndarray, half_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the edge of each of some half-edges of a solid, which come with their twins, and each edge's vertices."""
    edges, ends = np.empty(len(half_edges), np.int32), np.empty((len(half_edges), 2), np.int32)
    run_on_host(_number_edges_kernel, faces.ravel(), twins, half_edges, np.zeros(len(twins), np.int32), edges, ends)
    return edges, ends[: edges.max() + 1]
