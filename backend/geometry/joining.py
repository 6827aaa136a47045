"""Put the meshes of separate pieces end to end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .attributes import Attribute, Attributes
from .meshes import OutputMesh, PolygonMesh, Polygons, QuadMesh

_HALVES = np.array([[0, 1, 2], [0, 2, 3]])  # The corners of a quad's triangles.
_OUTLINE = np.array([0, 1, 4, 5], np.int32)  # Those of the six that have its edges.


def join_meshes(meshes: Sequence[OutputMesh]) -> OutputMesh:
    """Return one mesh, which is of quads if all are. Faces that were kept from a source come first."""
    first, shares = meshes[0], [each.kept_share for each in meshes if each.kept_share is not None]
    quads = [each for each in meshes if isinstance(each, QuadMesh)]
    if len(quads) < len(meshes):
        has_ngons = any(isinstance(each, PolygonMesh) and each.ngons for each in meshes)
        meshes = [_as_triangles(each, has_ngons) for each in meshes]
    faces = _renumbered([each.faces for each in meshes], [len(each.positions) for each in meshes])
    common: dict[str, Any] = {
        "origin": first.origin,
        "positions": np.concatenate(
            [np.add(each.positions, each.origin - first.origin, dtype=each.positions.dtype) for each in meshes]
        ),
        "volume": sum(each.volume for each in meshes),
        "area": sum(each.area for each in meshes),
        "attributes": _joined_attributes(meshes),
        "has_creases": any(each.has_creases for each in meshes),
        "kept_share": sum(shares) if shares else None,
    }
    if len(quads) == len(meshes):
        return QuadMesh(
            corner_vertices=faces.ravel(),
            corner_edges=_renumbered([each.corner_edges for each in quads], [len(q.edge_vertices) for q in quads]),
            edge_vertices=_renumbered([each.edge_vertices for each in quads], [len(q.positions) for q in quads]),
            **common,
        )
    mesh = PolygonMesh(polygons=faces, **common)
    return _with_ngons(mesh, [each for each in meshes if isinstance(each, PolygonMesh)]) if has_ngons else mesh


def _renumbered(indices: list[np.ndarray], counts: list[int]) -> np.ndarray:
    """Return lists of indices end to end, each into its own run of `counts` items."""
    starts = np.cumsum([0, *counts[:-1]], dtype=np.int32)
    return np.concatenate([each + start for each, start in zip(indices, starts, strict=True)])


def _joined_attributes(meshes: Sequence[OutputMesh]) -> Attributes:
    """The meshes have the same sources. An attribute that only kept faces carry is zero where none were kept."""
    by_name = {}
    for name, like in {name: own for each in meshes for name, own in each.attributes.by_name.items()}.items():
        found = [each.attributes.by_name.get(name) for each in meshes]
        if all(own and own.is_uniform and np.array_equal(own.values, like.values) for own in found):
            by_name[name] = like
        elif like.kind == "GROUP":
            nobody = replace(like, values=like.values[:0], members=np.empty(0, np.int32))
            groups: list[Any] = [own.sparse() if own else nobody for own in found]
            members = _renumbered([own.members for own in groups], [len(each.positions) for each in meshes])
            by_name[name] = replace(like, values=np.concatenate([own.values for own in groups]), members=members)
        else:
            rows = [_rows(own, like, each) for own, each in zip(found, meshes, strict=True)]
            by_name[name] = replace(like, values=np.concatenate(rows))
    return Attributes(by_name, meshes[0].attributes.materials)


def _rows(own: Attribute | None, like: Attribute, mesh: OutputMesh) -> np.ndarray:
    count = {"POINT": len(mesh.positions), "FACE": len(mesh.faces)}.get(like.domain, mesh.faces.size)
    return np.broadcast_to(own.values if own else np.zeros_like(like.values[:1]), (count, like.values.shape[1]))


def _picked(attributes: Attributes, faces: np.ndarray, corners: np.ndarray) -> Attributes:
    """Return the attributes of some `faces`, which have these `corners`."""
    by_name = dict(attributes.by_name)
    for name, each in by_name.items():
        if each.domain != "POINT" and not each.is_uniform:
            by_name[name] = replace(each, values=each.values.take(corners if each.is_at_corners else faces, axis=0))
    return replace(attributes, by_name=by_name)


def _as_triangles(mesh: OutputMesh, has_ngons: bool) -> PolygonMesh:
    """Return triangles. With `has_ngons`, the mesh's own faces are laid over them."""
    count = len(mesh.faces)
    if isinstance(mesh, PolygonMesh):
        every = np.arange(3 * count, dtype=np.int32)
        return replace(mesh, ngons=Polygons(every, every[::3])) if has_ngons and not mesh.ngons else mesh
    numbers = np.arange(count, dtype=np.int32)
    return PolygonMesh(
        mesh.origin,
        mesh.positions,
        mesh.faces[:, _HALVES].reshape(-1, 3),
        mesh.volume,
        mesh.area,
        _picked(mesh.attributes, numbers.repeat(2), (4 * numbers[:, None] + _HALVES.ravel()).ravel()),
        mesh.has_creases,
        ngons=Polygons((6 * numbers[:, None] + _OUTLINE).ravel(), 4 * numbers) if has_ngons else None,
    )


def _with_ngons(mesh: PolygonMesh, parts: list[PolygonMesh]) -> PolygonMesh:
    """Return `mesh`, which is the `parts` end to end, with their polygons, and with their kept faces moved first."""
    ngons = [each.ngons for each in parts if each.ngons]
    corners = _renumbered([each.corners for each in ngons], [each.faces.size for each in parts])
    starts = _renumbered([each.starts for each in ngons], [len(each.corners) for each in ngons])
    is_new = np.concatenate([np.arange(len(each.faces)) >= each.own_triangles for each in parts])
    order = np.argsort(is_new, kind="stable")
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    sizes = np.diff(starts, append=len(corners))[np.argsort(is_new[corners[starts] // 3], kind="stable")]
    corners = corners[np.argsort(is_new[corners // 3], kind="stable")]
    return replace(
        mesh,
        polygons=mesh.polygons[order],
        attributes=_picked(mesh.attributes, order, (3 * order[:, None] + np.arange(3)).ravel()),
        own_triangles=sum(each.own_triangles for each in parts),
        ngons=Polygons(3 * places[corners // 3] + corners % 3, (np.cumsum(sizes) - sizes).astype(np.int32)),
    )
