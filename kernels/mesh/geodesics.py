"""Distances along a quad mesh, as shortest paths between the centres of adjacent quads.

It is Bellman-Ford with a queue, on the host: parallel passes would visit every quad once for each step of a path.
"""

import numpy as np
import warp as wp

from ..core.arrays import empty, upload
from ..core.launch import OPTIONS, run_on_host

wp.set_module_options(OPTIONS)


@wp.kernel
def _relax_kernel(
    twins: wp.array[int],
    centres: wp.array[wp.vec3],
    is_open: wp.array[bool],
    is_queued: wp.array[bool],
    queue: wp.array[int],
    distances: wp.array[float],
):
    """One thread owns all. The queue is a ring with room for every quad."""
    head, count = int(0), int(0)
    for start in range(queue.shape[0]):
        if is_queued[start]:
            queue[count] = start
            count += 1
    while count > 0:
        quad = queue[head] + 0
        head = (head + 1) % queue.shape[0]
        count -= 1
        is_queued[quad] = False
        for side in range(4):
            other = twins[quad * 4 + side] >> 2
            if is_open[other]:
                distance = distances[quad] + wp.length(centres[other] - centres[quad])
                if distance < distances[other]:
                    distances[other] = distance
                    if not is_queued[other]:
                        is_queued[other] = True
                        queue[(head + count) % queue.shape[0]] = other
                        count += 1


def path_lengths(
    twins: np.ndarray, centres: np.ndarray, is_open: np.ndarray, starts: np.ndarray, limit: float
) -> np.ndarray:
    """Return for each quad the least sum of any quad's value in `starts` and the length of a path from there.

    Paths lead only into quads that are `is_open`, and the result is at most `limit`.
    """
    distances = np.minimum(starts, limit).astype(np.float32)
    mesh = upload(twins, wp.int32), upload(centres, wp.vec3), upload(is_open, wp.bool)
    queue = upload(distances < np.float32(limit), wp.bool), empty(len(distances), wp.int32, wp.get_device("cpu"))
    run_on_host(_relax_kernel, *mesh, *queue, upload(distances, wp.float32))
    return distances
