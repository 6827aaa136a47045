"""Signed distances to analytic shapes, each centred on the origin of its own space with its axis along z."""

import numpy as np
import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller

wp.set_module_options(OPTIONS)

# What the three numbers of `size` mean.
SPHERE = 0  # Radius.
BOX = 1  # Half sides.
CYLINDER = 2  # Radius, half height.
CAPSULE = 3  # Radius, half the distance between the centres of its ends.
TORUS = 4  # Major radius, minor radius.
HALF_SPACE = 5  # None. The solid is below z = 0.
KINDS = {
    "sphere": SPHERE,
    "box": BOX,
    "cylinder": CYLINDER,
    "capsule": CAPSULE,
    "torus": TORUS,
    "half_space": HALF_SPACE,
}


@wp.func
def _from_gaps(x: float, y: float, z: float):
    """Return the signed distance to a right-angled corner, from how far a point is past each of its planes."""
    return wp.length(wp.vec3(larger(x, 0.0), larger(y, 0.0), larger(z, 0.0))) + smaller(larger(x, larger(y, z)), 0.0)


@wp.func
def _distance(kind: int, size: wp.vec3, p: wp.vec3):
    if kind == SPHERE:
        return wp.length(p) - size[0]
    if kind == BOX:
        return _from_gaps(wp.abs(p[0]) - size[0], wp.abs(p[1]) - size[1], wp.abs(p[2]) - size[2])
    radial = wp.length(wp.vec2(p[0], p[1]))
    if kind == CYLINDER:
        return _from_gaps(radial - size[0], wp.abs(p[2]) - size[1], -1e30)
    if kind == CAPSULE:
        return wp.length(wp.vec2(radial, larger(wp.abs(p[2]) - size[1], 0.0))) - size[0]
    if kind == TORUS:
        return wp.length(wp.vec2(radial - size[0], p[2])) - size[1]
    return p[2]


@wp.kernel
def _distances_kernel(
    first: int,
    kind: int,
    size: wp.vec3,
    centre: wp.vec3,
    to_local: wp.mat33,
    points: wp.array[wp.vec3],
    distances: wp.array[float],
):
    """A thread owns a point."""
    item = first + wp.tid()
    distances[item] = _distance(kind, size, to_local * (points[item] - centre))


@wp.kernel
def _clip_kernel(first: int, low: wp.vec3, high: wp.vec3, points: wp.array[wp.vec3], distances: wp.array[float]):
    """A thread owns a point."""
    item = first + wp.tid()
    box = _distance(BOX, 0.5 * (high - low), points[item] - 0.5 * (low + high))
    distances[item] = larger(box, distances[item])


def primitive_distances(kind: int, size: np.ndarray, placement: np.ndarray, points: wp.array) -> wp.array:
    """Return signed distances to a shape under a 4 x 4 `placement`. They are lower bounds if that stretches it."""
    least = np.linalg.svd(placement[:3, :3], compute_uv=False).min()
    pose = wp.vec3(*placement[:3, 3]), wp.mat33(*(np.linalg.inv(placement[:3, :3]) * least).ravel())
    distances = empty(len(points), wp.float32, points.device)
    launch(_distances_kernel, len(points), kind, wp.vec3(*size * least), *pose, points, distances, cost=5)
    return distances


def clip_to_box(box: np.ndarray, points: wp.array, distances: wp.array) -> None:
    """Intersect, in place, the solid that `distances` describe with a box."""
    launch(_clip_kernel, len(points), wp.vec3(*box[0]), wp.vec3(*box[1]), points, distances, cost=4)
