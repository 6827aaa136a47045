"""Unsigned distances to a set of points, such as a subset of an isosurface's crossings."""

import numpy as np
import warp as wp

from ...kernels.core.arrays import empty, full, read_back, upload
from ...kernels.distance.points import measure_points, probe
from ...kernels.grid.grid import make_grid, new_masks
from ...kernels.spatial.point_bvh import NOWHERE, PointBvh, build_bvh
from ..geometry.lattice import padded
from .isosurface import Isosurface
from .leaf_search import leaves_within

_BINS = 64  # Along the longest side of loose points. Each bin is a cluster of their BVH.


class PointSet:
    """The points of a BVH, which lie within `box`. Distances to them have no sign."""

    def __init__(self, bvh: PointBvh, box: np.ndarray) -> None:
        self.bvh = bvh
        self.box = box
        self._device = bvh.points.device
        self._no_signs = make_grid(empty(0, wp.vec3i, self._device), new_masks(0, self._device))

    @staticmethod
    def of(points: np.ndarray, device: wp.Device) -> "PointSet":
        """Return the set of some points, however thinly spread. They do not keep their indices."""
        box = np.array([points.min(axis=0), points.max(axis=0)])
        bins = ((points - box[0]) * (_BINS / max(*(box[1] - box[0]), 1))).astype(np.int32)
        order = np.lexsort(bins.T)
        firsts = np.flatnonzero(np.append(True, np.diff(bins[order], axis=0).any(axis=1)))
        clusters = (
            upload(bins[order[firsts]], wp.vec3i, device),
            upload(np.append(firsts, len(order)), wp.int32, device),
        )
        normals = full(len(points), 0, wp.vec3, device)
        return PointSet(build_bvh(*clusters, upload(points[order], wp.vec3, device), normals), box)

    def distances(self, points: wp.array, reach: float) -> np.ndarray:
        """Return the distance from each of `points` to the set, up to `reach`."""
        return read_back(probe(self.bvh, self._no_signs, points, reach)[0])

    def nearest(self, points: wp.array, reach: float) -> np.ndarray:
        """Return the index of the set's nearest point to each of `points`, or -1 if none is within `reach`."""
        return read_back(probe(self.bvh, self._no_signs, points, reach)[1])

    def leaves_between(self, inner: float, outer: float) -> wp.array:
        """Return the sorted coordinates of the leaves that may hold distances in a range."""

        def gaps(points: wp.array, size: float) -> np.ndarray:
            distances = self.distances(points, outer + size + 1)
            return np.maximum(distances - outer, inner - distances) - 0.1

        return leaves_within(gaps, padded(self.box, outer), self._device)

    def measure(self, coords: wp.array, width: float, level: float = 0) -> wp.array:
        """Return distances less `level`, clamped to `width`, for the samples of the leaves at `coords`."""
        return measure_points(self.bvh, coords, new_masks(len(coords), coords.device), width, level, disc=0)


class CrossingSubset(PointSet):
    """The `wanted` crossings of a surface, at their own positions or moved to `points`. They keep their indices."""

    def __init__(self, surface: Isosurface, wanted: np.ndarray, points: np.ndarray | None = None) -> None:
        placed = np.where(wanted[:, None], read_back(surface.bvh.points) if points is None else points, NOWHERE)
        leaves = surface.grid.coords, surface.crossings.starts[::24]
        super().__init__(
            build_bvh(*leaves, upload(placed, wp.vec3, surface.device), surface.bvh.normals), surface.bounds
        )
