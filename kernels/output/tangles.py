"""Find the quads that moving the dual mesh's vertices has folded, or driven through others.

Programs split a quad along either diagonal, so a quad stands for all four of its *corner triangles*: those of a corner
and its two neighbours. It is folded unless it is convex as seen along its plane's normal.
"""

import warp as wp

from ..contour.dual_mesh import quad_normal
from ..core.arrays import empty
from ..core.bits import ALL, FIRST_Z, NONE, ONE, lowest_bit
from ..core.launch import OPTIONS, launch
from ..core.minmax import highest, larger, lowest, smaller
from ..grid.crossings import Crossings, crossing_index, edge_slot
from ..grid.grid import Grid, find_from, home_at, leaf_coords_of
from .collisions import boxes_meet, pierces

wp.set_module_options(OPTIONS)

_FOLD_COS = 0.1  # A triangle that agrees less with its plane's normal is folded.
_DIAGONAL_BIAS = 0.01  # The gain in alignment for which a quad takes its second diagonal.
_SLIVER_AREA = 0.01  # Twice the area, in voxels squared, at which a triangle's alignment counts half.
_ROUNDING = 1.2e-6  # A few float32 roundings, relative to a coordinate, times a triangle's perimeter.
MOST_DENT = 0.2  # In voxels. A corner that must move farther than this to be convex tangles its whole quad.
LAST_ATTEMPT = 5  # After this many moves, a vertex is put back where it was.
_STRICT_ATTEMPTS = 4  # After this many, its quads need only be convex in themselves.

_FAN_COS = 0.15  # The least cosine between a regular quad's triangles and the axis of each of its vertices.
_OPPOSED_COS = -0.2  # Regular quads whose normals agree better than this are not tested against each other.
_LONGEST_REGULAR_MOVE = 1.0  # In voxels. A longer one can take a whole quad through a wall.
_ALL_CORNERS = 15
_FAR_MOVED = 16  # Beside the corners' bits in `irregular`: the quad has moved farther.
_HEIGHT_MARGIN = 2e-3  # In voxels, above and below a quad.
_SEARCH_BELOW = 0.3  # Voxels around a quad's box in which to look for the lattice edges of other quads.
_SEARCH_ABOVE = 1.2


@wp.struct
class MovingMesh:
    """The half-edges of `HalfEdges`, a plane per quad, and the flags that drive the next round."""

    corners: wp.array[int]
    twins: wp.array[int]
    outgoing: wp.array[int]
    original: wp.array[wp.vec3]  # The positions before any move.
    points: wp.array[wp.vec3]  # With `normals`, each quad's plane.
    normals: wp.array[wp.vec3]
    normal_boxes: wp.array2d[wp.vec3]  # [leaf, lowest or highest corner]: around the normals of its quads.
    attempts: wp.array[wp.uint8]  # [vertex]: how often it has been placed.
    axes: wp.array[wp.vec3]  # [vertex], once it has been placed: a direction that all its planes face.
    is_dented: wp.array[bool]  # [quad]
    is_rotated: wp.array[bool]  # Whether a quad is better split along its second diagonal.
    # [quad]: a bit for each corner at which it may cross the others there. With none, it is *regular*.
    irregular: wp.array[wp.uint8]
    # Threads only ever set these, so it does not matter which is last.
    is_rough: wp.array[bool]  # Whether a vertex has a quad whose plane is only its own.
    is_tangled: wp.array[bool]  # Whether a quad is badly folded or crosses another, until its next fold check.
    to_place: wp.array[bool]  # The vertices to place next.
    fold_checks: wp.array[bool]  # The quads to check for folds.
    collision_checks: wp.array[bool]  # The quads to check for collisions.


@wp.func
def mark_vertices(mesh: MovingMesh, quad: int):
    """Have a quad's vertices placed in the next round."""
    for corner in range(4):
        mesh.to_place[mesh.corners[quad * 4 + corner]] = True


@wp.func
def _vertices_of(mesh: MovingMesh, quad: int):
    start = quad * 4
    return wp.vec4i(mesh.corners[start], mesh.corners[start + 1], mesh.corners[start + 2], mesh.corners[start + 3])


