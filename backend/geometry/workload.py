"""Estimate the work of converting a mesh from a sample of its faces, before a device is chosen."""

import numpy as np

from ..runtime import time_model
from ..runtime.time_model import Workload

_SAMPLED_FACES = 2000


def sampled_lines(vertices: np.ndarray, faces: np.ndarray) -> tuple[float, np.ndarray]:
    """Return about how many lines of a unit lattice triangles or quads cross, and some of their finite corners."""
    if len(faces) == 0 or len(vertices) == 0:
        return 0, np.empty((0, 3))
    share = max(len(faces) / _SAMPLED_FACES, 1)
    if share > 1:  # A regular stride could keep step with the mesh's own pattern.
        faces = faces[np.random.default_rng(0).integers(len(faces), size=_SAMPLED_FACES)]
    corners = vertices.take(faces, axis=0, mode="clip").astype(float)
    corners = corners[np.isfinite(corners).all(axis=(1, 2))]
    areas = np.cross(corners[:, 2] - corners[:, 0], corners[:, -1] - corners[:, 1])  # From the diagonals.
    return share * float(abs(areas).sum()) / 2, corners.reshape(-1, 3)


def conversion_workload(vertices: np.ndarray, faces: np.ndarray, voxel_size: float) -> Workload:
    """Return the work of making a level set."""
    count = sampled_lines(vertices, faces)[0] / voxel_size / voxel_size
    return Workload().plus(time_model.TRIANGLE, len(faces)).plus(time_model.REMESH, count)
