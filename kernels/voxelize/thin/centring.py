"""Measure the wall behind each suspect piece, and move the pieces of thin walls to their middles.

A batch of pieces meets each triangle near it at once, a piece to a vector lane. For rays this short, that is
several times faster than building and walking a BVH.
"""

import warp as wp

from ...core.arrays import collect
from ...core.launch import OPTIONS, launch
from ...core.minmax import highest, larger, lowest, smaller
from ...distance.triangles import (
    PreparedTriangle,
    TriangleBins,
    frame_of,
    has_area,
    members_at,
    prepare_binned,
    squared_distance,
)
from ...grid.cell_masks import case_at
from ...grid.grid import Grid, find, leaf_coords_of, sample_below
from ...spatial.bins import Bins, bin_triangles
from ...spatial.fixed_point import MAX_COORDINATE, UNIT, Triangles, to_voxels
from .pieces import CAP, THICKEST, Pieces, centroid_of, kind_of, normal_of
from .suspects import LANES, Batch, Suspects

wp.set_module_options(OPTIONS | {"max_unroll": 1})

_Floats, _Ints = wp.types.vector(LANES, wp.float32), wp.types.vector(LANES, wp.int32)
_Points = wp.types.vector(3 * LANES, wp.float32)  # An axis after the other, and relative to the batch's leaf.
_CORNERS = 3 * LANES
_CornerFloats, _CornerInts = wp.types.vector(_CORNERS, wp.float32), wp.types.vector(_CORNERS, wp.int32)
_CornerPoints = wp.types.vector(3 * _CORNERS, wp.float32)
_PARALLEL = 0.8  # The cosine between two opposite faces, from which they make a wall and not a sharp edge.
_GRAZING = 0.1  # Likewise, far from any core. A ray from a plate's end runs along it, and tells no thickness.
_ALWAYS_THIN = 0.5  # Half a wall's thickness, in voxels, up to which the lattice cannot hold it.
_ROOMY = 0.25  # Likewise, above which the corners of a centred piece move in from the wall's ends.
_TINY = 0.1  # In square voxels: the sum of a piece's squared distances from centroid to corners.
_END_REACH = 0.8  # Of half the thickness: a face this near a centred corner is an end of the wall,
_END_SLACK = 0.1  # unless the corner lies this far in front of it.
_ROUNDING = 3e-7  # Of a float32 coordinate, with some room.
_BIN_MARGIN = 2 / UNIT  # In voxels. Over the rounding of fixed point.
_SEAM = 2e-3  # In voxels, by which triangles overlap, so that no ray slips between two.
_FAR = 1e9
_FEW = 20  # Triangles in a bin, which zooming aims for.
_MOST_ZOOM = 10  # Divided by the number of leaves that a triangle touches on average.


@wp.struct
class _Targets:
    """The triangles that suspects' rays may hit, sorted into bins."""

    bins: TriangleBins
    zoom: int  # Bins to a leaf's side.
    faces: wp.array[int]  # Their numbers in the whole mesh.


@wp.struct
class _Search:
    """A box around the leaf at `origin`, and the bins that it touches."""

    origin: wp.vec3i
    middle: wp.vec3  # Counted from `origin`.
    half: wp.vec3
    corner: wp.vec3i  # The lowest bin.
    size: wp.vec3i  # In bins.


@wp.func
def _search_in(targets: _Targets, origin: wp.vec3i, low: wp.vec3, high: wp.vec3):
    """Return the search from `low` to `high`, which are counted from `origin`. It is empty if they are reversed."""
    search = _Search()
    search.origin = origin
    search.middle = (low + high) * 0.5
    search.half = (high - low) * 0.5 + wp.vec3(_SEAM)
    if low[0] <= high[0]:
        search.corner = leaf_coords_of(origin * targets.zoom + sample_below(low * float(targets.zoom)))
        search.size = (
            leaf_coords_of(origin * targets.zoom + sample_below(high * float(targets.zoom)))
            - search.corner
            + wp.vec3i(1)
        )
    return search


