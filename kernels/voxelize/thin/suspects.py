"""Choose the pieces whose walls are worth measuring: those near a place that has no core.

Such places are marked by *octets* of 2 x 2 x 2 cells, of which a leaf's 64 make one mask. Dilating the marks gives
their *halo*, and the pieces in that are the suspects.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ...core.arrays import collect, empty, full, read_back
from ...core.bits import ALL, FIRST_Z, NONE, ONE, bit, bit_of, lowest_bit
from ...core.launch import OPTIONS, launch
from ...grid.grid import Grid, find_from, home_at, keys_of, leaf_coords_of, sample_below, sign_at
from ...spatial.bins import bin_range, bins_between, frame_around, frame_key, sort_into_bins
from ...spatial.fixed_point import Triangles
from ...spatial.point_bvh import morton_code
from .pieces import BEHIND, CAP, SHEET, SOLID, Pieces, centroid_of, kind_of, normal_of

wp.set_module_options(OPTIONS | {"max_unroll": 1})

LANES = 16  # Pieces in a batch.
_Members = wp.types.vector(LANES, wp.int32)
_NEAR_CORE = 1.5  # In voxels. A piece with no core this near marks its octet.
_FAR_FROM_CORE = 7.0  # In voxels. Past the tip of any ordinary corner, so even a wall that is not parallel counts.
_NEAR_HALO, _FAR_HALO = 2, 4  # In octets: how far a halo reaches around each kind of mark, which is back to the core.
_CORELESS = 64  # Added to the number of a piece's octet.
_BACKED = 128  # Likewise, for a piece of a sheet that has solid on one side.
_SORTED_FROM = 400  # Pieces in a leaf, beyond which they are sorted by place so that batches are compact.
_THINNED_FROM = 30_000  # Likewise, beyond which repeats are left out, or time would grow with the square of the pieces.
_FINE = 8.0  # Fine bins to a voxel. One piece in each leaves no gap in a sheath.
_BINS_PER_OCTET = wp.constant(wp.int64(int(2 * _FINE) ** 3))
_REPEAT = 1.5  # In fine bins. A piece whose bounds are this near another's repeats it.
_RANKS = wp.constant(wp.int64(1 << 11))  # Steps of a piece's distance from the centre of its fine bin.
_FINE_BITS = 18 + 3 + 11  # Those of the bin, the octant and the rank.


@wp.struct
class Batch:
    """Suspect pieces of solids, whose centroids lie in one leaf."""

    count: int
    members: _Members
    remote: int  # A bit for each member that is near a place far from any core.


@dataclass(frozen=True)
class Suspects:
    batches: wp.array
    is_target: wp.array  # For each face: whether rays may hit it, as a face of a solid or cap that reaches a halo.


@wp.func
def _core_in_leaf(core: wp.array2d[wp.uint64], leaf: int, low: wp.vec3i, high: wp.vec3i):
    """Return whether a leaf has any core among its cells from `low` to `high`, which may reach beyond it."""
    start, stop = wp.max(low, wp.vec3i(0)), wp.min(high, wp.vec3i(7))
    if wp.min(stop - start) < 0:
        return False
    layers = FIRST_Z * wp.uint64((255 << start[2]) & (255 >> (7 - stop[2])))
    window = layers & (ALL << wp.uint64(start[1] * 8)) & (ALL >> wp.uint64((7 - stop[1]) * 8))
    found = NONE
    for x in range(8):
        found = found | wp.where(x >= start[0] and x <= stop[0], core[leaf, x], NONE)
    return (found & window) != NONE


@wp.func
def _cells_within(p: wp.vec3, reach: float):
    """Return the first and the last cell within `reach` of a point along each axis."""
    return -sample_below(wp.vec3(reach + 1.0) - p), sample_below(p + wp.vec3(reach))


@wp.func
def _is_near_core(grid: Grid, core: wp.array2d[wp.uint64], p: wp.vec3):
    low, high = _cells_within(p, _NEAR_CORE)
    home = home_at(grid, leaf_coords_of(sample_below(p)))
    least, most = leaf_coords_of(low), leaf_coords_of(high)
    spans = wp.dot(most - least, wp.vec3i(4, 2, 1))
    corner = int(0)
    while True:  # Through the subsets of the bits in `spans`.
        coords = least + wp.vec3i(corner >> 2, (corner >> 1) & 1, corner & 1)
        if _core_in_leaf(core, find_from(grid, home, coords), low - coords * 8, high - coords * 8):
            return True
        corner = (corner - spans) & spans
        if corner == 0:
            break
    return False


@wp.kernel
def _place_pieces_kernel(
    first: int,
    pieces: Pieces,
    grid: Grid,
    core: wp.array2d[wp.uint64],
    corner: wp.vec3i,
    size: wp.vec3l,
    keys: wp.array[wp.int64],
    members: wp.array[int],
    octets: wp.array[wp.uint8],
    found: wp.array[int],
):
    """A thread owns a piece, and finds its leaf's key and its octet. `found` is set if any piece has no core near."""
    item = first + wp.tid()
    centroid = centroid_of(pieces.corners[item])
    sample = sample_below(centroid)
    octet = (sample[0] & 6) * 8 + (sample[1] & 6) * 2 + ((sample[2] & 6) >> 1)
    if kind_of(pieces.caps, pieces.faces[item]) != CAP and not _is_near_core(grid, core, centroid):
        octet += _CORELESS
        if found[0] == 0:
            found[0] = 1
    if kind_of(pieces.caps, pieces.faces[item]) == SHEET:
        step = normal_of(pieces.corners[item]) * BEHIND
        ahead = sign_at(grid, sample_below(centroid + wp.vec3(0.5) + step))
        octet += _BACKED * (ahead ^ sign_at(grid, sample_below(centroid + wp.vec3(0.5) - step)))
    keys[item] = frame_key(leaf_coords_of(sample), corner, size)
    members[item] = item
    octets[item] = wp.uint8(octet)


