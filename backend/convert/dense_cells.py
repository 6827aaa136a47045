"""Sets of cells to and from dense boolean arrays, which are indexed [x, y, z] as cells are."""

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.grid import Grid, signs_at
from ...kernels.occupancy.build import from_leaves
from ..runtime.budget import require_bytes
from ..runtime.memory_model import DENSE_CELL_BYTES, UNPACKED_LEAF_BYTES

MOST_CELLS = 1 << 31


def require_dense(shape: np.ndarray, bytes_per_cell: float) -> None:
    cells = np.prod(shape, dtype=float)
    what = f"A dense array of {' x '.join(map(str, shape))} cells, where {MOST_CELLS:,} are allowed,"
    require_bytes(cells * bytes_per_cell, wp.get_device("cpu"), what, limit=cells > MOST_CELLS)


def from_dense(values: np.ndarray, corner: np.ndarray, device: wp.Device) -> Grid:
    before = corner & 7
    padded = np.pad(values, np.stack([before, -(before + values.shape) % 8], axis=1))
    nx, ny, nz = (size // 8 for size in padded.shape)
    rows = np.packbits(padded, axis=2, bitorder="little").reshape(nx, 8, ny, 8, nz)
    masks = np.ascontiguousarray(rows.transpose(0, 2, 4, 1, 3)).view(np.uint64).reshape(nx, ny, nz, 8)
    is_used = masks.any(axis=3)
    return from_leaves(
        upload(np.argwhere(is_used) + (corner >> 3), wp.vec3i, device), upload(masks[is_used], wp.uint64, device)
    )


def to_dense(grid: Grid, corner: np.ndarray, shape: np.ndarray) -> np.ndarray:
    require_dense(shape, DENSE_CELL_BYTES)
    if not shape.all():
        return np.zeros(shape, bool)
    nx, ny, nz = leaves = ((corner + shape + 7) >> 3) - (corner >> 3)
    require_bytes(leaves.prod(dtype=float) * UNPACKED_LEAF_BYTES, wp.get_device("cpu"), "A dense array of this shape")
    cells = upload(np.indices(leaves, np.int32).reshape(3, -1).T + (corner >> 3), wp.vec3i, grid.masks.device)
    rows = read_back(signs_at(cells, grid))[:-2].view(np.uint8).reshape(nx, ny, nz, 8, 8).transpose(0, 3, 1, 4, 2)
    values = np.unpackbits(np.ascontiguousarray(rows), axis=4, bitorder="little").reshape(leaves * 8).view(bool)
    return np.ascontiguousarray(values[tuple(map(slice, corner & 7, (corner & 7) + shape))])
