"""Estimate the size of a mesh's isosurface before making it. Lengths are in voxels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import warp as wp

from ...kernels.mesh.excerpts import compacted
from ...kernels.mesh.measures import lattice_extent
from ...kernels.spatial.bins import bin_triangles
from ...kernels.spatial.fixed_point import MAX_COORDINATE, make_triangles
from ..geometry.lattice import Lattice
from ..geometry.source_mesh import SourceMesh
from ..repair import RepairedMesh
from ..runtime.memory_model import FILLING_BYTES, SHEET_BYTES, Estimate
from .region import box_area

_FEW_FACES = 1_000_000  # An estimate under this fits anywhere, and is not worth improving.
_MOST_LAYERS = 4  # Faces with more lattice lines than this many times their box's may largely hide each other.
_FACES_PER_LEAF = 100  # That one surface has in each leaf that it touches.
_FEW_ADDED = 0.1  # Caps and sheets up to this share of the solids' faces are measured without the other vertices.
_MOST_BIN_ENTRIES = 500_000  # That counting leaves may take.

_Arrays = Callable[[], tuple[np.ndarray, np.ndarray]]  # Gives positions and faces, which are seldom needed.


def estimate_of(mesh: SourceMesh, lattice: Lattice, bytes_per_face: float) -> Estimate:
    """Return the estimate for a mesh as it was given."""
    box, extent = lattice.to_voxels(np.array([mesh.low, mesh.high])), mesh.survey.lattice_extent(lattice.voxel_size)
    visible = _visible(extent[0], box, lambda: (lattice.to_voxels(mesh.vertices), mesh.faces))
    return _estimate(extent, visible, len(mesh.faces), box, lattice.voxel_size, bytes_per_face)


def estimate_within(region: np.ndarray, cut: RepairedMesh, voxel_size: float, bytes_per_face: float) -> Estimate:
    """Return the estimate for the solids of a mesh that was cut to a region."""
    arrays = cut.positions, cut.faces[: cut.caps[0]]
    extent = lattice_extent(*arrays)
    return _estimate(
        extent, _visible(extent[0], region, lambda: arrays), cut.caps[0], region, voxel_size, bytes_per_face
    )


def _estimate(
    extent: tuple[float, float], visible: float, faces: int, box: np.ndarray, voxel_size: float, bytes_per_face: float
) -> Estimate:
    lines, planes = extent
    entries = planes + 2 * (lines - visible) / _FACES_PER_LEAF  # Those of visible faces count with the faces.
    return Estimate(voxel_size, visible, bytes_per_face, float(abs(box).max()), entries, faces)


def with_repairs(estimate: Estimate, repaired: RepairedMesh) -> Estimate:
    """Add what the caps, sheets and fillings of a repaired mesh need."""
    first_cap, first_sheet = repaired.caps
    if first_cap == len(repaired.device_faces):
        return estimate
    (faces,) = repaired.vertices.read(repaired.device_faces[first_cap:])
    if repaired.vertices.is_on_host or len(faces) > _FEW_ADDED * first_cap:
        positions = repaired.positions
    else:
        numbers, faces = compacted(faces, len(repaired.vertices) + len(repaired.added))
        positions = repaired.positions_of(numbers)

    def crossings_of(some: np.ndarray) -> float:
        return _visible(lattice_extent(positions, some)[0], repaired.box, lambda: (positions, some)) if len(some) else 0

    caps, sheets = map(crossings_of, np.split(faces, [first_sheet - first_cap]))
    added_bytes = SHEET_BYTES * sheets + FILLING_BYTES * estimate.faces * bool(repaired.fillings)
    return replace(estimate, faces=estimate.faces + caps + sheets + added_bytes / estimate.bytes_per_face)


def _visible(lines: float, box: np.ndarray, arrays: _Arrays) -> float:
    """Return about how many crossings some faces make. Where many nearly coincide, their leaves tell."""
    if lines < max(_FEW_FACES, _MOST_LAYERS * box_area(box)) or abs(box).max() >= MAX_COORDINATE:
        return lines
    coarsening = max((lines / _FACES_PER_LEAF / _MOST_BIN_ENTRIES) ** 0.5, 1)
    positions, faces = arrays()
    leaves = len(bin_triangles(make_triangles(positions / coarsening, faces, wp.get_device("cpu"))).coords)
    return min(lines, _FACES_PER_LEAF * leaves * coarsening**3)
