"""Allocate, upload and read back arrays, and build outputs whose size is not known beforehand."""

from typing import Any

import numpy as np
import warp as wp

from .launch import launch

_HUGE_PAGE_BYTES = 4 << 20
read_backs = 0  # Each is a stall on CUDA, so tests hold their number per job down.


def empty(shape: int | tuple[int, ...], dtype: Any, device: wp.Device) -> wp.array:
    """Allocate an array without filling it."""
    shape = (shape,) if isinstance(shape, int) else shape
    size = wp.types.type_size_in_bytes(dtype)
    for length in shape:
        size *= length
    if device.is_cuda or size < _HUGE_PAGE_BYTES:
        return wp.empty(shape, dtype, device)
    # NumPy asks for huge pages, which halves the cost of first touching the memory.
    memory = np.empty(size, np.uint8)
    array = wp.array(ptr=memory.ctypes.data, dtype=dtype, shape=shape, device=device)
    array.owner = memory
    return array


def reinterpreted(array: wp.array, dtype: Any) -> wp.array:
    """Return a view of a contiguous array, with its last dimension regrouped into items of another size."""
    *leading, last = array.shape
    last = last * wp.types.type_size_in_bytes(array.dtype) // wp.types.type_size_in_bytes(dtype)
    view = wp.array(ptr=array.ptr, dtype=dtype, shape=(*leading, last), device=array.device)
    view.owner = array
    return view


def full(shape: int | tuple[int, ...], value: int, dtype: Any, device: wp.Device) -> wp.array:
    """Allocate an array that holds `value` throughout."""
    array = empty(shape, dtype, device)
    if value:
        array.fill_(value)
    else:
        array.zero_()
    return array


def upload(values: np.ndarray, dtype: Any, device: wp.Device | str = "cpu") -> wp.array:
    """Put `values` on a device. On the CPU the result shares their memory where the types agree."""
    device = wp.get_device(device)
    scalar = wp.dtype_to_numpy(getattr(dtype, "_wp_scalar_type_", dtype))
    return wp.array(np.ascontiguousarray(values, scalar), dtype=dtype, device=device, copy=device.is_cuda)


def read_back(array: wp.array) -> np.ndarray:
    """Bring an array to the host, read-only: it is a view on the CPU but a copy on CUDA."""
    global read_backs
    read_backs += 1
    if array.device.is_cuda and array.capacity >= _HUGE_PAGE_BYTES:  # Warp's own copy would have small pages.
        copy = empty(array.shape, array.dtype, wp.get_device("cpu"))
        wp.copy(copy, array)
        wp.synchronize_device(array.device)
        array = copy
    values = array.numpy()
    values.flags.writeable = False
    return values


def scan(counts: wp.array) -> int:
    """Turn counts into start offsets in place, and return their total. The last entry is a spare, which gets it."""
    wp.utils.array_scan(counts, counts, inclusive=False)
    return int(read_back(counts[counts.shape[0] - 1 :])[0])


def marked(flags: wp.array) -> wp.array:
    """Return the indices at which `flags` are set, and clear the flags."""
    found = upload(np.flatnonzero(read_back(flags)), wp.int32, flags.device)
    flags.zero_()
    return found


def collect(
    kernel: wp.Kernel, count: int, *args: Any, dtypes: tuple[Any, ...], device: wp.Device, cost: float, room: int = 1
) -> list[wp.array]:
    """Gather a varying number of records per item, in item order: count, scan, fill.

    The kernel takes `args`, then `starts`, then one output per dtype. While the outputs are empty it
    stores its record count in `starts[item]`; afterwards it writes its records from there on. The outputs
    are `room` times as long as the records need.
    """
    starts = full(count + 1, 0, wp.int32, device)
    launch(kernel, count, *args, starts, *[None] * len(dtypes), cost=cost)
    total = scan(starts)
    outputs = [empty(total * room, dtype, device) for dtype in dtypes]
    if total:
        launch(kernel, count, *args, starts, *outputs, cost=cost)
    return outputs
