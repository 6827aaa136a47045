"""Areas, volumes, centroids and bounds of the faces of a mesh, by label. Units are those of the positions."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ..core.launch import EXACT_OPTIONS, launch_on_host, run_on_host

wp.set_module_options(EXACT_OPTIONS)

_Sums = wp.types.vector(9, wp.float64)
_CHUNK = 20_000  # Faces that one thread adds up. It does not depend on the cores, and so neither do the sums.


@dataclass(frozen=True)
class Moments:
    """Totals, with a row for each label."""

    area: np.ndarray
    agreement: np.ndarray  # Area that faces the way it was given, less area that was flipped.
    volume: np.ndarray  # Signed, of the cone from the origin. For an open surface it depends on where that lies.
    vector_area: np.ndarray  # The sum of area times normal.
    position_sum: np.ndarray  # The centroid times the area.


@wp.func
def _doubled_area(positions: wp.array[wp.vec3d], face: wp.vec3i):
    return wp.cross(positions[face[1]] - positions[face[0]], positions[face[2]] - positions[face[0]])


@wp.kernel
def _sum_moments_kernel(
    first: int,
    size: int,
    positions: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    labels: wp.array[int],
    signs: wp.array[wp.int8],
    windings: wp.array[wp.int8],
    sums: wp.array2d[_Sums],
):
    """A thread owns a chunk of `size` faces, and a row of `sums`."""
    chunk = first + wp.tid()
    for item in range(chunk * size, wp.min((chunk + 1) * size, faces.shape[0])):
        face = faces[item]
        sign = wp.float64(signs[item])
        normal = _doubled_area(positions, face) * wp.float64(0.5)
        area = wp.length(normal)
        normal *= sign
        centre = (positions[face[0]] + positions[face[1]] + positions[face[2]]) * wp.float64(1.0 / 3.0)
        agreement = area * sign * wp.float64(windings[item])
        volume = wp.dot(centre, normal) / wp.float64(3.0)
        moment = centre * area
        own = _Sums(area, agreement, volume, normal[0], normal[1], normal[2], moment[0], moment[1], moment[2])
        sums[chunk, labels[item]] = sums[chunk, labels[item]] + own


@wp.kernel
def _sum_extents_kernel(
    first: int, positions: wp.array[wp.vec3d], faces: wp.array[wp.vec3i], sums: wp.array2d[wp.float64]
):
    """A thread owns a chunk of faces, and a row of `sums`."""
    chunk = first + wp.tid()
    projected, spans = wp.vec3d(), wp.vec3d()
    for item in range(chunk * _CHUNK, wp.min((chunk + 1) * _CHUNK, faces.shape[0])):
        face = faces[item]
        a, b, c = positions[face[0]], positions[face[1]], positions[face[2]]
        projected += wp.abs(_doubled_area(positions, face))
        spans += wp.abs(b - a) + wp.abs(c - b) + wp.abs(a - c)
    sums[chunk, 0] = (projected[0] + projected[1] + projected[2]) * wp.float64(0.5)
    sums[chunk, 1] = (spans[0] + spans[1] + spans[2]) * wp.float64(0.5)


@wp.kernel
def _bound_labels_kernel(
    positions: wp.array[wp.vec3d], faces: wp.array[wp.vec3i], labels: wp.array[int], boxes: wp.array2d[wp.vec3d]
):
    """One thread bounds all the faces."""
    for item in range(faces.shape[0]):
        a, b, c = positions[faces[item][0]], positions[faces[item][1]], positions[faces[item][2]]
        boxes[0, labels[item]] = wp.min(wp.min(boxes[0, labels[item]], a), wp.min(b, c))
        boxes[1, labels[item]] = wp.max(wp.max(boxes[1, labels[item]], a), wp.max(b, c))


def boxes_of(positions: np.ndarray, faces: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return (2, count, 3): the low and then the high corner of each label's faces, infinite for an unused label."""
    boxes = np.stack([np.full((count, 3), np.inf), np.full((count, 3), -np.inf)])
    run_on_host(_bound_labels_kernel, positions, faces, labels, boxes)
    return boxes


def moments(
    positions: np.ndarray,
    faces: np.ndarray,
    labels: np.ndarray,
    count: int,
    signs: np.ndarray | None = None,
    windings: np.ndarray | None = None,
) -> Moments:
    """Return the totals of the faces of each of `count` labels.

    A face is flipped where `signs` is -1. `windings` is 1 or -1 for the way that it was given to face, or 0 for both.
    """
    size = max(_CHUNK, 10 * count)
    chunks = np.zeros((len(faces) // size + 1, count, 9))
    ones = np.ones(len(faces), np.int8)
    given = (ones if each is None else each for each in (signs, windings))
    launch_on_host(
        _sum_moments_kernel, len(chunks), size, positions, faces, labels, *given, chunks, work=12 * len(faces)
    )
    sums = chunks.sum(axis=0)
    return Moments(sums[:, 0], sums[:, 1], sums[:, 2], sums[:, 3:6], sums[:, 6:])


def normalized(vectors: np.ndarray) -> np.ndarray:
    """Return the (n, 3) `vectors` at unit length. A zero vector stays zero."""
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)


def lattice_extent(positions: np.ndarray, faces: np.ndarray) -> tuple[float, float]:
    """Return about how many lines of the unit lattice the faces cross, and how many of its planes."""
    sums = np.zeros((len(faces) // _CHUNK + 1, 2))
    launch_on_host(_sum_extents_kernel, len(sums), positions, faces, sums, work=8 * len(faces))
    return float(sums[:, 0].sum()), float(sums[:, 1].sum())
