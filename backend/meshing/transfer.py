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


class QuadSources:
    """An isosurface's even quads, and the source triangle that each takes its attributes from."""

    def __init__(self, surface: Isosurface) -> None:
        self._surface = surface

    @cached_property
    def half_edges(self) -> HalfEdges:
        """Whoever changes them asks for `triangles` first."""
        return build_half_edges(self._surface.crossings)

    @cached_property
    def triangles(self) -> np.ndarray:
        """As `Isosurface.source_triangles`, but a quad on a cap or a shape takes that of the nearest other."""
        surface, triangles = self._surface, self._surface.source_triangles
        if len(missing := np.flatnonzero(triangles == NO_SOURCE)) == len(triangles):
            return next(iter(surface.history.sources.values())).numbered(np.zeros(len(triangles), np.int32))
        if len(missing):
            nearest = nearest_known(self.half_edges, missing)
            if (is_apart := nearest < 0).any():
                points = upload(read_back(surface.bvh.points)[missing[is_apart]], wp.vec3, surface.device)
                nearest[is_apart] = CrossingSubset(surface, triangles != NO_SOURCE).nearest(points, 1e12)
            triangles = triangles.copy()
            triangles[missing] = triangles.take(nearest)
        return triangles


class AttributeTransfer:
    """The faces of all an isosurface's sources, at least one, joined as one mesh."""

    def __init__(self, surface: Isosurface, with_attributes: bool, part_face_sets: bool) -> None:
        self._surface = surface
        self.quads = QuadSources(surface)
        sources = list(surface.history.sources.values())
        self.faces = sources[0]
        if len(sources) > 1:
            # Without a region, the far triangles of a huge operand would be dropped, and the rest numbered otherwise.
            region = surface.bounds if any(each.region is not None for each in sources) else None
            geometry = Geometry.of([each.geometry for each in sources])
            self.faces = SourceFaces(geometry, sources[0].lattice, region=region)
        self.attributes = self.faces.geometry.attributes.transferred() if with_attributes else Attributes()
        if part_face_sets:
            parts = Attribute("FACE", "INT", _number_parts(self.faces.geometry)[:, None])
            self.attributes = replace(self.attributes, by_name=self.attributes.by_name | {FACE_SET: parts})

    @property
    def needs_surface_points(self) -> bool:
        return any(attribute.domain != "FACE" for attribute in self.attributes.by_name.values())

    @property
    def half_edges(self) -> HalfEdges:
        return self.quads.half_edges

    @cached_property
    def triangles(self) -> np.ndarray:
        """The triangle behind each quad, among those of `faces`."""
        sources, triangles = self._surface.history.sources, self.quads.triangles
        found = triangles.astype(np.int32)
        if len(sources) > 1:
            serials = np.array(list(sources))
            starts = np.cumsum([0, *(len(each.triangles[1]) for each in sources.values())])
            order = serials.argsort()
            found += starts.take(order).take(np.searchsorted(serials, triangles >> 32, sorter=order))
        return found

    @cached_property
    def source(self) -> SourceTriangles:
        by_name, device = self.attributes.by_name, self._surface.device
        classes = np.zeros(len(self.faces.geometry.faces), np.int32)
        for name in (MATERIAL, FACE_SET, IS_FLAT):
            if name in by_name and by_name[name].domain == "FACE":
                classes = classes * _HASH_FACTOR + by_name[name].values[:, 0]
        source = _mapped_triangles(self.faces, self.attributes, device)
        source.classes = upload(self._of_triangles(classes), wp.int32, device)
        twins, start = [np.empty(0, np.int32)], 0
        for each in self._surface.history.sources.values() if self.needs_surface_points else ():
            own = _twins_within_seams(each, device)
            twins.append(np.where(own < 0, own, own + start) if start else own)
            start += len(own)
        source.twins = upload(np.concatenate(twins), wp.int32, device)
        return source

    def apply(self, triangles: np.ndarray, wedges: Wedges | None) -> Attributes:
        """Return the attributes of a mesh whose faces stem from `triangles`. Those of faces need no `wedges`."""
        by_name = {}
        for name, attribute in self.attributes.by_name.items():
            if attribute.is_uniform:
                by_name[name] = attribute
            elif attribute.domain == "FACE":
                by_name[name] = replace(attribute, values=self._of_triangles(attribute.values).take(triangles, axis=0))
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

    def _of_triangles(self, values: np.ndarray) -> np.ndarray:
        """Return the rows of the faces for each of their triangles."""
        corners, faces = self.faces.triangles[2], self.faces.geometry.faces
        return values if corners.shape == faces.shape else values.take(corners[:, 0] // faces.shape[1], axis=0)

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


def _mapped_triangles(faces: SourceFaces, attributes: Attributes, device: wp.Device) -> SourceTriangles:
    """Return triangles with their positions and UVs. Colours at corners count as maps, since they can jump too."""
    positions, triangles, corners = faces.triangles
    maps = []
    for each in attributes.by_name.values():
        if each.is_uv_map or (each.domain == "CORNER" and "COLOR" in each.kind):
            rows = each.values
            if corners.shape != rows.shape[:2]:
                rows = rows.reshape(-1, rows.shape[2]).take(corners, axis=0)
            maps += np.split(rows, rows.shape[2] // 2, axis=2)
    source = SourceTriangles()
    source.positions = upload(positions, wp.vec3, device)
    source.faces = upload(triangles, wp.vec3i, device)
    uvs = maps[0][None] if len(maps) == 1 else np.reshape(maps, (len(maps), len(triangles), 3, 2))
    source.uvs = upload(uvs, wp.vec2, device)
    return source


def _twins_within_seams(faces: SourceFaces, device: wp.Device) -> np.ndarray:
    """Return one source's twins, cut at its seams. They stay with it, for the next job that has moved an operand."""
    if faces.cut_twins is None:
        source = _mapped_triangles(faces, faces.geometry.attributes.transferred(), device)
        source.twins = upload(find_twins(faces.triangles[1]), wp.int32, device)
        cut_seams(source)
        faces.cut_twins = read_back(source.twins)
    return faces.cut_twins


def _number_parts(geometry: Geometry) -> np.ndarray:
    """Number each face's connected part from one. Files often split vertices at seams, so equal ones are joined."""
    vertices = np.ascontiguousarray(geometry.vertices + 0.0)
    faces = np.unique(vertices.view(f"V{3 * vertices.itemsize}").ravel(), return_inverse=True)[1].take(geometry.faces)
    roots = connected_components(len(vertices), faces[:, :-1].ravel(), faces[:, 1:].ravel()).take(faces[:, 0])
    return np.unique(roots, return_inverse=True)[1].astype(np.int32) + 1
