"""A sparse set of leaves that knows the sign of every sample, stored or not.

Leaves are sorted by (x, y, z), so each column along z is a run. No sign changes inside the *closed box* of a
missing leaf: its samples and the next on each upper side, 9 x 9 x 9. It therefore has the sign of the first sample of
the next stored leaf in its column.

Leaves are found by a hash, or else by bisection. That is faster than building and walking a NanoVDB tree over them.
Arrays over leaves end with two constant ones, outside and then inside, which stand for all missing leaves.
"""

import warp as wp

from ..core.arrays import collect, empty, full, prefetch
from ..core.bits import ALL, NONE, ONE, bit_of, next_y, next_z, unsigned
from ..core.launch import OPTIONS, launch

wp.set_module_options(OPTIONS)

UNION, INTERSECTION, DIFFERENCE = 0, 1, 2
_KEY_BIAS = 1 << 20  # A key holds each coordinate, plus this, in 21 bits.
_LEAVES_PER_SEARCH = 32
_KEYS_PER_THREAD = 32


@wp.struct
class Grid:
    """The leaves and their signs. Build one with `make_grid`."""

    count: int
    coords: wp.array[wp.vec3i]  # Each leaf's first sample, divided by 8.
    keys: wp.array[wp.int64]  # The coordinates as sortable numbers.
    guesses: wp.array[int]  # For each hash of a key, any one leaf that has it. The length is a power of two.
    masks: wp.array2d[wp.uint64]  # [leaf, slab]: the samples that are inside.
    neighbours: wp.array2d[int]  # [leaf, 27]: the leaf at offset (x, y, z) is entry 9x + 3y + z + 13.


@wp.func
def key_of(coords: wp.vec3i):
    """Return a number that sorts as leaf coordinates do, by x, then y, then z."""
    x, y, z = wp.int64(coords[0] + _KEY_BIAS), wp.int64(coords[1] + _KEY_BIAS), wp.int64(coords[2] + _KEY_BIAS)
    return (x << wp.int64(42)) | (y << wp.int64(21)) | z


@wp.func
def leaf_coords_of(sample: wp.vec3i):
    """Return the coordinates of the leaf that holds a sample."""
    return wp.vec3i(sample[0] >> 3, sample[1] >> 3, sample[2] >> 3)


@wp.func
def sample_below(p: wp.vec3):
    return wp.vec3i(int(wp.floor(p[0])), int(wp.floor(p[1])), int(wp.floor(p[2])))


@wp.func
def leaf_at_rank(grid: Grid, rank: int, key: wp.int64):
    """Return the leaf with `key`, or the constant leaf with its sign. `rank` is the key's lower bound in the grid."""
    found = grid.keys[rank]
    if found == key:
        return rank
    if found < key or (found >> wp.int64(21)) != (key >> wp.int64(21)):
        return grid.count
    return grid.count + int(grid.masks[rank, 0] & ONE)


@wp.func
def _hash_of(coords: wp.vec3i, size: int):
    """Return a hash that keeps the leaves of a column together."""
    mixed = wp.uint32(coords[0]) * wp.uint32(0x1E3779B1) + wp.uint32(coords[1]) * wp.uint32(0x7FEB352D)
    return unsigned((int(mixed >> wp.uint32(8)) + coords[2]) & (size - 1))


@wp.func
def find(grid: Grid, coords: wp.vec3i):
    """Return the leaf at `coords`, or the constant leaf with its sign."""
    if grid.count == 0:
        return 0
    guess = unsigned(grid.guesses[_hash_of(coords, grid.guesses.shape[0])])
    if grid.keys[guess] == key_of(coords):
        return guess
    return leaf_at_rank(grid, wp.lower_bound(grid.keys, key_of(coords)), key_of(coords))


@wp.func
def sign_at(grid: Grid, sample: wp.vec3i):
    """Return 1 if a sample is inside, and 0 if not."""
    return bit_of(grid.masks[find(grid, leaf_coords_of(sample)), sample[0] & 7], (sample[1] & 7) * 8 + (sample[2] & 7))


@wp.func
def home_at(grid: Grid, coords: wp.vec3i):
    """Return (x, y, z, leaf) for `coords`, from which `find_from` reaches adjacent leaves without a search."""
    return wp.vec4i(coords[0], coords[1], coords[2], find(grid, coords))


@wp.func
def is_near(home: wp.vec4i, coords: wp.vec3i):
    return wp.max(wp.abs(coords - wp.vec3i(home[0], home[1], home[2]))) <= 1


@wp.func
def find_from(grid: Grid, home: wp.vec4i, coords: wp.vec3i):
    """Return what `find` does, but faster if `coords` is adjacent to `home`."""
    if home[3] < grid.count and is_near(home, coords):
        return grid.neighbours[
            home[3], (coords[0] - home[0]) * 9 + (coords[1] - home[1]) * 3 + coords[2] - home[2] + 13
        ]
    return find(grid, coords)


