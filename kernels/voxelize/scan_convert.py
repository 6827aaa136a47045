"""Scan conversion: from closed triangles to `Crossings`, by intersecting them with the lattice lines of all three axes.

Signs follow the nonzero winding rule, along z. A sample that lies exactly on a triangle is inside too, which keeps
shapes with faces on lattice planes symmetric. A line through a shared edge or vertex counts for exactly one of the
triangles there, so no ray leaks.
"""

import warp as wp

from ..core.arrays import empty, full, prefetch
from ..core.bits import FIRST_Z, LAST_Z, NONE, ONE, bit, bit_of, unsigned
from ..core.launch import EXACT_OPTIONS, launch, launch_slabs, owned_slabs
from ..grid.crossings import Crossings, crossing_index, edge_slot, find_crossings
from ..grid.grid import Grid, is_inside, make_grid, new_masks
from ..spatial.bins import BATCH_POINTS, Bins, batched_points, bin_range, bin_triangles
from ..spatial.fixed_point import UNIT, Triangles, axis_last
from .scanlines import (
    ON_SURFACE,
    first_hit,
    grazes_edge,
    is_on_sample,
    lines_hit,
    owns_line,
    project,
    sample_on,
)

wp.set_module_options(EXACT_OPTIONS | {"max_unroll": 3})

# Flags of a leaf in which some triangle is no part of the solid's boundary.
INTERIOR_FACE = 1  # It lies within the solid.
EXTERIOR_FACE = 2  # It lies in the air, as caps that cancel do.

_Slabs = wp.types.vector(8, wp.uint64)
_TOUCHING_GAP = 0.02  # In voxels. Opposite faces that are closer on average belong to parts that touch.
_NO_WINDING = -(1 << 30)  # Below any winding number.


@wp.kernel
def _sign_columns_kernel(
    first: int,
    span: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    first_cap: int,
    lowest_winding: int,
    coords: wp.array[wp.vec3i],
    starts: wp.array[int],
    members: wp.array[int],
    masks: wp.array2d[wp.uint64],
    flags: wp.array2d[wp.uint8],
):
    """A thread owns `span` slabs of every leaf in a column along z, and counts windings from the bottom up.

    A sample is inside where its winding number is positive, or below `lowest_winding`.
    """
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    column = coords[leaf]
    if leaf > 0 and coords[leaf - 1][0] == column[0] and coords[leaf - 1][1] == column[1]:
        return  # The column's lowest leaf does the work.
    low, high = wp.vec3i(x_start, 0, 0), wp.vec3i(x_stop - 1, 7, 7)
    windings = wp.zeros(512, dtype=wp.int16)[:]  # At the upper end of each edge of the current leaf.
    batch = wp.zeros(BATCH_POINTS, dtype=wp.vec3i)[:]
    rising = _Slabs()  # The lines that are inside as they enter it, at z = 0.
    while leaf < coords.shape[0]:
        if coords[leaf][0] != column[0] or coords[leaf][1] != column[1]:
            break
        origin = coords[leaf] * 8
        start, stop = bin_range(starts, members, leaf)
        member = int(start)
        while member < stop:
            a, b, c = batched_points(batch, points, faces, members, member, start, stop)
            face = members[unsigned(member)] + 0
            member += 1
            # Lines along z reach every sample on a triangle, unless they see it edge-on.
            is_edge_on = (wp.int64(b[0]) - wp.int64(a[0])) * (wp.int64(c[1]) - wp.int64(a[1])) == (
                wp.int64(b[1]) - wp.int64(a[1])
            ) * (wp.int64(c[0]) - wp.int64(a[0]))
            axis = wp.where(is_edge_on, wp.where(a[1] == b[1] and a[1] == c[1], 1, 0), 2)
            base, near, far = axis_last(origin, axis), axis_last(low, axis), axis_last(high, axis)
            projection = project(axis_last(a, axis), axis_last(b, axis), axis_last(c, axis), base, near, far)
            if projection.facing == 0:
                continue
            lines = lines_hit(projection)
            while lines != NONE:
                hit = first_hit(projection, lines, base)
                lines = lines & (lines - ONE)
                if is_on_sample(hit) and face < first_cap:
                    nearest = hit.step + int(hit.along > 0.5)
                    if nearest >= near[2] and nearest <= far[2]:
                        sample = sample_on(hit.line, nearest, axis)
                        masks[leaf, sample[0]] = masks[leaf, sample[0]] | bit(sample[1] * 8 + sample[2])
                if axis == 2 and hit.step >= 0 and hit.step < 8 and owns_line(projection, hit.weights):
                    for z in range(8):
                        at = (hit.line & 63) * 8 + z
                        windings[at] = windings[at] - wp.where(z >= hit.step, wp.int16(projection.facing), wp.int16(0))

        for x in range(x_start, x_stop):
            ends, nested, negative = wp.uint64(NONE), wp.uint64(NONE), wp.uint64(NONE)
            for lane in range(64):
                winding = int(windings[(x & 7) * 64 + lane])
                ends = ends | wp.where(winding > 0, bit(lane), wp.where(winding < lowest_winding, bit(lane), NONE))
                nested = nested | wp.where(wp.abs(winding) > 1, bit(lane), NONE)
                negative = negative | wp.where(winding < 0, bit(lane), NONE)
            masks[leaf, x] = masks[leaf, x] | ((ends << ONE) & ~FIRST_Z) | rising[x & 7]
            rising[x & 7] = (ends & LAST_Z) >> wp.uint64(7)
            is_exterior = negative & ~ends != NONE
            flags[leaf, x] = wp.uint8(INTERIOR_FACE * int(nested != NONE) | EXTERIOR_FACE * int(is_exterior))
            for y in range(8):
                last = wp.int16(windings[(x & 7) * 64 + y * 8 + 7])
                for z in range(8):
                    windings[(x & 7) * 64 + y * 8 + z] = last
        leaf += 1


