"""Cut a solid into pieces along the surfaces of knives, and key the pieces to each other. Lengths are in voxels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import warp as wp

from ....kernels.core.arrays import prefetch, read_back, upload
from ....kernels.distance.provenance import match_crossings
from ....kernels.grid.band import Band, make_band
from ....kernels.grid.grid import DIFFERENCE, unique_coords
from ....kernels.grid.topology import values_at
from ....kernels.shaping.kerf import measure_kerf
from ...errors import VoxelsmithError
from ...isosurface.derived import from_band, retraced
from ...isosurface.isosurface import Isosurface
from ..components import Shells
from ..csg import combine
from .keys import Cut, Knife, Peg

LEAST_CLEARANCE = 1.5  # Samples that lie diagonally across a face of a cell are joined, so a narrower kerf would leak.
_CELL_DIAGONAL = 1.8  # Rounded up. The leaves that come this near to the kerf hold all its cells.


@dataclass(frozen=True)
class Keying:
    """Keys at `places`, with their own `radii`, or else `count` in each joint. None and zero leave the choice open."""

    count: int | None
    radius: float
    places: np.ndarray
    radii: np.ndarray
    must_fit: bool  # Whether to refuse where the keys that were asked for have no room.


class Pieces(NamedTuple):
    surface: Isosurface
    kerfs: list[Isosurface]
    keys: int = 0
    bare_joints: int = 0  # Those without room for a key.


def split(surface: Isosurface, knives: list[Knife], clearance: float, keying: Keying) -> Pieces | None:
    """Return the solid less a kerf along each knife, or None if they all miss it, or part nothing for keys to join."""
    if not knives:
        return None
    bands = [each.surface.band(clearance / 2 + _CELL_DIAGONAL) for each in knives]
    kerfs = [_kerf(band, knife, clearance, []) for band, knife in zip(bands, knives, strict=True)]
    plain = combine(DIFFERENCE, surface, *kerfs)
    if plain.faces == 0:
        return Pieces(plain, kerfs)
    if _is_untouched(surface, plain):
        return None
    if keying.count == 0:
        return Pieces(retraced(plain, surface), kerfs)
    pieces, keys, bare = Shells(plain), 0, 0
    owners = _nearest_knives(knives, keying.places)
    for number, (band, knife) in enumerate(zip(bands, knives, strict=True)):
        cut = Cut(knife, combine(DIFFERENCE, surface, *kerfs[:number], *kerfs[number + 1 :]), pieces, clearance)
        if len(keying.places):
            pegs = _given_pegs(cut, keying, np.flatnonzero(owners == number))
        else:
            pegs, counts = cut.spread_pegs(keying.count, keying.radius)
            _require_room(keying, counts)
            bare += counts.count(0)
        if pegs:
            kerfs[number] = _kerf(band, knife, clearance, pegs)
        keys += len(pegs)
    # A joint as narrow as the wall of a hollow has no sites, and so was not counted.
    if not (keys or (bare := max(bare, _count_new_pieces(surface, pieces)))):
        return None
    return Pieces(retraced(combine(DIFFERENCE, surface, *kerfs) if keys else plain, surface), kerfs, keys, bare)


def _count_new_pieces(surface: Isosurface, pieces: Shells) -> int:
    """Count the pieces beyond the first of each island. Crumbs that lay within a kerf have none."""
    prefetch(pieces.surface.bvh.points)
    whole = Shells(surface)
    points = read_back(pieces.surface.bvh.points)[pieces.first_crossings()[pieces.volumes > 0]]
    parents = whole.islands()[0][whole.nearest_to(points)]
    return len(parents) - len(np.unique(parents))


def _is_untouched(surface: Isosurface, cut: Isosurface) -> bool:
    return cut.faces == surface.faces and read_back(match_crossings(cut.crossings, [surface.crossings])).min() >= 0


def _nearest_knives(knives: list[Knife], places: np.ndarray) -> np.ndarray:
    if len(knives) == 1 or len(places) == 0:
        return np.zeros(len(places), int)
    points = upload(places, wp.vec3, knives[0].surface.device)
    return np.argmin([abs(each.surface.rough_distances(points, np.inf)) for each in knives], axis=0)


def _given_pegs(cut: Cut, keying: Keying, numbers: np.ndarray) -> list[Peg]:
    pegs = cut.pegs_at(keying.places[numbers], keying.radii[numbers].tolist()) if len(numbers) else []
    for number, peg in zip(numbers, pegs, strict=True):
        if peg is None and keying.must_fit:
            raise VoxelsmithError(
                f"Key {number + 1} has no room. Move it away from the edge of the cut and from other keys, "
                "or make it thinner"
            )
    return [peg for peg in pegs if peg]


def _require_room(keying: Keying, counts: list[int]) -> None:
    """A small joint, such as the tip of an ear, may go without. The best one must have what was asked for."""
    most = max(counts, default=0)
    if keying.must_fit and most < (keying.count or bool(keying.radius)):
        hint = "a smaller key_diameter" if keying.radius else "a smaller voxel size"
        found = f"only {most} of {keying.count} keys" if most else "no key"
        raise VoxelsmithError(f"The cut has room for {found}. Use fewer keys, or {hint}")


def _kerf(band: Band, knife: Knife, clearance: float, pegs: list[Peg]) -> Isosurface:
    """Return what is taken out along a knife, whose distances are in `band`."""
    listed = np.array([(peg.centre, peg.axis, (peg.radius, *peg.lengths(clearance))) for peg in pegs]).reshape(-1, 3, 3)
    coords = band.grid.coords
    if pegs:
        around = np.concatenate([_leaves_around(peg, clearance) for peg in pegs])
        coords = unique_coords(coords, upload(around, wp.vec3i, coords.device))
    values = values_at(band, coords, band.width)
    measure_kerf(coords, listed, clearance, knife.sheath, values)
    return from_band(make_band(coords, values, _CELL_DIAGONAL))


def _leaves_around(peg: Peg, clearance: float) -> np.ndarray:
    root, length = peg.lengths(clearance)
    ends = peg.centre + np.outer([-root, length], peg.axis)
    margin = peg.radius + clearance + _CELL_DIAGONAL
    low, high = (np.floor(each / 8).astype(int) for each in (ends.min(axis=0) - margin, ends.max(axis=0) + margin))
    return low + np.indices(high - low + 1).reshape(3, -1).T
