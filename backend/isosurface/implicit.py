"""Isosurfaces of distance functions, evaluated only near their surfaces."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import warp as wp

from ...kernels.core.arrays import empty, read_back, reinterpreted, upload
from ...kernels.core.launch import OPTIONS, launch
from ...kernels.distance.hermite import HermiteData
from ...kernels.distance.primitives import clip_to_box
from ...kernels.filters.pointwise import sample_points
from ...kernels.grid.band import Band, make_band, new_values, zero_crossings
from ...kernels.grid.crossings import Crossings, place_crossings
from ...kernels.grid.octree import are_near_zero
from ...kernels.grid.topology import has_leaks
from ..errors import VoxelsmithError
from ..geometry.lattice import Lattice, padded
from .history import History
from .isosurface import MESHING_WIDTH, Isosurface
from .leaf_search import leaves_where

Field = Callable[[wp.array], wp.array]  # From points to distances, both in voxels.
UNCLAMPED = 1e30
_BATCH = 1024  # Leaves.
_NUDGE = 0.01  # Voxels: the step of finite differences, and how far a crossing may be from the true surface.
_FLOAT_STEP = 2e-5  # The least step that float32 resolves well, as a share of the coordinates.
_BISECTIONS = 10


@dataclass(frozen=True, eq=False)
class ImplicitHistory(History):
    """The part of a field's solid that lies in a box. Values change by at most `slope` for each voxel moved."""

    field: Field
    box: np.ndarray
    device: wp.Device
    is_distance: bool
    slope: float

    @property
    def is_exact(self) -> bool:
        return self.is_distance

    def exact_band(self, width: float) -> Band:
        return self.sampled(width, width)

    def sampled(self, width: float, clamp: float) -> Band:
        """Return the field's values in the leaves that may lie within `width` of its surface."""

        def may_touch(points: wp.array, radius: float) -> wp.array:
            return are_near_zero(self._evaluate(points), (radius + width) * self.slope)

        coords = leaves_where(may_touch, padded(self.box, width), self.device)
        values = new_values(len(coords), width, self.device)
        for start in range(0, len(coords), _BATCH):
            distances = self._evaluate(sample_points(coords[start : min(start + _BATCH, len(coords))]))
            wp.copy(reinterpreted(values, wp.float32).flatten(), distances, dest_offset=start * 512)
        return make_band(coords, values, clamp)

    def hermite(self, crossings: Crossings) -> HermiteData:
        def value_at(points: np.ndarray) -> np.ndarray:
            return read_back(self._evaluate(upload(points, wp.vec3, self.device)))

        points, directions = (read_back(each).copy() for each in place_crossings(crossings))
        # Linear interpolation misses beside sharp edges, so those crossings are found again by bisection.
        missed = np.flatnonzero(
            (value_at(points + _NUDGE * directions) < 0) | (value_at(points - _NUDGE * directions) >= 0)
        )
        outward = directions[missed]
        inner = points[missed] - read_back(crossings.fractions)[missed, None] * outward
        for step in 0.5 ** np.arange(1, _BISECTIONS + 1) if len(missed) else ():
            inner[:] += outward * step * (value_at(inner + outward * step) < 0)[:, None]
            points[missed] = inner
        values = value_at(points)
        offsets = max(_NUDGE, _FLOAT_STEP * abs(self.box).max()) * np.eye(3, dtype=np.float32)
        ahead, behind = (
            np.stack([value_at(points + each) - values for each in side], 1) for side in (offsets, -offsets)
        )
        slopes = np.where(abs(ahead) < abs(behind), ahead, -behind)  # The larger may have passed an edge.
        slopes[abs(values) > 2 * _NUDGE * self.slope] = 0
        normals = slopes / np.linalg.norm(slopes, axis=1, keepdims=True).clip(1e-30)
        return HermiteData(upload(points, wp.vec3, self.device), upload(normals, wp.vec3, self.device))

    def _evaluate(self, points: wp.array) -> wp.array:
        distances = self.field(points)
        clip_to_box(self.box, points, distances)
        return distances


def implicit_surface(
    field: Field, box: np.ndarray, device: wp.Device, *, is_distance: bool, slope: float = 1
) -> Isosurface:
    """Return the isosurface at which a field is zero, closed where it leaves `box`."""
    history = ImplicitHistory(field, box, device, is_distance, slope)
    band = history.sampled(MESHING_WIDTH, UNCLAMPED)
    if not is_distance and has_leaks(band.grid):
        raise VoxelsmithError("The function changes faster than a distance does; give its steepest `slope`")
    return Isosurface(zero_crossings(band), history)


def user_field(function: Any, lattice: Lattice) -> Field:
    """Wrap a function in scene units: NumPy from (n, 3) to (n,), or a `warp.func` from `vec3` to `float`."""
    if not callable(function):
        raise VoxelsmithError(f"Expected a function of points, got {function!r}")

    def evaluate(points: wp.array) -> wp.array:
        if isinstance(function, wp.Function):
            found = empty(len(points), wp.float32, points.device)
            launch(_kernel_for(function), len(points), wp.vec3(*lattice.zero), lattice.voxel_size, points, found)
            values = read_back(found)
        else:
            values = np.asarray(function(lattice.zero + read_back(points) * np.float64(lattice.voxel_size)))
        if values.shape != (len(points),) or values.dtype.kind not in "fiu":
            raise VoxelsmithError(
                f"Expected {len(points)} numbers from the function, got {values.dtype} {values.shape}"
            )
        if not np.isfinite(values).all():
            raise VoxelsmithError("The function gave a value that is not a finite number")
        return upload(values / lattice.voxel_size, wp.float32, points.device)

    return evaluate


@cache
def _kernel_for(function: wp.Function) -> wp.Kernel:
    @wp.kernel(module="unique", module_options=OPTIONS)
    def evaluate(first: int, zero: wp.vec3, size: float, points: wp.array[wp.vec3], values: wp.array[float]):
        item = first + wp.tid()
        values[item] = function(zero + points[item] * size)

    return evaluate
