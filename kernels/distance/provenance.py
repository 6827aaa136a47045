"""Provenance: find, for each crossing of a surface, the crossing or source triangle that it came from."""

from collections.abc import Callable, Sequence

import warp as wp

from ..core.arrays import empty, full
from ..core.bits import NONE, ONE, lowest_bit
from ..core.launch import OPTIONS, SizedKernel, launch, launch_slabs, owned_slabs
from ..core.minmax import larger, smaller
from ..grid.band import Slab, SlabIndices
from ..grid.crossings import Crossings, crossing_index, edge_slot, starts_inside_at
from ..grid.grid import find
from ..spatial.fixed_point import UNIT, to_voxels
from ..spatial.point_bvh import PointBvh
from .points import leaf_search
from .triangles import TriangleBins, frame_of, has_area, members_at, squared_distance

wp.set_module_options(OPTIONS)

_ANYWHERE = 1e7  # A reach, in voxels.
_REACH_MARGIN = 4  # In voxels, beyond the distance of an offset.
_SAME_FRACTION = 1e-6  # In voxels. Crossings of one edge that are closer are the same.

# Penalties that break ties between triangles, added to their squared distances.
_DEGENERATE_PENALTY = 1e-3  # In voxels squared, for a triangle without area.
_FACING_PENALTY = 1e-5  # In voxels squared, for one that is parallel to the edge,
_RELATIVE_FACING_PENALTY = 2e-3  # plus this much of its squared distance.


@wp.kernel
def _match_crossings_kernel(first: int, old: Crossings, offset: int, own: Crossings, found: wp.array[int]):
    """A thread owns the crossings of a leaf of `own`."""
    leaf = first + wp.tid()
    old_leaf = find(old.grid, own.grid.coords[leaf])
    for slot in range(wp.where(old_leaf < old.grid.count, 24, 0)):
        both = own.edges[leaf * 24 + slot] & old.edges[old_leaf * 24 + slot]
        while both != NONE:
            place = lowest_bit(both)
            both = both & (both - ONE)
            index = crossing_index(own, leaf * 24 + slot, place)
            old_index = crossing_index(old, old_leaf * 24 + slot, place)
            is_flipped = starts_inside_at(own.grid, leaf, slot // 3, place) != starts_inside_at(
                old.grid, old_leaf, slot // 3, place
            )
            fraction = wp.where(is_flipped, 1.0 - old.fractions[old_index], old.fractions[old_index])
            if found[index] < 0 and wp.abs(fraction - own.fractions[index]) < _SAME_FRACTION:
                found[index] = offset + old_index


