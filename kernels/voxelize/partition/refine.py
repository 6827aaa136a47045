"""Carry a coarse partition into solid and air down to the voxels, by diffusion on levels of half the spacing each.

A *lean* is negative toward solid, positive toward air, and zero where nothing is known yet. Leans spread only along
edges that no triangle crosses. So the sign changes exactly at the faces, and smoothly across the gaps between them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import warp as wp

from ...core.arrays import collect, empty, read_back, reinterpreted, upload
from ...core.bits import ALL, FIRST_Z, NONE, ONE, bit_of, lowest_bit, next_y, next_z, previous_y, previous_z, unsigned
from ...core.launch import OPTIONS, launch
from ...core.minmax import larger, smaller
from ...grid.band import Row, Slab, new_values, shift_values, total, value_near
from ...grid.cell_masks import slab_corners
from ...grid.crossings import Crossings, edge_slot, find_crossings, starts_inside_at
from ...grid.grid import (
    Grid,
    find,
    leaf_coords_of,
    make_grid,
    neighbour,
    new_masks,
    unique_coords,
    with_masks,
)
from ...mesh.clipping import clip_triangles
from ...mesh.vertices import Vertices, fixed_triangles
from ...spatial.bins import Bins, bin_triangles
from ...spatial.fixed_point import Triangles, bounds, make_triangles
from ..scan_convert import place_on_triangles
from .barriers import ON_TRIANGLE, Barriers, mark_barriers, spread_over
from .links import strides_of

wp.set_module_options(OPTIONS | {"max_unroll": 8})

_Links = wp.types.vector(6, wp.uint64)  # A mask for each of a sample's links: up and down each axis.
_HalfLinks = wp.types.vector(6, wp.int32)
_PaddedSlab = wp.types.vector(80, wp.float32)
_HINT = 1e-6  # The lean beside a face, which counts only where nothing else reaches.
_MISSING = 1e-3  # That of a missing leaf: enough to overrule a hint, and too little to bend the surface.
_CLEARANCE = 0.03  # In spacings of the partition, and more than its distances to faces may be off.
_FIRST_SWEEPS = 6  # At the coarsest level. These also round off the steps of the coarse lattice.
_REGION_MARGIN = 2  # Leaves around a region, at each level: more than the sweeps carry an error from the cut.
_SWEEPS = 4  # Three interpolate, and the rest reach into corners.


@dataclass(frozen=True)
class Filling:
    """Solid that lies between open `faces`, as partitioned on a dense lattice. Lengths are in voxels."""

    faces: np.ndarray
    origin: np.ndarray
    spacing: float
    is_solid: np.ndarray  # [x, y, z]
    nearest: np.ndarray  # As in `Hits`.

    @property
    def box(self) -> np.ndarray:
        return self.origin + np.outer((0, 1), self.is_solid.shape) * self.spacing


@wp.struct
class _Partition:
    shape: wp.vec3i
    scale: float  # With `shift`, from a level's samples to the partition's nodes.
    shift: wp.vec3
    is_solid: wp.array[bool]
    nearest: wp.array[float]
    uniform: wp.array[wp.int8]  # For each cell whose corners agree and see no face, their lean. Else zero.


@wp.struct
class _Cell:
    """A cell of the partition, with a lane for each corner."""

    leans: Row
    x: Row  # With y and z, the reciprocal of how far the corner sees along its link in the cell.
    y: Row
    z: Row
    is_clear: bool  # Whether no link meets a face.


@wp.func
def _cell_at(partition: _Partition, lowest: int):
    strides = strides_of(partition.shape)
    leans, x, y, z = Row(), Row(), Row(), Row()
    for corner in range(8):
        node = unsigned(lowest + wp.dot(wp.vec3i(corner >> 2, (corner >> 1) & 1, corner & 1), strides))
        leans[corner] = 1.0 - 2.0 * float(partition.is_solid[node])
        x[corner] = partition.nearest[unsigned(node * 6 + (corner >> 2))]
        y[corner] = partition.nearest[unsigned(node * 6 + 2 + ((corner >> 1) & 1))]
        z[corner] = partition.nearest[unsigned(node * 6 + 4 + (corner & 1))]
    is_clear = total(x + y + z) == 0.0
    for corner in range(8):
        x[corner] = 1.0 / larger(smaller(2.0 - _CLEARANCE - x[corner], 1.0), 1e-3)
        y[corner] = 1.0 / larger(smaller(2.0 - _CLEARANCE - y[corner], 1.0), 1e-3)
        z[corner] = 1.0 / larger(smaller(2.0 - _CLEARANCE - z[corner], 1.0), 1e-3)
    return _Cell(leans, x, y, z, is_clear)  # type: ignore[call-arg]


@wp.func
def _lean_in(cell: _Cell, p: wp.vec3):
    """Return the lean at a point of a cell, from its corners, less those that a face may hide from it."""
    weights = Row()
    for corner in range(8):
        x, y, z = (
            wp.abs(p[0] - float(corner >> 2)),
            wp.abs(p[1] - float((corner >> 1) & 1)),
            wp.abs(p[2] - float(corner & 1)),
        )
        # Under 1 within the tetrahedron that the corner's three links span.
        reach = x * cell.x[corner] + y * cell.y[corner] + z * cell.z[corner]
        weights[corner] = wp.where(cell.is_clear, (1.0 - x) * (1.0 - y) * (1.0 - z), larger(1.0 - reach, 0.0))
    return total(wp.cw_mul(weights, cell.leans)) / larger(total(weights), 1e-9)


@wp.kernel
def _sample_partition_kernel(first: int, partition: _Partition, coords: wp.array[wp.vec3i], leans: wp.array2d[Row]):
    """A thread owns a row."""
    item = first + wp.tid()
    start = (coords[item >> 6] - coords[0]) * 8 + wp.vec3i((item >> 3) & 7, item & 7, 0)
    p = wp.vec3(start) * partition.scale + partition.shift
    x, y = int(wp.floor(p[0])), int(wp.floor(p[1]))
    shape = wp.vec3i(partition.shape)
    row, cell, loaded = Row(1.0), _Cell(), int(-1)
    lane = wp.where(x >= 0 and y >= 0 and x + 1 < shape[0] and y + 1 < shape[1], 0, 8)
    while lane < 8:
        depth = float(start[2] + lane) * partition.scale + partition.shift[2]
        z = int(wp.floor(depth))
        if z >= 0 and z + 1 < shape[2]:
            lowest = unsigned((x * shape[1] + y) * shape[2] + z)
            lean = float(partition.uniform[lowest])
            if lean == 0.0:
                if lowest != loaded:
                    cell = _cell_at(partition, lowest)
                    loaded = lowest
                lean = _lean_in(cell, wp.vec3(p[0] - float(x), p[1] - float(y), depth - float(z)))
            row[lane & 7] = lean
        lane += 1
    leans[item >> 6, item & 63] = row


@wp.kernel
def _list_children_kernel(first: int, grid: Grid, starts: wp.array[int], coords: wp.array[wp.vec3i]):
    """A thread owns a leaf, and lists the eighths of it in which the sign changes."""
    leaf = first + wp.tid()
    slot = int(starts[leaf])
    x = int(0)
    mixed = wp.uint64(NONE)
    while x < 8:
        _corners, in_slab = slab_corners(grid, leaf, x)
        mixed = mixed | in_slab
        if x & 3 == 3:
            for quarter in range(4):
                if mixed & (wp.uint64(0x0F0F0F0F) << wp.uint64((quarter >> 1) * 32 + (quarter & 1) * 4)) != NONE:
                    if coords.shape[0] > 0:
                        coords[slot] = grid.coords[leaf] * 2 + wp.vec3i(x >> 2, quarter >> 1, quarter & 1)
                    slot += 1
            mixed = NONE
        x += 1
    if coords.shape[0] == 0:
        starts[leaf] = slot


@wp.kernel
def _inherit_kernel(
    first: int,
    parent: Grid,
    old: wp.array2d[Row],
    floor: int,
    coords: wp.array[wp.vec3i],
    masks: wp.array2d[wp.uint64],
    leans: wp.array2d[Row],
):
    """A thread owns a leaf. It gets the leans of the samples that the levels share, and the sign of its first.

    That sign is also the one of the missing leaves below, which under the `floor` are outside.
    """
    leaf = first + wp.tid()
    source = find(parent, leaf_coords_of(coords[leaf] * 4))
    x, y, z = (coords[leaf][0] & 1) * 4, (coords[leaf][1] & 1) * 4, (coords[leaf][2] & 1) * 4
    masks[leaf, 0] = wp.uint64(bit_of(parent.masks[source, x], y * 8 + z) * int(coords[leaf][2] > floor))
    for row in range(64):
        own = Row()
        if row & 9 == 0:
            known = old[source, (x + (row >> 4)) * 8 + y + ((row >> 1) & 3)]
            for step in range(4):
                own[2 * step] = known[z + step]
        leans[leaf, row] = own


@wp.func
def _edges_up(grid: Grid, barriers: wp.array2d[Barriers], leaf: int, x: int, y: int, z: int):
    """Return the barriers of the slab that holds sample (x, y, z), counted from `leaf`'s first."""
    return barriers[neighbour(grid, leaf, x, y, z), x & 7]


