"""Bridge cracks: merge the vertices of open edges that nearly meet, then stitch T-junctions."""

import numpy as np

from ...kernels.mesh.connectivity import OPEN, match_edges, side_ends
from ...kernels.mesh.corners import collapsed_faces, renumbered, used_vertices
from ...kernels.mesh.weld import cluster, nearest_edges

EXACT = 1e-4  # In voxels, as all lengths here.
_HARMLESS = 0.125  # Moving a rim this little never shows.
_SHARE_OF_EDGE = 0.3  # Any farther, and a vertex could merge with the wrong corner.
_STITCH_SHARE = 0.1
_SAMPLE = 10_000


def drop_collapsed(faces: np.ndarray) -> np.ndarray:
    """Remove the triangles that name a vertex twice."""
    is_collapsed = collapsed_faces(faces)
    return faces.compress(~is_collapsed, axis=0) if is_collapsed.any() else faces


def bridge_cracks(
    positions: np.ndarray, faces: np.ndarray, mates: np.ndarray, widest: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """Close cracks up to `widest`. Returns the faces, those added as stitches, and how many vertices merged."""
    sides = np.flatnonzero(mates == OPEN)
    starts = faces.ravel().take(sides)
    ends = np.roll(faces, -1, axis=1).ravel().take(sides) if len(sides) > len(faces) else side_ends(faces, sides)
    merged = np.arange(len(positions), dtype=np.int32)

    def merge(vertices: np.ndarray, leaders: np.ndarray) -> None:
        nonlocal merged, starts, ends
        if np.array_equal(leaders, vertices):
            return
        moves = np.arange(len(positions), dtype=np.int32)
        moves[vertices] = leaders
        merged = moves.take(merged)
        starts = moves.take(starts)
        ends = moves.take(ends)
        still_open = (match_edges(starts, ends) == OPEN) & (starts != ends)
        starts = starts[still_open]
        ends = ends[still_open]

    widest = max(widest, 2 * _HARMLESS)
    # Closest first, and each round sees only the edges that are still open.
    for radius, by_edge in ((EXACT, False), (2 * _HARMLESS, True), (_HARMLESS, False), (widest, True)):
        vertices = _vertices_of(starts, ends, len(positions))
        if len(vertices) and (radius != EXACT or _may_repeat(positions, vertices)):
            radii = (
                _limit_by_edges(positions, vertices, starts, ends, radius)
                if by_edge
                else np.full(len(vertices), radius)
            )
            merge(vertices, cluster(positions, vertices, radii, max(3 * radii.max(), 100 * EXACT)))
    count = int(np.count_nonzero(merged != np.arange(len(merged))))
    return _merged_faces(faces, merged) if count else faces, _stitch(positions, starts, ends, widest), count


def _may_repeat(positions: np.ndarray, vertices: np.ndarray) -> bool:
    """Judge a large soup by a sample. Any equal vertices that this misses merge in the later rounds."""
    if len(vertices) < 10 * _SAMPLE:
        return True
    sample = vertices[len(vertices) // 2 :][:_SAMPLE]
    return not np.array_equal(cluster(positions, sample, np.full(_SAMPLE, EXACT / 100), 100 * EXACT), sample)


def _merged_faces(faces: np.ndarray, merged: np.ndarray) -> np.ndarray:
    """Drop the faces that merging flattens, but leave as they were those of a strand, which no other face covers."""
    moved = renumbered(faces, merged)
    is_flat = collapsed_faces(moved)
    if not is_flat.any():
        return moved
    kept, flat = moved.compress(~is_flat, axis=0), np.flatnonzero(is_flat)
    is_line = np.ptp(moved[flat], axis=1) > 0
    is_covered = used_vertices(kept, len(merged))[moved[flat]].all(axis=1)
    return np.concatenate([kept, faces[flat[is_line & ~is_covered]]])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)


def _vertices_of(starts: np.ndarray, ends: np.ndarray, count: int) -> np.ndarray:
    used = np.zeros(count, bool)
    used[starts] = used[ends] = True
    return np.flatnonzero(used).astype(np.int32)


def _lengths(positions: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    along = positions.take(ends, axis=0) - positions.take(starts, axis=0)
    return np.sqrt(np.einsum("ij,ij->i", along, along))


def _limit_by_edges(
    positions: np.ndarray, vertices: np.ndarray, starts: np.ndarray, ends: np.ndarray, radius: float
) -> np.ndarray:
    limits = _SHARE_OF_EDGE * _lengths(positions, starts, ends)
    radii = np.full(len(positions), radius)
    np.minimum.at(radii, starts, limits)
    np.minimum.at(radii, ends, limits)
    radii = radii[vertices]
    # The search grid is as coarse as the largest radius, and must not gather the crowd into few cells.
    return np.minimum(radii, 4 * np.median(radii[:: len(radii) // 1000 + 1]))


def _stitch(positions: np.ndarray, starts: np.ndarray, ends: np.ndarray, widest: float) -> np.ndarray:
    """Give fans of slivers that lead each open edge through the open vertices lying on it."""
    if len(starts) == 0:
        return np.empty((0, 3), np.int32)
    vertices = _vertices_of(starts, ends, len(positions))
    radii = np.minimum(_STITCH_SHARE * _lengths(positions, starts, ends), widest)
    edges, shares = nearest_edges(positions, vertices, starts, ends, radii)
    order = np.lexsort((shares, edges))[np.count_nonzero(edges < 0) :]
    edges, vertices = edges[order], vertices[order]
    previous = np.where(np.diff(edges, prepend=-1) != 0, starts[edges], np.roll(vertices, 1))
    return np.stack([ends[edges], previous, vertices], axis=1)
