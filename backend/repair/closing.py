"""Choose the open parts that their own caps make solid, and the fillings that lie between the faces.

The traits of each part give a first answer. Where that leaves much in doubt, a partition of space around each cluster
of parts overrules it.
"""

from dataclasses import dataclass, field

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.grid import signs_of
from ...kernels.mesh.connectivity import NON_MANIFOLD
from ...kernels.voxelize.partition.refine import Filling
from ...kernels.voxelize.scan_convert import scan_signs
from ..geometry.clusters import clusters
from .model import Model
from .partition import BACK, FORCED, Cluster, Partition, partition_space, spacing_for
from .parts import flip_faces
from .rims import RimFinder
from .traits import SCRAPS, WIDE, Traits

_NODES = 80_000  # Of the partition's lattice, for a whole model.
_NODES_TO_CHECK = 15_000  # Likewise, for one whose parts all look solid,
_SLIGHT = 0.05  # and whose caps come to less than this share of its area.
_FEWEST_NODES = 3000  # A cluster that would get fewer is left to its traits.
_FEW = 8  # Links or nodes, which are too few to tell anything.
_CREVICES = 0.01  # The share of the solid that is not worth a filling, if it lies between closed parts.
_MUCH = 0.1  # The share of a model's area that a choice must be about for the user to be told of it.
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


def close_parts(model: Model, rims: RimFinder, surfaces: str) -> Closing:
    """Return what is solid under a setting of `surfaces`.

    Under "solid", every part that can be is closed first. Under "sheet", only watertight parts may be solid.
    """
    is_plain = surfaces == "sheet" and NON_MANIFOLD not in model.excerpt.twins
    if is_plain or not (model.has_holes | model.is_flat).any():
        return Closing(model.has_volume & ~model.has_holes)
    traits = Traits(model, rims)
    areas = model.sums.area
    is_eligible = traits.is_watertight | (surfaces != "sheet")
    is_sure = is_eligible & (traits.can_close if surfaces == "solid" else traits.is_tight)
    closing = Closing(is_sure | (is_eligible & traits.looks_solid))
    is_in_doubt = is_eligible & ~traits.is_tight & ~(is_sure & (areas > (1 - SCRAPS) * areas.sum()))
    if areas @ is_in_doubt > SCRAPS * areas.sum():
        kinds = traits.side_kinds(is_sure)
        if surfaces == "solid":
            kinds[~is_sure & ~traits.is_watertight] = FORCED
        for members, box, spacing in _lattices(traits, closing.is_solid, is_eligible, is_in_doubt):
            cluster = _cluster_of(model, members, kinds, box)
            partition = partition_space(cluster, spacing)
            _choose_solids(closing, partition, cluster, traits, is_sure)
            _add_filling(closing, partition, cluster, traits)
    if not closing.fillings:
        closing.left_open |= areas @ (model.has_volume & ~closing.is_solid) > _MUCH * areas.sum()
        closing.closed_wide |= areas @ (closing.is_solid * traits.openings) > WIDE * areas.sum()
    return closing


