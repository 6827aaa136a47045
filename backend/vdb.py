"""Write .vdb files with the OpenVDB that comes with Blender."""

import importlib
import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

import numpy as np
import warp as wp

from ..kernels.arrays import read_back, upload
from ..kernels.band import Band
from ..kernels.grid import sort_cells
from ..kernels.lookup import gather_blocks
from .errors import VoxelsmithError
from .lattice import Lattice

GRID_NAME = "surface"
_BLOCK = 2  # Leaves along a side of one copy: half the time of single leaves, and less than larger blocks.
_BATCH = 512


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
