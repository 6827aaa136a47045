"""What a step asks of whoever runs it: its lengths in voxels, and what its settings refer to."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import warp as wp

from ...kernels.spatial.fixed_point import MAX_COORDINATE
from ..geometry.lattice import Lattice, padded
from ..isosurface.isosurface import Isosurface
from ..recipe.lengths import Length, Scale
from ..recipe.operands import Masks, Places, Solids
from ..recipe.steps import Step
from ..runtime.arguments import as_number
from ..runtime.budget import require_fit
from ..runtime.memory_model import BAND_BYTES, Estimate
from ..tools.masks import Mask

_MARGIN = 4  # Voxels of an operand that are made beyond a step's reach, so that its cut ends have no effect.
_ROUNDING = 1e-6  # The share by which a length may fall short of its minimum.


@dataclass(frozen=True)
class StepEvaluator(ABC):
    """A job looks operands up by name, and a `LevelSet` is handed them. A region is a box in voxels, or None."""

    scale: Scale
    lattice: Lattice
    device: wp.Device
    down: np.ndarray

    @property
    @abstractmethod
    def miters(self) -> bool:
        """Whether a clearance keeps the operand's edges sharp, which it does on the way to a sharp mesh."""

    @property
    def coarsening(self) -> float:
        """How many times larger a preview's voxels are than the recipe's."""
        return self.lattice.voxel_size / self.scale.voxel_size

    @property
    def is_frame(self) -> bool:
        """Whether this is a frame of an animation, in which an operand may vanish or pass the solid by."""
        return False

    def voxels(self, length: Length, name: str = "a length", minimum: float = -math.inf) -> float:
        """Return a length in voxels, and refuse it by `name` if that is under `minimum`."""
        size = self.lattice.voxel_size
        voxels = as_number(length.resolve(self.scale), name, minimum * size * (1 - _ROUNDING)) / size
        return min(max(voxels, -2 * MAX_COORDINATE), 2 * MAX_COORDINATE)

    def at_least(self, length: Length, name: str, least: float, previewed: float) -> float:
        """Return a length of at least `least` voxels. A preview's lattice may be too coarse, and takes `previewed`."""
        if self.coarsening > 1 and length.value:
            return max(self.voxels(length), previewed)
        return self.voxels(length, name, least)

    def growth(self, length: Length) -> float:
        """Return a length in voxels, unless a solid that grows by it could not fit."""
        radius = max(length.resolve(self.scale) / self.lattice.voxel_size, 0)
        ball = Estimate(self.lattice.voxel_size, 6 * math.pi * radius * radius, 2 * BAND_BYTES, extent=radius)
        require_fit(ball, self.device)
        return self.voxels(length)

    def region(self, step: Step, surface: Isosurface) -> np.ndarray | None:
        """Return the region in which a step on `surface` reads its operands and its mask."""
        reach = step.reach(self.voxels)
        return padded(surface.bounds, reach + _MARGIN) if math.isfinite(reach) else None

    def turned(self, vector: np.ndarray) -> np.ndarray:
        """Return a direction of the scene along the lattice's axes."""
        return vector

    @abstractmethod
    def operands(self, solids: Solids, region: np.ndarray | None, *, as_one: bool) -> list[Isosurface]:
        """Return each operand, right at least within `region`. Those that count only `as_one` union may be merged."""

    @abstractmethod
    def mask(self, masks: Masks, region: np.ndarray | None) -> Mask | None:
        """Return the largest weight of all `masks`, or None if there are none."""

    @abstractmethod
    def places(self, places: Places) -> tuple[np.ndarray, bool]:
        """Return the points among `places`, in voxels, and whether "lowest" is among them."""