def _lattices(
    traits: Traits, looks_solid: np.ndarray, is_eligible: np.ndarray, is_in_doubt: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Return the parts, the box and the spacing of each cluster that is worth a partition."""
    areas = traits.model.sums.area
    boxes = traits.model.boxes
    only_checks = areas @ ~looks_solid < SCRAPS * areas.sum() and areas @ traits.openings < _SLIGHT * areas.sum()
    budget = _NODES_TO_CHECK if only_checks else _NODES
    lattices = []
    for members in clusters(boxes, np.flatnonzero(is_eligible & np.isfinite(boxes[0, :, 0]))):
        nodes = budget * np.sqrt(areas[members].sum() / areas.sum())
        if nodes < _FEWEST_NODES:
            continue
        box = np.array([boxes[0, members].min(axis=0), boxes[1, members].max(axis=0)])
        spacing = spacing_for(box, nodes)
        if areas[members] @ is_in_doubt[members] > _FEW * spacing**2:
            lattices.append((members, box, spacing))
    return lattices


def _cluster_of(model: Model, members: np.ndarray, kinds: np.ndarray, box: np.ndarray) -> Cluster:
    """Return the faces and caps of some parts, each wound so that its volume is positive."""
    holes = model.holes
    is_member = np.bincount(members, minlength=model.parts.count) > 0
    faces, sectors = model.gathered(is_member, model.outward_signs, holes.caps[:0], with_sectors=True)
    own_caps = is_member[holes.parts][holes.cap_loops]
    loops = holes.cap_loops[own_caps]
    caps = flip_faces(holes.caps[own_caps], model.outward_signs[holes.parts[loops]] < 0)
    rims, parts = model.excerpt.positions, model.sector_parts.labels
    return Cluster(model.vertices, faces, sectors, parts, is_member, kinds, rims, caps, loops, holes.parts, box)


def _choose_solids(
    closing: Closing, partition: Partition, cluster: Cluster, traits: Traits, is_sure: np.ndarray
) -> None:
    """Update, in `closing`, which parts of a cluster their own caps make solid."""
    areas = traits.model.sums.area
    behind, air = _air_behind(partition, cluster)
    is_resolved = behind >= _FEW
    is_overruled = ~is_sure & traits.is_deep & is_resolved
    closing.is_solid[is_overruled] = (air <= _AIR_BEHIND * behind)[is_overruled]
    closing.is_solid |= traits.is_whole & is_resolved
    hidden = np.bincount(cluster.parts_of_caps(partition.cap_hits.faces), _needlessly_hidden(partition), len(areas))
    allowed = np.where(traits.is_alone, _OWN_FRONTS_HIDDEN, _FRONTS_HIDDEN) * areas / partition.spacing**2 + 1
    closing.is_solid &= is_sure | (hidden <= allowed)


def _add_filling(closing: Closing, partition: Partition, cluster: Cluster, traits: Traits) -> None:
    """Add to `closing` the solid of a partition that the closed parts miss, if there is enough of it."""
    model = traits.model
    areas = model.sums.area
    links = partition.face_hits.links
    is_solid_before, is_solid_beyond = partition.solid_at_ends(links)
    boundary = sum(np.count_nonzero(np.diff(partition.is_solid, axis=axis)) for axis in range(3))
    new_surface = boundary - np.count_nonzero(is_solid_before & ~is_solid_beyond)
    closing.closed_wide |= new_surface > WIDE * max(np.count_nonzero(is_solid_before), _MUCH * len(links))

    has_sheets = areas @ ~closing.is_solid > SCRAPS * areas.sum()
    if not has_sheets and (closing.is_solid & traits.is_whole & (areas > (1 - SCRAPS) * areas.sum())).any():
        return
    is_closed = closing.is_solid[model.holes.parts]
    caps = model.excerpt.in_mesh(cluster.caps)
    closed = model.gathered(
        closing.is_solid & cluster.is_member, model.outward_signs, caps[is_closed[cluster.cap_loops]]
    )
    least = _FEW if has_sheets else _FEW + _CREVICES * np.count_nonzero(partition.is_solid)
    if _solid_beyond(partition, cluster, closed[0]) >= least:
        could_close = (model.has_volume & ~closing.is_solid)[partition.hit_parts]
        closing.left_open |= (could_close & ~is_solid_before & ~is_solid_beyond).mean() > _MUCH
        closing.fillings.append(_filling(partition, cluster, caps, is_closed, traits.is_deep[model.holes.parts]))


def _air_behind(partition: Partition, cluster: Cluster) -> tuple[np.ndarray, np.ndarray]:
    """Return for each part how many links meet its inner side before any cap, and how many of those start in air."""
    hits = partition.face_hits
    count = len(cluster.side_kinds)
    is_inner = hits.is_back & (hits.nearness >= partition.cap_hits.nearest[hits.links])
    owners = partition.hit_parts[is_inner]
    starts_in_air = ~partition.solid_at_ends(hits.links[is_inner])[0]
    return np.bincount(owners, minlength=count), np.bincount(owners, starts_in_air, count)


def _needlessly_hidden(partition: Partition) -> np.ndarray:
    """Return for each hit of a cap the area that it would hide, or zero where there is solid on its inner side."""
    at_start, at_end = partition.solid_at_ends(partition.cap_hits.links)
    return partition.hidden * ~np.where(partition.cap_hits.is_back | partition.cap_meets_face, at_start, at_end)


def _solid_beyond(partition: Partition, cluster: Cluster, closed: wp.array) -> int:
    """Return how many solid nodes the `closed` faces do not enclose."""
    nodes = np.argwhere(partition.is_solid)
    if len(closed) == 0 or len(nodes) == 0:
        return len(nodes)
    grid = scan_signs(cluster.on_lattice(closed, partition.origin, partition.spacing), len(closed))
    return int(np.count_nonzero(~read_back(signs_of(grid, upload(nodes, wp.vec3i, closed.device)))))


def _filling(
    partition: Partition, cluster: Cluster, caps: np.ndarray, is_closed: np.ndarray, is_deep: np.ndarray
) -> Filling:
    """Return a filling that is bounded by the faces, each wound toward its fronts, and by some caps.

    A cap along which the cut runs makes that exact, and one that is too small to tell keeps out a dimple. The masks
    are over loops, and `caps` are the cluster's with the mesh's numbers.
    """
    loops = cluster.cap_loops[partition.cap_hits.faces]
    is_cut = np.not_equal(*partition.solid_at_ends(partition.cap_hits.links)) & ~partition.cap_meets_face
    crossed, cut = np.bincount(loops, minlength=len(is_closed)), np.bincount(loops, is_cut, len(is_closed))
    is_bound = is_closed | np.where(crossed < _FEW, is_deep, 2 * cut > crossed)
    own, sectors = cluster.vertices.read(cluster.faces, cluster.sectors)
    outer, inner = np.isin(cluster.side_kinds, (BACK, FORCED), invert=True)[cluster.sector_parts.take(sectors)].T
    faces = own[outer | ~inner], own[inner, ::-1], caps[is_bound[cluster.cap_loops]]
    nearest = partition.face_hits.nearest
    return Filling(np.concatenate(faces), partition.origin, partition.spacing, partition.is_solid, nearest)
