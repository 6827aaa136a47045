"""Limit a tool to where a mask's weights are above zero."""

from collections.abc import Callable

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.distance.points import measure_points
from ...kernels.grid.band import new_values
from ...kernels.grid.crossings import restore
from ...kernels.spatial.point_bvh import PointBvh
from ..isosurface.isosurface import Isosurface

Mask = Callable[[wp.array], np.ndarray]  # From points on a surface to weights between 0 and 1.


class MaskedSurface:
    """An isosurface with a weight at each crossing. A sample takes the weight of the crossing nearest to it."""

    def __init__(self, surface: Isosurface, mask: Mask) -> None:
        self.surface = surface
        self.weights = mask(surface.bvh.points)

    def measure(
        self, bvh: PointBvh, coords: wp.array, masks: wp.array | None, width: float
    ) -> tuple[wp.array, wp.array]:
        """Return the distances and the weights of the samples in the leaves at `coords`.

        `bvh` holds the surface's crossings, or a subset. The other arguments are those of `measure_points`.
        """
        weights = upload(self.weights, wp.float32, coords.device)
        carried = new_values(len(coords), 0, coords.device)
        return measure_points(bvh, coords, masks, width, weights=weights, carried=carried), carried

    def restored_in(self, changed: Isosurface) -> Isosurface:
        """Return `changed` with the crossings of weight zero put back. It is edited in place, so it must be new."""
        fractions = np.where(self.weights > 0, -1, read_back(self.surface.crossings.fractions))
        restore(changed.crossings, self.surface.crossings, upload(fractions, wp.float32, changed.device))
        return changed
