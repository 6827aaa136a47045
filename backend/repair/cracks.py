"""Close cracks: weld the vertices of open edges that nearly meet, then stitch T-junctions."""

from dataclasses import dataclass

import numpy as np

from ...kernels.mesh.connectivity import OPEN, half_edge_vertices, match_edges
from ...kernels.mesh.corners import collapsed_faces, renumbered, used_vertices
from ...kernels.mesh.vertices import Vertices
from ...kernels.mesh.weld import WELD_SHARE, nearest_edges, weld_vertices

COINCIDENT = 1e-4  # In voxels: vertices this near are the same.
SMALLEST_BIN = 100 * COINCIDENT  # In voxels, for the spatial hash.
HARMLESS = 0.125  # In voxels. Moving a rim this little never shows.
_STITCH_SHARE = 0.1  # Of an open edge's length: how far from it a vertex may lie in a T-junction.
_WIDEST_RADIUS = 4  # Times the median radius.
_SAMPLE = 10_000  # Vertices.


@dataclass(frozen=True)
class Welded:
    """The faces once their vertices are welded, and the slivers that stitch their T-junctions."""

    faces: np.ndarray
    stitches: np.ndarray
    vertices_merged: int
    is_kept: np.ndarray  # For each given face: whether it is among the first of `faces`.
    is_touched: np.ndarray  # For each vertex: whether its edges may have changed.


def close_cracks(positions: np.ndarray, faces: np.ndarray, twins: np.ndarray, widest: float) -> Welded:
    """Return `faces` with their cracks closed, up to a width of `widest` voxels."""
    half_edges = np.flatnonzero(twins == OPEN)
    starts = faces.ravel().take(half_edges)
    ends = (
        np.roll(faces, -1, axis=1).ravel().take(half_edges)
        if len(half_edges) > len(faces)
        else half_edge_vertices(faces, half_edges)
    )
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

    widest = max(widest, 2 * HARMLESS)
    # Closest first, and each round sees only the edges that are still open.
    for radius, by_edge in ((COINCIDENT, False), (2 * HARMLESS, True), (HARMLESS, False), (widest, True)):
        vertices = _vertices_of(starts, ends, len(positions))
        if len(vertices) and (radius != COINCIDENT or len(vertices) < 10 * _SAMPLE or _may_repeat(positions, vertices)):
            radii = (
                _limit_by_edges(positions, vertices, starts, ends, radius)
                if by_edge
                else np.full(len(vertices), radius)
            )
            merge(vertices, weld_vertices(positions, vertices, radii, max(3 * radii.max(), SMALLEST_BIN)))
    is_touched = merged != np.arange(len(merged), dtype=np.int32)
    count = int(np.count_nonzero(is_touched))
    welded, is_kept = _merged_faces(faces, merged) if count else (faces, np.ones(len(faces), bool))
    stitches = _stitch(positions, starts, ends, widest)
    for touched in merged[is_touched], faces.compress(~is_kept, axis=0), stitches:
        is_touched[touched] = True
    return Welded(welded, stitches, count, is_kept, is_touched)


def _may_repeat(positions: np.ndarray, vertices: np.ndarray) -> bool:
    """Tell from a sample whether vertices coincide. Any that this misses are welded in the later rounds."""
    sample = vertices[len(vertices) // 2 :][:_SAMPLE]
    leaders = weld_vertices(positions, sample, np.full(len(sample), COINCIDENT / 100), SMALLEST_BIN)
    return not np.array_equal(leaders, sample)


def soup_may_repeat(vertices: Vertices) -> bool:
    """Return `_may_repeat` for all the vertices of a mesh."""
    points = vertices.to_voxels(vertices.given[len(vertices) // 2 :][: 2 * _SAMPLE])
    return _may_repeat(points, np.arange(len(points), dtype=np.int32))


def _merged_faces(faces: np.ndarray, merged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the welded faces that do not collapse, and a mask of those.

    A strand, which no other face covers, follows them as it was.
    """
    moved = renumbered(faces, merged)
    is_collapsed = collapsed_faces(moved)
    if not is_collapsed.any():
        return moved, ~is_collapsed
    kept = moved.compress(~is_collapsed, axis=0)
    collapsed = np.flatnonzero(is_collapsed)
    is_line = np.ptp(moved[collapsed], axis=1) > 0
    is_covered = used_vertices(kept, len(merged))[moved[collapsed]].all(axis=1)
    strands = faces[collapsed[is_line & ~is_covered]]
    return np.concatenate([kept, strands]) if len(strands) else kept, ~is_collapsed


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
    """Return a welding radius for each of `vertices`: `radius`, or less where its open edges are short."""
    limits = WELD_SHARE * _lengths(positions, starts, ends)
    radii = np.full(len(positions), radius)
    np.minimum.at(radii, starts, limits)
    np.minimum.at(radii, ends, limits)
    radii = radii[vertices]
    # The hash's bins are as large as the largest radius, and must not gather most vertices into a few.
    return np.minimum(radii, _WIDEST_RADIUS * np.median(radii[:: len(radii) // 1000 + 1]))


def _stitch(positions: np.ndarray, starts: np.ndarray, ends: np.ndarray, widest: float) -> np.ndarray:
    """Return fans of slivers that lead each open edge through the open vertices lying on it."""
    if len(starts) == 0:
        return np.empty((0, 3), np.int32)
    vertices = _vertices_of(starts, ends, len(positions))
    radii = np.minimum(_STITCH_SHARE * _lengths(positions, starts, ends), widest)
    edges, fractions = nearest_edges(positions, vertices, starts, ends, radii)
    order = np.lexsort((fractions, edges))[np.count_nonzero(edges < 0) :]
    edges, vertices = edges[order], vertices[order]
    previous = np.where(np.diff(edges, prepend=-1) != 0, starts[edges], np.roll(vertices, 1))
    return np.stack([ends[edges], previous, vertices], axis=1)
