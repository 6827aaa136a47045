"""Dilate and erode, by shifts and ORs of the leaves' masks. Erosion is the dilation of all that is not set."""

import warp as wp

from ..core.arrays import collect
from ..core.bits import ALL, FIRST_Z, NONE, next_y, next_z, previous_y, previous_z
from ..core.launch import OPTIONS, launch
from ..grid.grid import Grid, make_grid, new_masks, signs_at, unique_coords, with_masks

wp.set_module_options(OPTIONS)

MAX_STEPS = 7  # A change then reaches the closed boxes of a leaf's neighbours and no others.


@wp.func
def _toward(side: int, reach: int):
    """Return 8 bits for the samples along an axis within `reach` of the closed box of a leaf beside theirs.

    `side` is 0 for the leaf below, 1 for their own, and 2 for the leaf above.
    """
    return wp.where(side == 1, 255, wp.where(side == 0, (2 << reach) - 1, (255 << (8 - reach)) & 255))


@wp.kernel
def _reached_leaves_kernel(
    first: int, grid: Grid, flip: wp.uint64, reach: int, starts: wp.array[int], coords: wp.array[wp.vec3i]
):
    """A thread owns a leaf. For `collect`, it lists the missing neighbours that its cells will reach."""
    leaf = first + wp.tid()
    slot = int(starts[leaf])
    missing = grid.count + int(flip != NONE)
    if coords.shape[0] > 0 and slot == starts[leaf + 1]:
        return
    for i in range(int(3)):
        merged = wp.uint64(NONE)
        for x in range(8):
            merged = merged | wp.where((_toward(i, reach) >> x) & 1 != 0, grid.masks[leaf, x] ^ flip, NONE)
        for j in range(wp.where(merged != NONE, 3, 0)):
            rows = wp.where(
                j == 1, ALL, wp.where(j == 0, ALL >> wp.uint64(56 - 8 * reach), ALL << wp.uint64(64 - 8 * reach))
            )
            for k in range(3):
                is_near = (merged & rows & (FIRST_Z * wp.uint64(_toward(k, reach)))) != NONE
                if is_near and grid.neighbours[leaf, i * 9 + j * 3 + k] == missing:
                    if coords.shape[0] > 0:
                        coords[slot] = grid.coords[leaf] + wp.vec3i(i - 1, j - 1, k - 1)
                    slot += 1
    if coords.shape[0] == 0:
        starts[leaf] = slot


@wp.func
def _along_z(masks: wp.array2d[wp.uint64], flip: wp.uint64, column: wp.vec3i, x: int):
    """Return a slab of the middle one of three leaves along z, and the same slab dilated by one along z."""
    own = masks[column[1], x] ^ flip
    return own, own | next_z(own, masks[column[2], x] ^ flip) | previous_z(own, masks[column[0], x] ^ flip)


@wp.func
def _column(grid: Grid, leaf: int, start: int):
    """Return three neighbours along z, from entry `start` of a leaf's 27."""
    return wp.vec3i(grid.neighbours[leaf, start], grid.neighbours[leaf, start + 1], grid.neighbours[leaf, start + 2])


@wp.kernel
def _dilate_kernel(
    first: int,
    grid: Grid,
    connectivity: int,
    flip: wp.uint64,
    masks: wp.array2d[wp.uint64],
    grown: wp.array2d[wp.uint64],
):
    """A thread owns a leaf of `grown`. `flip` has all bits set to erode, and none to dilate."""
    leaf = first + wp.tid()
    behind, current = wp.uint64(NONE), wp.uint64(NONE)
    for side in range(3):
        low = _column(grid, leaf, side * 9)
        middle = _column(grid, leaf, side * 9 + 3)
        high = _column(grid, leaf, side * 9 + 6)
        for x in range(wp.max(side * 8 - 8, -1), wp.min(side * 8, 9)):
            own, line = _along_z(masks, flip, middle, x & 7)
            ahead, ahead_line = _along_z(masks, flip, high, x & 7)
            back, back_line = _along_z(masks, flip, low, x & 7)
            cross = line | next_y(own, ahead) | previous_y(own, back)
            square = line | next_y(line, ahead_line) | previous_y(line, back_line)
            beside = wp.where(connectivity == 6, own, wp.where(connectivity == 18, cross, square))
            if x > 0:
                grown[leaf, x - 1] = (current | beside) ^ flip
            current = behind | wp.where(connectivity == 6, cross, square)
            behind = beside


def dilate_or_erode(grid: Grid, connectivity: int, steps: int, is_eroding: bool) -> Grid:
    """Return the grid after `steps`, at most `MAX_STEPS`, with `connectivity` 6, 18 or 26.

    The result may store leaves that it does not need.
    """
    flip = ALL if is_eroding else NONE
    device = grid.masks.device
    (added,) = collect(
        _reached_leaves_kernel, grid.count, grid, flip, steps, dtypes=(wp.vec3i,), device=device, cost=60
    )
    if len(added):
        coords = unique_coords(grid.coords, added)
        wider = make_grid(coords, signs_at(coords, grid))
    else:
        wider = with_masks(grid, wp.clone(grid.masks))
    spare = new_masks(wider.count, device)
    for _ in range(steps):
        launch(_dilate_kernel, wider.count, wider, connectivity, flip, wider.masks, spare, cost=100)
        wider.masks, spare = spare, wider.masks
    return wider
