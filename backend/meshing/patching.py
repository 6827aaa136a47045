"""Mesh an isosurface by patching the last mesh of the same source, when an edit has changed only a small part of it.

Sharpening and attribute transfer run in a window around the changed leaves, and all other values are copied. The quads'
numbers shift with any change, so their corners and edges are listed anew.

`sharpen` looks for crossing quads sooner if no fold is left anywhere. A window's lids can have folds where the whole
has none, so crossing quads may be untangled in another way, which is as valid.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ...kernels.contour.changes import changed_leaves
from ...kernels.contour.dual_mesh import QuadArrays, list_edges, volume_and_area
from ...kernels.contour.half_edges import HalfEdges, rotate_quads
from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.crossings import Crossings, place_crossings
from ..cache import Held
from ..geometry.attributes import Attribute
from ..geometry.lattice import Lattice
from ..geometry.meshes import QuadMesh
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import SourceFaces
from .transfer import QuadSources
from .window import window_of

# In leaves around the changed ones: how far values are replaced, and how far the window reaches.
_REPLACED, _WINDOW = 1, 2
_SEAM = 2  # Voxels outside what is replaced, in which the window must agree with the last mesh.
_LARGEST_WINDOW = 0.5  # Its leaves, stored or not, as a share of the isosurface's.

# Returns an isosurface's even quads, and the source triangle behind each if its attributes vary.
Mesher = Callable[[Isosurface], tuple[QuadMesh, np.ndarray | None]]


@dataclass(frozen=True, eq=False)
class _LastMesh(Held):
    settings: Hashable
    serials: tuple[int, ...]  # Of the sources, in their order.
    crossings: Crossings
    mesh: QuadMesh
    triangles: np.ndarray | None

    def suits(self, settings: Hashable, serials: tuple[int, ...]) -> bool:
        """A source that is still there must have kept its place, by which its face sets are numbered."""
        places = zip(self.serials, serials, strict=True)
        return self.settings == settings and all(old == new or new not in self.serials for old, new in places)

    @property
    def own_bytes(self) -> int:
        arrays = [*vars(self.mesh).values(), *(each.values for each in self.mesh.attributes.by_name.values())]
        return sum(each.nbytes for each in (*arrays, self.triangles) if isinstance(each, np.ndarray))


@dataclass(frozen=True)
class _Origins:
    """Where the values of a patched mesh's quads, or of its vertices, come from."""

    in_last: np.ndarray  # For each, its index in the last mesh. That of a replaced one means nothing.
    replaced: np.ndarray
    in_window: np.ndarray  # For each replaced one.

    def merged(self, last: np.ndarray, window: np.ndarray) -> np.ndarray:
        values = last.take(self.in_last, axis=0, mode="clip")  # So one row can stand for all.
        values[self.replaced] = window.take(self.in_window, axis=0, mode="clip")
        return values


def mesh_by_patching(surface: Isosurface, lattice: Lattice, options: Hashable, mesher: Mesher) -> QuadMesh:
    """Return what `mesher` would, and leave it with the largest source for the next call with the same `options`."""
    serials, sources = tuple(surface.history.sources), surface.history.sources.values()
    holder = max(sources, key=lambda each: len(each.geometry.faces))
    settings = options, lattice, *map(_layout_of, sources)
    last, holder.last_mesh = holder.last_mesh, None
    made = None
    if isinstance(last, _LastMesh) and last.suits(settings, serials):
        made = _patched(last, surface, lattice, mesher)
    del last  # Before a whole mesh is made.
    mesh, triangles = made or mesher(surface)
    if triangles is not None or mesh.has_creases:  # Plain quads are as quick to make as to copy.
        holder.last_mesh = _LastMesh(settings, serials, surface.crossings, mesh, triangles)
    return mesh


def _layout_of(source: SourceFaces) -> Hashable:
    """Return all that a source's attributes do to those of other sources, when they are joined."""
    attributes = source.geometry.attributes
    return attributes.materials, *(
        (name, each.domain, each.kind, each.is_default, each.domain == "FACE" and _range_of(each.values))
        for name, each in attributes.by_name.items()
    )


