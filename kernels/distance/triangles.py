"""Exact distances from the samples of leaves to the triangles near them.

In a frame that puts a triangle's longest side on the x axis and its apex above it, the nearest point is
on one side that two comparisons choose. All coordinates are linear over a leaf, so two rows of samples take
about three dozen vector instructions and no branch.
"""

import warp as wp

from ..core.arrays import empty, reinterpreted
from ..core.bits import unsigned
from ..core.launch import OPTIONS, is_fine_grained, launch, launch_slabs, owned_slabs
from ..core.minmax import larger, smaller
from ..grid.band import Row, new_values, signed
from ..grid.grid import keys_of
from ..spatial.bins import Bins, bin_range, bin_triangles, bins_between
from ..spatial.fixed_point import FRACTION_BITS, Triangles, longest_side_first, to_voxels

wp.set_module_options(OPTIONS | {"max_unroll": 8})


_RowPair = wp.types.vector(16, wp.float32)
_COLLINEAR_SQ = 1e-10  # A triangle's squared height, relative to its squared base, below which it is a line.
_OFF_AXIS_COS = 0.6  # A direction with a smaller x is far enough from the x axis to cross it with.
_MIN_HEIGHT = 1e-4  # In voxels. A lower triangle has no reliable normal.
_MIN_SIDE = 1e-6  # In voxels. A shorter side has no direction.
_TRIANGLES_PER_SHARE = 512  # On a GPU, leaves with twice as many on average are measured in shares, side by side.


@wp.struct
class PreparedTriangle:
    """A triangle in its own frame, computed once for all the leaves near it."""

    start: wp.vec3i  # The first corner of its longest side, the base, in fixed point.
    middle: wp.vec3  # With `half`, its bounding box, from `start`.
    half: wp.vec3
    along: wp.vec3  # The base's direction.
    normal: wp.vec3
    base: float  # The base's length.
    apex: float  # How far along the base the third corner is.
    left: wp.vec3  # With `right`, the two other sides as (cosine, sine, length).
    right: wp.vec3


@wp.struct
class TriangleBins:
    """Triangles, prepared and sorted into the bins at `coords`. Make one with `index_triangles`."""

    prepared: wp.array[PreparedTriangle]
    coords: wp.array[wp.vec3i]
    keys: wp.array[wp.int64]
    starts: wp.array[int]
    members: wp.array[int]


@wp.func
def members_at(bins: TriangleBins, coords: wp.vec3i, count: int):
    """Return the range of `members` in the bins at `count` leaves from `coords` up along z."""
    start, stop = bins_between(bins.keys, coords, count)
    if start == stop:
        return 0, 0
    _first, last = bin_range(bins.starts, bins.members, stop - 1)
    return bins.starts[start] + 0, last


@wp.func
def _frame(base: wp.vec3, apex: wp.vec3):
    """Return orthonormal rows (along the base, toward the apex, normal), and the base's length.

    Any such rows will do for a degenerate triangle.
    """
    length = wp.length(base)
    along = wp.where(length > 0.0, base * (1.0 / length), wp.vec3(1.0, 0.0, 0.0))
    up = apex - along * wp.dot(apex, along)
    if wp.length_sq(up) < _COLLINEAR_SQ * (1.0 + length * length):
        up = wp.where(wp.abs(along[0]) < _OFF_AXIS_COS, wp.vec3(1.0, 0.0, 0.0), wp.vec3(0.0, 1.0, 0.0))
    normal = wp.cross(along, up)
    normal *= 1.0 / wp.length(normal)
    return wp.matrix_from_rows(along, wp.cross(normal, along), normal), length


@wp.func
def frame_of(triangle: PreparedTriangle):
    """Return the rotation into a triangle's own frame."""
    return wp.matrix_from_rows(triangle.along, wp.cross(triangle.normal, triangle.along), triangle.normal)


@wp.func
def has_area(triangle: PreparedTriangle):
    """Return whether a triangle is high enough for its normal to mean anything."""
    return triangle.left[1] * triangle.left[2] > _MIN_HEIGHT


