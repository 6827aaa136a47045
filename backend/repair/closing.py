"""Choose the open parts that their own caps make solid, and what else lies solid between the faces."""

from dataclasses import dataclass, field

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.grid import signs_of
from ...kernels.spatial.fixed_point import make_triangles
from ...kernels.voxelize.regions.refine import Filling
from ...kernels.voxelize.scan_convert import rasterize
from ..geometry.clusters import clusters
from .model import SCRAPS, WIDE, Model
from .parts import turned
from .regions import ANY, BACK, Cluster, Regions, decide_regions, spacing_for

_NODES = 80_000  # For a whole model.
_NODES_TO_CHECK = 15_000  # For one whose parts all look solid,
_SLIGHT = 0.05  # and whose caps come to less than this share of its area.
_FEWEST_NODES = 3000
_FEW = 8  # Links or nodes, which are too few to tell anything.
_CREVICES = 0.01  # The share of the solid that is not worth a filling, if it lies between closed parts.
_MUCH = 0.1  # The share of a model that a choice must be about for the user to be told of it.
# A part is made solid by its own caps unless more than these shares of its area
_AIR_BEHIND = 0.1  # have air behind them,
_FRONTS_HIDDEN = 0.0075  # or are fronts, its own or others', that the caps would hide, though they could stay in view.
_OWN_FRONTS_HIDDEN = 0.02  # For a part that is alone, since a hole through a thin wall shows its own.


@dataclass
class Closing:
    """Which parts are solids once capped, and the `fillings` between the faces."""

    is_solid: np.ndarray
    fillings: list[Filling] = field(default_factory=list)
    closed_wide: bool = False  # Whether wide openings were closed.
    left_open: bool = False  # Whether much was left as sheets that could be closed.


def close_parts(model: Model, surfaces: str) -> Closing:
    """Under "solid", every part that can be is closed first. Under "sheet", only watertight parts take part."""
    areas = model.sums.area
    takes_part = model.is_watertight | (surfaces != "sheet")
    is_sure = takes_part & (model.can_close if surfaces == "solid" else model.is_tight)
    closing = Closing(is_sure | (takes_part & model.looks_solid))
    is_settled = ~takes_part | model.is_tight | (is_sure & (areas > (1 - SCRAPS) * areas.sum()))
    if areas @ ~is_settled > SCRAPS * areas.sum():
        sides, boxes = model.sides(is_sure), model.boxes
        if surfaces == "solid":
            sides[~is_sure & ~model.is_watertight] = ANY
        is_plain = areas @ ~closing.is_solid < SCRAPS * areas.sum() and areas @ model.openings < _SLIGHT * areas.sum()
        budget = _NODES_TO_CHECK if is_plain else _NODES
        for members in clusters(boxes, np.flatnonzero(takes_part & np.isfinite(boxes[0, :, 0]))):
            if (nodes := budget * np.sqrt(areas[members].sum() / areas.sum())) < _FEWEST_NODES:
                continue
            box = np.array([boxes[0, members].min(axis=0), boxes[1, members].max(axis=0)])
            if areas[members] @ ~is_settled[members] > _FEW * (spacing := spacing_for(box, nodes)) ** 2:
                cluster = _cluster_of(model, members, sides, box)
                _follow(decide_regions(cluster, spacing), cluster, model, is_sure, closing)
    if not closing.fillings:
        closing.left_open |= areas @ (model.has_volume & ~closing.is_solid) > _MUCH * areas.sum()
    closing.closed_wide |= areas @ (closing.is_solid * model.openings) > WIDE * areas.sum() and not closing.fillings
    return closing


def _cluster_of(model: Model, members: np.ndarray, sides: np.ndarray, box: np.ndarray) -> Cluster:
    """Gather some parts, each turned so that its volume is positive."""
    holes, is_member = model.holes, np.bincount(members, minlength=model.parts.count) > 0
    own, own_caps = is_member[model.parts.labels], is_member[holes.parts][holes.cap_loops]
    parts, loops = model.parts.labels[own], holes.cap_loops[own_caps]
    faces = turned(model.faces[own], model.parts.signs[own] * model.turns[parts] < 0)
    caps = turned(holes.caps[own_caps], model.turns[holes.parts[loops]] < 0)
    return Cluster(model.positions.clip(*box), faces, parts, sides, caps, loops, holes.parts[loops], box)


