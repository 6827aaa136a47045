"""Areas, volumes, centroids and bounds of the faces of a mesh, by label.

Chunks of faces are added up, and then the chunks. They depend on neither the cores nor the device, and so the sums do
not. Float64 keeps the volume of a thin part far from the origin; it takes about a hundred operations for each face.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ..core.arrays import empty, full, upload
from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, is_fine_grained, launch
from .vertices import Vertices, point_of

wp.set_module_options(EXACT_OPTIONS)

_CHUNK = 512  # Faces that one thread adds up, at least.
_ONE_CHUNK = 20_000  # Faces. Fewer are not worth the second launch that adds up chunks.
_FACES_PER_ROW = 20  # At least, so that the rows of all chunks take less memory than the faces.
_FAR = wp.constant(wp.float64(np.inf))
# A row of a table has sums, and then six bounds: the low corner, and the high one negated, so that all are minima.
_BOUNDS = 6
_SUMS = 12
_SIGNED = [1, 2, 3, 4, 5, 10]  # The sums that a flip negates.
_Sums = wp.types.vector(_SUMS, wp.float64)
_PROJECTED, _SPANS, _MISNUMBERED, _LOOSE, _SURVEY_SUMS = range(5)


@dataclass(frozen=True)
class Moments:
    """Totals, with a row for each label."""

    table: np.ndarray

    @staticmethod
    def of_nothing() -> "Moments":
        return Moments(np.empty((0, _SUMS + _BOUNDS)))

    @property
    def area(self) -> np.ndarray:
        return self.table[:, 0]

    @property
    def agreement(self) -> np.ndarray:
        """Area that faces the way it was given, less area that was flipped."""
        return self.table[:, 1]

    @property
    def volume(self) -> np.ndarray:
        """Signed, of the cone from the origin. For an open surface it depends on where that lies."""
        return self.table[:, 2]

    @property
    def vector_area(self) -> np.ndarray:
        """The sum of area times normal."""
        return self.table[:, 3:6]

    @property
    def position_sum(self) -> np.ndarray:
        """The centroid times the area."""
        return self.table[:, 6:9]

    @property
    def faces(self) -> np.ndarray:
        return self.table[:, 9]

    @property
    def agreeing_faces(self) -> np.ndarray:
        """The number of faces that face the way they were given, less the number that were flipped."""
        return self.table[:, 10]

    @property
    def unwound_faces(self) -> np.ndarray:
        """The number of faces that were given both ways, or not at all."""
        return self.table[:, 11]

    @property
    def boxes(self) -> np.ndarray:
        """(2, labels, 3): the low and then the high corners, infinite for an unused label."""
        return np.stack([self.table[:, -6:-3], -self.table[:, -3:]])

    def merged(self, labels: np.ndarray, signs: np.ndarray, count: int) -> "Moments":
        """Return the totals of `count` new labels, given one for each row, and -1 where that row is flipped."""
        sums = self.table[:, :_SUMS].copy()
        sums[:, _SIGNED] *= signs[:, None]
        totals = np.bincount(
            (labels[:, None] * np.int64(_SUMS) + np.arange(_SUMS)).ravel(), sums.ravel(), count * _SUMS
        )
        bounds = np.full(count * _BOUNDS, np.inf)
        places = labels[:, None] * np.int64(_BOUNDS) + np.arange(_BOUNDS)
        np.minimum.at(bounds, places.ravel(), self.table[:, _SUMS:].ravel())
        return Moments(np.hstack([totals.reshape(count, _SUMS), bounds.reshape(count, _BOUNDS)]))


@dataclass(frozen=True)
class Survey:
    """What one pass over a mesh finds, in the units in which it was given."""

    is_sound: bool  # Whether the faces use all the vertices and no others, and those are finite.
    low: np.ndarray  # Of the faces.
    high: np.ndarray
    projected_area: float  # Along the three axes together.
    spans: float  # The sides of the faces' boxes together.

    def lattice_extent(self, voxel_size: float) -> tuple[float, float]:
        """Return about how many lines of a lattice the faces cross, and how many of its planes."""
        return self.projected_area / voxel_size / voxel_size, self.spans / voxel_size


@wp.func
def _lowest(a: wp.vec3d, b: wp.vec3d):
    return wp.vec3d(
        wp.where(a[0] < b[0], a[0], b[0]), wp.where(a[1] < b[1], a[1], b[1]), wp.where(a[2] < b[2], a[2], b[2])
    )


@wp.func
def _highest(a: wp.vec3d, b: wp.vec3d):
    return wp.vec3d(
        wp.where(a[0] > b[0], a[0], b[0]), wp.where(a[1] > b[1], a[1], b[1]), wp.where(a[2] > b[2], a[2], b[2])
    )


@wp.kernel
def _sum_moments_kernel(
    first: int,
    size: int,
    lanes: int,
    narrow: wp.array[wp.vec3],
    wide: wp.array[wp.vec3d],
    zero: wp.vec3d,
    scale: wp.float64,
    faces: wp.array[wp.vec3i],
    labels: wp.array[int],
    windings: wp.array[wp.int8],
    rows: wp.array3d[wp.float64],
):
    """A thread owns the rows of every `lanes`-th label, for a chunk of `size` faces. `lanes` is a power of two."""
    thread = first + wp.tid()
    chunk, lane = thread // lanes, thread % lanes
    for own in range(lane, rows.shape[1], lanes):
        for column in range(rows.shape[2]):
            rows[chunk, own, column] = wp.where(column < _SUMS, wp.float64(0.0), _FAR)
    item, stop = int(chunk * size), wp.min((chunk + 1) * size, faces.shape[0])
    while item < stop:
        label = labels[unsigned(item)] + 0
        if label & (lanes - 1) != lane:
            item += 1
            continue
        sums, low, high = _Sums(), wp.vec3d(_FAR), wp.vec3d(-_FAR)
        while item < stop:  # Through a run of one label, whose sums stay in registers.
            if labels[unsigned(item)] != label:
                break
            face = faces[unsigned(item)]
            a, b, c = point_of(narrow, wide, face[0]), point_of(narrow, wide, face[1]), point_of(narrow, wide, face[2])
            low = _lowest(_lowest(a, b), _lowest(c, low))
            high = _highest(_highest(a, b), _highest(c, high))
            p, q, r = (a - zero) * scale, (b - zero) * scale, (c - zero) * scale
            normal = wp.cross(q - p, r - p) * wp.float64(0.5)
            area = wp.length(normal)
            centre = (p + q + r) * wp.float64(1.0 / 3.0)
            winding = wp.float64(1.0)
            if windings.shape[0] > 0:
                winding = wp.float64(windings[unsigned(item)])
            volume = wp.dot(centre, normal) * wp.float64(1.0 / 3.0)
            moment = centre * area
            one = wp.float64(1.0)
            sums = sums + _Sums(
                area, area * winding, volume, normal[0], normal[1], normal[2],
                moment[0], moment[1], moment[2], one, winding, one - wp.abs(winding),
            )  # fmt: skip
            item += 1
        for entry in range(_SUMS):
            rows[chunk, label, entry] = rows[chunk, label, entry] + sums[entry]
        for axis in range(3):
            rows[chunk, label, _SUMS + axis] = wp.min(rows[chunk, label, _SUMS + axis], low[axis])
            rows[chunk, label, _SUMS + 3 + axis] = wp.min(rows[chunk, label, _SUMS + 3 + axis], -high[axis])


@wp.kernel
def _survey_kernel(
    first: int,
    size: int,
    narrow: wp.array[wp.vec3],
    wide: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    is_used: wp.array[bool],
    rows: wp.array3d[wp.float64],
):
    """A thread owns the row of a chunk of `size` faces. Threads only ever set `is_used`."""
    chunk = first + wp.tid()
    projected, spans = wp.vec3d(), wp.vec3d()
    low, high = wp.vec3d(_FAR), wp.vec3d(-_FAR)
    misnumbered = int(0)
    for item in range(chunk * size, wp.min((chunk + 1) * size, faces.shape[0])):
        face = faces[unsigned(item)]
        if wp.min(face) < 0 or wp.max(face) >= is_used.shape[0]:
            misnumbered += 1
            continue
        for corner in range(3):
            is_used[unsigned(face[corner])] = True
        a, b, c = point_of(narrow, wide, face[0]), point_of(narrow, wide, face[1]), point_of(narrow, wide, face[2])
        projected += wp.abs(wp.cross(b - a, c - a))
        spans += wp.abs(b - a) + wp.abs(c - b) + wp.abs(a - c)
        low = _lowest(_lowest(a, b), _lowest(c, low))
        high = _highest(_highest(a, b), _highest(c, high))
    rows[chunk, 0, _PROJECTED] = (projected[0] + projected[1] + projected[2]) * wp.float64(0.5)
    rows[chunk, 0, _SPANS] = (spans[0] + spans[1] + spans[2]) * wp.float64(0.5)
    rows[chunk, 0, _MISNUMBERED] = wp.float64(misnumbered)
    rows[chunk, 0, _LOOSE] = wp.float64(0.0)
    for axis in range(3):
        rows[chunk, 0, _SURVEY_SUMS + axis] = low[axis]
        rows[chunk, 0, _SURVEY_SUMS + 3 + axis] = -high[axis]


@wp.kernel
def _count_loose_kernel(first: int, size: int, is_used: wp.array[bool], rows: wp.array3d[wp.float64]):
    """A thread owns the count of a chunk of `size` vertices."""
    chunk = first + wp.tid()
    loose = int(0)
    for vertex in range(chunk * size, wp.min((chunk + 1) * size, is_used.shape[0])):
        loose += int(not is_used[unsigned(vertex)])
    rows[chunk, 0, _LOOSE] = wp.float64(loose)


@wp.kernel
def _fold_rows_kernel(first: int, rows: wp.array3d[wp.float64], table: wp.array2d[wp.float64]):
    """A thread owns an entry of the table, and combines those of all chunks."""
    thread = first + wp.tid()
    label, column = thread // rows.shape[2], thread % rows.shape[2]
    total = wp.float64(rows[0, label, column])
    for chunk in range(1, rows.shape[0]):
        value = rows[chunk, label, column]
        total = wp.where(column < rows.shape[2] - _BOUNDS, total + value, wp.where(value < total, value, total))
    table[label, column] = total


def _chunk_for(faces: wp.array) -> int:
    return _ONE_CHUNK if len(faces) < _ONE_CHUNK else _CHUNK


def _folded(rows: wp.array, vertices: Vertices) -> np.ndarray:
    """Return the [label, column] table of [chunk, label, column] `rows`."""
    if len(rows) == 1:
        return vertices.read(rows)[0][0].copy()
    table = empty(rows.shape[1:], wp.float64, rows.device)
    launch(_fold_rows_kernel, table.size, rows, table, cost=2 * len(rows))
    return vertices.read(table)[0].copy()


def measure(
    vertices: Vertices, faces: wp.array, labels: wp.array, count: int, windings: "wp.array | None" = None
) -> Moments:
    """Return the totals, in voxels, of the faces of each of `count` labels.

    `windings` is 1 or -1 for the way that a face was given to face, or 0 for both. Without them all are 1.
    """
    if count == 0:
        return Moments.of_nothing()
    size = max(_chunk_for(faces), _FACES_PER_ROW * count)
    lanes = 1 << (min(size // _CHUNK, count) - 1).bit_length() if is_fine_grained(faces.device) else 1
    rows = empty((len(faces) // size + 1, count, _SUMS + _BOUNDS), wp.float64, faces.device)
    placed = *vertices.arguments, wp.vec3d(*vertices.zero), wp.float64(1 / vertices.voxel_size)
    cost = 10 * len(faces) / len(rows) / lanes
    launch(_sum_moments_kernel, len(rows) * lanes, size, lanes, *placed, faces, labels, windings, rows, cost=cost)
    table = _folded(rows, vertices)
    table[:, -6:-3], table[:, -3:] = vertices.to_voxels(table[:, -6:-3]), -vertices.to_voxels(-table[:, -3:])
    return Moments(table)


def moments(
    positions: np.ndarray, faces: np.ndarray, labels: np.ndarray, count: int, signs: np.ndarray | None = None
) -> Moments:
    """Return what `measure` does, on the host, for float32 or float64 `positions`. Faces flip where `signs` is -1."""
    if signs is None:
        return measure(Vertices.of(positions), upload(faces, wp.vec3i), upload(labels, wp.int32), count)
    halves = moments(positions, faces, 2 * labels + (signs < 0), 2 * count)
    return halves.merged(np.arange(count).repeat(2), np.tile([1, -1], count), count)


def boxes_of(positions: np.ndarray, faces: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return the `boxes` of `moments`."""
    return moments(positions, faces, labels, count).boxes


