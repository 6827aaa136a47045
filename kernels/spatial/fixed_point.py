"""Triangles in fixed point, on which every crossing test is exact."""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ..core.arrays import upload
from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, launch_on_host

wp.set_module_options(EXACT_OPTIONS)

FRACTION_BITS = 8
UNIT = 1 << FRACTION_BITS  # Steps per voxel.
LEAF_BITS = FRACTION_BITS + 3  # The shift from fixed point to leaf coordinates.
MAX_COORDINATE = (1 << 22) - 1024  # In voxels: what 31 bits hold, less room for a band.
_POINTS_PER_ROW = 512


@dataclass(frozen=True)
class Triangles:
    """A triangle mesh in fixed point, `UNIT` steps per voxel, so that crossing tests are exact."""

    points: wp.array
    faces: wp.array
    low: np.ndarray  # Bounds in voxels.
    high: np.ndarray
    span: float = 0  # In voxels, if known: the three sides of a face's box together, on average. Slivers' are long.

    def with_faces(self, faces: wp.array) -> "Triangles":
        return replace(self, faces=faces)


@wp.func
def axis_last(p: wp.vec3i, axis: int):
    """Return `p` with its coordinates cycled so that `axis` comes last. `(4 - axis) % 3` cycles them back."""
    return wp.where(axis == 2, p, wp.where(axis == 0, wp.vec3i(p[1], p[2], p[0]), wp.vec3i(p[2], p[0], p[1])))


@wp.func
def to_voxels(p: wp.vec3i):
    return wp.vec3(p) * (1.0 / float(UNIT))


@wp.func
def to_fixed(p: wp.vec3):
    scaled = p * float(UNIT)
    return wp.vec3i(int(wp.rint(scaled[0])), int(wp.rint(scaled[1])), int(wp.rint(scaled[2])))


@wp.func
def face_points(points: wp.array[wp.vec3i], faces: wp.array[wp.vec3i], face: int):
    corners = faces[unsigned(face)]
    return points[unsigned(corners[0])], points[unsigned(corners[1])], points[unsigned(corners[2])]


@wp.func
def longest_side_first(points: wp.array[wp.vec3i], faces: wp.array[wp.vec3i], face: int):
    """Return a triangle's corners in their order, starting with the two of its longest side."""
    a, b, c = face_points(points, faces, face)
    ab, bc, ca = wp.length_sq(wp.vec3(b - a)), wp.length_sq(wp.vec3(c - b)), wp.length_sq(wp.vec3(a - c))
    keep, once = ab >= bc and ab >= ca, bc >= ca
    return (
        wp.where(keep, a, wp.where(once, b, c)),
        wp.where(keep, b, wp.where(once, c, a)),
        wp.where(keep, c, wp.where(once, a, b)),
    )


@wp.kernel
def _fix_points_kernel(first: int, positions: wp.array[wp.vec3d], points: wp.array[wp.vec3i]):
    """A thread owns a vertex."""
    vertex = first + wp.tid()
    p = positions[vertex] * wp.float64(UNIT)
    points[vertex] = wp.vec3i(int(wp.rint(p[0])), int(wp.rint(p[1])), int(wp.rint(p[2])))


def make_triangles(positions: np.ndarray, faces: np.ndarray, device: wp.Device) -> Triangles:
    """Round `positions`, in voxels, to fixed point and upload the mesh."""
    points = np.empty(positions.shape, np.int32)
    launch_on_host(_fix_points_kernel, len(points), positions, points, work=4 * len(points))
    low, high = bounds(points)
    return Triangles(upload(points, wp.vec3i, device), upload(faces, wp.vec3i, device), low / UNIT, high / UNIT)


def bounds(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and highest corner. NumPy reduces long rows many times faster than rows of three."""
    whole = len(positions) // _POINTS_PER_ROW * _POINTS_PER_ROW
    if whole:
        rows = positions[:whole].reshape(-1, 3 * _POINTS_PER_ROW)
        positions = np.concatenate(
            [rows.min(axis=0).reshape(-1, 3), rows.max(axis=0).reshape(-1, 3), positions[whole:]]
        )
    return np.array([column.min() for column in positions.T]), np.array([column.max() for column in positions.T])