@wp.kernel
def _open_links_kernel(
    first: int, grid: Grid, barriers: wp.array2d[Barriers], open_links: wp.array2d[_Links], leans: wp.array2d[Row]
):
    """A thread owns a slab. It finds the open links, and gives the samples beside faces their hints."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    own = barriers[leaf, x]
    below_x = _edges_up(grid, barriers, leaf, x - 1, 0, 0)
    below_y = _edges_up(grid, barriers, leaf, x, -1, 0)
    below_z = _edges_up(grid, barriers, leaf, x, 0, -1)
    on = own[ON_TRIANGLE]
    beside = _Links(
        _edges_up(grid, barriers, leaf, x + 1, 0, 0)[ON_TRIANGLE],
        below_x[ON_TRIANGLE],
        next_y(on, _edges_up(grid, barriers, leaf, x, 8, 0)[ON_TRIANGLE]),
        previous_y(on, below_y[ON_TRIANGLE]),
        next_z(on, _edges_up(grid, barriers, leaf, x, 0, 8)[ON_TRIANGLE]),
        previous_z(on, below_z[ON_TRIANGLE]),
    )
    backs = _Links(own[0], below_x[1], own[2], previous_y(own[3], below_y[3]), own[4], previous_z(own[5], below_z[5]))
    fronts = _Links(own[1], below_x[0], own[3], previous_y(own[2], below_y[2]), own[5], previous_z(own[4], below_z[4]))
    behind, touching = wp.uint64(on), wp.uint64(on)
    is_open = _Links()
    for direction in range(6):
        is_open[direction] = ~(backs[direction] | fronts[direction] | beside[direction] | on)
        behind = behind | (backs[direction] & ~fronts[direction])
        touching = touching | backs[direction] | fronts[direction]
    open_links[leaf, x] = is_open
    while touching != NONE:
        place = lowest_bit(touching) & 63
        touching = touching & (touching - ONE)
        row = x * 8 + (place >> 3)
        if leans[leaf, row][place & 7] == 0.0 or bit_of(on, place) != 0:
            leans[leaf, row][place & 7] = wp.where(bit_of(behind, place) != 0, -2.0 * _HINT, _HINT)


@wp.func
def _passed(lean: float, links: int, lane: int):
    """Return a lean if the lane's link is open, and else zero."""
    return wp.where((links & (1 << lane)) != 0, lean, 0.0)


