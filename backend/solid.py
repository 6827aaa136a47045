"""A solid as triangles and signs, from which a mesh or a distance band of any width can be made."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import warp as wp

from ..kernels.band import Band, band_around, surface_of
from ..kernels.binning import Triangles, bin_triangles, make_triangles
from ..kernels.distance import measure
from ..kernels.grid import make_grid, new_masks, signs_at, sort_cells
from ..kernels.mesh.measures import lattice_extent
from ..kernels.mesher import build_triangles
from ..kernels.raster import rasterize
from ..kernels.sheath import RADIUS, add_sheath, sheath_surface
from ..kernels.specks import remove_specks
from ..kernels.surface import Surface, unite
from ..kernels.thin import find_middles
from ..kernels.walls import remove_walls
from .errors import VoxelsmithError, unknown
from .lattice import Lattice, checked_voxel_size
from .limits import THIN_BYTES, Estimate, require_fit
from .mesh import SourceMesh
from .recipe import Surfaces
from .repair import repair
from .report import Repairs, stage

_WIDEST_CRACK = 0.002  # Of the longest side; a crack under a voxel wide is bridged in any case.
_SPARSE = 10  # A longest side this many times the root of the area is a gap between parts, not a part's size.


@dataclass(frozen=True)
class Solid:
    """The union of what `triangles` enclose and a sheath around `middles`."""

    triangles: Triangles
    sampled: Surface  # The triangles exactly as the lattice meets them.
    surface: Surface  # What gets meshed: without specks, and with thin parts thickened.
    walls: wp.array | None = None
    middles: Triangles | None = None

    @classmethod
    def from_band(cls, band: Band) -> "Solid":
        surface = surface_of(band)
        return cls(build_triangles(surface), surface, surface)

    def band(self, width: float, level: float = 0) -> Band:
        """Give distances, `width` voxels each way, from the surface that lies `level` voxels outside this one."""
        reach, device = width + abs(level), self.triangles.faces.device
        with stage("distances", device):
            bins = bin_triangles(self.triangles, reach)
            cells = bins.cells
            if self.middles:
                middle_bins = bin_triangles(self.middles, reach + RADIUS)
                cells = sort_cells(cells, middle_bins.cells)
            masks = signs_at(cells, self.sampled[0])
            values = measure(self.triangles, bins, cells, masks, reach)
            had_walls = self.walls is not None and remove_walls(self.sampled, self.walls, cells, values, reach)
            if self.middles:
                add_sheath(
                    measure(self.middles, middle_bins, cells, new_masks(len(cells), device), reach + RADIUS), values
                )
            if level or had_walls or self.middles:
                return band_around(cells, values, level, width)
            return Band(make_grid(cells, masks), values, width)


def make_solid(
    mesh: SourceMesh, voxel_size: float, surfaces: str, bytes_per_face: float, device: wp.Device
) -> tuple[Solid, Lattice, Repairs]:
    """Repair and sample a mesh, unless a job that takes `bytes_per_face` for its result would not fit."""
    if surfaces not in get_args(Surfaces):
        raise unknown("value of surfaces", surfaces, get_args(Surfaces))
    with stage("repair"):
        lattice = Lattice.around(mesh.low, mesh.high, checked_voxel_size(voxel_size, mesh.longest_side))
        positions = lattice.to_voxels(mesh.vertices)
        reach = float(abs(lattice.to_voxels(np.array([mesh.low, mesh.high]))).max())
        lines, planes = lattice_extent(positions, mesh.faces)
        estimate = Estimate(lattice.voxel_size, reach, lines, planes, len(mesh.faces), bytes_per_face)
        require_fit(estimate, device)
        size = min(mesh.longest_side / lattice.voxel_size, _SPARSE * lines**0.5)
        repaired = repair(positions, mesh.faces, surfaces, max(1, _WIDEST_CRACK * size))
        first_cap, first_sheet = repaired.caps
        if len(repaired.faces) == 0:
            raise VoxelsmithError("The mesh has no faces with any area")
        if first_cap < len(repaired.faces):
            caps, sheets = (
                lattice_extent(positions, faces)[0] for faces in np.split(repaired.faces, repaired.caps)[1:]
            )
            extra = caps + sheets * (1 + 2 * THIN_BYTES / bytes_per_face)
            require_fit(replace(estimate, faces=lines + extra), device)

    with stage("signs and crossings", device):
        triangles = make_triangles(positions, repaired.faces, device)
        closed = triangles.with_faces(triangles.faces[:first_sheet] if first_sheet else wp.empty(0, wp.vec3i, device))
        sampled, walls = rasterize(closed, first_cap)
    with stage("thin parts", device):
        if first_sheet:
            surface = remove_specks(sampled, crumbs=True)
            if middles := find_middles(triangles, repaired.caps, sampled[0]):
                surface = remove_specks(unite(surface, sheath_surface(middles)), crumbs=False)
        else:
            surface, middles = remove_specks(sheath_surface(triangles), crumbs=False), triangles
    repairs = mesh.repairs + repaired.repairs + Repairs(thin_parts_thickened=bool(middles))
    return Solid(closed, sampled, surface, walls, middles), lattice, repairs
