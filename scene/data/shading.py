"""Sharp edges under which the flat faces of a decimated mesh look flat when it is shaded smooth.

Blender weighs the faces at a vertex by their angles alone, so a sliver on a rounded edge tilts the normals of a large
face beside it, which shows as a streak. Custom normals would cure that too, but Shade Flat garbles them. A *fan* is
the corners at a vertex between two sharp edges.
"""

import bpy
import numpy as np

from ...backend.geometry.meshes import PolygonMesh
from .bulk import read_values

# A fan's *bulge* is how far its outer vertices lie from the plane that its normal implies.
_LEAST_GAIN = 2.5  # A fan is split if a better normal makes its bulge this many times less,
_LEAST_TILT = np.radians(1)  # and differs by this much.
_LARGE = 0.3  # Of the area of a fan's largest face.
_SLACK = np.radians(1.5)  # How much farther from the better normal than the large faces a small one may turn.
_MIXERS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D], np.uint32)  # Odd, and otherwise arbitrary.


def mark_flat_borders(
    mesh: bpy.types.Mesh, positions: np.ndarray, triangles: np.ndarray, is_spared: np.ndarray | None = None
) -> None:
    """Mark the edges sharp that part large faces from the small, steep ones which would tilt their normals.

    The `triangles` are the mesh's last faces. No edge is marked at a vertex that `is_spared`.
    """
    usual = read_values(mesh.corner_normals, "vector", np.float32, 3)[-triangles.size :]
    corners = _tilting_corners(positions, triangles, usual)
    edges = read_values(mesh.attributes[".corner_edge"].data, "value", np.int32)[-triangles.size :].astype(np.int64)
    ends = edges.take([corners, _beside(corners, -1)]) << 32 | triangles.take(corners)
    ends, counts = np.unique(ends, return_counts=True)
    borders = ends[counts == 1] >> 32  # At that end, the corner on the edge's other side stays.
    if is_spared is not None:
        borders = np.setdiff1d(
            borders, edges[(is_spared[triangles] | np.roll(is_spared[triangles], -1, axis=1)).ravel()]
        )
    if len(borders):
        column = mesh.attributes.get("sharp_edge") or mesh.attributes.new("sharp_edge", "BOOLEAN", "EDGE")
        is_sharp = read_values(column.data, "value", bool)
        is_sharp[borders] = True
        column.data.foreach_set("value", is_sharp)
        mesh.update()  # Or it would keep the normals that were read above.


def mark_new_flat_borders(mesh: bpy.types.Mesh, made: PolygonMesh) -> None:
    """Do so for the decimated faces beside kept ones, whose own normals must not change."""
    new = made.faces[made.own_triangles :]
    if not (made.ngons and made.has_creases and 0 < len(new) <= len(made.ngons.starts)):
        return
    are_triangles = made.ngons.starts[-len(new)] == len(made.ngons.corners) - new.size
    if are_triangles and mesh.normals_domain != "FACE":
        is_own = np.zeros(len(made.positions), bool)
        is_own[made.faces[: made.own_triangles]] = True
        mark_flat_borders(mesh, made.positions, new, is_own)


def _beside(corners: np.ndarray, step: int) -> np.ndarray:
    return corners - corners % 3 + (corners + step) % 3


def _tilting_corners(positions: np.ndarray, triangles: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Return the corners without which the `usual` normals of their fans would follow the large faces."""
    fans = triangles.ravel().astype(np.int64) << 32 | usual.view(np.uint32) @ _MIXERS  # A fan has one normal.
    corners = fans.argsort()
    starts = np.flatnonzero(np.diff(fans.take(corners), prepend=-1))
    sizes = np.diff(starts, append=len(corners))
    points = positions.take(triangles.take([corners, _beside(corners, 1), _beside(corners, -1)]), axis=0)
    spokes = points[1:].astype(float) - points[0]

    def most(values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, starts).repeat(sizes)

    def bulges(normals: np.ndarray) -> np.ndarray:
        return most(abs(np.einsum("kij,ij->ki", spokes, normals)).max(axis=0))

    usual, normals = usual.take(corners, axis=0), np.cross(*spokes)
    areas = _lengths(normals)
    normals /= areas[:, None]
    shares = areas / most(areas)
    better = np.add.reduceat(normals * shares[:, None] ** 2, starts)
    better = (better / _lengths(better)[:, None]).repeat(sizes, axis=0)
    is_streaked = (bulges(usual) > _LEAST_GAIN * bulges(better)) & (_lengths(usual - better) > _LEAST_TILT)
    turns = _lengths(normals - better)
    return corners[is_streaked & (turns > most(turns * (shares >= _LARGE)) + _SLACK)]


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-150)
