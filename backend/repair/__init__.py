"""Turn any triangles into closed, outward parts, open sheets, and fillings between them. Lengths are in voxels.

The work grows with the faces and open edges alone, never with the voxels.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...kernels.mesh.connectivity import CROWDED, OPEN, match_sides
from ...kernels.mesh.measures import moments
from ...kernels.mesh.weld import cluster
from ...kernels.voxelize.regions.refine import Filling
from ..runtime.report import Repairs
from .closing import Closing, close_parts
from .cracks import EXACT, bridge_cracks, drop_collapsed
from .holes import NO_HOLES, Holes, cap_holes
from .model import Model
from .nesting import find_cavities
from .parts import Parts, drop_duplicates, find_parts, turned
from .smoothing import curved_caps

_FLAT = 0.05  # A closed part thinner than this on average is a sheet with two sides.
_DECIDED = 0.1  # The share of its area by which a part must lean inward to count as facing that way.
_SMALLEST_HOLE = 1e-3
_LARGEST_BEAD = 100
_SMALLEST_ROOM = 0.05  # As a share of the area. Anything less is a part that is inside out.


@dataclass(frozen=True)
class Reading:
    """How open surfaces are read: the settings of these names in a recipe."""

    surfaces: str = "auto"
    holes: str = "auto"


@dataclass(frozen=True)
class RepairedMesh:
    """`faces` are those of the solids, then the range of `caps` that closes them, then those of sheets."""

    positions: np.ndarray  # Those given, and then the inner vertices of curved caps.
    faces: np.ndarray
    caps: tuple[int, int]
    repairs: Repairs
    beads: np.ndarray  # The centres of parts so small that they would pass for specks.
    cavities: np.ndarray  # Their faces and caps.
    fillings: list[Filling]
    may_trap_air: bool  # Whether parts may shut in air between them, which was never meant as a cavity.


class _Shells(NamedTuple):
    """The faces and then the caps of solid parts, each part wound one way; and which parts nest in which."""

    faces: np.ndarray
    labels: np.ndarray
    signs: np.ndarray  # That wound them so.
    is_cavity: np.ndarray
    is_spare: np.ndarray

    @staticmethod
    def of(
        positions: np.ndarray,
        faces: np.ndarray,
        parts: Parts,
        holes: Holes,
        is_solid: np.ndarray,
        is_inward: np.ndarray,
        volumes: np.ndarray,
    ) -> "_Shells":
        cap_parts = holes.parts[holes.cap_loops]
        solid_faces, solid_caps = is_solid[parts.labels], is_solid[cap_parts]
        labels = np.concatenate([_pick(parts.labels, solid_faces), cap_parts[solid_caps]])
        signs = np.concatenate([_pick(parts.signs, solid_faces), np.ones(np.count_nonzero(solid_caps), np.int8)])
        closed = turned(np.concatenate([_pick(faces, solid_faces), holes.caps[solid_caps]]), signs < 0)
        is_cavity, is_spare = np.zeros((2, parts.count), bool)
        if is_inward[is_solid].any():
            ranks = np.cumsum(is_solid, dtype=np.int32) - 1
            is_cavity[is_solid], is_spare[is_solid] = find_cavities(
                positions, closed, ranks[labels], is_inward[is_solid], abs(volumes[is_solid])
            )
        return _Shells(closed, labels, signs, is_cavity, is_spare)


def repair(positions: np.ndarray, given: np.ndarray, reading: Reading, widest_crack: float) -> RepairedMesh:
    """Repair triangles with finite float64 `positions`."""
    faces, mates, votes, repairs = _tidy(positions, given, widest_crack)
    if len(faces) == 0:
        return RepairedMesh(positions, faces, (0, 0), repairs, positions[:0], faces, [], False)
    parts = find_parts(positions, faces, mates, votes)
    sums = moments(positions, faces, parts.labels, parts.count, parts.signs, votes)
    sides = np.flatnonzero(mates < 0)
    holes = cap_holes(positions, faces, parts, sides) if len(sides) else NO_HOLES
    volumes = sums.volume + np.bincount(holes.parts, holes.sums.volume, parts.count)
    hole_parts = holes.parts[holes.sums.area > _SMALLEST_HOLE]
    is_open = np.bincount(hole_parts, minlength=parts.count) > 0
    has_area = sums.area > 1e-9
    is_flat = has_area & (2 * abs(volumes) < _FLAT * sums.area)
    if (two_sided := is_flat & ~is_open).any():
        vertices = np.unique(faces[two_sided[parts.labels]])
        moves = np.arange(len(positions), dtype=np.int32)
        moves[vertices] = cluster(positions, vertices, np.full(len(vertices), EXACT), 100 * EXACT)
        if (moves[vertices] != vertices).any():  # One open surface given twice: keep one, and judge that.
            again = repair(positions, moves[faces], reading, widest_crack)
            return replace(again, repairs=again.repairs + repairs)

    turns = np.where(volumes < 0, -1, 1).astype(np.int8)
    is_inward = sums.agreement * turns < -_DECIDED * sums.area
    closing = Closing(has_area & ~is_flat & ~is_open)
    if (is_open | is_flat).any() and (reading.surfaces != "sheet" or CROWDED in mates):
        model = Model(positions, faces, votes, parts, sums, holes, mates[sides] == OPEN, turns, has_area & ~is_flat)
        closing = close_parts(model, reading.surfaces)
    is_solid = closing.is_solid
    if reading.holes != "flat" and len(holes.caps):
        positions, holes = curved_caps(positions, faces, parts, holes, is_solid[holes.parts], reading.holes == "auto")

    shells = _Shells.of(positions, faces, parts, holes, is_solid, is_inward, volumes)
    is_room = is_solid & is_inward & ~shells.is_cavity & (sums.area > _SMALLEST_ROOM * sums.area.sum())
    if reading.surfaces == "sheet" and is_room.any():
        is_solid = is_solid & ~is_room
        shells = _Shells.of(positions, faces, parts, holes, is_solid, is_inward, volumes)
    closed, labels, signs, is_cavity, is_spare = shells
    solid_faces = is_solid[parts.labels]
    turns[is_cavity] *= -1
    face_turns = turns.take(labels)
    turned(closed, face_turns < 0)

    first_cap = int(np.count_nonzero(solid_faces))
    is_sheet = has_area & ~is_solid
    sheets = faces[is_sheet[parts.labels]] if first_cap < len(faces) else faces[:0]
    is_auto = reading.surfaces == "auto"
    repairs += Repairs(
        holes_closed=int(np.count_nonzero(is_solid[hole_parts])),
        faces_flipped=int(np.count_nonzero((signs * face_turns)[:first_cap] * _pick(votes, solid_faces) < 0)),
        faces_dropped=len(faces) - first_cap - len(sheets),
        cavities_kept=int(np.count_nonzero(is_cavity)),
        gaps_bridged=bool(closing.fillings),
        chose_solid=bool(is_auto and closing.closed_wide),
        chose_sheets=bool(is_auto and closing.left_open),
    )
    cavities = closed[is_cavity[labels]] if is_cavity.any() else faces[:0]
    if is_spare.any():
        first_cap -= int(np.count_nonzero(is_spare[labels[:first_cap]]))
        closed = closed[~is_spare[labels]]
    is_bounded_by_sheets = len(sheets) > 0 or len(closing.fillings) > 0
    is_solid_assembly = reading.surfaces == "solid" and np.count_nonzero(has_area) > 1
    is_bead = is_solid & (sums.area < _LARGEST_BEAD)
    return RepairedMesh(
        positions,
        np.concatenate([closed, sheets]) if len(sheets) else closed,
        (first_cap, len(closed)),
        repairs,
        sums.position_sum[is_bead] / sums.area[is_bead, None],
        cavities,
        closing.fillings,
        bool(is_solid_assembly or (is_bounded_by_sheets and reading.surfaces != "sheet")),
    )


def _tidy(
    positions: np.ndarray, given: np.ndarray, widest_crack: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Repairs]:
    """Give faces without cracks or duplicates, their sides' mates, and the way each was given to wind."""
    faces = drop_collapsed(given)
    merged = 0
    stitches = given[:0]
    is_soup = len(positions) == given.size and np.array_equal(given.ravel(), np.arange(given.size, dtype=np.int32))
    mates = np.full(faces.size, OPEN, np.int32) if is_soup else match_sides(faces)
    if OPEN in mates:
        bridged, stitches, merged = bridge_cracks(positions, faces, mates, widest_crack)
        if merged or len(stitches):
            faces = np.concatenate([bridged, stitches])
            mates = match_sides(faces)
    votes = np.ones(len(faces), np.int8)
    votes[len(faces) - len(stitches) :] = 0
    if CROWDED in mates:
        faces, votes = drop_duplicates(faces, mates, votes)
        mates = match_sides(faces)
    return (
        faces,
        mates,
        votes,
        Repairs(vertices_merged=merged, faces_dropped=max(len(given) + len(stitches) - len(faces), 0)),
    )


def _pick(rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return rows if wanted.all() else rows.compress(wanted, axis=0)
