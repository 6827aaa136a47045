"""Solve |grad phi| = 1 by marching phi_t + S (|grad phi| - 1) = 0 in time.

Differences are second-order ENO, limited by minmod, with Godunov's upwind choice. S is the smoothed sign of Peng and
others (1999), frozen at the start. It is zero next to the surface, which holds the zero crossing in place.
"""

import warp as wp

from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from ..grid.band import SMALLEST, Band, Row, new_values
from ..grid.grid import Grid
from ..grid.stencil import FIRST, LANES, WINDOW, X, Y, Z, fill_window, store_slab

wp.set_module_options(OPTIONS)

_TIME_STEP = 0.4  # In voxels, at unit speed.
# The weight of the step's starting values in each stage of TVD Runge-Kutta (Shu and Osher, 1988).
STAGES = {1: (0.0,), 2: (0.0, 1 / 2), 3: (0.0, 3 / 4, 1 / 3)}


@wp.func
def _minmod(a: float, b: float):
    """Return whichever is smaller in size if both have the same sign, and else zero."""
    return larger(smaller(a, b), 0.0) + smaller(larger(a, b), 0.0)


@wp.func
def _upwind_square(sign: float, far_back: float, back: float, own: float, ahead: float, far_ahead: float):
    """Return the squared upwind derivative along one axis, from five samples in a line."""
    second_difference = back + ahead - 2.0 * own
    backward = own - back + 0.5 * _minmod(second_difference, far_back + own - 2.0 * back)
    forward = ahead - own - 0.5 * _minmod(second_difference, own + far_ahead - 2.0 * ahead)
    slope = larger(larger(sign * backward, -sign * forward), 0.0)
    return slope * slope


@wp.kernel
def _speeds_kernel(first: int, grid: Grid, values: wp.array2d[Row], speeds: wp.array2d[Row]):
    """A thread owns a slab of S, the smoothed sign."""
    slab = first + wp.tid()
    w = wp.zeros(WINDOW, dtype=float)[:]
    fill_window(w, grid, values, slab >> 3, slab & 7, True)
    lanes = wp.zeros(LANES, dtype=float)[:]
    for lane in range(LANES):
        i = FIRST + lane
        x, y, z = w[i + X] - w[i - X], w[i + Y] - w[i - Y], w[i + Z] - w[i - Z]
        sign = wp.where(w[i] < 0.0, -1.0, 1.0)
        least = smaller(smaller(sign * w[i + X], sign * w[i - X]), smaller(sign * w[i + Y], sign * w[i - Y]))
        least = smaller(least, smaller(sign * w[i + Z], sign * w[i - Z]))
        lanes[lane] = wp.where(least > 0.0, w[i] / wp.sqrt(w[i] * w[i] + 0.25 * (x * x + y * y + z * z) + 1e-12), 0.0)
    store_slab(lanes, 1.0, slab >> 3, slab & 7, speeds)


@wp.kernel
def _stage_kernel(
    first: int,
    grid: Grid,
    width: float,
    start_weight: float,
    speeds: wp.array2d[Row],
    start: wp.array2d[Row],
    values: wp.array2d[Row],
    result: wp.array2d[Row],
):
    """A thread owns a slab of `result`: one Euler step from `values`, blended with `start`."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    w = wp.zeros(WINDOW, dtype=float)[:]
    fill_window(w, grid, values, leaf, x, True)
    slopes = wp.zeros(LANES, dtype=float)[:]
    for lane in range(LANES):
        i = FIRST + lane
        sign = wp.where(w[i] < 0.0, -1.0, 1.0)
        square = _upwind_square(sign, w[i - 2 * X], w[i - X], w[i], w[i + X], w[i + 2 * X])
        square += _upwind_square(sign, w[i - 2 * Y], w[i - Y], w[i], w[i + Y], w[i + 2 * Y])
        slopes[lane] = wp.sqrt(square + _upwind_square(sign, w[i - 2 * Z], w[i - Z], w[i], w[i + Z], w[i + 2 * Z]))
    for y in range(8):
        speed = speeds[leaf, x * 8 + y]
        row = start[leaf, x * 8 + y]
        for z in range(8):
            moved = w[FIRST + y * Y + z] - _TIME_STEP * speed[z] * (slopes[y * Y + z] - 1.0)
            sign = wp.where(row[z] < 0.0, -1.0, 1.0)
            size = smaller(larger(sign * (moved + start_weight * (row[z] - moved)), SMALLEST), width)
            row[z] = wp.where(speed[z] == 0.0, row[z], sign * size)
        result[leaf, x * 8 + y] = row


def solve_eikonal(band: Band, order: int, steps: int) -> Band:
    """Return the band after `steps` steps of Runge-Kutta of `order` 1, 2 or 3. No sample changes its sign."""
    grid, start = band.grid, wp.clone(band.values)
    speeds, *spare = (new_values(grid.count, band.width, start.device) for _ in range(2 + (order > 1)))
    launch(_speeds_kernel, grid.count * 8, grid, start, speeds, cost=200)
    for _ in range(steps):
        values = start
        for start_weight in STAGES[order]:
            launch(
                _stage_kernel, grid.count * 8, grid, band.width, start_weight, speeds, start, values, spare[0], cost=300
            )
            values, spare = spare[0], spare[::-1]
        spare[-1], start = start, values
    return Band(grid, start, band.width)
