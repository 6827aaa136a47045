"""Run the stages of repair in order, and gather their results."""

from dataclasses import dataclass, replace

import numpy as np

from ...kernels.voxelize.partition.refine import Filling
from ..runtime.report import Repairs
from .cleanup import clean_up
from .closing import Closing, close_parts
from .fairing import Caps, fair_caps
from .model import Model, build_model, weld_two_sided
from .nesting import Shells, make_shells
from .rims import RimFinder

_LARGEST_BEAD = 100  # The area of a solid part that could pass for a speck.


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


def repair(positions: np.ndarray, faces: np.ndarray, reading: Reading, widest_crack: float) -> RepairedMesh:
    """Repair int32 triangles with finite float64 `positions`, and close their cracks up to `widest_crack`."""
    clean = clean_up(positions, faces, widest_crack)
    if len(clean.faces) == 0:
        return RepairedMesh(positions, clean.faces, (0, 0), clean.repairs, positions[:0], clean.faces, [], False)
    model = build_model(positions, clean)
    if (welded := weld_two_sided(model)) is not None:
        repaired = repair(positions, welded, reading, widest_crack)
    else:
        rims = RimFinder(model)
        closing = close_parts(model, rims, reading.surfaces)
        caps = fair_caps(model, rims, closing.is_solid, reading.holes)
        shells = make_shells(model, caps, closing.is_solid, opens_rooms=reading.surfaces == "sheet")
        repaired = _assemble(model, closing, caps, shells, reading.surfaces)
    return replace(repaired, repairs=repaired.repairs + clean.repairs)


def _assemble(model: Model, closing: Closing, caps: Caps, shells: Shells, surfaces: str) -> RepairedMesh:
    """Return the shells, followed by every other part that has any area as a sheet."""
    is_sheet = model.has_area & ~shells.is_solid
    sheets = model.faces[is_sheet[model.parts.labels]] if is_sheet.any() else model.faces[:0]
    repairs = Repairs(
        holes_closed=int(np.count_nonzero(shells.is_solid[model.hole_parts])),
        faces_flipped=shells.faces_flipped,
        faces_dropped=len(model.faces) - shells.faces_used - len(sheets),
        cavities_kept=shells.cavity_count,
        gaps_bridged=bool(closing.fillings),
        chose_solid=bool(surfaces == "auto" and closing.closed_wide),
        chose_sheets=bool(surfaces == "auto" and closing.left_open),
    )
    is_bounded_by_sheets = len(sheets) > 0 or len(closing.fillings) > 0
    is_solid_assembly = surfaces == "solid" and np.count_nonzero(model.has_area) > 1
    is_bead = shells.is_solid & (model.sums.area < _LARGEST_BEAD)
    return RepairedMesh(
        caps.positions,
        np.concatenate([shells.faces, sheets]) if len(sheets) else shells.faces,
        (shells.first_cap, len(shells.faces)),
        repairs,
        model.sums.position_sum[is_bead] / model.sums.area[is_bead, None],
        shells.cavities,
        closing.fillings,
        bool(is_solid_assembly or (is_bounded_by_sheets and surfaces != "sheet")),
    )