def _follow(regions: Regions, cluster: Cluster, model: Model, is_sure: np.ndarray, closing: Closing) -> None:
    """Bring `closing` in line with the regions of one cluster."""
    links, areas = regions.faces.links, model.sums.area
    behind, air = _air_behind(regions, cluster)
    is_told = ~is_sure & model.is_deep & (behind >= _FEW)
    closing.is_solid[is_told] = (air <= _AIR_BEHIND * behind)[is_told]
    closing.is_solid |= model.is_whole & (behind >= _FEW)
    hidden = np.bincount(cluster.cap_parts[regions.caps.faces], _needlessly_hidden(regions), len(areas))
    closing.is_solid &= is_sure | (
        hidden <= np.where(model.is_alone, _OWN_FRONTS_HIDDEN, _FRONTS_HIDDEN) * areas / regions.spacing**2 + 1
    )

    is_wall, is_beyond = regions.beside(links)
    changes = sum(np.count_nonzero(np.diff(regions.is_solid, axis=axis)) for axis in range(3))
    new_surface = changes - np.count_nonzero(is_wall & ~is_beyond)
    closing.closed_wide |= new_surface > WIDE * max(np.count_nonzero(is_wall), _MUCH * len(links))

    is_closed = closing.is_solid[model.holes.parts]
    closed = cluster.faces[closing.is_solid[cluster.parts]], cluster.caps[is_closed[cluster.cap_loops]]
    has_sheets = areas @ ~closing.is_solid > SCRAPS * areas.sum()
    if not has_sheets and (closing.is_solid & model.is_whole & (areas > (1 - SCRAPS) * areas.sum())).any():
        return
    least = _FEW if has_sheets else _FEW + _CREVICES * np.count_nonzero(regions.is_solid)
    if _solid_beyond(regions, cluster.positions, np.concatenate(closed)) >= least:
        could_close = (model.has_volume & ~closing.is_solid)[cluster.parts[regions.faces.faces]]
        closing.left_open |= (could_close & ~is_wall & ~is_beyond).mean() > _MUCH
        closing.fillings.append(_filling(regions, cluster, is_closed, model.is_deep[model.holes.parts]))


def _air_behind(regions: Regions, cluster: Cluster) -> tuple[np.ndarray, np.ndarray]:
    """Count for each part the links that meet its inner side before any cap, and those of them that start in air."""
    hits, count = regions.faces, len(cluster.sides)
    is_inner = hits.is_back & (hits.nearness >= regions.caps.nearest[hits.links])
    owners = cluster.parts[hits.faces[is_inner]]
    return np.bincount(owners, minlength=count), np.bincount(owners, ~regions.beside(hits.links[is_inner])[0], count)


def _needlessly_hidden(regions: Regions) -> np.ndarray:
    """Give what each hit of a cap hides where there is air on its inner side."""
    at_start, at_end = regions.beside(regions.caps.links)
    return regions.hidden * ~np.where(regions.caps.is_back | regions.cap_meets_face, at_start, at_end)


def _solid_beyond(regions: Regions, positions: np.ndarray, closed: np.ndarray) -> int:
    """Count the solid nodes that `closed` faces do not enclose."""
    nodes = np.argwhere(regions.is_solid)
    if len(closed) == 0 or len(nodes) == 0:
        return len(nodes)
    triangles = make_triangles((positions - regions.origin) / regions.spacing, closed, wp.get_device("cpu"))
    grid = rasterize(triangles, len(closed), False)[0].grid
    return int(np.count_nonzero(~read_back(signs_of(grid, upload(nodes, wp.vec3i)))))


def _filling(regions: Regions, cluster: Cluster, is_closed: np.ndarray, is_deep: np.ndarray) -> Filling:
    """Bound a filling by the faces, each wound toward its fronts, and by some caps. The masks are over loops.

    A cap along which the cut runs makes that exact, and one that is too small to tell keeps out a dimple.
    """
    loops = cluster.cap_loops[regions.caps.faces]
    is_cut = np.not_equal(*regions.beside(regions.caps.links)) & ~regions.cap_meets_face
    crossed, cut = np.bincount(loops, minlength=len(is_closed)), np.bincount(loops, is_cut, len(is_closed))
    is_bound = is_closed | np.where(crossed < _FEW, is_deep, 2 * cut > crossed)
    outer, inner = np.isin(cluster.sides, (BACK, ANY), invert=True)[cluster.parts].T
    faces = cluster.faces[outer | ~inner], cluster.faces[inner, ::-1], cluster.caps[is_bound[cluster.cap_loops]]
    return Filling(np.concatenate(faces), regions.origin, regions.spacing, regions.is_solid, regions.faces.nearest)
