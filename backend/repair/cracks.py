"""Bridge cracks: merge the vertices of open edges that nearly meet, then stitch T-junctions."""

import numpy as np

from ...kernels.mesh.connectivity import OPEN, match_edges, side_ends
from ...kernels.mesh.proximity import cluster, nearest_edges

_EXACT = 1e-4  # In voxels, as all lengths here.
_HARMLESS = 0.125  # Moving a rim this little never shows.
_SHARE_OF_EDGE = 0.3  # Any farther, and a vertex could merge with the wrong corner.
_STITCH_SHARE = 0.1


def drop_collapsed(faces: np.ndarray) -> np.ndarray:
    """Remove the triangles that name a vertex twice."""
    a, b, c = faces.T
    proper = (a != b) & (b != c) & (c != a)
    return faces if proper.all() else faces.compress(proper, axis=0)


def bridge_cracks(
    positions: np.ndarray, faces: np.ndarray, mates: np.ndarray, widest: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """Close cracks up to `widest`. Returns the faces, those added as stitches, and how many vertices merged."""
    sides = np.flatnonzero(mates == OPEN)
    starts, ends = faces.ravel()[sides], side_ends(faces, sides)
    merged = np.arange(len(positions), dtype=np.int32)
    # Closest first, and each round sees only the edges that are still open.
    for radius, by_edge in ((_EXACT, False), (2 * _HARMLESS, True), (_HARMLESS, False), (widest, True)):
        if len(starts) == 0:
            break
        vertices = _vertices_of(starts, ends, len(positions))
        radii = (
            _limit_by_edges(positions, vertices, starts, ends, radius) if by_edge else np.full(len(vertices), radius)
        )
        leaders = cluster(positions, vertices, radii, max(3 * radii.max(), 100 * _EXACT))
        if np.array_equal(leaders, vertices):
            continue
        moves = np.arange(len(positions), dtype=np.int32)
        moves[vertices] = leaders
        merged, starts, ends = moves.take(merged), moves.take(starts), moves.take(ends)
        still_open = (match_edges(starts, ends) == OPEN) & (starts != ends)
        starts, ends = starts[still_open], ends[still_open]
    count = int(np.count_nonzero(merged != np.arange(len(merged))))
    return drop_collapsed(merged.take(faces)) if count else faces, _stitch(positions, starts, ends, widest), count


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
    limits, radii = _SHARE_OF_EDGE * _lengths(positions, starts, ends), np.full(len(positions), radius)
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