@wp.func
def _padded(before: Row, slab: Slab, after: Row):
    """Return a slab between two more rows."""
    padded = _PaddedSlab()
    for z in range(8):
        padded[z] = before[z]
        padded[72 + z] = after[z]
    for place in range(64):
        padded[8 + place] = slab[place]
    return padded


@wp.kernel
def _spread_kernel(
    first: int,
    grid: Grid,
    open_links: wp.array2d[_Links],
    rows: wp.array2d[Row],
    old: wp.array2d[Slab],
    leans: wp.array2d[Slab],
):
    """A thread owns a slab. Each sample takes the mean of the known leans at it and along its open links.

    `rows` and `old` are the same memory.
    """
    slab = unsigned(first + wp.tid())
    leaf, x = slab >> 3, slab & 7
    y_up, y_down = neighbour(grid, leaf, 0, 8, 0), neighbour(grid, leaf, 0, -1, 0)
    own = _padded(rows[y_down, x * 8 + 7], old[leaf, x], rows[y_up, x * 8])
    ahead = Slab(old[neighbour(grid, leaf, x + 1, 0, 0), (x + 1) & 7])
    behind = Slab(old[neighbour(grid, leaf, x - 1, 0, 0), (x - 1) & 7])
    above = _padded(Row(), old[neighbour(grid, leaf, 0, 0, 8), x], Row())
    below = _padded(Row(), old[neighbour(grid, leaf, 0, 0, -1), x], Row())
    means = Slab()
    for half in range(2):
        links = _HalfLinks()
        for direction in range(6):
            links[direction] = int(open_links[leaf, x][direction] >> wp.uint64(half * 32))
        for lane in range(32):
            place = half * 32 + lane
            a, b = _passed(ahead[place], links[0], lane), _passed(behind[place], links[1], lane)
            c, d = _passed(own[place + 16], links[2], lane), _passed(own[place], links[3], lane)
            e = _passed(wp.where(lane & 7 == 7, above[place + 1], own[place + 9]), links[4], lane)
            f = _passed(wp.where(lane & 7 == 0, below[place + 15], own[place + 7]), links[5], lane)
            known = int(a != 0.0) + int(b != 0.0) + int(c != 0.0) + int(d != 0.0) + int(e != 0.0) + int(f != 0.0)
            known += int(own[place + 8] != 0.0)
            means[place] = (own[place + 8] + (a + b) + (c + d) + (e + f)) / float(wp.max(known, 1))
    leans[leaf, x] = means


