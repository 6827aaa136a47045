"""Read the other grids of a .vdb file as attributes."""

from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

from ....kernels.core.arrays import read_back, upload
from ....kernels.spatial.groups import group_numbers
from ...convert.cells import grouped
from ...geometry.attributes import COLOR, UNTRANSFERRED, Attribute, Attributes
from ...runtime.budget import require_bytes
from ...runtime.memory_model import ATTRIBUTE_BRICK_BYTES
from ..grids import DENSITY, IS_COLOR
from .reading import matrix_of, openvdb, reading_faults

_COLOR_NAMES = COLOR, "Color", "Cd"  # Ours, Blender's and Houdini's.
_RESERVED = UNTRANSFERRED | {"", DENSITY, "position", "material_index", "sharp_face", "id"}
_BRICK = 9  # Samples each way: a leaf's, and the next.


def attribute_names(path: Path, shape: str) -> list[str]:
    """List the float and vector grids, except for level sets, the density and the one that gives the `shape`."""
    vdb = openvdb()
    with reading_faults():
        described = vdb.readAllGridMetadata(str(path))
        usable = (each for each in described if isinstance(each, vdb.FloatGrid | vdb.Vec3SGrid))
        names = [each.name for each in usable if each.metadata.get("class") != "level set" and each.transform.isLinear]
    return [name for name in dict.fromkeys(names) if name not in {shape, *_RESERVED} and name[0] != "."]


def sample_grids(path: Path, names: list[str], points: np.ndarray) -> Attributes:
    """Return an attribute at `points` for each of the named grids."""
    vdb = openvdb()
    by_name: dict[str, Attribute] = {}
    for name in names:
        with reading_faults():
            grid = vdb.read(str(path), name)
        values = _interpolated(grid, points, 1 if isinstance(grid, vdb.FloatGrid) else 3)
        if values.shape[1] == 3 and (name in _COLOR_NAMES or grid.metadata.get(IS_COLOR)):
            is_first = not any(each.is_default for each in by_name.values())
            opaque = np.pad(values, ((0, 0), (0, 1)), constant_values=1)
            by_name[name] = Attribute("POINT", "FLOAT_COLOR", opaque, is_first and name in _COLOR_NAMES)
        else:
            by_name[name] = Attribute("POINT", "FLOAT" if values.shape[1] == 1 else "FLOAT_VECTOR", values)
    return Attributes(by_name)


def _interpolated(grid: Any, points: np.ndarray, channels: int) -> np.ndarray:
    """Return trilinear values, [point, channel]. Python reads a grid only by boxes, so it takes one for each leaf."""
    inverse = np.linalg.inv(matrix_of(grid))
    places = (points @ inverse[:3, :3].T + inverse[:3, 3]).clip(-(2**23), 2**23)
    # The components of a staggered grid lie on the lower faces of its voxels.
    shifts = np.eye(3) / 2 if channels == 3 and grid.metadata.get("class") == "staggered" else np.zeros((1, 3))
    found = [_trilinear(grid, places + shift, channels) for shift in shifts]
    return found[0] if len(found) == 1 else np.stack([each[:, axis] for axis, each in enumerate(found)], axis=1)


def _trilinear(grid: Any, places: np.ndarray, channels: int) -> np.ndarray:
    cells = np.floor(places).astype(np.int32)
    leaves = grouped(upload(cells >> 3, wp.vec3i))
    require_bytes(len(leaves.coords) * channels * ATTRIBUTE_BRICK_BYTES, leaves.coords.device, f"Grid {grid.name!r}")
    bricks = np.empty((len(leaves.coords), _BRICK, _BRICK, _BRICK, *[3] * (channels == 3)), np.float32)
    for brick, corner in zip(bricks, (read_back(leaves.coords) * 8).tolist(), strict=True):
        grid.copyToArray(brick, corner)
    strides, rows = np.array([_BRICK**2, _BRICK, 1]), bricks.reshape(-1, channels)
    firsts = read_back(group_numbers(leaves)).astype(np.int64) * _BRICK**3 + (cells & 7) @ strides
    values = [rows.take(firsts + np.dot(corner, strides), axis=0) for corner in np.ndindex(2, 2, 2)]
    for share in (places - cells).astype(np.float32).T[::-1]:
        values = [low + (high - low) * share[:, None] for low, high in zip(values[::2], values[1::2], strict=True)]
    return values[0]
