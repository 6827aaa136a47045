"""What jobs end in."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .attributes import Attributes


class _Mesh:
    """A mesh whose vertices lie at `origin + positions`."""

    origin: np.ndarray
    positions: np.ndarray

    @property
    def faces(self) -> np.ndarray:
        raise NotImplementedError

    @property
    def counts(self) -> tuple[int, int]:
        """The number of faces, and of vertices."""
        return len(self.faces), len(self.positions)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return vertices and faces that the caller may change."""
        return self.positions + self.origin if self.origin.any() else self.positions.copy(), self.faces.copy()


@dataclass(frozen=True)
class QuadMesh(_Mesh):
    origin: np.ndarray
    positions: np.ndarray
    corner_vertices: np.ndarray
    corner_edges: np.ndarray
    edge_vertices: np.ndarray
    volume: float
    area: float
    attributes: Attributes = field(default_factory=Attributes)
    has_creases: bool = False  # Whether smooth shading should stop at its sharp edges.
    kept_share: float | None = None  # As in `PolygonMesh`.

    @property
    def faces(self) -> np.ndarray:
        return self.corner_vertices.reshape(-1, 4)


class Edges(NamedTuple):
    corner_edges: np.ndarray
    edge_vertices: np.ndarray


@dataclass(frozen=True)
class Polygons:
    """Faces of any size, laid over the triangles that they split into."""

    corners: np.ndarray  # For each of their corners, end to end, that of a triangle which has the edge that leaves it.
    starts: np.ndarray  # [polygon]: its first corner.
    edges: Edges | None = None  # If they are known.


@dataclass(frozen=True)
class PolygonMesh(_Mesh):
    """Triangles, quads or only vertices. With `ngons`, it is those, and its attributes are for their triangles."""

    origin: np.ndarray
    positions: np.ndarray
    polygons: np.ndarray
    volume: float
    area: float
    attributes: Attributes = field(default_factory=Attributes)
    has_creases: bool = True
    kept_share: float | None = None  # Of the sources' faces, if they were to be kept.
    own_triangles: int = 0  # How many, from the first on, lie in faces of the sources.
    ngons: Polygons | None = None

    @property
    def faces(self) -> np.ndarray:
        return self.polygons

    @property
    def counts(self) -> tuple[int, int]:
        return len(self.ngons.starts if self.ngons else self.polygons), len(self.positions)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        vertices, faces = super().arrays()
        if self.ngons and (np.diff(self.ngons.starts, append=len(self.ngons.corners)) == 4).all():
            faces = faces.take(self.ngons.corners).reshape(-1, 4)
        return vertices, faces


@dataclass(frozen=True)
class VolumeFile:
    """What is known of a volume that was written to the job's path."""

    counts: tuple[int, int]  # The faces and vertices that meshing it would give.
    volume: float
    kept_share = None


OutputMesh = QuadMesh | PolygonMesh
Output = OutputMesh | VolumeFile
