"""Masks, from solids and from weights that are painted on a mesh."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back
from ...kernels.output.closest_triangles import interpolate_at_closest
from ..geometry.lattice import Lattice
from ..geometry.source_mesh import checked_faces
from ..tools.masks import Mask
from .result import StepResult

_FADE = 3  # Voxels within a solid's surface, over which its weight rises to one.


def largest_of(masks: Sequence[Mask]) -> Mask:
    """Return the largest weight of any `masks`, which is zero without one."""
    return lambda points: np.maximum.reduce([np.zeros(len(points), np.float32), *(mask(points) for mask in masks)])


def inside(solid: StepResult, lattice: Lattice) -> Mask:
    """Return weights that fade in within a solid, which may be empty and on any lattice."""
    if solid.surface.faces == 0:
        return largest_of([])
    full_depth = np.float32(min(solid.half_width, _FADE) * solid.lattice.voxel_size)

    def weights_at(points: wp.array) -> np.ndarray:
        depths = -solid.sample(lattice.zero + read_back(points) * np.float64(lattice.voxel_size))[0]
        ramp = (depths / full_depth).clip(0, 1)
        return ramp * ramp * (3 - 2 * ramp)

    return weights_at


def painted(vertices: np.ndarray, faces: np.ndarray, weights: np.ndarray, lattice: Lattice) -> Mask:
    """Return the weights at the nearest points of a mesh that has one for each vertex."""
    triangles = checked_faces(vertices, faces)[0]
    clipped = np.nan_to_num(weights).clip(0, 1)
    return lambda points: read_back(interpolate_at_closest(lattice.to_voxels(vertices), triangles, clipped, points))
