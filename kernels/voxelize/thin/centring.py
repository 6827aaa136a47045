"""Measure the wall behind each suspect piece, and move the pieces of thin walls to their middles.

A batch of pieces meets each triangle near it at once, a piece to a vector lane. For rays this short, that is
several times faster than building and walking a tree.
"""

import warp as wp

from ...core.arrays import collect
from ...core.launch import OPTIONS, launch
from ...core.minmax import larger, smaller
from ...distance.triangles import (
    PreparedTriangle,
    TriangleBins,
    frame_of,
    has_area,
    index_triangles,
    members_at,
    squared_distance,
)
from ...grid.cell_masks import case_at
from ...grid.grid import Grid, find, leaf_coords_of, sample_below
from ...spatial.fixed_point import MAX_COORDINATE, UNIT, Triangles, to_voxels
from .pieces import CAP, THICKEST, Pieces, kind_of, middle_of, normal_of
from .suspects import LANES, Batch, Suspects

wp.set_module_options(OPTIONS | {"max_unroll": 1})

_Floats, _Ints = wp.types.vector(LANES, wp.float32), wp.types.vector(LANES, wp.int32)
_Points = wp.types.vector(3 * LANES, wp.float32)  # An axis after the other, and relative to the batch's leaf.
_CORNERS = 3 * LANES
_CornerFloats, _CornerInts = wp.types.vector(_CORNERS, wp.float32), wp.types.vector(_CORNERS, wp.int32)
_CornerPoints = wp.types.vector(3 * _CORNERS, wp.float32)
_PARALLEL = 0.8
_GRAZING = 0.1  # A ray from a plate's rim runs along the plate, and says nothing of its thickness.
_SEAM = 2e-3  # By which triangles overlap, so that no ray slips between two.
_FAR = 1e9
_FEW = 20  # Triangles in a bin.
_MOST_ZOOM = 10


@wp.struct
class _Walls:
    """The triangles near suspects, sorted into bins."""

    nearby: TriangleBins
    zoom: int  # Bins to a leaf's side.
    faces: wp.array[int]  # Their numbers in the whole mesh.


@wp.struct
class _Search:
    """A box around the leaf at `origin`, and the bins that it touches."""

    origin: wp.vec3i
    middle: wp.vec3
    half: wp.vec3
    corner: wp.vec3i
    size: wp.vec3i


@wp.func
def _search_in(walls: _Walls, origin: wp.vec3i, low: wp.vec3, high: wp.vec3):
    search = _Search()
    search.origin = origin
    search.middle = (low + high) * 0.5
    search.half = (high - low) * 0.5 + wp.vec3(_SEAM)
    if low[0] <= high[0]:
        search.corner = leaf_coords_of(origin * walls.zoom + sample_below(low * float(walls.zoom)))
        search.size = (
            leaf_coords_of(origin * walls.zoom + sample_below(high * float(walls.zoom))) - search.corner + wp.vec3i(1)
        )
    return search


@wp.func
def _widened(low: wp.vec3, high: wp.vec3, least: wp.vec3, most: wp.vec3):
    return (
        wp.vec3(smaller(low[0], least[0]), smaller(low[1], least[1]), smaller(low[2], least[2])),
        wp.vec3(larger(high[0], most[0]), larger(high[1], most[1]), larger(high[2], most[2])),
    )


