"""Find kept faces that lie in clefts too narrow for the lattice, as where parts nearly touch. Lengths are in voxels.

A shallow cleft is detail to keep. A deep one is no part of the solid, and none can be joined to a mesh that lacks it.
"""

from itertools import product

import numpy as np

from ...kernels.mesh.connectivity import connected_components
from ...kernels.spatial.hashing import first_equal
from ...kernels.splice.box_tree import are_within, ball_tree
from ...kernels.splice.probes import depths_of, probes_on
from ...kernels.splice.tallies import crossings_on
from ..isosurface.isosurface import Isosurface
from .triangulated import Frame

_SHALLOW, _DEEP = 1.1, 3.0  # From the nearest crossing.
_FEW_PROBES, _MOST_PROBES = 2000, 1_000_000
_LINK = 2.0  # Probes in neighbouring cubes of this side are in one cleft.
_NEAR = 2.5  # From a failed join to a cleft that may have caused it.
_AHEAD = np.array(list(product((-1, 0, 1), repeat=3))[13:])


class Clefts:
    """Points in the clefts of some triangles, about one for each square voxel."""

    def __init__(self, surface: Isosurface, frame: Frame, positions: np.ndarray, faces: np.ndarray) -> None:
        probes, depths = _probed(surface, frame, positions, faces, _MOST_PROBES)
        self._points, depths = probes[depths > _SHALLOW], depths[depths > _SHALLOW]
        cubes = np.floor(self._points / _LINK).astype(np.int64)
        count = len(cubes)
        neighbours = np.concatenate([first_equal(np.concatenate([cubes, cubes + each]))[count:] for each in _AHEAD])
        links = np.flatnonzero(neighbours < count)
        self._labels = connected_components(count, links % max(count, 1), neighbours[links])
        self._is_deep = depths > _DEEP

    def take(self, failures: np.ndarray) -> np.ndarray:
        """Remove and return the points of the clefts that are deep, or that reach to any of the `failures`."""
        is_cause = self._is_deep | are_within(ball_tree(failures), self._points, _NEAR)
        is_taken = np.isin(self._labels, self._labels[is_cause])
        taken = self._points[is_taken]
        self._points, self._labels, self._is_deep = (
            each[~is_taken] for each in (self._points, self._labels, self._is_deep)
        )
        return taken


def has_clefts(surface: Isosurface, frame: Frame, positions: np.ndarray, faces: np.ndarray) -> bool:
    """Tell by a few probes whether any sizable part of the triangles lies in a deep cleft."""
    return bool((_probed(surface, frame, positions, faces, _FEW_PROBES)[1] > _DEEP).any())


def _probed(
    surface: Isosurface, frame: Frame, positions: np.ndarray, faces: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return points on the triangles, and their depths."""
    areas = np.cumsum(crossings_on(positions, faces, frame.lattice.voxel_size), dtype=float)
    count = min(int(areas[-1]) + _FEW_PROBES, most)
    picked = np.searchsorted(areas, (np.arange(count) + 0.5) * areas[-1] / count)
    probes = frame.to_voxels(probes_on(positions, faces, picked))
    return probes, depths_of(surface.crossings, probes, _SHALLOW, int(_DEEP) + 1)
