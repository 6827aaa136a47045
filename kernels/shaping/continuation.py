"""Find the thin parts that go on, where relief would end, by sphere tracing a band within the plane of each wall."""

import warp as wp

from ..core.arrays import empty
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from ..grid.band import Band, Row
from ..grid.grid import Grid
from ..grid.sample import interpolate
from .directions import tangents, turned

wp.set_module_options(OPTIONS)

_DIRECTIONS = 16
_QUARTER = _DIRECTIONS // 4
_Lengths = wp.types.vector(_DIRECTIONS, wp.float32)
_SHORTEST_STEP = 0.7  # In voxels.
_WIDEST_ROD = 0.4  # Its radius, in thicknesses. Beyond that, a ledge that tapers into a body would pass for one.


@wp.func
def _length_within(grid: Grid, values: wp.array2d[Row], start: wp.vec3, direction: wp.vec3, reach: float):
    """Return about how far a ray runs until it leaves the solid, up to `reach`."""
    length = float(_SHORTEST_STEP)
    while length < reach:
        distance = interpolate(grid, values, wp.vec3d(start + direction * length))[3]
        if distance > 0.0:
            return length - distance
        length += larger(-distance, _SHORTEST_STEP)
    return reach


@wp.kernel
def _continuation_kernel(
    first: int,
    grid: Grid,
    values: wp.array2d[Row],
    thickness: float,
    points: wp.array[wp.vec3],
    middles: wp.array[wp.vec3],
    is_continued: wp.array[bool],
):
    """A thread owns a point."""
    item = first + wp.tid()
    middle = wp.vec3(middles[item])
    far = interpolate(grid, values, wp.vec3d(middle * 2.0 - points[item]))
    u, v = tangents(wp.normalize(wp.normalize(points[item] - middle) - wp.normalize(wp.vec3(far[0], far[1], far[2]))))
    lengths = _Lengths()
    for step in range(int(_DIRECTIONS)):
        lengths[step] = _length_within(grid, values, middle, turned(u, v, step, _DIRECTIONS), thickness)
    is_continued[item] = wp.min(lengths) >= thickness
    for step in range(int(2 * _QUARTER)):
        along = smaller(lengths[step], lengths[step + 2 * _QUARTER])
        aside = larger(lengths[step + _QUARTER], lengths[(step + 3 * _QUARTER) % _DIRECTIONS])
        if along >= thickness and aside < _WIDEST_ROD * thickness:
            is_continued[item] = True


def are_continued(band: Band, points: wp.array, middles: wp.array, thickness: float) -> wp.array:
    """Tell whether the wall behind each point goes on for `thickness` all around its middle, or as a rod both ways."""
    is_continued = empty(len(points), wp.bool, points.device)
    launch(
        _continuation_kernel, len(points), band.grid, band.values, thickness, points, middles, is_continued, cost=3000
    )
    return is_continued
