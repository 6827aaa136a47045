"""Read .vdb files with the OpenVDB that comes with Blender."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import warp as wp

from ....kernels.core.arrays import read_back, upload
from ....kernels.grid.grid import unique_coords
from ...errors import VoxelsmithError, reason_of
from ..atomic import use_utf8_paths
from ..grids import IS_EMPTY, Candidate, FloatGrid, UnusableGrid
from .structure import require_whole_vdb

_FAR = 2.0**80  # A step so long that the transform's translation does not round it.


@cache
def openvdb() -> ModuleType:
    use_utf8_paths()
    try:
        return _import_openvdb()
    except ImportError as error:
        advice = "Another library's TBB may be in the way: import bpy before Open3D, or use .nvdb"
        raise VoxelsmithError(f"Blender's OpenVDB does not load ({error}). {advice}") from error


def _import_openvdb() -> ModuleType:
    """Import OpenVDB, which the `bpy` wheel keeps off the import path and Blender before 4.4 names otherwise."""
    for name in ("openvdb", "pyopenvdb"):
        if name in sys.modules or find_spec(name):
            return importlib.import_module(name)
    folders = [str(folder) for entry in sys.path for folder in Path(entry).glob("bpy/*/python/lib/**/site-packages")]
    spec = PathFinder.find_spec("openvdb", folders)
    if spec is None or spec.loader is None:
        raise VoxelsmithError(
            "reading .vdb files needs Blender's OpenVDB, and neither Blender nor bpy is here; .nvdb files need neither"
        )
    module = sys.modules["openvdb"] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def empty_lattice(path: Path) -> tuple[float, np.ndarray] | None:
    """Return the voxel size and first centre of a file that holds one grid without voxels, or else None."""
    with suppress(OSError, RuntimeError, TypeError, LookupError, ValueError):
        require_whole_vdb(path)
        first, *others = openvdb().readAllGridMetadata(str(path))
        if not others and first.metadata.get("file_voxel_count") == 0:
            return first.transform.voxelSize()[0], np.array(first.transform.indexToWorld((0, 0, 0)))
    return None


def candidates(path: Path) -> list[Candidate]:
    """List the grids of a .vdb file."""
    vdb = openvdb()
    with reading_faults():
        require_whole_vdb(path)
        return [_candidate(vdb, str(path), each) for each in vdb.readAllGridMetadata(str(path))]


@contextmanager
def reading_faults() -> Iterator[None]:
    """Turn what OpenVDB raises about a file into a refusal."""
    try:
        yield
    except MemoryError as error:
        raise VoxelsmithError("it is damaged, or too large for the memory that is free") from error
    except UnicodeDecodeError as error:  # Of a name, or of OpenVDB's message about it.
        raise VoxelsmithError("it is damaged, or has a name that is not UTF-8") from error
    except (OSError, RuntimeError, TypeError, LookupError, ValueError) as error:
        raise VoxelsmithError(reason_of(error)) from error


def _candidate(vdb: ModuleType, path: str, described: Any) -> Candidate:
    name = described.name
    if not isinstance(described, vdb.FloatGrid):
        return UnusableGrid(name, f"holds {getattr(described, 'valueTypeName', 'another type')} and not float")
    grid = vdb.read(path, name)
    if not grid.transform.isLinear:
        return UnusableGrid(name, "lies in a frustum")
    if grid.activeVoxelCount() == 0:
        return UnusableGrid(name, IS_EMPTY)
    matrix = matrix_of(grid)
    least, largest = grid.evalMinMax()
    kind = grid.metadata.get("class")
    is_level_set = kind == "level set" or (kind != "fog volume" and least < 0)
    return FloatGrid(name, is_level_set, grid.background, largest, matrix, partial(_read_leaves, vdb, grid, matrix))


def matrix_of(grid: Any) -> np.ndarray:
    """Return a linear transform, from sample numbers to space."""
    origin, *ends = (np.array(grid.transform.indexToWorld(each)) for each in (np.eye(4, 3, -1) * _FAR).tolist())
    matrix = np.eye(4)
    matrix[:3, :3] = (np.array(ends) - origin).T / _FAR
    matrix[:3, 3] = origin
    return matrix


def _read_leaves(vdb: ModuleType, grid: Any, matrix: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Python cannot list a grid's leaves, so they are found around OpenVDB's own mesh of the level."""
    reach = 1.5 + (grid.background / abs(np.linalg.det(matrix)) ** (1 / 3) if level == 0 else 0)
    grid.transform = vdb.createLinearTransform()
    try:
        points = grid.convertToQuads(level)[0]
    except ValueError as error:
        raise VoxelsmithError("it has values that are not finite numbers") from error
    coords = _distinct(np.floor(points / 8))
    rings = int(np.ceil(min(reach, 66) / 8))
    for axis in np.eye(3, dtype=np.int32):
        coords = _distinct(coords[:, None] + np.outer(range(-rings, rings + 1), axis))
    values = np.empty((len(coords), 8, 8, 8), np.float32)
    for leaf, corner in zip(values, (coords * 8).tolist(), strict=True):
        grid.copyToArray(leaf, corner)
    return coords, values


def _distinct(coords: np.ndarray) -> np.ndarray:
    return read_back(unique_coords(upload(coords.reshape(-1, 3), wp.vec3i)))
