"""What each part of a model says by itself: how open it is, and what its two sides were made to be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...kernels.mesh.measures import Moments, boxes_of
from .holes import Holes
from .parts import Parts
from .regions import BACK, EITHER, FRONT, LINING, LONE, OUTSIDE
from .rims import Rims

# A part's *opening* is the area of its caps over its own. Below each of these limits, it is:
_PINHOLES = 0.01  # Closed, whatever lies around it.
_TORN = 0.06  # No cup, although its inside has fronts.
WIDE = 0.1  # Not worth telling the user about.
_SHELL = 0.25  # Clear about which side is out.
_ROOFLESS = 0.4  # No empty room or bowl, although it faces in. This limit is for each hole.
_DEEP = 0.7  # Closed, if it is too small for the lattice to tell.
_OPEN_BOX = 0.85  # A box without some walls.
_RING = 2.1  # A tube, and no mere band.

# Shares of the area.
SCRAPS = 0.003  # What comes to no more is no furniture, and not worth deciding about.
_LARGE = 0.05
_FEW_SHEETS = 0.25

_NEAR = 0.1  # As a share of a part's size.
_STRAIGHT_ACROSS = 0.7  # The heading that tells a hole in a two-sided surface from the mouth of a jar.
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
    is_open: np.ndarray  # For each of the holes' sides. The others lie at junctions.
    turns: np.ndarray  # For each part, the sign that makes its volume positive.
    has_volume: np.ndarray

    @cached_property
    def openings(self) -> np.ndarray:
        return np.bincount(self.holes.parts, self.holes.sums.area, self.parts.count) / self.sums.area.clip(1e-300)

    @cached_property
    def is_watertight(self) -> np.ndarray:
        """Mark the parts without an open edge. They may still end at junctions with others."""
        return np.bincount(self.parts.labels[self.holes.sides[self.is_open] // 3], minlength=self.parts.count) == 0

    @cached_property
    def can_close(self) -> np.ndarray:
        """Mark the parts that caps could make solid. A loop of junctions is no hole, and may go around a bore."""
        holes, on_rim = self.holes, self.holes.side_loops >= 0
        is_junction = np.bincount(holes.side_loops[on_rim], self.is_open[on_rim], len(holes.parts)) == 0
        spanned = np.bincount(holes.parts, holes.sums.area * is_junction, self.parts.count)
        return self.has_volume & (spanned < _PINHOLES * self.sums.area)

    @cached_property
    def is_tight(self) -> np.ndarray:
        return self.can_close & (self.openings < _PINHOLES)

    @cached_property
    def is_deep(self) -> np.ndarray:
        return self.can_close & (self.openings < _DEEP)

    @cached_property
    def boxes(self) -> np.ndarray:
        return boxes_of(self.positions, self.faces, self.parts.labels, self.parts.count)

    @cached_property
    def is_alone(self) -> np.ndarray:
        """Mark the large parts that have only scraps and a few sheets near them, as a scan has."""
        return self._company[0]

    @cached_property
    def is_whole(self) -> np.ndarray:
        """Mark the parts that are alone, and end as a solid does that was torn, cut off or left without walls."""
        is_cut = (self.openings < _RING) & self._all_wide(lambda rims: ~rims.flares & rims.is_flat)
        lacks_walls = (self.openings < _OPEN_BOX) & self._all_wide(lambda rims: rims.is_outline & ~rims.is_hem)
        is_torn = self.is_deep & self._all_wide(lambda rims: rims.heads_across)
        return self.is_alone & (is_cut | lacks_walls | is_torn) & (self._is_shell | ~self._is_vessel)

    @cached_property
    def looks_solid(self) -> np.ndarray:
        """Mark the parts to close where there is no other evidence."""
        return self._is_shell | (self.is_deep & ~self._is_vessel)

    def sides(self, is_sure: np.ndarray) -> np.ndarray:
        """Tell what the outer and the inner side of each part is, given those that are sure to be closed."""
        sides = np.where(self._faces_in[:, None], (BACK, FRONT), (FRONT, BACK)).astype(np.int8)
        sides[self._is_two_sided] = EITHER
        sides[(sides != BACK) & (self.is_watertight | (self.is_deep & self._is_vessel))[:, None]] = OUTSIDE
        sides[self._company[1]] = BACK  # The scraps of a torn surface face any way.
        sides[is_sure | self._is_shell] = OUTSIDE, BACK
        sides[is_sure & self._faces_in, 0] = LINING  # It may be a cavity, which a hole in the outer skin shows.
        is_plain = self.is_alone & (sides[:, 1] == BACK)
        sides[is_plain, 0] = LONE
        has_wide = self._owns(self._wide_rims[0])
        has_hem = has_wide & self._all_wide(lambda rims: rims.is_hem)
        is_shallow = has_wide & ~self.is_deep & ~self.is_whole & self._all_wide(lambda rims: ~rims.heads_across)
        sides[is_plain & (has_hem | is_shallow) & ~is_sure, 1] = LINING
        return sides

    @cached_property
    def _company(self) -> tuple[np.ndarray, np.ndarray]:
        """Mark the parts that are alone, and the scraps near them."""
        areas, (lows, highs) = self.sums.area, self.boxes
        is_alone, is_scrap = np.zeros((2, len(areas)), bool)
        for part in np.flatnonzero(self.can_close & (areas > _LARGE * areas.sum())):
            margin = _NEAR * (highs[part] - lows[part]).max()
            is_near = ((lows < highs[part] + margin) & (highs > lows[part] - margin)).all(axis=1)
            is_near[part] = False
            if areas @ (is_near & self.is_deep) < SCRAPS * areas[part] and areas @ is_near < _FEW_SHEETS * areas[part]:
                is_alone[part] = True
                is_scrap |= is_near & (areas < SCRAPS * areas[part])
        return is_alone, is_scrap

    @cached_property
    def _is_two_sided(self) -> np.ndarray:
        return np.bincount(self.parts.labels, np.where(self.votes, -1, 1), self.parts.count) > 0

    @cached_property
    def _faces_in(self) -> np.ndarray:
        return self.sums.agreement * self.turns < -_TRUSTED * self.sums.area

    @cached_property
    def _is_vessel(self) -> np.ndarray:
        """Mark the parts whose inner side was made to be seen, as that of a cup or a room."""
        return (self._faces_in & (self.openings > _TORN)) | (self._is_two_sided & ~self.is_tight)

    @cached_property
    def _is_shell(self) -> np.ndarray:
        """With nothing in it, what faces in is taken to be inside out, and not a room."""
        is_inverted = ~self._owns(self._is_over(_ROOFLESS))
        is_holed = self.is_alone & self._is_two_sided & (self.openings < _TORN)
        if (is_mouth := is_holed[self.holes.parts] & self._is_over(_PINHOLES)).any():
            rims = Rims.of(self.positions, self.faces, self.parts, self.holes, is_mouth)
            is_holed &= ~self._owns(np.flatnonzero(is_mouth)[rims.headings < _STRAIGHT_ACROSS])
        kinds = [self._is_two_sided, self._faces_in]
        return self.is_deep & np.select(kinds, [is_holed, self.is_alone & is_inverted], self.openings < _SHELL)

    @cached_property
    def _wide_rims(self) -> tuple[np.ndarray, Rims | None]:
        is_wide = self.is_alone[self.holes.parts] & self._is_over(WIDE)
        rims = Rims.of(self.positions, self.faces, self.parts, self.holes, is_wide) if is_wide.any() else None
        return np.flatnonzero(is_wide), rims

    def _all_wide(self, is_such: Callable[[Rims], np.ndarray]) -> np.ndarray:
        """Tell for the parts that are alone whether all their wide holes are such."""
        loops, rims = self._wide_rims
        return ~self._owns(loops[~is_such(rims)] if rims else loops)

    def _is_over(self, share: float) -> np.ndarray:
        return self.holes.sums.area > share * self.sums.area[self.holes.parts]

    def _owns(self, loops: np.ndarray) -> np.ndarray:
        return np.bincount(self.holes.parts[loops], minlength=self.parts.count) > 0