@wp.func
def _column_of(walls: _Walls, search: _Search, column: int):
    cell = search.corner + wp.vec3i(column // search.size[1], column % search.size[1], 0)
    return members_at(walls.nearby, cell, search.size[2])


@wp.func
def _meets(search: _Search, triangle: PreparedTriangle):
    """Tell whether a triangle with some area may touch the box. Also gives the box's origin in its frame."""
    corner = to_voxels(search.origin * UNIT - triangle.start)
    gaps = wp.abs(triangle.middle - corner - search.middle) - triangle.half - search.half
    return larger(larger(gaps[0], gaps[1]), gaps[2]) <= 0.0 and has_area(triangle), corner


@wp.func
def _at(points: _Points, lane: int):
    return wp.vec3(points[lane], points[LANES + lane], points[2 * LANES + lane])


@wp.func
def _cast(walls: _Walls, origin: wp.vec3i, starts: _Points, ways: _Points, sign: float, skin: float, wanted: int):
    """Give the depth and triangle, or -1, of the first hit of the `wanted` rays. They begin `skin` along.

    A wall that lies back to back with a ray's own counts from `skin` before its start, or both would be lost.
    """
    depths, hits, low, high = _Floats(), _Ints(-1), wp.vec3(_FAR), wp.vec3(-_FAR)
    for lane in range(LANES):
        if (wanted >> lane) & 1 != 0:
            depths[lane] = THICKEST + skin
            end = _at(starts, lane) + _at(ways, lane) * (sign * depths[lane])
            low, high = _widened(low, high, _at(starts, lane), _at(starts, lane))
            low, high = _widened(low, high, end, end)
    search = _search_in(walls, origin, low, high)
    for column in range(search.size[0] * search.size[1]):
        member, stop = _column_of(walls, search, column)
        while member < stop:
            wall = walls.nearby.members[member] + 0
            member += 1
            triangle = walls.nearby.prepared[wall]
            is_near, corner = _meets(search, triangle)
            if not is_near:
                continue
            frame = frame_of(triangle)
            at, base = frame * corner, triangle.base + 0.0
            left, right = wp.vec3(triangle.left), wp.vec3(triangle.right)
            for lane in range(LANES):
                p = at + frame * wp.vec3(starts[lane], starts[LANES + lane], starts[2 * LANES + lane])
                way = frame * wp.vec3(ways[lane], ways[LANES + lane], ways[2 * LANES + lane])
                step = -p[2] / way[2]
                u, v = p[0] + step * way[0], p[1] + step * way[1]
                outside = larger(v * left[0] - u * left[1], v * right[0] - (base - u) * right[1])
                outside = larger(larger(outside, -v), larger(-u, u - base))
                depth = wp.where(outside < _SEAM, step * sign, _FAR)
                least = wp.where(way[2] < -_PARALLEL, -skin, skin)
                depth = wp.where(step * sign > least, depth, _FAR)  # Also where the ray lies in the plane.
                hits[lane] = wp.where(depth < depths[lane], wall, hits[lane])
                depths[lane] = smaller(depth, depths[lane])
    return depths, hits


@wp.func
def _nearest_walls(walls: _Walls, origin: wp.vec3i, points: _CornerPoints, reaches: _CornerFloats):
    """Give the triangle nearest to each point within its reach, or -1."""
    squares, nearest, low, high = wp.cw_mul(reaches, reaches), _CornerInts(-1), wp.vec3(_FAR), wp.vec3(-_FAR)
    for lane in range(_CORNERS):
        if reaches[lane] > 0.0:
            p = wp.vec3(points[lane], points[_CORNERS + lane], points[2 * _CORNERS + lane])
            low, high = _widened(low, high, p - wp.vec3(reaches[lane]), p + wp.vec3(reaches[lane]))
    search = _search_in(walls, origin, low, high)
    for column in range(search.size[0] * search.size[1]):
        member, stop = _column_of(walls, search, column)
        while member < stop:
            wall = walls.nearby.members[member] + 0
            member += 1
            triangle = walls.nearby.prepared[wall]
            is_near, corner = _meets(search, triangle)
            if not is_near:
                continue
            frame = frame_of(triangle)
            at, base, apex = frame * corner, triangle.base + 0.0, triangle.apex + 0.0
            left, right = wp.vec3(triangle.left), wp.vec3(triangle.right)
            for lane in range(_CORNERS):
                p = at + frame * wp.vec3(points[lane], points[_CORNERS + lane], points[2 * _CORNERS + lane])
                square = squared_distance(p[0], p[1], p[2], base, apex, left, right)
                nearest[lane] = wp.where(square < squares[lane], wall, nearest[lane])
                squares[lane] = smaller(square, squares[lane])
    return nearest


@wp.func
def _leave_rims(walls: _Walls, origin: wp.vec3i, pieces: Pieces, batch: Batch, clearances: _Floats):
    """Move the corners of centred pieces in from side walls, so that thickening does not widen a rod or plate."""
    points, reaches = _CornerPoints(), _CornerFloats()
    for lane in range(3 * batch.count):
        p = pieces.corners[batch.members[lane // 3]][lane % 3] - wp.vec3(origin)
        reaches[lane] = 0.8 * clearances[lane // 3]
        for axis in range(3):
            points[axis * _CORNERS + lane] = p[axis]
    for _attempt in range(2):
        nearest = _nearest_walls(walls, origin, points, reaches)
        for lane in range(_CORNERS):
            reaches[lane] = 0.0
            if nearest[lane] < 0:
                continue
            rim, clearance = walls.nearby.prepared[nearest[lane]], clearances[lane // 3]
            p = wp.vec3(points[lane], points[_CORNERS + lane], points[2 * _CORNERS + lane])
            depth = -wp.dot(to_voxels(origin * UNIT - rim.start) + p, rim.normal)
            if depth >= -0.1 * clearance:
                p -= rim.normal * (clearance - depth)
                pieces.corners[batch.members[lane // 3]][lane % 3] = p + wp.vec3(origin)
                reaches[lane] = 0.8 * clearance
                for axis in range(3):
                    points[axis * _CORNERS + lane] = p[axis]


@wp.func
def _is_held(grid: Grid, cell: wp.vec3i):
    """Tell whether the lattice holds a wall here without help: by a face or most corners of a cell."""
    leaf = find(grid, leaf_coords_of(cell))
    if leaf >= grid.count:
        return leaf > grid.count
    case = case_at(grid, leaf, cell - leaf_coords_of(cell) * 8)
    side = wp.min(case, 255 - case)
    return side == 0x0F or side == 0x33 or side == 0x55 or wp.bit_count(case) > 4


@wp.func
def _centred(piece: wp.mat33, clearance: float):
    """Move a piece to the middle of its wall. A tiny one in a thick wall becomes a point."""
    middle, move = middle_of(piece), normal_of(piece) * clearance
    spread = wp.length_sq(piece[0] - middle) + wp.length_sq(piece[1] - middle) + wp.length_sq(piece[2] - middle)
    if clearance > 0.25 and spread < 0.1:
        return wp.matrix_from_rows(middle - move, middle - move, middle - move)
    return wp.matrix_from_rows(piece[0] - move, piece[1] - move, piece[2] - move)


@wp.kernel
def _centre_pieces_kernel(first: int, walls: _Walls, grid: Grid, pieces: Pieces, batches: wp.array[Batch]):
    batch = batches[first + wp.tid()]
    origin = leaf_coords_of(sample_below(middle_of(pieces.corners[batch.members[0]]))) * 8
    skin = 1.0 / float(UNIT) + float(wp.max(wp.abs(origin)) + 8) * 3e-7  # Past the rounding of a piece's own wall.
    middles, normals = _Points(), _Points()
    for lane in range(batch.count):
        piece = pieces.corners[batch.members[lane]]
        middle, normal = middle_of(piece) - wp.vec3(origin), normal_of(piece)
        for axis in range(3):
            middles[axis * LANES + lane] = middle[axis]
            normals[axis * LANES + lane] = normal[axis]

    depths, hits = _cast(walls, origin, middles, normals, -1.0, skin, (1 << batch.count) - 1)
    clearances, missed = _Floats(), int(0)
    for lane in range(batch.count):
        item, clearance, facing = batch.members[lane], 0.5 * depths[lane], float(0.0)
        if hits[lane] >= 0:
            facing = -wp.dot(walls.nearby.prepared[hits[lane]].normal, _at(normals, lane))
        missed = missed | (int(facing < _GRAZING) << lane)
        if facing < wp.where((batch.remote >> lane) & 1 != 0, _GRAZING, _PARALLEL):
            continue
        middle = _at(middles, lane) - _at(normals, lane) * clearance
        if clearance <= 0.5 or not _is_held(grid, origin + sample_below(middle)):
            pieces.corners[item] = _centred(pieces.corners[item], clearance)
            pieces.is_kept[item] = True
            clearances[lane] = wp.where(clearance > 0.25, clearance, 0.0)

    # Where a surface dips through the cap of its own hole, the wall is in front of it.
    if pieces.caps[0] < pieces.caps[1] and missed != 0:
        depths, hits = _cast(walls, origin, middles, normals, 1.0, skin, missed)
        for lane in range(batch.count):
            if hits[lane] >= 0 and kind_of(pieces.caps, walls.faces[hits[lane]]) == CAP:
                pieces.is_kept[batch.members[lane]] = True

    if wp.length_sq(clearances) > 0.0:
        _leave_rims(walls, origin, pieces, batch, clearances)


@wp.kernel
def _list_walls_kernel(
    first: int,
    faces: wp.array[wp.vec3i],
    is_near: wp.array[bool],
    starts: wp.array[int],
    numbers: wp.array[int],
    walls: wp.array[wp.vec3i],
):
    face = first + wp.tid()
    if walls.shape[0] == 0:
        starts[face] = int(is_near[face])
    elif is_near[face]:
        numbers[starts[face]] = face
        walls[starts[face]] = faces[face]


def _zoom_for(triangles: Triangles, nearby: TriangleBins) -> int:
    """Tell how much finer to bin triangles that crowd their leaves, without listing each of them too often."""
    pairs, farthest = len(nearby.members), max(-triangles.low.min(), triangles.high.max()) + 8
    wanted = (pairs / len(nearby.coords) / _FEW) ** 0.5
    return int(min(wanted, _MOST_ZOOM * len(triangles.faces) / pairs, MAX_COORDINATE / farthest))


def centre_pieces(triangles: Triangles, pieces: Pieces, suspects: Suspects, grid: Grid) -> None:
    """Keep, and move in place, those `suspects` whose walls `grid` cannot hold."""
    if len(suspects.batches) == 0:
        return
    walls, given = _Walls(), (triangles.faces, suspects.is_near)
    walls.faces, faces = collect(
        _list_walls_kernel, len(triangles.faces), *given, dtypes=(wp.int32, wp.vec3i), device=grid.masks.device, cost=1
    )
    near = triangles.with_faces(faces)
    walls.zoom, nearby = 1, index_triangles(near, 2 / UNIT)
    if (zoom := _zoom_for(near, nearby)) > 1:
        walls.zoom, nearby = zoom, index_triangles(near, 2 / UNIT, zoom)
    walls.nearby = nearby
    cost = 2000 + 40 * len(nearby.members) / len(nearby.coords)
    launch(_centre_pieces_kernel, len(suspects.batches), walls, grid, pieces, suspects.batches, cost=cost)
