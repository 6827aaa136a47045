"""Fill the space in which thin walls and sheets lie so close together that their sheaths would fuse.

Wrapping costs time and memory for each unit of the source's area, of which a stack of a hundred shells has far more
than the one solid that it becomes. So that solid is found from distances to whole triangles, and only the pieces near
its surface are wrapped.

The faces are split by the side of a fixed plane that their normals point to, which puts the two faces of a wall in
different halves. Each half then has the spacing of the walls' middles. Sheaths fuse where that is under twice their
radius, which is where every point lies within that radius of both halves.
"""

import math
from dataclasses import dataclass

import warp as wp

from ...core.arrays import collect, empty, read_back
from ...core.bits import ALL, NONE, next_y, next_z, previous_y, previous_z
from ...core.launch import OPTIONS, launch
from ...distance.triangles import TriangleBins, index_triangles, measure_triangles
from ...grid.band import shift_values
from ...grid.cell_masks import uniform_cells
from ...grid.grid import Grid, make_grid, neighbour, new_masks, signs_at, with_masks
from ...spatial.fixed_point import UNIT, Triangles, face_points
from .pieces import SHEET, SOLID, kind_of
from .sheath import RADIUS

wp.set_module_options(OPTIONS | {"max_unroll": 1})

_SPLITTING_NORMAL = wp.constant(wp.vec3(0.36, 0.53, 0.77))  # Oblique, so that few faces are edge-on to it.


@dataclass(frozen=True)
class Fused:
    """The samples that fused sheaths cover, and the cells so deep among them that a piece there adds nothing."""

    solid: Grid
    buried: Grid


@wp.kernel
def _list_half_kernel(
    first: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    caps: wp.vec2i,
    side: float,
    starts: wp.array[int],
    half: wp.array[wp.vec3i],
):
    """A thread owns a face, and lists it if it points to `side`. A sheet is its own middle, and so in both halves."""
    face = first + wp.tid()
    a, b, c = face_points(points, faces, face)
    points_there = wp.dot(wp.cross(wp.vec3(b - a), wp.vec3(c - a)), _SPLITTING_NORMAL) * side > 0.0
    if kind_of(caps, face) == SHEET or (kind_of(caps, face) == SOLID and points_there):
        if half.shape[0] == 0:
            starts[face] = 1
        else:
            half[starts[face]] = faces[face]


@wp.kernel
def _stagger_kernel(first: int, points: wp.array[wp.vec3i], staggered: wp.array[wp.vec3i]):
    """A thread owns a vertex, and moves it so that the samples stand for the centres of the cells."""
    vertex = first + wp.tid()
    staggered[vertex] = points[vertex] - wp.vec3i(UNIT // 2)


@wp.func
def _dilated_row(grid: Grid, masks: wp.array2d[wp.uint64], flip: wp.uint64, leaf: int, x: int, y: int):
    """Return the slab that holds sample (x, y, 0), with `flip` applied and then dilated along z."""
    own = masks[neighbour(grid, leaf, x, y, 0), x & 7] ^ flip
    below = masks[neighbour(grid, leaf, x, y, -1), x & 7] ^ flip
    above = masks[neighbour(grid, leaf, x, y, 8), x & 7] ^ flip
    return own | previous_z(own, below) | next_z(own, above)


@wp.kernel
def _dilate_kernel(first: int, grid: Grid, masks: wp.array2d[wp.uint64], flip: wp.uint64, out: wp.array2d[wp.uint64]):
    """A thread owns a slab. It dilates by a box of 3 x 3 x 3 samples, or erodes if `flip` is all ones."""
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    grown = wp.uint64(NONE)
    for layer in range(x - 1, x + 2):
        own = _dilated_row(grid, masks, flip, leaf, layer, 0)
        before = _dilated_row(grid, masks, flip, leaf, layer, -1)
        after = _dilated_row(grid, masks, flip, leaf, layer, 8)
        grown = grown | own | previous_y(own, before) | next_y(own, after)
    out[leaf, x] = grown ^ flip


@wp.kernel
def _intersect_kernel(first: int, other: wp.array2d[wp.uint64], flip: wp.uint64, masks: wp.array2d[wp.uint64]):
    """A thread owns a slab, and keeps the samples that `other` has, or that it lacks if `flip` is all ones."""
    slab = first + wp.tid()
    masks[slab >> 3, slab & 7] = masks[slab >> 3, slab & 7] & (other[slab >> 3, slab & 7] ^ flip)


def _dilated(leaves: Grid, masks: wp.array, flip: wp.uint64 = NONE) -> wp.array:
    result = new_masks(leaves.count, masks.device)
    launch(_dilate_kernel, leaves.count * 8, leaves, masks, flip, result, cost=40)
    return result


def _eroded(leaves: Grid, masks: wp.array) -> wp.array:
    return _dilated(leaves, masks, ALL)


def _around_boxes(leaves: Grid, masks: wp.array) -> wp.array:
    """Return the samples in, or next to, a box of 3 x 3 x 3 that `masks` fills."""
    return _dilated(leaves, _dilated(leaves, _eroded(leaves, masks)))


def _intersected(masks: wp.array, other: wp.array, flip: wp.uint64 = NONE) -> wp.array:
    """Intersect `masks`, in place, and return them."""
    launch(_intersect_kernel, (len(masks) - 2) * 8, other, flip, masks, cost=2)
    return masks


def _half_of(triangles: Triangles, caps: tuple[int, int], side: float) -> Triangles:
    count = len(triangles.faces)
    device = triangles.faces.device
    given = triangles.points, triangles.faces, wp.vec2i(*caps), side
    (faces,) = collect(_list_half_kernel, count, *given, dtypes=(wp.vec3i,), device=device, cost=5)
    return triangles.with_faces(faces)


def _staggered(triangles: Triangles) -> Triangles:
    points = empty(len(triangles.points), wp.vec3i, triangles.points.device)
    launch(_stagger_kernel, len(points), triangles.points, points, cost=2)
    return Triangles(points, triangles.faces, triangles.low - 0.5, triangles.high - 0.5)


def _within_radius(leaves: Grid, bins: TriangleBins) -> wp.array:
    """Return masks of the samples of `leaves` that lie within a sheath's radius of some triangle."""
    return shift_values(measure_triangles(bins, leaves.coords, leaves.masks, RADIUS), RADIUS, RADIUS - 1e-3)


def find_fused(triangles: Triangles, caps: tuple[int, int], grid: Grid) -> Fused | None:
    """Return where the sheaths of `triangles` would fuse, or None if nowhere. `grid` has their own signs."""
    front, back = _half_of(triangles, caps, 1.0), _half_of(triangles, caps, -1.0)
    bins = index_triangles(front, RADIUS + math.sqrt(3))  # Every cell with an inside corner must be stored.
    leaves = make_grid(bins.coords, new_masks(len(bins.coords), grid.masks.device))
    solid = _intersected(_within_radius(leaves, bins), _within_radius(leaves, index_triangles(back, RADIUS)))
    # The samples alone could all miss the gaps between walls that are two voxels apart and parallel to the lattice.
    seeds = _intersected(_within_radius(leaves, index_triangles(_staggered(front), RADIUS)), solid)
    _intersected(solid, _around_boxes(leaves, seeds))
    _intersected(solid, _around_boxes(leaves, signs_at(leaves.coords, grid)), ALL)  # A thick solid gets no sheath.
    buried = uniform_cells(with_masks(leaves, _eroded(leaves, solid)))[0]
    if not read_back(buried)[:-2].any():
        return None
    return Fused(make_grid(leaves.coords, solid), make_grid(leaves.coords, buried))
