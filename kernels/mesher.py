"""From a `Surface` to closed, manifold quads: a quad per crossed edge, a vertex per patch of a cell.

A quad starts at the lowest of its four cells, so its first two sides run up an axis and its last two down.
Every mesh edge is run upward by exactly one quad, which numbers it: quad q owns edges 2q and 2q + 1.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import warp as wp

from .arrays import empty, read_back, scan, upload
from .bits import NONE, ONE, bit_of, lowest_bit
from .cell_table import (
    AXIS_SHIFT,
    CORNER_SHIFT,
    INSIDE_SHIFT,
    LAST_SHIFT,
    PATCHES_SHIFT,
    TWICE_SHIFT,
    build_table,
)
from .cells import Corners, case_at, slab_corners
from .grid import Grid, neighbour
from .launch import EXACT_OPTIONS, launch
from .surface import Crossings, Surface, crossing_index, edge_slot

wp.set_module_options(EXACT_OPTIONS)

_CHUNK = 64
_CELL_MARGIN = 1e-3
_TWO_ULPS = 2.0**-22


@dataclass(frozen=True)
class QuadArrays:
    """A quad mesh on a device, in the four arrays that Blender stores."""

    positions: wp.array
    corner_vertices: wp.array
    corner_edges: wp.array
    edge_vertices: wp.array


@wp.func
def _resolved_case(grid: Grid, table: wp.array2d[int], corners: Corners, leaf: int, x: int, place: int):
    case = int(0)
    for corner in range(8):
        case = case | (bit_of(corners[corner], place) << corner)
    face = ((table[case, 0] >> TWICE_SHIFT) & 7) - 1
    if face >= 0:
        other = wp.vec3i(x, place >> 3, place & 7)
        other[face >> 1] += (face & 1) * 2 - 1
        if ((table[case_at(grid, leaf, other), 0] >> TWICE_SHIFT) & 7) != 0:
            case += 256
    return case


@wp.kernel
def _count_vertices_kernel(first: int, grid: Grid, table: wp.array2d[int], uses: wp.array[int], counts: wp.array[int]):
    slab = first + wp.tid()
    leaf, x = slab >> 3, slab & 7
    corners, mixed = slab_corners(grid, leaf, x)
    count, used = int(0), int(0)
    while mixed != NONE:
        header = table[_resolved_case(grid, table, corners, leaf, x, lowest_bit(mixed)), 0]
        count += (header >> PATCHES_SHIFT) & 7
        used += header & 15
        mixed = mixed & (mixed - ONE)
    counts[slab] = count
    uses[slab] = used


@wp.func
def quad_normal(positions: wp.array[wp.vec3], corners: wp.array[int], quad: int):
    first_diagonal = positions[corners[quad * 4 + 2]] - positions[corners[quad * 4]]
    return wp.normalize(wp.cross(first_diagonal, positions[corners[quad * 4 + 3]] - positions[corners[quad * 4 + 1]]))


@wp.func
def inside_cell(cell: int, offset: float):
    """Keep a coordinate off the cell's walls, by enough that no two vertices merge in 32 bits."""
    margin = wp.abs(float(cell)) * _TWO_ULPS + _CELL_MARGIN
    margin = wp.where(margin < 0.5, margin, 0.5)
    return float(cell) + wp.where(offset < margin, margin, wp.where(offset > 1.0 - margin, 1.0 - margin, offset))


@wp.func
def _link(corner: int, previous: int, corner_edges: wp.array[int]):
    """Number the side that leaves `corner`. If it runs downward, the previous quad of the ring owns it."""
    corner_edges[corner] = wp.where(
        (corner & 2) == 0, (corner >> 2) * 2 + (corner & 1), ((previous - 1) >> 2) * 2 + ((previous - 1) & 1)
    )


@wp.kernel
def _build_vertices_kernel(
    first: int,
    grid: Grid,
    crossings: Crossings,
    table: wp.array2d[int],
    starts: wp.array[int],
    scale: float,
    positions: wp.array[wp.vec3],
    corner_vertices: wp.array[int],
    corner_edges: wp.array[int],
    anchors: wp.array[int],
):
    slab = first + wp.tid()
    vertex = starts[slab]
    if vertex == starts[slab + 1]:
        return
    leaf, x = slab >> 3, slab & 7
    origin = grid.cells[leaf] * 8
    corners, mixed = slab_corners(grid, leaf, x)
    while mixed != NONE:
        place = lowest_bit(mixed)
        mixed = mixed & (mixed - ONE)
        y, z = place >> 3, place & 7
        case = _resolved_case(grid, table, corners, leaf, x, place)
        total, count = wp.vec3(), float(0.0)
        opening, previous = int(0), int(0)
        for entry in range(1, (table[case, 0] & 15) + 1):
            record = table[case, entry]
            axis = (record >> AXIS_SHIFT) & 3
            dx, dy, dz = (record >> 2) & 1, (record >> 1) & 1, record & 1
            slot = edge_slot(neighbour(grid, leaf, x + dx, y + dy, z + dz), (x + dx) & 7, axis)
            quad = crossing_index(crossings, slot, ((y + dy) & 7) * 8 + ((z + dz) & 7))
            share = crossings.shares[quad]
            along = wp.where(((record >> INSIDE_SHIFT) & 1) != 0, share, 1.0 - share)
            total += wp.vec3(
                wp.where(axis == 0, along, float(dx)),
                wp.where(axis == 1, along, float(dy)),
                wp.where(axis == 2, along, float(dz)),
            )
            corner = quad * 4 + ((record >> CORNER_SHIFT) & 3)
            corner_vertices[corner] = vertex
            _link(corner, previous, corner_edges)
            opening = wp.where(count == 0.0, corner, opening)
            previous = corner
            count += 1.0
            if (record >> LAST_SHIFT) != 0:
                _link(opening, previous, corner_edges)
                mean = total * (1.0 / count)
                positions[vertex] = scale * wp.vec3(
                    inside_cell(origin[0] + x, mean[0]),
                    inside_cell(origin[1] + y, mean[1]),
                    inside_cell(origin[2] + z, mean[2]),
                )
                anchors[vertex] = opening
                vertex += 1
                total, count = wp.vec3(), float(0.0)


