"""From any triangles to an isosurface: repair, scan conversion, fillings and thin parts."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import warp as wp

from ...kernels.core.arrays import upload
from ...kernels.grid.cell_masks import uniform_cells
from ...kernels.grid.crossings import Crossings, carry_over
from ...kernels.grid.grid import DIFFERENCE, Grid, combined_signs
from ...kernels.spatial.boxes import make_box_set
from ...kernels.spatial.fixed_point import Triangles
from ...kernels.voxelize.partition.refine import filling_crossings
from ...kernels.voxelize.scan_convert import scan_convert, scan_signs
from ...kernels.voxelize.specks import flipped_specks, remove_specks
from ...kernels.voxelize.thin import find_middles
from ...kernels.voxelize.thin.sheath import sheath_crossings
from ..errors import EmptyError
from ..geometry.lattice import Lattice
from ..geometry.source_mesh import SourceMesh
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import SourceFaces
from ..repair import Reading, RepairedMesh, repair_on_device
from ..runtime.budget import require_fit
from ..runtime.memory_model import BAND_BYTES, Estimate
from ..runtime.progress import stage
from ..runtime.report import Repairs
from ..tools.components import fill_cavities
from ..tools.csg import combine
from .estimate import estimate_of, estimate_within, with_repairs
from .mesh_history import MeshHistory, RepairedArrays, Sheath
from .region import cut_to, is_worth_cutting

_WIDEST_CRACK = 0.002  # Of the longest side.
_SPARSE = 3  # A longest side this many times the root of the area is a gap between parts, not a part's size.
_BEAD_MARGIN = 2  # Voxels around a tiny part's center, within which no speck is removed.
_COARSE_ACROSS = 128  # Voxels along the longest side, where pockets are looked for.
_POCKET_MARGIN = 2  # Of those voxels: one for the error of rough distances, and one for thickened walls.


class Scan(NamedTuple):
    """A mesh's closed parts and fillings as the lattice meets them."""

    crossings: Crossings
    interior_flags: wp.array | None  # As in `MeshHistory`.
    cavities: "Grid | None"  # Found only where other air may have to be told from them.


class _Converted(NamedTuple):
    """A mesh's isosurface, before its pockets are filled."""

    surface: Isosurface
    repairs: Repairs
    may_trap_air: bool
    cavities: "Grid | None"


def from_mesh(
    mesh: SourceMesh,
    lattice: Lattice,
    reading: Reading,
    bytes_per_face: float,
    device: wp.Device,
    source: SourceFaces | None = None,
    region: np.ndarray | None = None,
) -> tuple[Isosurface, Repairs]:
    """Repair and convert a mesh, unless a job that takes `bytes_per_face` for its result would not fit.

    With a `region`, a box in voxels, the result is right only there, and may be empty. The whole mesh is still
    repaired, since what is inside depends on all of it.
    """
    if region is not None and not is_worth_cutting(mesh, lattice, region):
        region = None
    made = _converted(mesh, lattice, reading, bytes_per_face, device, source, region)
    if not made.may_trap_air:
        return made.surface, made.repairs
    # Cutting opens the pockets that closed parts shut in. Where they must be solid, only the whole mesh will do.
    if region is not None and reading.surfaces == "solid" and _has_pocket_near(region, mesh, lattice, reading, device):
        made = _converted(mesh, lattice, reading, bytes_per_face, device, source)
    with stage("thin parts", device):
        surface, pockets = fill_cavities(made.surface, spared=made.cavities)
    return surface, made.repairs + Repairs(pockets_filled=pockets)


def _has_pocket_near(
    region: np.ndarray, mesh: SourceMesh, lattice: Lattice, reading: Reading, device: wp.Device
) -> bool:
    """Tell from a coarse conversion of the whole mesh whether a pocket comes near a region."""
    coarse = Lattice.around(mesh.low, mesh.high, mesh.longest_side / _COARSE_ACROSS)
    made = _converted(mesh, coarse, reading, BAND_BYTES, device)
    filled, count = fill_cavities(made.surface, spared=made.cavities)
    if not count or (pockets := combine(DIFFERENCE, filled, made.surface)).faces == 0:
        return False
    low, high = coarse.to_voxels(lattice.zero + region * lattice.voxel_size)
    reach = math.dist(low, high) / 2 + _POCKET_MARGIN
    return bool(pockets.rough_distances(upload((low + high)[None] / 2, wp.vec3, device), reach + 1)[0] < reach)


