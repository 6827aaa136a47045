"""Lift the inner vertices of caps onto a surface that continues the curvature around their holes.

Each vertex fits an algebraic sphere to its rim's points and normals, weighted by nearness, as algebraic point set
surfaces do (Guennebaud, Germann and Gross, 2008). So a hole in a ball closes exactly, and no linear system is solved.
"""

import numpy as np
import warp as wp

from ..core.launch import EXACT_OPTIONS, launch_on_host

wp.set_module_options(EXACT_OPTIONS | {"max_unroll": 1})

_STEEPEST = 2.0  # A vertex rises by no more than this many times its distance from the rim.
_SOFTENING = 0.1  # Of an edge's squared length. Added to squared distances, so that no one edge takes all the weight.
_LEAST_DIVISOR = 0.1  # Bounds the step where the line of a vertex grazes or misses its sphere.


@wp.kernel
def _lift_kernel(
    first: int,
    loops: wp.array[int],
    rim_starts: wp.array[int],
    rim: wp.array[wp.vec3d],
    normals: wp.array[wp.vec3],
    lengths: wp.array[float],
    directions: wp.array[wp.vec3],
    points: wp.array[wp.vec3d],
):
    """A thread owns a vertex."""
    item = first + wp.tid()
    loop = loops[item]
    direction = directions[loop]
    height = float(0.0)
    limit = float(1e30)  # The squared distance from the rim.
    for fit in range(2):  # The weights are better from nearer the surface.
        start = points[item] + wp.vec3d(direction * height)
        mean, normal = wp.vec3(), wp.vec3()
        total, square, slant = float(0.0), float(0.0), float(0.0)
        for edge in range(rim_starts[loop], rim_starts[loop + 1]):
            p = wp.vec3(rim[edge] - start)
            gap = wp.length_sq(p) + _SOFTENING * lengths[edge] * lengths[edge] + 1e-6
            weight = lengths[edge] / (gap * gap)
            total += weight
            mean += p * weight
            normal += normals[edge] * weight
            square += wp.length_sq(p) * weight
            slant += wp.dot(p, normals[edge]) * weight
            limit = wp.where(fit == 0 and gap < limit, gap, limit)
        mean /= total
        normal /= total
        square /= total
        # The sphere is where `constant + dot(linear, p) + quadratic * dot(p, p)` is zero.
        quadratic = 0.5 * (slant / total - wp.dot(mean, normal)) / wp.max(square - wp.length_sq(mean), 1e-9)
        linear = normal - mean * (2.0 * quadratic)
        constant = -wp.dot(linear, mean) - quadratic * square
        slope = wp.dot(linear, direction)
        root = wp.sqrt(wp.max(slope * slope - 4.0 * quadratic * constant, 0.0))
        height -= 2.0 * constant / wp.max(slope + root, _LEAST_DIVISOR)
        height = wp.clamp(height, -_STEEPEST * wp.sqrt(limit), _STEEPEST * wp.sqrt(limit))
    points[item] = points[item] + wp.vec3d(direction * height)


def lifted(points: np.ndarray, loops: np.ndarray, rims: tuple[np.ndarray, ...], directions: np.ndarray) -> np.ndarray:
    """Return the (n, 3) `points`, each moved along the direction of its loop onto the fitted surface.

    `rims` are the loop, midpoint, face normal and length of each open edge, sorted by loop.
    """
    rim_loops, middles, *rest = rims
    starts = np.searchsorted(rim_loops, np.arange(len(directions) + 1)).astype(np.int32)
    given = loops.astype(np.int32), starts, middles, *(each.astype(np.float32) for each in (*rest, directions))
    points = points.copy()
    launch_on_host(_lift_kernel, len(points), *given, points, work=6 * float(np.diff(starts)[loops].sum()))
    return points
