"""The part of the even quads that a splice can use. Around a few holes, that is a few leaves. Lengths are in voxels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...kernels.core.arrays import read_back
from ...kernels.mesh.corners import without_loose_vertices
from ...kernels.splice.box_tree import BoxTree, ball_tree, nearest_balls
from ..geometry.meshes import OutputMesh, PolygonMesh
from ..isosurface.isosurface import Isosurface
from .seeds import OWN_REACH
from .triangulated import Frame, Triangulated, contoured

_LEAF_RADIUS = 4 * 3**0.5
_NEEDED = OWN_REACH + 2  # From a seed to the crossing of any quad that has a vertex in its reach.
_SPARE = 6.0  # Room for the seeds to spread before the window must grow.
_MOST_SHARE = 0.5  # Of the leaves. A window that needs more takes all, and never grows again.
_SLOTS_PER_LEAF = 24


@dataclass(frozen=True)
class Window:
    even: OutputMesh
    frame: Frame
    centers: np.ndarray  # [leaf]
    starts: np.ndarray  # [leaf]: its first quad, and at the end their number.
    has_leaf: np.ndarray

    @staticmethod
    def shut(surface: Isosurface, even: OutputMesh, frame: Frame) -> "Window":
        starts = read_back(surface.crossings.starts)[::_SLOTS_PER_LEAF]
        centers = read_back(surface.crossings.grid.coords)[: len(starts) - 1] * 8.0 + 4
        return Window(even, frame, centers, starts, np.zeros(len(centers), bool))

    def around_seeds(self, seeds: BoxTree) -> "Window":
        """Return one that has all the quads which the seeds can lay bare. It is this one if that will do."""
        if self.has_leaf.all():
            return self
        needed = _LEAF_RADIUS + _NEEDED
        distances, found = nearest_balls(seeds, self.centers, needed + _SPARE, needed)
        if self.has_leaf[distances < needed].all():
            return self
        has_leaf = self.has_leaf | (found >= 0)
        return replace(self, has_leaf=has_leaf | (has_leaf.mean() > _MOST_SHARE))

    def around_quads(self, is_chosen: np.ndarray) -> "Window":
        """Return one that has some of the quads, and those beside them."""
        is_holder = np.diff(np.searchsorted(np.flatnonzero(is_chosen), self.starts)) > 0
        return self.around_seeds(ball_tree(self.centers[is_holder], _LEAF_RADIUS))

    @cached_property
    def _part(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        quads = np.flatnonzero(self.has_leaf.repeat(np.diff(self.starts))).astype(np.int32)
        return quads, *without_loose_vertices(self.even.faces.take(quads, axis=0), len(self.even.positions))

    @property
    def has_vertex(self) -> np.ndarray:
        return self._part[1]

    @cached_property
    def mesh(self) -> Triangulated:
        """The quads as triangles, with only their own vertices. Their corners are among those of all the quads."""
        (quads, has_vertex, faces), even = self._part, self.even
        by_name = {
            name: each.of_vertices(has_vertex) if each.domain == "POINT" else each
            for name, each in even.attributes.by_name.items()
        }
        positions = even.positions.compress(has_vertex, axis=0)
        part = PolygonMesh(even.origin, positions, faces, 0, 0, replace(even.attributes, by_name=by_name))
        mesh = contoured(part, self.frame)
        return replace(
            mesh, corners=mesh.corners + 4 * (quads - np.arange(len(quads), dtype=np.int32)).repeat(2)[:, None]
        )
