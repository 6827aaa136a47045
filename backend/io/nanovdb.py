"""Convert bands to and from NanoVDB float grids.

Warp builds the tree but can set only leaf values. The tiles that give the interior its sign, the active
masks and the class are therefore written into its buffer here, in the layout of PNanoVDB.h, version 32.
"""

import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.band import Band
from ...kernels.grid.grid import leaf_origins
from ...kernels.grid.sample import gather_bricks, starts_inside
from ...kernels.grid.topology import read_volume, with_lower_neighbours
from ..errors import VoxelsmithError, reason_of
from ..geometry.lattice import Lattice
from ..runtime.budget import require_bytes
from ..runtime.memory_model import NANOVDB_LEAF_BYTES
from .grids import GRID_NAME, IS_EMPTY, Candidate, FloatGrid, UnusableGrid
from .nvdb_files import single_grids, write_grid


def _layout(size: int, **fields: tuple[int, Any]) -> np.dtype:
    offsets, formats = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "offsets": offsets, "formats": formats, "itemsize": size})


_TREE_START = 672
_HEADER = _layout(
    736,
    checksum=(8, "u8"),
    flags=(20, "u4"),
    name=(40, "S256"),
    map=(384, "(2, 3, 3)f8"),
    translation=(528, "3f8"),
    world_bounds=(560, "(2, 3)f8"),
    voxel_size=(608, "3f8"),
    grid_class=(632, "u4"),
    grid_type=(636, "u4"),
    offsets=(672, "4u8"),  # From the tree's start to the leaves, lower nodes, upper nodes and root.
    counts=(704, "3u4"),
    tiles=(716, "3u4"),  # Those that are active.
    active=(728, "u8"),
)
_LEAF = _layout(2144, low=(0, "3i4"), mask=(16, "64u1"), values=(96, "512f4"))
_LOWER = _layout(33856, low=(0, "3i4"), children=(544, "512u1"), tiles=(1088, "(4096, 2)f4"))
_UPPER = _layout(270400, low=(0, "3i4"), children=(4128, "4096u1"), tiles=(8256, "(32768, 2)f4"))
_ROOT = _layout(64, bounds=(0, "(2, 3)i4"), background=(28, "f4"))
_FLOAT = 1
_LEVEL_SET, _FOG = 1, 2
_STATISTICS_FLAGS = 0b11100
_UPPER_LEAVES = 512  # Along a side of an upper node.
_CELLS_NAME = b"voxels"


def _nodes(buffer: np.ndarray, level: int) -> np.ndarray:
    header = np.frombuffer(buffer, _HEADER, 1)[0]
    count = int(header["counts"][level]) if level < 3 else 1
    return np.frombuffer(
        buffer, (_LEAF, _LOWER, _UPPER, _ROOT)[level], count, _TREE_START + int(header["offsets"][level])
    )


def _inside(band: Band, coords: np.ndarray) -> np.ndarray:
    return read_back(starts_inside(band.grid, upload(coords, wp.vec3i, band.values.device)))


def _buried_leaves(band: Band) -> np.ndarray:
    """Return a leaf's coordinates in each upper node that the solid fills, which would else read as outside."""
    coords = read_back(band.grid.coords)
    gaps = np.flatnonzero((np.diff(coords[:, 2]) > _UPPER_LEAVES) & ~(coords[1:, :2] % _UPPER_LEAVES).any(axis=1))
    layers = [
        (*coords[gap + 1, :2], z)
        for gap in gaps[(coords[gaps, :2] == coords[gaps + 1, :2]).all(axis=1)]
        for z in range((coords[gap, 2] & -_UPPER_LEAVES) + _UPPER_LEAVES, coords[gap + 1, 2], _UPPER_LEAVES)
    ]
    found = np.array(layers, np.int32).reshape(-1, 3)
    return found[_inside(band, found)]


def to_volume(band: Band, lattice: Lattice, device: wp.Device) -> wp.Volume:
    """Return a level set in scene units whose interior is negative and whose band is active."""
    size, source = lattice.voxel_size, band.values.device
    require_bytes(band.grid.count * NANOVDB_LEAF_BYTES, wp.get_device("cpu"), "The NanoVDB grid")
    background = np.float32(size) * np.float32(band.width)
    corners = leaf_origins(
        upload(np.concatenate([read_back(band.grid.coords), _buried_leaves(band)]), wp.vec3i, source)
    )
    tree = wp.Volume.allocate_by_tiles(corners, size, float(background), tuple(lattice.zero), device=source)
    buffer = read_back(tree.array()).view(np.uint8).copy()

    leaves = _nodes(buffer, 0)
    values = read_back(gather_bricks(band, upload(leaves["low"] >> 3, wp.vec3i, source), (1, 1, 1), size))
    leaves["values"] = values.reshape(-1, 512)
    is_active = abs(leaves["values"]) < background
    leaves["mask"] = np.packbits(is_active, axis=1, bitorder="little")
    for level, side, step in ((1, 16, 1), (2, 32, 16)):
        nodes = _nodes(buffer, level)
        places = np.indices((side,) * 3, np.int32).reshape(3, -1).T * step
        coords = ((nodes["low"] >> 3) & -side * step)[:, None] + places
        is_tile = np.unpackbits(nodes["children"], axis=1, bitorder="little") == 0
        nodes["tiles"][..., 0][is_tile & _inside(band, coords.reshape(-1, 3)).reshape(is_tile.shape)] = -background

    header = np.frombuffer(buffer, _HEADER, 1)
    header["name"] = GRID_NAME.encode()
    header["grid_class"] = _LEVEL_SET
    header["active"] = np.count_nonzero(is_active)
    header["flags"] &= ~np.uint32(_STATISTICS_FLAGS)
    _place(header, size, lattice.zero)
    header["world_bounds"] = lattice.zero + (_nodes(buffer, 3)["bounds"] + [[0], [1]]) * size
    return wp.Volume(upload(buffer, wp.uint8, device))


