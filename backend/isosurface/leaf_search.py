"""Find the leaves that a region touches by halving boxes, so that cost follows the region and not its bounds."""

from collections.abc import Callable

import numpy as np
import warp as wp

from ...kernels.core.arrays import upload
from ...kernels.grid.grid import unique_coords
from ...kernels.spatial.fixed_point import MAX_COORDINATE
from ..errors import TooLargeError
from ..runtime.budget import require_bytes
from ..runtime.memory_model import BAND_LEAF_BYTES

_CHILDREN = np.indices((2, 2, 2), np.int32).reshape(3, -1).T
_FIRST_BOXES = 12  # Along the longest side: fewer would only add rounds.


def leaves_within(
    gaps: Callable[[wp.array, float], np.ndarray],
    box: np.ndarray,
    device: wp.Device,
    leaf_bytes: float = BAND_LEAF_BYTES,
) -> wp.array:
    """Give the sorted cells of the leaves, near `box`, whose closed boxes may touch a region.

    `gaps(points, radius)` tells how far each point is from the region. It may stop looking past `radius`,
    and may say too little but never too much.
    """
    if abs(box).max() >= MAX_COORDINATE:
        raise TooLargeError(f"The result would reach over {MAX_COORDINATE:,} voxels; use a larger voxel size")
    low, high = (np.floor(box / 8 + np.array([[-0.2], [0.2]]))).astype(np.int32)
    side = 1 << int((high - low).max() // _FIRST_BOXES).bit_length()
    cells = low + side * np.indices((high - low) // side + 1, np.int32).reshape(3, -1).T
    while True:
        radius = 4 * side * 3**0.5
        cells = cells[gaps(upload(cells * 8 + 4 * side, wp.vec3, device), radius) < radius]
        require_bytes(len(cells) * min(side, 4) ** 2 * leaf_bytes, device)
        if side == 1 or len(cells) == 0:
            return unique_coords(upload(cells, wp.vec3i, device))
        side //= 2
        cells = (cells[:, None] + side * _CHILDREN).reshape(-1, 3)
