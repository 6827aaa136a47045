"""Bring the few faces of a mesh that need care to the host, as a small mesh of their own, and put them back edited."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ..core.arrays import empty, full, upload
from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, launch
from .connectivity import OPEN, carry_twins, find_twins
from .vertices import Vertices

wp.set_module_options(EXACT_OPTIONS)

_CHUNK = 256  # Faces that one thread looks through.
_FIRST_RECORDS = 256  # So many come with their count, in one read-back.
_MOST = 0.25  # The share of the faces above which it is quicker to take them all.
_FACE, _LABEL, _CORNERS, _TWINLESS, _COLUMNS = 0, 1, 2, 5, 6  # Of a record. `_TWINLESS` has a bit for each side.


@dataclass(frozen=True)
class Excerpt:
    """Some faces and their vertices, numbered anew in their old order.

    A half-edge whose twin was left behind is its own twin.
    """

    positions: np.ndarray  # In voxels.
    faces: np.ndarray
    twins: np.ndarray
    labels: np.ndarray  # For each face, if the mesh had any.
    face_numbers: np.ndarray | None  # In the mesh, as are the next. None if this is all of it.
    vertex_numbers: np.ndarray | None
    mesh_vertices: int  # How many the mesh has.

    def in_mesh(self, faces: np.ndarray) -> np.ndarray:
        """Return faces with the mesh's numbers for their vertices. Vertices added to these follow the mesh's."""
        if self.vertex_numbers is None:
            return faces
        added = faces - np.int32(len(self.vertex_numbers))
        return np.where(added < 0, self.vertex_numbers.take(faces, mode="clip"), added + np.int32(self.mesh_vertices))


@wp.kernel
def _mark_flaws_kernel(first: int, faces: wp.array[wp.vec3i], twins: wp.array[int], is_flawed: wp.array[bool]):
    """A thread looks at a face. Threads only ever set `is_flawed`, at the ends of twinless or collapsed edges."""
    face = unsigned(first + wp.tid())
    corners = faces[face]
    for side in range(3):
        start, end = corners[side], corners[(side + 1) % 3]
        if twins[unsigned(face * 3 + side)] < 0 or start == end:
            is_flawed[start] = True
            is_flawed[end] = True


@wp.kernel
def _mark_around_kernel(first: int, faces: wp.array[wp.vec3i], is_flawed: wp.array[bool], is_wanted: wp.array[bool]):
    """A thread owns a face."""
    face = unsigned(first + wp.tid())
    corners = faces[face]
    flaws = int(0)
    for corner in range(3):
        flaws += int(is_flawed[unsigned(corners[corner])])
    is_wanted[face] = flaws > 0


@wp.kernel
def _count_wanted_kernel(first: int, is_wanted: wp.array[bool], starts: wp.array[int]):
    """A thread owns the count of a chunk of faces."""
    chunk = first + wp.tid()
    face, count = int(chunk * _CHUNK), int(0)
    while face < wp.min((chunk + 1) * _CHUNK, is_wanted.shape[0]):
        count += int(is_wanted[unsigned(face)])
        face += 1
    starts[chunk] = count


@wp.kernel
def _record_wanted_kernel(
    first: int,
    faces: wp.array[wp.vec3i],
    twins: wp.array[int],
    labels: wp.array[int],
    is_wanted: wp.array[bool],
    starts: wp.array[int],
    records: wp.array2d[int],
):
    """A thread owns the records of a chunk of faces, if all records fit after the first row, which gets their count."""
    chunk = first + wp.tid()
    total = starts[starts.shape[0] - 1]
    if chunk == 0:
        records[0, 0] = total
    row = starts[chunk] + 1
    if total >= records.shape[0] or starts[chunk] == starts[chunk + 1]:
        return
    for face in range(chunk * _CHUNK, wp.min((chunk + 1) * _CHUNK, is_wanted.shape[0])):
        if is_wanted[unsigned(face)]:
            twinless = int(0)
            for side in range(3):
                records[row, _CORNERS + side] = faces[face][side]
                twinless += int(twins[face * 3 + side] < 0) << side
            records[row, _FACE] = face
            records[row, _TWINLESS] = twinless
            records[row, _LABEL] = 0
            if labels.shape[0] > 0:
                records[row, _LABEL] = labels[face]
            row += 1


@wp.kernel
def _keep_faces_kernel(
    first: int, old: wp.array[wp.vec3i], dropped: wp.array[int], places: wp.array[int], faces: wp.array[wp.vec3i]
):
    """A thread owns an old face, and its new place. The sorted `dropped` ones end with a number past them all."""
    face = unsigned(first + wp.tid())
    before = wp.lower_bound(dropped, face)
    place = wp.where(dropped[before] == face, -1, face - before)
    if places.shape[0] > 0:
        places[face] = place
    if place >= 0:
        faces[unsigned(place)] = old[face]


@wp.kernel
def _put_back_kernel(
    first: int, edits: wp.array2d[int], faces: wp.array[wp.vec3i], twins: wp.array[int], windings: wp.array[wp.int8]
):
    """A thread owns an edited face, whose row holds its place, corners, twins and winding."""
    item = first + wp.tid()
    place = edits[item, 0]
    faces[place] = wp.vec3i(edits[item, 1], edits[item, 2], edits[item, 3])
    for side in range(3):
        if edits[item, 4 + side] != place * 3 + side:
            twins[place * 3 + side] = edits[item, 4 + side]
    if windings.shape[0] > 0:
        windings[place] = wp.int8(edits[item, 7])


@wp.kernel
def _pick_faces_kernel(
    first: int, numbers: wp.array[int], faces: wp.array[wp.vec3i], labels: wp.array[int], picked: wp.array[wp.vec4i]
):
    """A thread owns a picked face's corners and label."""
    item = first + wp.tid()
    face = faces[numbers[item]]
    picked[item] = wp.vec4i(face[0], face[1], face[2], labels[numbers[item]])


