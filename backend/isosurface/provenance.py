"""The source triangles that the crossings of an isosurface descend from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np

from ...kernels.core.arrays import read_back
from ...kernels.distance.provenance import nearest_triangles
from ...kernels.distance.triangles import index_triangles
from ...kernels.grid.crossings import Crossings, place_crossings
from ...kernels.mesh.clipping import clip_triangles
from ...kernels.mesh.triangulate import split_quads
from ...kernels.spatial.fixed_point import make_triangles
from ..cache import Held
from ..geometry.geometry import Geometry
from ..geometry.lattice import Lattice, padded
from ..runtime.memory_model import HELD_TRIANGLE_BYTES

# A source triangle is its source's serial number above its own number, in 32 bits each, or else this.
NO_SOURCE = -1
_REACH = 1.5  # Voxels. A sheath is 0.72 from its sheet, and welding moves a vertex by under a voxel.
_FARTHEST = 1 << 22  # Voxels. Beyond this a vertex is loose, and would overflow fixed point.
_serials = count()


@dataclass(eq=False)
class SourceFaces(Held):
    """The faces that a solid was made from, as they were before any repair."""

    geometry: Geometry
    lattice: Lattice
    is_cloud: bool = False
    region: np.ndarray | None = None  # The box, in voxels, outside which no crossing will ask for its triangle.
    serial: int = field(default_factory=_serials.__next__)
    cut_twins: np.ndarray | None = field(default=None, init=False)  # Of `triangles`, once a transfer has found them.
    last_mesh: Held | None = field(default=None, init=False)  # See `meshing.patching`.

    @property
    def parts(self) -> Iterable[Held]:
        return (self.last_mesh,) if self.last_mesh else ()

    def shed(self) -> None:
        self.last_mesh = None

    @property
    def own_bytes(self) -> int:
        return HELD_TRIANGLE_BYTES * len(self.geometry.faces) + sum(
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
        farthest = _FARTHEST if self.region is None else np.finfo(np.float32).max
        if not -farthest < positions.min() <= positions.max() < farthest:
            is_usable = (abs(positions) < farthest).all(axis=1)
            is_whole = is_usable[faces].all(axis=1)
            faces, corners = faces[is_whole], corners[is_whole]
            positions[~is_usable] = positions[is_usable.argmax()]
        return positions, faces, corners

    def numbered(self, triangles: np.ndarray) -> np.ndarray:
        """Return the numbers of some of these triangles among those of all sources. Negative ones stay so."""
        return np.where(triangles < 0, NO_SOURCE, triangles + np.array([self.serial << 32]))

    def nearest_to(self, crossings: Crossings, margin: float, reach: float = _REACH) -> np.ndarray:
        """Return each crossing's nearest triangle within `reach`, of those that come within `margin` of its leaf."""
        positions, faces = self.triangles[:2]
        if self.region is not None:
            clipped = clip_triangles(positions, faces, padded(self.region, reach))
            positions, faces = clipped.positions, clipped.faces
        bins = index_triangles(make_triangles(positions, faces, crossings.grid.masks.device), margin)
        found = read_back(nearest_triangles(crossings, place_crossings(crossings), bins, reach))
        return self.numbered(
            found if self.region is None else np.append(clipped.parents, np.int32(NO_SOURCE)).take(found)
        )