@wp.kernel
def _hold_borders_kernel(first: int, grid: Grid, masks: wp.array2d[wp.uint64]):
    """A thread owns a slab, and keeps the promise of a `Grid`: no sign changes in a missing leaf's closed box."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    for step in range(1, wp.where(x == 0, 8, 4)):
        lower = neighbour(grid, leaf, -(step >> 2), -((step >> 1) & 1), -(step & 1))
        if lower >= grid.count:
            shared = wp.where(step & 2 != 0, wp.uint64(255), ALL) & wp.where(step & 1 != 0, FIRST_Z, ALL)
            masks[leaf, x] = (masks[leaf, x] & ~shared) | (grid.masks[lower, 0] & shared)


@wp.kernel
def _span_gaps_kernel(
    first: int, grid: Grid, open_links: wp.array2d[_Links], leans: wp.array2d[Row], crossings: Crossings
):
    """A thread owns a slab, and places the crossings that lie on no triangle where the lean is zero."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    for axis in range(3):
        edges = crossings.edges[edge_slot(leaf, x, axis)]
        index = crossings.starts[edge_slot(leaf, x, axis)]
        while edges != NONE:
            place = lowest_bit(edges)
            edges = edges & (edges - ONE)
            if bit_of(open_links[leaf, x][2 * axis], place) != 0:
                y, z = place >> 3, place & 7
                low = leans[leaf, x * 8 + y][z]
                high = value_near(grid, leans, leaf, x + int(axis == 0), y + int(axis == 1), z + int(axis == 2))
                along = wp.where(low * high < 0.0, low / (low - high), 0.5)
                crossings.fractions[index] = wp.where(starts_inside_at(grid, leaf, x, place), along, 1.0 - along)
            index += 1


