"""Find what is too thin for the lattice, and the sheet that runs through its middle.

The *core* of a solid is its cells with all eight corners inside. Triangles are cut into small pieces, and
those with core right behind them are dismissed. Of the rest, any with no core nearby marks a zone. Within
zones a ray measures the wall behind each piece, and a thin wall's piece moves to its middle. Sharp edges
also lack a core, but their walls are not parallel, and so they are left alone.
"""

import warp as wp

from .arrays import collect, empty
from .binning import UNIT, Triangles, fix_points, longest_side_first, to_voxels
from .bits import ALL, FIRST_Z, NONE, bit_of
from .cells import case_at, split_cells, uniform_cells
from .grid import Grid, cell_of, find, find_from, home_at, is_near, sort_cells
from .launch import OPTIONS, launch
from .zones import in_zone, make_zone, tree_builder

wp.set_module_options(OPTIONS | {"max_unroll": 1})  # Nothing here vectorises, and copies take long to compile.

_PIECE = 2.0
_BLOCK = 2
_NEAR_CORE = 1.5
_FAR_FROM_CORE = 7.0  # Past the tip of any ordinary corner, so even a wall that is not parallel counts.
_THICKEST = 1.75  # A little over a cell's diagonal: any thicker wall or rod samples as one piece.
_PARALLEL = 0.8
_GRAZING = 0.1  # A ray from a plate's rim runs along the plate, and says nothing of its thickness.

# What a piece was cut from.
_WALL, _CAP, _SHEET = 0, 1, 2


@wp.func
def _core_in_leaf(grid: Grid, core: wp.array2d[wp.uint64], cell: wp.vec3i, low: wp.vec3i, high: wp.vec3i):
    leaf = find(grid, cell)
    start, stop = wp.max(low - cell * 8, wp.vec3i(0)), wp.min(high - cell * 8, wp.vec3i(7))
    layers = FIRST_Z * wp.uint64((255 << start[2]) & (255 >> (7 - stop[2])))
    window = layers & (ALL << wp.uint64(start[1] * 8)) & (ALL >> wp.uint64((7 - stop[1]) * 8))
    found = NONE
    for x in range(start[0], stop[0] + 1):
        found = found | core[leaf, x]
    return (found & window) != NONE


@wp.func
def _floor(p: wp.vec3):
    return wp.vec3i(int(wp.floor(p[0])), int(wp.floor(p[1])), int(wp.floor(p[2])))


@wp.func
def _core_within(grid: Grid, core: wp.array2d[wp.uint64], p: wp.vec3, reach: float):
    low, high = -_floor(wp.vec3(reach + 1.0) - p), _floor(p + wp.vec3(reach))
    if _core_in_leaf(grid, core, cell_of(_floor(p)), low, high):
        return True
    for x in range(low[0] >> 3, (high[0] >> 3) + 1):
        for y in range(low[1] >> 3, (high[1] >> 3) + 1):
            for z in range(low[2] >> 3, (high[2] >> 3) + 1):
                if _core_in_leaf(grid, core, wp.vec3i(x, y, z), low, high):
                    return True
    return False


@wp.func
def _corners(points: wp.array[wp.vec3i], face: wp.vec3i):
    a, b, c = longest_side_first(points, face)
    return to_voxels(a), to_voxels(b), to_voxels(c)


@wp.func
def _wedge(p: wp.vec3, q: wp.vec3, apex: wp.vec3, half: int):
    """Give the tip and far side of one of the two right triangles in a triangle: slivers cut up well that way."""
    foot = p + (q - p) * (wp.dot(apex - p, q - p) / wp.length_sq(q - p))
    return wp.where(half == 0, p, q), foot, apex


@wp.func
def _steps(length: float):
    return wp.max(int(wp.ceil(length / _PIECE)), 1)


@wp.func
def _wedge_point(tip: wp.vec3, foot: wp.vec3, apex: wp.vec3, along: float, across: float):
    return tip + (foot - tip + (apex - foot) * across) * along


@wp.func
def _middle(piece: wp.mat33):
    return (piece[0] + piece[1] + piece[2]) * (1.0 / 3.0)