@wp.func
def _side_of(run: float, rise: float):
    """Return (cosine, sine, length) of a side from the base up to the apex."""
    length = wp.sqrt(run * run + rise * rise)
    return wp.where(length > _MIN_SIDE, wp.vec3(run / length, rise / length, length), wp.vec3(0.0, 1.0, 0.0))


@wp.func
def squared_distance(x: float, y: float, height: float, base: float, apex: float, left: wp.vec3, right: wp.vec3):
    """Return the squared distance to a triangle from (x, y, height) in its own frame."""
    is_left, is_below = x < apex, y < 0.0
    run = wp.where(is_left, x, base - x)
    cosine = wp.where(is_below, 1.0, wp.where(is_left, left[0], right[0]))
    sine = wp.where(is_below, 0.0, wp.where(is_left, left[1], right[1]))
    length = wp.where(is_below, base, wp.where(is_left, left[2], right[2]))
    along = run * cosine + y * sine
    across = larger(y * cosine - run * sine, larger(-y, 0.0))
    beyond = along - smaller(larger(along, 0.0), length)
    return height * height + across * across + beyond * beyond


@wp.kernel
def _prepare_kernel(
    first: int, points: wp.array[wp.vec3i], faces: wp.array[wp.vec3i], prepared: wp.array[PreparedTriangle]
):
    """A thread owns a triangle."""
    item = first + wp.tid()
    start, second, third = longest_side_first(points, faces, item)
    end, apex = to_voxels(second - start), to_voxels(third - start)
    triangle = PreparedTriangle()
    triangle.start = start
    frame, base = _frame(end, apex)
    flat = frame * apex
    triangle.along = frame[0]
    triangle.normal = frame[2]
    triangle.base = base
    triangle.apex = smaller(larger(flat[0], 0.0), base)  # Rounding would turn a needle's short side around.
    triangle.left = _side_of(triangle.apex, larger(flat[1], 0.0))
    triangle.right = _side_of(base - triangle.apex, larger(flat[1], 0.0))
    low = to_voxels(wp.min(start, wp.min(second, third)) - start)
    high = to_voxels(wp.max(start, wp.max(second, third)) - start)
    triangle.middle = (low + high) * 0.5
    triangle.half = (high - low) * 0.5
    prepared[item] = triangle


@wp.func
def _sample_range(middle: float, half: float, room: float, least: int, most: int):
    """Return the first and last sample, from `least` to `most`, whose squared gap to an interval is under `room`."""
    reach = wp.where(room > 0.0, half + wp.sqrt(larger(room, 0.0)), -1.0)
    return int(larger(wp.ceil(middle - reach), float(least))), int(smaller(wp.floor(middle + reach), float(most)))