@wp.func
def _cross_edges(
    a: wp.vec3i,
    b: wp.vec3i,
    c: wp.vec3i,
    axis: int,
    leaf: int,
    low: wp.vec3i,
    high: wp.vec3i,
    is_cap: bool,
    crossings: Crossings,
    flags: wp.array2d[wp.uint8],
    buried: wp.array2d[wp.vec3i],
):
    """Record a triangle's crossings along one axis. An edge keeps the one that is farthest from its inside end.

    Hits on edges within the solid add to `buried`: the exits, the entries, and the signed sum of their positions.
    """
    base, near, far = axis_last(crossings.grid.coords[leaf] * 8, axis), axis_last(low, axis), axis_last(high, axis)
    projection = project(axis_last(a, axis), axis_last(b, axis), axis_last(c, axis), base, near, far)
    if projection.facing == 0:
        return
    lines = lines_hit(projection)
    while lines != NONE:
        hit = first_hit(projection, lines, base)
        lines = lines & (lines - ONE)
        step, along = int(hit.step), float(hit.along)
        if is_cap and along < ON_SURFACE and step > near[2] and step <= far[2] + 1:
            # A sample on a cap may count as outside, and then the edge that ends at it is the one that crosses.
            end = sample_on(hit.line, step, axis)
            if projection.facing > 0 and is_inside(crossings.grid, leaf, end[0], end[1], end[2]) == 0:
                step -= 1
                along = 1.0
        if step < near[2] or step > far[2]:
            continue
        sample = sample_on(hit.line, step & 7, axis)
        place = sample[1] * 8 + sample[2]
        slot = edge_slot(leaf, sample[0], axis)
        starts_inside = bit_of(crossings.grid.masks[leaf, sample[0]], place) != 0
        if bit_of(crossings.edges[slot], place) != 0:
            index = crossing_index(crossings, slot, place)
            fraction = wp.where(starts_inside, along, 1.0 - along)
            known = crossings.fractions[index]
            crossings.fractions[index] = wp.where(fraction > known, fraction, known)
        elif is_cap:
            kind = wp.where(starts_inside, INTERIOR_FACE, EXTERIOR_FACE)
            flags[leaf, sample[0]] = flags[leaf, sample[0]] | wp.uint8(kind)
        elif starts_inside and owns_line(projection, hit.weights) and not grazes_edge(projection, hit.weights):
            tally = wp.vec3i(
                int(projection.facing > 0), int(projection.facing < 0), int(along * float(UNIT)) * projection.facing
            )
            buried[leaf, sample[0]] = buried[leaf, sample[0]] + tally


