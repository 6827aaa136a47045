"""Share a range of items among the CPU's cores.

Threads run side by side only inside a kernel or NumPy: every line of Python around that takes the interpreter's lock,
one thread at a time. So a launch's arguments are packed once, and each piece is a single foreign call.
"""

import ctypes
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import pairwise
from threading import Lock
from typing import Any

import warp as wp
from warp._src.context import _build_cpu_args_structs, _build_launch_bounds_from_tuple, pack_arg

from .. import CORES

Ranges = Iterator[tuple[int, int]]
_PIECES_PER_THREAD = 6
_SMALLEST_PIECE_NS = 150_000  # Waking a thread and waiting for it costs over half of this.
_WAKING_NS = 40_000  # The part of that which holds the interpreter's lock, and so adds up over the threads.

thread_count = ContextVar("thread_count", default=CORES)
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
# By kernel and types: its module, which must stay loaded, its function, the structure of its arguments, and the CPU.
_recorded: dict[tuple[Any, ...], tuple[Any, ...]] = {}
_recording = Lock()


@contextmanager
def threads() -> Iterator[ThreadPoolExecutor]:
    """Share one pool among the launches inside. It is joined on the way out, as Blender requires."""
    if pool := _pool.get():
        yield pool
        return
    with ThreadPoolExecutor(thread_count.get()) as pool:
        token = _pool.set(pool)
        try:
            yield pool
        finally:
            _pool.reset(token)


def split(count: int, pieces: int) -> list[tuple[int, int]]:
    return list(pairwise(count * piece // pieces for piece in range(pieces + 1)))


def share(drain: Callable[[Ranges], None], count: int, work: float) -> None:
    """Call `drain` on several threads, with one queue of ranges. `work` is rough nanoseconds for all `count` items."""
    # With n threads the time is work / n + n * waking, which is least at this root.
    workers = min(thread_count.get(), count, int(work / _SMALLEST_PIECE_NS), int((max(work, 0) / _WAKING_NS) ** 0.5))
    if workers < 2:
        drain(iter([(0, count)]))
        return
    queue = iter(split(count, min(int(work / _SMALLEST_PIECE_NS), workers * _PIECES_PER_THREAD, count)))
    with threads() as pool:
        others = [pool.submit(drain, queue) for _ in range(workers - 1)]
        try:
            drain(queue)
        finally:
            for future in others:
                if not future.cancel():  # One that has not begun is not worth waiting for.
                    future.result()


def packed(kernel: wp.Kernel, args: tuple[Any, ...]) -> Callable[[Ranges], None]:
    """Return a function that runs a kernel on ranges of items. The caller keeps `args` alive.

    Warp checks the types in the first launch with them, which is recorded. Later ones only fill its structure anew.
    """
    key = kernel, *[(arg.dtype, arg.ndim) if type(arg) is wp.array else type(arg) for arg in args]
    if key not in _recorded:
        with _recording:
            command = wp.launch(kernel, 1, [0, *args], device="cpu", record_cmd=True)
            structure = type(_build_cpu_args_structs(kernel, command.hooks, command.params, False)[0])
            _recorded[key] = command.module_exec, command.hooks.forward, structure, command.device
    _module, forward, structure, device = _recorded[key]
    values = [0]
    for arg, declared in zip(args, kernel.adj.args[1:], strict=True):
        if type(arg) in (int, float):
            values.append(arg)
        elif hasattr(arg, "__ctype__"):  # An array or a struct.
            values.append(arg.__ctype__())
        else:
            values.append(pack_arg(kernel, declared.type, declared.label, arg, device))
    return partial(_drain, forward, structure(*values))


def _drain(forward: Callable[..., None], arguments: ctypes.Structure, queue: Ranges) -> None:
    """Do what `Launch.launch` does on the CPU, without its packing and checking for each piece."""
    own = type(arguments).from_buffer_copy(arguments)
    first, address = ctypes.c_int.from_buffer(own), ctypes.byref(own)
    for first.value, stop in queue:
        forward(_bounds(stop - first.value), address)


@lru_cache(256)
def _bounds(count: int) -> Any:
    return ctypes.byref(_build_launch_bounds_from_tuple((count,), 1))
