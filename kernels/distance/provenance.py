"""Find, for each crossing of a surface, the crossing or triangle that it came from."""

from collections.abc import Sequence

import warp as wp

from ..core.arrays import empty, full
from ..core.bits import NONE, ONE, lowest_bit
from ..core.launch import OPTIONS, launch, launch_slabs, owned_slabs
from ..core.minmax import larger, smaller
from ..grid.band import Slab
from ..grid.crossings import Crossings, crossing_index, edge_slot, starts_inside_at
from ..grid.grid import Grid, find
from ..spatial.fixed_point import UNIT, to_voxels
from ..spatial.point_bvh import PointBvh
from .points import nearest_in_leaf
from .triangles import TriangleBins, frame_of, has_area, members_at, squared_distance

wp.set_module_options(OPTIONS)

_Owners = wp.types.vector(64, wp.int32)
_ANYWHERE = 1e7


@wp.kernel
def _match_crossings_kernel(
    first: int, old_grid: Grid, old: Crossings, offset: int, grid: Grid, own: Crossings, found: wp.array[int]
):
    leaf = first + wp.tid()
    old_leaf = find(old_grid, grid.coords[leaf])
    for slot in range(wp.where(old_leaf < old_grid.count, 24, 0)):
        both = own.edges[leaf * 24 + slot] & old.edges[old_leaf * 24 + slot]
        while both != NONE:
            place = lowest_bit(both)
            both = both & (both - ONE)
            index, was = crossing_index(own, leaf * 24 + slot, place), crossing_index(old, old_leaf * 24 + slot, place)
            is_turned = starts_inside_at(grid, leaf, slot // 3, place) != starts_inside_at(
                old_grid, old_leaf, slot // 3, place
            )
            share = wp.where(is_turned, 1.0 - old.fractions[was], old.fractions[was])
            if found[index] < 0 and wp.abs(share - own.fractions[index]) < 1e-6:
                found[index] = offset + was


@wp.kernel
def _nearest_crossings_kernel(
    first: int, span: int, tree: PointBvh, reach: float, grid: Grid, crossings: Crossings, found: wp.array[int]
):
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    least = int(0)
    for index in range(crossings.starts[edge_slot(leaf, x_start, 0)], crossings.starts[edge_slot(leaf, x_stop, 0)]):
        least = wp.min(least, found[index])
    if least == 0:
        return
    squares = wp.zeros(512, dtype=float)
    owners = wp.zeros(512, dtype=int)
    nearest_in_leaf(squares, owners, tree, wp.vec3(grid.coords[leaf] * 8), x_start, x_stop, reach)
    for slot in range(x_start * 3, x_stop * 3):
        edges = crossings.edges[leaf * 24 + slot]
        for index in range(crossings.starts[leaf * 24 + slot], crossings.starts[leaf * 24 + slot + 1]):
            if found[index] < 0:
                found[index] = owners[(slot // 3) * 64 + lowest_bit(edges)]
            edges = edges & (edges - ONE)


@wp.kernel
def _nearest_triangles_kernel(
    first: int,
    span: int,
    nearby: TriangleBins,
    grid: Grid,
    crossings: Crossings,
    points: wp.array[wp.vec3],
    directions: wp.array[wp.vec3],
    reach: float,
    found: wp.array[int],
):
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    start, stop = members_at(nearby, grid.coords[leaf], 1)
    origin, last = grid.coords[leaf] * 8, crossings.starts[edge_slot(leaf, x_stop, 0)]
    for batch in range(crossings.starts[edge_slot(leaf, x_start, 0)], last, 64):
        x, y, z, dx, dy, dz = Slab(), Slab(), Slab(), Slab(), Slab(), Slab()
        best, owners = Slab(reach * reach), _Owners(-1)
        count = wp.min(last - batch, 64)
        for lane in range(count):
            p = points[batch + lane] - wp.vec3(origin)
            way = directions[batch + lane]
            x[lane] = p[0]
            y[lane] = p[1]
            z[lane] = p[2]
            dx[lane] = way[0]
            dy[lane] = way[1]
            dz[lane] = way[2]
        left_end, right_end = wp.floor(x[0]) - 1.0 - reach, x[count - 1] + 1.0 + reach
        for member in range(start, stop):
            face = nearby.members[member] + 0
            triangle = nearby.prepared[face]
            corner = to_voxels(origin * UNIT - triangle.start)
            middle = triangle.middle[0] - corner[0]
            if middle + triangle.half[0] < left_end or middle - triangle.half[0] > right_end:
                continue
            frame = frame_of(triangle)
            base, apex, at = triangle.base + 0.0, triangle.apex + 0.0, frame * corner
            left, right = wp.vec3(triangle.left), wp.vec3(triangle.right)
            handicap = wp.where(has_area(triangle), 0.0, 1e-3)
            for lane in range(64):
                u = at[0] + frame[0, 0] * x[lane] + frame[0, 1] * y[lane] + frame[0, 2] * z[lane]
                v = at[1] + frame[1, 0] * x[lane] + frame[1, 1] * y[lane] + frame[1, 2] * z[lane]
                height = at[2] + frame[2, 0] * x[lane] + frame[2, 1] * y[lane] + frame[2, 2] * z[lane]
                square = squared_distance(u, v, height, base, apex, left, right)
                # Of two triangles equally near, take the one that faces the way the edge runs.
                facing = frame[2, 0] * dx[lane] + frame[2, 1] * dy[lane] + frame[2, 2] * dz[lane]
                square += (1.0 - larger(facing, -0.5 * facing)) * (1e-5 + 2e-3 * square) + handicap
                owners[lane] = wp.where(square < best[lane], face, owners[lane])
                best[lane] = smaller(square, best[lane])
        for lane in range(count):
            found[batch + lane] = owners[lane]


def match_crossings(crossings: Crossings, earlier: Sequence[Crossings]) -> wp.array:
    """Give the same crossing among those of the `earlier` surfaces, numbered end to end, or -1."""
    found, offset = full(len(crossings.fractions), -1, wp.int32, crossings.grid.masks.device), 0
    for each in earlier:
        launch(
            _match_crossings_kernel,
            crossings.grid.count,
            each.grid,
            each,
            offset,
            crossings.grid,
            crossings,
            found,
            cost=400,
        )
        offset += len(each.fractions)
    return found


def nearest_crossings(crossings: Crossings, tree: PointBvh, distance: float, known: wp.array | None = None) -> wp.array:
    """Give the tree's point nearest to the lower end of each crossed edge, where `known` is negative.

    `distance` is how far the surface is from those points, or zero if that is not known.
    """
    found = full(len(crossings.fractions), -1, wp.int32, crossings.grid.masks.device) if known is None else known
    reach = abs(distance) + 4 if distance else _ANYWHERE
    launch_slabs(
        _nearest_crossings_kernel, crossings.grid.count, tree, reach, crossings.grid, crossings, found, cost=15_000
    )
    return found


def nearest_triangles(
    crossings: Crossings, places: tuple[wp.array, wp.array], nearby: TriangleBins, reach: float
) -> wp.array:
    """Give each crossing, at `places`, the nearest triangle of its leaf's bin within `reach`, or -1."""
    found = empty(len(places[0]), wp.int32, places[0].device)
    cost = 500 + 80 * len(nearby.members) / max(len(nearby.coords), 1)
    launch_slabs(
        _nearest_triangles_kernel,
        crossings.grid.count,
        nearby,
        crossings.grid,
        crossings,
        *places,
        reach,
        found,
        cost=cost,
    )
    return found
