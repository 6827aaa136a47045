"""Connected pieces of a body, found on its surface alone."""

import numpy as np
import warp as wp

from ...kernels.contour.dual_mesh import build_quads
from ...kernels.core.arrays import read_back, upload
from ...kernels.filters.shells import enclosed_signs, pair_crossings
from ...kernels.grid.crossings import carry_over, place_crossings
from ...kernels.grid.grid import DIFFERENCE, UNION, Grid, make_grid, signs_of
from ...kernels.grid.topology import trimmed, with_lower_neighbours
from ...kernels.mesh.connectivity import connected_components
from ..isosurface.derived import derive
from ..isosurface.isosurface import Isosurface
from .csg import combine
from .offset import offset

_SKIN = 0.25  # Keeps the rounding errors of a closing from coating the whole surface.


class Shells:
    """A body's closed shells, and its islands: each an outer shell with the cavities in it."""

    def __init__(self, surface: Isosurface, *, by_faces: bool = False) -> None:
        """With `by_faces`, empty samples are joined strictly along lattice edges, and not just as the mesh has it."""
        quads = build_quads(surface.crossings, 1.0, is_manifold=not by_faces)
        roots = connected_components(len(quads.positions), *read_back(quads.edge_vertices).T)
        self.surface = surface
        self.labels = _ranks(roots).take(read_back(quads.corner_vertices)[::4])
        self._entries, heights = map(read_back, pair_crossings(surface.crossings))
        self.volumes = np.bincount(self.labels, heights)
        self._labels = upload(self.labels, wp.int32, surface.device)

    def islands(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the island of each shell, and each island's volume."""
        exits = np.flatnonzero(self._entries >= 0)
        islands = _ranks(connected_components(len(self.volumes), self.labels[exits], self.labels[self._entries[exits]]))
        return islands, np.bincount(islands, self.volumes)

    def enclosed_by(self, wanted: np.ndarray, cells: wp.array | None = None) -> Isosurface:
        """Give what the `wanted` shells enclose. `cells`, which must cover them, can save time."""
        if wanted.all():
            return self.surface
        cells = self.surface.grid.coords if cells is None else cells
        masks = enclosed_signs(self.surface.crossings, self._labels, upload(wanted, wp.bool, cells.device), cells)
        return derive(carry_over(trimmed(make_grid(cells, masks)), self.surface.crossings), self.surface)

    def first_crossings(self) -> np.ndarray:
        """Give one crossing of each shell."""
        found = np.empty(len(self.volumes), int)
        found[self.labels[::-1]] = np.arange(len(self.labels))[::-1]
        return found


def _ranks(roots: np.ndarray) -> np.ndarray:
    return (np.cumsum(roots == np.arange(len(roots)), dtype=np.int32) - 1).take(roots)


def fill_cavities(surface: Isosurface, spared: "Grid | None" = None) -> tuple[Isosurface, int]:
    """Fill every sealed cavity that does not reach into what is `spared`, and count them."""
    if surface.faces == 0:
        return surface, 0
    shells = Shells(surface)
    is_kept = shells.volumes > 0
    if spared:
        points, directions = map(read_back, place_crossings(surface.crossings))
        in_air = upload(np.rint(points + 0.5 * directions), wp.vec3i, surface.device)
        is_kept |= np.bincount(shells.labels, read_back(signs_of(spared, in_air))) > 0
    return shells.enclosed_by(is_kept), int(np.count_nonzero(~is_kept))


def plug_openings(surface: Isosurface, seal: float) -> Isosurface:
    """Fill the cavities, and the ways into them, that no ball of diameter `seal` can enter."""
    grown = offset(surface, seal / 2)
    shells = Shells(grown)
    is_cavity = shells.volumes < 0
    if not is_cavity.any():
        return surface
    # A closing fills every crease as well. Only the filling that reaches a cavity is kept.
    filling = combine(DIFFERENCE, offset(shells.enclosed_by(~is_cavity), -seal / 2 - _SKIN), surface)
    if filling.faces == 0:
        return surface
    in_cavities = read_back(grown.bvh.points)[shells.first_crossings()[is_cavity]]
    plugs = Shells(filling)
    islands = plugs.islands()[0]
    wanted = np.isin(islands, islands[plugs.labels[filling.nearest_crossings(in_cavities)]])
    return combine(UNION, surface, plugs.enclosed_by(wanted))


def remove_islands(surface: Isosurface, min_volume: float, min_share: float) -> tuple[Isosurface, int]:
    """Remove, and count, the islands under `min_volume` or under `min_share` of the largest."""
    shells = Shells(surface)
    islands, volumes = shells.islands()
    is_kept = volumes >= max(min_volume, min_share * volumes.max())
    return shells.enclosed_by(is_kept[islands]), int(np.count_nonzero(~is_kept))


def split(surface: Isosurface) -> list[Isosurface]:
    """Give each island, largest first."""
    shells = Shells(surface)
    islands, volumes = shells.islands()
    count = surface.grid.count
    cells = read_back(surface.grid.coords)
    leaves = np.repeat(np.arange(count), np.diff(read_back(surface.crossings.starts)[::24]))
    owners, leaves = np.divmod(np.unique(islands[shells.labels].astype(np.int64) * count + leaves), count)
    groups = np.split(leaves, np.flatnonzero(np.diff(owners)) + 1)
    return [
        shells.enclosed_by(
            islands == island, with_lower_neighbours(upload(cells[groups[island]], wp.vec3i, surface.device))
        )
        for island in np.argsort(-volumes, kind="stable")
    ]
