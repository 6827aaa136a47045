"""Hollow a solid for printing."""

from dataclasses import dataclass

import numpy as np

from ...kernels.core.arrays import prefetch, read_back, read_back_all
from ...kernels.distance.points import are_in_range
from ...kernels.filters.pointwise import subtract_gyroid
from ...kernels.grid.band import make_band
from ...kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION
from ...kernels.mesh.measures import normalized
from ..errors import VoxelsmithError
from ..geometry.lattice import Lattice
from ..geometry.primitive import Primitive
from ..isosurface.analytic import primitive_surface
from ..isosurface.derived import from_band
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.leaf_search import leaves_where
from .components import Shells, fill_cavities
from .csg import combine
from .offset import offset

_GYROID_LEVELS = 3.04  # The share of space above a level of the gyroid is close to 1/2 - level / this.
_CLEARING = 0.4  # Of the infill's period: wider than any strut, so that a drain always finds the void.
_FLOOR_HEIGHT = 0.1  # Voxels above the lowest crossing of a cavity, up to which others count as level with it.
_DRILL_LEAD = 0.3  # How far a drill starts within the void, as a share of its radius or of the wall, if that is less.
_FACING_COS = 0.3  # The void's surface lies across a drill if its normal is this near to the axis, and else beside it.


@dataclass(frozen=True)
class Drains:
    """Holes near `points` and, with a direction `down`, at the bottom of each island's largest cavity."""

    points: np.ndarray
    down: np.ndarray | None
    radius: float


def hollow(
    surface: Isosurface, thickness: float, drains: list[Drains], infill: tuple[float, float] | None
) -> tuple[Isosurface, int]:
    """Return a wall of `thickness`, and the number of sealed pockets that were filled.

    `infill` is a gyroid's period and the share of the void that it fills.
    """
    whole = fill_cavities(surface)[0]  # Or the walls of earlier cavities would float in the new one.
    void = offset(whole, -thickness)
    if void.faces == 0:
        raise VoxelsmithError("No part is thick enough to be hollowed with this wall thickness")
    if any(2 * each.radius > np.ptp(whole.bounds, axis=0).max() for each in drains):
        raise VoxelsmithError("A drain is wider than the whole model. Give it a smaller diameter")
    holes, radii = _place_holes(whole, void, drains, thickness) if drains else (np.empty((0, 2, 3)), np.empty(0))
    if infill:
        clearings = [
            combine(INTERSECTION, void, _shape_between("capsule", end, end, _CLEARING * infill[0], surface))
            for end in holes[:, 0]
        ]
        void = fill_cavities(combine(UNION, _without_gyroid(void, *infill), *clearings))[0]
    if not drains:
        return combine(DIFFERENCE, surface, void), 0
    drills = (
        _shape_between("cylinder", start, end, radius, surface)
        for (start, end), radius in zip(holes, radii.tolist(), strict=True)
    )
    return fill_cavities(combine(DIFFERENCE, surface, void, *drills))


def _place_holes(
    whole: Isosurface, void: Isosurface, drains: list[Drains], thickness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each drill's ends, as [hole, 2, 3], and its radius. It takes the shortest way out of the void."""
    for array in (void.bvh.points, void.bvh.normals, whole.bvh.points):
        prefetch(array)
    points = np.concatenate([each.points for each in drains])
    starts = [read_back(void.bvh.points)[void.nearest_crossings(points)]] if len(points) else []
    radii = [each.radius for each in drains for _ in each.points]
    for each in drains:
        if each.down is not None:
            starts.append(_lowest_points(whole, void, each.down))
            radii += [each.radius] * len(starts[-1])
    inner, sizes = np.concatenate(starts), np.array(radii)[:, None]
    outer = read_back(whole.bvh.points)[whole.nearest_crossings(inner)]
    outward = normalized((outer - inner).astype(float))
    depths = np.array([_clearing_depth(void, *drill) for drill in zip(inner, outward, radii, strict=True)])[:, None]
    inside = np.maximum(depths, 0.5 + _DRILL_LEAD * np.minimum(sizes, thickness))
    return np.stack([inner - inside * outward, outer + (1 + sizes) * outward], axis=1), sizes[:, 0]


def _clearing_depth(void: Isosurface, start: np.ndarray, outward: np.ndarray, radius: float) -> float:
    """Return how far behind `start` a drill clears a curved wall at its full width, and spares the opposite one."""
    points, normals = read_back_all(void.bvh.points, void.bvh.normals)
    near = np.flatnonzero(abs(points[:, 0] - start[0]) < 2 * radius)
    offsets = points[near] - start
    depths, facings = -offsets @ outward, normals[near] @ outward
    is_met = (depths < radius) & (np.linalg.norm(offsets + np.outer(depths, outward), axis=1) < radius)
    own = depths[is_met & (facings > _FACING_COS)].max(initial=0)
    opposite = depths[is_met & (facings < -_FACING_COS) & (depths > 0)].min(initial=np.inf)
    return min(own + 0.5, opposite)


def _lowest_points(whole: Isosurface, void: Isosurface, down: np.ndarray) -> np.ndarray:
    """Return, for each island of `whole`, the crossing in the middle of the floor of its largest cavity."""
    cavities = Shells(void, with_labels=True)
    inner = read_back(void.bvh.points)
    islands = largest_first = np.argsort(-cavities.volumes, kind="stable")
    if len(largest_first) > 1:
        islands = Shells(whole).nearest_to(inner[cavities.first_crossings()[largest_first]])
    found = []
    for cavity in largest_first[np.unique(islands, return_index=True)[1]]:
        points = inner[cavities.labels == cavity]
        depths = points @ down
        floor = points[depths > depths.max() - _FLOOR_HEIGHT]
        found.append(floor[np.linalg.norm(floor - floor.mean(axis=0, dtype=float), axis=1).argmin()])
    return np.array(found)


def _shape_between(shape: str, start: np.ndarray, end: np.ndarray, radius: float, like: Isosurface) -> Isosurface:
    """Return a cylinder or capsule whose axis runs from `start` to `end`, on the device of `like`."""
    matrix = np.eye(4)
    length = float(np.linalg.norm(end - start))
    matrix[:3, :3] = np.linalg.svd([end - start])[2][::-1].T
    matrix[:3, 3] = (start + end) / 2
    return primitive_surface(
        Primitive.placed(shape, (radius, max(length / 2, 1e-3)), matrix), Lattice(1.0), like.device
    )


def _without_gyroid(void: Isosurface, period: float, density: float) -> Isosurface:
    """Return the void less a network of gyroid struts.

    The usual sheet gyroid would cut the void into two that do not drain into each other.
    """
    coords = leaves_where(
        lambda points, reach: are_in_range(void.bvh, void.grid, points, -1e9, reach + 1), void.bounds, void.device
    )
    values = void.distances(coords, MESHING_WIDTH)
    subtract_gyroid(coords, period, (0.5 - density) * _GYROID_LEVELS, values)
    return from_band(make_band(coords, values, MESHING_WIDTH), void, crumbs=True, bubbles=True)
