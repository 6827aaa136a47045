"""Choose where kernels run, and fall back to the CPU when a GPU fails."""

import re
import warnings
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeAlias, TypeVar

import warp as wp

from ...kernels.core import compiled
from ...kernels.core.launch import thread_count, threads
from ..errors import TooLargeError, VoxelsmithError, unknown
from . import compilers
from .ascii_paths import path_hint, shorten_warp_paths
from .budget import within_memory
from .report import count_of
from .time_model import Workload

DeviceName: TypeAlias = str | wp.Device | None
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_OLDEST_ARCHITECTURE = 75  # Compute capability 7.5, which is Turing.
_POOLED_SHARE = 1 / 8  # Of a GPU's memory: how much stays pooled for the next job, once it is freed.
# Warp has no exception class for these. They are the words of its own messages, and of those that it passes on.
_DEVICE_FAULT = re.compile(
    r"CUDA (error|kernel|module)|NVRTC|Warp (copy )?error|out of memory|Error launching kernel: "
    r"|Failed to (allocate|acquire|find \w+ kernel|load|set memory pool|synchronize)"
    r"|Failed to create (BVH|mesh|volume|HashGrid|event|stream)"
)

compiled.on_miss = compilers.provide


@cache
def _start_warp() -> None:
    wp.config.log_level = max(wp.config.log_level, wp.LOG_WARNING)
    with compilers.cache_errors():
        wp.init()
    shorten_warp_paths()


def choose_device(name: str | wp.Device | None = None) -> tuple[wp.Device, str]:
    """Return the device that `name` asks for, by default the first usable GPU, and why it is not a GPU."""
    _start_warp()
    gpus = _usable_gpus()
    wanted = "auto" if name is None else str(name).lower()
    if wanted.startswith("auto:") and (alias := wanted.replace("auto", "cuda")) in map(str, gpus):
        return gpus[list(map(str, gpus)).index(alias)], ""
    if wanted == "cpu":
        return wp.get_device("cpu"), "as requested"
    if wanted in ("auto", "cuda") and gpus:
        return gpus[0], ""
    if wanted == "auto":
        return wp.get_device("cpu"), _why_no_gpu()
    if wanted in map(str, gpus):
        return wp.get_device(wanted), ""
    if wanted.startswith("cuda") and not gpus:
        raise VoxelsmithError(f"Cannot run on {wanted}: {_why_no_gpu()}")
    raise unknown("device", name, ["auto", "cpu", "cuda", *map(str, gpus)])


def nth_device(name: str | None, number: int) -> str | None:
    """Check a device's name. If that leaves the choice of GPU open, hand them out in turn.

    "auto:N" stands for "auto" with the GPU "cuda:N", so that each job still chooses between that and the CPU.
    """
    if choose_device(name)[0].is_cuda and (wanted := (name or "auto").lower()) in ("auto", "cuda"):
        return f"{wanted}:{(gpus := _usable_gpus())[number % len(gpus)].ordinal}"
    return name


def _usable_gpus() -> list[wp.Device]:
    return [gpu for gpu in wp.get_cuda_devices() if gpu.arch >= _OLDEST_ARCHITECTURE]


def _why_no_gpu() -> str:
    if wp.get_cuda_devices():
        return "the GPU is older than Turing"
    return "no NVIDIA GPU with driver 580 or later"


def describe(device: wp.Device) -> str:
    return device.name if device.is_cuda else f"CPU, {count_of(thread_count.get(), 'thread', 'threads')}"


def threaded(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Let the launches of a public method share one pool of threads, and refuse it if memory runs out."""

    @wraps(method)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with threads(), within_memory():
            return method(*args, **kwargs)

    return run


def _is_device_fault(error: Exception) -> bool:
    """Tell a fault of the GPU, its driver or its compiler from a mistake in our code, which the CPU must not hide."""
    return type(error) in (RuntimeError, Exception) and _DEVICE_FAULT.search(str(error)) is not None


def run_with_fallback(
    job: Callable[[wp.Device], _Result], name: DeviceName, workload: Callable[[], Workload] | None = None
) -> tuple[_Result, wp.Device, str]:
    """Run `job` on the chosen device, or else on the CPU. Also returns where it ran, and why not on a GPU.

    With a `workload`, "auto" takes a GPU only if that is faster.
    """
    device, note = choose_device(name)
    is_auto = str(name or "auto").lower().startswith("auto")
    if device.is_cuda and is_auto and workload and not workload().is_faster_on(device, thread_count.get()):
        device, note = wp.get_device("cpu"), f"the job is too small to gain from {device.name}"
    if device.is_cuda:
        try:
            if device.is_mempool_enabled:  # By default CUDA gives freed memory back at every read-back.
                pooled = int(_POOLED_SHARE * device.total_memory)
                wp.set_mempool_release_threshold(device, max(wp.get_mempool_release_threshold(device), pooled))
            with threads(), within_memory():  # For the stages that run on the host.
                return job(device), device, note
        except VoxelsmithError as error:
            if not isinstance(error, TooLargeError):
                raise
            note = f"the job does not fit on {device.name}"
        except Exception as error:
            if not _is_device_fault(error):
                raise
            note = f"{device.name} failed: {error}{path_hint()}"
            warnings.warn(f"The CPU takes over, since {note}", RuntimeWarning, stacklevel=3)
        device = wp.get_device("cpu")
    with threads(), within_memory():
        return job(device), device, note