@wp.func
def _is_set(grid: Grid, masks: wp.array2d[wp.uint64], home: wp.vec4i, sample: wp.vec3i):
    leaf = find_from(grid, home, cell_of(sample))
    return bit_of(masks[leaf, sample[0] & 7], (sample[1] & 7) * 8 + (sample[2] & 7))


@wp.func
def _is_thick(grid: Grid, core: wp.array2d[wp.uint64], home: wp.vec4i, p: wp.vec3, normal: wp.vec3):
    """Test the cell and the sample that lie wholly behind a flat wall, however the lattice meets it."""
    has_core = _is_set(grid, core, home, _floor(p - normal * _THICKEST))
    return (has_core & _is_set(grid, grid.masks, home, _floor(p - normal * 0.9 + wp.vec3(0.5)))) != 0


@wp.func
def _emit_piece(
    a: wp.vec3,
    b: wp.vec3,
    c: wp.vec3,
    normal: wp.vec3,
    kind: int,
    slot: int,
    pieces: wp.array[wp.mat33],
    kinds: wp.array[int],
):
    if pieces.shape[0] > 0:
        is_forward = wp.dot(wp.cross(b - a, c - a), normal) >= 0.0
        pieces[slot] = wp.matrix_from_rows(a, wp.where(is_forward, b, c), wp.where(is_forward, c, b))
        kinds[slot] = kind
    return slot + 1


@wp.kernel
def _cut_shallow_pieces_kernel(
    first: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    caps: wp.vec2i,
    grid: Grid,
    core: wp.array2d[wp.uint64],
    starts: wp.array[int],
    pieces: wp.array[wp.mat33],
    kinds: wp.array[int],
):
    face = first + wp.tid()
    slot = starts[face]
    if pieces.shape[0] > 0 and slot == starts[face + 1]:
        return
    kind = int(face >= caps[0]) + int(face >= caps[1])
    a, b, c = _corners(points, faces[face])
    normal = wp.normalize(wp.cross(b - a, c - a))
    if kind != _SHEET and normal == wp.vec3():
        return
    home = home_at(grid, cell_of(_floor(a)))
    if wp.length_sq(b - a) <= _PIECE * _PIECE:
        if kind == _SHEET or not _is_thick(grid, core, home, (a + b + c) * (1.0 / 3.0), normal):
            slot = _emit_piece(a, b, c, normal, kind, slot, pieces, kinds)
    else:
        for half in range(2):
            tip, foot, apex = _wedge(a, b, c, half)
            rows, side = _steps(wp.length(foot - tip)), wp.length(apex - foot)
            for row in range(rows):
                near, far = float(row) / float(rows), float(row + 1) / float(rows)
                columns = _steps(side * far)
                for column in range(columns):
                    left, right = float(column) / float(columns), float(column + 1) / float(columns)
                    p, q = _wedge_point(tip, foot, apex, near, left), _wedge_point(tip, foot, apex, far, right)
                    if not is_near(home, cell_of(_floor(p))):
                        home = home_at(grid, cell_of(_floor(p)))
                    if kind == _SHEET or not _is_thick(grid, core, home, (p + q) * 0.5, normal):
                        slot = _emit_piece(
                            p, _wedge_point(tip, foot, apex, far, left), q, normal, kind, slot, pieces, kinds
                        )
                        if row > 0:
                            slot = _emit_piece(
                                p, q, _wedge_point(tip, foot, apex, near, right), normal, kind, slot, pieces, kinds
                            )
    if pieces.shape[0] == 0:
        starts[face] = slot


@wp.kernel
def _coreless_blocks_kernel(
    first: int,
    pieces: wp.array[wp.mat33],
    kinds: wp.array[int],
    grid: Grid,
    core: wp.array2d[wp.uint64],
    starts: wp.array[int],
    blocks: wp.array[wp.vec3i],
):
    item = first + wp.tid()
    middle = _middle(pieces[item])
    if blocks.shape[0] == 0:
        starts[item] = int(kinds[item] != _CAP and not _core_within(grid, core, middle, _NEAR_CORE))
    elif starts[item] != starts[item + 1]:
        blocks[starts[item]] = _floor(middle / float(_BLOCK))


