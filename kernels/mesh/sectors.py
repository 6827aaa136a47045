"""Group faces into parts that each wind one way, and rewrite a mesh part by part.

On the device, union-find joins the faces that wind alike into *sectors*. The host then joins sectors across the few
edges where the winding changes, and keeps each one's winding relative to its parent.
"""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ..core.arrays import empty, full, upload
from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, is_fine_grained, launch, launch_atomic, run_on_host, thread_count
from .components import join, root_of
from .connectivity import OPEN, corners_of
from .excerpts import Excerpt, excerpt_of, whole_of
from .vertices import Vertices

wp.set_module_options(EXACT_OPTIONS)

SOLID, FLIPPED_SOLID, SHEET, DROPPED = range(4)  # The fates of a sector's faces, in `regrouped`.
_FOLDED = 0.9  # The cosine between normals, above which two faces that wind against each other lie on each other.
_FEWEST_JOINED = 1 << 15  # Faces that a core joins by itself.
_JOINED_ON_GPU = 8
_CHUNK = 128  # Faces that one thread regroups.


@dataclass(frozen=True)
class Sectors:
    """The sets of faces that are joined by edges across which they wind alike, numbered by their first faces."""

    labels: wp.array  # For each face.
    count: int
    excerpt: Excerpt  # With every face at the border of a sector, and twins that may be changed.


@wp.kernel
def _join_within_chunks_kernel(
    first: int,
    size: int,
    corners: wp.array[int],
    twins: wp.array[int],
    parents: wp.array[int],
    pending: wp.array[wp.uint8],
    is_wanted: wp.array[bool],
):
    """A thread owns a chunk of `size` faces, and joins each to earlier ones. It sets a bit of `pending` for each side
    that leads to another chunk. Threads only ever set `is_wanted`, for the faces at a border.
    """
    start = (first + wp.tid()) * size
    for item in range(start, wp.min(start + size, parents.shape[0])):
        face = unsigned(item)
        parents[face] = face
        root, sides = int(face), int(0)
        for side in range(3):
            half_edge = unsigned(face * 3 + side)
            twin = twins[half_edge] + 0
            if twin < 0:
                is_wanted[face] = True
            elif twin < half_edge:
                other = unsigned(twin) // 3
                if corners[half_edge] == corners[unsigned(twin)]:
                    is_wanted[face] = True
                    is_wanted[other] = True
                elif other < start:
                    sides += 1 << side
                else:
                    theirs = root_of(parents, other)
                    parents[unsigned(wp.max(root, theirs))] = wp.min(root, theirs)
                    root = wp.min(root, theirs)
        pending[face] = wp.uint8(sides)


