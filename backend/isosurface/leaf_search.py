"""Find the leaves that a set touches by descending an implicit octree, so that cost follows the set, not its bounds."""

from collections.abc import Callable

import numpy as np
import warp as wp

from ...kernels.core.arrays import upload
from ...kernels.grid.grid import unique_coords
from ...kernels.spatial.fixed_point import MAX_COORDINATE
from ..errors import TooLargeError
from ..runtime.budget import require_bytes
from ..runtime.memory_model import BAND_LEAF_BYTES

CROSSING_GAP = 0.8  # Voxels: how much nearer a smooth surface can be than the nearest of its crossings.
OCTANTS = np.indices((2, 2, 2), np.int32).reshape(3, -1).T
_FIRST_BOXES = 12  # Along the longest side: fewer would only add rounds.


def leaves_within(
    gaps: Callable[[wp.array, float], np.ndarray],
    box: np.ndarray,
    device: wp.Device,
    leaf_bytes: float = BAND_LEAF_BYTES,
) -> wp.array:
    """Return the sorted coordinates of the leaves whose closed boxes may touch a set that lies within `box`.

    `gaps(points, radius)` returns a lower bound on each point's distance to the set, and need not look past `radius`.
    The search is refused as soon as its leaves, at `leaf_bytes` each, would not fit in memory.
    """
    if abs(box).max() >= MAX_COORDINATE:
        raise TooLargeError(f"The result would reach over {MAX_COORDINATE:,} voxels; use a larger voxel size")
    low, high = (np.floor(box / 8 + np.array([[-0.2], [0.2]]))).astype(np.int32)
    side = 1 << int((high - low).max() // _FIRST_BOXES).bit_length()
    coords = low + side * np.indices((high - low) // side + 1, np.int32).reshape(3, -1).T
    while True:
        radius = 4 * side * 3**0.5  # Half the diagonal of a box of `side` leaves.
        coords = coords[gaps(upload(coords * 8 + 4 * side, wp.vec3, device), radius) < radius]
        require_bytes(len(coords) * min(side, 4) ** 2 * leaf_bytes, device)
        if side == 1 or len(coords) == 0:
            return unique_coords(upload(coords, wp.vec3i, device))
        side //= 2
        coords = (coords[:, None] + side * OCTANTS).reshape(-1, 3)