@wp.kernel
def _remote_blocks_kernel(
    first: int,
    blocks: wp.array[wp.vec3i],
    grid: Grid,
    core: wp.array2d[wp.uint64],
    starts: wp.array[int],
    remote: wp.array[wp.vec3i],
):
    block = first + wp.tid()
    if remote.shape[0] == 0:
        middle = (wp.vec3(blocks[block]) + wp.vec3(0.5)) * float(_BLOCK)
        starts[block] = int(not _core_within(grid, core, middle, _FAR_FROM_CORE))
    elif starts[block] != starts[block + 1]:
        remote[starts[block]] = blocks[block]


@wp.kernel
def _pieces_in_zone_kernel(
    first: int,
    pieces: wp.array[wp.mat33],
    kinds: wp.array[int],
    zone: wp.uint64,
    starts: wp.array[int],
    near_pieces: wp.array[wp.mat33],
    near_kinds: wp.array[int],
):
    item = first + wp.tid()
    if near_pieces.shape[0] == 0:
        starts[item] = int(in_zone(zone, _middle(pieces[item]), _middle(pieces[item])))
    elif starts[item] != starts[item + 1]:
        near_pieces[starts[item]] = pieces[item]
        near_kinds[starts[item]] = kinds[item]


@wp.func
def _away_from_rims(walls: wp.uint64, p: wp.vec3, clearance: float):
    """Move a point of the middle sheet in from side walls, so that thickening does not widen a rod or plate."""
    moved = wp.vec3(p)
    for _attempt in range(2):
        nearest = wp.mesh_query_point_no_sign(walls, moved, 0.8 * clearance)
        if not nearest.result:
            return moved
        normal = wp.mesh_eval_face_normal(walls, nearest.face)
        depth = wp.dot(wp.mesh_eval_position(walls, nearest.face, nearest.u, nearest.v) - moved, normal)
        if depth < -0.1 * clearance:
            return moved
        moved -= normal * (clearance - depth)
    return moved


@wp.func
def _is_held(grid: Grid, split: wp.array2d[wp.uint64], cell: wp.vec3i):
    """Tell whether the lattice holds a wall here without help: three or more corners, joined along edges."""
    leaf = find(grid, cell_of(cell))
    if leaf >= grid.count:
        return leaf > grid.count
    at = cell - cell_of(cell) * 8
    return wp.bit_count(case_at(grid, leaf, at)) >= 3 and bit_of(split[leaf, at[0]], at[1] * 8 + at[2]) == 0


