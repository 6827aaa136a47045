"""Run one kernel on either device: whole on CUDA, split over the cores on the CPU.

Every kernel takes `first` as its first argument and works on item `first + wp.tid()`. A thread owns
what it writes, so the order of the pieces never shows in the result.
"""

import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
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

_PIECES_PER_CORE = 8
_SMALLEST_PIECE_NS = 300_000  # Waking a thread costs about a quarter of this.
_SHUFFLED_PIECES = 61  # A prime, so that pieces do not line up with leaves.

thread_count = ContextVar("thread_count", default=CORES)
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
    elif device.is_cuda or pieces < 2 or cores == 1:
        wp.launch(kernel, count, [0, *args], device=device)
    else:
        # Recording loads the module on this thread, and gives each worker arguments of its own.
        own, *others = (
            wp.launch(kernel, count, [0, *args], device=device, record_cmd=True) for _ in range(min(cores, pieces))
        )
        queue = iter(_split(count, pieces))
        with threads() as pool:
            running = [pool.submit(_drain, command, queue) for command in others]
            _drain(own, queue)
            for future in running:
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


def _drain(command: wp.Launch, queue: Iterator[tuple[int, int]]) -> None:
    """Launch ranges of items from a queue that all workers take from, until it is empty."""
    for start, stop in queue:
        command.set_param_at_index(0, start)
        command.set_dim(stop - start)
        command.launch()
