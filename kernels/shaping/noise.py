"""Fractal gradient noise (Perlin, Improving Noise, 2002), subtracted from a band.

Warp's `noise` draws each gradient from a random state through sines and cosines, one point at a time. Here a gradient
is three fields of an integer hash, so a row of eight samples fills a vector unit, and both devices get the same noise.
"""

import numpy as np
import warp as wp

from ..core.arrays import upload
from ..core.launch import OPTIONS, launch
from ..core.minmax import smaller
from ..grid.band import Row

wp.set_module_options(OPTIONS | {"max_unroll": 4})

_GAIN = 4.0  # Spreads an octave over most of the range from -1 to 1, which it nears and never leaves.
_SETTLED = 2.0  # Voxels. A sample that must end up farther than this from the surface needs no more octaves.
_PERIOD = 1 << 24  # Cells. The noise repeats after this many, which keeps a cell's number an integer anywhere.
_TURN = np.array([[0.0, 0.8, 0.6], [-0.8, 0.36, -0.48], [-0.6, -0.48, 0.64]])  # Hides the axes of the cells.


@wp.struct
class _Octaves:
    """Octave `i` is read at `turns[i] * sample + starts[i]`, in its own cells."""

    turns: wp.array[wp.mat33d]
    starts: wp.array[wp.vec3d]
    amplitudes: wp.array[float]
    total: float
    seed: wp.uint32


@wp.func(inline=True)
def _ramp(key: wp.uint32, x: float, y: float, z: float):
    """Return the height at (x, y, z) of the random slope through a corner."""
    mixed = (key ^ (key >> wp.uint32(15))) * wp.uint32(0x2C1B3C6D)
    mixed = (mixed ^ (mixed >> wp.uint32(13))) * wp.uint32(0x297A2D39)
    along_x, along_y, along_z = int(mixed), int(mixed << wp.uint32(8)), int(mixed << wp.uint32(16))
    return float(along_x) * x + float(along_y) * y + float(along_z) * z


@wp.func(inline=True)
def _fade(t: float):
    return t * t * t * (t * (t * 6.0 - 15.0) + 10.0)


@wp.func(inline=True)
def _edge(key: wp.uint32, x: float, y: float, z: float, share: float):
    low = _ramp(key, x, y, z)
    return low + share * (_ramp(key + wp.uint32(0x6C8E9CF5), x, y, z - 1.0) - low)


@wp.func(inline=True)
def _face(key: wp.uint32, x: float, y: float, z: float, share_y: float, share_z: float):
    low = _edge(key, x, y, z, share_z)
    return low + share_y * (_edge(key + wp.uint32(0x7FEB352D), x, y - 1.0, z, share_z) - low)


@wp.func(inline=True)
def _noise(cell_x: int, cell_y: int, cell_z: int, far_x: float, far_y: float, far_z: float, seed: wp.uint32):
    """Return one octave, between -1 and 1, at some distance from the corner of a cell."""
    floor_x, floor_y, floor_z = wp.floor(far_x), wp.floor(far_y), wp.floor(far_z)
    x, y, z = far_x - floor_x, far_y - floor_y, far_z - floor_z
    key = seed + wp.uint32(cell_x + int(floor_x)) * wp.uint32(0x1E3779B1)
    key += wp.uint32(cell_y + int(floor_y)) * wp.uint32(0x7FEB352D)
    key += wp.uint32(cell_z + int(floor_z)) * wp.uint32(0x6C8E9CF5)
    low = _face(key, x, y, z, _fade(y), _fade(z))
    high = _face(key + wp.uint32(0x1E3779B1), x - 1.0, y, z, _fade(y), _fade(z))
    value = (low + _fade(x) * (high - low)) * (_GAIN / 2147483648.0)
    return value / wp.sqrt(1.0 + value * value)


@wp.kernel
def _displace_kernel(
    first: int, coords: wp.array[wp.vec3i], octaves: _Octaves, weights: wp.array2d[Row], values: wp.array2d[Row]
):
    """A thread owns a row of values."""
    item = first + wp.tid()
    leaf, row = item >> 6, item & 63
    sample = wp.vec3d(coords[leaf] * 8 + wp.vec3i(row >> 3, row & 7, 0))
    distances, scales = Row(values[leaf, row]), Row(1.0)
    if weights.shape[0] > 0:
        scales = weights[leaf, row]
    left = float(octaves.total)
    for octave in range(octaves.amplitudes.shape[0]):
        nearest = float(1e30)
        for z in range(8):
            nearest = smaller(nearest, wp.abs(distances[z]) - left * scales[z])
        if nearest > _SETTLED:
            break
        turn, amplitude, seed = octaves.turns[octave], octaves.amplitudes[octave] + 0.0, octaves.seed + wp.uint32(0)
        start = turn * sample + octaves.starts[octave]
        corner = wp.vec3d(wp.floor(start[0]), wp.floor(start[1]), wp.floor(start[2]))
        cell, within = wp.vec3i(corner), wp.vec3(start - corner)
        step = wp.vec3(float(turn[0, 2]), float(turn[1, 2]), float(turn[2, 2]))
        for z in range(8):
            at = within + step * float(z)
            distances[z] = distances[z] - amplitude * scales[z] * _noise(
                cell[0], cell[1], cell[2], at[0], at[1], at[2], seed
            )
        left -= amplitude
    values[leaf, row] = distances


def subtract_noise(
    coords: wp.array,
    zero: np.ndarray,
    size: float,
    amplitudes: np.ndarray,
    seed: int,
    weights: wp.array | None,
    values: wp.array,
) -> None:
    """Subtract noise, times any `weights`, from the `values` of the leaves at `coords`. Lengths are in voxels.

    The first octave has cells of `size`, and each further one of half the last. `zero` is where sample (0, 0, 0) lies.
    """
    count, device = len(amplitudes), coords.device
    turns = np.array([np.linalg.matrix_power(_TURN, octave + 1) * 2**octave / size for octave in range(count)])
    shifts = 17.31 * np.arange(1, count + 1)[:, None] * [1, 2, 3]  # Or every octave would be zero at the origin.
    octaves = _Octaves()
    octaves.turns = upload(turns, wp.mat33d, device)
    octaves.starts = upload(np.fmod(turns @ zero + shifts, _PERIOD), wp.vec3d, device)
    octaves.amplitudes = upload(amplitudes, wp.float32, device)
    octaves.total = float(amplitudes.sum())
    octaves.seed = seed * 0x632BE5AB % (1 << 32)
    launch(_displace_kernel, len(coords) * 64, coords, octaves, weights, values, cost=30 * count)
