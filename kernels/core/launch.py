"""Run one kernel on either device: whole on CUDA, split over the cores on the CPU.

Every kernel takes `first` as its first argument and works on item `first + wp.tid()`. A thread owns
what it writes, so the order of the pieces never shows in the result.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from threading import Lock
from typing import Any

import numpy as np
import warp as wp

from .. import CORES
from .bits import unsigned
from .compiled import before_launch

_BASE_OPTIONS = {"enable_backward": False, "optimization_level": 3}
# Warp writes a statement for each operation, and Clang by default fuses only within one.
OPTIONS = _BASE_OPTIONS | {"cpu_compiler_flags": f"{wp.config.cpu_compiler_flags} -ffp-contract=fast"}
# A fused multiply-add rounds differently, which would break ties one way on CUDA and another on the CPU.
EXACT_OPTIONS = _BASE_OPTIONS | {"fuse_fp": False}

_PIECES_PER_CORE = 6
_SMALLEST_PIECE_NS = 150_000  # Waking a thread and waiting for it costs over half of this.
_SHUFFLED_PIECES = 61  # A prime, so that pieces do not line up with leaves.

thread_count = ContextVar("thread_count", default=CORES)
_recorded: dict[tuple[Any, ...], list[wp.Launch]] = defaultdict(list)  # Those not in use, by kernel and types.
_recording = Lock()
_watcher: ContextVar[Callable[[bool], None] | None] = ContextVar("watcher", default=None)
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
_shuffler: ContextVar[random.Random | None] = ContextVar("shuffler", default=None)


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


@contextmanager
def shuffled(seed: int) -> Iterator[None]:
    """Run the launches inside at CUDA's grain and in random order, to expose races without a GPU."""
    token = _shuffler.set(random.Random(seed))
    try:
        yield
    finally:
        _shuffler.reset(token)


@contextmanager
def watched(watcher: Callable[[bool], None]) -> Iterator[None]:
    """Call `watcher` before each launch inside, with whether that will compile. It may raise, to cancel."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def launch(kernel: wp.Kernel, count: int, *args: Any, cost: float = 10) -> None:
    """Run `kernel` for `count` items, on the device of its last array.

    `cost` is rough nanoseconds per item, and decides whether threads are worth waking.
    """
    if count == 0:
        return
    device, cores = _device_of(args), thread_count.get()
    _announce(kernel, device)
    pieces = min(int(count * cost / _SMALLEST_PIECE_NS), cores * _PIECES_PER_CORE, count)
    if shuffler := _shuffler.get():
        ranges = _split(count, min(count, _SHUFFLED_PIECES))
        shuffler.shuffle(ranges)
        for start, stop in ranges:
            wp.launch(kernel, stop - start, [start, *args], device=device)
    elif device.is_cuda:
        wp.launch(kernel, count, [0, *args], device=device)
    elif pieces < 2 or cores == 1:
        _drain(kernel, args, iter([(0, count)]))
    else:
        queue = iter(_split(count, pieces))
        with threads() as pool:
            others = [pool.submit(_drain, kernel, args, queue) for _ in range(min(cores, pieces) - 1)]
            try:
                _drain(kernel, args, queue)
            finally:
                for future in others:
                    if not future.cancel():  # One that has not begun is not worth waiting for.
                        future.result()


def launch_slabs(kernel: wp.Kernel, leaves: int, *args: Any, cost: float) -> None:
    """Run a kernel that takes `first` and `span`: a thread owns a leaf on the CPU and a slab on CUDA."""
    span = 1 if _device_of(args).is_cuda or _shuffler.get() else 8
    launch(kernel, leaves * 8 // span, span, *args, cost=cost * span / 8)


def run_on_host(kernel: wp.Kernel, *args: Any) -> None:
    """Run a sequential algorithm, written as a one-thread kernel without `first`, on NumPy arrays."""
    _announce(kernel, wp.get_device("cpu"))
    wp.launch(kernel, 1, args, device="cpu")


def launch_on_host(kernel: wp.Kernel, count: int, *args: Any, work: float) -> None:
    """Run a kernel on NumPy arrays, which may be empty. `work` is rough nanoseconds for all `count` items."""
    if count == 0:
        return
    types = (each.type for each in kernel.adj.args[1:])
    arrays = [
        wp.array(arg, kind.dtype, device="cpu", copy=False) if isinstance(arg, np.ndarray) else arg
        for arg, kind in zip(args, types, strict=True)
    ]
    launch(kernel, count, *arrays, cost=work / count)


@wp.func
def owned_slabs(item: int, span: int):
    """Return the leaf, and the start and stop of its slabs, that one thread of `launch_slabs` owns."""
    slab = unsigned(item * span)
    return slab >> 3, slab & 7, (slab & 7) + span


def _announce(kernel: wp.Kernel, device: wp.Device) -> None:
    """Tell the watcher, if there is one, of a launch and whether it will compile."""
    before_launch(kernel.module, device, _watcher.get())


def _device_of(args: tuple[Any, ...]) -> wp.Device:
    return next(arg.device for arg in reversed(args) if isinstance(arg, wp.array))


def _split(count: int, pieces: int) -> list[tuple[int, int]]:
    return list(pairwise(count * piece // pieces for piece in range(pieces + 1)))


def _drain(kernel: wp.Kernel, args: tuple[Any, ...], queue: Iterator[tuple[int, int]]) -> None:
    """Launch ranges of items on the CPU, from a queue that all workers take from, until it is empty.

    Replaying a recorded launch takes half the time of a new one. Warp checks the types when it records.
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
    for start, stop in queue:
        command.set_param_at_index_from_ctype(0, start)
        command.set_dim(stop - start)
        command.launch()
    idle.append(command)