@wp.func
def _corner_area(positions: wp.array[wp.vec3], vertices: wp.vec4i, corner: int):
    """Return twice the area vector of a corner triangle."""
    p = positions[vertices[corner]]
    return wp.cross(positions[vertices[(corner + 1) & 3]] - p, positions[vertices[(corner + 3) & 3]] - p)


@wp.func
def rounding_at(p: wp.vec3):
    """Return what float32 may cost the area of a triangle here, in voxels squared."""
    return _ROUNDING * (wp.length(p) + 10.0)


@wp.func
def convexity(area: wp.vec3, normal: wp.vec3, rounding: float):
    """Return about the area of a corner triangle as seen along `normal`. Unless it is positive, that is a *dent*."""
    return wp.dot(area, normal) - rounding - _FOLD_COS * wp.length(area)


@wp.kernel
def _find_folds_kernel(first: int, mesh: MovingMesh, listed: wp.array[int], positions: wp.array[wp.vec3]):
    """A thread owns a listed quad's diagonal and regularity. It marks its dented corners, or all if it is tangled.

    Quads that all face a vertex's axis lie side by side as seen along it, and so cannot cross each other.
    """
    quad = listed[first + wp.tid()]
    vertices = _vertices_of(mesh, quad)
    normal = wp.vec3(mesh.normals[quad])
    rounding = rounding_at(positions[vertices[0]])
    axes = wp.matrix(shape=(4, 3), dtype=float)
    move_sq = float(0.0)
    irregular, attempts = int(0), int(0)
    for corner in range(4):
        vertex = vertices[corner]
        move_sq = larger(move_sq, wp.length_sq(positions[vertex] - mesh.original[vertex]))
        attempts = wp.max(attempts, int(mesh.attempts[vertex]))
        axes[corner] = wp.where(int(mesh.attempts[vertex]) > 0, mesh.axes[vertex], normal)
        irregular = irregular | (int(mesh.is_rough[vertex] and int(mesh.attempts[vertex]) == 0) << corner)
    # A quad whose lattice edge grazes the surface starts out across its plane, and with a vertex put back it cannot
    # lie along it. Were that a fold, one vertex after another would be put back, along a whole crease.
    own_normal = quad_normal(positions, mesh.corners, quad)
    is_excused = (
        attempts > _STRICT_ATTEMPTS and wp.dot(own_normal, quad_normal(mesh.original, mesh.corners, quad)) > 0.0
    )
    if is_excused:
        normal, irregular = own_normal, _ALL_CORNERS
    alignments = wp.vec2(1.0)  # Of the worse triangle of each diagonal.
    is_folded, is_tangled = bool(False), bool(False)
    irregular = irregular | wp.where(move_sq > _LONGEST_REGULAR_MOVE * _LONGEST_REGULAR_MOVE, _FAR_MOVED, 0)
    for corner in range(4):
        area = _corner_area(positions, vertices, corner)
        size = wp.length(area)
        spare = convexity(area, normal, rounding)
        alignments[1 - (corner & 1)] = smaller(alignments[1 - (corner & 1)], spare / (size + _SLIVER_AREA))
        leans = axes * area
        for other in range(4):
            irregular = irregular | (int(leans[other] < _FAN_COS * size + rounding) << other)
        if spare <= 0.0 and move_sq > 0.0:
            span = wp.length(positions[vertices[(corner + 1) & 3]] - positions[vertices[(corner + 3) & 3]])
            is_tangled = is_tangled or is_folded or attempts > _STRICT_ATTEMPTS or -spare >= MOST_DENT * span
            is_folded = True
            mesh.to_place[vertices[corner]] = True
    mesh.is_rotated[quad] = move_sq > 0.0 and alignments[1] > alignments[0] + _DIAGONAL_BIAS
    mesh.irregular[quad] = wp.uint8(irregular)
    mesh.is_dented[quad] = is_folded
    mesh.is_tangled[quad] = is_tangled
    mesh.collision_checks[quad] = (move_sq > 0.0 or irregular != 0) and not is_folded
    if is_tangled:
        mark_vertices(mesh, quad)