@wp.kernel
def _cross_edges_kernel(
    first: int,
    span: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    first_cap: int,
    starts: wp.array[int],
    members: wp.array[int],
    crossings: Crossings,
    flags: wp.array2d[wp.uint8],
    buried: wp.array2d[wp.vec3i],
):
    """A thread owns `span` slabs of a leaf, and the crossings on the edges that start there."""
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    low, high = wp.vec3i(x_start, 0, 0), wp.vec3i(x_stop - 1, 7, 7)
    batch = wp.zeros(BATCH_POINTS, dtype=wp.vec3i)[:]
    start, stop = bin_range(starts, members, leaf)
    member = int(start)
    while member < stop:
        a, b, c = batched_points(batch, points, faces, members, member, start, stop)
        face = members[unsigned(member)] + 0
        member += 1
        for axis in range(3):
            _cross_edges(a, b, c, axis, leaf, low, high, face >= first_cap, crossings, flags, buried)


@wp.kernel
def _flag_leaves_kernel(
    first: int, flags: wp.array2d[wp.uint8], buried: wp.array2d[wp.vec3i], leaf_flags: wp.array[int]
):
    """A thread owns a leaf, and combines the flags of its slabs."""
    leaf = first + wp.tid()
    found = int(0)
    tally = wp.vec3i()
    for x in range(8):
        found = found | int(flags[leaf, x])
        tally += buried[leaf, x]
    # Exits and entries with no room between them are two parts that touch, and not a narrow crack.
    pairs = wp.min(tally[0], tally[1])
    touching = pairs >= 2 and float(wp.abs(tally[2])) < _TOUCHING_GAP * float(UNIT * pairs)
    leaf_flags[leaf] = found | wp.where(touching, INTERIOR_FACE, 0)


def scan_convert(triangles: Triangles, first_cap: int, has_cavities: bool) -> tuple[Crossings, wp.array]:
    """Return the surface of the solid that `triangles` enclose, and for each of its leaves the flags `INTERIOR_FACE`
    and `EXTERIOR_FACE`.

    Faces from `first_cap` on close holes. They may overlap and cancel, so lying on one is not being inside.
    With cavities, a negative winding number is where two of them overlap, and is outside.
    """
    bins = bin_triangles(triangles)
    grid, flags = _sign_columns(triangles, bins, first_cap, has_cavities)
    count, device = grid.count, flags.device
    crossings = find_crossings(grid)
    leaf_flags = empty(count, wp.int32, device)
    launch(
        _flag_leaves_kernel, count, flags, _cross_all_edges(triangles, first_cap, bins, crossings, flags), leaf_flags
    )
    return crossings, prefetch(leaf_flags)  # The host asks whether any is set.


def scan_signs(triangles: Triangles, first_cap: int) -> Grid:
    """Return only the signs of the solid that `triangles` enclose, which has no cavities."""
    return _sign_columns(triangles, bin_triangles(triangles), first_cap, False)[0]


def _sign_columns(triangles: Triangles, bins: Bins, first_cap: int, has_cavities: bool) -> tuple[Grid, wp.array]:
    """Return the signs, and [leaf, slab] flags."""
    count, device = len(bins.coords), bins.coords.device
    masks, flags = new_masks(count, device), full((count, 8), 0, wp.uint8, device)
    mesh = triangles.points, triangles.faces, first_cap, _NO_WINDING if has_cavities else 0
    listed = bins.coords, bins.starts, bins.members
    launch_slabs(_sign_columns_kernel, count, *mesh, *listed, masks, flags, cost=scan_cost(bins))
    return make_grid(bins.coords, masks), flags


def place_on_triangles(crossings: Crossings, triangles: Triangles, bins: Bins) -> None:
    """Move each crossing, in place, out to the last triangle that its edge meets. `bins` has one for each leaf."""
    flags = full((crossings.grid.count, 8), 0, wp.uint8, bins.coords.device)
    _cross_all_edges(triangles, len(triangles.faces), bins, crossings, flags)


def _cross_all_edges(
    triangles: Triangles, first_cap: int, bins: Bins, crossings: Crossings, flags: wp.array
) -> wp.array:
    """Place the crossings and add to `flags`, in place. Return [leaf, slab] tallies of the hits within the solid."""
    count = len(bins.coords)
    mesh = (triangles.points, triangles.faces, first_cap)
    buried = full((count, 8), 0, wp.vec3i, flags.device)
    cost = 2 * scan_cost(bins)
    launch_slabs(
        _cross_edges_kernel,
        count,
        *mesh,
        bins.starts,
        bins.members,
        crossings,
        flags,
        buried,
        cost=cost,
    )
    return buried


def scan_cost(bins: Bins) -> float:
    """Return the rough nanoseconds that a leaf's lines along one axis take."""
    return 600 + 60 * len(bins.members) / max(len(bins.coords), 1)
