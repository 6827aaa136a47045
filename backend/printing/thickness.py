"""The thickness of the wall behind each vertex of a mesh."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...kernels.mesh.triangulate import split_quads
from ...kernels.printing.queries import EXTENT, searchable
from ...kernels.printing.vertex_thickness import vertex_thickness
from ...kernels.spatial.fixed_point import bounds
from ...kernels.splice.box_tree import triangle_tree
from ..geometry.attributes import Attribute
from ..geometry.meshes import OutputMesh

THICKNESS = "thickness"


@dataclass(frozen=True)
class Fitting:
    """The move and scale that bring a mesh to the size that the queries expect."""

    center: np.ndarray
    scale: float  # A power of two, which rounds nothing.

    @staticmethod
    def of(low: np.ndarray, high: np.ndarray) -> "Fitting":
        low, high = low.astype(float), high.astype(float)
        scale = 2.0 ** math.floor(math.log2(1.99 * EXTENT / (high - low).max()))
        return Fitting(np.rint((low + high) / 2 * scale) / scale, scale)

    def apply(self, points: np.ndarray) -> np.ndarray:
        fitted = np.subtract(points, self.center, order="C")
        fitted *= self.scale
        return fitted

    def undo(self, points: np.ndarray) -> np.ndarray:
        return points / self.scale + self.center


def thickness_of(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return float32 for each vertex of a solid's outward triangles or quads, in its units."""
    fitting = Fitting.of(*bounds(vertices))
    positions = fitting.apply(vertices)
    triangles = np.ascontiguousarray(split_quads(positions, faces) if faces.shape[1] == 4 else faces, np.int32)
    found = vertex_thickness(
        searchable(positions, triangles, triangle_tree(positions, triangles)), positions, triangles
    )
    # At a pinch or a fold, the normal may point into the solid, and its ray then finds nothing.
    for _ in range(3):
        if (is_lost := np.isinf(found)).any():
            around = triangles[is_lost[triangles].any(axis=1)]
            least = np.where(is_lost[around], found[around].min(axis=1, keepdims=True), np.inf)
            np.minimum.at(found, around, least)
    return np.nan_to_num(found, posinf=0) / np.float32(fitting.scale)


def with_thickness(mesh: OutputMesh) -> OutputMesh:
    """Return the mesh with the attribute `THICKNESS`, in place of any that a source had."""
    attribute = Attribute("POINT", "FLOAT", thickness_of(mesh.positions, mesh.faces)[:, None])
    return replace(mesh, attributes=replace(mesh.attributes, by_name=mesh.attributes.by_name | {THICKNESS: attribute}))