@wp.func
def slab_mask(low: wp.vec3i, high: wp.vec3i):
    """Return the mask of a slab's samples from `low` to `high` in y and z, which may lie beyond it."""
    rows = (ALL << wp.uint64(8 * wp.max(low[1], 0))) & (ALL >> wp.uint64(8 * (7 - wp.min(high[1], 7))))
    return rows & (FIRST_Z * wp.uint64((255 << wp.max(low[2], 0)) & (255 >> (7 - wp.min(high[2], 7)))))


@wp.func
def _box_of(positions: wp.array[wp.vec3], vertices: wp.vec4i):
    a, b, c, d = positions[vertices[0]], positions[vertices[1]], positions[vertices[2]], positions[vertices[3]]
    return lowest(lowest(a, b), lowest(c, d)), highest(highest(a, b), highest(c, d))


@wp.func
def _heights(positions: wp.array[wp.vec3], vertices: wp.vec4i, origin: wp.vec3, up: wp.vec3):
    """Return the least and greatest height of a quad's vertices."""
    low, high = float(1e30), float(-1e30)
    for corner in range(4):
        height = wp.dot(positions[vertices[corner]] - origin, up)
        low, high = smaller(low, height), larger(high, height)
    return low, high


@wp.func
def _shared_corners(own: wp.vec4i, other: wp.vec4i):
    """Return a bit for each corner of `own` whose vertex `other` has too."""
    shared = int(0)
    for corner in range(4):
        for their in range(4):
            shared = shared | (int(own[corner] == other[their]) << corner)
    return shared


@wp.func
def _has_moved(mesh: MovingMesh, positions: wp.array[wp.vec3], vertices: wp.vec4i):
    moved = int(0)
    for corner in range(4):
        moved += int(wp.length_sq(positions[vertices[corner]] - mesh.original[vertices[corner]]) > 0.0)
    return moved > 0


@wp.func
def _is_pierced(positions: wp.array[wp.vec3], own: wp.vec4i, other: wp.vec4i):
    """Return whether a side or diagonal of `other` passes through a corner triangle of `own`."""
    corner = int(0)
    while corner < 4:  # Not unrolled: each copy of the test is long.
        a, b, c = own[corner], own[(corner + 1) & 3], own[(corner + 3) & 3]
        origin = positions[a]
        u, v = positions[b] - origin, positions[c] - origin
        normal = wp.cross(u, v)
        above, below = int(0), int(0)  # A bit for each vertex. An edge from a shared one touches there, and no more.
        for i in range(4):
            height = wp.dot(positions[other[i]] - origin, normal)
            is_apart = int(other[i] != a) & int(other[i] != b) & int(other[i] != c)
            above = above | ((is_apart & int(height >= 0.0)) << i)
            below = below | ((is_apart & int(height <= 0.0)) << i)
        while above != 0 and below != 0:
            start = positions[other[lowest_bit(wp.uint64(above)) & 3]] - origin
            above = above & (above - 1)
            ends = int(below)
            while ends != 0:
                if pierces(start, positions[other[lowest_bit(wp.uint64(ends)) & 3]] - origin, u, v, normal):
                    return True
                ends = ends & (ends - 1)
        corner += 1
    return False


@wp.func
def _mark_if_crossing(mesh: MovingMesh, positions: wp.array[wp.vec3], quad: int, found: int):
    own, other = _vertices_of(mesh, quad), _vertices_of(mesh, found)
    if not _is_pierced(positions, own, other):
        if not _is_pierced(positions, other, own):
            return
    if _has_moved(mesh, positions, own) or _has_moved(mesh, positions, other):  # Or no retreat would ever end it.
        mesh.is_tangled[quad] = True
        mesh.is_tangled[found] = True
        mark_vertices(mesh, quad)
        mark_vertices(mesh, found)


@wp.kernel
def _bound_normals_kernel(first: int, starts: wp.array[int], normals: wp.array[wp.vec3], boxes: wp.array2d[wp.vec3]):
    """A thread owns a leaf's box."""
    leaf = first + wp.tid()
    low, high = wp.vec3(1.0), wp.vec3(-1.0)
    for quad in range(starts[edge_slot(leaf, 0, 0)], starts[edge_slot(leaf + 1, 0, 0)]):
        low, high = lowest(low, normals[quad]), highest(high, normals[quad])
    boxes[leaf, 0] = low
    boxes[leaf, 1] = high


