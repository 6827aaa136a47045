"""Sets of cells as meshes of cubes. Corner (i, j, k) is the lowest of cell (i, j, k)."""

import numpy as np
import warp as wp

from ...kernels.contour.dual_mesh import build_vertices
from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.crossings import Crossings
from ...kernels.spatial.groups import group_numbers
from ..convert.cells import grouped

_OFFSETS = np.indices((2, 2, 2), np.int32).reshape(3, -1).T
_SIDES = (0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)
_PARTING = 1 / 512  # In voxels: too little to see, and enough for the decimals of a text file.
_FOUR_ULPS = 2.0**-21


def corner_lattice(cells: np.ndarray, device: wp.Device) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct corners of some cells, sorted, and for each cell its eight, `x * 4 + y * 2 + z`."""
    groups = grouped(upload((cells[:, None] + _OFFSETS).reshape(-1, 3), wp.vec3i, device))
    return read_back(groups.coords).copy(), read_back(group_numbers(groups)).reshape(-1, 8).copy()


def whole_cubes(corners: np.ndarray, of_cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return corners, of_cells[:, _SIDES].reshape(-1, 4)


def outer_faces(crossings: Crossings) -> tuple[np.ndarray, np.ndarray]:
    """Return distinct corners, and quad n between the cells that crossing n parts."""
    corners, vertices, is_new = _mesher_corners(crossings)
    return corners.compress(is_new, axis=0), (np.cumsum(is_new, dtype=np.int32) - 1).take(vertices).reshape(-1, 4)


def solid_faces(crossings: Crossings) -> tuple[np.ndarray, np.ndarray]:
    """Return the same quads as a solid, with positions in place of corners.

    Where cubes meet only at an edge or a corner, each sheet of faces has a vertex of its own there. That moves a
    little toward its faces, since formats such as STL would merge vertices that coincide.
    """
    corners, vertices, is_new = _mesher_corners(crossings)
    is_shared = ~(is_new & np.roll(is_new, -1))
    shared = np.flatnonzero(is_shared)
    uses = np.flatnonzero(is_shared.take(vertices))
    owners = vertices.take(uses)
    diagonals = corners.take(vertices.take(uses ^ 2), axis=0) - corners.take(owners, axis=0)
    ways = np.stack([np.bincount(shared.searchsorted(owners), column) for column in diagonals.T], axis=1)
    positions = corners.astype(np.float32)
    gaps = (_PARTING + _FOUR_ULPS * abs(positions[shared])).clip(max=0.25)
    positions[shared] += gaps * np.sign(ways)
    return positions, vertices.reshape(-1, 4)


def _mesher_corners(crossings: Crossings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the corner of each of the mesher's vertices, the quads' vertices, and which are the first at a corner."""
    positions, vertices = map(read_back, build_vertices(crossings, 1.0)[:2])
    corners = np.floor(positions).astype(np.int32) + 1
    is_new = np.ones(len(corners), bool)  # The mesher's vertices at one corner come one after another.
    is_new[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in corners.T])
    return corners, vertices, is_new
