"""Cut triangles into pieces of about two voxels, wherever there is no core right behind them."""

import warp as wp

from ...core.arrays import empty, full, read_back, scan
from ...core.bits import bit_of, unsigned
from ...core.launch import OPTIONS, is_fine_grained, launch
from ...core.minmax import larger
from ...grid.grid import Grid, find, leaf_coords_of, neighbour, sample_below, sign_at
from ...spatial.fixed_point import Triangles, longest_side_first, to_voxels

wp.set_module_options(OPTIONS | {"max_unroll": 1})  # Nothing here vectorises, and copies take long to compile.

_PIECE = 2.0  # In voxels: the longest side of a piece's bounding rectangle.
THICKEST = 1.75  # In voxels, a little over a cell's diagonal. Any thicker wall or rod holds together when sampled.
BEHIND = 0.9  # In voxels. The sample nearest to a point this far behind a flat face is behind it too.
SOLID, CAP, SHEET = 0, 1, 2  # What a face belongs to.
_IN_REACH = 10.0  # In voxels from a leaf's centre: the points whose tests stay within its neighbours.
_ROWS = 8  # Of pieces, in a block. What a block yields does not depend on which thread cuts it.
_GPU_THREADS = 1 << 18  # Faces are shared among threads until there are about so many.
_MOST_SHARES = 256


@wp.struct
class Pieces:
    """Small triangles, with an entry for each."""

    corners: wp.array[wp.mat33]  # A corner in each row, in voxels.
    faces: wp.array[int]  # The face that each was cut from.
    is_kept: wp.array[bool]  # Whether it belongs to a middle sheet.
    caps: wp.vec2i  # The range of faces that close holes. Those of solids come before it, and sheets after.


@wp.func
def kind_of(caps: wp.vec2i, face: int):
    """Return `SOLID`, `CAP` or `SHEET`."""
    return int(face >= caps[0]) + int(face >= caps[1])


@wp.func
def centroid_of(piece: wp.mat33):
    return (piece[0] + piece[1] + piece[2]) * (1.0 / 3.0)


@wp.func
def normal_of(piece: wp.mat33):
    return wp.normalize(wp.cross(piece[1] - piece[0], piece[2] - piece[0]))


@wp.func
def _steps(length: float):
    """Return how many pieces a length is cut into."""
    return wp.max(int(wp.ceil(length * (1.0 / _PIECE))), 1)


@wp.func
def _is_set(grid: Grid, masks: wp.array2d[wp.uint64], leaf: int, p: wp.vec3):
    """Return the bit of the sample below a point, which is counted from a leaf before `leaf` on each axis."""
    x, y, z = int(p[0]) & 31, int(p[1]) & 31, int(p[2]) & 31
    found = neighbour(grid, leaf, x - 8, y - 8, z - 8)
    return bit_of(masks[found, x & 7], (y & 7) * 8 + (z & 7))


@wp.func
def _is_thick(grid: Grid, core: wp.array2d[wp.uint64], leaf: int, p: wp.vec3, normal: wp.vec3):
    """Return whether the cell and the sample that lie wholly behind a flat face at `p` are inside."""
    if leaf >= grid.count:
        return leaf > grid.count
    has_core = _is_set(grid, core, leaf, p - normal * THICKEST)
    return (has_core & _is_set(grid, grid.masks, leaf, p + (wp.vec3(0.5) - normal * BEHIND))) != 0


@wp.func
def _is_covered(grid: Grid, core: wp.array2d[wp.uint64], leaf: int, p: wp.vec3, normal: wp.vec3, is_sheet: bool):
    """Return `_is_thick`. A sheet has no behind, so the solid may be on either side of it."""
    direction = wp.vec3(normal)
    sides = 1 + int(is_sheet)
    while sides > 0:  # A loop, since a second copy of the test slows down closed meshes too.
        if _is_thick(grid, core, leaf, p, direction):
            return True
        direction = -direction
        sides -= 1
    return False


@wp.func
def _is_buried(buried: Grid, p: wp.vec3):
    if buried.count == 0:
        return False
    return sign_at(buried, sample_below(p)) != 0


@wp.func
def _leaf_around(grid: Grid, p: wp.vec3):
    """Return the leaf that holds a point, and the place from which `_is_set` counts."""
    coords = leaf_coords_of(sample_below(p))
    return find(grid, coords), wp.vec3(coords * 8 - wp.vec3i(8))


@wp.func
def _emit(
    a: wp.vec3,
    b: wp.vec3,
    c: wp.vec3,
    is_forward: bool,
    face: int,
    slot: int,
    pieces: wp.array[wp.mat33],
    owners: wp.array[int],
):
    """Store a piece, unless this pass only counts, and return the next slot."""
    if pieces.shape[0] > 0:
        pieces[slot] = wp.matrix_from_rows(a, wp.where(is_forward, b, c), wp.where(is_forward, c, b))
        owners[slot] = face
    return slot + 1


