"""The part of an isosurface that lies in a box of leaves, with only the source faces that it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ...kernels.contour.changes import triangles_near
from ...kernels.core.arrays import read_back, upload
from ...kernels.distance.hermite import HermiteData
from ...kernels.distance.provenance import match_crossings
from ...kernels.grid.crossings import Crossings, carry_over, place_crossings
from ...kernels.grid.grid import INTERSECTION, make_grid, signs_at
from ...kernels.grid.topology import trimmed
from ..geometry.attributes import FACE_SET, Attribute
from ..geometry.geometry import Geometry
from ..isosurface.history import History
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import NO_SOURCE, SourceFaces


@dataclass(frozen=True, eq=False)
class Window(History):
    """A closed surface that is the `whole` within a box, and has lids where that cuts it."""

    whole: Isosurface
    in_whole: np.ndarray  # [crossing]: its index there, or -1 on a lid.
    _sources: Mapping[int, SourceFaces]
    _source_triangles: np.ndarray

    @property
    def sources(self) -> Mapping[int, SourceFaces]:
        return self._sources

    def hermite(self, crossings: Crossings) -> HermiteData:
        """Copy the whole's. `inherited_hermite` would turn normals that oppose their edge, as an offset's may."""
        known, is_lid = self.whole.hermite, self.in_whole[:, None] < 0
        points, normals = (read_back(each).take(self.in_whole, axis=0) for each in (known.points, known.normals))
        points = np.where(is_lid, read_back(place_crossings(crossings)[0]), points)
        normals = np.where(is_lid, 0, normals)
        return HermiteData(upload(points, wp.vec3, self.whole.device), upload(normals, wp.vec3, self.whole.device))

    def source_triangles(self, crossings: Crossings) -> np.ndarray:
        return self._source_triangles


def window_of(surface: Isosurface, leaves: np.ndarray, triangles: np.ndarray | None) -> tuple[Crossings, Window] | None:
    """Cut out the leaves from `leaves[0]` to `leaves[1]`. `triangles` are those behind the isosurface's quads.

    None stands for a window with a quad whose triangle lies outside it, as in the middle of a wide cap.
    """
    device = surface.device
    coords = np.mgrid[tuple(map(slice, leaves[0] - 1, leaves[1] + 1))].reshape(3, -1).T  # Lids need the leaves below.
    uploaded = upload(coords, wp.vec3i, device)
    masks = read_back(signs_at(uploaded, surface.grid)).copy()
    masks[:-2][(coords < leaves[0]).any(axis=1)] = 0
    grid = trimmed(make_grid(uploaded, upload(masks, wp.uint64, device)))
    crossings = carry_over(grid, surface.crossings, operation=INTERSECTION)
    in_whole = read_back(match_crossings(crossings, [surface.crossings]))
    own = np.full(len(in_whole), NO_SOURCE, np.int64)
    if triangles is None:
        return crossings, Window(surface, in_whole, {}, own)

    wanted = np.where(in_whole < 0, NO_SOURCE, triangles.take(in_whole))
    sources = {}
    for serial, source in surface.history.sources.items():
        is_near = triangles_near((leaves + np.array([[-1], [2]])) * 8, *source.triangles[:2])
        numbers = wanted[is_own := wanted >> 32 == serial].astype(np.int32)
        if not is_near.take(numbers).all():
            return None
        part, kept = _part_of(source, is_near)
        sources[part.serial] = part
        own[is_own] = part.numbered(np.searchsorted(kept, numbers))
    return crossings, Window(surface, in_whole, sources, own)


def _part_of(source: SourceFaces, is_near: np.ndarray) -> tuple[SourceFaces, np.ndarray]:
    """Return the faces that the marked triangles belong to, and the numbers of all those faces' triangles."""
    geometry, corners = source.geometry, source.triangles[2]
    kept = np.flatnonzero(is_near)
    owners = None if corners.shape == geometry.faces.shape else corners[:, 0] // geometry.faces.shape[1]
    # Joining sources leaves out an empty one, and numbers face sets by each one's range.
    face_sets = geometry.attributes.by_name.get(FACE_SET)
    extremes = [face_sets.values.argmin(), face_sets.values.argmax()] if face_sets else [0]
    kept = faces = np.union1d(kept if owners is None else owners.take(kept), extremes)
    if owners is not None:
        kept = np.flatnonzero(np.isin(owners, faces, kind="table"))
    vertices, renumbered = np.unique(geometry.faces.take(faces, axis=0), return_inverse=True)

    def picked(attribute: Attribute) -> Attribute:
        if attribute.is_uniform:
            return attribute
        whole = attribute.dense(len(geometry.vertices))
        return replace(whole, values=whole.values.take(vertices if whole.domain == "POINT" else faces, axis=0)).sparse()

    attributes = geometry.attributes.transferred()
    part = Geometry(
        geometry.vertices.take(vertices, axis=0),
        renumbered.astype(np.int32).reshape(len(faces), -1),
        attributes=replace(attributes, by_name={name: picked(each) for name, each in attributes.by_name.items()}),
    )
    return SourceFaces(part, source.lattice, region=source.region), kept
