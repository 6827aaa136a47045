"""Limit a tool to where a mask's weights are above zero."""

from collections.abc import Callable

import numpy as np
import warp as wp

from ...kernels.arrays import read_back, upload
from ...kernels.band import new_values
from ...kernels.nearest import measure_points
from ...kernels.point_tree import PointTree
from ...kernels.surface import restore
from ..body import Body

Mask = Callable[[wp.array], np.ndarray]  # From points on a surface to weights between 0 and 1.


class Weighted:
    """A body with a weight at each crossing. A sample takes the weight of the crossing nearest to it."""

    def __init__(self, body: Body, mask: Mask) -> None:
        self.body = body
        self.weights = mask(body.tree.points)

    def measure(
        self, tree: PointTree, cells: wp.array, masks: wp.array | None, width: float
    ) -> tuple[wp.array, wp.array]:
        """Give `measure_points` of the body's crossings or of some of them, and the samples' weights."""
        weights = upload(self.weights, wp.float32, cells.device)
        carried = new_values(len(cells), 0, cells.device)
        return measure_points(tree, cells, masks, width, weights=weights, carried=carried), carried

    def restored_in(self, changed: Body) -> Body:
        """Put the crossings that have no weight back exactly where they were, in a body that is still new."""
        shares = np.where(self.weights > 0, -1, read_back(self.body.surface[1].shares))
        restore(changed.surface, self.body.surface, upload(shares, wp.float32, changed.device))
        return changed
