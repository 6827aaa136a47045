"""The source triangles that the crossings of a body descend from."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np

from ...kernels.core.arrays import read_back
from ...kernels.distance.provenance import nearest_triangles
from ...kernels.distance.triangles import index_triangles
from ...kernels.grid.crossings import Crossings, place_crossings
from ...kernels.mesh.triangulate import split_quads
from ...kernels.spatial.fixed_point import make_triangles
from ..geometry.geometry import Geometry
from ..geometry.lattice import Lattice

NO_SOURCE = -1  # Any other tag is the serial number of an origin above the number of a triangle, in 32 bits each.
_REACH = 1.5  # A sheath is 0.72 from its sheet, and welding moves a vertex by under a voxel.
_serials = count()


@dataclass(frozen=True, eq=False)
class SourceFaces:
    """The faces that a solid was made from, as they were before any repair."""

    geometry: Geometry
    lattice: Lattice
    is_cloud: bool = False
    serial: int = field(default_factory=_serials.__next__)

    @property
    def bytes(self) -> int:
        return 50 * len(self.geometry.faces) + sum(
            each.values.nbytes for each in self.geometry.attributes.by_name.values()
        )

    @cached_property
    def triangles(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Finite positions in voxels, triangles, and where their corners are among those of the faces."""
        vertices = self.geometry.vertices
        faces = np.ascontiguousarray(self.geometry.faces, np.int32)
        corners = np.arange(faces.size, dtype=np.int32).reshape(faces.shape)
        if faces.shape[1] == 4:
            corners = split_quads(vertices, faces, corners)
            faces = faces.take(corners)
        positions = self.lattice.to_voxels(vertices)
        if not -(1 << 22) < positions.min() <= positions.max() < 1 << 22:  # Loose vertices may lie anywhere.
            is_usable = (abs(positions) < 1 << 22).all(axis=1)
            is_whole = is_usable[faces].all(axis=1)
            faces, corners = faces[is_whole], corners[is_whole]
            positions[~is_usable] = positions[is_usable.argmax()]
        return positions, faces, corners

    def tag(self, crossings: Crossings, margin: float, reach: float = _REACH) -> np.ndarray:
        """Give each crossing the nearest triangle within `reach`, of those that come within `margin` of its leaf."""
        nearby = index_triangles(make_triangles(*self.triangles[:2], crossings.grid.masks.device), margin)
        found = read_back(nearest_triangles(crossings, place_crossings(crossings), nearby, reach))
        return np.where(found < 0, NO_SOURCE, found + np.array([self.serial << 32]))