def index_grid(cells: wp.array, size: float, centre: np.ndarray) -> wp.Volume:
    """Return a grid whose active voxels are `cells`, with that at (0, 0, 0) around `centre`."""
    device, mask = cells.device, None
    if len(cells) == 0:  # Warp wants a point, but lets it be masked.
        cells = wp.zeros(1, wp.vec3i, device)
        mask = wp.zeros(1, wp.int32, device)
    tree = wp.Volume.allocate_by_voxels(cells, size, tuple(centre), device, point_mask=mask)
    buffer = read_back(tree.array()).view(np.uint8).copy()
    header = np.frombuffer(buffer, _HEADER, 1)
    header["name"] = _CELLS_NAME
    _place(header, size, centre)
    return wp.Volume(upload(buffer, wp.uint8, device))


def _place(header: np.ndarray, size: float, zero: np.ndarray) -> None:
    """Write the transform in float64, which Warp rounds to float32, and drop the checksum that this spoils."""
    header["map"] = [np.eye(3) * size, np.eye(3) / size]
    header["voxel_size"] = size
    header["translation"] = zero
    header["tiles"] = 0  # Warp's builder counts nodes here.
    header["checksum"] = 2**64 - 1


def read_cells(volume: wp.Volume) -> tuple[wp.array, float, np.ndarray]:
    """Return the active voxels of an index grid, their size, and the centre of that at (0, 0, 0)."""
    if not isinstance(volume, wp.Volume) or not volume.is_index:
        raise VoxelsmithError("Expected a NanoVDB index grid; a float grid can go through LevelSet.from_volume")
    header = np.frombuffer(read_back(volume.array()[: _HEADER.itemsize]), _HEADER, 1)[0]
    if not (size := float(header["map"][0, 0, 0])) > 0 or not np.allclose(header["map"][0] / size, np.eye(3), 0, 1e-6):
        raise VoxelsmithError("The grid's voxels are not cubes along the axes")
    return volume.get_voxels(), size, header["translation"].copy()


def save(volume: wp.Volume, path: Path) -> None:
    buffer = read_back(volume.array()).view(np.uint8)
    write_grid(path, buffer, np.frombuffer(buffer, _HEADER, 1)[0], _nodes(buffer, 3)["bounds"][0])


def candidates(path: Path, device: wp.Device) -> list[Candidate]:
    return [candidate(volume) for volume in read_volumes(path, device)]


def read_volumes(path: Path, device: wp.Device) -> list[wp.Volume]:
    """List the grids of a .nvdb file."""
    try:
        volumes = [wp.Volume.load_from_nvdb(each, device) for each in single_grids(path.read_bytes())]
    except (OSError, RuntimeError, ValueError, struct.error, zlib.error) as error:
        raise VoxelsmithError(reason_of(error)) from error
    if not volumes:
        raise VoxelsmithError("it has no grids")
    return volumes


def candidate(volume: wp.Volume) -> Candidate:
    """Describe one grid."""
    buffer = read_back(volume.array())
    header = np.frombuffer(buffer, _HEADER, 1)[0]
    name = header["name"].partition(b"\0")[0].decode(errors="replace")  # Warp decodes only ASCII.
    if header["grid_type"] != _FLOAT:
        kind = volume.get_grid_info().type_str if name.isascii() else "another type"
        return UnusableGrid(name, f"holds {kind} and not float")
    leaves = _nodes(buffer, 0)
    if len(leaves) == 0:
        return UnusableGrid(name, IS_EMPTY)
    if len(leaves) > 1 and not any(leaves[-1].tobytes()):  # Not even a place, or an active voxel.
        return UnusableGrid(name, "is cut short, and ends in zeros")
    matrix = np.eye(4)
    matrix[:3, :3] = header["map"][0]
    matrix[:3, 3] = header["translation"]

    def read(_level: float) -> tuple[np.ndarray, np.ndarray]:
        coords = with_lower_neighbours(upload(leaves["low"] >> 3, wp.vec3i, volume.device))
        return read_back(coords), read_back(read_volume(volume, coords))

    kind = header["grid_class"]
    background = float(_nodes(buffer, 3)["background"][0])
    is_level_set = kind == _LEVEL_SET or (kind != _FOG and leaves["values"].min() < 0)
    return FloatGrid(name, is_level_set, background, float(leaves["values"].max()), matrix, read)
