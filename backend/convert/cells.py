"""Sort points into the cells of a lattice, and pool their values."""

from typing import Any

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.spatial import groups
from ...kernels.spatial.bins import Bins
from ...kernels.spatial.fixed_point import MAX_COORDINATE, bounds
from ...kernels.spatial.groups import group_cells
from ..errors import VoxelsmithError
from ..runtime.arguments import as_finite_points, as_number


def grouped(cells: wp.array, box: np.ndarray | None = None) -> Bins:
    """Group equal cells. Their `box` may be at hand."""
    if box is None:
        box = np.array(bounds(read_back(cells))) if len(cells) else np.zeros((2, 3))
    if np.prod(box[1] - box[0] + 1.0) >= 2.0**63:
        raise VoxelsmithError("The points span over 2,000,000 voxels along every axis; use a larger voxel size")
    return group_cells(cells, box)


POOLINGS = {"mean": groups.MEAN, "min": groups.MIN, "max": groups.MAX, "sum": groups.SUM}


def lattice_for(points: np.ndarray, voxel_size: Any, origin: Any) -> tuple[float, np.ndarray, np.ndarray]:
    """Return a voxel size and an origin, by default as Open3D chooses them, and the box of the points' cells."""
    box = np.array(bounds(points), float) if len(points) else np.zeros((2, 3))
    if not np.isfinite(box).all():
        raise VoxelsmithError("Some points have coordinates that are not finite numbers")
    if voxel_size is None:
        voxel_size = float(np.linalg.norm(box[1] - box[0])) / 100 or 1.0
    size = as_number(voxel_size, "voxel_size", 1e-30)
    corner = box[0] - size / 2 if origin is None else as_finite_points(origin, "origin", 1)[0]
    cells = np.floor((box - corner) / size) if len(points) else box
    if (reach := abs(cells).max()) >= MAX_COORDINATE:
        raise VoxelsmithError(
            f"The points lie up to {reach:.3g} voxels from the origin, and the limit is {MAX_COORDINATE:,};"
            " use a larger voxel size or a nearer origin"
        )
    return size, corner, cells


def cells_of(points: np.ndarray, origin: np.ndarray, size: float, device: wp.Device) -> wp.array:
    return groups.locate(upload(points, wp.vec3 if points.dtype == np.float32 else wp.vec3d, device), origin, size)


def pooled(found: Bins, values: np.ndarray, method: str) -> np.ndarray:
    """Pool rows of any shape. Floats keep their type, and so do the least and greatest of other numbers."""
    rows = values.reshape(len(values), int(np.prod(values.shape[1:])))
    if values.dtype.kind != "f" and method != "mean":  # Large integers would not survive as floats.
        reducer: Any = {"min": np.minimum, "max": np.maximum, "sum": np.add}[method]
        return reducer.reduceat(values.take(read_back(found.members), axis=0), read_back(found.starts))
    uploaded = upload(rows, wp.float32 if values.dtype == np.float32 else wp.float64, found.coords.device)
    return (
        read_back(groups.pool(found, uploaded, POOLINGS[method])).reshape(len(found.coords), *values.shape[1:]).copy()
    )
