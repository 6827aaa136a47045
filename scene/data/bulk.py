"""Read and write whole columns of Blender's data."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import bpy
import numpy as np
from mathutils import Color

from ...kernels import CORES

# The API makes no promise about memory, so only versions that the tests compare with `foreach_set` go by address.
COMPARED_VERSIONS = {(4, 5), (5, 2)}
_WORTH_TABLES = 20_000  # Colors.
_WORTH_THREADS = 1 << 20  # Bytes in a column from which threads copy it faster.


def read_values(collection: bpy.types.bpy_prop_collection, name: str, dtype: type, width: int = 1) -> np.ndarray:
    values: np.ndarray = np.empty(len(collection) * width, dtype)
    collection.foreach_get(name, values)
    return values.reshape(-1, width) if width > 1 else values


def view_values(collection: bpy.types.bpy_prop_collection, name: str, dtype: type, width: int = 1) -> np.ndarray:
    """Return a column as a flat array, without a copy where possible. It is valid until the data changes."""
    memory = _memory_of(collection, np.dtype(dtype).itemsize * width * len(collection))
    return read_values(collection, name, dtype, width).ravel() if memory is None else memory.view(dtype)


def read_byte_colors(collection: bpy.types.bpy_prop_collection) -> np.ndarray:
    """Return a column of byte colors as `read_values` does, which would convert them one at a time."""
    is_quicker = len(collection) >= _WORTH_TABLES and not _mixes_channels()
    if not is_quicker or (memory := _memory_of(collection, 4 * len(collection))) is None:
        return read_values(collection, "color", np.float32, 4)
    pairs = memory.view("<u2").reshape(-1, 2).T
    return np.stack([table.take(each) for table, each in zip(_color_tables(), pairs, strict=True)], 1).view(np.float32)


def _mixes_channels() -> bool:
    """Tell whether Blender converts byte colors to a working space with other primaries, which no table can do."""
    primaries = Color((1, 0, 0)), Color((0, 1, 0)), Color((0, 0, 1))
    return bpy.app.version >= (5, 0) and any(
        each.from_rec709_linear_to_scene_linear()[:] != each[:] for each in primaries
    )


@cache
def _color_tables() -> list[np.ndarray]:
    """Return Blender's own floats for each pair of bytes: red with green, and blue with alpha."""
    scratch: bpy.types.BlendData
    with bpy.data.temp_data() as scratch:  # A mesh in the open file would make its depsgraphs update.
        mesh: bpy.types.Mesh = scratch.meshes.new("Levels")
        mesh.vertices.add(256)
        column = mesh.attributes.new("Levels", "BYTE_COLOR", "POINT").data
        column.foreach_set("color_srgb", np.linspace(0, 1, 256, dtype=np.float32).repeat(4))
        red, green, blue, alpha = read_values(column, "color", np.float32, 4).T
    return [np.stack(np.meshgrid(*pair), axis=2).view(np.uint64).ravel() for pair in ((red, green), (blue, alpha))]


def write_new_columns(*columns: tuple[bpy.types.bpy_prop_collection, str, np.ndarray]) -> None:
    """Fill columns that were just added, each from an array of its own type, as `foreach_set` would.

    Most of the time goes into first touching their memory, so all cores copy straight into it.
    """
    with ThreadPoolExecutor(CORES) as pool:
        for collection, name, values in columns:
            if (memory := _memory_of(collection, values.nbytes)) is None:
                collection.foreach_set(name, values.ravel())
                continue
            source = values.ravel().view(np.uint8)
            if memory.nbytes < _WORTH_THREADS:
                memory[:] = source
                continue
            list(pool.map(np.copyto, np.array_split(memory, CORES), np.array_split(source, CORES)))


def _memory_of(collection: bpy.types.bpy_prop_collection, size: int) -> np.ndarray | None:
    """Return the bytes of a column, if its items' addresses show that it is one plain array of that `size`."""
    if bpy.app.version[:2] not in COMPARED_VERSIONS or len(collection) < 2:
        return None
    start, last = collection[0].as_pointer(), collection[len(collection) - 1].as_pointer()
    if last - start != size - size // len(collection):
        return None
    return np.frombuffer((ctypes.c_uint8 * size).from_address(start), np.uint8)
