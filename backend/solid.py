"""A solid as triangles and signs, from which a mesh or a distance band of any width can be made."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
import warp as wp

from ..kernels.arrays import read_back, upload
from ..kernels.band import Band
from ..kernels.binning import Triangles, make_triangles
from ..kernels.cells import uniform_cells
from ..kernels.distance import index_triangles, measure
from ..kernels.grid import combined_signs, make_grid, signs_at, sort_cells
from ..kernels.mesh.measures import lattice_extent
from ..kernels.mesher import euler_number
from ..kernels.raster import rasterize
from ..kernels.specks import remove_specks
from ..kernels.surface import Surface, carry_over
from ..kernels.tangents import Tangents, triangle_tangents
from ..kernels.thin import find_middles
from ..kernels.thin.sheath import RADIUS, add_sheath, sheath_surface
from ..kernels.walls import remove_walls
from ..kernels.zones import make_zone
from .arguments import as_choice
from .body import Body
from .costs import THIN_BYTES
from .errors import EmptyError
from .lattice import Lattice
from .limits import Estimate, require_fit
from .mesh import SourceMesh
from .origins import Origin
from .recipe import Surfaces
from .repair import RepairedMesh, repair
from .report import Repairs, stage
from .tools.islands import fill_cavities

_WIDEST_CRACK = 0.002  # Of the longest side; a crack under a voxel wide is bridged in any case.
_SPARSE = 10  # A longest side this many times the root of the area is a gap between parts, not a part's size.


@dataclass(frozen=True, eq=False)
class Solid(Body):
    """The union of what `triangles` enclose and a sheath around `middles`."""

    is_exact = True
    source: tuple[np.ndarray, np.ndarray]  # The repaired mesh, in scene units.
    surfaces: str
    triangles: Triangles
    sampled: Surface  # The triangles exactly as the lattice meets them.
    surface: Surface  # What gets meshed: without specks, and with thin parts thickened.
    walls: wp.array
    middles: Triangles | None
    sheath: Surface | None
    origin: Origin | None

    @property
    def own_bytes(self) -> int:
        return (
            super().own_bytes * (2 if self.sampled is not self.surface else 1)
            + 50 * len(self.source[1])
            + (self.origin.bytes if self.origin else 0)
        )

    @property
    def origins(self) -> dict[int, Origin]:
        return {self.origin.serial: self.origin} if self.origin else {}

    @cached_property
    def tangents(self) -> Tangents:
        return triangle_tangents(self.surface, index_triangles(self.triangles, 0))

    @cached_property
    def tags(self) -> np.ndarray:
        return self.origin.tag(self.surface, margin=float(bool(self.middles))) if self.origin else super().tags

    def steady_band(self, width: float) -> Band:
        # Distances near inner walls are corrected leaf by leaf.
        return super().band(width) if read_back(self.walls).any() else self.band(width)

    def band(self, width: float) -> Band:
        """Give exact distances, `width` voxels each way."""
        with stage("distances", self.walls.device):
            nearby = index_triangles(self.triangles, width)
            middles = index_triangles(self.middles, width + RADIUS) if self.middles else None
            cells = sort_cells(nearby.cells, middles.cells) if middles else nearby.cells
            masks = signs_at(cells, self.sampled[0])
            band = Band(make_grid(cells, masks), measure(nearby, cells, masks, width), width)
            remove_walls(self.sampled, nearby, self.walls, band)
            if middles and self.sheath:
                add_sheath(band, middles, self.sheath[0])
            return band


def estimate_of(mesh: SourceMesh, positions: np.ndarray, lattice: Lattice, bytes_per_face: float) -> Estimate:
    reach = float(abs(lattice.to_voxels(np.array([mesh.low, mesh.high]))).max())
    return Estimate(lattice.voxel_size, reach, *lattice_extent(positions, mesh.faces), len(mesh.faces), bytes_per_face)


def repaired_for(
    mesh: SourceMesh, positions: np.ndarray, estimate: Estimate, surfaces: str
) -> tuple[RepairedMesh, Estimate]:
    """Repair a mesh, and add what its caps and sheets need to the estimate."""
    size = min(mesh.longest_side / estimate.voxel_size, _SPARSE * estimate.faces**0.5)
    repaired = repair(positions, mesh.faces, surfaces, max(1, _WIDEST_CRACK * size))
    if len(repaired.faces) == 0:
        raise EmptyError("The mesh has no faces with any area")
    if repaired.caps[0] == len(repaired.faces):
        return repaired, estimate
    caps, sheets = (lattice_extent(positions, faces)[0] for faces in np.split(repaired.faces, repaired.caps)[1:])
    return repaired, replace(
        estimate, faces=estimate.faces + caps + sheets * (1 + 2 * THIN_BYTES / estimate.bytes_per_face)
    )


def make_solid(
    mesh: SourceMesh,
    lattice: Lattice,
    surfaces: str,
    bytes_per_face: float,
    device: wp.Device,
    origin: Origin | None = None,
) -> tuple[Body, Repairs]:
    """Repair and sample a mesh, unless a job that takes `bytes_per_face` for its result would not fit."""
    as_choice(surfaces, "surfaces", get_args(Surfaces))
    with stage("repair"):
        positions = lattice.to_voxels(mesh.vertices)
        require_fit(estimate := estimate_of(mesh, positions, lattice, bytes_per_face), device)
        repaired, whole = repaired_for(mesh, positions, estimate, surfaces)
        if whole is not estimate:
            require_fit(whole, device)
        first_cap, first_sheet = repaired.caps

    with stage("signs and crossings", device):
        triangles = make_triangles(positions, repaired.faces, device)
        closed = triangles.with_faces(triangles.faces[:first_sheet] if first_sheet else wp.empty(0, wp.vec3i, device))
        sampled, walls = rasterize(closed, first_cap, repaired.repairs.cavities_kept > 0)
    with stage("thin parts", device):
        uniform = uniform_cells(sampled[0])
        middles = find_middles(triangles, repaired.caps, sampled[0], uniform[0]) if first_sheet else triangles
        sheath = sheath_surface(middles) if middles else None
        beads = make_zone(upload(np.floor(repaired.beads), wp.vec3i, device), 1, 2) if len(repaired.beads) else None
        if not sheath:
            surface = carry_over(remove_specks(sampled[0], spared=beads, uniform=uniform), sampled)
        elif first_sheet:
            signs = combined_signs(remove_specks(sampled[0], bubbles=False, spared=beads, uniform=uniform), sheath[0])
            surface = carry_over(
                remove_specks(signs, crumbs=False, spared=beads if repaired.repairs.cavities_kept else None),
                sampled,
                sheath,
            )
        else:
            surface = carry_over(remove_specks(sheath[0], crumbs=False), sheath)
    repairs = mesh.repairs + repaired.repairs + Repairs(thin_parts_thickened=bool(middles))
    source = mesh.vertices.copy(), repaired.faces
    solid = Solid(source, surfaces, closed, sampled, surface, walls, middles, sheath, origin)
    has_sheets = first_sheet < len(repaired.faces) and surfaces != "sheet"
    if has_sheets and not repairs.cavities_kept and euler_number(surface) != 2:
        with stage("thin parts", device):  # Air that sheets shut in, such as under a lid, was never meant as a cavity.
            filled, pockets = fill_cavities(solid)
        return filled, repairs + Repairs(pockets_filled=pockets)
    return solid, repairs
