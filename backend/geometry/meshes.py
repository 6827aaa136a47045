"""What jobs end in."""

from dataclasses import dataclass, field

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

    @property
    def faces(self) -> np.ndarray:
        return self.corner_vertices.reshape(-1, 4)


@dataclass(frozen=True)
class PolygonMesh(_Mesh):
    """Triangles, quads or only vertices. Any `holes`, [hole, 2, 3] from end to end, are still to be drilled.

    Before that, the faces in the range `overlapping` are still to be united with those before them.
    """

    origin: np.ndarray
    positions: np.ndarray
    polygons: np.ndarray
    volume: float
    area: float
    attributes: Attributes = field(default_factory=Attributes)
    has_creases: bool = True
    holes: np.ndarray = field(default_factory=lambda: np.empty((0, 2, 3)))
    hole_radius: float = 0
    overlapping: tuple[int, int] | None = None

    @property
    def faces(self) -> np.ndarray:
        return self.polygons


@dataclass(frozen=True)
class VolumeFile:
    """What is known of a volume that was written to the job's path."""

    counts: tuple[int, int]  # The faces and vertices that meshing it would give.
    volume: float


OutputMesh = QuadMesh | PolygonMesh
Output = OutputMesh | VolumeFile
