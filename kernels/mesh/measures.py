"""Sums over the faces of a mesh."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ..launch import OPTIONS, run_on_host

wp.set_module_options(OPTIONS)

_Sums = wp.types.vector(9, wp.float64)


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
    positions: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    labels: wp.array[int],
    signs: wp.array[wp.int8],
    votes: wp.array[wp.int8],
    sums: wp.array[_Sums],
):
    for item in range(faces.shape[0]):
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
        sums[labels[item]] = sums[labels[item]] + own


@wp.kernel
def _sum_extents_kernel(positions: wp.array[wp.vec3d], faces: wp.array[wp.vec3i], sums: wp.array[wp.float64]):
    shadows, spans = wp.vec3d(), wp.vec3d()
    for item in range(faces.shape[0]):
        face = faces[item]
        a, b, c = positions[face[0]], positions[face[1]], positions[face[2]]
        shadows += wp.abs(_doubled_area(positions, face))
        spans += wp.abs(b - a) + wp.abs(c - b) + wp.abs(a - c)
    sums[0] = (shadows[0] + shadows[1] + shadows[2]) * wp.float64(0.5)
    sums[1] = (spans[0] + spans[1] + spans[2]) * wp.float64(0.5)


def moments(
    positions: np.ndarray,
    faces: np.ndarray,
    labels: np.ndarray,
    count: int,
    signs: np.ndarray | None = None,
    votes: np.ndarray | None = None,
) -> Moments:
    """Total the faces of each of `count` labels. `signs` turns faces over; `votes` is the way each was given."""
    sums, ones = np.zeros((count, 9)), np.ones(len(faces), np.int8)
    run_on_host(
        _sum_moments_kernel,
        positions,
        faces,
        labels,
        ones if signs is None else signs,
        ones if votes is None else votes,
        sums,
    )
    return Moments(sums[:, 0], sums[:, 1], sums[:, 2], sums[:, 3:6], sums[:, 6:])


def lattice_extent(positions: np.ndarray, faces: np.ndarray) -> tuple[float, float]:
    """Give how many lines of the unit lattice the faces cross, and how many of its planes."""
    sums = np.zeros(2)
    run_on_host(_sum_extents_kernel, positions, faces, sums)
    return float(sums[0]), float(sums[1])
