"""What each part says by itself about being a solid or a sheet: how open it is, and what its two sides were made for.

A part's *opening* is the area of its caps over the area of its faces: 1/5 for a cube without its lid, 1/2 for half a
ball, and 1 for a flat sheet.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...kernels.mesh.connectivity import OPEN
from .model import Model
from .partition import BACK, FRONT, LONE_FRONT, SHEET_BACK, TRUSTED_FRONT, TWO_SIDED
from .rims import RimFinder, Rims

# Limits on the opening. Below each, a part is:
_PINHOLES = 0.01  # Closed, whatever lies around it.
_TORN = 0.06  # No cup, although its inner side has fronts.
WIDE = 0.1  # Not worth telling the user about. For a single hole: not worth reading its rim.
_CLEAR_OUTSIDE = 0.25  # Clear about which side is out.
_ROOFLESS = 0.4  # No empty room or bowl, although it faces in. This limit is for each hole.
_DEEP = 0.7  # Closed, if it is too small for the partition to tell.
_OPEN_BOX = 0.85  # A box without some sides.
_RING = 2.1  # A tube, and no mere band.

# Shares of an area.
SCRAPS = 0.003  # What comes to no more is no furniture, and not worth deciding about.
_LARGE = 0.05  # Of the model's: only a larger part can be alone.
_FEW_SHEETS = 0.25  # Of a part's: with more near it, it is not alone.
_FACING_IN = 0.9  # Of a part's: by this much its inward faces must exceed the others, for its fronts to be inside.

_NEAR = 0.1  # Of the longest side of a part's box: the margin within which others are near it.
_STRAIGHT_ACROSS = 0.7  # The heading, a cosine, that tells a hole in a two-sided surface from the mouth of a jar.


@dataclass(frozen=True)
class Traits:
    """The properties have an entry for each part of the model, unless they say otherwise."""

    model: Model
    rims: RimFinder

    @cached_property
    def openings(self) -> np.ndarray:
        return self._sum_over_holes(self.model.holes.sums.area) / self.model.sums.area.clip(1e-300)

    @cached_property
    def is_watertight(self) -> np.ndarray:
        """Whether it has no open edge. It may still end at junctions: edges with more than two faces."""
        parts = self.model.parts
        return np.bincount(parts.labels[self.model.holes.half_edges[self._is_open] // 3], minlength=parts.count) == 0

    @cached_property
    def can_close(self) -> np.ndarray:
        """Whether caps could make it solid. A loop of junctions is no hole, and may go around a bore."""
        holes = self.model.holes
        on_rim = holes.edge_loops >= 0
        is_junction = np.bincount(holes.edge_loops[on_rim], self._is_open[on_rim], len(holes.parts)) == 0
        spanned = self._sum_over_holes(holes.sums.area * is_junction)
        return self.model.has_volume & (spanned < _PINHOLES * self.model.sums.area)

    @cached_property
    def is_tight(self) -> np.ndarray:
        """Whether it is solid whatever lies around it."""
        return self.can_close & (self.openings < _PINHOLES)

    @cached_property
    def is_deep(self) -> np.ndarray:
        """Whether it encloses much more than a sheet does."""
        return self.can_close & (self.openings < _DEEP)

    @cached_property
    def is_alone(self) -> np.ndarray:
        """Whether it is large, and has only scraps and a few sheets near it, as a scan has."""
        return self._alone_and_scraps[0]

    @cached_property
    def is_whole(self) -> np.ndarray:
        """Whether it is alone, and ends as a solid does that was cut off, left without some sides, or torn."""
        is_cut = (self.openings < _RING) & self._all_wide(lambda rims: ~rims.flares & rims.is_flat)
        lacks_sides = (self.openings < _OPEN_BOX) & self._all_wide(lambda rims: rims.is_outline & ~rims.is_hem)
        is_torn = self.is_deep & self._all_wide(lambda rims: rims.heads_across)
        return self.is_alone & (is_cut | lacks_sides | is_torn) & (self._has_clear_outside | ~self._is_vessel)

    @cached_property
    def looks_solid(self) -> np.ndarray:
        """Whether to close it where there is no other evidence."""
        return self._has_clear_outside | (self.is_deep & ~self._is_vessel)

    def side_kinds(self, is_sure: np.ndarray) -> np.ndarray:
        """Return (parts, 2): the kinds of the outer and the inner side. `is_sure` marks parts that will be closed."""
        kinds = np.where(self._faces_in[:, None], (BACK, FRONT), (FRONT, BACK)).astype(np.int8)
        kinds[self._is_two_sided] = TWO_SIDED
        kinds[(kinds != BACK) & (self.is_watertight | (self.is_deep & self._is_vessel))[:, None]] = TRUSTED_FRONT
        kinds[self._alone_and_scraps[1]] = BACK  # The scraps of a torn surface face any way.
        kinds[is_sure | self._has_clear_outside] = TRUSTED_FRONT, BACK
        kinds[is_sure & self._faces_in, 0] = SHEET_BACK  # It may be a cavity, which a hole in the outer skin shows.
        is_lone_skin = self.is_alone & (kinds[:, 1] == BACK)
        kinds[is_lone_skin, 0] = LONE_FRONT
        has_wide = self._owns(self._is_wide)
        has_hem = has_wide & self._all_wide(lambda rims: rims.is_hem)
        is_shallow = has_wide & ~self.is_deep & ~self.is_whole & self._all_wide(lambda rims: ~rims.heads_across)
        kinds[is_lone_skin & (has_hem | is_shallow) & ~is_sure, 1] = SHEET_BACK
        return kinds

    @cached_property
    def _is_open(self) -> np.ndarray:
        """For each half-edge of the holes: whether it is open. The others lie at junctions."""
        return self.model.excerpt.twins[self.model.holes.half_edges] == OPEN

    @cached_property
    def _alone_and_scraps(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the parts that are alone, and of the scraps near them."""
        areas = self.model.sums.area
        lows, highs = self.model.boxes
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
        """Whether most of its faces were given both ways."""
        return 2 * self.model.sums.unwound_faces > self.model.sums.faces

    @cached_property
    def _faces_in(self) -> np.ndarray:
        return self.model.outward_area < -_FACING_IN * self.model.sums.area

    @cached_property
    def _is_vessel(self) -> np.ndarray:
        """Whether its inner side was made to be seen, as that of a cup or a room."""
        return (self._faces_in & (self.openings > _TORN)) | (self._is_two_sided & ~self.is_tight)

    @cached_property
    def _has_clear_outside(self) -> np.ndarray:
        """Whether it is the skin of a solid. With nothing in it, what faces in is inside out, and not a room."""
        is_inverted = self.is_alone & ~self._owns(self._is_over(_ROOFLESS))
        is_holed = self.is_alone & self._is_two_sided & (self.openings < _TORN)
        if (is_mouth := is_holed[self.model.holes.parts] & self._is_over(_PINHOLES)).any():
            is_holed &= ~self._owns(np.flatnonzero(is_mouth)[self.rims.of(is_mouth).headings < _STRAIGHT_ACROSS])
        cases = [self._is_two_sided, self._faces_in]
        return self.is_deep & np.select(cases, [is_holed, is_inverted], self.openings < _CLEAR_OUTSIDE)

    @cached_property
    def _is_wide(self) -> np.ndarray:
        """For each loop: whether it is a wide hole of a part that is alone."""
        return self.is_alone[self.model.holes.parts] & self._is_over(WIDE)

    def _all_wide(self, is_such: Callable[[Rims], np.ndarray]) -> np.ndarray:
        """Return whether `is_such` holds for all of a part's wide holes. It does for a part without any."""
        loops = np.flatnonzero(self._is_wide)
        return ~self._owns(loops[~is_such(self.rims.of(self._is_wide))] if len(loops) else loops)

    def _is_over(self, opening: float) -> np.ndarray:
        """Return for each loop whether it alone gives its part more than that opening."""
        return self.model.holes.sums.area > opening * self.model.sums.area[self.model.holes.parts]

    def _owns(self, loops: np.ndarray) -> np.ndarray:
        """Return whether each part has any of `loops`, which are numbers or a mask."""
        return np.bincount(self.model.holes.parts[loops], minlength=self.model.parts.count) > 0

    def _sum_over_holes(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.model.holes.parts, values, self.model.parts.count)
