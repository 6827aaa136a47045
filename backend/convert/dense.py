"""Bands to and from dense arrays, which are indexed [z, y, x] as 3D textures are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.band import Band, Row, make_band
from ...kernels.grid.sample import gather_bricks
from ...kernels.spatial.fixed_point import bounds
from ..errors import VoxelsmithError
from ..geometry.lattice import Lattice
from ..isosurface.implicit import UNCLAMPED
from ..runtime.arguments import as_array
from ..runtime.budget import require_bytes
from ..runtime.memory_model import DENSE_IN_BYTES, DENSE_OUT_BYTES


@dataclass(frozen=True)
class DenseField:
    """A box of samples. NumPy takes it as its `values`."""

    values: np.ndarray  # float32, [z, y, x].
    bounds: np.ndarray  # The (x, y, z) of the first sample and of the last.
    max_distance: float  # The largest size of any value.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.values.astype(dtype or np.float32, copy=bool(copy))


def to_dense(band: Band, lattice: Lattice, padding: int) -> DenseField:
    """Return the box of the samples within the band, and `padding` more on every side."""
    coords = read_back(band.grid.coords)
    device = band.values.device
    low, high = bounds(coords)
    margin = (padding + 7) // 8  # In leaves.
    leaves = high - low + 1 + 2 * margin
    low = low - margin
    what = f"A dense array of {' x '.join(map(str, leaves * 8))} samples"
    require_bytes(
        leaves.prod(dtype=float) * 512 * DENSE_OUT_BYTES, device, what, limit=leaves.prod(dtype=float) * 512 >= 2**29
    )
    largest = np.float32(lattice.voxel_size) * np.float32(band.width)
    bricks = gather_bricks(band, upload(low[None], wp.vec3i, device), tuple(leaves.tolist()), lattice.voxel_size)
    values = read_back(bricks).reshape(leaves * 8)
    is_active = (values < largest) & (values > -largest)
    used = [np.flatnonzero(is_active.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    box = np.array(
        [
            (each[0] - padding, each[-1] + padding) if len(each) else (0, size - 1)
            for each, size in zip(used, values.shape, strict=True)
        ]
    )
    values = np.ascontiguousarray(values[tuple(slice(first, last + 1) for first, last in box)].T)
    largest = max(values.max(), -values.min())
    return DenseField(values, lattice.zero + (low * 8 + box.T) * lattice.voxel_size, float(largest))


def checked_field(values: Any) -> np.ndarray:
    """Return a 3D array of numbers or booleans."""
    array = as_array(values, "values", "fiub")
    if array.dtype == np.float16:
        raise VoxelsmithError("float16 is too coarse for distances; give float32 or float64")
    if array.ndim != 3 or array.size == 0:
        raise VoxelsmithError(f"Expected values as a 3D array indexed [z, y, x], got shape {array.shape}")
    if not np.isfinite(array).all():
        raise VoxelsmithError("Some values are not finite numbers")
    return array


def from_dense(signed: np.ndarray, device: wp.Device) -> Band:
    """Return all the leaves of an array whose first sample is at zero, and a rim of leaves that are outside."""
    require_bytes(np.prod(np.add(signed.shape, 16.0)) * DENSE_IN_BYTES, device, f"An array of shape {signed.shape}")
    padding = [(8, 8 - size % 8) for size in signed.shape]
    # A solid that meets the border ends half a voxel beyond it.
    padded = np.full(
        [sum(pair) + size for pair, size in zip(padding, signed.shape, strict=True)], UNCLAMPED, np.float32
    )
    rimmed = padded[tuple(slice(7, size + 9) for size in signed.shape)]
    rimmed[...] = abs(np.pad(signed, 1, mode="edge"))
    rimmed[1:-1, 1:-1, 1:-1] = signed
    nz, ny, nx = (size // 8 for size in padded.shape)
    leaves = np.empty((nx * ny * nz + 2, 64, 8), np.float32)
    leaves[:-2].reshape(nx, ny, nz, 8, 8, 8)[...] = padded.reshape(nz, 8, ny, 8, nx, 8).transpose(4, 2, 0, 5, 3, 1)
    coords = np.indices((nx, ny, nz)).reshape(3, -1).T - 1
    return make_band(upload(coords, wp.vec3i, device), upload(leaves, Row, device), UNCLAMPED)
