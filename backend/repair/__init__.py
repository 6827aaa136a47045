"""Turn any triangles into closed, outward parts and open sheets. Lengths are in voxels.

The work grows with the faces and open edges alone, never with the voxels.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...kernels.mesh.connectivity import CROWDED, OPEN, match_sides
from ...kernels.mesh.measures import moments
from ...kernels.mesh.proximity import cluster
from ..report import Repairs
from .cracks import EXACT, bridge_cracks, drop_collapsed
from .holes import cap_holes, find_sheets
from .nesting import find_cavities
from .parts import drop_duplicates, find_parts

_FLAT = 0.05  # A closed part thinner than this on average is a sheet with two sides.
_DECIDED = 0.1  # The share of its area by which a part must lean inward to count as facing that way.
_SMALLEST_HOLE = 1e-3
_LARGEST_BEAD = 100


@dataclass(frozen=True)
class RepairedMesh:
    """`faces` are those of the solids, then the range of `caps` that closes them, then those of sheets."""

    faces: np.ndarray
    caps: tuple[int, int]
    repairs: Repairs
    beads: np.ndarray  # The centres of parts so small that they would pass for specks.


def repair(positions: np.ndarray, given: np.ndarray, surfaces: str, widest_crack: float) -> RepairedMesh:
    """Repair triangles with finite float64 `positions`. `surfaces` is "auto", "solid" or "sheet"."""
    faces, mates, votes, repairs = _tidy(positions, given, widest_crack)
    if len(faces) == 0:
        return RepairedMesh(faces, (0, 0), repairs, positions[:0])
    parts = find_parts(positions, faces, mates, votes)
    sums = moments(positions, faces, parts.labels, parts.count, parts.signs, votes)
    volumes, is_sheet = sums.volume, parts.is_wall
    caps = faces[:0]
    cap_parts = parts.labels[:0]
    hole_parts = parts.labels[:0]
    if len(sides := np.flatnonzero(mates < 0)):
        holes = cap_holes(positions, faces, parts, sides)
        caps = holes.caps
        cap_parts = holes.parts[holes.cap_loops]
        hole_parts = holes.parts[holes.sums.area > _SMALLEST_HOLE]
        volumes = volumes + np.bincount(holes.parts, holes.sums.volume, parts.count)
        if surfaces == "auto":
            is_sheet = is_sheet | find_sheets(holes, sums, volumes)
        elif surfaces == "sheet":
            is_sheet = is_sheet | (np.bincount(hole_parts, minlength=parts.count) > 0)
    has_area = sums.area > 1e-9
    is_flat = has_area & (2 * abs(volumes) < _FLAT * sums.area)
    if (two_sided := is_flat & (np.bincount(hole_parts, minlength=parts.count) == 0)).any():
        vertices = np.unique(faces[two_sided[parts.labels]])
        moves = np.arange(len(positions), dtype=np.int32)
        moves[vertices] = cluster(positions, vertices, np.full(len(vertices), EXACT), 100 * EXACT)
        if (moves[vertices] != vertices).any():  # One open surface given twice: keep one, and judge that.
            again = repair(positions, moves[faces], surfaces, widest_crack)
            return replace(again, repairs=again.repairs + repairs)
    is_sheet = has_area & (is_sheet | is_flat)
    is_solid = has_area & ~is_sheet

    turns = np.where(volumes < 0, -1, 1).astype(np.int8)
    is_inward = sums.agreement * turns < -_DECIDED * sums.area
    solid_faces = is_solid[parts.labels]
    solid_caps = is_solid[cap_parts]
    closed = np.concatenate([_pick(faces, solid_faces), caps[solid_caps]])
    labels = np.concatenate([_pick(parts.labels, solid_faces), cap_parts[solid_caps]])
    signs = np.concatenate([_pick(parts.signs, solid_faces), np.ones(np.count_nonzero(solid_caps), np.int8)])
    _turn_over(closed, signs < 0)
    is_cavity, is_spare = np.zeros((2, parts.count), bool)
    ranks = np.cumsum(is_solid, dtype=np.int32) - 1
    if is_inward[is_solid].any():
        is_cavity[is_solid], is_spare[is_solid] = find_cavities(
            positions, closed, ranks[labels], is_inward[is_solid], abs(volumes[is_solid])
        )
    turns[is_cavity] *= -1
    face_turns = turns.take(labels)
    _turn_over(closed, face_turns < 0)

    first_cap = int(np.count_nonzero(solid_faces))
    sheets = faces[is_sheet[parts.labels]] if first_cap < len(faces) else faces[:0]
    repairs += Repairs(
        holes_closed=int(np.count_nonzero(is_solid[hole_parts])),
        faces_flipped=int(np.count_nonzero((signs * face_turns)[:first_cap] * _pick(votes, solid_faces) < 0)),
        faces_dropped=len(faces) - first_cap - len(sheets),
        cavities_kept=int(np.count_nonzero(is_cavity)),
    )
    if is_spare.any():
        first_cap -= int(np.count_nonzero(is_spare[labels[:first_cap]]))
        closed = closed[~is_spare[labels]]
    is_bead = is_solid & (sums.area < _LARGEST_BEAD)
    beads = sums.position_sum[is_bead] / sums.area[is_bead, None]
    return RepairedMesh(
        np.concatenate([closed, sheets]) if len(sheets) else closed, (first_cap, len(closed)), repairs, beads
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


def _turn_over(faces: np.ndarray, which: np.ndarray) -> None:
    rows = np.flatnonzero(which)
    faces[rows, 1], faces[rows, 2] = faces[rows, 2], faces[rows, 1]
