"""From closed triangles to a `Crossings`, by intersecting them with the lattice lines of all three axes.

A sample is inside where the winding number is not zero, or where it lies exactly on a triangle, which
keeps shapes with faces on lattice planes symmetric. A line through a shared edge or vertex counts for exactly one
of the triangles there, so no ray leaks.
"""

import warp as wp

from ..core.arrays import empty, full
from ..core.bits import NONE, ONE, bit, bit_of, lowest_bit, unsigned
from ..core.launch import EXACT_OPTIONS, launch, launch_slabs, owned_slabs
from ..grid.crossings import Crossings, crossing_index, edge_slot, find_crossings
from ..grid.grid import Grid, is_inside, make_grid, new_masks
from ..spatial.bins import Bins, bin_range, bin_triangles
from ..spatial.fixed_point import UNIT, Triangles, axis_last, face_points
from .scanlines import ON_SURFACE, depth_at, grazes_side, lines_hit, owns_line, sample_on, shadow_of, weights_at

wp.set_module_options(EXACT_OPTIONS | {"max_unroll": 3})

# Flags of a leaf in which some triangle is no part of the solid's boundary.
WALL_INSIDE = 1
WALL_OUTSIDE = 2

_Lines, _Changes = wp.types.vector(64, wp.int32), wp.types.vector(512, wp.int16)
_TOUCHING_GAP = 0.02


@wp.kernel
def _sign_columns_kernel(
    first: int,
    span: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    first_cap: int,
    least: int,
    cells: wp.array[wp.vec3i],
    starts: wp.array[int],
    members: wp.array[int],
    masks: wp.array2d[wp.uint64],
    flags: wp.array2d[wp.uint8],
):
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    column = cells[leaf]
    if leaf > 0 and cells[leaf - 1][0] == column[0] and cells[leaf - 1][1] == column[1]:
        return  # The column's lowest leaf does the work.
    low, high = wp.vec3i(x_start, 0, 0), wp.vec3i(x_stop - 1, 7, 7)
    windings, changes = _Lines(), _Changes()
    while leaf < cells.shape[0]:
        if cells[leaf][0] != column[0] or cells[leaf][1] != column[1]:
            break
        origin = cells[leaf] * 8
        member, stop = bin_range(starts, members, leaf)
        while member < stop:
            face = members[unsigned(member)] + 0
            member += 1
            a, b, c = face_points(points, faces, face)
            # Lines along z reach every sample on a triangle, unless they see it edge-on.
            upright = (wp.int64(b[0]) - wp.int64(a[0])) * (wp.int64(c[1]) - wp.int64(a[1])) == (
                wp.int64(b[1]) - wp.int64(a[1])
            ) * (wp.int64(c[0]) - wp.int64(a[0]))
            axis = wp.where(upright, wp.where(a[1] == b[1] and a[1] == c[1], 1, 0), 2)
            base, near, far = axis_last(origin, axis), axis_last(low, axis), axis_last(high, axis)
            shadow = shadow_of(axis_last(a, axis), axis_last(b, axis), axis_last(c, axis), base, near, far)
            if shadow.facing == 0:
                continue
            hit = lines_hit(shadow)
            while hit != NONE:
                line = lowest_bit(hit) & 63
                hit = hit & (hit - ONE)
                weights = weights_at(shadow, line)
                z, along = depth_at(shadow, weights, base[2])
                if wp.abs(along - 0.5) > 0.5 - ON_SURFACE and face < first_cap:
                    nearest = z + int(along > 0.5)
                    if nearest >= near[2] and nearest <= far[2]:
                        sample = sample_on(line, nearest, axis)
                        masks[leaf, sample[0]] = masks[leaf, sample[0]] | bit(sample[1] * 8 + sample[2])
                if axis == 2 and z >= 0 and z < 8 and owns_line(shadow, weights):
                    changes[(line * 8 + z) & 511] -= wp.int16(shadow.facing)

        for x in range(x_start, x_stop):
            below = _Lines()  # The winding number at each sample.
            for y in range(8):
                winding = windings[(x & 7) * 8 + y] + 0
                for z in range(8):
                    below[y * 8 + z] = winding
                    winding += int(changes[(x & 7) * 64 + y * 8 + z])
                windings[(x & 7) * 8 + y] = winding
            mask, seen = wp.uint64(masks[leaf, x]), int(0)
            for lane in range(64):
                mask = mask | wp.where(below[lane] > 0, bit(lane), wp.where(below[lane] < least, bit(lane), NONE))
                past = below[lane] + int(changes[(x & 7) * 64 + lane])
                seen = seen | wp.where(wp.abs(past) > 1, WALL_INSIDE, 0)
                seen = seen | wp.where(past < 0, wp.where(past > least, WALL_OUTSIDE, 0), 0)
                changes[(x & 7) * 64 + lane] = wp.int16(0)
            masks[leaf, x] = mask
            flags[leaf, x] = wp.uint8(seen)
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
    grid: Grid,
    crossings: Crossings,
    flags: wp.array2d[wp.uint8],
    buried: wp.array2d[wp.vec3i],
):
    """Record a triangle's crossings along one axis."""
    base, near, far = axis_last(grid.coords[leaf] * 8, axis), axis_last(low, axis), axis_last(high, axis)
    shadow = shadow_of(axis_last(a, axis), axis_last(b, axis), axis_last(c, axis), base, near, far)
    if shadow.facing == 0:
        return
    hit = lines_hit(shadow)
    while hit != NONE:
        line = lowest_bit(hit) & 63
        hit = hit & (hit - ONE)
        weights = weights_at(shadow, line)
        step, along = depth_at(shadow, weights, base[2])
        if is_cap and along < ON_SURFACE and step > near[2] and step <= far[2] + 1:
            # A sample on a cap may count as outside, and then the edge that ends at it is the one that crosses.
            end = sample_on(line, step, axis)
            if shadow.facing > 0 and is_inside(grid, leaf, end[0], end[1], end[2]) == 0:
                step -= 1
                along = 1.0
        if step < near[2] or step > far[2]:
            continue
        sample = sample_on(line, step & 7, axis)
        place, slot = sample[1] * 8 + sample[2], edge_slot(leaf, sample[0], axis)
        starts_inside = bit_of(grid.masks[leaf, sample[0]], place) != 0
        if bit_of(crossings.edges[slot], place) != 0:
            index = crossing_index(crossings, slot, place)
            share, known = wp.where(starts_inside, along, 1.0 - along), crossings.fractions[index]
            crossings.fractions[index] = wp.where(share > known, share, known)
        elif is_cap:
            side = wp.where(starts_inside, WALL_INSIDE, WALL_OUTSIDE)
            flags[leaf, sample[0]] = flags[leaf, sample[0]] | wp.uint8(side)
        elif starts_inside and owns_line(shadow, weights) and not grazes_side(shadow, weights):
            tally = wp.vec3i(int(shadow.facing > 0), int(shadow.facing < 0), int(along * float(UNIT)) * shadow.facing)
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
    grid: Grid,
    crossings: Crossings,
    flags: wp.array2d[wp.uint8],
    buried: wp.array2d[wp.vec3i],
):
    leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    low, high = wp.vec3i(x_start, 0, 0), wp.vec3i(x_stop - 1, 7, 7)
    member, stop = bin_range(starts, members, leaf)
    while member < stop:
        face = members[unsigned(member)] + 0
        member += 1
        a, b, c = face_points(points, faces, face)
        for axis in range(3):
            _cross_edges(a, b, c, axis, leaf, low, high, face >= first_cap, grid, crossings, flags, buried)


