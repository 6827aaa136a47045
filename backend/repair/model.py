"""What each part of a model says by itself: how open it is, and what its two sides were made to be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...kernels.mesh.measures import Moments
from .holes import Holes
from .parts import Parts
from .regions import BACK, EITHER, FRONT, LINING, LONE, OUTSIDE
from .rims import Rims

# A part's *opening* is the area of its caps over its own. Below each of these limits, it is:
_PINHOLES = 0.01  # Closed, whatever lies around it.
_TORN = 0.06  # No cup, although its inside has fronts.
WIDE = 0.1  # Not worth telling the user about.
_SHELL = 0.25  # Clear about which side is out.
_DEEP = 0.7  # Closed, if it is too small for the lattice to tell.

# Shares of a model's area.
SCRAPS = 0.003  # What comes to no more is no furniture, and not worth deciding about.
_ALONE = 0.8  # What a part must have to be alone.

_TRUSTED = 0.9  # How far a part's faces must agree for their fronts to mean anything.


@dataclass(frozen=True)
class Model:
    """Faces in parts, with their caps. `votes` is the way that each face was given to wind, or zero for both."""

    positions: np.ndarray
    faces: np.ndarray
    votes: np.ndarray
    parts: Parts
    sums: Moments
    holes: Holes
    turns: np.ndarray  # For each part, the sign that makes its volume positive.
    has_volume: np.ndarray

    @cached_property
    def openings(self) -> np.ndarray:
        return np.bincount(self.holes.parts, self.holes.sums.area, self.parts.count) / self.sums.area.clip(1e-300)

    @cached_property
    def is_tight(self) -> np.ndarray:
        return self.has_volume & (self.openings < _PINHOLES)

    @cached_property
    def is_deep(self) -> np.ndarray:
        return self.has_volume & (self.openings < _DEEP)

    @cached_property
    def is_alone(self) -> np.ndarray:
        """Mark a part that has only scraps and a few sheets beside it, as a scan has."""
        areas = self.sums.area
        return (areas @ self.is_deep - areas < SCRAPS * areas.sum()) & (areas > _ALONE * areas.sum())

    @cached_property
    def is_torn(self) -> np.ndarray:
        """Mark a part that is alone, and heads across all its wide holes as a solid with holes does."""
        return self.is_alone & ~self._has_wide_hole(lambda rims: ~rims.heads_across)

    @cached_property
    def looks_solid(self) -> np.ndarray:
        """Mark the parts to close where there is no other evidence."""
        is_vessel = (self._faces_in | self._is_two_sided) & (self.openings > _TORN)
        return self._is_shell | (self.is_deep & ~is_vessel)

    def sides(self, is_sure: np.ndarray) -> np.ndarray:
        """Tell what the outer and the inner side of each part is, given those that are sure to be closed."""
        sides = np.where(self._faces_in[:, None], (BACK, FRONT), (FRONT, BACK)).astype(np.int8)
        sides[self._is_two_sided] = np.where(self.is_deep, OUTSIDE, EITHER)[self._is_two_sided, None]
        if self.is_alone.any():  # Scraps of a torn surface face any way.
            sides[self.sums.area < SCRAPS * self.sums.area.sum()] = BACK
        sides[is_sure | self._is_shell] = OUTSIDE, BACK
        is_plain = self.is_alone & (sides[:, 1] == BACK)
        sides[is_plain, 0] = LONE
        has_hem = self._has_wide_hole(lambda rims: rims.is_hem) & ~self._has_wide_hole(lambda rims: ~rims.is_hem)
        sides[is_plain & has_hem & ~is_sure, 1] = LINING
        return sides

    @cached_property
    def _is_two_sided(self) -> np.ndarray:
        return np.bincount(self.parts.labels, np.where(self.votes, -1, 1), self.parts.count) > 0

    @cached_property
    def _faces_in(self) -> np.ndarray:
        return self.sums.agreement * self.turns < -_TRUSTED * self.sums.area

    @cached_property
    def _is_shell(self) -> np.ndarray:
        """With nothing in it, what faces in is taken to be inside out, and not a room."""
        owners = self.holes.parts
        is_ajar = self._owns(self.holes.sums.area > _SHELL * self.sums.area[owners])
        kinds, limits = [self._is_two_sided, self._faces_in], [self.openings < _TORN, ~is_ajar]
        return self.is_deep & np.select(kinds, self.is_alone & limits, self.openings < _SHELL)

    @cached_property
    def _wide_rims(self) -> tuple[np.ndarray, Rims | None]:
        """Give the wide holes of a part that is alone, and their rims."""
        owners = self.holes.parts
        is_wide = self.is_alone[owners] & (self.holes.sums.area > WIDE * self.sums.area[owners])
        rims = Rims.of(self.positions, self.faces, self.parts, self.holes, is_wide) if is_wide.any() else None
        return np.flatnonzero(is_wide), rims

    def _has_wide_hole(self, is_such: Callable[[Rims], np.ndarray]) -> np.ndarray:
        loops, rims = self._wide_rims
        return self._owns(loops[is_such(rims)] if rims else loops)

    def _owns(self, loops: np.ndarray) -> np.ndarray:
        return np.bincount(self.holes.parts[loops], minlength=self.parts.count) > 0
