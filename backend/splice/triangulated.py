"""The two meshes that are spliced, as triangles that know their polygons."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...kernels.mesh.connectivity import (
    NON_MANIFOLD,
    OPEN,
    carried_twins,
    connected_components,
    find_twins,
)
from ...kernels.mesh.corners import collapsed_faces, renumbered
from ...kernels.mesh.sectors import label_parts
from ...kernels.mesh.triangulate import split_quads
from ...kernels.spatial.hashing import first_equal
from ..geometry.attributes import Attributes
from ..geometry.lattice import Lattice
from ..geometry.meshes import OutputMesh
from ..isosurface.provenance import SourceFaces

REVERSED = [0, 2, 1]
_HAIRLINE = 1e-3  # Voxels. A crack under a quarter of this wide comes of rounding, and is welded.


@dataclass(frozen=True)
class Frame:
    """The coordinates of the output. All checks are made on these, as they will be stored."""

    lattice: Lattice
    dtype: type

    @cached_property
    def origin(self) -> np.ndarray:
        """A point that can be taken from a source's coordinates, and added again, without changing them."""
        is_far = any(self.lattice.shift) and self.dtype is np.float32
        return self.lattice.zero.astype(np.float32).astype(float) * is_far

    def rounded(self, positions: np.ndarray) -> np.ndarray:
        return positions.astype(self.dtype, copy=False).astype(float, copy=False)

    def to_voxels(self, positions: np.ndarray) -> np.ndarray:
        return self.lattice.to_voxels(positions + self.origin if self.origin.any() else positions)


@dataclass(frozen=True)
class Triangulated:
    positions: np.ndarray  # [vertex], in the frame.
    points: np.ndarray  # [vertex], in voxels.
    faces: np.ndarray  # [triangle, 3]
    corners: np.ndarray  # [triangle, 3]: among the corners of the faces that `attributes` are for,
    width: int  # which have this many each.
    attributes: Attributes

    @cached_property
    def owners(self) -> np.ndarray:
        """The face that each triangle is part of."""
        return self.corners[:, 0] // self.width


@dataclass(frozen=True)
class Welded:
    """The sources' triangles, joined at equal vertices and wound alike, without those that repeat."""

    mesh: Triangulated
    twins: np.ndarray
    is_flipped: np.ndarray  # [triangle]
    numbers: np.ndarray  # The triangle that stands for each of the sources', or -1. A last -1 stands for none.


def contoured(mesh: OutputMesh, frame: Frame) -> Triangulated:
    positions = frame.rounded(mesh.positions + (mesh.origin - frame.origin))
    faces = mesh.faces
    corners = np.arange(faces.size, dtype=np.int32).reshape(faces.shape)
    if faces.shape[1] == 4:
        corners = split_quads(positions, faces, corners) if len(faces) else corners.reshape(0, 3)
    return Triangulated(
        positions, frame.to_voxels(positions), faces.take(corners), corners, faces.shape[1], mesh.attributes
    )


def welded(sources: SourceFaces, attributes: Attributes, frame: Frame, showing: np.ndarray) -> Welded:
    """Return the parts of the sources that have any of the triangles `showing`, of which -1 is none."""
    points, faces, corners = sources.triangles
    with np.errstate(invalid="ignore", over="ignore"):  # No triangle uses a vertex that is not finite.
        positions = frame.rounded(sources.geometry.vertices - frame.origin)
    faces = renumbered(faces, first_equal(positions + 0.0))  # Adding zero makes the two zeros one.
    numbers = np.append(np.arange(len(faces), dtype=np.int32), np.int32(-1))
    mesh = Triangulated(positions, points, faces, corners, sources.geometry.faces.shape[1], attributes)
    mesh, numbers = _without_collapsed(mesh, numbers)
    twins = find_twins(mesh.faces)
    if (faces := _without_hairlines(mesh, twins)) is not mesh.faces:
        mesh, numbers = _without_collapsed(replace(mesh, faces=faces), numbers)
        twins = find_twins(mesh.faces)
    if len(crowded := np.unique(np.flatnonzero(twins == NON_MANIFOLD) // 3)):
        leaders = np.arange(len(mesh.faces), dtype=np.int32)
        leaders[crowded] = crowded[first_equal(np.sort(mesh.faces[crowded], axis=1).astype(np.int64))]
        if (leaders[crowded] != crowded).any():
            origins = np.flatnonzero(leaders == np.arange(len(leaders)))
            mesh, numbers = _merged(mesh, numbers, leaders)
            twins = carried_twins(twins, origins, np.zeros(len(origins), bool), mesh.faces)
    labels, signs = label_parts(points, mesh.faces, twins)
    is_showing = np.zeros(len(numbers), bool)
    is_showing[showing] = True
    shows = np.zeros(labels.max(initial=0) + 1, bool)
    shows[labels.take(numbers.compress(is_showing & (numbers >= 0)))] = True
    stays = np.ones(len(labels), bool) if shows.all() else shows.take(labels)
    if not stays.all():
        mesh, numbers = _merged(mesh, numbers, np.where(stays, np.arange(len(stays)), -1))
    is_flipped = signs[stays] < 0
    if is_flipped.any() or not stays.all():
        mesh = replace(mesh, faces=flipped(mesh.faces, is_flipped), corners=flipped(mesh.corners, is_flipped))
        twins = carried_twins(twins, np.flatnonzero(stays), is_flipped, mesh.faces)
    return Welded(mesh, twins, is_flipped, numbers)


def flipped(rows: np.ndarray, is_flipped: np.ndarray) -> np.ndarray:
    """Return what triangles have at their corners, with some of them reversed."""
    if is_flipped.any():
        rows = rows.copy()
        rows[is_flipped] = rows[is_flipped][:, REVERSED]
    return rows


def _without_collapsed(mesh: Triangulated, numbers: np.ndarray) -> tuple[Triangulated, np.ndarray]:
    if not (is_collapsed := collapsed_faces(mesh.faces)).any():
        return mesh, numbers
    return _merged(mesh, numbers, np.where(is_collapsed, -1, np.arange(len(is_collapsed))))


def _without_hairlines(mesh: Triangulated, twins: np.ndarray) -> np.ndarray:
    """Return the faces, joined at those vertices of open edges that all but coincide."""
    rim = np.unique(mesh.faces.ravel()[twins == OPEN])
    places, cubes = np.arange(len(rim)), (mesh.points[rim] / _HAIRLINE).clip(-1e18, 1e18)
    # Two points share a cube in one of four shifted lattices, since each axis can part them in only one.
    equals = np.concatenate([first_equal(np.floor(cubes + shift / 4).astype(np.int64)) for shift in range(4)])
    leaders = connected_components(len(rim), np.tile(places, 4), equals)
    if (leaders == places).all():
        return mesh.faces
    vertices = np.arange(len(mesh.points), dtype=np.int32)
    vertices[rim] = rim[leaders]
    return renumbered(mesh.faces, vertices)


def _merged(mesh: Triangulated, numbers: np.ndarray, leaders: np.ndarray) -> tuple[Triangulated, np.ndarray]:
    """Drop the triangles that are not their own `leaders`, and make `numbers` follow."""
    stays = leaders == np.arange(len(leaders))
    places = np.append(np.cumsum(stays, dtype=np.int32) - 1, np.int32(-1))
    faces, corners = mesh.faces.compress(stays, axis=0), mesh.corners.compress(stays, axis=0)
    return replace(mesh, faces=faces, corners=corners), places.take(np.append(leaders, np.int32(-1)).take(numbers))
