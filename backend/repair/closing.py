"""Choose the open parts that their own caps make solid, and what else lies solid between the faces."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.arrays import read_back, upload
from ...kernels.binning import make_triangles
from ...kernels.grid import signs_of
from ...kernels.mesh.measures import Moments, boxes_of
from ...kernels.raster import rasterize
from ...kernels.regions.refine import Filling
from ..clusters import clusters
from .holes import Holes
from .parts import Parts, turned
from .regions import BACK, EITHER, FRONT, LINING, LONE, OUTSIDE, Regions, Scene, decide_regions, spacing_for
from .rims import Rims

# A part's *opening* is the area of its caps over its own. Below each of these limits, it is:
_PINHOLES = 0.01  # Closed, whatever lies around it.
_TORN = 0.06  # No cup, although its inside has fronts.
_SHELL = 0.25  # Clear about which side is out.
_DEEP = 0.7  # Closed, if it is too small for the lattice to tell.

# Shares of a model's area.
_SCRAPS = 0.003  # Other parts that come to no more are no furniture, and cannot be hidden by mistake.
_MOST = 0.8
_NOTABLE = 0.1  # The user is told of a choice about openings this wide, in this much of the model.

_MOSTLY = 0.5
_TRUSTED = 0.9  # How far a part's faces must agree for their fronts to mean anything.
_NODES = 80_000  # For a whole model.
_FEWEST_NODES = 3000
_FEW = 8  # Links or nodes, which are too few to tell anything.
# A part is made solid by its own caps unless more than these shares of its area
_AIR_BEHIND = 0.1  # have air behind them,
_FRONTS_HIDDEN = 0.0075  # or are fronts, its own or others', that the caps would hide, though they could stay in view.


@dataclass
class Closing:
    """Which parts are solids once capped, and the `fillings` between the faces."""

    is_solid: np.ndarray
    fillings: list[Filling] = field(default_factory=list)
    was_decided: bool = False  # Whether it took regions to tell.
    closed_wide: bool = False  # Whether wide openings were closed.
    left_open: bool = False  # Whether much was left as sheets that could be closed.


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
    def is_deep(self) -> np.ndarray:
        return self.has_volume & (self.openings < _DEEP)

    @cached_property
    def is_alone(self) -> np.ndarray:
        """Mark a part that has only scraps and a few sheets beside it, as a scan has."""
        areas = self.sums.area
        return (areas @ self.is_deep - areas < _SCRAPS * areas.sum()) & (areas > _MOST * areas.sum())

    @cached_property
    def has_hem(self) -> np.ndarray:
        """Mark a part that is alone, and flares away from all its wide openings as cloth does."""
        return self._with_wide_hole(lambda rims: rims.is_hem) & ~self._with_wide_hole(lambda rims: ~rims.is_hem)

    @cached_property
    def is_torn(self) -> np.ndarray:
        """Mark a part that is alone, and heads across all its wide openings as a solid with holes does."""
        return self.is_alone & ~self._with_wide_hole(lambda rims: ~rims.heads_across)

    def _with_wide_hole(self, is_such: Callable[[Rims], np.ndarray]) -> np.ndarray:
        owners = self.holes.parts
        is_found = self.is_alone[owners] & (self.holes.sums.area > _NOTABLE * self.sums.area[owners])
        if is_found.any():
            is_found[is_found] = is_such(Rims.of(self.positions, self.faces, self.parts, self.holes, is_found))
        return np.bincount(owners[is_found], minlength=self.parts.count) > 0


def close_parts(model: Model, closes_all: bool) -> Closing:
    """With `closes_all`, every part that has a volume is closed, and only the rest of space is decided."""
    areas = model.sums.area
    is_sure = model.has_volume & ((model.openings < _PINHOLES) | closes_all)
    sides, is_deep = _read_sides(model, is_sure, closes_all)
    closing = Closing(is_sure | is_deep)
    unsure = areas * ~(model.has_volume & (model.openings < _PINHOLES))
    is_single = closes_all and is_sure[areas.argmax()] and areas.max() > (1 - _SCRAPS) * areas.sum()
    if unsure.sum() > _SCRAPS * areas.sum() and not is_single:
        boxes = boxes_of(model.positions, model.faces, model.parts.labels, len(areas))
        for members in clusters(boxes, np.flatnonzero(np.isfinite(boxes[0, :, 0]))):
            nodes = _NODES * np.sqrt(areas[members].sum() / areas.sum())
            box = np.array([boxes[0, members].min(axis=0), boxes[1, members].max(axis=0)])
            if nodes > _FEWEST_NODES and unsure[members].sum() > _FEW * (spacing := spacing_for(box, nodes)) ** 2:
                is_member = np.bincount(members, minlength=len(areas)) > 0
                _close_cluster(closing, model, is_member, is_sure, sides, box, spacing)
    if not closing.fillings:
        closing.left_open |= areas @ (model.has_volume & ~closing.is_solid) > _NOTABLE * areas.sum()
    if not closing.was_decided:
        closing.closed_wide = areas @ (closing.is_solid * model.openings) > _NOTABLE * areas.sum()
    return closing


def _read_sides(model: Model, is_sure: np.ndarray, closes_all: bool) -> tuple[np.ndarray, np.ndarray]:
    """Tell what the outer and the inner side of each part is, and whether it would be closed if it were alone."""
    areas, openings, labels = model.sums.area, model.openings, model.parts.labels
    is_two_sided = 2 * np.bincount(labels[model.votes == 0], minlength=len(areas)) > np.bincount(
        labels, minlength=len(areas)
    )
    faces_in = model.sums.agreement * model.turns < -_TRUSTED * areas
    is_deep, is_alone = model.is_deep, model.is_alone
    # With nothing in it, what faces in is taken to be inside out, and not a room.
    is_wide = model.holes.sums.area > _SHELL * areas[model.holes.parts]
    is_inverted = is_alone & (np.bincount(model.holes.parts[is_wide], minlength=len(areas)) == 0)
    is_shell = is_deep & np.select(
        [is_two_sided, faces_in], [is_alone & (openings < _TORN), is_inverted], openings < _SHELL
    )
    sides = np.where(faces_in[:, None], (BACK, FRONT), (FRONT, BACK)).astype(np.int8)
    sides[is_two_sided] = np.where(is_deep, OUTSIDE, EITHER)[is_two_sided, None]
    if is_alone.any():  # Scraps of a torn surface face any way.
        sides[areas < _SCRAPS * areas.sum()] = BACK
    sides[is_sure | is_shell] = OUTSIDE, BACK
    sides[is_alone & (sides[:, 1] == BACK), 0] = LONE
    sides[model.has_hem & (sides[:, 1] == BACK), 1] = LINING
    if closes_all:
        sides[~is_sure] = BACK
    return sides, is_shell | (is_deep & ~((faces_in | is_two_sided) & (openings > _TORN)))


def _close_cluster(
    closing: Closing,
    model: Model,
    is_member: np.ndarray,
    is_sure: np.ndarray,
    sides: np.ndarray,
    box: np.ndarray,
    spacing: float,
) -> None:
    holes, count = model.holes, model.parts.count
    own, own_caps = is_member[model.parts.labels], is_member[holes.parts][holes.cap_loops]
    labels, loops = model.parts.labels[own], holes.cap_loops[own_caps]
    cap_labels = holes.parts[loops]
    faces = turned(model.faces[own], model.parts.signs[own] * model.turns[labels] < 0)
    caps = turned(holes.caps[own_caps], model.turns[cap_labels] < 0)
    scene = Scene(model.positions, faces, labels, sides, caps, box)
    regions = decide_regions(scene, spacing)

    hits = regions.faces
    is_inner = hits.is_back & (hits.nearness >= regions.caps.nearest[hits.links])
    owners = labels[hits.faces[is_inner]]
    behind = np.bincount(owners, minlength=count)
    air = np.bincount(owners, ~regions.beside(hits.links[is_inner])[0], count)
    at_start, at_end = regions.beside(regions.caps.links)
    meets_face = hits.nearest[regions.caps.links] > 0
    is_in_air = ~np.where(regions.caps.is_back | meets_face, at_start, at_end)
    hidden = np.bincount(cap_labels[regions.caps.faces], regions.hidden * is_in_air, count) * spacing**2
    is_told = ~is_sure & model.is_deep & (behind >= _FEW)
    closing.is_solid[is_told] = (air <= np.where(model.is_torn, _MOSTLY, _AIR_BEHIND) * behind)[is_told]
    closing.is_solid &= is_sure | (hidden <= _FRONTS_HIDDEN * model.sums.area + spacing**2)
    closing.was_decided = True

    walls = np.count_nonzero(regions.beside(hits.links)[0])
    closing.closed_wide |= _new_surface(regions) > _NOTABLE * max(walls, _NOTABLE * len(hits.links))
    closed = np.concatenate([faces[closing.is_solid[labels]], caps[closing.is_solid[cap_labels]]])
    if _solid_beyond(regions, model.positions.clip(*box), closed) < _FEW:
        return
    in_air = ~np.logical_or(*regions.beside(hits.links))
    closing.left_open |= (in_air & (model.has_volume & ~closing.is_solid)[labels[hits.faces]]).mean() > _NOTABLE
    # A cap along which the cut runs bounds the filling exactly, and one too small to tell keeps out dimples.
    crossed = np.bincount(loops[regions.caps.faces], minlength=len(holes.parts))
    cut = np.bincount(loops[regions.caps.faces], (at_start != at_end) & ~meets_face, len(crossed))
    is_barrier = np.where(crossed < _FEW, model.openings[holes.parts] < _DEEP, 2 * cut > crossed)
    is_barrier |= closing.is_solid[holes.parts]
    fronts = sides[labels] != BACK
    barriers = faces[fronts[:, 0] | ~fronts[:, 1]], faces[fronts[:, 1], ::-1], caps[is_barrier[loops]]
    closing.fillings.append(Filling(np.concatenate(barriers), regions.origin, spacing, regions.is_solid, hits.nearest))


def _new_surface(regions: Regions) -> int:
    """Count the links from solid to air that meet no face."""
    changes = sum(np.count_nonzero(np.diff(regions.is_solid, axis=axis)) for axis in range(3))
    return changes - int(np.count_nonzero(np.greater(*regions.beside(regions.faces.links))))


def _solid_beyond(regions: Regions, positions: np.ndarray, closed: np.ndarray) -> int:
    """Count the solid nodes that `closed` faces do not enclose."""
    nodes = np.argwhere(regions.is_solid)
    if len(closed) == 0 or len(nodes) == 0:
        return len(nodes)
    triangles = make_triangles((positions - regions.origin) / regions.spacing, closed, wp.get_device("cpu"))
    grid = rasterize(triangles, len(closed), False)[0][0]
    return int(np.count_nonzero(~read_back(signs_of(grid, upload(nodes, wp.vec3i)))))
