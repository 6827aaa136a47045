"""Limit a tool to where a mask's weights are above zero."""

from collections.abc import Callable
from functools import cached_property
from itertools import permutations

import numpy as np
import warp as wp

from ...kernels.core.arrays import prefetch, read_back, read_back_all, upload
from ...kernels.distance.points import measure_points
from ...kernels.distance.provenance import match_crossings
from ...kernels.grid.band import new_values
from ...kernels.grid.crossings import carry_over, restore
from ...kernels.grid.grid import DIFFERENCE, Grid, combined_signs
from ...kernels.grid.topology import trimmed
from ...kernels.spatial.boxes import make_box_set
from ...kernels.spatial.point_bvh import PointBvh
from ...kernels.voxelize.specks import flipped_specks, remove_specks
from ..isosurface.derived import derive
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

    @cached_property
    def _specks(self) -> tuple[Grid, wp.array]:
        return flipped_specks(self.surface.grid)

    def prepare_restoring(self) -> None:
        """Let what `restored_in` needs come with the next read-back."""
        prefetch(self._specks[1])
        prefetch(self.surface.crossings.fractions)

    def restored_in(self, changed: Isosurface) -> Isosurface:
        """Return `changed` with the crossings of weight zero put back. It is edited in place, so it must be new."""
        cleaned, found = self._specks
        has_specks, fractions = read_back_all(found, self.surface.crossings.fractions)
        changed = self._with_specks(changed, cleaned) if has_specks[0] else changed
        fractions = np.where(self.weights > 0, -1, fractions)
        restore(changed.crossings, self.surface.crossings, upload(fractions, wp.float32, changed.device))
        return changed

    def _with_specks(self, changed: Isosurface, cleaned: Grid) -> Isosurface:
        """Return `changed` with the specks of weight zero, which tools sweep up along with those that they make."""
        old, device = self.surface, self.surface.device
        is_on_speck = read_back(match_crossings(old.crossings, [carry_over(cleaned, old.crossings)])) < 0
        if len(weighted := read_back(old.bvh.points)[is_on_speck & (self.weights > 0)]):
            cleaned = remove_specks(old.grid, spared=make_box_set(upload(np.floor(weighted), wp.vec3i, device), 1, 0))
        crumbs, bubbles = (combined_signs(*pair, operation=DIFFERENCE) for pair in permutations((old.grid, cleaned)))
        signs = trimmed(combined_signs(combined_signs(changed.grid, crumbs), bubbles, operation=DIFFERENCE))
        crossings = carry_over(signs, old.crossings)
        restore(crossings, changed.crossings, changed.crossings.fractions)
        return derive(crossings, changed, old)