@wp.func
def _fine_code(piece: wp.mat33):
    """Return a key that sorts the pieces of a leaf by octet, by the octant of the normal, by fine bin, and by rank.

    Rays that start near each other and run the same way meet the fewest triangles. The rank is the distance from the
    bin's centre, so that a mirror image makes the same choice.
    """
    p = centroid_of(piece) * _FINE
    normal = normal_of(piece)
    fine = sample_below(p)
    octant = int(normal[0] > 0.0) * 4 + int(normal[1] > 0.0) * 2 + int(normal[2] > 0.0)
    code = morton_code(wp.vec3i(fine[0] & 63, fine[1] & 63, fine[2] & 63))
    code = ((code // _BINS_PER_OCTET) * wp.int64(8) + wp.int64(octant)) * _BINS_PER_OCTET + code % _BINS_PER_OCTET
    return code * _RANKS + wp.int64(wp.length(p - wp.vec3(fine) - wp.vec3(0.5)) * float(_RANKS))


@wp.kernel
def _key_finely_kernel(
    first: int, pieces: Pieces, starts: wp.array[int], members: wp.array[int], keys: wp.array[wp.int64]
):
    """A thread owns a leaf's keys."""
    leaf = first + wp.tid()
    start, stop = bin_range(starts, members, leaf)
    for slot in range(start, stop):
        keys[slot] = (wp.int64(leaf) << wp.int64(_FINE_BITS)) | _fine_code(pieces.corners[members[slot]])


@wp.func
def _repeats(piece: wp.mat33, other: wp.mat33):
    gaps = wp.max(
        wp.abs(wp.min(piece[0], wp.min(piece[1], piece[2])) - wp.min(other[0], wp.min(other[1], other[2]))),
        wp.abs(wp.max(piece[0], wp.max(piece[1], piece[2])) - wp.max(other[0], wp.max(other[1], other[2]))),
    )
    return wp.max(gaps) < _REPEAT / _FINE


@wp.kernel
def _mark_octets_kernel(
    first: int,
    coords: wp.array[wp.vec3i],
    starts: wp.array[int],
    members: wp.array[int],
    octets: wp.array[wp.uint8],
    grid: Grid,
    core: wp.array2d[wp.uint64],
    marks: wp.array[wp.vec2ul],
):
    """A thread owns a leaf. It marks the octets with a piece that has no core near, and those far from any core."""
    leaf = first + wp.tid()
    start, stop = bin_range(starts, members, leaf)
    coreless = wp.uint64(NONE)
    for slot in range(start, stop):
        octet = int(octets[members[slot]])
        coreless = coreless | (wp.uint64(octet & _CORELESS != 0) << wp.uint64(octet & 63))
    remote = wp.uint64(coreless)
    home = home_at(grid, coords[leaf])
    tried = int(0)
    while remote != NONE and tried < 27:
        place = (tried + 13) % 27  # The leaf itself comes first.
        step = wp.vec3i(place // 9, (place // 3) % 3, place % 3) - wp.vec3i(1)
        other = find_from(grid, home, coords[leaf] + step)
        untried = wp.where(_core_in_leaf(core, other, wp.vec3i(0), wp.vec3i(7)), remote, NONE)
        while untried != NONE:
            at = lowest_bit(untried)
            untried = untried & (untried - ONE)
            centre = wp.vec3i(at >> 4, (at >> 2) & 3, at & 3) * 2 + wp.vec3i(1) - step * 8
            low, high = _cells_within(wp.vec3(centre), _FAR_FROM_CORE)
            if _core_in_leaf(core, other, low, high):
                remote = remote & ~bit(at)
        tried += 1
    marks[leaf] = wp.vec2ul(coreless, remote)


@wp.func
def _spread_along(marks: wp.uint64, step: int, reach: int, stride: int, lowest: wp.uint64):
    """Spread the marks of the leaf `step` away along one axis. `lowest` has the octets of its first layer."""
    spread = wp.uint64(NONE)
    layers = ONE | bit(stride) | bit(2 * stride) | bit(3 * stride)
    for layer in range(4):
        start, stop = wp.max(4 * step + layer - reach, 0), wp.min(4 * step + layer + reach, 3)
        if start <= stop:
            targets = (layers >> wp.uint64((3 - stop + start) * stride)) << wp.uint64(start * stride)
            spread = spread | ((marks >> wp.uint64(layer * stride)) & lowest) * targets
    return spread


@wp.func
def _spread(marks: wp.uint64, step: wp.vec3i, reach: int):
    """Return the octets of a leaf that lie within `reach` of the `marks` of the leaf `step` away."""
    if marks == NONE:
        return NONE
    spread = _spread_along(marks, step[0], reach, 16, wp.uint64(0xFFFF))
    spread = _spread_along(spread, step[1], reach, 4, wp.uint64(0x000F000F000F000F))
    return _spread_along(spread, step[2], reach, 1, wp.uint64(0x1111111111111111))


@wp.kernel
def _spread_marks_kernel(
    first: int,
    coords: wp.array[wp.vec3i],
    keys: wp.array[wp.int64],
    marks: wp.array[wp.vec2ul],
    halos: wp.array[wp.vec2ul],
):
    """A thread owns a leaf, and gathers its two halos from the marks of the leaves around it."""
    leaf = first + wp.tid()
    near, far = wp.uint64(NONE), wp.uint64(NONE)
    for column in range(9):
        start, stop = bins_between(keys, coords[leaf] + wp.vec3i(column // 3 - 1, column % 3 - 1, -1), 3)
        for other in range(start, stop):
            near = near | _spread(marks[other][0], coords[other] - coords[leaf], _NEAR_HALO)
            far = far | _spread(marks[other][1], coords[other] - coords[leaf], _FAR_HALO)
    halos[leaf] = wp.vec2ul(near, far)


@wp.kernel
def _batch_pieces_kernel(
    first: int,
    pieces: Pieces,
    leaf_starts: wp.array[int],
    members: wp.array[int],
    fine_keys: wp.array[wp.int64],
    octets: wp.array[wp.uint8],
    halos: wp.array[wp.vec2ul],
    is_target: wp.array[bool],
    starts: wp.array[int],
    batches: wp.array[Batch],
):
    """A thread owns a leaf's pieces, and lists their batches for `collect`. Threads only ever set `is_target`."""
    leaf = first + wp.tid()
    if halos[leaf][0] == NONE:
        return
    start, stop = bin_range(leaf_starts, members, leaf)
    batch = Batch()
    count = int(0)
    last = int(-1)
    for slot in range(start, stop):
        item = members[slot]
        octet = int(octets[item]) & 63
        face = pieces.faces[item]
        if bit_of(halos[leaf][0], octet) == 0:
            continue
        kind = kind_of(pieces.caps, face)
        is_held = int(octets[item]) & _BACKED != 0 and bit_of(halos[leaf][1], octet) == 0  # As at a sharp edge.
        pieces.is_kept[item] = kind == SHEET and not is_held
        if kind != SHEET:
            is_target[face] = True
        if kind != SOLID:
            continue
        if stop - start > _THINNED_FROM and last >= 0:
            is_alike = fine_keys[slot] // _RANKS == fine_keys[last] // _RANKS
            if is_alike and _repeats(pieces.corners[item], pieces.corners[members[last]]):
                continue
        lane = count % LANES
        last = slot
        batch.members[lane] = item
        batch.count = lane + 1
        batch.remote = wp.where(lane == 0, 0, batch.remote) | (bit_of(halos[leaf][1], octet) << lane)
        if batches.shape[0] > 0 and lane == LANES - 1:
            batches[starts[leaf] + count // LANES] = batch
        count += 1
    if batches.shape[0] == 0:
        starts[leaf] = (count + LANES - 1) // LANES
    elif count % LANES != 0:
        batches[starts[leaf] + count // LANES] = batch


def find_suspects(triangles: Triangles, pieces: Pieces, grid: Grid, core: wp.array) -> Suspects | None:
    """Return the suspects of solids in batches, or None if nothing is marked. Those of sheets are kept at once."""
    count = len(pieces.faces)
    device = core.device
    frame = frame_around(triangles, 1)
    keys, members = empty(2 * count, wp.int64, device), empty(2 * count, wp.int32, device)
    octets = empty(count, wp.uint8, device)
    found = full(1, 0, wp.int32, device)
    launch(_place_pieces_kernel, count, pieces, grid, core, *frame, keys, members, octets, found, cost=60)
    if not read_back(found)[0]:
        return None
    leaves = sort_into_bins(keys, members, *frame)
    if count > _SORTED_FROM and (counts := np.diff(read_back(leaves.starts), append=count)).max() > _SORTED_FROM:
        launch(_key_finely_kernel, len(counts), pieces, leaves.starts, leaves.members, keys, cost=15 * counts.mean())
        wp.utils.radix_sort_pairs(keys, members, count, end_bit=_FINE_BITS + len(counts).bit_length())

    listed = (leaves.starts, leaves.members)
    per_leaf = count / len(leaves.coords)
    marks, halos = (empty(len(leaves.coords), wp.vec2ul, device) for _ in range(2))
    launch(_mark_octets_kernel, len(marks), leaves.coords, *listed, octets, grid, core, marks, cost=400 + per_leaf)
    launch(_spread_marks_kernel, len(marks), leaves.coords, keys_of(leaves.coords), marks, halos, cost=600)
    is_target = full(len(triangles.faces), 0, wp.bool, device)
    given = pieces, *listed, keys, octets, halos, is_target
    (batches,) = collect(_batch_pieces_kernel, len(marks), *given, dtypes=(Batch,), device=device, cost=5 * per_leaf)
    return Suspects(batches, is_target)