@wp.kernel
def _list_edges_kernel(first: int, corner_vertices: wp.array[int], edge_vertices: wp.array[wp.vec2i]):
    quad = first + wp.tid()
    middle = corner_vertices[quad * 4 + 1]
    edge_vertices[quad * 2] = wp.vec2i(corner_vertices[quad * 4], middle)
    edge_vertices[quad * 2 + 1] = wp.vec2i(middle, corner_vertices[quad * 4 + 2])


@wp.kernel
def _sum_quads_kernel(
    first: int, positions: wp.array[wp.vec3], corner_vertices: wp.array[int], sums: wp.array[wp.vec2d]
):
    chunk = first + wp.tid()
    volume, area = wp.float64(0.0), wp.float64(0.0)
    for quad in range(chunk * _CHUNK, wp.min((chunk + 1) * _CHUNK, corner_vertices.shape[0] >> 2)):
        a, b = wp.vec3d(positions[corner_vertices[quad * 4]]), wp.vec3d(positions[corner_vertices[quad * 4 + 1]])
        c, d = wp.vec3d(positions[corner_vertices[quad * 4 + 2]]), wp.vec3d(positions[corner_vertices[quad * 4 + 3]])
        normal = wp.cross(c - a, d - b)
        volume += wp.dot(a, normal)
        area += wp.length(normal)
    sums[chunk] = wp.vec2d(volume / wp.float64(6.0), area / wp.float64(2.0))


@cache
def _cell_table(device: str, is_manifold: bool) -> wp.array:
    table = build_table()
    return upload(table if is_manifold else np.tile(table[:256], (2, 1)), wp.int32, device)


def _number_vertices(surface: Surface, is_manifold: bool = True) -> tuple[wp.array, wp.array, int]:
    grid, device = surface[0], surface[0].masks.device
    table, (uses, starts) = (
        _cell_table(str(device), is_manifold),
        (empty(grid.count * 8 + 1, wp.int32, device) for _ in range(2)),
    )
    launch(_count_vertices_kernel, grid.count * 8, grid, table, uses, starts, cost=40)
    if scan(uses) != 4 * len(surface[1].shares):  # Unset corners would crash Blender, and with it unsaved work.
        raise RuntimeError("A sign changes outside the stored leaves. This is a fault in Voxelsmith")
    return table, starts, scan(starts)


def euler_number(surface: Surface) -> int:
    """Give vertices less edges plus faces, without meshing. It is 2 for one shell without handles."""
    return _number_vertices(surface)[2] - len(surface[1].shares)


def build_vertices(surface: Surface, scale: float, is_manifold: bool = True) -> list[wp.array]:
    """Give positions, the vertex and edge at each corner, and a corner at each vertex. Quad n belongs to crossing n."""
    (grid, crossings), (table, starts, count) = surface, _number_vertices(surface, is_manifold)
    device, quads = grid.masks.device, len(crossings.shares)
    mesh = [empty(count, wp.vec3, device), *(empty(size, wp.int32, device) for size in (quads * 4, quads * 4, count))]
    launch(_build_vertices_kernel, grid.count * 8, grid, crossings, table, starts, scale, *mesh, cost=300)
    return mesh


def list_edges(corner_vertices: wp.array) -> wp.array:
    edge_vertices = empty(len(corner_vertices) // 2, wp.vec2i, corner_vertices.device)
    launch(_list_edges_kernel, len(corner_vertices) // 4, corner_vertices, edge_vertices, cost=3)
    return edge_vertices


def build_quads(surface: Surface, scale: float, is_manifold: bool = True) -> QuadArrays:
    """Mesh a surface, with positions at `scale` units per voxel. Unless manifold, no cell is ever cut the other way."""
    positions, corner_vertices, corner_edges = build_vertices(surface, scale, is_manifold)[:3]
    return QuadArrays(positions, corner_vertices, corner_edges, list_edges(corner_vertices))


def volume_and_area(quads: QuadArrays) -> tuple[float, float]:
    """Measure a mesh, with its quads split along their first diagonals."""
    sums = empty(-(-len(quads.corner_vertices) // (4 * _CHUNK)), wp.vec2d, quads.positions.device)
    launch(_sum_quads_kernel, len(sums), quads.positions, quads.corner_vertices, sums, cost=5 * _CHUNK)
    volume, area = read_back(sums).sum(axis=0)
    return float(volume), float(area)