def picked_faces(
    vertices: Vertices, faces: wp.array, labels: wp.array, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return on the host the [corner, face] positions, in voxels, and the labels of the faces with these `numbers`."""
    picked = empty(len(numbers), wp.vec4i, faces.device)
    launch(_pick_faces_kernel, len(numbers), upload(numbers, wp.int32, faces.device), faces, labels, picked)
    (found,) = vertices.read(picked)
    return vertices.to_voxels(vertices.given.take(found[:, :3].T, axis=0)), found[:, 3]


def faces_at_flaws(vertices: Vertices, faces: wp.array, twins: wp.array) -> wp.array:
    """Return a mask of the faces that share a vertex with an edge that has no twin, or no length by its numbers."""
    is_flawed, is_wanted = full(len(vertices), 0, wp.bool, faces.device), empty(len(faces), wp.bool, faces.device)
    launch(_mark_flaws_kernel, len(faces), faces, twins, is_flawed, cost=2)
    launch(_mark_around_kernel, len(faces), faces, is_flawed, is_wanted, cost=2)
    return is_wanted


def whole_of(vertices: Vertices, faces: wp.array, twins: wp.array, labels: "wp.array | None" = None) -> Excerpt:
    """Return an excerpt that is all of a mesh."""
    found = vertices.read(faces, twins, *([] if labels is None else [labels]))
    own_labels = np.empty(0, np.int32) if labels is None else found[2]
    return Excerpt(vertices.positions, found[0], found[1], own_labels, None, None, len(vertices))


def excerpt_of(
    vertices: Vertices, faces: wp.array, twins: wp.array, is_wanted: wp.array, labels: "wp.array | None" = None
) -> Excerpt | None:
    """Return the faces that a mask marks, or None if they are many. It must mark each that has a twinless edge."""
    if (records := _records(vertices, faces, twins, labels, is_wanted)) is None:
        return None
    numbers, corners = compacted(records[:, _CORNERS:_TWINLESS], len(vertices))
    own_twins = find_twins(corners)
    had_twin = (records[:, _TWINLESS, None] & np.array([1, 2, 4], np.int32)).ravel() == 0
    left_behind = np.flatnonzero(had_twin & (own_twins == OPEN))
    own_twins[left_behind] = left_behind
    positions = vertices.to_voxels(vertices.given.take(numbers, axis=0))
    return Excerpt(positions, corners, own_twins, records[:, _LABEL], records[:, _FACE], numbers, len(vertices))


def compacted(indices: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values of a few `indices` below `count`, and the indices as ranks among those."""
    ordered = np.sort(indices, axis=None)
    numbers = ordered[np.diff(ordered, prepend=np.int32(-1)) != 0]
    ranks = np.empty(count if len(numbers) else 0, np.int32)  # Only the pages that are used get any memory.
    ranks[numbers] = np.arange(len(numbers), dtype=np.int32)
    return numbers, ranks.take(indices)


def _records(
    vertices: Vertices, faces: wp.array, twins: wp.array, labels: "wp.array | None", is_wanted: wp.array
) -> np.ndarray | None:
    """Return a record for each face that is wanted, or None if there are many."""
    chunks = len(faces) // _CHUNK + 1
    starts = empty(chunks + 1, wp.int32, faces.device)
    launch(_count_wanted_kernel, len(starts), is_wanted, starts, cost=_CHUNK / 4)
    wp.utils.array_scan(starts, starts, inclusive=False)
    room = _FIRST_RECORDS
    while True:
        records = empty((room + 1, _COLUMNS), wp.int32, faces.device)
        cost = 2 + 20 * room / chunks
        launch(_record_wanted_kernel, chunks, faces, twins, labels, is_wanted, starts, records, cost=cost)
        (found,) = vertices.read(records)
        if (count := int(found[0, 0])) <= room:
            return found[1 : count + 1]
        if count > _MOST * len(faces):
            return None
        room = count


@dataclass(frozen=True)
class Edit:
    """What became of an excerpt. Its faces that are kept come first, in their order, and new ones follow."""

    faces: np.ndarray
    twins: np.ndarray
    windings: np.ndarray  # As `measure` takes them.
    origins: np.ndarray  # Of those that are kept.


def put_back(
    faces: wp.array, twins: wp.array, excerpt: Excerpt, edit: Edit, spare: "wp.array | None"
) -> "tuple[wp.array, wp.array, wp.array | None]":
    """Return the faces, twins and windings of a mesh whose excerpt was edited.

    It takes over `twins`, and any `spare` array of faces, whose memory has been touched already.
    """
    device, has_windings = faces.device, bool((edit.windings != 1).any())
    if excerpt.face_numbers is None:
        windings = upload(edit.windings, wp.int8, device) if has_windings else None
        return upload(edit.faces, wp.vec3i, device), upload(edit.twins, wp.int32, device), windings
    dropped = np.append(np.delete(excerpt.face_numbers, edit.origins), np.int32(len(faces)))
    kept, added = excerpt.face_numbers.take(edit.origins), len(edit.faces) - len(edit.origins)
    first_added = len(faces) + 1 - len(dropped)
    count = first_added + added
    edited = spare[:count] if spare is not None and 0 < count <= len(spare) else empty(count, wp.vec3i, device)
    places = empty(len(faces), wp.int32, device) if added or len(dropped) > 1 else None
    launch(_keep_faces_kernel, len(faces), faces, upload(dropped, wp.int32, device), places, edited, cost=3)
    if places is not None:
        twins = carry_twins(twins, places, full(len(edited), 0, wp.bool, device), 3 * len(edited))

    edits = np.empty((len(edit.faces), 8), np.int32)
    edits[:, 0] = own = np.append(kept - dropped.searchsorted(kept), first_added + np.arange(added))
    edits[:, 1:4], edits[:, 7] = excerpt.in_mesh(edit.faces), edit.windings
    half_edges = (3 * own[:, None] + np.arange(3)).ravel()
    edits[:, 4:7] = np.where(edit.twins < 0, edit.twins, half_edges.take(edit.twins, mode="clip")).reshape(-1, 3)
    windings = full(len(edited), 1, wp.int8, device) if has_windings else None
    launch(_put_back_kernel, len(edits), upload(edits, wp.int32, device), edited, twins, windings)
    return edited, twins, windings
