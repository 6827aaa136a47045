"""Correct distances near triangles that are no part of the solid's boundary.

Overlapping or touching parts leave walls inside the solid, and caps that cancel leave some outside it.
Near those, the distance to the surface's crossings replaces the distance to the triangles where it is
clearly larger.
"""

import warp as wp

from ..core.arrays import collect
from ..core.launch import OPTIONS, launch
from ..distance.hermite import triangle_hermite
from ..distance.points import measure_points
from ..distance.triangles import TriangleBins
from ..grid.band import Band, Row
from ..grid.crossings import Crossings, crossings_in_leaves
from ..grid.grid import Grid, signs_at
from ..spatial.boxes import make_box_set, overlaps_box_set
from ..spatial.point_bvh import build_bvh
from .scan_convert import WALL_INSIDE, WALL_OUTSIDE

wp.set_module_options(OPTIONS)

_SLACK = 2.0  # A wall may run on for a little past the last lattice line that shows it.
_CLEARLY = 0.02


@wp.kernel
def _flagged_cells_kernel(
    first: int, grid: Grid, walls: wp.array[int], starts: wp.array[int], found: wp.array[wp.vec3i], flags: wp.array[int]
):
    leaf = first + wp.tid()
    if walls[leaf] != 0:
        if found.shape[0] == 0:
            starts[leaf] = 1
        else:
            found[starts[leaf]] = grid.coords[leaf]
            flags[starts[leaf]] = walls[leaf]


@wp.kernel
def _leaves_in_zone_kernel(
    first: int,
    cells: wp.array[wp.vec3i],
    zone: wp.uint64,
    zone_flags: wp.array[int],
    starts: wp.array[int],
    leaves: wp.array[int],
    found: wp.array[wp.vec3i],
    flags: wp.array[int],
):
    leaf = first + wp.tid()
    corner, box, met = wp.vec3(cells[leaf] * 8), int(0), int(0)
    if leaves.shape[0] == 0:
        starts[leaf] = int(overlaps_box_set(zone, corner, corner + wp.vec3(8.0)))
    elif starts[leaf] != starts[leaf + 1]:
        query = wp.bvh_query_aabb(zone, corner, corner + wp.vec3(8.0))
        while wp.bvh_query_next(query, box):
            met = met | zone_flags[box]
        leaves[starts[leaf]] = leaf
        found[starts[leaf]] = cells[leaf]
        flags[starts[leaf]] = met


@wp.kernel
def _deepen_kernel(
    first: int, leaves: wp.array[int], flags: wp.array[int], exact: wp.array2d[Row], values: wp.array2d[Row]
):
    item = first + wp.tid()
    leaf, row = leaves[item >> 6], item & 63
    own = values[leaf, row]
    other = exact[item >> 6, row]
    for z in range(8):
        is_near_wall = (flags[item >> 6] & wp.where(own[z] < 0.0, WALL_INSIDE, WALL_OUTSIDE)) != 0
        own[z] = wp.where(is_near_wall and wp.abs(other[z]) > wp.abs(own[z]) + _CLEARLY, other[z], own[z])
    values[leaf, row] = own


def _leaves_near(cells: wp.array, others: wp.array, flags: wp.array, margin: float) -> list[wp.array]:
    """Give the numbers and cells of the leaves near `others`, and for each the `flags` of all those near it."""
    zone, dtypes = make_box_set(others, 8, margin), (wp.int32, wp.vec3i, wp.int32)
    return collect(
        _leaves_in_zone_kernel, len(cells), cells, zone.id, flags, dtypes=dtypes, device=cells.device, cost=50
    )


def remove_walls(crossings: Crossings, nearby: TriangleBins, walls: wp.array, band: Band) -> None:
    """Correct, in place, a band that was measured from the triangles `nearby`."""
    grid, dtypes = crossings.grid, (wp.vec3i, wp.int32)
    flagged = collect(_flagged_cells_kernel, grid.count, grid, walls, dtypes=dtypes, device=walls.device, cost=1)
    if len(flagged[0]) == 0:
        return
    leaves, cells, flags = _leaves_near(band.grid.coords, flagged[0], flagged[1], band.width + _SLACK)
    part = crossings_in_leaves(crossings, *_leaves_near(grid.coords, cells, flags, band.width + 1)[:2])
    planes = triangle_hermite(part, nearby)
    tree = build_bvh(part.grid.coords, part.starts[::24], planes.points, planes.normals)
    exact = measure_points(tree, cells, signs_at(cells, grid), band.width)
    launch(_deepen_kernel, len(leaves) * 64, leaves, flags, exact, band.values, cost=3)
