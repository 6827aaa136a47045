"""Measure the wall behind each point of a surface, by sphere tracing a band against the normal."""

import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger
from ..grid.band import Band, Row
from ..grid.grid import Grid
from ..grid.sample import interpolate
from ..spatial.point_bvh import NOWHERE

wp.set_module_options(OPTIONS)

_PARALLEL_COS = 0.7  # Sharp edges are thin too, but their two faces do not face away from each other.
_SHORTEST_STEP = 0.4  # In voxels.
_OVERSTEP = 0.1  # In voxels, beyond each step, so that the march does get across the far face.


@wp.kernel
def _thin_middles_kernel(
    first: int,
    grid: Grid,
    values: wp.array2d[Row],
    thickness: float,
    points: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    middles: wp.array[wp.vec3],
):
    """A thread owns a point."""
    item = first + wp.tid()
    middles[item] = wp.vec3(NOWHERE)
    depth, inside = float(0.0), float(0.0)
    while depth < thickness:
        step = larger(inside, _SHORTEST_STEP) + _OVERSTEP
        found = interpolate(grid, values, wp.vec3d(points[item] - normals[item] * (depth + step)))
        if found[3] > 0.0:
            depth += step * inside / (inside + found[3])
            facing = -wp.dot(wp.normalize(wp.vec3(found[0], found[1], found[2])), normals[item])
            if depth < thickness and facing > _PARALLEL_COS:
                middles[item] = points[item] - normals[item] * (0.5 * depth)
            return
        depth += step
        inside = -found[3]


def thin_middles(band: Band, points: wp.array, normals: wp.array, thickness: float) -> wp.array:
    """Return the middle of the wall behind each point, or `NOWHERE` if that is at least `thickness` thick."""
    middles = empty(len(points), wp.vec3, points.device)
    launch(_thin_middles_kernel, len(points), band.grid, band.values, thickness, points, normals, middles, cost=400)
    return middles
