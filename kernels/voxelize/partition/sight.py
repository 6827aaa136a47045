"""Visibility: follow lines of sight from all around a dense lattice to the faces that they end on.

This is the method of discrete ordinates, with 48 directions and upwind differences. It needs no BVH and has no
noise, and what enters an opening is exactly what lands behind it.
"""

from itertools import permutations

import numpy as np
import warp as wp

from ...core.bits import unsigned
from ...core.launch import OPTIONS, launch_on_host
from ...grid.band import Row, total
from .links import strides_of

wp.set_module_options(OPTIONS | {"max_unroll": 8})

_Lanes = Row  # The six directions of an octant, and two to fill a register.
_PerAxis = wp.types.matrix((3, 8), wp.float32)
_DIRECTIONS = 48
# One octant of the level-symmetric quadrature S6, a direction in each column.
_OCTANT = np.array(sorted({*permutations((0.2666, 0.2666, 0.9262)), *permutations((0.2666, 0.6815, 0.6815))})).T


@wp.kernel
def _sweep_kernel(
    first: int,
    shape: wp.vec3i,
    weights: _PerAxis,
    cosines: _PerAxis,
    worths: wp.array[float],
    all_carried: wp.array2d[_Lanes],
    all_openness: wp.array2d[float],
    all_flux: wp.array2d[float],
):
    """A thread owns four octants and a row of each array.

    For each octant it carries sight in from the border, and then carries back out the worth of what that met.
    """
    half = first + wp.tid()
    carried, openness, flux = all_carried[half], all_openness[half], all_flux[half]
    strides = strides_of(shape)
    octant = int(half * 4)
    while octant < half * 4 + 4:
        falls = wp.vec3i(octant >> 2, (octant >> 1) & 1, octant & 1)
        steps = wp.cw_mul(wp.vec3i(1) - falls * 2, strides)
        corner = wp.dot(wp.cw_mul(falls, shape - wp.vec3i(1)), strides)
        for x in range(1, shape[0] - 1):
            for y in range(1, shape[1] - 1):
                sight = _Lanes(1.0)  # The last node's stays in a register.
                for z in range(1, shape[2] - 1):
                    node = unsigned(corner + wp.dot(wp.vec3i(x, y, z), steps))
                    beside = _Lanes()
                    for axis in range(2):
                        is_open = float(worths[unsigned(node * 6 + axis * 2 + 1 - falls[axis])] == 0.0)
                        beside += wp.cw_mul(weights[axis] * is_open, carried[unsigned(node - steps[axis])])
                    is_open = float(worths[unsigned(node * 6 + 5 - falls[2])] == 0.0)
                    sight = beside + wp.cw_mul(weights[2] * is_open, sight)
                    carried[node] = sight
                    openness[node] = openness[node] + total(sight) * (1.0 / float(_DIRECTIONS))
        for x in range(shape[0] - 2, 0, -1):
            for y in range(shape[1] - 2, 0, -1):
                worth = _Lanes(1.0)
                for z in range(shape[2] - 2, 0, -1):
                    node = unsigned(corner + wp.dot(wp.vec3i(x, y, z), steps))
                    own = _Lanes(carried[node])
                    mixed = _Lanes()
                    for axis in range(3):
                        link = unsigned(node * 6 + axis * 2 + falls[axis])
                        ahead = _Lanes(worth)
                        if axis < 2:
                            ahead = _Lanes(carried[unsigned(node + steps[axis])])
                        ahead = ahead * float(worths[link] == 0.0) + _Lanes(worths[link])
                        flux[link] = flux[link] + total(wp.cw_mul(wp.cw_mul(cosines[axis], own), ahead))
                        mixed += wp.cw_mul(weights[axis], ahead)
                    worth = mixed
                    carried[node] = worth
        octant += 1


def trace_sight(shape: tuple[int, ...], worths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of the sky that each node sees, and the sight that leaves by each link, times its worth.

    `worths` is zero for a link that meets no face, and else what it is worth to see that face. Sight that passes
    the model by is worth 1. A cell's face that is open to half the sky passes a sight of 1.
    """
    weights, cosines = (np.pad(each, ((0, 0), (0, 2))) for each in (_OCTANT / _OCTANT.sum(axis=0), _OCTANT))
    cosines /= 4 * _OCTANT[0].sum()
    count = len(worths) // 6
    openness, flux = np.full((2, *shape), 0.5, np.float32), np.zeros((2, len(worths)), np.float32)
    openness[:, 1:-1, 1:-1, 1:-1] = 0
    openness = openness.reshape(2, count)
    carried = np.ones((2, count, 8), np.float32)
    given = wp.vec3i(*shape), _PerAxis(weights), _PerAxis(cosines), worths
    launch_on_host(_sweep_kernel, 2, *given, carried, openness, flux, work=60 * count)
    return openness[0] + openness[1], flux[0] + flux[1]
