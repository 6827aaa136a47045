"""What the tools work on: a solid's surface on the lattice, from which all else is made on demand."""

from functools import cached_property

import numpy as np
import warp as wp

from ..kernels.arrays import read_back, upload
from ..kernels.band import Band, make_band, surface_of
from ..kernels.binning import bounds
from ..kernels.grid import Grid, signs_at
from ..kernels.ingest import narrowed
from ..kernels.nearest import measure_points, probe, tree_of
from ..kernels.point_tree import PointTree
from ..kernels.specks import remove_specks
from ..kernels.surface import Surface, carry_over
from .report import stage
from .search import leaves_within

MESHING_WIDTH = 1.1  # All the band that finding crossings needs.


class Body:
    """Distances come from the crossings, so they are good to 0.03 voxel except beside sharp edges."""

    is_exact = False  # Whether `band` knows the sharp edges that lie between the crossings.

    def __init__(self, surface: Surface) -> None:
        self.surface = surface

    @staticmethod
    def from_band(band: Band, *, crumbs: bool = False, bubbles: bool = False) -> "Body":
        """Give the body whose surface is a band's zero crossing, without the specks named."""
        surface = surface_of(band)
        if crumbs or bubbles:
            surface = carry_over(remove_specks(band.grid, crumbs=crumbs, bubbles=bubbles), surface)
        return Body(surface)

    @property
    def grid(self) -> Grid:
        return self.surface[0]

    @property
    def device(self) -> wp.Device:
        return self.grid.masks.device

    @property
    def faces(self) -> int:
        """How many quads meshing gives. Zero means that the body is empty."""
        return len(self.surface[1].shares)

    @property
    def bytes(self) -> int:
        """Roughly the memory held, counting the tree."""
        return 700 * self.grid.count + 30 * self.faces

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lowest and highest corner of the leaves."""
        return (np.array(bounds(read_back(self.grid.cells))) + np.array([[0], [1]])) * 8.0

    @cached_property
    def tree(self) -> PointTree:
        return tree_of(self.surface)

    def rough_distances(self, points: wp.array, reach: float) -> np.ndarray:
        """Give signed distances up to `reach`, which may be up to a voxel too large in size."""
        return read_back(probe(self.tree, self.grid, points, reach)[0])

    def nearest_crossings(self, points: np.ndarray) -> np.ndarray:
        return read_back(probe(self.tree, self.grid, upload(points, wp.vec3, self.device), 1e12)[1])

    def distances(self, cells: wp.array, width: float, level: float = 0) -> wp.array:
        """Give signed distances less `level`, clamped to `width`, for any leaves."""
        return measure_points(self.tree, cells, signs_at(cells, self.grid), width, level)

    def leaves_between(self, inner: float, outer: float) -> wp.array:
        """Give the sorted cells of the leaves that may hold signed distances in a range."""
        middle, half = (inner + outer) / 2, (outer - inner) / 2

        def gaps(points: wp.array, radius: float) -> np.ndarray:
            return abs(self.rough_distances(points, abs(middle) + half + radius + 1) - middle) - half

        return leaves_within(gaps, self.bounds + max(outer, 0) * np.array([[-1], [1]]), self.device)

    def steady_band(self, width: float) -> Band:
        """Give a band whose values do not depend on where the leaves happen to lie."""
        return self.band(width)

    def band(self, width: float) -> Band:
        """Give a new band of true distances, `width` voxels each way."""
        with stage("distances", self.device):
            cells = self.leaves_between(-width, width)
            return narrowed(make_band(cells, self.distances(cells, width), width), width)
