"""Volumes from other software: choose a grid, and read a level set or a fog as a signed field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import warp as wp

from ...kernels.core.arrays import upload
from ...kernels.grid.band import Band, Row, make_band
from ...kernels.grid.crossings import Crossings
from ...kernels.grid.topology import has_leaks, narrowed
from ...kernels.spatial.fixed_point import MAX_COORDINATE, bounds
from ..convert.from_mesh import from_mesh
from ..errors import EmptyError, VoxelsmithError, blaming, unknown
from ..geometry.geometry import Geometry
from ..geometry.lattice import Lattice
from ..geometry.source_mesh import source_mesh
from ..isosurface.derived import from_band
from ..isosurface.history import History
from ..isosurface.implicit import UNCLAMPED
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import SourceFaces
from ..meshing.quads import quad_mesh
from ..recipe.steps import HALF_WIDTH, MAX_HALF_WIDTH
from ..repair import Reading
from ..runtime.arguments import as_number
from ..runtime.memory_model import conversion_bytes
from ..steps.result import StepResult
from . import nanovdb
from .formats import VOLUME_SUFFIXES
from .grids import DENSITY, IS_EMPTY, Candidate, FloatGrid, UnusableGrid
from .vdb import reading as vdb
from .vdb.attributes import attribute_names, sample_grids

_FOG_SHARE = 0.1  # Of the densest value. For densities up to 1, that is where Blender meshes a fog.


@dataclass(frozen=True)
class ForeignField:
    """A signed field whose sample (i, j, k) lies at `matrix` times `shift + (i, j, k)`."""

    band: Band  # Not clamped, and in voxels if it holds distances.
    shift: tuple[int, ...]
    matrix: np.ndarray
    half_width: float | None  # Set for a level set whose background gives one.
    name: str

    @property
    def lattice(self) -> Lattice | None:
        """The field's own lattice, unless that is rotated, mirrored or stretched."""
        size = float(self.matrix[0, 0])
        if size > 0 and np.allclose(self.matrix[:3, :3], np.eye(3) * size, rtol=0, atol=1e-6 * size):
            return Lattice(size, self.shift, tuple(self.matrix[:3, 3].tolist()))
        return None


@dataclass(frozen=True, eq=False)
class VolumeHistory(History):
    """A volume that has attributes, which lie on the mesh of its surface."""

    source: SourceFaces

    @property
    def sources(self) -> Mapping[int, SourceFaces]:
        return {self.source.serial: self.source}

    def source_triangles(self, crossings: Crossings) -> np.ndarray:
        return self.source.nearest_to(crossings, margin=1)


def load_level_set(
    path: Path, name: str | None, threshold: float | None, half_width: float | None, device: wp.Device
) -> StepResult:
    """Read a .vdb or .nvdb file. See `read_field` and `as_level_set`."""
    suffix = path.suffix.lower()
    with blaming(f"Cannot read {path}"):
        if suffix not in VOLUME_SUFFIXES:
            raise VoxelsmithError("a volume is a .vdb or .nvdb file")
        candidates = vdb.candidates(path) if suffix == ".vdb" else nanovdb.candidates(path, device)
        found = read_field(candidates, name, threshold, device)
        result = as_level_set(found, half_width)
        others = attribute_names(path, found.name) if suffix == ".vdb" and len(candidates) > 1 else []
        return _with_attributes(result, path, others) if others else result


def _with_attributes(result: StepResult, path: Path, names: list[str]) -> StepResult:
    """Return a level set whose source is its own mesh, with the named grids' values at the vertices."""
    vertices, quads = quad_mesh(result.surface, result.lattice).arrays()
    mesh = Geometry(vertices, quads, attributes=sample_grids(path, names, vertices))
    history = VolumeHistory(SourceFaces(mesh, result.lattice))
    return replace(result, surface=Isosurface(result.surface.crossings, history))


def as_level_set(found: ForeignField, half_width: float | None) -> StepResult:
    """Return a field on its own lattice, by default with its own half width. It keeps values that reach that far."""
    width = half_width or found.half_width or HALF_WIDTH
    surface = from_band(found.band)
    if lattice := found.lattice:
        values = narrowed(found.band, width) if width <= (found.half_width or 0) else None
        return StepResult(surface, lattice, width, values=values)
    # A rotated or stretched grid has no lattice of cubes, so it goes by way of a mesh.
    vertices, faces = quad_mesh(surface, Lattice(1.0, found.shift)).arrays()
    linear = found.matrix[:3, :3]
    mesh = source_mesh(vertices @ linear.T + found.matrix[:3, 3], faces)
    lattice = Lattice.around(mesh.low, mesh.high, float(np.linalg.norm(linear, axis=0).min()))
    surface, repairs = from_mesh(mesh, lattice, Reading(), conversion_bytes(width), surface.device)
    return StepResult(surface, lattice, width, repairs)


def read_field(
    candidates: Sequence[Candidate], name: str | None, threshold: float | None, device: wp.Device
) -> ForeignField:
    """Read the grid called `name`, or else the first level set, the density, or the first that can be used."""
    if name and name not in (names := [each.name for each in candidates]):
        raise unknown("grid", name, names)
    candidates = [each for each in candidates if not name or each.name == name]
    threshold = None if threshold is None else as_number(threshold, "threshold")
    usable = [each for each in candidates if isinstance(each, FloatGrid)]
    if not usable:
        faults = "; ".join(f"{_title(each)} {each.fault}" for each in candidates if isinstance(each, UnusableGrid))
        is_empty = any(isinstance(each, UnusableGrid) and each.fault == IS_EMPTY for each in candidates)
        raise (EmptyError if is_empty else VoxelsmithError)(faults or "it has no grids")
    grid = min(usable, key=lambda each: (not each.is_level_set, each.name != DENSITY))
    level = threshold
    if level is None:
        level = 0 if grid.is_level_set else _FOG_SHARE * grid.largest
    side = 1 if grid.is_level_set else -1
    if side * (grid.background - level) < 0 or (side < 0 and grid.background == level):
        raise VoxelsmithError(f"{_title(grid)} would fill all space at threshold {level:.4g}")
    coords, values = grid.read(level)
    if not np.isfinite(values).all():
        raise VoxelsmithError(f"{_title(grid)} has values that are not finite numbers")
    size = abs(np.linalg.det(grid.matrix[:3, :3])) ** (1 / 3)
    signed = np.empty((len(coords) + 2, 64, 8), np.float32)
    signed[:-2] = (values.reshape(-1, 64, 8) - np.float32(level)) / np.float32(side * size)
    if not (signed[:-2] < 0).any():
        raise VoxelsmithError(f"{_title(grid)} has no values {'below' if side > 0 else 'above'} {level:.4g}")
    shift = Lattice.around(*bounds(coords * 8.0), 1.0).shift
    coords = coords - np.array(shift) // 8
    if abs(coords).max() * 8 >= MAX_COORDINATE:
        raise VoxelsmithError(f"{_title(grid)} reaches over {MAX_COORDINATE:,} voxels")
    band = make_band(upload(coords, wp.vec3i, device), upload(signed, Row, device), UNCLAMPED)
    if has_leaks(band.grid):
        raise VoxelsmithError(f"{_title(grid)} crosses {level:.4g} outside its leaves, so it has no closed surface")
    width = round(grid.background / size, 4)
    return ForeignField(
        band, shift, grid.matrix, width if side > 0 and level == 0 and 1 <= width <= MAX_HALF_WIDTH else None, grid.name
    )


def _title(grid: Candidate) -> str:
    return f"grid {grid.name!r}" if grid.name else "the unnamed grid"