@wp.kernel
def _join_across_chunks_kernel(first: int, twins: wp.array[int], pending: wp.array[wp.uint8], parents: wp.array[int]):
    """A thread joins a face across its pending sides, atomically."""
    face = unsigned(first + wp.tid())
    sides = int(pending[face])
    if sides != 0:
        for side in range(3):
            if (sides >> side) & 1 != 0:
                join(parents, face, twins[face * 3 + side] // 3)


@wp.kernel
def _find_first_faces_kernel(first: int, parents: wp.array[int], labels: wp.array[int], is_wanted: wp.array[bool]):
    """A thread owns a face, and labels it with the first of its sector. That one is wanted."""
    face = unsigned(first + wp.tid())
    root = root_of(parents, face)
    labels[face] = root
    if root == face:
        is_wanted[face] = True


@wp.kernel
def _number_sectors_kernel(first: int, first_faces: wp.array[int], labels: wp.array[int]):
    """A thread owns a face's label."""
    face = unsigned(first + wp.tid())
    labels[face] = wp.lower_bound(first_faces, labels[face])


@wp.func
def _normal(positions: wp.array[wp.vec3d], corners: wp.array[int], face: int):
    a = positions[corners[face * 3]]
    return wp.normalize(wp.cross(positions[corners[face * 3 + 1]] - a, positions[corners[face * 3 + 2]] - a))


@wp.func
def _root_and_sign(parents: wp.array[int], signs: wp.array[wp.int8], node: int):
    """Return the root of a sector, and -1 if the two wind against each other or else 1."""
    root = int(node)
    sign = wp.int8(1)
    while parents[root] != root:
        signs[root] = signs[root] * signs[parents[root]]
        parents[root] = parents[parents[root]]
        sign *= signs[root]
        root = parents[root]
    return root, sign


@wp.kernel
def _join_sectors_kernel(
    positions: wp.array[wp.vec3d],
    corners: wp.array[int],
    sectors: wp.array[int],
    twins: wp.array[int],
    parents: wp.array[int],
    signs: wp.array[wp.int8],
):
    """One thread joins across the edges where the winding changes, and then turns `parents` into labels."""
    for half_edge in range(twins.shape[0]):
        twin = twins[unsigned(half_edge)] + 0
        if twin > half_edge and corners[unsigned(half_edge)] == corners[unsigned(twin)]:
            a, a_sign = _root_and_sign(parents, signs, sectors[half_edge // 3])
            b, b_sign = _root_and_sign(parents, signs, sectors[twin // 3])
            # Two faces that lie on each other and face the same way are two parts with a common rim.
            alike = wp.dot(_normal(positions, corners, half_edge // 3), _normal(positions, corners, twin // 3))
            if (a == b and a_sign == b_sign) or alike > wp.float64(_FOLDED):
                twins[twin] = OPEN
                twins[half_edge] = OPEN
            elif a != b:
                parents[wp.max(a, b)] = wp.min(a, b)
                signs[wp.max(a, b)] = -a_sign * b_sign
    count = int(0)
    for sector in range(parents.shape[0]):  # A parent comes before its children, and now holds their label.
        parent = parents[sector]
        signs[sector] = signs[sector] * signs[parent]
        parents[sector] = wp.where(parent == sector, count, parents[parent])
        count += int(parent == sector)


@wp.kernel
def _regroup_kernel(
    first: int,
    chunks: int,
    old: wp.array[wp.vec3i],
    labels: wp.array[int],
    fates: wp.array[wp.uint8],
    caps: wp.array[wp.vec3i],
    starts: wp.array[int],
    new_labels: wp.array[int],
    faces: wp.array[wp.vec3i],
):
    """A thread owns a chunk of faces, or else a cap. While `faces` is empty it counts its solids and its sheets."""
    chunk = first + wp.tid()
    if chunk >= chunks:
        faces[starts[chunks] + chunk - chunks] = caps[chunk - chunks]
        return
    is_filling = faces.shape[0] > 0
    solid, sheet = int(0), int(0)
    if is_filling:
        solid = starts[chunk]
        sheet = starts[chunks + chunk] + caps.shape[0]
    for item in range(chunk * _CHUNK, wp.min((chunk + 1) * _CHUNK, old.shape[0])):
        fate = int(fates[unsigned(labels[unsigned(item)])])
        if is_filling and fate != DROPPED:
            face = old[unsigned(item)]
            place = unsigned(wp.where(fate == SHEET, sheet, solid))
            faces[place] = wp.where(fate == FLIPPED_SOLID, wp.vec3i(face[0], face[2], face[1]), face)
            if new_labels.shape[0] > 0:
                new_labels[place] = labels[unsigned(item)]
        solid += int(fate < SHEET)
        sheet += int(fate == SHEET)
    if not is_filling:
        starts[chunk] = solid
        starts[chunks + chunk] = sheet


def find_sectors(vertices: Vertices, faces: wp.array, twins: wp.array) -> Sectors:
    """Return the sectors of a mesh."""
    count, device = len(faces), faces.device
    parents, labels = empty(count, wp.int32, device), empty(count, wp.int32, device)
    pending, is_wanted = empty(count, wp.uint8, device), full(count, 0, wp.bool, device)
    size = _JOINED_ON_GPU if is_fine_grained(device) else max(count // thread_count.get() + 1, _FEWEST_JOINED)
    mesh = corners_of(faces), twins
    launch(_join_within_chunks_kernel, -(-count // size), size, *mesh, parents, pending, is_wanted, cost=15 * size)
    if count > size:
        launch_atomic(_join_across_chunks_kernel, count, twins, pending, parents, cost=20)
    launch(_find_first_faces_kernel, count, parents, labels, is_wanted, cost=2)

    excerpt = None if vertices.is_on_host else excerpt_of(vertices, faces, twins, is_wanted, labels)
    excerpt = excerpt or whole_of(vertices, faces, twins, labels)
    numbers = np.arange(count, dtype=np.int32) if excerpt.face_numbers is None else excerpt.face_numbers
    first_faces = numbers[excerpt.labels == numbers]
    own_labels = first_faces.searchsorted(excerpt.labels).astype(np.int32)
    if len(first_faces) > 1:
        launch(_number_sectors_kernel, count, upload(first_faces, wp.int32, device), labels, cost=5)
    return Sectors(labels, len(first_faces), replace(excerpt, labels=own_labels, twins=excerpt.twins.copy()))


def join_sectors(sectors: Sectors) -> tuple[np.ndarray, np.ndarray]:
    """Return for each sector its part, and the sign that makes that part wind one way.

    A surface with no consistent winding gets its seam where it was given one: there the excerpt's twins become `OPEN`.
    """
    labels, signs, excerpt = np.arange(sectors.count, dtype=np.int32), np.ones(sectors.count, np.int8), sectors.excerpt
    mesh = excerpt.positions, excerpt.faces.ravel(), excerpt.labels, excerpt.twins
    run_on_host(_join_sectors_kernel, *mesh, labels, signs)
    return labels, signs


def label_parts(positions: np.ndarray, faces: np.ndarray, twins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, on the host, each face's part and the sign that makes that part wind one way."""
    if len(faces) == 0:
        return np.empty(0, np.int32), np.empty(0, np.int8)
    sectors = find_sectors(Vertices.of(positions), upload(faces, wp.vec3i), upload(twins, wp.int32))
    labels, signs = join_sectors(sectors)
    return labels.take(sectors.excerpt.labels), signs.take(sectors.excerpt.labels)


def regrouped(
    faces: wp.array, sectors: Sectors, fates: np.ndarray, caps: np.ndarray, count: int, with_labels: bool
) -> "tuple[wp.array, wp.array | None]":
    """Return `count` faces: those of the `SOLID` sectors, then `caps`, then those of each `SHEET`; and if asked for,
    the sectors of all but the caps. If nothing changes, they are the arrays that were given.
    """
    if len(caps) == 0 and fates.min() == fates.max() in (SOLID, SHEET):
        return faces, sectors.labels
    device, chunks = faces.device, len(faces) // _CHUNK + 1
    starts, result = empty(2 * chunks, wp.int32, device), empty(count, wp.vec3i, device)
    labels = empty(count, wp.int32, device) if with_labels else None
    if count:
        added = upload(caps, wp.vec3i, device) if len(caps) else None
        given = chunks, faces, sectors.labels, upload(fates, wp.uint8, device), added, starts
        launch(_regroup_kernel, chunks, *given, None, None, cost=_CHUNK)
        wp.utils.array_scan(starts, starts, inclusive=False)
        launch(_regroup_kernel, chunks + len(caps), *given, labels, result, cost=3 * len(faces) / (chunks + len(caps)))
    return result, labels
