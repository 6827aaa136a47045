"""Mark the edges of a sparse lattice that triangles cross, and which way those face."""

import warp as wp

from ...core.arrays import empty, full
from ...core.bits import NONE, ONE, bit
from ...core.launch import EXACT_OPTIONS, launch, launch_slabs, owned_slabs
from ...grid.grid import keys_of
from ...spatial.bins import Bins, bin_range, bins_between
from ...spatial.fixed_point import Triangles, axis_last, face_points
from ..scan_convert import scan_cost
from ..scanlines import first_hit, is_on_sample, lines_hit, project, sample_on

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
    coords: wp.array[wp.vec3i],
    starts: wp.array[int],
):
    """A thread owns a leaf, which starts where the first old bin at or after it does."""
    leaf = first + wp.tid()
    rank, _stop = bins_between(keys, coords[leaf], 0)
    starts[leaf] = total
    if rank < old.shape[0]:
        starts[leaf] = old[rank]


@wp.kernel
def _mark_barriers_kernel(
    first: int,
    span: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    coords: wp.array[wp.vec3i],
    starts: wp.array[int],
    members: wp.array[int],
    barriers: wp.array3d[wp.uint64],
):
    """A thread owns `span` slabs of a leaf."""
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    low, high = wp.vec3i(x_start, 0, 0), wp.vec3i(x_stop - 1, 7, 7)
    start, stop = bin_range(starts, members, leaf)
    for member in range(start, stop):
        a, b, c = face_points(points, faces, members[member])
        for axis in range(3):
            base, near, far = axis_last(coords[leaf] * 8, axis), axis_last(low, axis), axis_last(high, axis)
            projection = project(axis_last(a, axis), axis_last(b, axis), axis_last(c, axis), base, near, far)
            if projection.facing == 0:
                continue
            lines = lines_hit(projection)
            while lines != NONE:
                hit = first_hit(projection, lines, base)
                lines = lines & (lines - ONE)
                is_on = is_on_sample(hit)
                step = hit.step + int(is_on and hit.along > 0.5)
                if step >= near[2] and step <= far[2]:
                    sample = sample_on(hit.line, step & 7, axis)
                    kind = wp.where(is_on, ON_TRIANGLE, axis * 2 + int(projection.facing < 0))
                    barriers[leaf, sample[0], kind] = barriers[leaf, sample[0], kind] | bit(sample[1] * 8 + sample[2])


def spread_over(bins: Bins, coords: wp.array) -> Bins:
    """Return the same bins, and empty ones for the rest of the leaves at the sorted `coords`."""
    starts = empty(len(coords), wp.int32, coords.device)
    launch(_spread_starts_kernel, len(coords), keys_of(bins.coords), bins.starts, len(bins.members), coords, starts)
    return Bins(coords, starts, bins.members)


def mark_barriers(triangles: Triangles, bins: Bins) -> wp.array:
    """Return [leaf, slab] `Barriers` for the leaves of `bins`, and empty ones for the two constant leaves."""
    barriers = full((len(bins.coords) + 2, 8, 7), 0, wp.uint64, bins.coords.device)
    given = triangles.points, triangles.faces, bins.coords, bins.starts, bins.members
    launch_slabs(_mark_barriers_kernel, len(bins.coords), *given, barriers, cost=2 * scan_cost(bins))
    return barriers.view(Barriers)