@wp.kernel
def _measure_kernel(
    first: int,
    span: int,
    share_bits: int,
    bins: TriangleBins,
    coords: wp.array[wp.vec3i],
    masks: wp.array2d[wp.uint64],
    width: float,
    pairs: wp.array2d[_RowPair],
    values: wp.array2d[Row],
):
    """A thread owns `span` slabs of one of a leaf's `2 ** share_bits` shares, each with values and triangles of its
    own. `pairs` is a view of `values`, two rows at a time.
    """
    share, x_start, x_stop = owned_slabs(first + wp.tid(), span)
    leaf = share >> share_bits
    for row in range(x_start * 8, x_stop * 8):
        values[share, row] = Row(width * width)
    start, stop = members_at(bins, coords[leaf], 1)
    origin = coords[leaf] * (8 << FRACTION_BITS)
    half = wp.vec3(0.5 * float(x_stop - x_start - 1), 3.5, 3.5)
    centre = half + wp.vec3(float(x_start), 0.0, 0.0)

    member = int(start + (share & ((1 << share_bits) - 1)))
    while member < stop:
        triangle = bins.prepared[unsigned(bins.members[unsigned(member)])]
        member += 1 << share_bits
        corner = to_voxels(origin - triangle.start)
        middle = triangle.middle - corner
        gaps = wp.abs(middle - centre) - half - triangle.half
        gap_x, gap_y, gap_z = larger(gaps[0], 0.0), larger(gaps[1], 0.0), larger(gaps[2], 0.0)
        room = width * width - gap_z * gap_z
        x_first, x_last = _sample_range(middle[0], triangle.half[0], room - gap_y * gap_y, x_start, x_stop - 1)
        y_first, y_last = _sample_range(middle[1], triangle.half[1], room - gap_x * gap_x, 0, 7)
        frame = frame_of(triangle)
        base, apex = triangle.base + 0.0, triangle.apex + 0.0
        left, right = wp.vec3(triangle.left), wp.vec3(triangle.right)
        x = int(x_first)
        y = y_first & 6
        at = frame * corner
        while x <= x_last and y_first <= y_last:  # One loop over both, since each loop's end is mispredicted.
            best = pairs[share, (x * 4 + (y >> 1)) & 31]
            for lane in range(16):
                dy, dz = float(y) + float(lane >> 3), float(lane & 7)
                u = at[0] + frame[0, 2] * dz + frame[0, 0] * float(x) + frame[0, 1] * dy
                v = at[1] + frame[1, 2] * dz + frame[1, 0] * float(x) + frame[1, 1] * dy
                height = at[2] + frame[2, 2] * dz + frame[2, 0] * float(x) + frame[2, 1] * dy
                best[lane] = smaller(squared_distance(u, v, height, base, apex, left, right), best[lane])
            pairs[share, (x * 4 + (y >> 1)) & 31] = best
            x += int(y + 2 > y_last)
            y = wp.where(y + 2 > y_last, y_first & 6, y + 2)

    for row in range(x_start * 8, x_stop * 8):
        distances = values[share, row]
        for z in range(8):
            distances[z] = wp.where(distances[z] < width * width, wp.sqrt(distances[z]), width)
        values[share, row] = signed(distances, masks[leaf, row >> 3], row & 7)


@wp.kernel
def _merge_shares_kernel(first: int, share_bits: int, shares: wp.array2d[Row], values: wp.array2d[Row]):
    """A thread owns a row, and takes the nearest from its leaf's shares."""
    item = first + wp.tid()
    leaf, row = item >> 6, item & 63
    nearest = shares[leaf << share_bits, row]
    for share in range((leaf << share_bits) + 1, (leaf + 1) << share_bits):
        found = shares[share, row]
        for z in range(8):
            nearest[z] = wp.where(wp.abs(found[z]) < wp.abs(nearest[z]), found[z], nearest[z])
    values[leaf, row] = nearest


def index_triangles(triangles: Triangles, margin: float, zoom: int = 1) -> TriangleBins:
    """Prepare triangles, and bin them as `bin_triangles` does."""
    return prepare_binned(triangles, bin_triangles(triangles, margin, zoom))


def prepare_binned(triangles: Triangles, binned: Bins) -> TriangleBins:
    """Prepare triangles that are binned already."""
    bins = TriangleBins()
    bins.coords, bins.keys = binned.coords, keys_of(binned.coords)
    bins.starts, bins.members = binned.starts, binned.members
    bins.prepared = empty(len(triangles.faces), PreparedTriangle, triangles.faces.device)
    launch(_prepare_kernel, len(triangles.faces), triangles.points, triangles.faces, bins.prepared, cost=30)
    return bins


def measure_triangles(bins: TriangleBins, coords: wp.array, masks: wp.array, width: float) -> wp.array:
    """Return [leaf, row] distances up to `width` for the leaves at `coords`, negative where `masks` is set.

    The triangles must be indexed with a margin of `width`.
    """
    count, device = len(coords), coords.device
    each = len(bins.members) / max(count, len(bins.coords), 1)
    bits = max(int(each / _TRIANGLES_PER_SHARE).bit_length() - 1, 0) * is_fine_grained(device)
    values = new_values(count, width, device)
    shares = empty((count << bits, 64), Row, device) if bits else values
    given = bits, bins, coords, masks, width, reinterpreted(shares, _RowPair), shares
    launch_slabs(_measure_kernel, count << bits, *given, cost=500 + 100 * len(bins.members) / max(count << bits, 1))
    if bits:
        launch(_merge_shares_kernel, count * 64, bits, shares, values, cost=4 << bits)
    return values
