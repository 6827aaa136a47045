"""Nearest-neighbour resampling: read a grid at the centres of another lattice's cells."""

import numpy as np
import warp as wp

from ..core.bits import NONE, bit, bit_of
from ..core.launch import EXACT_OPTIONS, launch
from ..grid.grid import Grid, find_from, home_at, leaf_coords_of, make_grid, new_masks
from ..grid.topology import trimmed

wp.set_module_options(EXACT_OPTIONS)

_MAX_CELL = 8e6  # Keeps a cell's leaf within what a key holds.


@wp.func
def _old_cell(cell: wp.vec3i, ratio: wp.float64, shift: wp.vec3d):
    """Return the old cell that holds the centre of a new one."""
    p = (wp.vec3d(cell) + wp.vec3d(wp.float64(0.5))) * ratio + shift
    limit = wp.float64(_MAX_CELL)
    return wp.vec3i(
        int(wp.floor(wp.clamp(p[0], -limit, limit))),
        int(wp.floor(wp.clamp(p[1], -limit, limit))),
        int(wp.floor(wp.clamp(p[2], -limit, limit))),
    )


@wp.kernel
def _resample_kernel(
    first: int, grid: Grid, ratio: wp.float64, shift: wp.vec3d, coords: wp.array[wp.vec3i], masks: wp.array2d[wp.uint64]
):
    """A thread owns a slab's mask."""
    slab = first + wp.tid()
    start = coords[slab >> 3] * 8 + wp.vec3i(slab & 7, 0, 0)
    mask = wp.uint64(NONE)
    home = home_at(grid, leaf_coords_of(_old_cell(start + wp.vec3i(0, 4, 4), ratio, shift)))
    for place in range(64):
        p = _old_cell(start + wp.vec3i(0, place >> 3, place & 7), ratio, shift)
        if bit_of(grid.masks[find_from(grid, home, leaf_coords_of(p)), p[0] & 7], (p[1] & 7) * 8 + (p[2] & 7)) != 0:
            mask = mask | bit(place)
    masks[slab >> 3, slab & 7] = mask


def resample(grid: Grid, coords: wp.array, ratio: float, shift: np.ndarray) -> Grid:
    """Return a grid whose point p is `grid`'s `p * ratio + shift`. The leaves at `coords` must cover its surface."""
    masks = new_masks(len(coords), coords.device)
    launch(_resample_kernel, 8 * len(coords), grid, wp.float64(ratio), wp.vec3d(*shift), coords, masks, cost=600)
    return trimmed(make_grid(coords, masks))
