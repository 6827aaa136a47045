"""Run the stages of repair in order, and gather their results."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.core.arrays import upload
from ...kernels.mesh.vertices import Vertices, fixed_triangles
from ...kernels.spatial.fixed_point import Triangles, bounds
from ...kernels.voxelize.partition.refine import Filling
from ..runtime.report import Repairs
from .cleanup import clean_up
from .closing import Closing, close_parts
from .fairing import Caps, fair_caps
from .model import Model, build_model, weld_two_sided
from .nesting import Shells, caps_of, make_shells, shells_of
from .rims import RimFinder

_LARGEST_BEAD = 100  # The area of a solid part that could pass for a speck.


@dataclass(frozen=True)
class Reading:
    """How open surfaces are read: the settings of these names in a recipe."""

    surfaces: str = "auto"
    holes: str = "auto"


@dataclass(frozen=True)
class RepairedMesh:
    """`device_faces` are those of the solids, then the range of `caps` that closes them, then those of sheets."""

    vertices: Vertices  # Those given.
    added: np.ndarray  # The positions of the inner vertices of curved caps, which are numbered after those.
    box: np.ndarray  # The lowest and highest corner of them all.
    device_faces: wp.array  # The very ones that were given, if they needed no change.
    caps: tuple[int, int]
    repairs: Repairs
    beads: np.ndarray  # The centres of parts so small that they would pass for specks.
    cavities: np.ndarray  # Their faces and caps.
    fillings: list[Filling]
    may_trap_air: bool  # Whether parts may shut in air between them, which was never meant as a cavity.

    @cached_property
    def positions(self) -> np.ndarray:
        """All of them, on the host."""
        return np.concatenate([self.vertices.positions, self.added]) if len(self.added) else self.vertices.positions

    @cached_property
    def faces(self) -> np.ndarray:
        """All of them, on the host."""
        return self.vertices.read(self.device_faces)[0]

    def positions_of(self, numbers: np.ndarray) -> np.ndarray:
        """Return those of a few vertices, whose `numbers` are sorted."""
        given, added = np.split(numbers, [numbers.searchsorted(len(self.vertices))])
        own = self.vertices.to_voxels(self.vertices.given.take(given, axis=0))
        return np.concatenate([own, self.added.take(added - len(self.vertices), axis=0)])

    def triangles(self, device: wp.Device) -> Triangles:
        """Return the mesh in fixed point."""
        made = fixed_triangles(self.vertices, self.device_faces, self.box, self.added)
        return replace(made, points=made.points.to(device), faces=made.faces.to(device))


def repair(positions: np.ndarray, faces: np.ndarray, reading: Reading, widest_crack: float) -> RepairedMesh:
    """Return what `repair_on_device` does, on the host, for int32 triangles with float64 `positions`."""
    box = np.array(bounds(positions))
    return repair_on_device(Vertices.of(positions), upload(faces, wp.vec3i), box, reading, widest_crack)


def repair_on_device(
    vertices: Vertices, faces: wp.array, box: np.ndarray, reading: Reading, widest_crack: float
) -> RepairedMesh:
    """Repair triangles whose `vertices` lie in `box`, and close their cracks up to `widest_crack`."""
    clean = clean_up(vertices, faces, widest_crack, float(np.ptp(box, axis=0).max()) / max(len(faces), 1) ** 0.5)
    if len(clean.faces) == 0:
        no_faces = np.empty((0, 3), np.int32)
        return RepairedMesh(vertices, box[:0], box, clean.faces, (0, 0), clean.repairs, box[:0], no_faces, [], False)
    model, cleaning = build_model(vertices, clean), clean.repairs
    del clean  # Its twins are as large as the faces.
    if (welded := weld_two_sided(model)) is not None:
        repaired = repair_on_device(vertices, upload(welded, wp.vec3i, faces.device), box, reading, widest_crack)
    else:
        rims = RimFinder(model)
        closing = close_parts(model, rims, reading.surfaces)
        caps = fair_caps(model, rims, closing.is_solid, reading.holes)
        shells = make_shells(model, caps, closing.is_solid, opens_rooms=reading.surfaces == "sheet")
        repaired = _assemble(model, box, closing, caps, shells, reading.surfaces)
    return replace(repaired, repairs=repaired.repairs + cleaning)


def _assemble(
    model: Model, box: np.ndarray, closing: Closing, caps: Caps, shells: Shells, surfaces: str
) -> RepairedMesh:
    """Return the shells, followed by every other part that has any area as a sheet."""
    sums = model.sums
    is_shell, is_sheet = shells.is_solid & ~shells.is_redundant, model.has_area & ~shells.is_solid
    solids, sheets = int(sums.faces @ is_shell), int(sums.faces @ is_sheet)
    cap_faces = caps_of(model, caps, is_shell, shells.signs)[0]
    faces = model.gathered(is_shell, shells.signs, cap_faces, is_sheet)[0]
    cavities = shells_of(model, caps, shells.is_cavity, shells.signs)[0] if shells.is_cavity.any() else cap_faces[:0]
    added = caps.positions[len(model.excerpt.positions) :].copy()

    repairs = Repairs(
        holes_closed=int(np.count_nonzero(shells.is_solid[model.hole_parts])),
        faces_flipped=int((sums.faces - sums.unwound_faces - shells.signs * sums.agreeing_faces) @ shells.is_solid)
        // 2,
        faces_dropped=len(model.faces) - int(sums.faces @ shells.is_solid) - sheets,
        cavities_kept=int(np.count_nonzero(shells.is_cavity)),
        gaps_bridged=bool(closing.fillings),
        chose_solid=bool(surfaces == "auto" and closing.closed_wide),
        chose_sheets=bool(surfaces == "auto" and closing.left_open),
    )
    is_bounded_by_sheets = sheets > 0 or len(closing.fillings) > 0
    is_solid_assembly = surfaces == "solid" and np.count_nonzero(model.has_area) > 1
    is_bead = shells.is_solid & (model.sums.area < _LARGEST_BEAD)
    return RepairedMesh(
        model.vertices,
        added,
        np.array(bounds(np.concatenate([box, added]))) if len(added) else box,
        faces,
        (solids, solids + len(cap_faces)),
        repairs,
        model.sums.position_sum[is_bead] / model.sums.area[is_bead, None],
        cavities,
        closing.fillings,
        bool(is_solid_assembly or (is_bounded_by_sheets and surfaces != "sheet")),
    )
