"""Make the output from a splice: its vertices, its polygons, and the attributes that each part brings."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...kernels.mesh.corners import without_loose_vertices
from ...kernels.mesh.measures import moments
from ...kernels.splice.edges import number_edges
from ...kernels.splice.faults import doubled_areas
from ..geometry.attributes import CUSTOM_NORMAL, HINTS, Attribute, Attributes
from ..geometry.geometry import Geometry
from ..geometry.meshes import Edges, PolygonMesh, Polygons
from .cutting import CutVertices, blended
from .polygons import Membership, are_whole, as_polygons, count_polygons, has_only_triangles, membership, real_sides
from .rounds import Joined, Splice
from .triangulated import Triangulated, flipped

_MOST_WEIGHT = 4  # A UV map is continued beyond a triangle as far as this barycentric coordinate.


class Inner(NamedTuple):
    """The contoured triangles that stay whole, which may be those of a decimated mesh."""

    mesh: Triangulated
    triangles: np.ndarray
    joined: Joined  # The splice with them.


class _Run(NamedTuple):
    """Consecutive triangles of the output that lie in the triangles of one mesh."""

    mesh: Triangulated
    parents: np.ndarray
    weights: np.ndarray | None  # [triangle, corner, 3], unless they are whole.
    is_flipped: np.ndarray  # Against their parents.


def assemble(splice: Splice, inner: Inner, geometry: Geometry, has_creases: bool) -> PolygonMesh:
    """Return the sources' faces, then the seams, then the other new faces."""
    source, verdict, own, new = splice.source, splice.verdict, splice.own.cut.pieces, splice.new.cut.pieces
    shows = verdict.pieces != 0
    strip_parents = splice.new.cut.rim.parents[splice.strips.beside]
    strip_weights = _weights_in(splice.contoured, strip_parents, splice.points_at(splice.strips.faces))
    runs = [
        _Run(source.mesh, splice.kept, None, splice.is_flipped),
        _Run(source.mesh, own.parents[shows], own.weights[shows], verdict.pieces[shows] < 0),
        _plain_run(splice.contoured, strip_parents, strip_weights),
        _plain_run(splice.contoured, new.parents, new.weights),
        _plain_run(inner.mesh, inner.triangles, None),
    ]
    is_used, faces = without_loose_vertices(inner.joined.faces, len(splice.positions))
    positions = splice.positions.compress(is_used, axis=0)
    by_name = {}
    for name, attribute in source.mesh.attributes.by_name.items():
        if name in HINTS:
            continue
        if attribute.domain == "POINT":
            values = _at_vertices(splice, name, attribute).compress(is_used, axis=0)
            by_name[name] = replace(attribute, values=values, members=None).sparse()
        elif attribute.is_uniform and name in inner.mesh.attributes.by_name:
            by_name[name] = attribute
        else:
            parts = [_of_run(run, name, attribute, splice, geometry) for run in runs]
            by_name[name] = replace(attribute, values=np.concatenate(parts))

    sums = moments(positions, faces, np.zeros(len(faces), np.int32), 1)
    # So many, from the first on, are polygons as they are.
    lone = len(splice.kept) if has_only_triangles(geometry) else 0
    kept = membership(source.mesh, splice.kept[lone:], geometry)
    kept_polygons = lone + np.count_nonzero(np.diff(kept.polygons[are_whole(kept)], prepend=-1))
    members = _all_members(kept._replace(ranks=flipped(kept.ranks, splice.is_flipped[lone:])), splice, inner)
    corners, starts = (
        np.concatenate([np.arange(0, 3 * lone, step, np.int32), rest + 3 * lone])
        for step, rest in zip((1, 3), as_polygons(members), strict=True)
    )
    return PolygonMesh(
        splice.frame.origin,
        positions.astype(splice.frame.dtype, copy=False),
        faces,
        float(sums.volume[0]),
        float(sums.area[0]),
        Attributes(by_name, source.mesh.attributes.materials),
        has_creases,
        kept_share=kept_polygons / count_polygons(geometry.faces, geometry.attributes.by_name),
        own_triangles=len(runs[0].parents) + len(runs[1].parents),
        ngons=Polygons(corners, starts, Edges(*number_edges(faces, inner.joined.twins, corners))),
    )


def _plain_run(mesh: Triangulated, parents: np.ndarray, weights: np.ndarray | None) -> _Run:
    return _Run(mesh, parents, weights, np.zeros(len(parents), bool))


