"""Allocate, upload and read back arrays, and build outputs whose size is not known beforehand."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp

from .launch import OPTIONS, is_fine_grained, launch
from .pieces import Ranges, share
from .pinned import pinned_like

wp.set_module_options(OPTIONS)

_FLAGS_PER_THREAD = 32
_HUGE_PAGE_BYTES = 4 << 20
_FIRST_TOUCH_NS = 0.15  # For each byte of new memory.
# Tests hold these down. A read-back is a wait for the device, for however many arrays.
read_backs = 0
read_back_bytes = 0


@dataclass(frozen=True)
class _Download:
    read_backs: int  # Their number when it began. Once there are more, it needs no wait.
    copy: wp.array | None = None  # On the CPU there is none.
    arrival: wp.Event | None = None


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
    if device.is_cpu and array.capacity >= _HUGE_PAGE_BYTES:  # Warp would take all the page faults on one core.
        scalars = array.numpy().reshape(-1)

        def fill(queue: Ranges) -> None:
            for start, stop in queue:
                scalars[start:stop] = value

        share(fill, len(scalars), _FIRST_TOUCH_NS * scalars.nbytes)
    elif value:
        array.fill_(value)
    else:
        array.zero_()
    return array


def upload(values: np.ndarray, dtype: Any, device: wp.Device | str = "cpu") -> wp.array:
    """Put `values` on a device. On the CPU the result shares their memory where the types agree."""
    device = wp.get_device(device)
    scalar = wp.dtype_to_numpy(getattr(dtype, "_wp_scalar_type_", dtype))
    return wp.array(np.ascontiguousarray(values, scalar), dtype=dtype, device=device, copy=device.is_cuda)


def prefetch(array: wp.array) -> wp.array:
    """Let an array that will not change any more travel with the next read-back, so that its own is free. Return it."""
    if not hasattr(array, "download"):
        array.download = _begin_download(array)
    return array


def read_back(array: wp.array) -> np.ndarray:
    """Bring an array to the host, read-only: it is a view on the CPU but a copy on CUDA."""
    return read_back_all(array)[0]


def read_back_all(*arrays: wp.array) -> list[np.ndarray]:
    """Bring several arrays to the host, as `read_back` does, with one wait."""
    found = [each.numpy() for each in to_host(*arrays)]
    for each in found:
        each.flags.writeable = False
    return found


def to_host(*arrays: wp.array) -> list[wp.array]:
    """Return arrays on the CPU, with one wait. Those that are there already are not copied."""
    global read_backs
    downloads = [getattr(array, "download", None) or _begin_download(array) for array in arrays]
    read_backs += any(each.read_backs == read_backs for each in downloads)
    for download in downloads:
        if download.arrival:
            wp.synchronize_event(download.arrival)
    return [array if each.copy is None else each.copy for array, each in zip(arrays, downloads, strict=True)]


def _begin_download(array: wp.array) -> _Download:
    global read_back_bytes
    read_back_bytes += array.size * wp.types.type_size_in_bytes(array.dtype)
    if not array.device.is_cuda:
        return _Download(read_backs)
    if array.size == 0:
        return _Download(read_backs, wp.empty(array.shape, array.dtype, "cpu"))
    if (copy := pinned_like(array)) is None:
        copy = empty(array.shape, array.dtype, wp.get_device("cpu"))
    wp.copy(copy, array)
    return _Download(read_backs, copy, array.device.stream.record_event())


def scan(counts: wp.array) -> int:
    """Turn counts into start offsets in place, and return their total. The last entry is a spare, which gets it."""
    return scan_all(counts)[0]


def scan_all(*counts: wp.array) -> list[int]:
    """Do what `scan` does for several arrays, with one read-back."""
    for each in counts:
        wp.utils.array_scan(each, each, inclusive=False)
    return [int(total[0]) for total in read_back_all(*(each[each.shape[0] - 1 :] for each in counts))]


def scan_or_bound(counts: wp.array, bound: int) -> int:
    """Do what `scan` does. To spare a GPU the read-back, return there a `bound` that the total cannot pass."""
    if not is_fine_grained(counts.device):
        return scan(counts)
    wp.utils.array_scan(counts, counts, inclusive=False)
    return bound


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


@wp.kernel
def _list_set_kernel(first: int, flags: wp.array[bool], starts: wp.array[int], indices: wp.array[int]):
    """A thread owns a chunk of flags. For `collect`, it lists those that are set."""
    chunk = first + wp.tid()
    slot = int(starts[chunk])
    for item in range(chunk * _FLAGS_PER_THREAD, wp.min((chunk + 1) * _FLAGS_PER_THREAD, flags.shape[0])):
        if flags[item]:
            if indices.shape[0] > 0:
                indices[slot] = item
            slot += 1
    if indices.shape[0] == 0:
        starts[chunk] = slot


def indices_of(flags: wp.array) -> wp.array:
    """Return the indices at which `flags` are set. Only their number is read back."""
    chunks = -(-len(flags) // _FLAGS_PER_THREAD)
    return collect(_list_set_kernel, chunks, flags, dtypes=(wp.int32,), device=flags.device, cost=30)[0]


def marked(flags: wp.array) -> wp.array:
    """Return the indices at which `flags` are set, and clear the flags."""
    if is_fine_grained(flags.device):
        found = indices_of(flags)
    else:  # NumPy skips runs of clear flags faster.
        found = upload(np.flatnonzero(read_back(flags)), wp.int32, flags.device)
    flags.zero_()
    return found
