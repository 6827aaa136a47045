"""The history of an isosurface that was converted from a mesh, from which a band of any width is exact."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back
from ...kernels.distance.hermite import HermiteData, triangle_hermite
from ...kernels.distance.triangles import index_triangles, measure_triangles
from ...kernels.grid.band import Band
from ...kernels.grid.crossings import Crossings
from ...kernels.grid.grid import make_grid, signs_at, unique_coords
from ...kernels.spatial.fixed_point import Triangles
from ...kernels.voxelize.interior_faces import correct_interior_faces
from ...kernels.voxelize.thin.sheath import RADIUS, add_sheath
from ..isosurface.history import History
from ..isosurface.provenance import SourceFaces
from ..repair import Reading
from ..runtime.memory_model import HELD_LEAF_BYTES, HELD_TRIANGLE_BYTES


@dataclass(frozen=True)
class Sheath:
    """The thin solid around sheets and the `middles` of thin walls."""

    middles: Triangles
    crossings: Crossings
    is_fused: bool = False  # Whether stacks of thin walls were filled, whose surface no triangles give.


@dataclass(frozen=True)
class RepairedArrays:
    """A mesh after repair, in scene units. Few jobs ask for it, and so it stays where it was made."""

    given: np.ndarray
    added: np.ndarray  # Vertices, which are numbered after those given.
    faces: wp.array


@dataclass(frozen=True, eq=False)
class MeshHistory(History):
    """The union of what `triangles` enclose and a `sheath`, without specks."""

    arrays: RepairedArrays
    reading: Reading
    triangles: Triangles
    sampled: Crossings  # The triangles exactly as the lattice meets them.
    # For each leaf of those, whether it has interior faces. None with fillings, which the triangles do not bound.
    interior_flags: wp.array | None
    sheath: Sheath | None
    source: SourceFaces | None

    @property
    def repaired(self) -> tuple[np.ndarray, np.ndarray]:
        """The vertices and triangles after repair, in scene units."""
        given, added = self.arrays.given, self.arrays.added
        return np.concatenate([given, added]) if len(added) else given, read_back(self.arrays.faces)

    @property
    def is_exact(self) -> bool:
        return self.interior_flags is not None and not (self.sheath and self.sheath.is_fused)

    @property
    def is_steady(self) -> bool:
        # Distances near interior faces are corrected leaf by leaf.
        return self.is_exact and not read_back(self.interior_flags).any()

    @property
    def sources(self) -> Mapping[int, SourceFaces]:
        return {self.source.serial: self.source} if self.source else {}

    @property
    def own_bytes(self) -> int:
        leaves = self.sampled.grid.count + self.sheath.crossings.grid.count if self.sheath else 0
        return HELD_LEAF_BYTES * leaves + HELD_TRIANGLE_BYTES * len(self.arrays.faces)

    def hermite(self, crossings: Crossings) -> HermiteData:
        return triangle_hermite(crossings, index_triangles(self.triangles, 0))

    def source_triangles(self, crossings: Crossings) -> np.ndarray:
        if not self.source:
            return super().source_triangles(crossings)
        # A crossing of a sheath lies its radius from the sheet, and up to a voxel past the samples of its leaf.
        return self.source.nearest_to(crossings, margin=1 + RADIUS if self.sheath else 0)

    def exact_band(self, width: float) -> Band:
        bins = index_triangles(self.triangles, width)
        middles = index_triangles(self.sheath.middles, width + RADIUS) if self.sheath else None
        coords = unique_coords(bins.coords, middles.coords) if middles else bins.coords
        masks = signs_at(coords, self.sampled.grid)
        band = Band(make_grid(coords, masks), measure_triangles(bins, coords, masks, width), width)
        correct_interior_faces(self.sampled, bins, self.interior_flags, band)
        if middles and self.sheath:
            add_sheath(band, middles, self.sheath.crossings.grid)
        return band