@wp.func
def neighbour(grid: Grid, leaf: int, x: int, y: int, z: int):
    """Return the leaf that holds sample (x, y, z), counted from `leaf`'s first and between -8 and 15."""
    return unsigned(grid.neighbours[unsigned(leaf), unsigned((x >> 3) * 9 + (y >> 3) * 3 + (z >> 3) + 13)])


@wp.func
def slab_near(grid: Grid, leaf: int, x: int, y: int, z: int):
    """Return the mask of the slab that holds sample (x, y, z), counted as for `neighbour`."""
    return grid.masks[neighbour(grid, leaf, x, y, z), x & 7]


@wp.func
def is_inside(grid: Grid, leaf: int, x: int, y: int, z: int):
    """Return 1 if sample (x, y, z), counted as for `neighbour`, is inside."""
    return bit_of(slab_near(grid, leaf, x, y, z), (y & 7) * 8 + (z & 7))


@wp.func
def face_corners(grid: Grid, leaf: int, x: int):
    """Return masks of the signs at (y, z), (y, z + 1), (y + 1, z) and (y + 1, z + 1), for slab `x`."""
    own, above = slab_near(grid, leaf, x, 0, 0), slab_near(grid, leaf, x, 8, 0)
    own_up = next_z(own, slab_near(grid, leaf, x, 0, 8))
    above_up = next_z(above, slab_near(grid, leaf, x, 8, 8))
    return own, own_up, next_y(own, above), next_y(own_up, above_up)


@wp.kernel
def _leaf_origins_kernel(first: int, coords: wp.array[wp.vec3i], origins: wp.array[wp.vec3i]):
    """A thread owns a leaf."""
    leaf = first + wp.tid()
    origins[leaf] = coords[leaf] * 8


