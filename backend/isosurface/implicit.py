"""Bodies from distance functions, evaluated only near their surfaces."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
import warp as wp

from ...kernels.core.arrays import empty, read_back, reinterpreted, upload
from ...kernels.core.launch import OPTIONS, launch
from ...kernels.distance.hermite import HermiteData
from ...kernels.distance.primitives import clip_to_box
from ...kernels.filters.pointwise import sample_points
from ...kernels.grid.band import Band, make_band, new_values, zero_crossings
from ...kernels.grid.crossings import place_crossings
from ...kernels.grid.topology import has_leaks
from ..errors import VoxelsmithError
from ..geometry.lattice import Lattice, padded
from .isosurface import MESHING_WIDTH, Isosurface
from .leaf_search import leaves_within

Field = Callable[[wp.array], wp.array]  # From points to distances, both in voxels.
UNCLAMPED = 1e30
_BATCH = 1024


class FieldBody(Isosurface):
    """The part of a field's solid that lies in a box. Values change by at most `slope` for each voxel moved."""

    is_shape = True

    def __init__(self, field: Field, box: np.ndarray, device: wp.Device, *, is_exact: bool, slope: float = 1) -> None:
        self._field = field
        self._box = box
        self._slope = slope
        self.is_exact = is_exact
        band = self._bake(MESHING_WIDTH, device)
        if not is_exact and has_leaks(band.grid):
            raise VoxelsmithError("The function changes faster than a distance does; give its steepest `slope`")
        super().__init__(zero_crossings(band))

    def band(self, width: float) -> Band:
        return self._bake(width, self.device, width) if self.is_exact else super().band(width)

    @cached_property
    def hermite(self) -> HermiteData:
        def value_at(points: np.ndarray) -> np.ndarray:
            return read_back(self._evaluate(upload(points, wp.vec3, self.device)))

        points, directions = (read_back(each).copy() for each in place_crossings(self.crossings))
        # Interpolation misses beside sharp edges.
        kinked = np.flatnonzero(
            (value_at(points + 0.01 * directions) < 0) | (value_at(points - 0.01 * directions) >= 0)
        )
        outward = directions[kinked]
        fractions = read_back(self.crossings.fractions)[kinked, None]
        inner = points[kinked] - fractions * outward
        for step in 0.5 ** np.arange(1, 11) if len(kinked) else ():
            inner[:] += outward * step * (value_at(inner + outward * step) < 0)[:, None]
            points[kinked] = inner
        values = value_at(points)
        step = max(0.01, 2e-5 * abs(self._box).max())
        offsets = step * np.eye(3, dtype=np.float32)
        ahead, behind = (
            np.stack([value_at(points + each) - values for each in side], 1) for side in (offsets, -offsets)
        )
        slopes = np.where(abs(ahead) < abs(behind), ahead, -behind)  # The larger may have passed an edge.
        slopes[abs(values) > 0.02 * self._slope] = 0
        normals = slopes / np.linalg.norm(slopes, axis=1, keepdims=True).clip(1e-30)
        return HermiteData(upload(points, wp.vec3, self.device), upload(normals, wp.vec3, self.device))

    def _evaluate(self, points: wp.array) -> wp.array:
        distances = self._field(points)
        clip_to_box(self._box, points, distances)
        return distances

    def _bake(self, width: float, device: wp.Device, clamp: float = UNCLAMPED) -> Band:
        around = padded(self._box, width)
        cells = leaves_within(
            lambda points, _: abs(read_back(self._evaluate(points))) / self._slope - width, around, device
        )
        values = new_values(len(cells), width, device)
        for start in range(0, len(cells), _BATCH):
            distances = self._evaluate(sample_points(cells[start : min(start + _BATCH, len(cells))]))
            wp.copy(reinterpreted(values, wp.float32).flatten(), distances, dest_offset=start * 512)
        return make_band(cells, values, clamp)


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
