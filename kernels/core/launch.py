"""Run one kernel on either device: in a few short launches on CUDA, split over the cores on the CPU.

Every kernel takes `first` as its first argument and works on item `first + wp.tid()`. A thread owns
what it writes, so the order of the pieces never shows in the result.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import numpy as np
import warp as wp

from .bits import unsigned
from .compiled import before_launch
from .pieces import packed, share, split
from .pieces import thread_count as thread_count
from .pieces import threads as threads

_BASE_OPTIONS = {"enable_backward": False, "optimization_level": 3}
# Warp writes a statement for each operation, and Clang by default fuses only within one.
OPTIONS = _BASE_OPTIONS | {"cpu_compiler_flags": f"{wp.config.cpu_compiler_flags} -ffp-contract=fast"}
# A fused multiply-add rounds differently, which would break ties one way on CUDA and another on the CPU.
EXACT_OPTIONS = _BASE_OPTIONS | {"fuse_fp": False}

_SHUFFLED_PIECES = 61  # A prime, so that pieces do not line up with leaves.
# Windows resets a GPU that one launch holds for two seconds, and Blender cannot draw meanwhile.
_LONGEST_LAUNCH_NS = 100e6  # Half of what is tolerable, since costs are rough.
_SLOWEST_GPU_CORES = 8  # The weakest GPU is taken to do the work of so many cores.
_FEWEST_GPU_THREADS = 8192  # Fewer run side by side anyway, so cutting a launch further would not shorten it.

_watcher: ContextVar[Callable[[bool], None] | None] = ContextVar("watcher", default=None)
_shuffler: ContextVar[random.Random | None] = ContextVar("shuffler", default=None)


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


def is_fine_grained(device: wp.Device) -> bool:
    """Return whether to cut work into many short threads, as on CUDA and in the shuffled mode."""
    return device.is_cuda or _shuffler.get() is not None


def launch(kernel: wp.Kernel, count: int, *args: Any, cost: float = 10) -> None:
    """Run `kernel` for `count` items, on the device of its last array.

    `cost` is rough nanoseconds per item on one core. It decides how many threads are worth waking, and how many items
    a GPU gets at once.
    """
    if count == 0:
        return
    device = _device_of(args)
    _announce(kernel, device)
    if device.is_cuda:
        _launch_on_gpu(kernel, count, args, cost, device)
    elif shuffler := _shuffler.get():
        ranges = split(count, min(count, _SHUFFLED_PIECES))
        shuffler.shuffle(ranges)
        packed(kernel, args)(iter(ranges))
    else:
        share(packed(kernel, args), count, count * cost)


def launch_atomic(kernel: wp.Kernel, count: int, *args: Any, cost: float = 10) -> None:
    """Run a kernel that uses atomic operations. Warp's are not atomic on the CPU, so there it gets one thread."""
    token = thread_count.set(1)
    try:
        launch(kernel, count, *args, cost=cost)
    finally:
        thread_count.reset(token)


class SizedKernel:
    """A kernel for `launch_slabs` whose local arrays suit a thread's slabs. `make(slabs)` returns its function.

    CUDA sets local memory aside for all the threads that a GPU can hold, so a slab must not get a whole leaf's. The
    kernel for one slab has a module of its own, which a machine without a GPU never compiles.
    """

    def __init__(self, make: Callable[[int], Callable[..., None]]) -> None:
        self._make = make
        self._for_leaves = wp.kernel(make(8), module=wp.get_module(make.__module__))

    @cached_property
    def for_slabs(self) -> wp.Kernel:
        return wp.kernel(self._make(1), module="unique", module_options=dict(self._for_leaves.module.options))

    def __call__(self, span: int) -> wp.Kernel:
        return self._for_leaves if span == 8 else self.for_slabs


def launch_slabs(kernel: wp.Kernel | SizedKernel, leaves: int, *args: Any, cost: float) -> None:
    """Run a kernel that takes `first` and `span`: a thread owns a leaf on the CPU and a slab on CUDA."""
    span = 1 if is_fine_grained(_device_of(args)) else 8
    kernel = kernel if isinstance(kernel, wp.Kernel) else kernel(span)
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


def _launch_on_gpu(kernel: wp.Kernel, count: int, args: tuple[Any, ...], cost: float, device: wp.Device) -> None:
    most = max(int(_LONGEST_LAUNCH_NS * _SLOWEST_GPU_CORES / max(cost, 1)), _FEWEST_GPU_THREADS)
    for start, stop in split(count, -(-count // most)):
        if start:  # Or the driver may submit the pieces as one. It is also a chance to cancel.
            wp.synchronize_device(device)
            _announce(kernel, device)
        wp.launch(kernel, stop - start, [start, *args], device=device)
