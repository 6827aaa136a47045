"""Find the polygons that triangles were split from, and put those together again that are still whole."""

from typing import NamedTuple

import numpy as np

from ..geometry.attributes import POLYGON, Attribute
from ..geometry.geometry import Geometry
from .triangulated import Triangulated


class Membership(NamedTuple):
    """Where triangles lie in their polygons. Those of one polygon are consecutive."""

    polygons: np.ndarray  # [triangle]
    sizes: np.ndarray  # [triangle]: the corners of its polygon.
    ranks: np.ndarray  # [triangle, 3]: the place of each corner in that.

    def of(self, triangles: np.ndarray) -> "Membership":
        return Membership(*(each.take(triangles, axis=0) for each in self))


def membership(mesh: Triangulated, triangles: np.ndarray, geometry: Geometry) -> Membership:
    """Return that of some triangles of a mesh that was made from `geometry`."""
    corners, faces = mesh.corners.take(triangles, axis=0), geometry.faces
    polygons, ranks = corners[:, 0] // mesh.width, corners % mesh.width
    sizes = np.full(len(polygons), 3, np.int32)
    if mesh.width == 4:
        sizes += ((faces[:, 2] != faces[:, 1]) & (faces[:, 2] != faces[:, 3])).take(polygons)
    if tessellation := geometry.attributes.by_name.get(POLYGON):
        continues, own_ranks, own_sizes = np.moveaxis(tessellation.values, 2, 0)
        is_given = own_sizes[polygons, 0] > 0
        ranks = np.where(is_given[:, None], own_ranks.take(corners), ranks)
        sizes = np.where(is_given, own_sizes[polygons, 0], sizes)
        polygons = np.cumsum(continues[:, 0] == 0, dtype=np.int32).take(polygons) - 1
    return Membership(polygons, sizes, ranks)


def has_only_triangles(geometry: Geometry) -> bool:
    return geometry.faces.shape[1] == 3 and POLYGON not in geometry.attributes.by_name


def count_polygons(faces: np.ndarray, by_name: dict[str, Attribute]) -> int:
    return len(faces) - (np.count_nonzero(by_name[POLYGON].values[:, 0, 0]) if POLYGON in by_name else 0)


def are_whole(members: Membership) -> np.ndarray:
    """Return for each triangle whether all those of its polygon are there."""
    return np.bincount(members.polygons).take(members.polygons) == members.sizes - 2


def real_sides(members: Membership) -> np.ndarray:
    """Return a mask [triangle, 3] of the sides that are their polygon's, and no diagonals."""
    steps = abs(np.roll(members.ranks, -1, axis=1) - members.ranks)
    return (steps == 1) | (steps == members.sizes[:, None] - 1) | (members.sizes == 3)[:, None]


def as_polygons(members: Membership) -> tuple[np.ndarray, np.ndarray]:
    """Return the `corners` and `starts` of `Polygons`. A triangle whose polygon is not whole stands for itself."""
    joined = np.flatnonzero((members.sizes > 3) & are_whole(members))
    sizes = np.full(len(members.sizes), 3, np.int32)
    polygons, own_sizes, ranks = own = members.of(joined)
    is_first = np.diff(polygons, prepend=-1) != 0
    sizes[joined] = own_sizes * is_first
    ends = np.cumsum(sizes, dtype=np.int32)
    corners = np.empty(ends[-1] if len(ends) else 0, np.int32)
    lone = np.flatnonzero(sizes == 3).astype(np.int32)
    for corner in range(3):
        corners[ends.take(lone) - 3 + corner] = 3 * lone + corner
    # A flipped polygon keeps its first corner, and with it the way that it is tessellated.
    rises = (np.roll(ranks, -1, axis=1) > ranks) @ np.ones(3, np.int8)
    places = np.where(rises[:, None] == 2, ranks, -ranks % own_sizes[:, None]) + (ends[joined] - own_sizes)[:, None]
    is_side = real_sides(own)
    corners[places[is_side]] = (3 * joined[:, None] + np.arange(3))[is_side]
    return corners, (ends - sizes)[sizes > 0]