@wp.kernel
def _centre_pieces_kernel(
    first: int,
    walls: wp.uint64,
    remote: wp.uint64,
    has_caps: bool,
    grid: Grid,
    split: wp.array2d[wp.uint64],
    pieces: wp.array[wp.mat33],
    kinds: wp.array[int],
    centred: wp.array[wp.mat33],
    kept: wp.array[int],
):
    item = first + wp.tid()
    piece = pieces[item]
    centred[item] = piece
    kept[item] = int(kinds[item] == _SHEET)
    if kinds[item] != _WALL:
        return
    middle, normal = _middle(piece), wp.normalize(wp.cross(piece[1] - piece[0], piece[2] - piece[0]))
    skin = 1.0 / float(UNIT) + wp.max(wp.abs(middle)) * 3e-7  # Past the rounding of the piece's own wall.
    hit = wp.mesh_query_ray(walls, middle - normal * skin, -normal, _THICKEST)
    facing = -wp.dot(hit.normal, normal)
    if not hit.result or facing < _GRAZING:
        # Where a surface dips through the cap of its own hole, the wall is in front of it.
        if has_caps:
            hit = wp.mesh_query_ray(walls, middle + normal * skin, normal, _THICKEST)
            if hit.result:
                kept[item] = int(kinds[wp.mesh_get_index(walls, hit.face * 3) // 3] == _CAP)
        return
    if facing < _PARALLEL and (remote == wp.uint64(0) or not in_zone(remote, middle, middle)):
        return
    clearance = 0.5 * (hit.t + skin)
    middle -= normal * clearance
    if clearance > 0.5 and _is_held(grid, split, _floor(middle)):
        return
    for corner in range(3):
        piece[corner] = piece[corner] - normal * clearance
    if clearance > 0.25:
        if wp.length_sq(piece[0] - middle) + wp.length_sq(piece[1] - middle) + wp.length_sq(piece[2] - middle) < 0.1:
            middle = _away_from_rims(walls, middle, clearance)
            piece = wp.matrix_from_rows(middle, middle, middle)
        else:
            for corner in range(3):
                piece[corner] = _away_from_rims(walls, piece[corner], clearance)
    centred[item] = piece
    kept[item] = 1


@wp.kernel
def _list_faces_kernel(
    first: int, labels: wp.array[int], unwanted: int, starts: wp.array[int], faces: wp.array[wp.vec3i]
):
    item = first + wp.tid()
    if faces.shape[0] == 0:
        starts[item] = int(labels[item] != unwanted)
    elif labels[item] != unwanted:
        faces[starts[item]] = wp.vec3i(item * 3, item * 3 + 1, item * 3 + 2)


def _corner_list(triangles: wp.array) -> wp.array:
    return triangles.view(wp.float32).reshape((-1, 3)).view(wp.vec3)


def _faces_except(labels: wp.array, unwanted: int) -> wp.array:
    return collect(_list_faces_kernel, len(labels), labels, unwanted, dtypes=(wp.vec3i,), device=labels.device, cost=1)[
        0
    ]


def find_middles(triangles: Triangles, caps: tuple[int, int], grid: Grid) -> Triangles | None:
    """Give the middle sheets of everything that `grid` cannot hold, or None if it holds it all.

    The faces of `triangles` are those of solids, then the range of `caps`, then sheets.
    """
    device, count = triangles.faces.device, len(triangles.faces)
    mesh, solid = (triangles.points, triangles.faces, wp.vec2i(*caps)), (grid, uniform_cells(grid)[0])
    cost = 25 + 400 * grid.count / count
    pieces = collect(
        _cut_shallow_pieces_kernel, count, *mesh, *solid, dtypes=(wp.mat33, wp.int32), device=device, cost=cost
    )
    (blocks,) = collect(
        _coreless_blocks_kernel, len(pieces[0]), *pieces, *solid, dtypes=(wp.vec3i,), device=device, cost=30
    )
    if len(blocks) == 0:
        return None
    blocks = sort_cells(blocks)
    zone = make_zone(blocks, _BLOCK, _NEAR_CORE + _PIECE)
    corners, kinds = collect(
        _pieces_in_zone_kernel, len(pieces[0]), *pieces, zone.id, dtypes=(wp.mat33, wp.int32), device=device, cost=60
    )

    if len(wall_faces := _faces_except(kinds, _SHEET)):
        walls = wp.Mesh(
            _corner_list(corners),
            wall_faces.view(wp.int32).flatten(),
            bvh_constructor=tree_builder(device, "sah"),
        )
        (remote,) = collect(
            _remote_blocks_kernel, len(blocks), blocks, *solid, dtypes=(wp.vec3i,), device=device, cost=300
        )
        remote_zone = make_zone(remote, _BLOCK, _FAR_FROM_CORE + _PIECE) if len(remote) else None
        centred, kept = empty(len(kinds), wp.mat33, device), empty(len(kinds), wp.int32, device)
        launch(
            _centre_pieces_kernel,
            len(kinds),
            walls.id,
            remote_zone.id if remote_zone else 0,
            caps[0] < caps[1],
            grid,
            split_cells(grid)[0],
            corners,
            kinds,
            centred,
            kept,
            cost=800,
        )
        corners, kinds = centred, kept
    faces = _faces_except(kinds, 0)
    if len(faces) == 0:
        return None
    return Triangles(fix_points(_corner_list(corners)), faces, triangles.low - _THICKEST, triangles.high + _THICKEST)
