"""Check the meshes that come in."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import warp as wp

from ...kernels.core.arrays import upload
from ...kernels.mesh.corners import without_loose_vertices
from ...kernels.mesh.measures import Survey, survey
from ...kernels.mesh.triangulate import split_quads
from ...kernels.mesh.vertices import Vertices
from ...kernels.spatial.fixed_point import bounds
from ..errors import EmptyError, VoxelsmithError
from ..runtime.arguments import as_array, as_points
from ..runtime.report import Repairs
from .geometry import Geometry
from .lattice import Lattice

_FEW_FACES = 20_000  # A mesh with fewer is repaired on the host, in less time than waiting for a GPU takes.
_FITS_IN_CACHE = 50_000  # Triangles.
_SAMPLED_FACES = 500
_SCATTERED = 1 / 8  # The median gap between faces that follow each other, as a share of the longest side.


@dataclass(frozen=True)
class SourceMesh:
    """Triangles that use every one of their finite vertices. Results may share its arrays, which must not change."""

    vertices: np.ndarray
    faces: np.ndarray
    survey: Survey
    repairs: Repairs
    uploaded: tuple[Vertices, wp.array]  # On the device that checked them.

    @property
    def low(self) -> np.ndarray:
        return self.survey.low

    @property
    def high(self) -> np.ndarray:
        return self.survey.high

    @property
    def longest_side(self) -> float:
        return float((self.high - self.low).max())

    def on(self, lattice: Lattice, device: wp.Device) -> tuple[Vertices, wp.array]:
        """Return the vertices on a lattice and the faces, where a job on that device repairs them."""
        vertices, faces = self.uploaded
        if len(faces) >= _FEW_FACES and (vertices.is_on_host or vertices.device != device):
            vertices, faces = _uploaded(self.vertices, self.faces, device)
        return replace(vertices, zero=lattice.zero, voxel_size=lattice.voxel_size), faces


def _uploaded(vertices: np.ndarray, faces: np.ndarray, device: "wp.Device | None") -> tuple[Vertices, wp.array]:
    placed = Vertices.of(vertices, device if len(faces) >= _FEW_FACES else None)
    return placed, upload(faces, wp.vec3i, placed.device)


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
    """Check a mesh, and drop its loose vertices. The host makes no pass over sound triangles of int32."""

    def surveyed(vertices: np.ndarray, faces: np.ndarray, repairs: Repairs) -> SourceMesh:
        uploaded = _uploaded(vertices, faces, device)
        return SourceMesh(vertices, faces, survey(*uploaded), repairs, uploaded)

    vertices = as_points(vertices, "vertices")
    faces = _as_rows(faces, len(vertices))
    if faces.shape[1] == 4:
        faces = split_quads(vertices, faces)
    if not (mesh := surveyed(vertices, faces, Repairs())).survey.is_sound:
        faces, repairs = checked_faces(vertices, faces)
        is_used, faces = without_loose_vertices(faces, len(vertices))
        mesh = surveyed(vertices if is_used.all() else vertices.compress(is_used, axis=0), faces, repairs)
    if (mesh.low == mesh.high).all():
        raise EmptyError("The mesh has no faces with any area")
    vertices, faces = _in_spatial_order(mesh.vertices, mesh.faces, mesh.low, mesh.high)
    if faces is mesh.faces:
        return mesh
    return replace(mesh, vertices=vertices, faces=faces, uploaded=_uploaded(vertices, faces, device))


def cloud_box(cloud: Geometry) -> np.ndarray:
    """Return the lowest and highest corner of a cloud's points, which are passed over only once."""
    if "box" not in cloud.findings:
        cloud.findings["box"] = np.array(bounds(cloud.vertices))
    return cloud.findings["box"]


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