def survey(vertices: Vertices, faces: wp.array, allows_loose: bool = False) -> Survey:
    """Check, bound and size up a mesh, whose faces may name any vertices."""
    size = _chunk_for(faces)
    rows = empty((len(faces) // size + 1, 1, _SURVEY_SUMS + _BOUNDS), wp.float64, faces.device)
    is_used = full(len(vertices), 0, wp.bool, faces.device)
    launch(_survey_kernel, len(rows), size, *vertices.arguments, faces, is_used, rows, cost=8 * size)
    if not allows_loose:
        size = len(vertices) // len(rows) + 1
        launch(_count_loose_kernel, len(rows), size, is_used, rows, cost=size / 4)
    (row,) = _folded(rows, vertices)
    is_sound = not (row[_MISNUMBERED] or row[_LOOSE]) and bool(np.isfinite(row[_SPANS]))
    return Survey(is_sound, row[-6:-3], -row[-3:], float(row[_PROJECTED]), float(row[_SPANS]))


def normalized(vectors: np.ndarray) -> np.ndarray:
    """Return the (n, 3) `vectors` at unit length. A zero vector stays zero."""
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)


def lattice_extent(positions: np.ndarray, faces: np.ndarray) -> tuple[float, float]:
    """Return about how many lines of the unit lattice the faces cross, and how many of its planes."""
    return survey(Vertices.of(positions), upload(faces, wp.vec3i), allows_loose=True).lattice_extent(1)
