"""From `Crossings` to closed, manifold quads: a quad per crossed edge, and a vertex per patch of a cell.

This is the topology of Nielson's Dual Marching Cubes (2004), with each vertex at the mean of its patch's crossings. A
quad starts at the lowest of its four cells, so its first two half-edges run up an axis and its last two down. Every
mesh edge is run upward by exactly one quad, which numbers it: quad q owns edges 2q and 2q + 1.
"""

from dataclasses import dataclass
from functools import cache
from weakref import WeakKeyDictionary

import warp as wp

from ..core.arrays import empty, read_back, scan_all, scan_or_bound
from ..core.bits import NONE, ONE, bit_of, lowest_bit, unsigned
from ..core.launch import EXACT_OPTIONS, is_fine_grained, launch
from ..core.minmax import larger, smaller
from ..grid.cell_masks import Corners, case_at, slab_corners
from ..grid.crossings import Crossings, crossing_index, edge_slot
from ..grid.grid import Grid, neighbour
from .cell_table import Case, Record, build_table

wp.set_module_options(EXACT_OPTIONS)

_Slots = wp.types.vector(8, wp.int32)
_QUADS_PER_SUM = 64
_CELL_MARGIN = 1e-3  # In voxels: how far a vertex stays from its cell's faces, at least.
_TWO_ULPS = 2.0**-22  # Of a float32, relative to its size.
_numberings: WeakKeyDictionary[wp.array, tuple[wp.array, int]] = WeakKeyDictionary()  # By the crossed edges.


@dataclass(frozen=True)
class QuadArrays:
    """A quad mesh on a device, in the four arrays that Blender stores."""

    positions: wp.array  # [vertex]
    corner_vertices: wp.array  # [4 * quad + i]
    corner_edges: wp.array  # [4 * quad + i]: the edge that leaves the corner.
    edge_vertices: wp.array | None  # [edge], as pairs, if they were asked for.


@wp.func
def _resolved_case(grid: Grid, cases: wp.array[Case], corners: Corners, leaf: int, x: int, place: int):
    """Return a cell's row in the case table: its corners' signs, plus 256 if a face must be cut the other way."""
    case = int(0)
    for corner in range(8):
        case = case | (bit_of(corners[corner], place) << corner)
    face = cases[case].twice
    if face >= 0:
        other = wp.vec3i(x, place >> 3, place & 7)
        other[face >> 1] += (face & 1) * 2 - 1
        if cases[case_at(grid, leaf, other)].twice >= 0:
            case += 256
    return case


@wp.kernel
def _count_vertices_kernel(first: int, grid: Grid, cases: wp.array[Case], uses: wp.array[int], counts: wp.array[int]):
    """A thread owns a slab of cells. It counts their vertices, and the quad corners that use those."""
    slab = unsigned(first + wp.tid())
    leaf, x = slab >> 3, slab & 7
    corners, mixed = slab_corners(grid, leaf, x)
    count, used = int(0), int(0)
    while mixed != NONE:
        case = _resolved_case(grid, cases, corners, leaf, x, lowest_bit(mixed))
        count += cases[case].patches
        used += cases[case].records
        mixed = mixed & (mixed - ONE)
    counts[slab] = count
    uses[slab] = used


@wp.func
def quad_normal(positions: wp.array[wp.vec3], corners: wp.array[int], quad: int):
    """Return a quad's unit normal, from its diagonals."""
    first_diagonal = positions[corners[quad * 4 + 2]] - positions[corners[quad * 4]]
    return wp.normalize(wp.cross(first_diagonal, positions[corners[quad * 4 + 3]] - positions[corners[quad * 4 + 1]]))


@wp.func
def margins_at(cell: wp.vec3):
    """Return how far to keep a vertex from the faces of cells around here, so that no two merge in float32."""
    return wp.min(wp.abs(cell) * _TWO_ULPS + wp.vec3(_CELL_MARGIN), wp.vec3(0.5))


