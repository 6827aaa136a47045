"""Share a range of items among the CPU's cores.

Threads run side by side only inside a kernel or NumPy: every line of Python around that takes the interpreter's lock,
one thread at a time. So a launch's arguments are packed once, and each piece is a single foreign call.
"""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import pairwise
from threading import Lock
from typing import Any

import warp as wp
from warp._src.context import _build_cpu_args_structs, _build_launch_bounds_from_tuple

from .. import CORES

Ranges = Iterator[tuple[int, int]]
_PIECES_PER_THREAD = 6
_SMALLEST_PIECE_NS = 150_000  # Waking a thread and waiting for it costs over half of this.
_WAKING_NS = 40_000  # The part of that which holds the interpreter's lock, and so adds up over the threads.

thread_count = ContextVar("thread_count", default=CORES)
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
_recorded: dict[tuple[Any, ...], list[wp.Launch]] = defaultdict(list)  # Those not in use, by kernel and types.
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

    Refilling a recorded launch takes half the time of a new one. Warp checks the types when it records.
    """
    idle = _recorded[kernel, *((arg.dtype, arg.ndim) if type(arg) is wp.array else type(arg) for arg in args)]
    try:
        command = idle.pop()
    except IndexError:
        with _recording:
            command = wp.launch(kernel, 1, [0, *args], device="cpu", record_cmd=True)
    for index, arg in enumerate(args, 1):
        if type(arg) in (int, float):
            command.set_param_at_index_from_ctype(index, arg)
        elif hasattr(arg, "__ctype__"):  # An array or a struct, which the command then does not keep alive.
            command.set_param_at_index_from_ctype(index, arg.__ctype__())
        else:
            command.set_param_at_index(index, arg)
    arguments = _build_cpu_args_structs(kernel, command.hooks, command.params, False)[0]
    idle.append(command)
    return partial(_drain, command.hooks.forward, arguments)


def _drain(forward: Callable[..., None], arguments: ctypes.Structure, queue: Ranges) -> None:
    """Do what `Launch.launch` does on the CPU, without its packing and checking for each piece."""
    own = type(arguments).from_buffer_copy(arguments)
    first, address = ctypes.c_int.from_buffer(own), ctypes.byref(own)
    for first.value, stop in queue:
        forward(_bounds(stop - first.value), address)


@lru_cache(256)
def _bounds(count: int) -> Any:
    return ctypes.byref(_build_launch_bounds_from_tuple((count,), 1))