def _range_of(values: np.ndarray) -> bytes:
    return values.min(axis=0).tobytes() + values.max(axis=0).tobytes() if len(values) else b""


def _patched(
    last: _LastMesh, surface: Isosurface, lattice: Lattice, mesher: Mesher
) -> tuple[QuadMesh, np.ndarray | None] | None:
    """Return what `mesher` would, or None if too much has changed."""
    own = QuadSources(surface)
    labels = None if last.triangles is None else (own.triangles, last.triangles)
    triangles = labels and labels[0]
    changed, in_last = changed_leaves(surface.crossings, last.crossings, labels)
    if len(changed) == 0:
        return last.mesh, triangles
    leaves = np.array([changed.min(axis=0), changed.max(axis=0)], np.int64)
    outward = np.array([[-1], [1]])
    if np.prod(np.ptp(leaves, axis=0) + 2 * _WINDOW + 1) > _LARGEST_WINDOW * surface.grid.count:
        return None
    if not (cut := window_of(surface, leaves + _WINDOW * outward, triangles)) or len(cut[1].in_whole) == 0:
        return None
    crossings, window = cut
    patch = mesher(Isosurface(crossings, window))[0]

    low, high = (leaves + _REPLACED * outward + [[0], [1]]) * 8
    points = read_back(place_crossings(crossings)[0])
    beyond = np.maximum(low - points, points - high).max(axis=1)
    inner, seam = np.flatnonzero(beyond < 0), np.flatnonzero((beyond >= 0) & (beyond < _SEAM))
    # Untangling goes in rounds that the whole mesh shares, so a window can end elsewhere.
    before = last.mesh.positions[last.mesh.faces[in_last[window.in_whole[seam]]]]
    if not np.array_equal(patch.positions[patch.faces[seam]], before):
        return None
    quads = _Origins(in_last, window.in_whole[inner], inner)
    return _merged(own.half_edges, lattice, quads, last.mesh, patch), triangles


def _merged(half_edges: HalfEdges, lattice: Lattice, quads: _Origins, last: QuadMesh, patch: QuadMesh) -> QuadMesh:
    """Return the quads of `half_edges`, with the positions and attributes of the `last` mesh and of the `patch`."""
    device = half_edges.corners.device
    edge_vertices = list_edges(half_edges.corners)
    if last.has_creases:
        rotate_quads(half_edges, upload(quads.merged(_is_rotated(last), _is_rotated(patch)), wp.bool, device))
    corners, outgoing = read_back(half_edges.corners), read_back(half_edges.outgoing)
    vertices = _Origins(
        last.corner_vertices.take(quads.in_last.take(outgoing >> 2) * 4 + (outgoing & 3)),
        corners.reshape(-1, 4)[quads.replaced].ravel(),
        patch.faces[quads.in_window].ravel(),
    )

    def merged(old: Attribute, new: Attribute | None) -> Attribute:
        if new is None or (old.is_uniform and new.is_uniform):
            return old
        if old.domain == "POINT":
            dense = old.dense(len(last.positions)).values, new.dense(len(patch.positions)).values
            return replace(old, values=vertices.merged(*dense), members=None).sparse()
        if not old.is_at_corners:
            return replace(old, values=quads.merged(old.values, new.values))
        rows = (each.values.reshape(-1, 4, each.values.shape[1]) for each in (old, new))
        return replace(old, values=quads.merged(*rows).reshape(-1, old.values.shape[1]))

    by_name = {name: merged(each, patch.attributes.by_name.get(name)) for name, each in last.attributes.by_name.items()}
    positions = vertices.merged(last.positions, patch.positions)
    arrays = QuadArrays(upload(positions, wp.vec3, device), half_edges.corners, half_edges.edges, edge_vertices)
    return QuadMesh(
        lattice.zero,
        positions,
        corners,
        read_back(half_edges.edges),
        read_back(edge_vertices),
        *volume_and_area(arrays),
        attributes=replace(last.attributes, by_name=by_name),
        has_creases=last.has_creases,
    )


def _is_rotated(mesh: QuadMesh) -> np.ndarray:
    """Return which quads start at their second corner. The others start with the first of their own two edges."""
    return (mesh.corner_edges[::4] & 1).astype(bool)