@wp.func
def inside_cell(cell: wp.vec3, offset: wp.vec3, margins: wp.vec3):
    """Return `cell + offset`, clamped to stay `margins` inside the cell."""
    p = wp.vec3()
    for axis in range(3):
        p[axis] = cell[axis] + smaller(larger(offset[axis], margins[axis]), 1.0 - margins[axis])
    return p


@wp.func
def _edge_from(corner: int, side: int, quad: int, previous: int):
    """Return the edge that leaves a corner. If it runs downward, the previous quad around the vertex owns it."""
    return wp.where(corner < 2, quad, previous) * 2 + side


@wp.kernel
def _build_vertices_kernel(
    first: int,
    crossings: Crossings,
    cases: wp.array[Case],
    records: wp.array[Record],
    starts: wp.array[int],
    scale: float,
    positions: wp.array[wp.vec3],
    corner_vertices: wp.array[int],
    corner_edges: wp.array[int],
    outgoing: wp.array[int],
):
    """A thread owns a slab of cells: their vertices, and the quad corners at those."""
    slab = unsigned(first + wp.tid())
    vertex = starts[slab] + 0
    if vertex == starts[slab + 1]:
        return
    grid = crossings.grid
    leaf, x = slab >> 3, slab & 7
    origin = wp.vec3(grid.coords[leaf] * 8)
    margins = margins_at(origin)
    slots = _Slots()
    for octant in range(8):
        beyond = neighbour(grid, leaf, x + (octant >> 2), (octant & 2) * 4, (octant & 1) * 8)
        slots[octant] = edge_slot(beyond, (x + (octant >> 2)) & 7, 0)
    corners, mixed = slab_corners(grid, leaf, x)
    while mixed != NONE:
        place = lowest_bit(mixed) & 63
        mixed = mixed & (mixed - ONE)
        case = cases[_resolved_case(grid, cases, corners, leaf, x, place)]
        entry = int(case.first)
        digits = place + (place & 0x38)
        while entry < case.first + case.records:
            mean = wp.vec3()
            opening = entry + 0
            quad = int(0)
            previous = int(0)
            first_corner = int(0)
            while True:
                record = records[unsigned(entry)]
                at = digits + record.step  # A digit of 8 is in the next leaf.
                slot = unsigned(slots[((at >> 6) & 6) | ((at >> 3) & 1)] + record.axis)
                previous = quad
                quad = crossing_index(crossings, slot, ((at >> 1) & 0x38) | (at & 7))
                mean += record.start + record.run * crossings.fractions[quad]
                corner = unsigned(quad * 4 + record.corner)
                corner_vertices[corner] = vertex
                corner_edges[corner] = _edge_from(record.corner, record.side, quad, previous)
                first_corner = wp.where(entry == opening, corner, first_corner)
                entry += 1
                if record.is_last != 0:
                    break
            corner_edges[first_corner] = _edge_from(
                first_corner & 3, records[unsigned(opening)].side, first_corner >> 2, quad
            )
            cell = origin + wp.vec3(float(x), float(place >> 3), float(place & 7))
            positions[unsigned(vertex)] = scale * inside_cell(cell, mean, margins)
            if outgoing.shape[0] > 0:
                outgoing[unsigned(vertex)] = first_corner
            vertex += 1


@wp.kernel
def _list_edges_kernel(first: int, corner_vertices: wp.array[int], edge_vertices: wp.array[wp.vec2i]):
    """A thread owns a quad's two upward edges."""
    quad = first + wp.tid()
    middle = corner_vertices[quad * 4 + 1]
    edge_vertices[quad * 2] = wp.vec2i(corner_vertices[quad * 4], middle)
    edge_vertices[quad * 2 + 1] = wp.vec2i(middle, corner_vertices[quad * 4 + 2])


