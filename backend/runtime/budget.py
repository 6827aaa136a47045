"""Refuse a job before it allocates what is not there."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import warp as wp

from ...kernels.spatial.fixed_point import MAX_COORDINATE
from .. import cache
from ..errors import TooLargeError
from .free_memory import free_bytes, release_pool
from .memory_model import Estimate

MAX_FACES = 500_000_000  # Blender numbers corners in 31 bits.
_ALWAYS_FITS = 16 << 20  # Bytes.
# A size that is suggested takes this many times less than is free: caps and sheets, not yet known, can treble the need.
_HEADROOM = 3.5
_USABLE_SHARE = 0.9  # Of the free memory.
_HOST_IS_FULL = re.compile(r"Failed to allocate \d+ bytes on device 'cpu'")  # Warp's words, in a `RuntimeError`.
memory_budget = ContextVar("memory_budget", default=math.inf)


def _fits(estimate: Estimate, memory: float) -> bool:
    return estimate.extent < MAX_COORDINATE and estimate.faces < MAX_FACES and estimate.bytes < memory


@contextmanager
def within_memory() -> Iterator[None]:
    """Refuse a job that runs out of memory although its estimate fitted."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or _HOST_IS_FULL.match(str(error))):
            raise
        raise TooLargeError("The job ran out of memory; use a larger voxel size") from error


def _room(device: wp.Device, needed: float) -> float:
    """Return the memory that a job may use, after giving up a GPU's pool and then the cache if it needs those."""
    if (free := free_bytes(device) * _USABLE_SHARE) < needed and device.is_cuda:
        release_pool(device)
        free = free_bytes(device) * _USABLE_SHARE
    if free < needed:
        cache.clear()
        release_pool(device)
        free = free_bytes(device) * _USABLE_SHARE
    return min(free, max(memory_budget.get(), _ALWAYS_FITS))


def require_bytes(needed: float, device: wp.Device, what: str = "The result", limit: bool = False) -> None:
    """Raise `TooLargeError` if that much memory is not there, or if a fixed `limit` is passed."""
    if needed > _ALWAYS_FITS and (needed > (memory := _room(device, needed)) or limit):
        cause = (
            f"needs at least {_gigabytes(needed)}, and {_gigabytes(memory)} is free"
            if needed > memory
            else "is past the limit"
        )
        raise TooLargeError(f"{what} {cause}; use a larger voxel size")


def require_fit(estimate: Estimate, device: wp.Device) -> None:
    """Raise `TooLargeError`, naming a voxel size that fits, unless the job does."""
    if _fits(estimate, _ALWAYS_FITS) or _fits(estimate, memory := _room(device, estimate.bytes)):
        return
    if estimate.extent >= MAX_COORDINATE:
        cause = f"the job reaches {estimate.extent:.3g} voxels from its origin, and the limit is {MAX_COORDINATE:,}"
    else:
        limit = f"{MAX_FACES:,} faces are the limit" if estimate.bytes < memory else f"{_gigabytes(memory)} is free"
        size = f"{4 * estimate.faces:.2g} voxels and {estimate.faces:.2g} faces"
        cause = f"about {size} need {_gigabytes(estimate.bytes)}, and {limit}"
    factor = 1.0
    while not _fits(estimate.coarsened(factor), memory / _HEADROOM):
        factor *= 1.05
        if factor > 1e6 * max(estimate.extent, 1):
            raise TooLargeError(f"Too little memory for {estimate.triangles:,} triangles at any voxel size: {cause}")
    fitting = _round_up(estimate.voxel_size * factor)
    raise TooLargeError(
        f"Voxel size {estimate.voxel_size:.4g} is too small: {cause}. A voxel size of {fitting:.2g} fits"
    )


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:,.2f} GB" if count < 1e15 else f"{count / 1e9:.2g} GB"


def _round_up(value: float) -> float:
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / step) * step