@wp.kernel
def _cut_shallow_pieces_kernel(
    first: int,
    share_bits: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    caps: wp.vec2i,
    grid: Grid,
    core: wp.array2d[wp.uint64],
    buried: Grid,
    starts: wp.array[int],
    pieces: wp.array[wp.mat33],
    owners: wp.array[int],
):
    """A thread owns one of a face's `2 ** share_bits` shares of blocks. It counts its pieces into `starts` while
    `pieces` is empty, and stores them afterwards.
    """
    item = unsigned(first + wp.tid())
    face, share = item >> share_bits, item & ((1 << share_bits) - 1)
    slot = starts[item]
    if pieces.shape[0] > 0 and slot == starts[item + 1]:
        return
    is_sheet = kind_of(caps, face) == SHEET
    corners = faces[unsigned(face)]
    a = to_voxels(points[unsigned(corners[0])])
    b = to_voxels(points[unsigned(corners[1])])
    apex = to_voxels(points[unsigned(corners[2])])
    normal = wp.normalize(wp.cross(b - a, apex - a))
    if not is_sheet and normal == wp.vec3():
        return
    centroid = (a + b + apex) * (1.0 / 3.0)
    leaf, corner = _leaf_around(grid, centroid)
    if larger(wp.length_sq(b - a), larger(wp.length_sq(apex - b), wp.length_sq(a - apex))) <= _PIECE * _PIECE:
        if share > 0:
            return
        if not _is_covered(grid, core, leaf, centroid - corner, normal, is_sheet) and not _is_buried(buried, centroid):
            slot = _emit(a, b, apex, True, face, slot, pieces, owners)
    else:
        start, second, third = longest_side_first(points, faces, face)
        a, b, apex = to_voxels(start), to_voxels(second), to_voxels(third)
        # Two right triangles, each cut in rows from its tip: slivers cut up well that way.
        foot = a + (b - a) * (wp.dot(apex - a, b - a) / wp.length_sq(b - a))
        height = wp.length(apex - foot)
        home, home_corner = int(leaf), wp.vec3(corner)
        for half in range(2):
            tip = wp.where(half == 0, a, b)
            rows = _steps(wp.length(foot - tip))
            per_row = 1.0 / float(rows)
            # The first half of the shares have the first right triangle, so that the pieces keep their order.
            blocks = (rows + _ROWS - 1) // _ROWS
            own = 2 * share - (half << share_bits)
            row = int(_ROWS * wp.clamp((own * blocks) >> share_bits, 0, blocks))
            last = wp.min(_ROWS * (((own + 2) * blocks) >> share_bits), rows)
            while row < last:
                if row % _ROWS == 0:
                    leaf = home
                    corner = home_corner
                near, far = float(row) * per_row, float(row + 1) * per_row
                columns = _steps(height * far)
                across = (apex - foot) * (1.0 / float(columns))
                column = int(0)
                while column < columns:
                    left = foot - tip + across * float(column)
                    p, q = tip + left * near, tip + (left + across) * far
                    centroid = (p + q) * 0.5
                    gaps = wp.abs(centroid - corner - wp.vec3(12.0))
                    if larger(larger(gaps[0], gaps[1]), gaps[2]) > _IN_REACH or leaf >= grid.count:
                        leaf, corner = _leaf_around(grid, centroid)
                    if not _is_covered(grid, core, leaf, centroid - corner, normal, is_sheet) and not _is_buried(
                        buried, centroid
                    ):
                        slot = _emit(p, tip + left * far, q, half == 0, face, slot, pieces, owners)
                        if row > 0:
                            slot = _emit(p, q, tip + (left + across) * near, half == 0, face, slot, pieces, owners)
                    column += 1
                row += 1
    if pieces.shape[0] == 0:
        starts[item] = slot


def share_bits_for(triangles: Triangles) -> int:
    """Return the logarithm of the number of threads that share each face. On a GPU, one would take too long."""
    if not is_fine_grained(triangles.faces.device):
        return 0
    blocks = int((triangles.high - triangles.low).max() / (_PIECE * _ROWS))
    return max(min(2 * blocks, _MOST_SHARES, _GPU_THREADS // len(triangles.faces)).bit_length() - 1, 0)


class Cutter:
    """Counts the pieces that have no `core` behind them and lie in no `buried` cell, before any memory goes to them."""

    def __init__(
        self, triangles: Triangles, caps: tuple[int, int], grid: Grid, core: wp.array, buried: "Grid | None" = None
    ) -> None:
        self._caps = wp.vec2i(*caps)
        self._bits = bits = share_bits_for(triangles)
        self._starts = full((len(triangles.faces) << bits) + 1, 0, wp.int32, core.device)
        self.starts = self._starts[:: 1 << bits] if bits else self._starts  # Of each face's pieces.
        self._given = bits, triangles.points, triangles.faces, self._caps, grid, core, buried or Grid(), self._starts
        self._cost = 60 + 600 * grid.count / (len(triangles.faces) << bits)
        self._launch(None, None)
        self.count = scan(self._starts)

    def count_of_sheets(self) -> int:
        """Return how many of the pieces come from sheets."""
        first = self._caps[1] << self._bits
        return self.count - int(read_back(self._starts[first : first + 1])[0])

    def cut(self) -> Pieces:
        """Return the pieces. None is kept yet."""
        device = self.starts.device
        pieces = Pieces()
        pieces.caps = self._caps
        pieces.corners = empty(self.count, wp.mat33, device)
        pieces.faces = empty(self.count, wp.int32, device)
        pieces.is_kept = full(self.count, 0, wp.bool, device)
        if self.count:
            self._launch(pieces.corners, pieces.faces)
        return pieces

    def _launch(self, corners: "wp.array | None", owners: "wp.array | None") -> None:
        launch(_cut_shallow_pieces_kernel, len(self._starts) - 1, *self._given, corners, owners, cost=self._cost)
