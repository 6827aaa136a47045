"""Choose the faces of a sculpt to remesh, and find the vertices that stayed."""

from dataclasses import replace

import numpy as np

from .attributes import REMESH, SCULPT_MASK, Attribute
from .geometry import Geometry

_STRETCHED = 2  # In voxels: an edge longer than this. Those of a fresh remesh are shorter.
_MASKED = 0.5  # A vertex with at least this mask is masked.
_CELL_FACTORS = np.array([1 << 42, 1 << 21, 1])
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


def masked_vertices(sculpt: Geometry) -> np.ndarray:
    """Return whether each vertex is under the sculpt mask."""
    mask = sculpt.attributes.by_name.get(SCULPT_MASK)
    return mask.values[:, 0] >= _MASKED if mask else np.zeros(len(sculpt.vertices), bool)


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


def faces_near(sculpt: Geometry, vertices: np.ndarray, reach: float) -> np.ndarray:
    """Return whether each face has a corner within `reach` of `vertices`. Some up to twice as far count too."""
    with np.errstate(invalid="ignore"):
        keys = np.floor(sculpt.vertices / reach).astype(np.int64) @ _CELL_FACTORS
    around = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ _CELL_FACTORS
    return np.isin(keys, np.unique(keys[vertices])[:, None] + around).take(sculpt.faces).any(axis=1)


def with_marks(sculpt: Geometry, is_remeshed: np.ndarray, is_spared: np.ndarray) -> Geometry:
    """Return a mesh whose faces are marked for `keep_source`. Sparing a face outweighs remeshing it."""
    marks = Attribute("FACE", "INT8", np.where(is_spared, -1, is_remeshed).astype(np.int32)[:, None])
    return replace(sculpt, attributes=replace(sculpt.attributes, by_name=sculpt.attributes.by_name | {REMESH: marks}))


def find_positions(wanted: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return for each `wanted` point the index of a `known` one that is the same in 32 bits, or -1."""
    wanted, known = (np.ascontiguousarray(each + 0.0, np.float32) for each in (wanted, known))  # Without -0.
    wanted_keys, keys = (each.view(np.uint32) @ _HASH_FACTORS for each in (wanted, known))
    order = keys.argsort()
    found = order.take(np.searchsorted(keys.take(order), wanted_keys), mode="clip")
    return np.where((known.take(found, axis=0) == wanted).all(axis=1), found, -1)
