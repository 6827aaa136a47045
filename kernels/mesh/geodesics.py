"""Distances along a quad mesh, as shortest paths between the centres of adjacent quads (Bellman-Ford)."""

import warp as wp

from ..core.arrays import full, read_back
from ..core.launch import OPTIONS, launch

wp.set_module_options(OPTIONS)

_PASSES_PER_CHECK = 8  # An even number, so that the newest distances end in the first array.


@wp.kernel
def _relax_kernel(
    first: int,
    quads: wp.array[int],
    twins: wp.array[int],
    centres: wp.array[wp.vec3],
    limit: float,
    old: wp.array[float],
    relaxed: wp.array[float],
    has_changed: wp.array[int],
):
    """A thread owns a quad's distance. All threads only ever set the one flag."""
    quad = quads[first + wp.tid()]
    best = old[quad] + 0.0
    for side in range(4):
        other = twins[quad * 4 + side] >> 2
        best = wp.min(best, old[other] + wp.length(centres[other] - centres[quad]))
    relaxed[quad] = best
    if best < wp.min(old[quad], limit):
        has_changed[0] = 1


def relax_distances(twins: wp.array, centres: wp.array, quads: wp.array, limit: float, distances: wp.array) -> None:
    """Lower the `distances` of the listed `quads`, until none exceeds a neighbour's by more than the step between.

    Those that end at `limit` or above may stay too large.
    """
    spare, has_changed = wp.clone(distances), full(1, 1, wp.int32, distances.device)
    while read_back(has_changed)[0]:
        for turn in range(_PASSES_PER_CHECK):
            has_changed.zero_()
            old, relaxed = (spare, distances) if turn % 2 else (distances, spare)
            launch(_relax_kernel, len(quads), quads, twins, centres, limit, old, relaxed, has_changed, cost=20)
