"""A mesh of polygons of any size, in a form in which they are easily compared, dropped and added."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...kernels.mesh.connectivity import connected_components
from ...kernels.mesh.measures import moments
from ...kernels.mesh.triangulate import split_quads
from ...kernels.spatial.hashing import scrambled
from ...kernels.splice.box_tree import are_within, ball_tree, triangle_tree
from ...kernels.splice.faults import doubled_areas
from ...kernels.splice.intersections import Triangles, meeting_pairs
from ..geometry.attributes import CUSTOM_NORMAL, HINTS, POLYGON, Attribute, Attributes
from ..geometry.geometry import Geometry
from ..geometry.meshes import OutputMesh, PolygonMesh, Polygons

_MOST_SAMPLES = 1000  # Along one edge, which may lead to a stray vertex far away.


@dataclass(frozen=True)
class PolygonList:
    """Attributes have a row for each vertex, polygon or corner. That of an edge is at the corner that it leaves."""

    positions: np.ndarray
    corners: np.ndarray  # The vertices of all polygons, end to end.
    sizes: np.ndarray
    attributes: Attributes

    @staticmethod
    def of_output(mesh: OutputMesh) -> "PolygonList":
        faces = mesh.faces
        ngons = mesh.ngons if isinstance(mesh, PolygonMesh) else None
        ngons = ngons or Polygons(np.arange(faces.size), np.arange(0, faces.size, faces.shape[1]))
        sizes = np.diff(ngons.starts, append=len(ngons.corners))
        return _laid_over(mesh.positions, faces, mesh.attributes, ngons.corners, sizes)

    @staticmethod
    def of_source(source: Geometry, origin: np.ndarray) -> "PolygonList":
        """Return the polygons that the faces stand for, with positions from `origin`."""
        faces, owners = source.faces, polygon_numbers(source)
        if tessellation := source.attributes.by_name.get(POLYGON):
            _, ranks, own_sizes = np.moveaxis(tessellation.values, 2, 0)
            sizes = own_sizes[np.diff(owners, prepend=-1) > 0, 0]
            rows = np.empty(sizes.sum(), int)
            rows[((np.cumsum(sizes) - sizes)[owners, None] + ranks).ravel()] = np.arange(faces.size)
        else:
            is_corner = np.ones(faces.shape, bool)
            is_corner[:, 3:] = faces[:, 3:] != faces[:, 2:-1]
            rows, sizes = np.flatnonzero(is_corner), is_corner.sum(axis=1)
        return _laid_over((source.vertices - origin).astype(np.float32), faces, source.attributes, rows, sizes)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owners(self) -> np.ndarray:
        """The polygon of each corner."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    @cached_property
    def following(self) -> np.ndarray:
        """The next corner around the polygon."""
        following = np.arange(1, len(self.corners) + 1)
        following[self.starts + self.sizes - 1] = self.starts
        return following

    @cached_property
    def triangles(self) -> np.ndarray:
        """The corners [triangle, 3] of a fan over each polygon. That of a concave quad starts where it must."""
        counts = self.sizes - 2
        ranks = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
        fans = self.starts.repeat(counts)[:, None] + (ranks[:, None] + (0, 1, 2)) * (0, 1, 1)
        quads = (self.starts[self.sizes == 4, None] + np.arange(4)).astype(np.int32)
        if len(quads):
            halves = split_quads(self.positions, self.corners.take(quads).astype(np.int32), quads)
            if len(halves) == 2 * len(quads):  # It gives only one for a quad that repeats a vertex.
                fans[(self.sizes == 4).repeat(counts)] = halves
        return fans

    def has_corner(self, is_marked: np.ndarray) -> np.ndarray:
        """Return whether each polygon has a marked corner."""
        return np.logical_or.reduceat(is_marked, self.starts)

    def uses(self, is_chosen: np.ndarray) -> np.ndarray:
        """Return whether each vertex belongs to a chosen polygon."""
        return np.bincount(self.corners[is_chosen[self.owners]], minlength=len(self.positions)) > 0

    def near(self, is_marked: np.ndarray, reach: float, spacing: float) -> np.ndarray:
        """Return whether each polygon has a corner within `reach` of a marked one's edges, sampled at `spacing`."""
        rows = np.flatnonzero(is_marked[self.owners])
        if not len(rows):
            return is_marked
        starts = self.positions[self.corners[rows]]
        runs = self.positions[self.corners[self.following[rows]]] - starts
        counts = (np.linalg.norm(runs, axis=1) / spacing).clip(1, _MOST_SAMPLES).astype(int)
        edges = np.arange(len(rows)).repeat(counts - 1)
        shares = (np.arange(1, len(edges) + 1) - (np.cumsum(counts - 1) - counts + 1)[edges]) / counts[edges]
        points = np.concatenate([self.positions[self.uses(is_marked)], starts[edges] + runs[edges] * shares[:, None]])
        return self.has_corner(are_within(ball_tree(points), self.positions, reach)[self.corners])

    def keys(self, *, with_winding: bool = False) -> np.ndarray:
        """Return a hash of each polygon's vertices, whichever comes first."""
        return np.add.reduceat(scrambled(self._edges() if with_winding else self.corners), self.starts)

    def renumbered(self, numbers: np.ndarray) -> "PolygonList":
        return replace(self, corners=numbers.take(self.corners))

    def parts(self) -> np.ndarray:
        """Return a label for each polygon, which those share that are connected by their vertices."""
        labels = connected_components(len(self.positions), self.corners, self.corners.take(self.following))
        return labels.take(self.corners.take(self.starts))

    def bad_edges(self) -> np.ndarray:
        """Return for each corner whether the edge that leaves it lacks one twin which runs the other way."""
        edges, inverse, counts = np.unique(self._edges(), return_inverse=True, return_counts=True)
        twins = edges >> 32 | (edges & 0xFFFFFFFF) << 32
        return ((counts > 1) | ~np.isin(twins, edges[counts == 1])).take(inverse)

    def crossing(self, is_tested: np.ndarray) -> np.ndarray:
        """Return which of the tested polygons cross another of them."""
        corners = self.triangles[is_tested[self.owners[self.triangles[:, 0]]]]
        is_crossing = np.zeros(len(self.sizes), bool)
        if len(corners):
            positions, faces = self.positions.astype(float), self.corners.take(corners).astype(np.int32)
            has_area = doubled_areas(positions, faces).any(axis=1)
            pairs = meeting_pairs(positions, Triangles(faces, triangle_tree(positions, faces), has_area))
            pairs = self.owners[corners[pairs, 0]]
            is_crossing[pairs[pairs[:, 0] != pairs[:, 1]]] = True
        return is_crossing

    def only(self, is_kept: np.ndarray) -> "PolygonList":
        """Return some polygons, with all the vertices."""
        rows = np.flatnonzero(is_kept[self.owners])
        attributes = _taken(self.attributes, np.flatnonzero(is_kept), rows, rows)
        return PolygonList(self.positions, self.corners.take(rows), self.sizes[is_kept], attributes)

    def flipped(self, is_flipped: np.ndarray) -> "PolygonList":
        """Return the mesh with some polygons wound the other way, from the same first corner."""
        own, starts = np.arange(len(self.corners)), self.starts[self.owners]
        is_turned = is_flipped[self.owners]
        rows = np.where(is_turned, starts + (starts - own) % self.sizes[self.owners], own)
        edges = np.where(is_turned, rows.take(self.following), own)
        attributes = _taken(self.attributes, np.arange(len(self.sizes)), rows, edges)
        if normals := attributes.by_name.get(CUSTOM_NORMAL):
            normals.values[is_turned] *= -1
        return PolygonList(self.positions, self.corners.take(rows), self.sizes, attributes)

    def with_vertices(self, rows: np.ndarray) -> "PolygonList":
        """Return the mesh with copies of the vertices at `rows` in place of its own. Corners keep their numbers."""

        def of(attribute: Attribute) -> Attribute:
            dense = attribute.dense(len(self.positions))
            return replace(dense, values=dense.values.take(rows, axis=0)).sparse()

        by_name = {name: of(each) if each.domain == "POINT" else each for name, each in self.attributes.by_name.items()}
        attributes = replace(self.attributes, by_name=by_name)
        return replace(self, positions=self.positions.take(rows, axis=0), attributes=attributes)

    def followed_by(self, other: "PolygonList") -> "PolygonList":
        """Return both meshes end to end. An attribute that one lacks is zero there."""
        by_name = {}
        for name, like in (other.attributes.by_name | self.attributes.by_name).items():
            values = np.concatenate([each._rows(name, like) for each in (self, other)])
            by_name[name] = replace(like, values=values, members=None).sparse()
        return PolygonList(
            np.concatenate([self.positions, other.positions]),
            np.concatenate([self.corners, other.corners + len(self.positions)]),
            np.concatenate([self.sizes, other.sizes]),
            replace(self.attributes, by_name=by_name),
        )

    def to_output(self, origin: np.ndarray) -> PolygonMesh:
        """Return the mesh without the vertices that no polygon uses."""
        is_used = np.bincount(self.corners, minlength=len(self.positions)) > 0
        mesh = self.with_vertices(np.flatnonzero(is_used)).renumbered(np.cumsum(is_used, dtype=np.int32) - 1)
        rows = self.triangles.ravel()
        is_side = self.following.take(rows) == np.roll(self.triangles, -1, axis=1).ravel()
        corners = np.empty(len(self.corners), np.int32)
        corners[rows[is_side]] = np.flatnonzero(is_side)
        faces = mesh.corners.take(self.triangles)
        sums = moments(mesh.positions.astype(float), faces, np.zeros(len(faces), np.int32), 1)
        attributes = _taken(mesh.attributes, self.owners.take(rows[::3]), rows, rows)
        volume, area, ngons = (
            float(sums.volume[0]),
            float(sums.area[0]),
            Polygons(corners, self.starts.astype(np.int32)),
        )
        return PolygonMesh(origin, mesh.positions, faces, volume, area, attributes, has_creases=False, ngons=ngons)

    def _edges(self) -> np.ndarray:
        return self.corners.astype(np.int64) << 32 | self.corners.take(self.following)

    def _rows(self, name: str, like: Attribute) -> np.ndarray:
        count = len({"POINT": self.positions, "FACE": self.sizes}.get(like.domain, self.corners))
        own = self.attributes.by_name.get(name)
        return own.dense(count).values if own else np.zeros((count, like.values.shape[1]), like.values.dtype)


