"""Mark the edges of a sparse lattice that triangles cross, and which way those face."""

import warp as wp

from ...core.arrays import empty, full
from ...core.bits import NONE, ONE, bit, lowest_bit
from ...core.launch import EXACT_OPTIONS, launch, launch_slabs, owned_slabs
from ...grid.grid import key_of, keys_of
from ...spatial.bins import Bins, bin_range
from ...spatial.fixed_point import Triangles, axis_last, face_points
from ..scan_convert import scan_cost
from ..scanlines import ON_SURFACE, depth_at, lines_hit, sample_on, shadow_of, weights_at

wp.set_module_options(EXACT_OPTIONS | {"max_unroll": 3})

# The masks of a slab: for each axis, the edges crossed by a triangle that faces up along it, then down; and last, the
# samples that lie on a triangle.
Barriers = wp.types.vector(7, wp.uint64)
ON_TRIANGLE = 6


@wp.kernel
def _spread_starts_kernel(
    first: int,
    keys: wp.array[wp.int64],
    old: wp.array[int],
    total: int,
    cells: wp.array[wp.vec3i],
    starts: wp.array[int],
):
    leaf = first + wp.tid()
    starts[leaf] = total
    if keys.shape[0] > 0:
        rank = wp.lower_bound(keys, key_of(cells[leaf]))
        if keys[rank] >= key_of(cells[leaf]):
            starts[leaf] = old[rank]


@wp.kernel
def _mark_barriers_kernel(
    first: int,
    span: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    cells: wp.array[wp.vec3i],
    starts: wp.array[int],
    members: wp.array[int],
    barriers: wp.array3d[wp.uint64],
):
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    low, high = wp.vec3i(x_start, 0, 0), wp.vec3i(x_stop - 1, 7, 7)
    start, stop = bin_range(starts, members, leaf)
    for member in range(start, stop):
        a, b, c = face_points(points, faces, members[member])
        for axis in range(3):
            base, near, far = axis_last(cells[leaf] * 8, axis), axis_last(low, axis), axis_last(high, axis)
            shadow = shadow_of(axis_last(a, axis), axis_last(b, axis), axis_last(c, axis), base, near, far)
            hit = wp.uint64(NONE)
            if shadow.facing != 0:
                hit = lines_hit(shadow)
            while hit != NONE:
                line = lowest_bit(hit) & 63
                hit = hit & (hit - ONE)
                step, along = depth_at(shadow, weights_at(shadow, line), base[2])
                is_on = wp.abs(along - 0.5) > 0.5 - ON_SURFACE
                step += int(is_on and along > 0.5)
                if step >= near[2] and step <= far[2]:
                    sample = sample_on(line, step & 7, axis)
                    kind = wp.where(is_on, ON_TRIANGLE, axis * 2 + int(shadow.facing < 0))
                    barriers[leaf, sample[0], kind] = barriers[leaf, sample[0], kind] | bit(sample[1] * 8 + sample[2])


def spread_over(bins: Bins, cells: wp.array) -> Bins:
    """Give the same bins, and empty ones for the rest of the sorted `cells`."""
    starts = empty(len(cells), wp.int32, cells.device)
    launch(_spread_starts_kernel, len(cells), keys_of(bins.coords), bins.starts, len(bins.members), cells, starts)
    return Bins(cells, starts, bins.members)


def mark_barriers(triangles: Triangles, bins: Bins) -> wp.array:
    """Give `Barriers` [leaf, slab] for the leaves of `bins`, and none for the two constant ones."""
    barriers = full((len(bins.coords) + 2, 8, 7), 0, wp.uint64, bins.coords.device)
    given = triangles.points, triangles.faces, bins.coords, bins.starts, bins.members
    launch_slabs(_mark_barriers_kernel, len(bins.coords), *given, barriers, cost=2 * scan_cost(bins))
    return barriers.view(Barriers)
