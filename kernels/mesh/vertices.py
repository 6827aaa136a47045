"""The vertices of a mesh as they were given, on the host and on a device. Kernels convert them as they read them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import warp as wp

from ..core.arrays import empty, read_back_all, upload
from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, launch
from ..spatial.fixed_point import UNIT, Triangles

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

    def coarsened(self, origin: np.ndarray, spacing: float) -> "Vertices":
        """Return the same points on a lattice whose first sample and spacing are given in voxels."""
        return replace(self, zero=self.zero + origin * self.voxel_size, voxel_size=self.voxel_size * spacing)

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


def fixed_triangles(vertices: Vertices, faces: wp.array, box: np.ndarray, added: np.ndarray | None = None) -> Triangles:
    """Round a mesh to fixed point. `added` positions follow its vertices, and all that faces use lie in `box`."""
    sets = [vertices] if added is None or len(added) == 0 else [vertices, Vertices.of(added, faces.device)]
    points = empty(sum(map(len, sets)), wp.vec3i, faces.device)
    for each, start in zip(sets, (0, len(vertices)), strict=False):
        placement = wp.vec3d(*each.zero), wp.float64(each.voxel_size)
        launch(_fix_vertices_kernel, len(each), *each.arguments, *placement, start, points, cost=4)
    return Triangles(points, faces, *np.rint(box * UNIT) / UNIT)
