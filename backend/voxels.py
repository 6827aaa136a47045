"""The public set of cells. It checks arguments and converts units; the work is done in `occupancy`."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import numpy as np
import warp as wp

from ..kernels.core.arrays import read_back, upload
from ..kernels.grid.crossings import place_crossings
from ..kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION, Grid, make_grid
from ..kernels.mesh.measures import lattice_extent
from ..kernels.occupancy import build
from ..kernels.occupancy.orthographic import fill_orthographic
from ..kernels.spatial.fixed_point import MAX_COORDINATE, bounds
from .convert import dense_cells, voxelize
from .convert.cells import cells_of, lattice_for
from .errors import VoxelsmithError, blaming
from .geometry.lattice import Lattice
from .geometry.source_mesh import checked_faces
from .io import nanovdb
from .io.atomic import replacing
from .io.formats import VOLUME_SUFFIXES
from .io.vdb.reading import empty_lattice
from .io.vdb.writing import write_cells
from .level_set import LevelSet
from .meshing import cubes
from .recipe.steps import Connectivity
from .runtime import memory_model
from .runtime.arguments import as_array, as_choice, as_count, as_finite_points, as_number, as_points
from .runtime.budget import require_bytes, require_fit
from .runtime.devices import DeviceName, choose_device, run_with_fallback, threaded
from .runtime.memory_model import CELL_BYTES, MESH_BYTES, Estimate
from .runtime.time_model import VOXELIZING, Workload
from .steps.result import StepResult
from .tools import morphology

_ORDERS = "sorted", "grid"


@dataclass(frozen=True, eq=False, repr=False)
class Voxels:
    """An immutable, sparse set of cubic cells. Cell (i, j, k) has its lowest corner at origin + (i, j, k) * voxel_size.

    Make one with a `from_` method or `load`. It may be empty. Refusals raise `VoxelsmithError`.
    """

    grid: Grid
    voxel_size: float
    _origin: tuple[float, ...]

    @classmethod
    def from_mesh(
        cls,
        vertices: Any,
        faces: Any,
        voxel_size: float | None = None,
        *,
        origin: Any = None,
        solid: bool = False,
        device: DeviceName = None,
    ) -> "Voxels":
        """Set each cell that a triangle or quad touches, and if `solid` also those within.

        By default the voxel size is 1% of the bounding diagonal, and the origin is half a cell below the box.
        """
        choose_device(device)
        points = as_points(vertices, "vertices")
        if as_array(faces, "faces", "iu").size == 0:
            return cls.from_points(points[:0], voxel_size, origin=origin, device=device)
        triangles = checked_faces(points, faces)[0]
        if not (is_finite := np.isfinite(points)).all():
            points = np.where(is_finite.all(axis=1, keepdims=True), points, points[triangles[0, 0]])
        size, corner, box = lattice_for(points, voxel_size, origin)
        positions = np.divide(points - corner, size, order="C")
        lines, planes = lattice_extent(positions, triangles)
        cell_bytes = memory_model.SOLID_VOXEL_BYTES if solid else memory_model.SURFACE_VOXEL_BYTES
        estimate = Estimate(size, lines, cell_bytes, abs(box).max(), planes, len(triangles))

        def convert(chosen: wp.Device) -> Grid:
            require_fit(estimate, chosen)
            return voxelize.from_mesh(positions, triangles, solid, chosen)

        work = Workload().plus(VOXELIZING, lines + len(triangles))
        return cls(run_with_fallback(convert, device, lambda: work)[0], size, tuple(corner.tolist()))

    @classmethod
    @threaded
    def from_points(
        cls, points: Any, voxel_size: float | None = None, *, origin: Any = None, device: DeviceName = None
    ) -> "Voxels":
        """Set each cell that holds a point. The defaults are those of `from_mesh`."""
        given = as_points(points, "points")
        size, corner, box = lattice_for(given, voxel_size, origin)
        cells = cells_of(given, corner, size, choose_device(device)[0])
        return cls(build.from_cells(cells, box), size, tuple(corner.tolist()))

    @classmethod
    @threaded
    def from_cells(
        cls, cells: Any, voxel_size: float = 1.0, *, origin: Any = (0, 0, 0), device: DeviceName = None
    ) -> "Voxels":
        """Set the cells (n, 3), which may be negative or repeated."""
        given = _as_cells(cells)
        box = _within_reach(np.array(bounds(given)) if len(given) else np.zeros((2, 3)))
        return cls._on(build.from_cells(upload(given, wp.vec3i, choose_device(device)[0]), box), voxel_size, origin)

    @classmethod
    @threaded
    def from_dense(
        cls,
        values: Any,
        voxel_size: float = 1.0,
        *,
        origin: Any = (0, 0, 0),
        corner: Any = (0, 0, 0),
        device: DeviceName = None,
    ) -> "Voxels":
        """Set the cells that are not zero in an array indexed [x, y, z], whose first cell is `corner`."""
        array = as_array(values, "values", "fiub")
        first = _as_cell(corner, "corner")
        if array.ndim != 3:
            raise VoxelsmithError(f"Expected values as a 3D array indexed [x, y, z], got shape {array.shape}")
        _within_reach(np.array([first, first + array.shape]))
        grid = dense_cells.from_dense(array.astype(bool, copy=False), first, choose_device(device)[0])
        return cls._on(grid, voxel_size, origin)

    @classmethod
    def from_level_set(cls, level_set: LevelSet) -> "Voxels":
        """Set a cell around each sample that is inside."""
        if not isinstance(level_set, LevelSet):
            raise VoxelsmithError(f"Expected a LevelSet, got {level_set!r}")
        return cls._on(
            level_set.result.surface.grid,
            level_set.voxel_size,
            level_set.result.lattice.zero - level_set.voxel_size / 2,
        )

    @classmethod
    @threaded
    def from_volume(cls, volume: wp.Volume) -> "Voxels":
        """Set the active voxels of a NanoVDB index grid, on its own lattice and device."""
        cells, size, center = nanovdb.read_cells(volume)
        return cls.from_cells(cells, size, origin=center - size / 2, device=volume.device)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: DeviceName = None) -> "Voxels":
        """Read an index grid from a .nvdb file, or whatever `LevelSet.load` reads."""
        with blaming(f"Cannot read {path}"):
            suffix = Path(path).suffix.lower()
            if suffix == ".nvdb":
                volume = nanovdb.read_volumes(Path(path), choose_device(device)[0])[0]
                if volume.is_index:
                    return cls.from_volume(volume)
            elif suffix == ".vdb" and (lattice := empty_lattice(Path(path))):
                size, center = lattice
                return cls.from_cells([], size, origin=center - size / 2, device=device)
        return cls.from_level_set(LevelSet.load(path, device=device))

    @classmethod
    def _on(cls, grid: Grid, voxel_size: float, origin: Any) -> "Voxels":
        size = as_number(voxel_size, "voxel_size", 1e-30)
        corner = as_finite_points(origin, "origin", 1)[0]
        return cls(grid, size, tuple(corner.tolist()))

    @property
    def origin(self) -> np.ndarray:
        return np.array(self._origin)

    @property
    def device(self) -> wp.Device:
        return self.grid.masks.device

    @cached_property
    def count(self) -> int:
        return build.count_cells(self.grid)

    def __len__(self) -> int:
        return self.count

    def __repr__(self) -> str:
        return f"<Voxels: voxel size {self.voxel_size:.4g}, {self.count:,} cells, on {self.device}>"

    def _morphed(self, connectivity: int, iterations: int, *signs: int) -> "Voxels":
        return replace(self, grid=morphology.morph(self.grid, *_checked_morphology(connectivity, iterations), *signs))

    @threaded
    def dilate(self, connectivity: int = 6, iterations: int = 1) -> "Voxels":
        """Add the neighbors of every cell: 6 across faces, 18 also across edges, or 26 also across corners."""
        return self._morphed(connectivity, iterations, 1)

    @threaded
    def erode(self, connectivity: int = 6, iterations: int = 1) -> "Voxels":
        """Keep the cells whose neighbors are all set."""
        return self._morphed(connectivity, iterations, -1)

    @threaded
    def closing(self, connectivity: int = 6, iterations: int = 1) -> "Voxels":
        """Dilate, and then erode as far."""
        return self._morphed(connectivity, iterations, 1, -1)

    @threaded
    def opening(self, connectivity: int = 6, iterations: int = 1) -> "Voxels":
        """Erode, and then dilate as far."""
        return self._morphed(connectivity, iterations, -1, 1)

    @threaded
    def surface(self, connectivity: int = 6, iterations: int = 1) -> "Voxels":
        """Keep the cells that `erode` removes."""
        return replace(self, grid=morphology.outer_cells(self.grid, *_checked_morphology(connectivity, iterations)))

    @threaded
    def fill_cavities(self) -> "Voxels":
        """Set the cells from which no path across faces leads out."""
        return replace(self, grid=morphology.fill_cavities(self.grid))

    @threaded
    def fill_orthographic(self) -> "Voxels":
        """Set the cells that lie between set cells along all three axes."""
        return replace(self, grid=fill_orthographic(self.grid))

    def union(self, *others: "Voxels") -> "Voxels":
        return self._combine(UNION, others)

    def intersection(self, *others: "Voxels") -> "Voxels":
        return self._combine(INTERSECTION, others)

    def difference(self, *others: "Voxels") -> "Voxels":
        return self._combine(DIFFERENCE, others)

    @threaded
    def _combine(self, operation: int, others: tuple["Voxels", ...]) -> "Voxels":
        for other in others:
            if not isinstance(other, Voxels):
                raise VoxelsmithError(f"Expected Voxels, got {other!r}")
            is_alike = abs(other.voxel_size / self.voxel_size - 1) < 1e-7
            if not is_alike or abs(other.origin - self.origin).max() > 1e-3 * self.voxel_size:
                raise VoxelsmithError(
                    f"The lattices differ: voxel size {self.voxel_size} from {self._origin}, and"
                    f" {other.voxel_size} from {other._origin}. Resample one, or give both the same origin"
                )
        grids = (each._grid_on(self.device) for each in others)
        return replace(self, grid=morphology.combine(operation, self.grid, *grids))

    def _grid_on(self, device: wp.Device) -> Grid:
        if device == self.device:
            return self.grid
        return make_grid(self.grid.coords.to(device), self.grid.masks.to(device))

    @threaded
    def resample(self, voxel_size: float | None = None, *, origin: Any = None) -> "Voxels":
        """Return the cells of another lattice whose centers lie in set cells."""
        size = self.voxel_size if voxel_size is None else voxel_size
        target = self._on(self.grid, size, self._origin if origin is None else origin)
        ratio = target.voxel_size / self.voxel_size
        shift = (target.origin - self.origin) / self.voxel_size
        return replace(target, grid=morphology.resampled(self.grid, ratio, shift))

    @threaded
    def cells(self, order: str = "sorted") -> np.ndarray:
        """Return the set cells (n, 3): "sorted" by x, y and z, or in the "grid" order of `to_volume`'s indices."""
        if as_choice(order, "order", _ORDERS) == "grid":
            return read_back(self.to_volume().get_voxels()).reshape(-1, 3).copy()
        return read_back(self._listed()).copy()

    def centers(self, order: str = "sorted") -> np.ndarray:
        return self.origin + (self.cells(order) + 0.5) * self.voxel_size

    def _listed(self, bytes_per_cell: float = CELL_BYTES) -> wp.array:
        require_bytes(
            self.count * bytes_per_cell, self.device, f"A list of {self.count:,} cells", limit=self.count >= 1 << 31
        )
        return build.list_cells(self.grid)

    def cells_at(self, points: Any) -> np.ndarray:
        """Return the cell that each point lies in, whether it is set or not."""
        places = (as_finite_points(points, "points") - self.origin) / self.voxel_size
        return np.floor(places.clip(-(2.0**62), 2.0**62)).astype(np.int64)

    def contains(self, points: Any) -> np.ndarray:
        """Tell for each point whether its cell is set."""
        return self.contains_cells(self.cells_at(points))

    @threaded
    def contains_cells(self, cells: Any) -> np.ndarray:
        near = _as_cells(cells).clip(-MAX_COORDINATE - 512, MAX_COORDINATE + 512)
        return read_back(build.contains(self.grid, upload(near, wp.vec3i, self.device))).copy()

    @threaded
    def corners(self, order: str = "sorted") -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct corners (m, 3) as integers like cells, and each cell's eight, `x * 4 + y * 2 + z`."""
        require_bytes(
            self.count * memory_model.CORNER_CELL_BYTES,
            self.device,
            f"The corners of {self.count:,} cells",
            limit=self.count >= 1 << 27,
        )
        return cubes.corner_lattice(self.cells(order), self.device)

    @threaded
    def to_dense(self, corner: Any = None, shape: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Return a boolean array indexed [x, y, z], and its first cell. By default it just holds all set cells."""
        first = self._box[0] if corner is None else _within_reach(_as_cell(corner, "corner"))
        sizes = (self._box[1] - first).clip(0) if shape is None else _as_cell(shape, "shape")
        if sizes.min() < 0:
            raise VoxelsmithError(f"Expected a shape without negative sizes, got {shape!r}")
        dense_cells.require_dense(sizes, memory_model.DENSE_CELL_BYTES)
        _within_reach(first + sizes)
        return dense_cells.to_dense(self.grid, first, sizes), first.copy()

    def to_field(self, padding: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return float32 ones and zeros [x, y, z] with an empty border, and the centers of the first and last cell."""
        border = as_count(padding, "padding", 0, 1000)
        first = self._box[0] - border
        sizes = self._box[1] - self._box[0] + 2 * border
        dense_cells.require_dense(sizes, memory_model.DENSE_FIELD_BYTES)
        ends = self.origin + (first + np.array([[0.5], [-0.5]]) + [[0], [1]] * sizes) * self.voxel_size
        return self.to_dense(first, sizes)[0].astype(np.float32), ends

    @cached_property
    def _box(self) -> np.ndarray:
        """The lowest set cell, and the one past the highest."""
        points = read_back(place_crossings(morphology.cell_surface(self.grid).crossings)[0])
        return np.ceil(bounds(points) if len(points) else np.zeros((2, 3))).astype(np.int64)

    @threaded
    def to_mesh(self, *, inner_faces: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return cubes that share their corners, as vertices and outward quads. `inner_faces` keeps all six of each."""
        if inner_faces:
            corners, quads = cubes.whole_cubes(*self.corners())
        else:
            surface = morphology.cell_surface(self.grid)
            require_bytes(surface.faces * MESH_BYTES, self.device)
            corners, quads = cubes.outer_faces(surface.crossings)
        return self.origin + corners * self.voxel_size, quads

    @threaded
    def to_level_set(self) -> LevelSet:
        """Return a level set whose samples are the cells' centers. It cannot be empty."""
        lattice = Lattice(self.voxel_size, origin=tuple(self._center.tolist()))
        return LevelSet(StepResult(morphology.cell_surface(self.grid), lattice))

    @property
    def _center(self) -> np.ndarray:
        return self.origin + self.voxel_size / 2

    @threaded
    def to_volume(self) -> wp.Volume:
        """Return a NanoVDB index grid whose active voxels are the set cells."""
        return nanovdb.index_grid(self._listed(memory_model.INDEX_GRID_CELL_BYTES), self.voxel_size, self._center)

    @threaded
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an index grid to a .nvdb file, or a density of ones to a .vdb file, whole or not at all."""
        suffix = Path(path).suffix.lower()
        if suffix not in VOLUME_SUFFIXES:
            raise VoxelsmithError(f"Cannot write {path}: voxels are saved as .vdb or .nvdb")
        with replacing(Path(path)) as draft:
            if suffix == ".vdb":
                write_cells(self.grid, self.voxel_size, self._center, draft)
            else:
                nanovdb.save(self.to_volume(), draft)


def _checked_morphology(connectivity: Any, iterations: Any) -> tuple[int, int]:
    return as_choice(connectivity, "connectivity", get_args(Connectivity)), as_count(iterations, "iterations", 0)


def _as_cells(cells: Any) -> np.ndarray:
    given = as_array(cells, "cells", "iu")
    if given.size and (given.ndim > 2 or given.shape[-1:] != (3,)):
        raise VoxelsmithError(f"Expected cells of shape (n, 3), got {given.shape}")
    given = given.reshape(-1, 3)
    return given if given.dtype in (np.int32, np.int64) else np.minimum(given, 2.0**62).astype(np.int64)


def _as_cell(cell: Any, name: str) -> np.ndarray:
    if (given := as_array(cell, name, "iu")).shape != (3,):
        raise VoxelsmithError(f"Expected {name} as three integers, got {cell!r}")
    return given.astype(np.int64)


def _within_reach(cells: np.ndarray) -> np.ndarray:
    if (reach := abs(cells.astype(float)).max()) >= MAX_COORDINATE + 256:
        raise VoxelsmithError(f"A cell lies {reach:,.0f} from the origin, and the limit is {MAX_COORDINATE:,}")
    return cells
