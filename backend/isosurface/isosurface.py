"""The boundary of a solid on the lattice: what every tool takes and returns. Lengths are in voxels."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.core.arrays import empty, read_back, upload
from ...kernels.distance.hermite import HermiteData
from ...kernels.distance.points import are_in_range, crossings_bvh, measure_points, probe
from ...kernels.grid.band import Band, make_band
from ...kernels.grid.crossings import Crossings, find_crossings
from ...kernels.grid.grid import Grid, make_grid, new_masks, signs_at
from ...kernels.grid.topology import narrowed
from ...kernels.spatial.fixed_point import bounds
from ...kernels.spatial.point_bvh import PointBvh
from ..cache import Held
from ..geometry.lattice import padded
from ..runtime import memory_model
from ..runtime.progress import stage
from .history import History
from .leaf_search import leaves_where

MESHING_WIDTH = 1.1  # All the band that finding crossings needs.


class Isosurface(Held):
    """A sign for each sample, and a crossing on each lattice edge whose ends differ. All else is made on demand.

    Distances to the crossings are good to 0.03 voxel, except beside sharp edges. Some histories know better.
    """

    def __init__(self, crossings: Crossings, history: History) -> None:
        self.crossings = crossings
        self.history = history

    @staticmethod
    def empty(device: wp.Device) -> "Isosurface":
        return Isosurface(find_crossings(make_grid(empty(0, wp.vec3i, device), new_masks(0, device))), History())

    @property
    def grid(self) -> Grid:
        return self.crossings.grid

    @property
    def device(self) -> wp.Device:
        return self.grid.masks.device

    @property
    def faces(self) -> int:
        """The number of crossings, which is that of the quads that meshing makes. Zero means that it is empty."""
        return len(self.crossings.fractions)

    @property
    def own_bytes(self) -> int:
        made = sum(size for name, size in memory_model.HELD_PER_CROSSING.items() if name in vars(self))
        return memory_model.HELD_LEAF_BYTES * self.grid.count + made * self.faces

    @property
    def parts(self) -> Iterable[Held]:
        return (self.history,)

    def shed(self) -> None:
        vars(self).pop("bvh", None)

    @cached_property
    def hermite(self) -> HermiteData:
        return self.history.hermite(self.crossings)

    @cached_property
    def source_triangles(self) -> np.ndarray:
        return self.history.source_triangles(self.crossings)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lowest and highest corner of the leaves."""
        return (np.array(bounds(read_back(self.grid.coords))) + np.array([[0], [1]])) * 8.0

    @cached_property
    def bvh(self) -> PointBvh:
        """A BVH of the crossings, with their positions and normals."""
        return crossings_bvh(self.crossings)

    def rough_distances(self, points: wp.array, reach: float) -> np.ndarray:
        """Return signed distances up to `reach`, which may be up to a voxel too large in size."""
        return read_back(probe(self.bvh, self.grid, points, reach)[0])

    def nearest_crossings(self, points: np.ndarray) -> np.ndarray:
        return read_back(probe(self.bvh, self.grid, upload(points, wp.vec3, self.device), 1e12)[1])

    def distances(self, coords: wp.array, width: float, level: float = 0) -> wp.array:
        """Return signed distances less `level`, clamped to `width`, for the leaves at `coords`."""
        return measure_points(self.bvh, coords, signs_at(coords, self.grid), width, level)

    def leaves_between(self, inner: float, outer: float) -> wp.array:
        """Return the sorted coordinates of the leaves that may hold signed distances in a range."""

        def may_touch(points: wp.array, radius: float) -> wp.array:
            return are_in_range(self.bvh, self.grid, points, inner - radius, outer + radius)

        return leaves_where(may_touch, padded(self.bounds, max(outer, 0)), self.device)

    def band(self, width: float, *, steady: bool = False) -> Band:
        """Return a new band of distances, `width` voxels each way.

        The values of a `steady` one do not depend on where the leaves happen to lie.
        """
        with stage("distances", self.device):
            if self.history.is_steady if steady else self.history.is_exact:
                return self.history.exact_band(width)
            coords = self.leaves_between(-width, width)
            return narrowed(make_band(coords, self.distances(coords, width), width), width)