@SizedKernel
def _nearest_crossings_kernel(slabs: int) -> Callable[..., None]:
    samples, nearest_in_leaf = 64 * slabs, leaf_search(slabs)

    def nearest_crossings(
        first: int, span: int, bvh: PointBvh, reach: float, crossings: Crossings, found: wp.array[int]
    ):
        """A thread owns the crossings in `span` slabs of a leaf."""
        leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
        least = int(0)
        for index in range(crossings.starts[edge_slot(leaf, x_start, 0)], crossings.starts[edge_slot(leaf, x_stop, 0)]):
            least = wp.min(least, found[index])
        if least == 0:
            return
        squares = wp.zeros(samples, dtype=float)[:]
        closest = wp.zeros(samples, dtype=int)[:]
        nearest_in_leaf(squares, closest, bvh, wp.vec3(crossings.grid.coords[leaf] * 8), x_start, x_stop, reach, 0.0)
        for slot in range(x_start * 3, x_stop * 3):
            edges = crossings.edges[leaf * 24 + slot]
            for index in range(crossings.starts[leaf * 24 + slot], crossings.starts[leaf * 24 + slot + 1]):
                if found[index] < 0:
                    found[index] = closest[(slot // 3 - x_start) * 64 + lowest_bit(edges)]
                edges = edges & (edges - ONE)

    return nearest_crossings


@wp.kernel
def _nearest_triangles_kernel(
    first: int,
    span: int,
    bins: TriangleBins,
    crossings: Crossings,
    points: wp.array[wp.vec3],
    directions: wp.array[wp.vec3],
    reach: float,
    found: wp.array[int],
):
    """A thread owns the crossings in `span` slabs of a leaf, and tests them 64 at a time against its bin."""
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    start, stop = members_at(bins, crossings.grid.coords[leaf], 1)
    origin = crossings.grid.coords[leaf] * 8
    last = crossings.starts[edge_slot(leaf, x_stop, 0)]
    for batch in range(crossings.starts[edge_slot(leaf, x_start, 0)], last, 64):
        x, y, z, dx, dy, dz = Slab(), Slab(), Slab(), Slab(), Slab(), Slab()
        best = Slab(reach * reach)
        closest = SlabIndices(-1)
        count = wp.min(last - batch, 64)
        for lane in range(count):
            p = points[batch + lane] - wp.vec3(origin)
            direction = directions[batch + lane]
            x[lane] = p[0]
            y[lane] = p[1]
            z[lane] = p[2]
            dx[lane] = direction[0]
            dy[lane] = direction[1]
            dz[lane] = direction[2]
        left_end, right_end = wp.floor(x[0]) - 1.0 - reach, x[count - 1] + 1.0 + reach
        for member in range(start, stop):
            face = bins.members[member] + 0
            triangle = bins.prepared[face]
            corner = to_voxels(origin * UNIT - triangle.start)
            middle = triangle.middle[0] - corner[0]
            if middle + triangle.half[0] < left_end or middle - triangle.half[0] > right_end:
                continue
            frame = frame_of(triangle)
            base = triangle.base + 0.0
            apex = triangle.apex + 0.0
            at = frame * corner
            left, right = wp.vec3(triangle.left), wp.vec3(triangle.right)
            penalty = wp.where(has_area(triangle), 0.0, _DEGENERATE_PENALTY)
            for lane in range(64):
                u = at[0] + frame[0, 0] * x[lane] + frame[0, 1] * y[lane] + frame[0, 2] * z[lane]
                v = at[1] + frame[1, 0] * x[lane] + frame[1, 1] * y[lane] + frame[1, 2] * z[lane]
                height = at[2] + frame[2, 0] * x[lane] + frame[2, 1] * y[lane] + frame[2, 2] * z[lane]
                square = squared_distance(u, v, height, base, apex, left, right)
                # Of two triangles equally near, take the one that faces the way the edge runs.
                facing = frame[2, 0] * dx[lane] + frame[2, 1] * dy[lane] + frame[2, 2] * dz[lane]
                misalignment = 1.0 - larger(facing, -0.5 * facing)
                square += misalignment * (_FACING_PENALTY + _RELATIVE_FACING_PENALTY * square) + penalty
                closest[lane] = wp.where(square < best[lane], face, closest[lane])
                best[lane] = smaller(square, best[lane])
        for lane in range(count):
            found[batch + lane] = closest[lane]


def match_crossings(crossings: Crossings, earlier: Sequence[Crossings]) -> wp.array:
    """Return each crossing's index among the identical ones of `earlier` surfaces, numbered end to end, or -1."""
    found = full(len(crossings.fractions), -1, wp.int32, crossings.grid.masks.device)
    offset = 0
    for each in earlier:
        launch(_match_crossings_kernel, crossings.grid.count, each, offset, crossings, found, cost=400)
        offset += len(each.fractions)
    return found


def nearest_crossings(crossings: Crossings, bvh: PointBvh, distance: float, known: wp.array | None = None) -> wp.array:
    """Return the BVH's point nearest to the lower end of each crossed edge. With `known`, fill its negatives.

    `distance` is how far the surface is from those points, or zero if that is not known.
    """
    found = full(len(crossings.fractions), -1, wp.int32, crossings.grid.masks.device) if known is None else known
    reach = abs(distance) + _REACH_MARGIN if distance else _ANYWHERE
    launch_slabs(_nearest_crossings_kernel, crossings.grid.count, bvh, reach, crossings, found, cost=15_000)
    return found


def nearest_triangles(
    crossings: Crossings, places: tuple[wp.array, wp.array], bins: TriangleBins, reach: float
) -> wp.array:
    """Return each crossing's nearest triangle within `reach`, or -1. `places` come from `place_crossings`."""
    found = empty(len(places[0]), wp.int32, places[0].device)
    cost = 500 + 80 * len(bins.members) / max(len(bins.coords), 1)
    launch_slabs(_nearest_triangles_kernel, crossings.grid.count, bins, crossings, *places, reach, found, cost=cost)
    return found
