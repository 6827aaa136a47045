"""Tell hard-surface models from scans and organic ones, in NumPy alone, since Blender waits for the answer."""

from typing import NamedTuple

import numpy as np

from .positions import position_keys

_SAMPLED_FACES = 3000  # About half as many vertices are examined, each with all its faces.
_CREASE_COS = np.cos(np.radians(55))  # The surface turns by more than this across a crease,
_BEND_COS = np.cos(np.radians(15))  # and by more than this across a bend.
_DOUBLED_COS = -0.999  # Faces that turn farther lie on each other.
_STRAIGHT_COS = np.cos(np.radians(35))  # A crease that turns less at a vertex goes on, as a 12-sided rim does.
_LONG_EDGE = 0.08  # Of the root of the area. An edge this long is a long crease by itself.
_LEAST_LENGTH = 1.0  # Of the root of the area: that of all long creases. A cube has 4.9.
_LEAST_PER_BEND = 0.2  # Of the length of all bends, of which a coarse organic model is full.
_WIDE_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Lengths(NamedTuple):
    """Total lengths, over the root of the area."""

    creases: float
    bends: float


def has_long_creases(vertices: np.ndarray, faces: np.ndarray) -> bool:
    """Return whether triangles or quads have enough long creases to be worth meshing with sharp edges."""
    found = measure_creases(vertices, faces)
    return found.creases > max(_LEAST_LENGTH, _LEAST_PER_BEND * found.bends)


def measure_creases(vertices: np.ndarray, faces: np.ndarray) -> Lengths:
    """Estimate the lengths of long creases and of bends, from the edges at a sample of the vertices."""
    if len(faces) == 0:
        return Lengths(0, 0)
    # These join the vertices that files split along seams and sharp edges.
    keys = (position_keys(vertices) >> np.uint64(32)).astype(np.uint32)
    share = min(_SAMPLED_FACES / len(faces) / (faces.shape[1] - 2), 1)
    is_sampled = keys <= int(share * 0xFFFFFFFF)
    triangles = faces.take(np.unique(np.flatnonzero(is_sampled[faces]) // faces.shape[1]), axis=0)
    if faces.shape[1] == 4:
        triangles = triangles[:, (0, 1, 2, 0, 2, 3)].reshape(-1, 3)
    # Games draw both sides by doubling each face, which would count bends up to three times and the area twice.
    a, b, c = np.sort(keys.take(triangles), axis=1).astype(np.uint64).T
    triangles = triangles.take(np.unique((a << np.uint64(32) | b) ^ c * _WIDE_MIXER, return_index=True)[1], axis=0)
    corners = triangles[:, (0, 1, 2, 1, 2, 0, 2, 0, 1)].reshape(-1, 3)
    centres, firsts, seconds = corners[is_sampled.take(corners[:, 0])].T
    with np.errstate(all="ignore"):  # Faces without area, or with a vertex that is no number, come to nothing.
        a, b = (
            vertices.take(each, axis=0).T.astype(float) - vertices.take(centres, axis=0).T for each in (firsts, seconds)
        )
        normals = np.cross(a, b, axis=0)
        areas = np.sqrt(_dot(normals, normals))
        size = np.sqrt(np.nansum(areas[np.isfinite(areas)]) / 6 / share)

        # A spoke is an edge from a sampled vertex. Each face has two there, and spokes that are alike sort together.
        spokes, normals = np.hstack([a, b]), np.hstack([normals / areas, -normals / areas])
        names = np.tile(keys.take(centres), 2).astype(np.uint64) << np.uint64(32) | keys.take(
            np.append(firsts, seconds)
        )
        order = np.flatnonzero(np.tile(areas > 0, 2))
        order = order.take(names.take(order).argsort())
        paired = np.flatnonzero(np.diff(names.take(order)) == 0)
        own, other = order.take(paired), order.take(paired + 1)
        turns = -_dot(normals.take(own, axis=1), normals.take(other, axis=1))
        spokes = spokes.take(own, axis=1)
        lengths = np.sqrt(_dot(spokes, spokes))
        is_crease = (turns < _CREASE_COS) & (turns > _DOUBLED_COS)
        goes_on = _goes_on(names.take(own)[is_crease] >> np.uint64(32), (spokes / lengths)[:, is_crease])
        creases = lengths[is_crease][goes_on | (lengths[is_crease] > _LONG_EDGE * size)].sum()
        bends = lengths[(turns < _BEND_COS) & (turns >= _CREASE_COS)].sum()
        return Lengths(*(np.nan_to_num([creases, bends] / (2 * share * size)).tolist()))


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", a, b)


def _goes_on(centres: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Mark the creases, sorted by their vertices, that another continues beyond the vertex."""
    found = np.zeros(len(centres), bool)
    for gap in (1, 2, 3):
        is_straight = _dot(directions[:, gap:], directions[:, :-gap]) < -_STRAIGHT_COS
        is_straight &= centres[gap:] == centres[:-gap]
        found[gap:] |= is_straight
        found[:-gap] |= is_straight
    return found
