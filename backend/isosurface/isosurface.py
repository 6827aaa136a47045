"""What the tools work on: a solid's surface on the lattice, from which all else is made on demand."""

from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.distance.hermite import HermiteData, complete_normals, inherited_hermite, offset_hermite
from ...kernels.distance.points import crossings_bvh, measure_points, probe
from ...kernels.distance.provenance import match_crossings, nearest_crossings
from ...kernels.grid.band import Band, make_band, zero_crossings
from ...kernels.grid.crossings import Crossings, carry_over
from ...kernels.grid.grid import Grid, signs_at
from ...kernels.grid.topology import narrowed
from ...kernels.spatial.fixed_point import bounds
from ...kernels.spatial.point_bvh import PointBvh
from ...kernels.voxelize.specks import remove_specks
from ..geometry.lattice import padded
from ..runtime.progress import stage
from .leaf_search import leaves_within
from .provenance import NO_SOURCE, SourceFaces

MESHING_WIDTH = 1.1  # All the band that finding crossings needs.
_LONGEST_LINE = 100
_SMALL_FAMILY_BYTES = 256 << 20


class Isosurface:
    """Distances come from the crossings, so they are good to 0.03 voxel except beside sharp edges.

    A body remembers the `parents` that it was made from, and the `distance` by which it is an offset of one.
    Its sharp edges and its sources' looks are found from those, and so cost nothing until they are asked for.
    """

    is_exact = False  # Whether `band` knows the sharp edges that lie between the crossings.
    is_shape = False  # Whether it was made from a function or from points, and so has no faces of its own.
    parents: tuple["Isosurface", ...] = ()
    distance = 0.0

    def __init__(self, crossings: Crossings, *parents: "Isosurface", distance: float = 0) -> None:
        self.crossings = crossings
        self.parents = tuple(each for each in parents if each.faces)
        self.distance = distance
        self._origins = {serial: origin for each in self.parents for serial, origin in each.origins.items()}
        generations, size = self._family()
        if self.faces and (generations > _LONGEST_LINE or size > max(8 * self.own_bytes, _SMALL_FAMILY_BYTES)):
            _ = self.hermite, self.tags  # So that a long chain of steps does not hold all its past.
            self.parents = ()

    @staticmethod
    def from_band(
        band: Band, *parent: "Isosurface", distance: float = 0, crumbs: bool = False, bubbles: bool = False
    ) -> "Isosurface":
        """Give the body whose surface is a band's zero crossing, without the specks named."""
        crossings = zero_crossings(band)
        if crumbs or bubbles:
            crossings = carry_over(remove_specks(band.grid, crumbs=crumbs, bubbles=bubbles), crossings)
        return Isosurface(crossings, *parent, distance=distance)

    @property
    def origins(self) -> dict[int, SourceFaces]:
        return self._origins

    @property
    def grid(self) -> Grid:
        return self.crossings.grid

    @property
    def device(self) -> wp.Device:
        return self.grid.masks.device

    @property
    def faces(self) -> int:
        """How many quads meshing gives. Zero means that the body is empty."""
        return len(self.crossings.fractions)

    @property
    def own_bytes(self) -> int:
        return 700 * self.grid.count + self.faces * (30 + 24 * ("tangents" in vars(self)) + 8 * ("tags" in vars(self)))

    @property
    def bytes(self) -> int:
        """Roughly the memory held, counting the tree and the ancestors."""
        return self._family()[1]

    def _family(self) -> tuple[int, int]:
        """Count the generations, and the bytes of all their members."""
        members: set[Isosurface] = set()
        generation = {self}
        count = 0
        while generation:
            members |= generation
            generation = {parent for each in generation for parent in each.parents}
            count += 1
        return count, sum(each.own_bytes for each in members)

    @cached_property
    def hermite(self) -> HermiteData:
        """The true surface's plane at each crossing, where that is known."""
        if self.distance and self.parents:
            (parent,) = self.parents
            return offset_hermite(self.crossings, parent.tree, parent.hermite, self.distance)
        # Beside a seam, the result's own quads say little about either side.
        is_joint = len(self.parents) > 1
        known = (
            complete_normals(each.crossings, each.hermite) if is_joint and not each.is_exact else each.hermite
            for each in self.parents
        )
        return inherited_hermite(self.crossings, [each.crossings for each in self.parents], list(known))

    @cached_property
    def tags(self) -> np.ndarray:
        """The triangle among the `origins` that each crossing descends from."""
        if not self.origins:
            return np.broadcast_to(np.int64(NO_SOURCE), self.faces)
        found = None if self.distance else match_crossings(self.crossings, [each.crossings for each in self.parents])
        if len(self.parents) == 1:
            found = nearest_crossings(self.crossings, self.parents[0].tree, self.distance, found)
        return np.concatenate([*(each.tags for each in self.parents), [NO_SOURCE]]).take(read_back(found))

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lowest and highest corner of the leaves."""
        return (np.array(bounds(read_back(self.grid.coords))) + np.array([[0], [1]])) * 8.0

    @cached_property
    def tree(self) -> PointBvh:
        return crossings_bvh(self.crossings)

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
        middle = (inner + outer) / 2
        half = (outer - inner) / 2

        def gaps(points: wp.array, radius: float) -> np.ndarray:
            return abs(self.rough_distances(points, abs(middle) + half + radius + 1) - middle) - half

        return leaves_within(gaps, padded(self.bounds, max(outer, 0)), self.device)

    def steady_band(self, width: float) -> Band:
        """Give a band whose values do not depend on where the leaves happen to lie."""
        return self.band(width)

    def band(self, width: float) -> Band:
        """Give a new band of true distances, `width` voxels each way."""
        with stage("distances", self.device):
            cells = self.leaves_between(-width, width)
            return narrowed(make_band(cells, self.distances(cells, width), width), width)
