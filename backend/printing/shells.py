"""Tell the pieces of a mesh from the voids in them, and which way each face should point."""

from dataclasses import dataclass

import numpy as np

from ...kernels.mesh.measures import boxes_of, moments
from ...kernels.mesh.rays import cast_upward, farthest_vertices
from ...kernels.mesh.sectors import label_parts
from ...kernels.splice.faults import label_vertices

# A shell lies in another if its farthest vertices in all these directions do. They are along no usual face or edge.
_DIRECTIONS = np.array([[9.0, 2, 1], [-9, 1, -2], [1, 9, -2], [-2, -9, 1], [2, -1, 9], [-1, -2, -9]])
_BULKY = 0.02  # Volume over area to the power of 1.5, from which an open surface has an inside. A sphere has 0.094.
_NUDGE = np.array([0.7548776, 0.5698403, 0.3247180]) * 1e-5  # Takes a probe off the edges that lie right above it.


@dataclass(frozen=True)
class Shells:
    """Sets of faces that share vertices."""

    labels: np.ndarray  # [triangle]
    is_flipped: np.ndarray  # [triangle]
    volumes: np.ndarray  # [shell], with no face flipped. That of a void is negative.
    is_void: np.ndarray  # [shell]: closed, within another, and facing the other way.
    is_buried: np.ndarray  # [shell]: the same, but facing the same way. Slicers differ on whether that is solid.


def shells_of(positions: np.ndarray, faces: np.ndarray, twins: np.ndarray) -> Shells:
    parts, signs = label_parts(positions, faces, twins)
    count = int(parts.max()) + 1
    sums = moments(positions, faces, parts, count, signs)
    turns = np.where(sums.agreement < 0, -1, 1)  # Each part faces as most of its area does.
    centers = sums.position_sum / sums.area.clip(1e-300)[:, None]
    volumes = turns * (sums.volume - (centers * sums.vector_area).sum(axis=1) / 3)
    is_closed = np.ones(count, bool)
    is_closed[parts.take(np.flatnonzero(twins < 0) // 3)] = False
    is_flipped = (signs < 0) != (turns < 0).take(parts)
    around = np.zeros(count)
    if count > 1 and is_closed.any():
        around = _windings_around(positions, with_flipped(faces, is_flipped), parts, is_closed)
    is_void = around * volumes < 0
    is_inverted = is_closed & np.where(is_void, volumes > 0, volumes < 0)
    largest = np.argmax(abs(volumes))  # Nothing is around it, so it is inside out even if it has holes.
    is_inverted[largest] |= volumes[largest] < -_BULKY * sums.area[largest] ** 1.5
    if is_inverted.any():
        is_flipped ^= is_inverted.take(parts)
    volumes = np.where(is_inverted, -volumes, volumes)
    is_buried = around * np.where(is_inverted, -volumes, volumes) > 0
    if count == 1 or is_closed.all():
        return Shells(parts, is_flipped, volumes, is_void, is_buried)
    # Open parts that touch are one piece. What they enclose is measured from one point.
    vertices = label_vertices(len(positions), faces, ~is_closed.take(parts), np.empty((0, 3), np.int32))
    joined = np.arange(count)
    joined[parts] = np.where(is_closed.take(parts), parts, count + vertices.take(faces[:, 0]))
    _, firsts, shells = np.unique(joined, return_index=True, return_inverse=True)
    areas = np.bincount(shells, sums.area).clip(1e-300)
    middles = np.stack([np.bincount(shells, column) / areas for column in sums.position_sum.T], axis=1)
    volumes += turns * ((centers - middles[shells]) * sums.vector_area).sum(axis=1) / 3
    labels = shells.astype(np.int32).take(parts)
    return Shells(labels, is_flipped, np.bincount(shells, volumes), is_void[firsts], is_buried[firsts])


def with_flipped(faces: np.ndarray, is_flipped: np.ndarray) -> np.ndarray:
    return np.where(is_flipped[:, None], faces[:, ::-1], faces) if is_flipped.any() else faces


def _windings_around(positions: np.ndarray, faces: np.ndarray, parts: np.ndarray, is_closed: np.ndarray) -> np.ndarray:
    """Return for each closed part the winding number of the parts that it lies wholly within, and else zero."""
    count, order = len(is_closed), np.argsort(~is_closed, kind="stable")  # Only the first get probes.
    closed, labels = np.count_nonzero(is_closed), np.argsort(order).astype(np.int32).take(parts)
    probes = positions[farthest_vertices(positions, faces, labels, count, _DIRECTIONS)[:closed]] + _NUDGE
    probe, other, sign = cast_upward(positions, faces, labels, probes).astype(np.int64).T
    pairs, rows = np.unique(probe // len(_DIRECTIONS) * count + other, return_inverse=True)
    windings = np.zeros((len(pairs), len(_DIRECTIONS)))
    np.add.at(windings, (rows, probe % len(_DIRECTIONS)), sign)
    inner, outer = np.divmod(pairs, count)
    low, high = boxes_of(positions, faces, labels, count)
    is_within = (windings != 0).all(axis=1) & ((low[outer] <= low[inner]) & (high[inner] <= high[outer])).all(axis=1)
    around = np.empty(count)
    around[order] = np.bincount(inner[is_within], windings[is_within, 0], count)
    return around
