"""Estimate what a job needs, and refuse it before it allocates what is not there."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import warp as wp

from ...kernels.spatial.fixed_point import MAX_COORDINATE
from .. import cache
from ..errors import VoxelsmithError
from .free_memory import free_bytes
from .memory_model import MESH_BYTES, PLANE_BYTES, TRIANGLE_BYTES

MAX_FACES = 500_000_000  # Blender numbers corners in 31 bits.
_ALWAYS_FITS = 16 << 20
_USABLE_SHARE = 0.9
memory_budget = ContextVar("memory_budget", default=math.inf)


class TooLargeError(VoxelsmithError):
    """The job does not fit at this voxel size."""


@dataclass(frozen=True)
class Estimate:
    """The size of a job at one voxel size."""

    voxel_size: float
    reach: float  # The largest coordinate, in voxels.
    faces: float
    planes: float = 0
    triangles: int = 0
    bytes_per_face: float = MESH_BYTES

    @property
    def bytes(self) -> float:
        return self.faces * self.bytes_per_face + self.planes * PLANE_BYTES + self.triangles * TRIANGLE_BYTES

    def coarsened(self, factor: float) -> "Estimate":
        shrunk = self.reach / factor, self.faces / factor / factor, self.planes / factor
        return Estimate(self.voxel_size * factor, *shrunk, self.triangles, self.bytes_per_face)

    def fits(self, memory: float) -> bool:
        return self.reach < MAX_COORDINATE and self.faces < MAX_FACES and self.bytes < memory


@contextmanager
def within_memory() -> Iterator[None]:
    """Refuse a job that runs out of memory although its estimate fitted."""
    try:
        yield
    except MemoryError as error:
        raise TooLargeError("The job ran out of memory; use a larger voxel size") from error


def _room(device: wp.Device, needed: float) -> float:
    """Give the memory that a job may use, after giving up the cache if it needs that."""
    if free_bytes(device) * _USABLE_SHARE < needed:
        cache.clear()
    return min(free_bytes(device) * _USABLE_SHARE, max(memory_budget.get(), _ALWAYS_FITS))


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
    if estimate.fits(_ALWAYS_FITS) or estimate.fits(memory := _room(device, estimate.bytes)):
        return
    if estimate.reach >= MAX_COORDINATE:
        cause = f"the job reaches {estimate.reach:.3g} voxels from its origin, and the limit is {MAX_COORDINATE:,}"
    else:
        limit = f"{MAX_FACES:,} faces are the limit" if estimate.bytes < memory else f"{_gigabytes(memory)} is free"
        size = f"{4 * estimate.faces:.2g} voxels and {estimate.faces:.2g} faces"
        cause = f"about {size} need {_gigabytes(estimate.bytes)}, and {limit}"
    # Caps and sheets, not yet known, can treble the need; and free memory changes from moment to moment.
    factor = 1.0
    while not estimate.coarsened(factor).fits(memory / 3.5):
        factor *= 1.05
        if factor > 1e6 * max(estimate.reach, 1):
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
