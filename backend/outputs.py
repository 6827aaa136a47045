"""The meshes that jobs end in."""

from dataclasses import dataclass

import numpy as np


class _Mesh:
    """A mesh whose vertices lie at `origin + positions`."""

    origin: np.ndarray
    positions: np.ndarray

    @property
    def faces(self) -> np.ndarray:
        raise NotImplementedError

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Give vertices and faces that the caller may change."""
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

    @property
    def faces(self) -> np.ndarray:
        return self.corner_vertices.reshape(-1, 4)


@dataclass(frozen=True)
class TriangleMesh(_Mesh):
    """A kept exterior and its inner shells. The `holes`, [hole, 2, 3] from end to end, are still to be drilled."""

    origin: np.ndarray
    positions: np.ndarray
    triangles: np.ndarray
    volume: float
    holes: np.ndarray
    hole_radius: float

    @property
    def faces(self) -> np.ndarray:
        return self.triangles


Output = QuadMesh | TriangleMesh
