"""Read and write .vdb files with the OpenVDB that comes with Blender."""

import importlib
import sys
from functools import cache, partial
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import warp as wp

from ..kernels.arrays import read_back, upload
from ..kernels.band import Band
from ..kernels.grid import sort_cells
from ..kernels.lookup import gather_blocks
from .errors import VoxelsmithError
from .lattice import Lattice
from .volumes import Candidate, FloatGrid, UnusableGrid

GRID_NAME = "surface"
_BLOCK = 2  # Leaves along a side of one copy: half the time of single leaves, and less than larger blocks.
_BATCH = 512
_FAR = 2.0**80  # A step so long that the transform's translation does not round it.


@cache
def openvdb() -> ModuleType:
    """Import OpenVDB, which the `bpy` wheel keeps off the import path and Blender before 4.4 names otherwise."""
    for name in ("openvdb", "pyopenvdb"):
        if name in sys.modules or find_spec(name):
            return importlib.import_module(name)
    folders = [str(folder) for entry in sys.path for folder in Path(entry).glob("bpy/*/python/lib/**/site-packages")]
    spec = PathFinder.find_spec("openvdb", folders)
    if spec is None or spec.loader is None:
        raise VoxelsmithError(
            ".vdb files need Blender's OpenVDB, and neither Blender nor bpy is here; .nvdb files do not"
        )
    module = sys.modules["openvdb"] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def write_vdb(band: Band, lattice: Lattice, path: Path) -> None:
    """Write a level set in which exactly the band is active."""
    vdb, device, size = openvdb(), band.values.device, lattice.voxel_size
    grid = vdb.FloatGrid(float(np.float32(size) * np.float32(band.width)))
    corners = read_back(sort_cells(upload(read_back(band.grid.cells) & -_BLOCK, wp.vec3i, device)))
    for start in range(0, len(corners), _BATCH):
        batch = corners[start : start + _BATCH]
        # Only plus the background is stored as inactive; the flood fill gives the interior its sign back.
        blocks = gather_blocks(band, upload(batch, wp.vec3i, device), (_BLOCK,) * 3, size, deep=band.width)
        values = read_back(blocks).reshape(-1, *[8 * _BLOCK] * 3).copy()  # OpenVDB wants a writable array.
        for block, corner in zip(values, (batch * 8).tolist(), strict=True):
            grid.copyFromArray(block, corner)
    grid.signedFloodFill()
    matrix = np.diag([size, size, size, 1.0])
    matrix[3, :3] = lattice.zero
    grid.name, grid.gridClass, grid.transform = (
        GRID_NAME,
        vdb.GridClass.LEVEL_SET,
        vdb.createLinearTransform(matrix.tolist()),
    )
    vdb.write(str(path), grids=[grid])


def candidates(path: Path) -> list[Candidate]:
    """List the grids of a .vdb file."""
    vdb = openvdb()
    try:
        return [_candidate(vdb, str(path), each) for each in vdb.readAllGridMetadata(str(path))]
    except (OSError, RuntimeError, TypeError, LookupError) as error:
        raise VoxelsmithError(str(error)) from error


def _candidate(vdb: ModuleType, path: str, described: Any) -> Candidate:
    name = described.name
    if not isinstance(described, vdb.FloatGrid):
        return UnusableGrid(name, f"holds {getattr(described, 'valueTypeName', 'another type')} and not float")
    grid = vdb.read(path, name)
    if not grid.transform.isLinear:
        return UnusableGrid(name, "lies in a frustum")
    if grid.activeVoxelCount() == 0:
        return UnusableGrid(name, "is empty")
    origin, *ends = (np.array(grid.transform.indexToWorld(each)) for each in (np.eye(4, 3, -1) * _FAR).tolist())
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = (np.array(ends) - origin).T / _FAR, origin
    (least, largest), kind = grid.evalMinMax(), grid.metadata.get("class")
    is_level_set = kind == "level set" or (kind != "fog volume" and least < 0)
    return FloatGrid(name, is_level_set, grid.background, largest, matrix, partial(_read_leaves, vdb, grid, matrix))


def _read_leaves(vdb: ModuleType, grid: Any, matrix: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Python cannot list a grid's leaves, so they are found around OpenVDB's own mesh of the level."""
    reach = 1.5 + (grid.background / abs(np.linalg.det(matrix)) ** (1 / 3) if level == 0 else 0)
    grid.transform = vdb.createLinearTransform()
    cells = _distinct(np.floor(grid.convertToQuads(level)[0] / 8))
    rings = int(np.ceil(min(reach, 66) / 8))
    for axis in np.eye(3, dtype=np.int32):
        cells = _distinct(cells[:, None] + np.outer(range(-rings, rings + 1), axis))
    values = np.empty((len(cells), 8, 8, 8), np.float32)
    for leaf, corner in zip(values, (cells * 8).tolist(), strict=True):
        grid.copyToArray(leaf, corner)
    return cells, values


def _distinct(cells: np.ndarray) -> np.ndarray:
    return read_back(sort_cells(upload(cells.reshape(-1, 3), wp.vec3i)))
