"""Points, such as some of a body's crossings, as something to measure distances from."""

import numpy as np
import warp as wp

from ...kernels.core.arrays import empty, read_back, upload
from ...kernels.distance.points import measure_points, probe
from ...kernels.grid.grid import make_grid, new_masks
from ...kernels.spatial.point_bvh import NOWHERE, PointBvh, build_bvh
from ..geometry.lattice import padded
from .isosurface import Isosurface
from .leaf_search import leaves_within


class Points:
    """The points of a tree, which lie within `box`. Distances to them have no sign."""

    def __init__(self, bvh: PointBvh, box: np.ndarray) -> None:
        self.bvh = bvh
        self._box = box
        self._device = bvh.points.device
        self._no_signs = make_grid(empty(0, wp.vec3i, self._device), new_masks(0, self._device))

    def distances(self, points: wp.array, reach: float) -> np.ndarray:
        return read_back(probe(self.bvh, self._no_signs, points, reach)[0])

    def nearest(self, points: wp.array, reach: float) -> np.ndarray:
        """Give the number of the nearest point, or -1 if none is within `reach`."""
        return read_back(probe(self.bvh, self._no_signs, points, reach)[1])

    def leaves_between(self, inner: float, outer: float) -> wp.array:
        """Give the sorted cells of the leaves that may hold distances in a range."""

        def gaps(points: wp.array, size: float) -> np.ndarray:
            distances = self.distances(points, outer + size + 1)
            return np.maximum(distances - outer, inner - distances) - 0.1

        return leaves_within(gaps, padded(self._box, outer), self._device)

    def measure(self, cells: wp.array, width: float, level: float = 0) -> wp.array:
        return measure_points(self.bvh, cells, new_masks(len(cells), cells.device), width, level, disc=0)


class Patch(Points):
    """The crossings that are `wanted`, at their own places or at `points`."""

    def __init__(self, surface: Isosurface, wanted: np.ndarray, points: np.ndarray | None = None) -> None:
        placed = np.where(wanted[:, None], read_back(surface.bvh.points) if points is None else points, NOWHERE)
        leaves = surface.grid.coords, surface.crossings.starts[::24]
        super().__init__(
            build_bvh(*leaves, upload(placed, wp.vec3, surface.device), surface.bvh.normals), surface.bounds
        )
