"""Remove the crumbs and bubbles that sampling breaks off sharp tips and narrow creases.

A speck is a set of samples of one sign, joined along edges, that fits in 3 x 3 x 3 and fills no cell.
"""

import warp as wp

from ..core.arrays import full, read_back
from ..core.bits import ALL, FIRST_Z, NONE, ONE, bit, lowest_bit, next_y, next_z, previous_y, previous_z
from ..core.launch import OPTIONS, launch
from ..grid.cell_masks import corners_of_cells, uniform_cells
from ..grid.grid import Grid, slab_near, with_masks
from ..spatial.boxes import overlaps_box_set

wp.set_module_options(OPTIONS)

_Window = wp.types.vector(7, wp.uint64)  # Slabs of the samples up to three from a middle one.
_MIDDLE = 3 * 8 + 3  # That sample's bit.
_WITHIN_TWO = wp.constant(wp.uint64(0x00003E3E3E3E3E00))  # The bits of the samples up to two from it.


@wp.func
def _shifted_z(grid: Grid, leaf: int, x: int, y: int, z: int):
    """Return the signs of 8 x 8 samples from z on, in the leaf that holds (x, y)."""
    kept = FIRST_Z * wp.uint64(255 >> (z & 7))
    low, high = slab_near(grid, leaf, x, y, z), slab_near(grid, leaf, x, y, z + 7)
    return ((low >> wp.uint64(z & 7)) & kept) | ((high << wp.uint64(8 - (z & 7))) & ~kept)


@wp.func
def _shifted_slab(grid: Grid, leaf: int, x: int, y: int, z: int):
    """Return the signs of 8 x 8 samples from (x, y, z) on."""
    shift = wp.uint64((y & 7) * 8)
    return (_shifted_z(grid, leaf, x, y, z) >> shift) | (
        (_shifted_z(grid, leaf, x, y + 7, z) << ONE) << (wp.uint64(63) - shift)
    )


@wp.func
def _is_speck(window: _Window):
    """Flood-fill from the middle of a window, and return whether what that reaches is a speck."""
    reached = _Window()
    reached[3] = bit(_MIDDLE)
    grew = bool(True)
    projected = NONE
    while grew:
        grew = False
        for x in range(1, 6):
            own = reached[x]
            spread = own | next_y(own, NONE) | previous_y(own, NONE) | next_z(own, NONE) | previous_z(own, NONE)
            reached[x] = (spread | reached[x - 1] | reached[x + 1]) & window[x]
            grew = grew or reached[x] != own
            projected = projected | reached[x]
        if ((projected & ~_WITHIN_TWO) | (reached[1] & window[0]) | (reached[5] & window[6])) != NONE:
            return False
    # Each sample of a set must reach the same verdict, so the limit is on its size and not on the window.
    rows, layers = int(0), int(0)
    filled = NONE
    for i in range(1, 6):
        row = int((projected >> wp.uint64(i * 8)) & wp.uint64(255))
        rows += int(row != 0)
        layers = layers | row
        both = reached[i] & reached[i + 1]
        both = both & next_y(both, NONE)
        filled = filled | (both & next_z(both, NONE))
    is_wide = (reached[1] != NONE and reached[4] != NONE) or (reached[2] != NONE and reached[5] != NONE)
    return not is_wide and rows <= 3 and wp.bit_count(layers) <= 3 and filled == NONE


@wp.kernel
def _flip_specks_kernel(
    first: int,
    grid: Grid,
    flip: wp.uint64,
    uniform_masks: wp.array2d[wp.uint64],
    spared: wp.uint64,
    found: wp.array[int],
    masks: wp.array2d[wp.uint64],
):
    """A thread owns a slab. It removes crumbs, or bubbles if `flip` is all ones."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    candidates = (grid.masks[leaf, x] ^ flip) & ~corners_of_cells(grid, uniform_masks, leaf, x)
    while candidates != NONE:
        place = lowest_bit(candidates)
        candidates = candidates & (candidates - ONE)
        window = _Window()
        offset = int(0)
        while offset < 7:
            window[offset] = _shifted_slab(grid, leaf, x + offset - 3, (place >> 3) - 3, (place & 7) - 3) ^ flip
            offset += 1
        sample = wp.vec3(grid.coords[leaf] * 8 + wp.vec3i(x, place >> 3, place & 7))
        if _is_speck(window) and (spared == NONE or not overlaps_box_set(spared, sample, sample)):
            masks[leaf, x] = masks[leaf, x] ^ bit(place)
            found[0] = 1


def remove_specks(
    grid: Grid,
    *,
    crumbs: bool = True,
    bubbles: bool = True,
    spared: wp.Bvh | None = None,
    uniform: tuple[wp.array, wp.array] | None = None,
) -> Grid:
    """Return `grid` without crumbs and bubbles, or `grid` itself if it has none. Those in the box set `spared` stay.

    `uniform` is its `uniform_cells`, if they are at hand.
    """
    cleaned, found = flipped_specks(grid, crumbs=crumbs, bubbles=bubbles, spared=spared, uniform=uniform)
    return cleaned if read_back(found)[0] else grid


def flipped_specks(
    grid: Grid,
    *,
    crumbs: bool = True,
    bubbles: bool = True,
    spared: wp.Bvh | None = None,
    uniform: tuple[wp.array, wp.array] | None = None,
) -> tuple[Grid, wp.array]:
    """Do what `remove_specks` does without a read-back. Return a new grid, and a flag for whether it differs."""
    masks = wp.clone(grid.masks)
    found = full(1, 0, wp.int32, grid.masks.device)
    for wanted, flip, uniform_masks in zip((crumbs, bubbles), (NONE, ALL), uniform or uniform_cells(grid), strict=True):
        if wanted:
            launch(
                _flip_specks_kernel,
                grid.count * 8,
                grid,
                flip,
                uniform_masks,
                spared.id if spared else 0,
                found,
                masks,
                cost=15,
            )
    return with_masks(grid, masks), found
