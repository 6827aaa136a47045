"""Find the leaves that a set touches by descending an implicit octree, so that cost follows the set, not its bounds."""

from collections.abc import Callable

import numpy as np
import warp as wp

from ...kernels.core.arrays import indices_of, upload
from ...kernels.core.launch import is_fine_grained
from ...kernels.grid.octree import cut_boxes, sorted_leaves
from ...kernels.spatial.fixed_point import MAX_COORDINATE
from ..errors import TooLargeError
from ..runtime.budget import require_bytes
from ..runtime.memory_model import BAND_LEAF_BYTES

CROSSING_GAP = 0.8  # Voxels: how much nearer a smooth surface can be than the nearest of its crossings.
OCTANTS = np.indices((2, 2, 2), np.int32).reshape(3, -1).T
_FIRST_BOXES = 12  # Along the longest side: fewer would only add rounds.
_GPU_BOXES = 1 << 19  # A GPU tests this many in about the time that the host needs for a round, so it skips levels.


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

    def pick(points: wp.array, radius: float) -> wp.array:
        return upload(np.flatnonzero(gaps(points, radius) < radius), wp.int32, device)

    return _descend(pick, box, device, leaf_bytes, 0)


def leaves_where(may_touch: Callable[[wp.array, float], wp.array], box: np.ndarray, device: wp.Device) -> wp.array:
    """Return what `leaves_within` does, by a test that stays on the device.

    `may_touch(points, radius)` returns whether the set may come within `radius` of each point.
    """
    most_boxes = _GPU_BOXES if is_fine_grained(device) else 0
    return _descend(lambda *boxes: indices_of(may_touch(*boxes)), box, device, BAND_LEAF_BYTES, most_boxes)


def _descend(
    pick: Callable[[wp.array, float], wp.array], box: np.ndarray, device: wp.Device, leaf_bytes: float, most_boxes: int
) -> wp.array:
    """Levels are skipped for as long as that leaves no more than `most_boxes` to test."""
    if abs(box).max() >= MAX_COORDINATE:
        raise TooLargeError(f"The result would reach over {MAX_COORDINATE:,} voxels; use a larger voxel size")
    low, high = (np.floor(box / 8 + np.array([[-0.2], [0.2]]))).astype(np.int32)
    side = 1 << int((high - low).max() // _FIRST_BOXES).bit_length()
    coords = upload(low + side * np.indices((high - low) // side + 1, np.int32).reshape(3, -1).T, wp.vec3i, device)
    picked, bits = upload(np.arange(len(coords)), wp.int32, device), 0
    while len(picked):
        while side >> bits > 1 and len(picked) << 3 * (bits + 1) <= most_boxes:
            bits += 1
        side >>= bits
        coords, centres = cut_boxes(coords, picked, bits, side)
        picked, bits = pick(centres, 4 * side * 3**0.5), 1  # Half the diagonal of a box of `side` leaves.
        require_bytes(len(picked) * min(side, 4) ** 2 * leaf_bytes, device)
        if side == 1:
            break
    return sorted_leaves(coords, picked)
