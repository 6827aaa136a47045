"""Connected pieces of a body, found on its surface alone."""

import numpy as np
import warp as wp

from ...kernels.arrays import read_back, upload
from ...kernels.columns import enclosed_signs, pair_crossings
from ...kernels.grid import DIFFERENCE, UNION, Grid, make_grid, signs_of
from ...kernels.ingest import trimmed, with_lower_neighbours
from ...kernels.mesh.connectivity import join
from ...kernels.mesher import build_quads
from ...kernels.surface import carry_over, place_crossings
from ..body import Body
from .csg import combine
from .offset import offset

_SKIN = 0.25  # Keeps the rounding errors of a closing from coating the whole surface.


class Pieces:
    """A body's closed shells, and its islands: each an outer shell with the cavities in it."""

    def __init__(self, body: Body, *, by_faces: bool = False) -> None:
        """With `by_faces`, empty samples are joined strictly along lattice edges, and not just as the mesh has it."""
        quads = build_quads(body.surface, 1.0, is_manifold=not by_faces)
        roots = join(len(quads.positions), *read_back(quads.edge_vertices).T)
        self.body = body
        self.shells = _ranks(roots).take(read_back(quads.corner_vertices)[::4])
        self._entries, heights = map(read_back, pair_crossings(body.surface))
        self.shell_volumes = np.bincount(self.shells, heights)
        self._labels = upload(self.shells, wp.int32, body.device)

    def islands(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the island of each shell, and each island's volume."""
        exits = np.flatnonzero(self._entries >= 0)
        islands = _ranks(join(len(self.shell_volumes), self.shells[exits], self.shells[self._entries[exits]]))
        return islands, np.bincount(islands, self.shell_volumes)

    def enclosed_by(self, wanted: np.ndarray, cells: wp.array | None = None) -> Body:
        """Give what the `wanted` shells enclose. `cells`, which must cover them, can save time."""
        if wanted.all():
            return self.body
        cells = self.body.grid.cells if cells is None else cells
        masks = enclosed_signs(self.body.surface, self._labels, upload(wanted, wp.bool, cells.device), cells)
        return Body(carry_over(trimmed(make_grid(cells, masks)), self.body.surface), self.body)

    def first_crossings(self) -> np.ndarray:
        """Give one crossing of each shell."""
        found = np.empty(len(self.shell_volumes), int)
        found[self.shells[::-1]] = np.arange(len(self.shells))[::-1]
        return found


def _ranks(roots: np.ndarray) -> np.ndarray:
    return (np.cumsum(roots == np.arange(len(roots)), dtype=np.int32) - 1).take(roots)


def fill_cavities(body: Body, spared: "Grid | None" = None) -> tuple[Body, int]:
    """Fill every sealed cavity that does not reach into what is `spared`, and count them."""
    if body.faces == 0:
        return body, 0
    pieces = Pieces(body)
    is_kept = pieces.shell_volumes > 0
    if spared:
        points, directions = map(read_back, place_crossings(body.surface))
        in_air = upload(np.rint(points + 0.5 * directions), wp.vec3i, body.device)
        is_kept |= np.bincount(pieces.shells, read_back(signs_of(spared, in_air))) > 0
    return pieces.enclosed_by(is_kept), int(np.count_nonzero(~is_kept))


def plug_openings(body: Body, seal: float) -> Body:
    """Fill the cavities, and the ways into them, that no ball of diameter `seal` can enter."""
    grown = offset(body, seal / 2)
    pieces = Pieces(grown)
    is_cavity = pieces.shell_volumes < 0
    if not is_cavity.any():
        return body
    # A closing fills every crease as well. Only the filling that reaches a cavity is kept.
    filling = combine(DIFFERENCE, offset(pieces.enclosed_by(~is_cavity), -seal / 2 - _SKIN), body)
    if filling.faces == 0:
        return body
    in_cavities = read_back(grown.tree.points)[pieces.first_crossings()[is_cavity]]
    plugs = Pieces(filling)
    islands = plugs.islands()[0]
    wanted = np.isin(islands, islands[plugs.shells[filling.nearest_crossings(in_cavities)]])
    return combine(UNION, body, plugs.enclosed_by(wanted))


def remove_islands(body: Body, min_volume: float, min_share: float) -> tuple[Body, int]:
    """Remove, and count, the islands under `min_volume` or under `min_share` of the largest."""
    pieces = Pieces(body)
    islands, volumes = pieces.islands()
    is_kept = volumes >= max(min_volume, min_share * volumes.max())
    return pieces.enclosed_by(is_kept[islands]), int(np.count_nonzero(~is_kept))


def split(body: Body) -> list[Body]:
    """Give each island, largest first."""
    pieces = Pieces(body)
    islands, volumes = pieces.islands()
    count = body.grid.count
    cells = read_back(body.grid.cells)
    leaves = np.repeat(np.arange(count), np.diff(read_back(body.surface[1].starts)[::24]))
    owners, leaves = np.divmod(np.unique(islands[pieces.shells].astype(np.int64) * count + leaves), count)
    groups = np.split(leaves, np.flatnonzero(np.diff(owners)) + 1)
    return [
        pieces.enclosed_by(
            islands == island, with_lower_neighbours(upload(cells[groups[island]], wp.vec3i, body.device))
        )
        for island in np.argsort(-volumes, kind="stable")
    ]
