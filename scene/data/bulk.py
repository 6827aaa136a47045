"""Read and write whole columns of Blender's data."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import bpy
import numpy as np

from ...kernels import CORES

# The API makes no promise about memory, so only versions that the tests compare with `foreach_set` go by address.
COMPARED_VERSIONS = {(4, 5), (5, 2)}
_WORTH_THREADS = 1 << 20  # Bytes in a column from which threads copy it faster.


def read_values(collection: bpy.types.bpy_prop_collection, name: str, dtype: type, width: int = 1) -> np.ndarray:
    values: np.ndarray = np.empty(len(collection) * width, dtype)
    collection.foreach_get(name, values)
    return values.reshape(-1, width) if width > 1 else values


def view_values(collection: bpy.types.bpy_prop_collection, name: str, dtype: type, width: int = 1) -> np.ndarray:
    """Return a column as a flat array, without a copy where possible. It is valid until the data changes."""
    memory = _memory_of(collection, np.dtype(dtype).itemsize * width * len(collection))
    return read_values(collection, name, dtype, width).ravel() if memory is None else memory.view(dtype)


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
