"""Sums over the faces of a mesh."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ..core.launch import EXACT_OPTIONS, launch_on_host, run_on_host

wp.set_module_options(EXACT_OPTIONS)

_Sums = wp.types.vector(9, wp.float64)
_CHUNK = 20_000  # Faces that one thread adds up. It does not depend on the cores, and so neither do the sums.


@dataclass(frozen=True)
class Moments:
    """Totals for each label. `volume` is that of the cone from the origin, so it moves with open surfaces."""

    area: np.ndarray
    agreement: np.ndarray  # Area that faces the way it was given, less area that was turned.
    volume: np.ndarray
    vector_area: np.ndarray
    position_sum: np.ndarray  # The centroid times the area.

    def volume_about(self, apex: np.ndarray) -> np.ndarray:
        return self.volume - np.einsum("ij,ij->i", apex, self.vector_area) / 3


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
    votes: wp.array[wp.int8],
    sums: wp.array2d[_Sums],
):
    chunk = first + wp.tid()
    for item in range(chunk * size, wp.min((chunk + 1) * size, faces.shape[0])):
        face, sign = faces[item], wp.float64(signs[item])
        normal = _doubled_area(positions, face) * wp.float64(0.5)
        area = wp.length(normal)
        normal *= sign
        centre = (positions[face[0]] + positions[face[1]] + positions[face[2]]) * wp.float64(1.0 / 3.0)
        vote, volume, moment = (
            area * sign * wp.float64(votes[item]),
            wp.dot(centre, normal) / wp.float64(3.0),
            centre * area,
        )
        own = _Sums(area, vote, volume, normal[0], normal[1], normal[2], moment[0], moment[1], moment[2])
        sums[chunk, labels[item]] = sums[chunk, labels[item]] + own


@wp.kernel
def _sum_extents_kernel(
    first: int, positions: wp.array[wp.vec3d], faces: wp.array[wp.vec3i], sums: wp.array2d[wp.float64]
):
    chunk, shadows, spans = first + wp.tid(), wp.vec3d(), wp.vec3d()
    for item in range(chunk * _CHUNK, wp.min((chunk + 1) * _CHUNK, faces.shape[0])):
        face = faces[item]
        a, b, c = positions[face[0]], positions[face[1]], positions[face[2]]
        shadows += wp.abs(_doubled_area(positions, face))
        spans += wp.abs(b - a) + wp.abs(c - b) + wp.abs(a - c)
    sums[chunk, 0] = (shadows[0] + shadows[1] + shadows[2]) * wp.float64(0.5)
    sums[chunk, 1] = (spans[0] + spans[1] + spans[2]) * wp.float64(0.5)


@wp.kernel
def _bound_labels_kernel(
    positions: wp.array[wp.vec3d], faces: wp.array[wp.vec3i], labels: wp.array[int], boxes: wp.array2d[wp.vec3d]
):
    for item in range(faces.shape[0]):
        a, b, c = positions[faces[item][0]], positions[faces[item][1]], positions[faces[item][2]]
        boxes[0, labels[item]] = wp.min(wp.min(boxes[0, labels[item]], a), wp.min(b, c))
        boxes[1, labels[item]] = wp.max(wp.max(boxes[1, labels[item]], a), wp.max(b, c))


def boxes_of(positions: np.ndarray, faces: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Give the lowest corners of `count` labels' faces, and then the highest. An unused label has infinite ones."""
    boxes = np.stack([np.full((count, 3), np.inf), np.full((count, 3), -np.inf)])
    run_on_host(_bound_labels_kernel, positions, faces, labels, boxes)
    return boxes


def moments(
    positions: np.ndarray,
    faces: np.ndarray,
    labels: np.ndarray,
    count: int,
    signs: np.ndarray | None = None,
    votes: np.ndarray | None = None,
) -> Moments:
    """Total the faces of each of `count` labels. `signs` turns faces over; `votes` is the way each was given."""
    size, ones = max(_CHUNK, 10 * count), np.ones(len(faces), np.int8)
    chunks, given = (
        np.zeros((len(faces) // size + 1, count, 9)),
        (ones if each is None else each for each in (signs, votes)),
    )
    launch_on_host(
        _sum_moments_kernel, len(chunks), size, positions, faces, labels, *given, chunks, work=12 * len(faces)
    )
    sums = chunks.sum(axis=0)
    return Moments(sums[:, 0], sums[:, 1], sums[:, 2], sums[:, 3:6], sums[:, 6:])


def lattice_extent(positions: np.ndarray, faces: np.ndarray) -> tuple[float, float]:
    """Give how many lines of the unit lattice the faces cross, and how many of its planes."""
    sums = np.zeros((len(faces) // _CHUNK + 1, 2))
    launch_on_host(_sum_extents_kernel, len(sums), positions, faces, sums, work=8 * len(faces))
    return float(sums[:, 0].sum()), float(sums[:, 1].sum())
