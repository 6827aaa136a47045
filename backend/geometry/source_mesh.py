"""Check the meshes that come in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp

from ...kernels.mesh.corners import without_loose_vertices
from ...kernels.mesh.triangulate import split_quads
from ...kernels.spatial.fixed_point import bounds
from ..errors import EmptyError, VoxelsmithError
from ..runtime.arguments import as_array, as_points
from ..runtime.report import Repairs
from .geometry import Geometry

_FITS_IN_CACHE = 50_000  # Triangles.
_SAMPLED_FACES = 500
_SCATTERED = 1 / 8  # The median gap between faces that follow each other, as a share of the longest side.


@dataclass(frozen=True)
class SourceMesh:
    """Triangles that use every one of their finite vertices."""

    vertices: np.ndarray
    faces: np.ndarray
    low: np.ndarray
    high: np.ndarray
    repairs: Repairs

    @property
    def longest_side(self) -> float:
        return float((self.high - self.low).max())


def _as_rows(faces: Any, vertices: int, copy: bool = False) -> np.ndarray:
    """Return triangles or quads as int32. Any other type is first checked against the number of `vertices`."""
    faces = as_array(faces, "faces", "iu")
    if faces.size == 0:
        raise EmptyError("The mesh has no faces")
    if faces.ndim == 1 and len(faces) % 3 == 0:  # As `warp.Mesh` holds them.
        faces = faces.reshape(-1, 3)
    if faces.ndim != 2 or faces.shape[1] not in (3, 4):
        raise VoxelsmithError(f"Expected faces of shape (n, 3) or (n, 4), got {faces.shape}")
    if faces.dtype != np.int32:
        _require_known_vertices(faces, vertices)
    return np.array(faces, np.int32, order="C") if copy else np.ascontiguousarray(faces, np.int32)


def _require_known_vertices(faces: np.ndarray, count: int) -> None:
    if faces.min() < 0 or faces.max() >= count:
        raise VoxelsmithError(f"Faces use vertices {faces.min()} to {faces.max()}, but there are {count} vertices")


def checked_faces(vertices: np.ndarray, faces: Any) -> tuple[np.ndarray, Repairs]:
    """Return triangles or quads as triangles, without those that have a vertex which is not finite."""
    faces = _as_rows(faces, len(vertices))
    _require_known_vertices(faces, len(vertices))
    if faces.shape[1] == 4:
        faces = split_quads(vertices, faces)

    repairs = Repairs()
    if not np.isfinite(vertices).all():
        finite = np.isfinite(vertices).all(axis=1)
        whole = finite[faces].all(axis=1)
        repairs = Repairs(invalid_vertices=int((~finite).sum()), faces_dropped=int((~whole).sum()))
        faces = faces[whole]
        if len(faces) == 0:
            raise VoxelsmithError("Every face has a vertex that is not a finite number")
    return faces, repairs


def source_mesh(vertices: Any, faces: Any, device: "wp.Device | None" = None) -> SourceMesh:
    """Check a mesh, and drop its loose vertices."""
    vertices = as_points(vertices, "vertices")
    faces, repairs = checked_faces(vertices, faces)
    is_used, faces = without_loose_vertices(faces, len(vertices))
    vertices = vertices if is_used.all() else vertices.compress(is_used, axis=0)
    low, high = (corner.astype(np.float64) for corner in bounds(vertices))
    if (low == high).all():
        raise EmptyError("The mesh has no faces with any area")
    return SourceMesh(*_in_spatial_order(vertices, faces, low, high), low, high, repairs)


def own_copy(vertices: Any, faces: Any) -> Geometry:
    """Return a mesh as it was given, in arrays that the caller cannot change."""
    points = as_points(vertices, "vertices")
    return Geometry(points.copy(), _as_rows(faces, len(points), copy=True))


def _in_spatial_order(
    vertices: np.ndarray, faces: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the faces of a large mesh if they come in no order, which would make every stage wait for memory."""
    if len(faces) < _FITS_IN_CACHE:
        return vertices, faces
    picked = np.arange(1, len(faces), len(faces) // _SAMPLED_FACES)
    side = (high - low).max()
    if np.median(abs(vertices[faces[picked, 0]] - vertices[faces[picked - 1, 0]]).max(axis=1)) < _SCATTERED * side:
        return vertices, faces
    x, y, z = ((vertices.take(faces[:, 0], axis=0) - low) * (39.9 / side)).astype(np.uint16).T
    faces = faces.take(np.argsort((x * 40 + y) * 40 + z, kind="stable"), axis=0)  # A radix sort, on 16 bits.
    if len(vertices) < faces.size:
        return vertices, faces
    return vertices.take(faces.ravel(), axis=0), np.arange(faces.size, dtype=np.int32).reshape(-1, 3)
