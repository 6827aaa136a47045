"""One pass of a smoothing filter over a band: mean curvature flow, or a 3 x 3 x 3 Gaussian or median.

Samples beyond the band never change. Stored and missing ones then behave alike, so that the result does
not depend on where the leaves happen to lie.
"""

import warp as wp

from ..core.launch import OPTIONS, launch_slabs, owned_slabs
from ..core.minmax import larger, smaller
from ..grid.band import Row
from ..grid.grid import Grid
from ..grid.stencil import FIRST, LANES, WINDOW, X, Y, Z, advance_window, fill_window, store_slab

wp.set_module_options(OPTIONS)

CURVATURE, GAUSSIAN, MEDIAN = 0, 1, 2
_Held = wp.types.vector(15, wp.float32)
_FLAT_GRADIENT_SQ = 1e-3  # In voxels squared, of central differences. Stops the flow where there is no normal.


@wp.func(inline=True)
def _curvature_flow(lanes: wp.array[float], w: wp.array[float], step: float):
    """Take an Euler step of the Laplacian along the surface: twice the mean curvature times the gradient's length."""
    for lane in range(LANES):
        i = FIRST + lane
        x, y, z = w[i + X] - w[i - X], w[i + Y] - w[i - Y], w[i + Z] - w[i - Z]
        xx = w[i + X] + w[i - X] - 2.0 * w[i]
        yy = w[i + Y] + w[i - Y] - 2.0 * w[i]
        zz = w[i + Z] + w[i - Z] - 2.0 * w[i]
        xy = (w[i + X + Y] + w[i - X - Y]) - (w[i + X - Y] + w[i - X + Y])
        xz = (w[i + X + Z] + w[i - X - Z]) - (w[i + X - Z] + w[i - X + Z])
        yz = (w[i + Y + Z] + w[i - Y - Z]) - (w[i + Y - Z] + w[i - Y + Z])
        numerator = xx * (y * y + z * z) + yy * (x * x + z * z) + zz * (x * x + y * y)
        numerator -= 0.5 * (xy * x * y + xz * x * z + yz * y * z)
        lanes[lane] = w[i] + step * numerator / (x * x + y * y + z * z + _FLAT_GRADIENT_SQ)


@wp.func
def _stencil_offset(tap: int):
    """Return the window index of `tap`, one of the 27 samples around the first lane."""
    return (FIRST + (tap // 9 - 1) * X + ((tap // 3) % 3 - 1) * Y + (tap % 3 - 1) * Z) & 511


@wp.func(inline=True)
def _gaussian(lanes: wp.array[float], w: wp.array[float]):
    """Apply the binomial filter, (1, 2, 1) / 4 along each axis."""
    for lane in range(LANES):
        lanes[lane] = 0.0
    for tap in range(27):
        weight = float(1 << (((tap // 9) & 1) + (((tap // 3) % 3) & 1) + ((tap % 3) & 1))) / 64.0
        for lane in range(LANES):
            lanes[lane] = lanes[lane] + weight * w[_stencil_offset(tap) + lane]


@wp.func(inline=True)
def _median(w: wp.array[float], lane: int):
    """Return the median of the 27 samples around a lane, by forgetful selection.

    Neither the least nor the greatest of 15 values is the median of 27, so both are dropped and another taken in.
    """
    held = _Held()
    for tap in range(15):
        held[tap] = w[_stencil_offset(tap) + lane]
    for last in range(14, 1, -1):
        for i in range(1, wp.static(last + 1)):
            least = smaller(held[0], held[i])
            held[i] = larger(held[0], held[i])
            held[0] = least
        for i in range(1, wp.static(last)):
            greatest = larger(held[i], held[last])
            held[i] = smaller(held[i], held[last])
            held[last] = greatest
        if wp.static(last > 2):
            held[0] = w[_stencil_offset(29 - last) + lane]
    return held[1]


@wp.kernel
def _smooth_kernel(
    first: int,
    span: int,
    grid: Grid,
    kind: int,
    step: float,
    width: float,
    values: wp.array2d[Row],
    smoothed: wp.array2d[Row],
):
    """A thread owns `span` slabs of a leaf of `smoothed`."""
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    window = wp.zeros(WINDOW, dtype=float)[:]
    lanes = wp.zeros(LANES, dtype=float)[:]
    fill_window(window, grid, values, leaf, x_start, False)
    for x in range(x_start, x_stop):
        if kind == CURVATURE:
            _curvature_flow(lanes, window, step)
        elif kind == GAUSSIAN:
            _gaussian(lanes, window)
        else:
            for lane in range(LANES):
                lanes[lane] = _median(window, lane)
        for lane in range(LANES):
            lanes[lane] = wp.where(wp.abs(window[FIRST + lane]) < width, lanes[lane], window[FIRST + lane])
        if x + 1 < x_stop:  # First, so that its stores have landed by the time that they are read.
            advance_window(window, grid, values, leaf, x + 1)
        store_slab(lanes, width, leaf, x, smoothed)


def smooth_once(grid: Grid, kind: int, step: float, width: float, values: wp.array, smoothed: wp.array) -> None:
    """Filter `values` into `smoothed`. `step` is the time, in square voxels, that curvature acts for."""
    cost = 4000 if kind == MEDIAN else 800
    launch_slabs(_smooth_kernel, grid.count, grid, kind, step, width, values, smoothed, cost=cost)
