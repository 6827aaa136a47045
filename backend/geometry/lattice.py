"""Where the samples of a grid lie."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from ..errors import UsageError, VoxelsmithError

_SHIFT_STEP = 8192  # A multiple of the largest NanoVDB node, and small enough for float32 within it.


@dataclass(frozen=True)
class Lattice:
    """The kernels' sample (i, j, k) lies at `origin + (shift + (i, j, k)) * voxel_size`.

    `shift` keeps the kernels' numbers small for a shape far from the origin. `origin` is zero unless a
    volume from other software says otherwise.
    """

    voxel_size: float
    shift: tuple[int, ...] = (0, 0, 0)
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)

    @classmethod
    def around(cls, low: np.ndarray, high: np.ndarray, voxel_size: float) -> "Lattice":
        """Return the lattice for a shape with these bounds."""
        nearest = np.clip(0, low, high) / voxel_size
        return cls(voxel_size, tuple(int(steps) * _SHIFT_STEP for steps in nearest / _SHIFT_STEP))

    @property
    def zero(self) -> np.ndarray:
        """The position of the kernels' sample (0, 0, 0)."""
        return np.add(self.origin, np.array(self.shift, float) * self.voxel_size)

    def to_voxels(self, points: np.ndarray) -> np.ndarray:
        """Return contiguous float64 coordinates for the kernels."""
        zero = self.zero
        return np.divide(points - zero if zero.any() else points, self.voxel_size, dtype=np.float64, order="C")


def checked_voxel_size(voxel_size: object, longest_side: float) -> float:
    """Return a usable voxel size as a float, or refuse it."""
    fitting = f"a voxel size of {longest_side / 256:.2g} fits"
    if isinstance(voxel_size, bool) or not isinstance(voxel_size, Real) or not 0 < float(voxel_size) < math.inf:
        raise UsageError(f"The voxel size must be a finite number above zero, not {voxel_size!r}; {fitting}")
    size = float(voxel_size)
    if size > longest_side:
        raise VoxelsmithError(f"Voxel size {size:.4g} is larger than the whole source, {longest_side:.4g}; {fitting}")
    if size < longest_side * 1e-12:
        raise VoxelsmithError(f"Voxel size {size:.4g} is too small for a source {longest_side:.4g} across; {fitting}")
    return size


def padded(box: np.ndarray | tuple[np.ndarray, np.ndarray], margin: float) -> np.ndarray:
    """Return a box, as its lowest and highest corner, with a margin on every side."""
    return box + margin * np.array([[-1], [1]])