def _all_members(kept: Membership, splice: Splice, inner: Inner) -> Membership:
    """Return the membership of all the output's triangles. Those of the seams stand alone."""
    count, first = len(splice.seam_faces), kept.polygons.max(initial=0) + 1
    mesh = inner.mesh
    seams = np.full(count, first), np.full(count, 3), np.zeros((count, 3), np.int32)
    ranks = mesh.corners.take(inner.triangles, axis=0) % mesh.width
    rest = first + 1 + mesh.owners.take(inner.triangles), np.full(len(ranks), mesh.width), ranks
    return Membership(*(np.concatenate(each, dtype=np.int32) for each in zip(kept, seams, rest, strict=True)))


def _weights_in(mesh: Triangulated, parents: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the barycentric coordinates of `points` [triangle, corner, 3] in the planes of their parents."""
    corners, areas = mesh.points[mesh.faces[parents]], doubled_areas(mesh.points, mesh.faces[parents])
    opposite = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
    gradients = np.cross(areas[:, None], opposite) / (areas * areas).sum(axis=1).clip(1e-30)[:, None, None]
    weights = (points - corners[:, :1]) @ gradients.transpose(0, 2, 1) + (1, 0, 0)
    return np.where(abs(weights).max(axis=2, keepdims=True) < _MOST_WEIGHT, weights, _clamped(weights))


def _clamped(weights: np.ndarray) -> np.ndarray:
    weights = weights.clip(0)
    return weights / weights.sum(axis=-1, keepdims=True)


def _mixed(attribute: Attribute, corners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the values at points, from those at the corners [point, 3, channel] of their triangles."""
    if not attribute.is_blended:
        return corners[np.arange(len(corners)), weights.argmax(axis=1)]
    return blended(corners, weights if attribute.is_uv_map else _clamped(weights)).astype(corners.dtype)


def _at_vertices(splice: Splice, name: str, like: Attribute) -> np.ndarray:
    def of(mesh: Triangulated, added: CutVertices) -> list[np.ndarray]:
        if not (attribute := mesh.attributes.by_name.get(name)):
            return [_blank(like, len(mesh.positions) + len(added.positions))]
        values = attribute.dense(len(mesh.positions)).values
        return [values, _mixed(attribute, values[mesh.faces[added.parents]], added.weights)]

    return np.concatenate(
        of(splice.source.mesh, splice.own.cut.vertices) + of(splice.contoured, splice.new.cut.vertices)
    )


def _of_run(run: _Run, name: str, like: Attribute, splice: Splice, geometry: Geometry) -> np.ndarray:
    """Return an attribute for each triangle of a run, or for each of their corners."""
    mesh, parents = run.mesh, run.parents
    if not (attribute := mesh.attributes.by_name.get(name)):
        return _blank(like, len(parents) * (1 + 2 * like.is_at_corners))
    channels = attribute.values.shape[-1]
    if attribute.domain == "FACE":
        return attribute.values.take(mesh.owners.take(parents), axis=0, mode="clip")  # One row may stand for all.
    values = attribute.values.reshape(-1, channels).take(mesh.corners.take(parents, axis=0), axis=0)
    is_own = mesh is splice.source.mesh
    if attribute.domain == "EDGE" and is_own:
        members = membership(mesh, parents, geometry)
        return _on_edges(run, values, splice.source.is_flipped[parents], members).reshape(-1, channels)
    if run.weights is not None:
        values = _mixed(attribute, values.repeat(3, axis=0), run.weights.reshape(-1, 3)).reshape(values.shape)
    if name == CUSTOM_NORMAL:
        values[run.is_flipped != splice.source.is_flipped[parents]] *= -1
    return flipped(values, run.is_flipped).reshape(-1, channels)


def _on_edges(run: _Run, values: np.ndarray, was_flipped: np.ndarray, members: Membership) -> np.ndarray:
    """Return values for the edges that leave the corners. Those that are no part of a source's edge get zero."""
    values[was_flipped] = np.roll(values[was_flipped], -1, axis=1)
    values[~real_sides(members)] = 0
    if run.weights is not None:
        is_off = (run.weights == 0) & (np.roll(run.weights, -1, axis=1) == 0)  # From the corner opposite the side.
        values = values[np.arange(len(values))[:, None], (is_off.argmax(axis=2) + 1) % 3]
        values[~is_off.any(axis=2)] = 0
    values[run.is_flipped] = values[run.is_flipped, ::-1]
    return values


def _blank(like: Attribute, rows: int) -> np.ndarray:
    return np.zeros((rows, like.values.shape[-1]), like.values.dtype)
