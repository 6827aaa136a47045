"""Notice models that lie too far from the origin for 32-bit coordinates, as scans in map coordinates do."""

from collections.abc import Callable

import numpy as np

from ..errors import VoxelsmithError

_SAMPLES = 1 << 15  # Points.
_STEPS_PER_VOXEL = 4  # Rounding then moves a vertex by at most an eighth of a voxel along an axis.
_FAR = 16  # In the model's own sizes. Any nearer, memory runs out before precision does.


def require_precision(
    points: np.ndarray, voxel_size_for: Callable[[float], float], origin: float | np.ndarray = 0
) -> None:
    """Refuse `origin + points` if most of them round by much of a voxel, whose size may depend on the longest side."""
    sample = points[:: len(points) // _SAMPLES + 1].astype(float) + origin
    if not len(sample := sample[np.isfinite(sample).all(axis=1)]):
        return
    distance = float(np.median(abs(sample).max(axis=1)))
    side = float(np.ptp(sample, axis=0).max())
    step = float(np.spacing(np.float32(distance)))
    if distance > _FAR * side and 0 < voxel_size_for(side or step) < _STEPS_PER_VOXEL * step:
        raise VoxelsmithError(
            f"It lies {distance:,.0f} from the origin, where 32-bit coordinates come in steps of {step:.2g}, too coarse"
            f" for voxels of {voxel_size_for(side or step):.2g}. Move it to the origin in the program that made it,"
            f" or use a voxel size of at least {1.05 * _STEPS_PER_VOXEL * step:.2g}"
        )