@wp.func
def _members_in(targets: _Targets, search: _Search, column: int):
    """Return the range of the members of a search's bins in one column along z."""
    coords = search.corner + wp.vec3i(column // search.size[1], column % search.size[1], 0)
    return members_at(targets.bins, coords, search.size[2])


@wp.func
def _meets(search: _Search, triangle: PreparedTriangle):
    """Return whether a triangle with some area may touch the box, and the search's origin as seen from its start."""
    corner = to_voxels(search.origin * UNIT - triangle.start)
    gaps = wp.abs(triangle.middle - corner - search.middle) - triangle.half - search.half
    return larger(larger(gaps[0], gaps[1]), gaps[2]) <= 0.0 and has_area(triangle), corner


@wp.func
def _at(points: _Points, lane: int):
    return wp.vec3(points[lane], points[LANES + lane], points[2 * LANES + lane])


@wp.func
def _cast(
    targets: _Targets, origin: wp.vec3i, starts: _Points, directions: _Points, sign: float, skin: float, wanted: int
):
    """Return the depth, and the triangle or -1, of the first hit of each ray that has a bit in `wanted`.

    Rays run along `sign * directions`, and begin `skin` along. A face that lies back to back with a ray's own counts
    from `skin` before its start, or both would be lost.
    """
    depths, hits = _Floats(), _Ints(-1)
    low, high = wp.vec3(_FAR), wp.vec3(-_FAR)
    for lane in range(LANES):
        if (wanted >> lane) & 1 != 0:
            depths[lane] = THICKEST + skin
            end = _at(starts, lane) + _at(directions, lane) * (sign * depths[lane])
            low = lowest(low, lowest(_at(starts, lane), end))
            high = highest(high, highest(_at(starts, lane), end))
    search = _search_in(targets, origin, low, high)
    for column in range(search.size[0] * search.size[1]):
        member, stop = _members_in(targets, search, column)
        while member < stop:
            target = targets.bins.members[member] + 0
            member += 1
            triangle = targets.bins.prepared[target]
            is_met, corner = _meets(search, triangle)
            if not is_met:
                continue
            frame = frame_of(triangle)
            at = frame * corner
            base = triangle.base + 0.0
            left, right = wp.vec3(triangle.left), wp.vec3(triangle.right)
            for lane in range(LANES):
                p = at + frame * wp.vec3(starts[lane], starts[LANES + lane], starts[2 * LANES + lane])
                direction = frame * wp.vec3(directions[lane], directions[LANES + lane], directions[2 * LANES + lane])
                step = -p[2] / direction[2]
                u, v = p[0] + step * direction[0], p[1] + step * direction[1]
                outside = larger(v * left[0] - u * left[1], v * right[0] - (base - u) * right[1])
                outside = larger(larger(outside, -v), larger(-u, u - base))
                depth = wp.where(outside < _SEAM, step * sign, _FAR)
                least = wp.where(direction[2] < -_PARALLEL, -skin, skin)
                depth = wp.where(step * sign > least, depth, _FAR)  # Also where the ray lies in the plane.
                hits[lane] = wp.where(depth < depths[lane], target, hits[lane])
                depths[lane] = smaller(depth, depths[lane])
    return depths, hits


@wp.func
def _nearest_targets(targets: _Targets, origin: wp.vec3i, points: _CornerPoints, reaches: _CornerFloats):
    """Return the triangle nearest to each point within its reach, or -1."""
    squares = wp.cw_mul(reaches, reaches)
    nearest = _CornerInts(-1)
    low, high = wp.vec3(_FAR), wp.vec3(-_FAR)
    for lane in range(_CORNERS):
        if reaches[lane] > 0.0:
            p = wp.vec3(points[lane], points[_CORNERS + lane], points[2 * _CORNERS + lane])
            low = lowest(low, p - wp.vec3(reaches[lane]))
            high = highest(high, p + wp.vec3(reaches[lane]))
    search = _search_in(targets, origin, low, high)
    for column in range(search.size[0] * search.size[1]):
        member, stop = _members_in(targets, search, column)
        while member < stop:
            target = targets.bins.members[member] + 0
            member += 1
            triangle = targets.bins.prepared[target]
            is_met, corner = _meets(search, triangle)
            if not is_met:
                continue
            frame = frame_of(triangle)
            at = frame * corner
            base, apex = triangle.base + 0.0, triangle.apex + 0.0
            left, right = wp.vec3(triangle.left), wp.vec3(triangle.right)
            for lane in range(_CORNERS):
                p = at + frame * wp.vec3(points[lane], points[_CORNERS + lane], points[2 * _CORNERS + lane])
                square = squared_distance(p[0], p[1], p[2], base, apex, left, right)
                nearest[lane] = wp.where(square < squares[lane], target, nearest[lane])
                squares[lane] = smaller(square, squares[lane])
    return nearest


@wp.func
def _leave_ends(targets: _Targets, origin: wp.vec3i, pieces: Pieces, batch: Batch, clearances: _Floats):
    """Move the corners of centred pieces in from the ends of their walls, so that no rod or plate gets wider."""
    points = _CornerPoints()
    reaches = _CornerFloats()
    for lane in range(3 * batch.count):
        p = pieces.corners[batch.members[lane // 3]][lane % 3] - wp.vec3(origin)
        reaches[lane] = _END_REACH * clearances[lane // 3]
        for axis in range(3):
            points[axis * _CORNERS + lane] = p[axis]
    for _attempt in range(2):
        nearest = _nearest_targets(targets, origin, points, reaches)
        for lane in range(_CORNERS):
            reaches[lane] = 0.0
            if nearest[lane] < 0:
                continue
            end = targets.bins.prepared[nearest[lane]]
            clearance = clearances[lane // 3]
            p = wp.vec3(points[lane], points[_CORNERS + lane], points[2 * _CORNERS + lane])
            depth = -wp.dot(to_voxels(origin * UNIT - end.start) + p, end.normal)
            if depth >= -_END_SLACK * clearance:
                p -= end.normal * (clearance - depth)
                pieces.corners[batch.members[lane // 3]][lane % 3] = p + wp.vec3(origin)
                reaches[lane] = _END_REACH * clearance
                for axis in range(3):
                    points[axis * _CORNERS + lane] = p[axis]


@wp.func
def _is_held(grid: Grid, cell: wp.vec3i):
    """Return whether the lattice holds a wall at a cell without help: by a face or most corners of it."""
    leaf = find(grid, leaf_coords_of(cell))
    if leaf >= grid.count:
        return leaf > grid.count
    case = case_at(grid, leaf, cell - leaf_coords_of(cell) * 8)
    half = wp.min(case, 255 - case)
    return half == 0x0F or half == 0x33 or half == 0x55 or wp.bit_count(case) > 4


@wp.func
def _centred(piece: wp.mat33, clearance: float):
    """Return a piece moved to the middle of its wall. A tiny one in a thick wall becomes a point."""
    centroid = centroid_of(piece)
    move = normal_of(piece) * clearance
    spread = wp.length_sq(piece[0] - centroid) + wp.length_sq(piece[1] - centroid) + wp.length_sq(piece[2] - centroid)
    if clearance > _ROOMY and spread < _TINY:
        return wp.matrix_from_rows(centroid - move, centroid - move, centroid - move)
    return wp.matrix_from_rows(piece[0] - move, piece[1] - move, piece[2] - move)


@wp.kernel
def _centre_pieces_kernel(first: int, targets: _Targets, grid: Grid, pieces: Pieces, batches: wp.array[Batch]):
    """A thread owns a batch, and so its pieces."""
    batch = batches[first + wp.tid()]
    origin = leaf_coords_of(sample_below(centroid_of(pieces.corners[batch.members[0]]))) * 8
    skin = 1.0 / float(UNIT) + float(wp.max(wp.abs(origin)) + 8) * _ROUNDING  # Past a piece's own face.
    centroids, normals = _Points(), _Points()
    for lane in range(batch.count):
        piece = pieces.corners[batch.members[lane]]
        centroid = centroid_of(piece) - wp.vec3(origin)
        normal = normal_of(piece)
        for axis in range(3):
            centroids[axis * LANES + lane] = centroid[axis]
            normals[axis * LANES + lane] = normal[axis]

    depths, hits = _cast(targets, origin, centroids, normals, -1.0, skin, (1 << batch.count) - 1)
    clearances = _Floats()
    missed = int(0)
    for lane in range(batch.count):
        item = batch.members[lane]
        clearance = 0.5 * depths[lane]  # From the middle of the wall to its faces.
        facing = float(0.0)
        if hits[lane] >= 0:
            facing = -wp.dot(targets.bins.prepared[hits[lane]].normal, _at(normals, lane))
        missed = missed | (int(facing < _GRAZING) << lane)
        if facing < wp.where((batch.remote >> lane) & 1 != 0, _GRAZING, _PARALLEL):
            continue
        middle = _at(centroids, lane) - _at(normals, lane) * clearance
        if clearance <= _ALWAYS_THIN or not _is_held(grid, origin + sample_below(middle)):
            pieces.corners[item] = _centred(pieces.corners[item], clearance)
            pieces.is_kept[item] = True
            clearances[lane] = wp.where(clearance > _ROOMY, clearance, 0.0)

    # Where a surface dips through the cap of its own hole, the wall is in front of it.
    if pieces.caps[0] < pieces.caps[1] and missed != 0:
        depths, hits = _cast(targets, origin, centroids, normals, 1.0, skin, missed)
        for lane in range(batch.count):
            if hits[lane] >= 0 and kind_of(pieces.caps, targets.faces[hits[lane]]) == CAP:
                pieces.is_kept[batch.members[lane]] = True

    if wp.length_sq(clearances) > 0.0:
        _leave_ends(targets, origin, pieces, batch, clearances)


@wp.kernel
def _list_targets_kernel(
    first: int,
    faces: wp.array[wp.vec3i],
    is_target: wp.array[bool],
    starts: wp.array[int],
    numbers: wp.array[int],
    listed: wp.array[wp.vec3i],
):
    """A thread owns a face, and lists it for `collect` if it is a target."""
    face = first + wp.tid()
    if listed.shape[0] == 0:
        starts[face] = int(is_target[face])
    elif is_target[face]:
        numbers[starts[face]] = face
        listed[starts[face]] = faces[face]


def _zoom_for(triangles: Triangles, bins: Bins) -> int:
    """Return how much finer to bin triangles that crowd their leaves, without listing each of them too often."""
    pairs = len(bins.members)
    farthest = max(-triangles.low.min(), triangles.high.max()) + 8
    wanted = (pairs / len(bins.coords) / _FEW) ** 0.5
    return max(int(min(wanted, _MOST_ZOOM * len(triangles.faces) / pairs, MAX_COORDINATE / farthest)), 1)


def _find_targets(triangles: Triangles, is_target: wp.array) -> _Targets:
    targets = _Targets()
    given = triangles.faces, is_target
    targets.faces, faces = collect(
        _list_targets_kernel, len(is_target), *given, dtypes=(wp.int32, wp.vec3i), device=is_target.device, cost=1
    )
    listed = triangles.with_faces(faces)
    bins = bin_triangles(listed, _BIN_MARGIN)
    targets.zoom = zoom = _zoom_for(listed, bins)
    if zoom > 1:
        bins = bin_triangles(listed, _BIN_MARGIN, zoom)
    targets.bins = prepare_binned(listed, bins)
    return targets


def centre_pieces(triangles: Triangles, pieces: Pieces, suspects: Suspects, grid: Grid) -> None:
    """Keep, and move in place, those `suspects` whose walls `grid` cannot hold."""
    if len(suspects.batches) == 0:
        return
    targets = _find_targets(triangles, suspects.is_target)
    cost = 2000 + 160 * len(targets.bins.members) / len(targets.bins.coords)
    launch(_centre_pieces_kernel, len(suspects.batches), targets, grid, pieces, suspects.batches, cost=cost)
