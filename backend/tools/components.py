"""Shells, islands and cavities, found from the connectivity of the surface alone."""

import numpy as np
import warp as wp

from ...kernels.contour.dual_mesh import build_quads
from ...kernels.core.arrays import read_back, upload
from ...kernels.filters.air_spans import AirSpans
from ...kernels.filters.shells import enclosed_signs, pair_crossings
from ...kernels.grid.crossings import carry_over
from ...kernels.grid.grid import DIFFERENCE, UNION, Grid, make_grid
from ...kernels.grid.topology import trimmed, with_lower_neighbours
from ...kernels.mesh.connectivity import connected_components
from ..isosurface.derived import derive
from ..isosurface.isosurface import Isosurface
from ..isosurface.leaf_search import leaves_within
from .csg import combine
from .offset import offset

_SMALL_BALL = 16  # A radius, in voxels, for which growing the solid costs little more than asking whether to.
_CLOSING_SLACK = 0.25  # Voxels of extra erosion, or a closing's rounding errors would coat the whole surface.


class Shells:
    """The shells of an isosurface.

    `labels` holds each crossing's shell, and `volumes` each shell's volume, which is negative for a cavity.
    """

    def __init__(self, surface: Isosurface) -> None:
        quads = build_quads(surface.crossings, 1.0)
        roots = connected_components(len(quads.positions), *read_back(quads.edge_vertices).T)
        self.surface = surface
        self.labels = _ranks(roots).take(read_back(quads.corner_vertices)[::4])
        self._entries, heights = map(read_back, pair_crossings(surface.crossings))
        self.volumes = np.bincount(self.labels, heights)
        self._labels = upload(self.labels, wp.int32, surface.device)

    def islands(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the island of each shell, and each island's volume."""
        exits = np.flatnonzero(self._entries >= 0)
        islands = _ranks(connected_components(len(self.volumes), self.labels[exits], self.labels[self._entries[exits]]))
        return islands, np.bincount(islands, self.volumes)

    def enclosed_by(self, wanted: np.ndarray, coords: wp.array | None = None) -> Isosurface:
        """Return the solid that the `wanted` shells bound. Given `coords` that cover them, visit only those leaves."""
        if wanted.all():
            return self.surface
        coords = self.surface.grid.coords if coords is None else coords
        masks = enclosed_signs(self.surface.crossings, self._labels, upload(wanted, wp.bool, coords.device), coords)
        return derive(carry_over(trimmed(make_grid(coords, masks)), self.surface.crossings), self.surface)

    def first_crossings(self) -> np.ndarray:
        """Return the index of each shell's first crossing."""
        found = np.empty(len(self.volumes), int)
        found[self.labels[::-1]] = np.arange(len(self.labels))[::-1]
        return found


def _ranks(roots: np.ndarray) -> np.ndarray:
    """Return component labels from 0 up, given the root of each element in a union-find forest."""
    return (np.cumsum(roots == np.arange(len(roots)), dtype=np.int32) - 1).take(roots)


def fill_cavities(surface: Isosurface, spared: "Grid | None" = None, largest: float = np.inf) -> tuple[Isosurface, int]:
    """Return the solid with its cavities of up to `largest` samples filled, and their number.

    A cavity is outside samples that are joined along edges. One that rests on `spared` samples stays.
    """
    if surface.faces == 0:
        return surface, 0
    spans = AirSpans(surface.crossings, spared)
    links = read_back(spans.links)
    own = np.arange(1, len(links) + 1, dtype=np.int32)
    nodes = np.append(np.int32(0), np.minimum(own, links[:, -1]))  # Most spans are outside, and need no joining.
    sides = nodes.take(links[:, :-1])
    rows, columns = np.divmod(np.flatnonzero(sides != nodes[1:, None]), sides.shape[1])
    roots = connected_components(len(nodes), nodes[1:].take(rows), sides[rows, columns]).take(nodes[1:])
    is_filled = roots > 0
    if largest < np.inf:
        is_filled &= np.bincount(roots, read_back(spans.lengths)).take(roots) <= largest
    if not is_filled.any():
        return surface, 0
    grid = trimmed(make_grid(surface.grid.coords, spans.filled(upload(is_filled, wp.bool, surface.device))))
    return derive(carry_over(grid, surface.crossings), surface), int(np.count_nonzero(is_filled & (roots == own)))


def plug_openings(surface: Isosurface, seal: float) -> Isosurface:
    """Return the solid with each void filled that a ball of diameter `seal` fits in but cannot leave."""
    if not _has_room(surface, seal / 2):
        return surface
    grown = offset(surface, seal / 2)
    shells = Shells(grown)
    is_cavity = shells.volumes < 0
    if not is_cavity.any():
        return surface
    # A closing fills every crease as well. Of what it adds, only the islands that reach such a void are kept.
    added = combine(DIFFERENCE, offset(shells.enclosed_by(~is_cavity), -seal / 2 - _CLOSING_SLACK), surface)
    if added.faces == 0:
        return surface
    in_cavities = read_back(grown.bvh.points)[shells.first_crossings()[is_cavity]]
    plugs = Shells(added)
    islands = plugs.islands()[0]
    wanted = np.isin(islands, islands[plugs.labels[added.nearest_crossings(in_cavities)]])
    return combine(UNION, surface, plugs.enclosed_by(wanted))


def _has_room(surface: Isosurface, radius: float) -> bool:
    """Return whether a ball may fit with its centre in the solid's bounds, as one that is trapped must."""
    low, high = surface.bounds
    if 2 * radius > np.linalg.norm(high - low):  # No point of a convex hull is farther than this from the solid.
        return False
    if radius < _SMALL_BALL:
        return True

    def gaps(points: wp.array, size: float) -> np.ndarray:
        outside = np.linalg.norm(read_back(points) - read_back(points).clip(low, high), axis=1)
        return np.maximum(abs(surface.rough_distances(points, radius + size + 2) - radius) - 1, outside)

    return len(leaves_within(gaps, surface.bounds, surface.device)) > 0


def remove_islands(surface: Isosurface, min_volume: float, min_share: float) -> tuple[Isosurface, int]:
    """Return the solid without islands under `min_volume` or under `min_share` of the largest, and their number."""
    shells = Shells(surface)
    islands, volumes = shells.islands()
    is_kept = volumes >= max(min_volume, min_share * volumes.max())
    return shells.enclosed_by(is_kept[islands]), int(np.count_nonzero(~is_kept))


def split(surface: Isosurface) -> list[Isosurface]:
    """Return an isosurface for each island, largest first."""
    shells = Shells(surface)
    islands, volumes = shells.islands()
    count = surface.grid.count
    coords = read_back(surface.grid.coords)
    leaves = np.repeat(np.arange(count), np.diff(read_back(surface.crossings.starts)[::24]))
    owners, leaves = np.divmod(np.unique(islands[shells.labels].astype(np.int64) * count + leaves), count)
    groups = np.split(leaves, np.flatnonzero(np.diff(owners)) + 1)
    return [
        shells.enclosed_by(
            islands == island, with_lower_neighbours(upload(coords[groups[island]], wp.vec3i, surface.device))
        )
        for island in np.argsort(-volumes, kind="stable")
    ]
