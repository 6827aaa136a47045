"""A solid as triangles and signs, from which a mesh or a distance band of any width can be made."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.distance.hermite import HermiteData, triangle_hermite
from ...kernels.distance.triangles import index_triangles, measure_triangles
from ...kernels.grid.band import Band
from ...kernels.grid.cell_masks import uniform_cells
from ...kernels.grid.crossings import Crossings, carry_over
from ...kernels.grid.grid import DIFFERENCE, Grid, combined_signs, make_grid, signs_at, unique_coords
from ...kernels.mesh.measures import lattice_extent
from ...kernels.spatial.boxes import make_box_set
from ...kernels.spatial.fixed_point import Triangles, make_triangles
from ...kernels.voxelize.interior_faces import remove_walls
from ...kernels.voxelize.regions.refine import filling_crossings
from ...kernels.voxelize.scan_convert import rasterize
from ...kernels.voxelize.specks import remove_specks
from ...kernels.voxelize.thin import find_middles
from ...kernels.voxelize.thin.sheath import RADIUS, add_sheath, sheath_crossings
from ..errors import EmptyError
from ..geometry.lattice import Lattice
from ..geometry.source_mesh import SourceMesh
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import SourceFaces
from ..repair import Reading, RepairedMesh, repair
from ..runtime.budget import Estimate, require_fit
from ..runtime.memory_model import BAND_BYTES, THIN_BYTES
from ..runtime.progress import stage
from ..runtime.report import Repairs
from ..tools.components import fill_cavities

_WIDEST_CRACK = 0.002  # Of the longest side.
_SPARSE = 3  # A longest side this many times the root of the area is a gap between parts, not a part's size.


@dataclass(frozen=True, eq=False)
class Solid(Isosurface):
    """The union of what `triangles` enclose and a sheath around `middles`."""

    source: tuple[np.ndarray, np.ndarray]  # The repaired mesh, in scene units.
    reading: Reading
    triangles: Triangles
    sampled: Crossings  # The triangles exactly as the lattice meets them.
    crossings: Crossings  # What gets meshed: without specks, and with thin parts thickened.
    walls: wp.array | None  # None where there are fillings or fused sheaths, whose surface the triangles do not give.
    middles: Triangles | None
    sheath: "Crossings | None"
    origin: SourceFaces | None

    @property
    def is_exact(self) -> bool:  # type: ignore[override]
        return self.walls is not None

    @property
    def own_bytes(self) -> int:
        return (
            super().own_bytes * (2 if self.sampled is not self.crossings else 1)
            + 50 * len(self.source[1])
            + (self.origin.bytes if self.origin else 0)
        )

    @property
    def origins(self) -> dict[int, SourceFaces]:
        return {self.origin.serial: self.origin} if self.origin else {}

    @cached_property
    def hermite(self) -> HermiteData:
        return triangle_hermite(self.crossings, index_triangles(self.triangles, 0))

    @cached_property
    def tags(self) -> np.ndarray:
        return self.origin.tag(self.crossings, margin=float(bool(self.middles))) if self.origin else super().tags

    def steady_band(self, width: float) -> Band:
        # Distances near inner walls are corrected leaf by leaf.
        return super().band(width) if self.walls is None or read_back(self.walls).any() else self.band(width)

    def band(self, width: float) -> Band:
        """Give exact distances, `width` voxels each way."""
        if self.walls is None:
            return super().band(width)
        with stage("distances", self.walls.device):
            nearby = index_triangles(self.triangles, width)
            middles = index_triangles(self.middles, width + RADIUS) if self.middles else None
            cells = unique_coords(nearby.coords, middles.coords) if middles else nearby.coords
            masks = signs_at(cells, self.sampled.grid)
            band = Band(make_grid(cells, masks), measure_triangles(nearby, cells, masks, width), width)
            remove_walls(self.sampled, nearby, self.walls, band)
            if middles and self.sheath:
                add_sheath(band, middles, self.sheath.grid)
            return band


def estimate_of(mesh: SourceMesh, positions: np.ndarray, lattice: Lattice, bytes_per_face: float) -> Estimate:
    reach = float(abs(lattice.to_voxels(np.array([mesh.low, mesh.high]))).max())
    return Estimate(lattice.voxel_size, reach, *lattice_extent(positions, mesh.faces), len(mesh.faces), bytes_per_face)


def repaired_for(
    mesh: SourceMesh, positions: np.ndarray, estimate: Estimate, reading: Reading
) -> tuple[RepairedMesh, Estimate]:
    """Repair a mesh, and add what its caps, sheets and fillings need to the estimate."""
    size = min(mesh.longest_side / estimate.voxel_size, _SPARSE * estimate.faces**0.5)
    repaired = repair(positions, mesh.faces, reading, _WIDEST_CRACK * size)
    if len(repaired.faces) == 0:
        raise EmptyError("The mesh has no faces with any area")
    if repaired.caps[0] == len(repaired.faces):
        return repaired, estimate
    caps, sheets = (lattice_extent(repaired.positions, each)[0] for each in np.split(repaired.faces, repaired.caps)[1:])
    extra_bytes = 2 * THIN_BYTES * sheets + 2 * BAND_BYTES * estimate.faces * bool(repaired.fillings)
    return repaired, replace(estimate, faces=estimate.faces + caps + sheets + extra_bytes / estimate.bytes_per_face)


def make_solid(
    mesh: SourceMesh,
    lattice: Lattice,
    reading: Reading,
    bytes_per_face: float,
    device: wp.Device,
    origin: SourceFaces | None = None,
) -> tuple[Isosurface, Repairs]:
    """Repair and sample a mesh, unless a job that takes `bytes_per_face` for its result would not fit."""
    with stage("repair"):
        positions = lattice.to_voxels(mesh.vertices)
        require_fit(estimate := estimate_of(mesh, positions, lattice, bytes_per_face), device)
        repaired, whole = repaired_for(mesh, positions, estimate, reading)
        if whole is not estimate:
            require_fit(whole, device)

    with stage("signs and crossings", device):
        triangles = make_triangles(repaired.positions, repaired.faces, device)
        sampled, walls, cavities = sample(repaired, triangles)
    with stage("thin parts", device):
        crossings, middles, sheath, is_fused = _with_thin_parts(sampled, triangles, repaired)
        walls = None if is_fused else walls
    repairs = mesh.repairs + repaired.repairs + Repairs(thin_parts_thickened=bool(middles))
    added = repaired.positions[len(positions) :] * lattice.voxel_size + lattice.zero
    is_closed = not (middles or repaired.fillings)  # Any sheets are then scraps that lie in the solid.
    faces = repaired.faces[: repaired.caps[1]] if is_closed else repaired.faces
    source = np.concatenate([mesh.vertices, added]) if len(added) else mesh.vertices.copy(), faces
    bounding = triangles if repaired.fillings else _closed(repaired, triangles)
    solid = Solid(source, reading, bounding, sampled, crossings, walls, middles, sheath, origin)
    if repaired.may_trap_air:
        with stage("thin parts", device):
            filled, pockets = fill_cavities(solid, spared=cavities)
        return filled, repairs + Repairs(pockets_filled=pockets)
    return solid, repairs


def _closed(repaired: RepairedMesh, triangles: Triangles) -> Triangles:
    count = repaired.caps[1]
    return triangles.with_faces(triangles.faces[:count] if count else wp.empty(0, wp.vec3i, triangles.faces.device))


def sample(repaired: RepairedMesh, triangles: Triangles) -> "tuple[Crossings, wp.array | None, Grid | None]":
    """Give the surface of a mesh's closed parts and fillings, its `walls` as a `Solid` has them, and its cavities.

    The cavities are found only where other air may have to be told from them.
    """
    device, cavities = triangles.faces.device, None
    sampled, walls = rasterize(_closed(repaired, triangles), repaired.caps[0], repaired.repairs.cavities_kept > 0)
    if repaired.may_trap_air and len(repaired.cavities):
        cavities = rasterize(triangles.with_faces(upload(repaired.cavities, wp.vec3i, device)), 0, False)[0].grid
    if not repaired.fillings:
        return sampled, walls, cavities
    with stage("fillings", device):
        fillings = [filling_crossings(each, repaired.positions, device) for each in repaired.fillings]
        signs = [
            combined_signs(grid, cavities, operation=DIFFERENCE) if cavities else grid
            for grid in (each.grid for each in fillings)
        ]
        return carry_over(combined_signs(sampled.grid, *signs), sampled, *fillings), None, cavities


def _with_thin_parts(
    sampled: Crossings, triangles: Triangles, repaired: RepairedMesh
) -> "tuple[Crossings, Triangles | None, Crossings | None, bool]":
    """Give the surface without specks and with thin parts thickened, their middle sheets, the sheath of those,
    and whether fused sheaths were filled.
    """
    grid, uniform = sampled.grid, uniform_cells(sampled.grid)
    if not (repaired.caps[1] or repaired.fillings):
        sheath = sheath_crossings(triangles)
        return carry_over(remove_specks(sheath.grid, crumbs=False), sheath), triangles, sheath, False
    middles, fused = find_middles(triangles, repaired.caps, grid, uniform[0])
    beads = None
    if len(repaired.beads):
        beads = make_box_set(upload(np.floor(repaired.beads), wp.vec3i, grid.masks.device), 1, 2)
    if not middles:
        return carry_over(remove_specks(grid, spared=beads, uniform=uniform), sampled), None, None, False
    sheath = sheath_crossings(middles)
    signs = combined_signs(remove_specks(grid, bubbles=False, spared=beads, uniform=uniform), sheath.grid)
    signs = combined_signs(signs, fused) if fused else signs
    signs = remove_specks(signs, crumbs=False, spared=beads if repaired.repairs.cavities_kept else None)
    return carry_over(signs, sampled, sheath), middles, sheath, bool(fused)
