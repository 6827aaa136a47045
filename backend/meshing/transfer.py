"""Transfer the sources' attributes to a mesh, through the source triangle behind each of its faces."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.contour.flood import nearest_known
from ...kernels.contour.half_edges import HalfEdges, build_half_edges
from ...kernels.core.arrays import read_back, upload
from ...kernels.mesh.connectivity import connected_components, find_twins
from ...kernels.output.surface_points import CHANNELS, SourceTriangles, SurfacePoints, interpolate
from ...kernels.output.wedges import Wedges, cut_seams
from ..geometry.attributes import FACE_SET, IS_FLAT, MATERIAL, Attribute, Attributes
from ..geometry.geometry import Geometry
from ..isosurface.isosurface import Isosurface
from ..isosurface.point_sets import CrossingSubset
from ..isosurface.provenance import NO_SOURCE, SourceFaces

_HASH_FACTOR = np.int32(65599)


class AttributeTransfer:
    """The faces of all an isosurface's sources, at least one, joined as one mesh."""

    def __init__(self, surface: Isosurface, with_attributes: bool, part_face_sets: bool) -> None:
        self._surface = surface
        sources = list(surface.history.sources.values())
        self.faces = sources[0]
        if len(sources) > 1:
            self.faces = SourceFaces(Geometry.of([each.geometry for each in sources]), sources[0].lattice)
        self.attributes = self.faces.geometry.attributes.transferred() if with_attributes else Attributes()
        if part_face_sets:
            parts = Attribute("FACE", "INT", _number_parts(self.faces.geometry)[:, None])
            self.attributes = replace(self.attributes, by_name=self.attributes.by_name | {FACE_SET: parts})

    @property
    def needs_surface_points(self) -> bool:
        return any(attribute.domain != "FACE" for attribute in self.attributes.by_name.values())

    @cached_property
    def half_edges(self) -> HalfEdges:
        """The isosurface's even quads. Whoever changes them asks for `triangles` first."""
        return build_half_edges(self._surface.crossings)

    @cached_property
    def triangles(self) -> np.ndarray:
        """The triangle behind each quad. One on a cap or a shape takes that of the nearest other."""
        surface, triangles = self._surface, self._surface.source_triangles
        if len(missing := np.flatnonzero(triangles == NO_SOURCE)) == len(triangles):
            return np.zeros(len(triangles), np.int32)
        if len(missing):
            nearest = nearest_known(self.half_edges, missing)
            if (is_apart := nearest < 0).any():
                points = upload(read_back(surface.bvh.points)[missing[is_apart]], wp.vec3, surface.device)
                nearest[is_apart] = CrossingSubset(surface, triangles != NO_SOURCE).nearest(points, 1e12)
            triangles = triangles.copy()
            triangles[missing] = triangles.take(nearest)
        found = triangles.astype(np.int32)
        if len(surface.history.sources) > 1:
            serials = np.array(list(surface.history.sources))
            starts = np.cumsum([0, *(len(each.triangles[1]) for each in surface.history.sources.values())])
            order = serials.argsort()
            found += starts.take(order).take(np.searchsorted(serials, triangles >> 32, sorter=order))
        return found

    @cached_property
    def source(self) -> SourceTriangles:
        positions, faces, corners = self.faces.triangles
        by_name = self.attributes.by_name
        device = self._surface.device
        classes = np.zeros(len(self.faces.geometry.faces), np.int32)
        for name in (MATERIAL, FACE_SET, IS_FLAT):
            if name in by_name and by_name[name].domain == "FACE":
                classes = classes * _HASH_FACTOR + by_name[name].values[:, 0]
        mapped = (
            each for each in by_name.values() if each.is_uv_map or (each.domain == "CORNER" and "COLOR" in each.kind)
        )
        rows = (each.values.reshape(-1, each.values.shape[2]).take(corners, axis=0) for each in mapped)
        maps = [pair for each in rows for pair in np.split(each, each.shape[2] // 2, axis=2)]  # Colours can jump too.
        source = SourceTriangles()
        source.positions = upload(positions, wp.vec3, device)
        source.faces = upload(faces, wp.vec3i, device)
        source.classes = upload(classes.take(self._faces_of(slice(None))), wp.int32, device)
        source.uvs = upload(np.reshape(maps, (len(maps), len(faces), 3, 2)), wp.vec2, device)
        source.twins = upload(find_twins(faces) if self.needs_surface_points else np.empty(0), wp.int32, device)
        cut_seams(source)
        return source

    def apply(self, triangles: np.ndarray, wedges: Wedges | None) -> Attributes:
        """Return the attributes of a mesh whose faces stem from `triangles`. Those of faces need no `wedges`."""
        faces = self._faces_of(triangles)
        by_name = {}
        for name, attribute in self.attributes.by_name.items():
            if attribute.is_uniform:
                by_name[name] = attribute
            elif attribute.domain == "FACE":
                by_name[name] = replace(attribute, values=attribute.values.take(faces, axis=0))
            elif wedges:
                picked = wedges.of_corner if attribute.is_at_corners else wedges.of_vertex
                values = self._at_points(attribute, wedges.points, picked)
                by_name[name] = replace(attribute, values=values, members=None).sparse()
        return replace(self.attributes, by_name=by_name)

    def uvs_at(self, points: SurfacePoints) -> wp.array | None:
        """Return the UVs [map, point] at surface points, or None without a UV map."""
        every = upload(np.arange(len(points.triangles)), wp.int32, self._surface.device)
        maps = [self._at_points(each, points, every) for each in self.attributes.by_name.values() if each.is_uv_map]
        return upload(np.stack(maps), wp.vec2, self._surface.device) if maps else None

    def _faces_of(self, triangles: np.ndarray | slice) -> np.ndarray:
        return (self.faces.triangles[2][:, 0] // self.faces.geometry.faces.shape[1])[triangles]

    def _at_points(self, attribute: Attribute, points: SurfacePoints, picked: wp.array) -> np.ndarray:
        rows = self.faces.triangles[1 + attribute.is_at_corners]
        values = attribute.dense(len(self.faces.geometry.vertices)).values.reshape(-1, attribute.values.shape[-1])
        if attribute.is_blended:
            uploaded = (
                upload(rows, wp.vec3i, picked.device),
                upload(values[:, 0] if values.shape[1] == 1 else values, CHANNELS[values.shape[1]], picked.device),
            )
            return read_back(interpolate(points, picked, *uploaded)).reshape(len(picked), -1)
        weights = read_back(points.weights)
        corners = (weights.argmin(axis=1) + 1) % 3 if attribute.domain == "EDGE" else weights.argmax(axis=1)
        return values.take(rows[read_back(points.triangles), corners].take(read_back(picked)), axis=0)


def _number_parts(geometry: Geometry) -> np.ndarray:
    """Number each face's connected part from one. Files often split vertices at seams, so equal ones are joined."""
    vertices = np.ascontiguousarray(geometry.vertices + 0.0)
    faces = np.unique(vertices.view(f"V{3 * vertices.itemsize}").ravel(), return_inverse=True)[1].take(geometry.faces)
    roots = connected_components(len(vertices), faces[:, :-1].ravel(), faces[:, 1:].ravel()).take(faces[:, 0])
    return np.unique(roots, return_inverse=True)[1].astype(np.int32) + 1