@wp.kernel
def _find_neighbours_kernel(first: int, grid: Grid, neighbours: wp.array2d[int]):
    """A thread owns, for a run of leaves, their neighbours in one of the nine columns around each.

    Those neighbours are in order too, so one search finds them all.
    """
    item = first + wp.tid()
    start = (item // 9) * _LEAVES_PER_SEARCH
    column = item % 9
    step = wp.int64(1)
    shift = key_of(wp.vec3i(column // 3 - 1, column % 3 - 1, -1)) - key_of(wp.vec3i())
    rank = int(wp.lower_bound(grid.keys, grid.keys[start] + shift))
    for leaf in range(start, wp.min(start + _LEAVES_PER_SEARCH, grid.count)):
        key = grid.keys[leaf] + shift
        while rank + 1 < grid.count and grid.keys[rank] < key:
            rank += 1
        ahead = int(rank)
        for z in range(3):
            neighbours[leaf, column * 3 + z] = leaf_at_rank(grid, ahead, key)
            ahead += int(grid.keys[ahead] == key and ahead + 1 < grid.count)
            key += step


@wp.kernel
def _set_constants_kernel(first: int, masks: wp.array2d[wp.uint64]):
    """A thread owns one slab of both constant leaves."""
    slab = first + wp.tid()
    masks[masks.shape[0] - 2, slab] = NONE
    masks[masks.shape[0] - 1, slab] = ALL


@wp.kernel
def _combine_signs_kernel(
    first: int, grid: Grid, operation: int, coords: wp.array[wp.vec3i], masks: wp.array2d[wp.uint64]
):
    """A thread owns a leaf of `masks`, and combines the signs of `grid` into it."""
    leaf = first + wp.tid()
    found = find(grid, coords[leaf])
    for x in range(8):
        other = grid.masks[found, x] ^ wp.where(operation == DIFFERENCE, ALL, NONE)
        masks[leaf, x] = wp.where(operation == UNION, masks[leaf, x] | other, masks[leaf, x] & other)


@wp.kernel
def _read_signs_kernel(first: int, grid: Grid, samples: wp.array[wp.vec3i], is_inside: wp.array[bool]):
    """A thread owns a query sample."""
    item = first + wp.tid()
    is_inside[item] = sign_at(grid, samples[item]) != 0


@wp.kernel
def _encode_keys_kernel(first: int, coords: wp.array[wp.vec3i], keys: wp.array[wp.int64]):
    """A thread owns a key."""
    item = first + wp.tid()
    keys[item] = key_of(coords[item])


@wp.kernel
def _index_leaves_kernel(first: int, coords: wp.array[wp.vec3i], keys: wp.array[wp.int64], guesses: wp.array[int]):
    """A thread owns a leaf's key. Of the leaves with one hash any may win, since `find` checks."""
    leaf = first + wp.tid()
    keys[leaf] = key_of(coords[leaf])
    guesses[_hash_of(coords[leaf], guesses.shape[0])] = leaf


@wp.kernel
def _run_starts_kernel(first: int, keys: wp.array[wp.int64], count: int, starts: wp.array[int], heads: wp.array[int]):
    """A thread owns a chunk of sorted keys. For `collect`, it lists the indices at which runs of equal ones start."""
    chunk = first + wp.tid()
    slot = int(starts[chunk])
    last = wp.where(chunk == 0, wp.int64(-1), keys[unsigned(wp.max(chunk * _KEYS_PER_THREAD - 1, 0))])
    item = int(chunk * _KEYS_PER_THREAD)
    while item < wp.min((chunk + 1) * _KEYS_PER_THREAD, count):
        key = wp.int64(keys[unsigned(item)])
        if heads.shape[0] > 0 and key != last:
            heads[slot] = item
        slot += int(key != last)
        last = key
        item += 1
    if heads.shape[0] == 0:
        starts[chunk] = slot


@wp.kernel
def _decode_keys_kernel(first: int, keys: wp.array[wp.int64], heads: wp.array[int], coords: wp.array[wp.vec3i]):
    """A thread owns the coordinates of one run of equal keys."""
    item = first + wp.tid()
    key = keys[heads[item]]
    field = wp.int64(2 * _KEY_BIAS - 1)
    biased = wp.vec3i(int(key >> wp.int64(42)), int((key >> wp.int64(21)) & field), int(key & field))
    coords[item] = biased - wp.vec3i(_KEY_BIAS)


def keys_of(coords: wp.array) -> wp.array:
    """Return numbers that sort as the leaves at `coords` do."""
    keys = empty(len(coords), wp.int64, coords.device)
    launch(_encode_keys_kernel, len(coords), coords, keys, cost=2)
    return keys


def leaf_origins(coords: wp.array) -> wp.array:
    """Return the first sample of each leaf."""
    origins = empty(len(coords), wp.vec3i, coords.device)
    launch(_leaf_origins_kernel, len(coords), coords, origins, cost=2)
    return origins


def run_starts(keys: wp.array, count: int) -> wp.array:
    """Return the index of the first of each run among `count` sorted keys, none of which is negative."""
    chunks = -(-count // _KEYS_PER_THREAD)
    return collect(_run_starts_kernel, chunks, keys, count, dtypes=(wp.int32,), device=keys.device, cost=16)[0]


def unique_coords(*groups: wp.array) -> wp.array:
    """Return the distinct leaf coordinates of all `groups`, sorted."""
    device = groups[0].device
    total = sum(map(len, groups))
    count = 0
    keys = empty(2 * total, wp.int64, device)
    for group in filter(len, groups):
        launch(_encode_keys_kernel, len(group), group, keys[count:], cost=2)
        count += len(group)
    if total:
        wp.utils.radix_sort_pairs(keys, empty(2 * total, wp.int32, device), total)
    heads = run_starts(keys, total)
    coords = empty(len(heads), wp.vec3i, device)
    launch(_decode_keys_kernel, len(heads), keys, heads, coords, cost=2)
    return coords


def new_masks(count: int, device: wp.Device) -> wp.array:
    """Allocate all-outside masks for `count` leaves, followed by the two constant ones."""
    masks = full((count + 2, 8), 0, wp.uint64, device)
    launch(_set_constants_kernel, 8, masks)
    return masks


def signs_at(coords: wp.array, *grids: Grid, operation: int = UNION) -> wp.array:
    """Return masks for the leaves at `coords`: the signs of the first grid, combined with those of the others."""
    masks = new_masks(len(coords), coords.device)
    for place, grid in enumerate(grids):
        launch(_combine_signs_kernel, len(coords), grid, operation if place else UNION, coords, masks, cost=40)
    return masks


def signs_of(grid: Grid, samples: wp.array) -> wp.array:
    """Return whether each of `samples`, stored or not, is inside."""
    is_inside = empty(len(samples), wp.bool, samples.device)
    launch(_read_signs_kernel, len(samples), grid, samples, is_inside, cost=30)
    return is_inside


def combined_signs(*grids: Grid, operation: int = UNION) -> Grid:
    """Return a grid of the leaves of all `grids`, with their signs combined."""
    coords = unique_coords(*(grid.coords for grid in grids))
    return make_grid(coords, signs_at(coords, *grids, operation=operation))


def make_grid(coords: wp.array, masks: wp.array) -> Grid:
    """Return the grid of the leaves at sorted, distinct `coords`, whose signs are `masks`."""
    count = len(coords)
    device = coords.device
    grid = Grid()
    grid.count = count
    grid.coords = prefetch(coords)  # The host asks for their bounds.
    grid.masks = masks
    grid.keys = empty(count, wp.int64, device)
    grid.guesses = full(4 << count.bit_length(), 0, wp.int32, device)
    grid.neighbours = empty((count, 27), wp.int32, device)
    launch(_index_leaves_kernel, count, coords, grid.keys, grid.guesses, cost=3)
    launch(
        _find_neighbours_kernel, -(-count // _LEAVES_PER_SEARCH) * 9, grid, grid.neighbours, cost=8 * _LEAVES_PER_SEARCH
    )
    return grid


def with_masks(grid: Grid, masks: wp.array) -> Grid:
    """Return the same leaves with other signs, which must leave those of the missing leaves as they are."""
    changed = Grid()
    for name in Grid.vars:
        setattr(changed, name, masks if name == "masks" else getattr(grid, name))
    return changed