def _uniform_cells(filling: Filling) -> np.ndarray:
    """Return `_Partition.uniform`, as [x, y, z]."""
    sums = np.where(filling.is_solid, np.int8(-1), np.int8(1))
    sums.ravel()[np.flatnonzero(filling.nearest > 0) // 6] = 0
    for axis in range(3):
        sums = sums + np.roll(sums, -1, axis)
    return np.sign(sums) * (abs(sums) == 8)


def _first_level(filling: Filling, step: int, device: wp.Device) -> tuple[Grid, wp.array]:
    """Return all the leaves of the partition's box, with a sample every `step` voxels, and their leans."""
    shape = filling.is_solid.shape
    low, high = (filling.box / step + [[-3], [2]]).astype(int) // 8
    coords = upload(np.indices(high - low + 1).reshape(3, -1).T + low, wp.vec3i, device)
    partition = _Partition()
    partition.shape = wp.vec3i(*shape)
    partition.scale = step / filling.spacing
    partition.shift = wp.vec3(*(low * 8 * step - filling.origin) / filling.spacing)
    partition.is_solid = upload(filling.is_solid.ravel(), wp.bool, device)
    partition.nearest = upload(filling.nearest, wp.float32, device)
    partition.uniform = upload(_uniform_cells(filling).ravel(), wp.int8, device)
    leans = new_values(len(coords), _MISSING, device)
    launch(_sample_partition_kernel, len(coords) * 64, partition, coords, leans, cost=80)
    return make_grid(coords, new_masks(len(coords), device)), leans


def _next_level(parent: Grid, old: wp.array, bins: Bins, box: np.ndarray | None) -> tuple[Grid, wp.array]:
    """Return the leaves, at half the spacing, that hold a triangle or a change of sign.

    With a `box` of leaves, only those in it, and all along its sides, where the solid then ends.
    """
    device = old.device
    (children,) = collect(_list_children_kernel, parent.count, parent, dtypes=(wp.vec3i,), device=device, cost=100)
    if box is not None:
        listed = read_back(children)
        within = listed[((box[0] <= listed) & (listed <= box[1])).all(axis=1)]
        children = upload(np.concatenate([within, *_sides_of(box)]), wp.vec3i, device)
    coords = unique_coords(children, bins.coords)
    masks = new_masks(len(coords), device)
    leans = new_values(len(coords), _MISSING, device)
    floor = np.iinfo(np.int32).min if box is None else int(box[0, 2])
    launch(_inherit_kernel, len(coords), parent, old, floor, coords, masks, leans, cost=200)
    return make_grid(coords, masks), leans


def _sides_of(box: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the leaves on each side of a box."""
    for end, axis in np.ndindex(2, 3):
        side = box.copy()
        side[:, axis] = box[end, axis]
        yield np.indices(side[1] - side[0] + 1).reshape(3, -1).T + side[0]


def _settle(grid: Grid, leans: wp.array, triangles: Triangles, bins: Bins, sweeps: int) -> tuple[Grid, wp.array]:
    """Spread `leans` in place, an even number of times. Return the grid with their signs, and its open links."""
    slabs = grid.count * 8
    open_links = empty((grid.count, 8), _Links, leans.device)
    spare = new_values(grid.count, _MISSING, leans.device)
    launch(_open_links_kernel, slabs, grid, mark_barriers(triangles, bins), open_links, leans, cost=60)
    old, new = ((each, reinterpreted(each, Slab)) for each in (leans, spare))
    for _ in range(sweeps):
        launch(_spread_kernel, slabs, grid, open_links, *old, new[1], cost=60)
        old, new = new, old
    masks = shift_values(leans, 1.0)
    launch(_hold_borders_kernel, slabs, grid, masks)
    return with_masks(grid, masks), open_links


def filling_crossings(
    filling: Filling, positions: np.ndarray, device: wp.Device, region: np.ndarray | None
) -> Crossings:
    """Return the surface of a filling on the lattice of voxels. With a `region`, it ends a few leaves beyond that."""
    top = max(math.floor(math.log2(filling.spacing)), 0)
    grid, leans = _first_level(filling, 2**top, device)
    faces = filling.faces
    box = None
    if region is None:  # Once for all levels.
        vertices, uploaded = Vertices.of(positions, device), upload(faces, wp.vec3i, device)
        extent = np.array(bounds(positions))
    for level in range(top, -1, -1):
        if region is None:
            triangles = fixed_triangles(vertices.coarsened(np.zeros(3), 2**level), uploaded, extent / 2**level)
        else:
            box = np.floor(region / (8 << level)).astype(int) + _REGION_MARGIN * np.array([[-1], [1]])
            box = box if level < top else np.array(bounds(read_back(grid.coords)))
            # Bins take triangles that only touch a leaf, so these keep a sample clear of the leaves outside.
            clipped = clip_triangles(positions / 2**level, faces, box * 8.0 + [[1], [7]])
            triangles = make_triangles(clipped.positions, clipped.faces, device)
            faces = faces[np.unique(clipped.parents)]  # Whole, or each level would cut the last one's pieces again.
        bins = bin_triangles(triangles)
        if level < top:
            grid, leans = _next_level(grid, leans, bins, box)
        bins = spread_over(bins, grid.coords)
        grid, open_links = _settle(grid, leans, triangles, bins, _FIRST_SWEEPS if level == top else _SWEEPS)
    crossings = find_crossings(grid)
    launch(_span_gaps_kernel, grid.count * 8, grid, open_links, leans, crossings, cost=30)
    place_on_triangles(crossings, triangles, bins)
    return crossings