def polygon_numbers(source: Geometry) -> np.ndarray:
    """Return the polygon that each face is part of."""
    tessellation = source.attributes.by_name.get(POLYGON)
    return np.cumsum(tessellation.values[:, 0, 0] == 0) - 1 if tessellation else np.arange(len(source.faces))


def _laid_over(
    positions: np.ndarray, faces: np.ndarray, attributes: Attributes, rows: np.ndarray, sizes: np.ndarray
) -> PolygonList:
    """Return the polygons whose corners are those of `faces` at `rows`."""
    firsts = rows.take(np.cumsum(sizes) - sizes) // faces.shape[1]
    return PolygonList(positions, faces.take(rows), sizes, _taken(attributes, firsts, rows, rows))


def _taken(attributes: Attributes, faces: np.ndarray, corners: np.ndarray, edges: np.ndarray) -> Attributes:
    """Return the attributes at the given rows of each domain, and all of those of vertices."""
    by_name = {name: each for name, each in attributes.by_name.items() if name not in HINTS}
    for name, each in by_name.items():
        if each.domain != "POINT":
            rows = {"FACE": faces, "CORNER": corners, "EDGE": edges}[each.domain]
            values = each.values.reshape(-1, each.values.shape[-1])
            by_name[name] = replace(each, values=values.take(rows, axis=0, mode="clip"))  # One row may stand for all.
    return replace(attributes, by_name=by_name)
