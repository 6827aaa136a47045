"""Count the crossings that triangles should have, and those that they do have. Lengths are in voxels."""

import numpy as np
import warp as wp

from ..core.arrays import upload
from ..core.launch import EXACT_OPTIONS, launch_on_host, run_on_host
from .faults import doubled_area

wp.set_module_options(EXACT_OPTIONS)


@wp.kernel
def _shares_kernel(
    first: int, positions: wp.array[wp.vec3d], faces: wp.array[wp.vec3i], scale: wp.float64, shares: wp.array[float]
):
    """A thread owns a triangle."""
    item = first + wp.tid()
    area = wp.abs(doubled_area(positions, faces[item]))
    shares[item] = float((area[0] + area[1] + area[2]) * scale)


@wp.kernel
def _votes_kernel(
    first: int,
    points: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    triangles: wp.array[int],
    directions: wp.array[wp.vec3],
    votes: wp.array[float],
    vertices: wp.array[int],
):
    """A thread owns a crossing."""
    item = first + wp.tid()
    face = faces[wp.max(triangles[item], 0)]
    facing = wp.dot(doubled_area(points, face), wp.vec3d(directions[item]))
    votes[item] = float(int(facing > wp.float64(0)) - int(facing < wp.float64(0)))
    vertices[item] = wp.where(triangles[item] < 0, -1, face[0])


@wp.kernel
def _totals_kernel(labels: wp.array[int], vertices: wp.array[int], values: wp.array[float], sums: wp.array[wp.float64]):
    """One thread adds up all the values, in runs of one label."""
    label, total = int(0), wp.float64(0)
    for item in range(vertices.shape[0]):
        if vertices[item] >= 0:
            if labels[vertices[item]] != label:
                sums[label] = sums[label] + total
                label = labels[vertices[item]]
                total = wp.float64(0)
            total += wp.float64(values[item])
    sums[label] = sums[label] + total


def crossings_on(positions: np.ndarray, faces: np.ndarray, voxel_size: float = 1) -> np.ndarray:
    """Return how many crossings each triangle has if it shows, and exactly zero if it has no area to speak of."""
    shares = np.empty(len(faces), np.float32)
    launch_on_host(_shares_kernel, len(faces), positions, faces, 0.5 / voxel_size**2, shares, work=8 * len(faces))
    return shares


def votes_of(
    points: np.ndarray, faces: np.ndarray, triangles: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return 1 or -1 for whether the `triangles` of crossings face their `directions`, and a vertex of each or -1."""
    count = len(triangles)
    votes, vertices = np.empty(count, np.float32), np.empty(count, np.int32)
    launch_on_host(_votes_kernel, count, points, faces, triangles, directions, votes, vertices, work=8 * count)
    return votes, vertices


def totals(labels: np.ndarray, vertices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return for each label, of which the last is the highest, the sum of the values at `vertices` other than -1."""
    sums = np.zeros(labels[-1] + 1)
    run_on_host(_totals_kernel, labels, upload(vertices, wp.int32), upload(values, wp.float32), sums)
    return sums
