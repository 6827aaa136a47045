"""The vertices of a mesh as they were given, on the host and on a device. Kernels convert them as they read them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import warp as wp

from ..core.arrays import read_back_all, upload
from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, launch
from ..spatial.fixed_point import UNIT

wp.set_module_options(EXACT_OPTIONS)


@dataclass(frozen=True)
class Vertices:
    """Points of float32 or float64, which lie at `(given - zero) / voxel_size` in voxels."""

    given: np.ndarray
    uploaded: wp.array
    is_on_host: bool  # Whether the work on this mesh stays on the host, whatever the device of the job.
    zero: np.ndarray = field(default_factory=lambda: np.zeros(3))
    voxel_size: float = 1.0

    @staticmethod
    def of(given: np.ndarray, device: "wp.Device | None" = None) -> "Vertices":
        """Upload points, or leave them on the host if there is no `device`."""
        uploaded = upload(given, wp.vec3 if given.dtype == np.float32 else wp.vec3d, device or "cpu")
        return Vertices(given, uploaded, device is None)

    def __len__(self) -> int:
        return len(self.given)

    @property
    def device(self) -> wp.Device:
        return self.uploaded.device

    @property
    def arguments(self) -> "tuple[wp.array | None, wp.array | None]":
        """The first two arguments of `point_of`."""
        return (self.uploaded, None) if self.given.dtype == np.float32 else (None, self.uploaded)

    @cached_property
    def positions(self) -> np.ndarray:
        """All of them in voxels, on the host."""
        return self.to_voxels(self.given)

    def to_voxels(self, points: np.ndarray) -> np.ndarray:
        return np.divide(points - self.zero if self.zero.any() else points, self.voxel_size, dtype=float, order="C")

    def read(self, *arrays: wp.array) -> list[np.ndarray]:
        """Return arrays of this mesh on the host. They must not be changed."""
        return [each.numpy() for each in arrays] if self.is_on_host else read_back_all(*arrays)


@wp.func
def point_of(narrow: wp.array[wp.vec3], wide: wp.array[wp.vec3d], vertex: int):
    """Return a vertex as it was given. One of the two arrays is empty."""
    if wide.shape[0] == 0:
        return wp.vec3d(narrow[unsigned(vertex)])
    return wp.vec3d(wide[unsigned(vertex)])


@wp.kernel
def _fix_vertices_kernel(
    first: int,
    narrow: wp.array[wp.vec3],
    wide: wp.array[wp.vec3d],
    zero: wp.vec3d,
    voxel_size: wp.float64,
    start: int,
    points: wp.array[wp.vec3i],
):
    """A thread owns a vertex."""
    vertex = first + wp.tid()
    p = (point_of(narrow, wide, vertex) - zero) / voxel_size * wp.float64(UNIT)
    points[start + vertex] = wp.vec3i(int(wp.rint(p[0])), int(wp.rint(p[1])), int(wp.rint(p[2])))


def fix_vertices(vertices: Vertices, points: wp.array, start: int = 0) -> None:
    """Round the vertices to fixed point, into `points` from `start` on."""
    placement = wp.vec3d(*vertices.zero), wp.float64(vertices.voxel_size)
    launch(_fix_vertices_kernel, len(vertices), *vertices.arguments, *placement, start, points, cost=4)