@wp.kernel
def _sum_quads_kernel(
    first: int, positions: wp.array[wp.vec3], corner_vertices: wp.array[int], sums: wp.array[wp.vec2d]
):
    """A thread owns the volume and area of a chunk of quads."""
    chunk = first + wp.tid()
    volume, area = wp.float64(0.0), wp.float64(0.0)
    for quad in range(chunk * _QUADS_PER_SUM, wp.min((chunk + 1) * _QUADS_PER_SUM, corner_vertices.shape[0] >> 2)):
        a, b = wp.vec3d(positions[corner_vertices[quad * 4]]), wp.vec3d(positions[corner_vertices[quad * 4 + 1]])
        c, d = wp.vec3d(positions[corner_vertices[quad * 4 + 2]]), wp.vec3d(positions[corner_vertices[quad * 4 + 3]])
        normal = wp.cross(c - a, d - b)
        volume += wp.dot(a, normal)
        area += wp.length(normal)
    sums[chunk] = wp.vec2d(volume / wp.float64(6.0), area / wp.float64(2.0))


@cache
def _cell_table(device: str) -> tuple[wp.array, wp.array]:
    cases, records = build_table()
    return wp.array(cases, Case, device=device), wp.array(records, Record, device=device)


def _number_vertices(crossings: Crossings, cases: wp.array, may_pad: bool = False) -> tuple[wp.array, int]:
    """Return the first vertex of each slab, and the number of vertices, or with `may_pad` at least that."""
    if known := _numberings.get(crossings.edges):
        return known
    grid = crossings.grid
    uses, starts = (empty(grid.count * 8 + 1, wp.int32, cases.device) for _ in range(2))
    launch(_count_vertices_kernel, grid.count * 8, grid, cases, uses, starts, cost=40)
    if may_pad and is_fine_grained(cases.device):
        return starts, scan_or_bound(starts, 4 * len(crossings.fractions) // 3)  # Three corners or more use each.
    used, count = scan_all(uses, starts)
    if used != 4 * len(crossings.fractions):  # Unset corners would crash Blender, and with it unsaved work.
        raise RuntimeError("A sign changes outside the stored leaves. This is a fault in Voxelsmith")
    _numberings[crossings.edges] = starts, count
    return starts, count


def count_vertices(crossings: Crossings) -> int:
    """Return how many vertices the mesh would have, without making it."""
    return _number_vertices(crossings, _cell_table(str(crossings.grid.masks.device))[0])[1]


def build_vertices(
    crossings: Crossings, scale: float, *, with_outgoing: bool = False, may_pad: bool = False
) -> list[wp.array]:
    """Return positions, each corner's vertex and edge, and if `with_outgoing` a half-edge from each vertex.

    Quad n belongs to crossing n. With `may_pad`, unset vertices may follow the real ones, which spares a read-back.
    """
    device = crossings.grid.masks.device
    corners = 4 * len(crossings.fractions)
    table = _cell_table(str(device))
    starts, count = _number_vertices(crossings, table[0], may_pad)
    mesh = [
        empty(count, wp.vec3, device),
        *(empty(size, wp.int32, device) for size in (corners, corners, count * with_outgoing)),
    ]
    launch(_build_vertices_kernel, crossings.grid.count * 8, crossings, *table, starts, scale, *mesh, cost=250)
    return mesh


def list_edges(corner_vertices: wp.array) -> wp.array:
    """Return the two vertices of each edge. No quad may have been rotated."""
    edge_vertices = empty(len(corner_vertices) // 2, wp.vec2i, corner_vertices.device)
    launch(_list_edges_kernel, len(corner_vertices) // 4, corner_vertices, edge_vertices, cost=3)
    return edge_vertices


def build_quads(crossings: Crossings, scale: float, lists_edges: bool = True) -> QuadArrays:
    """Return the dual mesh, at `scale` units per voxel."""
    positions, corner_vertices, corner_edges = build_vertices(crossings, scale)[:3]
    return QuadArrays(positions, corner_vertices, corner_edges, list_edges(corner_vertices) if lists_edges else None)


def volume_and_area(quads: QuadArrays) -> tuple[float, float]:
    """Return a mesh's volume and area, with its quads split along their first diagonals."""
    sums = empty(-(-len(quads.corner_vertices) // (4 * _QUADS_PER_SUM)), wp.vec2d, quads.positions.device)
    launch(_sum_quads_kernel, len(sums), quads.positions, quads.corner_vertices, sums, cost=5 * _QUADS_PER_SUM)
    volume, area = read_back(sums).sum(axis=0)
    return float(volume), float(area)
