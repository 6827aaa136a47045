"""Estimate the size of a mesh's isosurface before making it. Lengths are in voxels."""

from dataclasses import replace

import numpy as np
import warp as wp

from ...kernels.mesh.measures import lattice_extent
from ...kernels.spatial.bins import bin_triangles
from ...kernels.spatial.fixed_point import MAX_COORDINATE, bounds, make_triangles
from ..repair import RepairedMesh
from ..runtime.memory_model import FILLING_BYTES, SHEET_BYTES, Estimate
from .region import box_area

_FEW_FACES = 1_000_000  # An estimate under this fits anywhere, and is not worth improving.
_MOST_LAYERS = 4  # Faces with more lattice lines than this many times their box's may largely hide each other.
_FACES_PER_LEAF = 100  # That one surface has in each leaf that it touches.
_MOST_BIN_ENTRIES = 500_000  # That counting leaves may take.


def estimate_of(
    positions: np.ndarray, faces: np.ndarray, box: np.ndarray, voxel_size: float, bytes_per_face: float
) -> tuple[Estimate, float]:
    """Return the estimate for triangles within `box`, and how many lattice lines they cross, hidden or not."""
    lines, planes = lattice_extent(positions, faces)
    visible = _visible(lines, positions, faces, box)
    entries = planes + 2 * (lines - visible) / _FACES_PER_LEAF  # Those of visible faces count with the faces.
    return Estimate(voxel_size, visible, bytes_per_face, float(abs(box).max()), entries, len(faces)), lines


def with_repairs(estimate: Estimate, repaired: RepairedMesh) -> Estimate:
    """Add what the caps, sheets and fillings of a repaired mesh need."""
    if repaired.caps[0] == len(repaired.faces):
        return estimate
    positions = repaired.positions
    caps, sheets = (
        _visible(lattice_extent(positions, each)[0], positions, each, None)
        for each in np.split(repaired.faces, repaired.caps)[1:]
    )
    added_bytes = SHEET_BYTES * sheets + FILLING_BYTES * estimate.faces * bool(repaired.fillings)
    return replace(estimate, faces=estimate.faces + caps + sheets + added_bytes / estimate.bytes_per_face)


def _visible(lines: float, positions: np.ndarray, faces: np.ndarray, box: np.ndarray | None) -> float:
    """Return about how many crossings some faces make. Where many nearly coincide, their leaves tell."""
    if lines < _FEW_FACES:
        return lines
    box = np.array(bounds(positions)) if box is None else box
    if lines < _MOST_LAYERS * box_area(box) or abs(box).max() >= MAX_COORDINATE:
        return lines
    coarsening = max((lines / _FACES_PER_LEAF / _MOST_BIN_ENTRIES) ** 0.5, 1)
    leaves = len(bin_triangles(make_triangles(positions / coarsening, faces, wp.get_device("cpu"))).coords)
    return min(lines, _FACES_PER_LEAF * leaves * coarsening**3)
