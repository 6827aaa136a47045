"""Unsigned distances to a set of points, such as a subset of an isosurface's crossings."""

import numpy as np
import warp as wp

from ...kernels.core.arrays import empty, full, read_back, upload
from ...kernels.distance.points import are_in_range, measure_points, probe
from ...kernels.grid.crossings import leaf_starts
from ...kernels.grid.grid import make_grid, new_masks
from ...kernels.spatial.point_bvh import PointBvh, build_bvh, only_wanted
from ..geometry.lattice import padded
from .isosurface import Isosurface
from .leaf_search import leaves_where

_BINS = 64  # Along the longest side of loose points. Each bin is a cluster of their BVH.
_ROUNDING = 0.1  # Voxels.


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

    def probe(self, points: wp.array, reach: float) -> tuple[wp.array, wp.array]:
        """Return what `distances` and `nearest` do, but leave it on the device."""
        return probe(self.bvh, self._no_signs, points, reach)

    def distances(self, points: wp.array, reach: float) -> np.ndarray:
        """Return the distance from each of `points` to the set, up to `reach`."""
        return read_back(self.probe(points, reach)[0])

    def nearest(self, points: wp.array, reach: float) -> np.ndarray:
        """Return the index of the set's nearest point to each of `points`, or -1 if none is within `reach`."""
        return read_back(self.probe(points, reach)[1])

    def leaves_between(self, inner: float, outer: float) -> wp.array:
        """Return the sorted coordinates of the leaves that may hold distances in a range."""

        def may_touch(points: wp.array, size: float) -> wp.array:
            return are_in_range(self.bvh, self._no_signs, points, inner - size - _ROUNDING, outer + size + _ROUNDING)

        return leaves_where(may_touch, padded(self.box, outer), self._device)

    def measure(self, coords: wp.array, width: float, level: float = 0) -> wp.array:
        """Return distances less `level`, clamped to `width`, for the samples of the leaves at `coords`."""
        return measure_points(self.bvh, coords, new_masks(len(coords), coords.device), width, level, disc=0)


class CrossingSubset(PointSet):
    """The `wanted` crossings of a surface, at their own positions or moved to `points`. They keep their indices."""

    def __init__(
        self, surface: Isosurface, wanted: np.ndarray | wp.array, points: np.ndarray | wp.array | None = None
    ) -> None:
        points = surface.bvh.points if points is None else points
        placed = only_wanted(
            upload(points, wp.vec3, surface.device) if isinstance(points, np.ndarray) else points,
            upload(wanted, wp.bool, surface.device) if isinstance(wanted, np.ndarray) else wanted,
        )
        leaves = surface.grid.coords, leaf_starts(surface.crossings)
        super().__init__(build_bvh(*leaves, placed, surface.bvh.normals), surface.bounds)
