"""Group faces into parts that each wind one way, through duplicates and edges with many faces."""

from dataclasses import dataclass

import numpy as np

from ...kernels.mesh.connectivity import CROWDED, OPEN, find_patches, join, side_ends
from ...kernels.mesh.measures import Moments, moments

_ALIKE = 0.5  # The cosine between normals of patches that continue each other through a vertex.


@dataclass(frozen=True)
class Parts:
    """For each face: its part, and the sign that orients it. Labels below `count` may be unused."""

    labels: np.ndarray
    signs: np.ndarray
    count: int
    is_wall: np.ndarray  # For each part: it has the same thing, solid or air, on both sides.


def drop_duplicates(faces: np.ndarray, mates: np.ndarray, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep one of each set of faces on the same vertices. Also gives each face the way most of its set wound."""
    suspects = np.flatnonzero((mates[::3] == CROWDED) | (mates[1::3] == CROWDED) | (mates[2::3] == CROWDED))
    a, b, c = faces[suspects].T
    winding = np.where((a < b) ^ (b < c) ^ (c < a), 1, -1)
    corners = np.sort(faces[suspects], axis=1)
    order = np.lexsort(corners.T)
    heads = np.flatnonzero(np.diff(corners[order], axis=0, prepend=-1).any(axis=1))
    votes = votes.copy()
    kept = np.ones(len(faces), bool)
    votes[suspects[order[heads]]] = np.sign(np.add.reduceat(winding[order], heads)) * winding[order[heads]]
    kept[suspects] = False
    kept[suspects[order[heads]]] = True
    return faces[kept], votes[kept]


def directed_sides(faces: np.ndarray, signs: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the start and end vertices of `sides`, once their faces are turned by `signs`."""
    a = side_ends(faces, sides, 0)
    b = side_ends(faces, sides)
    forward = signs[sides // 3] > 0
    return np.where(forward, a, b), np.where(forward, b, a)


def number_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of non-negative integers in sorted order."""
    return np.unique(first.astype(np.int64) << 32 | second, return_inverse=True)[1]


def find_parts(positions: np.ndarray, faces: np.ndarray, mates: np.ndarray, votes: np.ndarray) -> Parts:
    """Find the parts. Opens the sides in `mates` across which no winding is consistent."""
    patches, signs = find_patches(positions, faces, mates)
    count = int(patches.max()) + 1
    parts = Parts(patches, signs, count, np.zeros(count, bool))
    if count == 1 or mates.min() >= 0:
        return parts
    sums = moments(positions, faces, patches, count, signs, votes)
    sides = np.flatnonzero(mates == CROWDED)
    groups, turns, is_wall = _resolve_junctions(
        positions, faces, parts, sums, sides[sums.area[patches[sides // 3]] > 0]
    )
    turns *= np.where(np.bincount(groups, sums.agreement * turns, count) < 0, -1, 1)[groups]
    parts = Parts(groups[patches], signs * turns.astype(np.int8)[patches], count, is_wall)
    return _join_at_vertices(positions, faces, parts, np.flatnonzero(mates == OPEN))


def _resolve_junctions(
    positions: np.ndarray, faces: np.ndarray, patches: Parts, sums: Moments, sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the rooms that patches enclose where several meet, and keep the patches between a room and the outside.

    Returns each patch's group, its sign, and whether it is a wall.
    """
    count = patches.count
    starts, ends = directed_sides(faces, patches.signs, sides)
    owners = patches.labels[sides // 3]
    forward = np.where(starts < ends, 1, -1)
    lows, highs = np.minimum(starts, ends), np.maximum(starts, ends)
    edges = number_pairs(lows, highs)
    # A patch that passes an edge both ways is whole there, and merely touches the others.
    passes = number_pairs(edges, owners)
    ends_here = np.bincount(passes, forward)[passes] != 0
    meets = ends_here & (np.bincount(edges, ends_here)[edges] > 1)
    sides, owners, forward, lows, highs, edges = (
        column[meets] for column in (sides, owners, forward, lows, highs, edges)
    )
    if len(sides) == 0:
        return np.arange(count, dtype=np.int32), np.ones(count, int), patches.is_wall

    angles = _angles_about(positions[highs] - positions[lows], positions[side_ends(faces, sides, 2)] - positions[lows])
    # Coincident patches must come in the same order at every edge, as if each were lifted along its normal.
    order = np.lexsort(((angles + 1e-7 * forward * (owners + 1) / count) % (2 * np.pi), edges))
    edges, owners, forward = edges[order], owners[order], forward[order]
    following = np.where(np.diff(edges, append=-1) != 0, np.searchsorted(edges, edges), np.arange(len(edges)) + 1)
    # Node 2p is the front of patch p and 2p + 1 its back. A forward side's front faces the next patch round.
    rooms = join(2 * count, 2 * owners + (forward < 0), (2 * owners + (forward > 0))[following])
    groups = join(count, owners, owners[following])

    areas = np.bincount(groups, sums.area, count)
    centres = np.stack([np.bincount(groups, column, count) for column in sums.position_sum.T], axis=1)
    volumes = sums.volume_about(centres[groups] / np.maximum(areas[groups, None], 1e-300))
    room_volumes = np.bincount(rooms, np.outer(volumes, (-1, 1)).ravel(), 2 * count)
    room_areas = np.bincount(rooms, np.repeat(sums.area, 2), 2 * count)
    front, back = (room_volumes > -1e-6 * room_areas)[rooms].reshape(-1, 2).T
    involved = np.bincount(owners, minlength=count) > 0
    is_wall = involved & (front == back)
    # Walls leave their group, which is renamed after a patch that stays.
    names = np.arange(count, dtype=np.int32)
    names[groups[~is_wall]] = np.flatnonzero(~is_wall)
    return (
        np.where(is_wall, np.arange(count, dtype=np.int32), names[groups]),
        np.where(involved & front, -1, 1),
        is_wall,
    )


def _angles_about(axes: np.ndarray, wings: np.ndarray) -> np.ndarray:
    across = np.cross(axes, np.eye(3)[np.abs(axes).argmin(axis=1)])
    upward = np.cross(axes, across)
    scale = np.linalg.norm(axes, axis=1)
    return np.arctan2(np.einsum("ij,ij->i", wings, upward), np.einsum("ij,ij->i", wings, across) * scale)


def _join_at_vertices(positions: np.ndarray, faces: np.ndarray, parts: Parts, sides: np.ndarray) -> Parts:
    """Rejoin a surface with so many faces missing that its pieces hang together only by their corners."""
    sides = sides[~parts.is_wall[parts.labels[sides // 3]]]
    vertices = directed_sides(faces, parts.signs, sides)[0]
    order = np.argsort(vertices, kind="stable")
    shared = np.flatnonzero(np.diff(vertices[order]) == 0)
    if len(shared) == 0:
        return parts
    pairs = np.stack([sides[order[shared]], sides[order[shared + 1]]]) // 3
    a, b, c = np.moveaxis(positions[faces[pairs]], 2, 0)
    first, second = np.cross(b - a, c - a) * parts.signs[pairs, None]
    alike = (first * second).sum(axis=1) > _ALIKE * np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    groups = join(parts.count, *parts.labels[pairs[:, alike]])
    return Parts(groups[parts.labels], parts.signs, parts.count, parts.is_wall)
