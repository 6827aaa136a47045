"""Measure the volume of a level set without meshing it."""

import warp as wp

from ..core.arrays import empty, read_back
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from ..grid.band import Band, Row

wp.set_module_options(OPTIONS)


@wp.kernel
def _sum_coverage_kernel(
    first: int,
    coords: wp.array[wp.vec3i],
    above: wp.array[int],
    values: wp.array2d[Row],
    volumes: wp.array[wp.float64],
):
    """A thread owns a leaf, with the missing leaves that are inside between it and the next one up."""
    leaf = first + wp.tid()
    covered = Row()
    for row in range(64):
        distances = values[leaf, row]
        for z in range(8):
            covered[z] += larger(smaller(0.5 - distances[z], 1.0), 0.0)
    volume = wp.float64(wp.dot(covered, Row(1.0)))
    if above[leaf] == coords.shape[0] + 1:
        volume += wp.float64(512.0) * wp.float64(coords[leaf + 1][2] - coords[leaf][2] - 1)
    volumes[leaf] = volume


def enclosed_volume(band: Band) -> float:
    """Return the volume in cubic voxels. A sample's cube counts as cut by a plane at its distance, across an axis."""
    grid = band.grid
    volumes = empty(grid.count, wp.float64, band.values.device)
    launch(_sum_coverage_kernel, grid.count, grid.coords, grid.neighbours[:, 14], band.values, volumes, cost=150)
    return float(read_back(volumes).sum())
