"""Correct distances near triangles that are no part of the solid's boundary.

Overlapping or touching parts leave walls inside the solid, and caps that cancel leave some outside it.
Near those, the distance to the surface's crossings replaces the distance to the triangles where it is
clearly larger.
"""

import warp as wp

from .arrays import collect
from .band import Row
from .binning import Triangles
from .grid import Grid, signs_at
from .launch import OPTIONS, launch
from .nearest import measure_points
from .point_tree import build_tree
from .raster import WALL_INSIDE, WALL_OUTSIDE
from .surface import Surface
from .tangents import triangle_tangents
from .zones import leaf_in_zone, make_zone

wp.set_module_options(OPTIONS)

_SLACK = 2.0  # A wall may run on for a little past the last lattice line that shows it.
_CLEARLY = 0.02


@wp.kernel
def _flagged_cells_kernel(
    first: int, grid: Grid, walls: wp.array[int], flag: int, starts: wp.array[int], found: wp.array[wp.vec3i]
):
    leaf = first + wp.tid()
    if (walls[leaf] & flag) != 0:
        if found.shape[0] == 0:
            starts[leaf] = 1
        else:
            found[starts[leaf]] = grid.cells[leaf]


@wp.kernel
def _leaves_in_zone_kernel(
    first: int,
    cells: wp.array[wp.vec3i],
    zone: wp.uint64,
    starts: wp.array[int],
    leaves: wp.array[int],
    found: wp.array[wp.vec3i],
):
    leaf = first + wp.tid()
    if leaves.shape[0] == 0:
        starts[leaf] = int(leaf_in_zone(zone, cells[leaf], 0.0))
    elif starts[leaf] != starts[leaf + 1]:
        leaves[starts[leaf]] = leaf
        found[starts[leaf]] = cells[leaf]


@wp.kernel
def _deepen_kernel(first: int, leaves: wp.array[int], exact: wp.array2d[Row], side: float, values: wp.array2d[Row]):
    item = first + wp.tid()
    leaf, row = leaves[item >> 6], item & 63
    own = values[leaf, row]
    other = exact[item >> 6, row]
    for z in range(8):
        own[z] = wp.where(own[z] * side > 0.0 and other[z] * side > own[z] * side + _CLEARLY, other[z], own[z])
    values[leaf, row] = own


def remove_walls(
    surface: Surface, triangles: Triangles, walls: wp.array, cells: wp.array, values: wp.array, width: float
) -> None:
    """Correct `values`, for the leaves at `cells`, in place."""
    grid, device = surface[0], cells.device
    for flag, side in ((WALL_INSIDE, -1.0), (WALL_OUTSIDE, 1.0)):
        (flagged,) = collect(
            _flagged_cells_kernel, grid.count, grid, walls, flag, dtypes=(wp.vec3i,), device=device, cost=1
        )
        if len(flagged) and len(surface[1].shares):
            zone = make_zone(flagged, 8, width + _SLACK)
            leaves, near = collect(
                _leaves_in_zone_kernel, len(cells), cells, zone.id, dtypes=(wp.int32, wp.vec3i), device=device, cost=50
            )
            planes = triangle_tangents(surface, triangles)
            tree = build_tree(grid.cells, surface[1].starts[::24], planes.points, planes.normals)
            exact = measure_points(tree, near, signs_at(near, grid), width)
            launch(_deepen_kernel, len(leaves) * 64, leaves, exact, side, values, cost=3)
