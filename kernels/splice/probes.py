"""Spread probes over triangles, and measure how far each is from the crossings. Lengths are in voxels."""

import numpy as np
import warp as wp

from ..core.arrays import empty, read_back, upload
from ..core.bits import NONE, ONE, lowest_bit
from ..core.launch import OPTIONS, launch, launch_on_host
from ..core.minmax import smaller
from ..grid.crossings import Crossings, crossing_index, edge_slot, starts_inside_at
from ..grid.grid import find_from, home_at, leaf_coords_of, sample_below
from ..output.tangles import slab_mask

wp.set_module_options(OPTIONS)

# The steps of a sequence that fills the unit square evenly: the inverse powers of the plastic number.
_STEP_U, _STEP_V = wp.constant(wp.float64(0.7548776662466927)), wp.constant(wp.float64(0.5698402909980532))


@wp.kernel
def _probes_kernel(
    first: int,
    positions: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    picked: wp.array[int],
    probes: wp.array[wp.vec3d],
):
    """A thread owns a probe."""
    item = first + wp.tid()
    face, one = faces[picked[item]], wp.float64(1)
    u, v = wp.frac(wp.float64(item + 1) * _STEP_U), wp.frac(wp.float64(item + 1) * _STEP_V)
    low, high = wp.min(u, v), wp.max(u, v)
    probes[item] = positions[face[0]] * low + positions[face[1]] * (high - low) + positions[face[2]] * (one - high)


@wp.func
def _nearest_in_cube(crossings: Crossings, home: wp.vec4i, point: wp.vec3, half: int):
    """Return the squared distance to the nearest crossing whose edge starts within `half` samples of a point's."""
    near, far = sample_below(point) - wp.vec3i(half), sample_below(point) + wp.vec3i(half)
    best = float(1e30)
    for x in range(near[0], far[0] + 1):
        for j in range(near[1] >> 3, (far[1] >> 3) + 1):
            for k in range(near[2] >> 3, (far[2] >> 3) + 1):
                leaf = find_from(crossings.grid, home, wp.vec3i(x >> 3, j, k))
                origin = wp.vec3i(x, 8 * j, 8 * k)
                for axis in range(wp.where(leaf < crossings.grid.count, 3, 0)):
                    slot = edge_slot(leaf, x & 7, axis)
                    edges = crossings.edges[slot] & slab_mask(near - origin, far - origin)
                    while edges != NONE:
                        place = lowest_bit(edges)
                        edges = edges & (edges - ONE)
                        fraction = crossings.fractions[crossing_index(crossings, slot, place)]
                        offset = wp.vec3(origin + wp.vec3i(0, place >> 3, place & 7)) - point
                        is_inside = starts_inside_at(crossings.grid, leaf, x & 7, place)
                        offset[axis] += wp.where(is_inside, fraction, 1.0 - fraction)
                        best = smaller(best, wp.length_sq(offset))
    return best


@wp.kernel
def _depths_kernel(
    first: int, crossings: Crossings, enough: float, reach: int, points: wp.array[wp.vec3], depths: wp.array[float]
):
    """A thread owns a point, and looks at ever larger cubes around it."""
    item = first + wp.tid()
    home = home_at(crossings.grid, leaf_coords_of(sample_below(points[item])))
    half, best = int(0), float(1e30)
    while best > enough * enough and half <= reach:
        best = _nearest_in_cube(crossings, home, points[item], half)
        half = wp.where(half == 1, reach, half + 1)
    depths[item] = smaller(wp.sqrt(best), float(reach))


def probes_on(positions: np.ndarray, faces: np.ndarray, picked: np.ndarray) -> np.ndarray:
    """Return a point within each of the `picked` triangles, which may repeat."""
    probes = np.empty((len(picked), 3))
    launch_on_host(
        _probes_kernel, len(picked), positions, faces, picked.astype(np.int32), probes, work=10 * len(picked)
    )
    return probes


def depths_of(crossings: Crossings, points: np.ndarray, enough: float, reach: int) -> np.ndarray:
    """Return each point's distance to the nearest crossing, up to `reach`. Any that is within `enough` will do."""
    device = crossings.grid.masks.device
    depths = empty(len(points), wp.float32, device)
    launch(_depths_kernel, len(points), crossings, enough, reach, upload(points, wp.vec3, device), depths, cost=150)
    return read_back(depths)