@wp.kernel
def _flag_leaves_kernel(first: int, flags: wp.array2d[wp.uint8], buried: wp.array2d[wp.vec3i], walls: wp.array[int]):
    leaf = first + wp.tid()
    found, tally = int(0), wp.vec3i()
    for x in range(8):
        found = found | int(flags[leaf, x])
        tally += buried[leaf, x]
    # Exits and entries with no room between them are two parts that touch, and not a narrow crack.
    pairs = wp.min(tally[0], tally[1])
    touching = pairs >= 2 and float(wp.abs(tally[2])) < _TOUCHING_GAP * float(UNIT * pairs)
    walls[leaf] = found | wp.where(touching, WALL_INSIDE, 0)


def rasterize(triangles: Triangles, first_cap: int, has_cavities: bool) -> tuple[Crossings, wp.array]:
    """Give the surface of the solid that `triangles` enclose, and the wall flags of its leaves.

    Faces from `first_cap` on close holes. They may overlap and cancel, so lying on one is not being inside.
    With cavities, a negative winding number is where two of them overlap, and is outside.
    """
    device = triangles.faces.device
    bins = bin_triangles(triangles)
    count = len(bins.coords)
    mesh = triangles.points, triangles.faces, first_cap
    masks, flags = new_masks(count, device), full((count, 8), 0, wp.uint8, device)
    launch_slabs(
        _sign_columns_kernel,
        count,
        *mesh,
        -(1 << 30) * has_cavities,
        bins.coords,
        bins.starts,
        bins.members,
        masks,
        flags,
        cost=scan_cost(bins),
    )
    grid = make_grid(bins.coords, masks)
    crossings = find_crossings(grid)
    walls = empty(count, wp.int32, device)
    launch(_flag_leaves_kernel, count, flags, _cross_all_edges(triangles, first_cap, bins, crossings, flags), walls)
    return crossings, walls


def place_on_triangles(crossings: Crossings, triangles: Triangles, bins: Bins) -> None:
    """Move each crossing, in place, out to the last triangle that its edge meets. `bins` has one for each leaf."""
    flags = full((crossings.grid.count, 8), 0, wp.uint8, bins.coords.device)
    _cross_all_edges(triangles, len(triangles.faces), bins, crossings, flags)


def _cross_all_edges(
    triangles: Triangles, first_cap: int, bins: Bins, crossings: Crossings, flags: wp.array
) -> wp.array:
    """Returns for each slab the tally of the crossings that are buried in the solid."""
    count, mesh = len(bins.coords), (triangles.points, triangles.faces, first_cap)
    buried = full((count, 8), 0, wp.vec3i, flags.device)
    cost = 2 * scan_cost(bins)
    launch_slabs(
        _cross_edges_kernel,
        count,
        *mesh,
        bins.starts,
        bins.members,
        crossings.grid,
        crossings,
        flags,
        buried,
        cost=cost,
    )
    return buried


def scan_cost(bins: Bins) -> float:
    """Give the rough nanoseconds that a leaf's lines along one axis take."""
    return 600 + 60 * len(bins.members) / max(len(bins.coords), 1)
