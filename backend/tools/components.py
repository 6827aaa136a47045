"""Shells, islands and cavities, found from the connectivity of the surface alone."""

from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.core.arrays import prefetch, read_back, read_back_all, upload
from ...kernels.filters.air_spans import filled_signs
from ...kernels.filters.shells import enclosed_signs, find_shells
from ...kernels.grid.crossings import leaf_starts
from ...kernels.grid.grid import DIFFERENCE, UNION, Grid, make_grid
from ...kernels.grid.topology import carry_over_trimmed, with_lower_neighbours
from ..isosurface.derived import derive
from ..isosurface.isosurface import Isosurface
from ..isosurface.leaf_search import leaves_within
from .csg import combine
from .offset import offset

_SMALL_BALL = 16  # A radius, in voxels, for which growing the solid costs little more than asking whether to.
_CLOSING_SLACK = 0.25  # Voxels of extra erosion, or a closing's rounding errors would coat the whole surface.


class Shells:
    """The shells of an isosurface.

    `volumes` holds each shell's volume, which is negative for a cavity. `with_labels` reads `labels` back at once.
    """

    def __init__(self, surface: Isosurface, with_labels: bool = False) -> None:
        self.surface = surface
        self._table = find_shells(surface.crossings, with_labels)
        self.volumes, self.device_labels = self._table.volumes, self._table.labels

    @cached_property
    def labels(self) -> np.ndarray:
        """The shell of each crossing."""
        return read_back(self.device_labels)

    def islands(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the island of each shell, and each island's volume."""
        islands = np.unique(self._table.roots, return_inverse=True)[1]
        return islands, np.bincount(islands, self.volumes)

    def enclosed_by(self, wanted: np.ndarray, coords: wp.array | None = None) -> Isosurface:
        """Return the solid that the `wanted` shells bound. Given `coords` that cover them, visit only those leaves."""
        if wanted.all():
            return self.surface
        coords = self.surface.grid.coords if coords is None else coords
        is_wanted = upload(wanted, wp.bool, coords.device)
        masks = enclosed_signs(self.surface.crossings, self.device_labels, is_wanted, coords)
        return derive(carry_over_trimmed(make_grid(coords, masks), self.surface.crossings), self.surface)

    def nearest_to(self, points: np.ndarray) -> np.ndarray:
        """Return the shell that is nearest to each point."""
        prefetch(self.device_labels)
        nearest = self.surface.nearest_crossings(points)
        return self.labels[nearest]

    def first_crossings(self) -> np.ndarray:
        """Return the index of each shell's first crossing."""
        return self._table.first_crossings


def fill_cavities(surface: Isosurface, spared: "Grid | None" = None, largest: float = np.inf) -> tuple[Isosurface, int]:
    """Return the solid with its cavities of up to `largest` samples filled, and their number.

    A cavity is outside samples that are joined along edges. One that rests on `spared` samples stays.
    """
    if surface.faces == 0:
        return surface, 0
    masks, count = filled_signs(surface.crossings, spared, largest)
    if masks is None:
        return surface, 0
    return derive(carry_over_trimmed(make_grid(surface.grid.coords, masks), surface.crossings), surface), count


def cavity_volume(surface: Isosurface) -> float:
    """Return the volume of all cavities, in voxels."""
    return -float(Shells(surface).volumes.clip(max=0).sum())


def plug_openings(surface: Isosurface, seal: float) -> Isosurface:
    """Return the solid with each void filled that a ball of diameter `seal` fits in but cannot leave."""
    if not _has_room(surface, seal / 2):
        return surface
    grown = offset(surface, seal / 2)
    shells = Shells(grown)
    is_cavity = shells.volumes < 0
    if not is_cavity.any():
        return surface
    prefetch(grown.bvh.points)
    # A closing fills every crease as well. Of what it adds, only the islands that reach such a void are kept.
    added = combine(DIFFERENCE, offset(shells.enclosed_by(~is_cavity), -seal / 2 - _CLOSING_SLACK), surface)
    if added.faces == 0:
        return surface
    plugs = Shells(added)
    islands = plugs.islands()[0]
    in_voids = read_back(grown.bvh.points)[shells.first_crossings()[is_cavity]]
    wanted = np.isin(islands, islands[plugs.nearest_to(in_voids)])
    return combine(UNION, surface, plugs.enclosed_by(wanted))


def _has_room(surface: Isosurface, radius: float) -> bool:
    """Return whether a ball may fit with its centre in the solid's bounds, as one that is trapped must."""
    low, high = surface.bounds
    if 2 * radius > np.linalg.norm(high - low):  # No point of a convex hull is farther than this from the solid.
        return False
    if radius < _SMALL_BALL:
        return True

    def gaps(points: wp.array, size: float) -> np.ndarray:
        distances, places = surface.rough_distances(prefetch(points), radius + size + 2), read_back(points)
        return np.maximum(abs(distances - radius) - 1, np.linalg.norm(places - places.clip(low, high), axis=1))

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
    coords, starts, labels = read_back_all(
        surface.grid.coords, wp.clone(leaf_starts(surface.crossings)), shells.device_labels
    )
    leaves = np.repeat(np.arange(count), np.diff(starts))
    owners, leaves = np.divmod(np.unique(islands[labels].astype(np.int64) * count + leaves), count)
    groups = np.split(leaves, np.flatnonzero(np.diff(owners)) + 1)
    return [
        shells.enclosed_by(
            islands == island, with_lower_neighbours(upload(coords[groups[island]], wp.vec3i, surface.device))
        )
        for island in np.argsort(-volumes, kind="stable")
    ]