@wp.func
def _least_cos(mesh: MovingMesh, leaf: int, normal: wp.vec3):
    """Return a lower bound on the cosines between a normal and those of a leaf's quads."""
    least = lowest(wp.cw_mul(normal, mesh.normal_boxes[leaf, 0]), wp.cw_mul(normal, mesh.normal_boxes[leaf, 1]))
    return least[0] + least[1] + least[2]


@wp.kernel
def _find_collisions_kernel(
    first: int,
    grid: Grid,  # That of `crossings`. Read from there, this kernel compiles to slower code.
    crossings: Crossings,
    mesh: MovingMesh,
    listed: wp.array[int],
    positions: wp.array[wp.vec3],
):
    """A thread tests one listed quad against those around it, and only sets flags. The lattice is the index.

    Where a surface without folds enters another, some of the faces that cross oppose each other.
    """
    quad = listed[first + wp.tid()]
    own = _vertices_of(mesh, quad)
    low, high = _box_of(positions, own)
    near, far = wp.vec3i(), wp.vec3i()
    for axis in range(3):
        near[axis] = int(wp.floor(low[axis] - _SEARCH_BELOW))
        far[axis] = int(wp.floor(high[axis] + _SEARCH_ABOVE))
    up = wp.vec3(mesh.normals[quad])
    under, over = _heights(positions, own, low, up)
    irregular = int(mesh.irregular[quad])
    most_cos = wp.where(irregular != 0, 2.0, _OPPOSED_COS)
    home = home_at(grid, leaf_coords_of(near))
    for i in range(near[0] >> 3, (far[0] >> 3) + 1):
        for j in range(near[1] >> 3, (far[1] >> 3) + 1):
            for k in range(near[2] >> 3, (far[2] >> 3) + 1):
                leaf = find_from(grid, home, wp.vec3i(i, j, k))
                if leaf >= grid.count:
                    continue
                if _least_cos(mesh, leaf, up) >= most_cos:
                    continue
                origin = wp.vec3i(i, j, k) * 8
                box_mask = slab_mask(near - origin, far - origin)
                start = wp.max(near[0] - origin[0], 0)
                stop = wp.min(far[0] - origin[0], 7) + 1
                for slot in range(edge_slot(leaf, start, 0), edge_slot(leaf, stop, 0)):
                    edges = crossings.edges[slot] & box_mask
                    while edges != NONE:
                        found = crossing_index(crossings, slot, lowest_bit(edges))
                        edges = edges & (edges - ONE)
                        if wp.dot(up, mesh.normals[found]) >= most_cos or found == quad:
                            continue
                        other = _vertices_of(mesh, found)
                        shared = _shared_corners(own, other)
                        if (
                            shared != 0
                            and (shared & irregular) == 0
                            and wp.dot(up, mesh.normals[found]) >= _OPPOSED_COS
                        ):
                            continue
                        least, most = _heights(positions, other, low, up)
                        if least > over + _HEIGHT_MARGIN or most < under - _HEIGHT_MARGIN:
                            continue
                        other_low, other_high = _box_of(positions, other)
                        if boxes_meet(low, high, other_low, other_high):
                            _mark_if_crossing(mesh, positions, quad, found)


def bound_normals(crossings: Crossings, normals: wp.array) -> wp.array:
    """Return the `normal_boxes` of a `MovingMesh`."""
    boxes = empty((crossings.grid.count, 2), wp.vec3, normals.device)
    launch(_bound_normals_kernel, len(boxes), crossings.starts, normals, boxes, cost=100)
    return boxes


def find_folds(mesh: MovingMesh, listed: wp.array, positions: wp.array) -> None:
    """Mark the vertices of the listed quads that are folded, and queue others that may cross for `find_collisions`."""
    launch(_find_folds_kernel, len(listed), mesh, listed, positions, cost=50)


def find_collisions(crossings: Crossings, mesh: MovingMesh, listed: wp.array, positions: wp.array) -> None:
    """Mark the vertices of the listed quads that cross another, and of that other."""
    launch(_find_collisions_kernel, len(listed), crossings.grid, crossings, mesh, listed, positions, cost=80)