def _converted(
    mesh: SourceMesh,
    lattice: Lattice,
    reading: Reading,
    bytes_per_face: float,
    device: wp.Device,
    source: SourceFaces | None = None,
    region: np.ndarray | None = None,
) -> _Converted:
    with stage("repair", device):
        estimate = estimate_of(mesh, lattice, bytes_per_face)
        require_fit(estimate if region is None else replace(estimate, faces=0, extent=0, bin_entries=0), device)
        repaired = whole = repair_mesh(mesh, lattice, reading, device)
        if region is not None:
            repaired = cut_to(region, whole)
            estimate = estimate_within(region, repaired, lattice.voxel_size, bytes_per_face)
        if (needed := with_repairs(estimate, repaired)) is not estimate or region is not None:
            require_fit(needed, device)

    with stage("signs and crossings", device):
        span = mesh.survey.spans / lattice.voxel_size / max(len(mesh.faces), 1)
        triangles = replace(repaired.triangles(device), span=min(span, float(np.ptp(repaired.box, axis=0).sum())))
        scanned = scan(repaired, triangles, whole, region)
        if (faces := len(scanned.crossings.fractions)) > 1.1 * needed.faces:  # Faces hid less than was thought.
            require_fit(Estimate(lattice.voxel_size, faces, bytes_per_face), device)
    with stage("thin parts", device):
        crossings, sheath = _with_thin_parts(scanned.crossings, triangles, repaired)
    repairs = mesh.repairs + repaired.repairs + Repairs(thin_parts_thickened=bool(sheath))

    is_closed = not (sheath or repaired.fillings)  # Any sheets are then scraps that lie in the solid.
    kept = _first(whole.device_faces, whole.caps[1]) if is_closed else whole.device_faces
    arrays = RepairedArrays(mesh.vertices, whole.added * lattice.voxel_size + lattice.zero, kept)
    bounding = triangles if repaired.fillings else _closed(repaired, triangles)
    history = MeshHistory(arrays, reading, bounding, scanned.crossings, scanned.interior_flags, sheath, source)
    return _Converted(Isosurface(crossings, history), repairs, repaired.may_trap_air, scanned.cavities)


def repair_mesh(mesh: SourceMesh, lattice: Lattice, reading: Reading, device: wp.Device) -> RepairedMesh:
    """Repair a mesh in the voxels of a lattice."""
    lines = mesh.survey.lattice_extent(lattice.voxel_size)[0]
    size = min(mesh.longest_side / lattice.voxel_size, _SPARSE * lines**0.5)
    box = lattice.to_voxels(np.array([mesh.low, mesh.high]))
    repaired = repair_on_device(*mesh.on(lattice, device), box, reading, _WIDEST_CRACK * size)
    if len(repaired.device_faces) == 0:
        raise EmptyError("The mesh has no faces with any area")
    return repaired


def _first(faces: wp.array, count: int) -> wp.array:
    return faces if count == len(faces) else faces[:count] if count else wp.empty(0, wp.vec3i, faces.device)


def _closed(repaired: RepairedMesh, triangles: Triangles) -> Triangles:
    return triangles.with_faces(_first(triangles.faces, repaired.caps[1]))


def scan(repaired: RepairedMesh, triangles: Triangles, uncut: RepairedMesh, region: np.ndarray | None = None) -> Scan:
    """Scan-convert a mesh. Its fillings use the positions as they were `uncut`, and are made only in `region`."""
    device, cavities = triangles.faces.device, None
    sampled, flags = scan_convert(_closed(repaired, triangles), repaired.caps[0], repaired.repairs.cavities_kept > 0)
    if repaired.may_trap_air and len(repaired.cavities):
        cavities = scan_signs(triangles.with_faces(upload(repaired.cavities, wp.vec3i, device)), 0)
    if not repaired.fillings:
        return Scan(sampled, flags, cavities)
    with stage("fillings", device):
        fillings = [filling_crossings(each, uncut.positions, device, region) for each in repaired.fillings]
        signs = [
            combined_signs(each.grid, cavities, operation=DIFFERENCE) if cavities else each.grid for each in fillings
        ]
        return Scan(carry_over(combined_signs(sampled.grid, *signs), sampled, *fillings), None, cavities)


def _with_thin_parts(
    sampled: Crossings, triangles: Triangles, repaired: RepairedMesh
) -> tuple[Crossings, Sheath | None]:
    """Return the crossings without specks and with thin parts thickened, and the sheath that thickens them."""
    if len(triangles.faces) == 0:
        return sampled, None
    if not (repaired.caps[1] or repaired.fillings):
        sheath = sheath_crossings(triangles)
        return carry_over(remove_specks(sheath.grid, crumbs=False), sheath), Sheath(triangles, sheath)
    grid, uniform = sampled.grid, uniform_cells(sampled.grid)
    middles, fused = find_middles(triangles, repaired.caps, grid, uniform[0])
    beads = None
    if len(repaired.beads):
        beads = make_box_set(upload(np.floor(repaired.beads), wp.vec3i, grid.masks.device), 1, _BEAD_MARGIN)
    if not middles:
        return carry_over(remove_specks(grid, spared=beads, uniform=uniform), sampled), None
    sheath = sheath_crossings(middles)
    signs = combined_signs(flipped_specks(grid, bubbles=False, spared=beads, uniform=uniform)[0], sheath.grid)
    signs = combined_signs(signs, fused) if fused else signs
    signs = flipped_specks(signs, crumbs=False, spared=beads if repaired.repairs.cavities_kept else None)[0]
    return carry_over(signs, sampled, sheath), Sheath(middles, sheath, bool(fused))
