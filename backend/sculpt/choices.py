"""Choose the faces of a sculpt to remesh."""

from dataclasses import replace

import numpy as np

from ..geometry.attributes import REMESH, SCULPT_MASK, Attribute
from ..geometry.geometry import Geometry

_STRETCHED = 2  # In voxels: an edge longer than this. Those of a fresh remesh are shorter.
_MASKED = 0.5  # A vertex with at least this mask is masked.


def masked_faces(sculpt: Geometry) -> np.ndarray:
    """Return whether each face has a vertex under the sculpt mask."""
    mask = sculpt.attributes.by_name.get(SCULPT_MASK)
    return (mask.values[:, 0] >= _MASKED).take(sculpt.faces).any(axis=1) if mask else np.zeros(len(sculpt.faces), bool)


def stretched_faces(sculpt: Geometry, voxel_size: float) -> np.ndarray:
    """Return whether each face has an edge that is too long for the voxel size."""
    corners = [sculpt.vertices.take(column, axis=0) for column in sculpt.faces.T]
    edges = (end - start for start, end in zip(corners, [*corners[1:], corners[0]], strict=True))
    return np.max([np.einsum("ij,ij->i", each, each) for each in edges], axis=0) > (_STRETCHED * voxel_size) ** 2


def off_lattice_faces(sculpt: Geometry, voxel_size: float) -> np.ndarray:
    """Return whether a remesh would change each face: all but the quads in the four cells around a lattice edge."""
    if sculpt.faces.shape[1] == 3:
        return np.ones(len(sculpt.faces), bool)
    with np.errstate(invalid="ignore"):
        cells = np.floor(sculpt.vertices / voxel_size)
        a, b, c, d = (cells.take(column, axis=0) for column in sculpt.faces.T)
        along, across, ones = b - a, d - a, np.ones(3)
        is_square = (abs(along) @ ones == 1) & (abs(across) @ ones == 1) & (abs(along * across) @ ones == 0)
        return ~is_square | (abs(c - b - across) @ ones != 0)


def with_marks(sculpt: Geometry, is_remeshed: np.ndarray, is_spared: np.ndarray) -> Geometry:
    """Return a mesh whose faces are marked for `keep_source`. Sparing a face outweighs remeshing it."""
    marks = Attribute("FACE", "INT8", np.where(is_spared, -1, is_remeshed).astype(np.int32)[:, None])
    return replace(sculpt, attributes=replace(sculpt.attributes, by_name=sculpt.attributes.by_name | {REMESH: marks}))


def only(sculpt: Geometry, is_kept: np.ndarray) -> Geometry:
    """Return some faces, with all the vertices."""
    if is_kept.all():
        return sculpt
    by_name = {
        name: each if each.domain == "POINT" or each.is_uniform else replace(each, values=each.values[is_kept])
        for name, each in sculpt.attributes.by_name.items()
    }
    return replace(sculpt, faces=sculpt.faces[is_kept], attributes=replace(sculpt.attributes, by_name=by_name))


def split_alike(sculpt: Geometry, is_chosen: np.ndarray) -> Geometry:
    """Return the mesh with the chosen quads split along their shorter diagonal, as their mirror images then are."""
    if sculpt.faces.shape[1] == 3:
        return sculpt
    a, b, c, d = (sculpt.vertices.take(column, axis=0) for column in sculpt.faces.T)
    first, second = (np.einsum("ij,ij->i", each, each) for each in (c - a, d - b))
    return sculpt.with_quads_rotated(is_chosen & (second < first) & (sculpt.faces[:, 2] != sculpt.faces[:, 3]))
