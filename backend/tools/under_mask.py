"""Apply any tool under a mask, by mixing the distances to the surface before and after it."""

from collections.abc import Callable

import numpy as np
import warp as wp

from ...kernels.core.arrays import prefetch, read_back_all, upload
from ...kernels.distance.points import probe
from ...kernels.distance.provenance import match_crossings
from ...kernels.filters.pointwise import TAPER_REACH, mix_tapered
from ...kernels.filters.smoothing import GAUSSIAN, smooth_once
from ...kernels.grid.band import Row, make_band, new_values, zero_crossings
from ...kernels.grid.crossings import restore
from ...kernels.grid.grid import Grid, make_grid, signs_at
from ...kernels.grid.topology import carry_over_trimmed
from ..geometry.lattice import padded
from ..isosurface.derived import derive
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.leaf_search import leaves_within
from ..isosurface.point_sets import CrossingSubset
from .components import Shells
from .masks import Mask, MaskedSurface

_BLUR_PASSES = 2  # Each spreads the samples' weights by a voxel.
_MARGIN = _BLUR_PASSES + 2  # Voxels around a surface in which weights are needed.
_LARGEST_SCRAP = _MARGIN**3  # Cubic voxels: what fits within the width over which a mask fades.


def under_mask(
    tool: Callable[[Isosurface, float], Isosurface], surface: Isosurface, size: float, mask: Mask | None
) -> Isosurface:
    """Return `tool(surface, size)` where the mask's weight is one, `surface` where it is zero, and a mix between.

    The tool may change only what lies within `size` of the surface.
    """
    if mask is None:
        return tool(surface, size)
    masked = MaskedSurface(surface, mask)
    if not masked.weights.any():
        return surface
    changed = tool(surface, size)
    if changed is surface or masked.weights.min() >= 1:
        return changed
    old = surface.crossings
    matched = prefetch(match_crossings(old, [changed.crossings]))
    prefetch(old.fractions)
    coords = _leaves_between(surface, changed)
    before = make_grid(coords, signs_at(coords, surface.grid))
    width = size + _MARGIN
    distances, weights = masked.measure(surface.bvh, coords, before.masks, width)
    gaps = CrossingSubset(surface, masked.weights == 0).measure(coords, TAPER_REACH * width + MESHING_WIDTH)
    if changed.faces:
        values = changed.distances(coords, width)
    else:
        values = upload(np.full((len(coords) + 2, 64, 8), width, np.float32), Row, surface.device)
    mix_tapered(distances, _blurred(before, weights), gaps, values)
    band = make_band(coords, values, width)
    crossings = carry_over_trimmed(band.grid, zero_crossings(band))
    matches, fractions = read_back_all(matched, old.fractions)
    fractions = np.where((masked.weights == 0) | (matches >= 0), fractions, -1)
    restore(crossings, old, upload(fractions, wp.float32, surface.device))
    mixed = derive(crossings, surface)
    return _without_scraps(mixed, masked) if mixed.faces else mixed


def _leaves_between(surface: Isosurface, changed: Isosurface) -> wp.array:
    """Return the sorted coordinates of the leaves that lie near either surface, or in just one of the two solids."""
    both = [each for each in (surface, changed) if each.faces]

    def gaps(points: wp.array, radius: float) -> np.ndarray:
        distances = read_back_all(*(probe(each.bvh, each.grid, points, radius + _MARGIN + 1)[0] for each in both))
        old, new = distances if changed.faces else (distances[0], np.inf)
        return np.maximum(np.minimum(old, new), -np.maximum(old, new)) - _MARGIN

    corners = np.concatenate([each.bounds for each in both])
    return leaves_within(gaps, padded(np.array([corners.min(axis=0), corners.max(axis=0)]), _MARGIN), surface.device)


def _blurred(grid: Grid, weights: wp.array) -> wp.array:
    """Return the samples' weights without the jumps from one nearest crossing to the next. It takes over `weights`."""
    spare = new_values(grid.count, 0, weights.device)
    for _ in range(_BLUR_PASSES):
        smooth_once(grid, GAUSSIAN, 0, np.inf, weights, spare)
        weights, spare = spare, weights
    return weights


def _without_scraps(mixed: Isosurface, masked: MaskedSurface) -> Isosurface:
    """Return the solid without the small islands and cavities that the mask's edge has parted from larger shells.

    One that has any surface of weight zero stays.
    """
    shells = Shells(mixed)
    is_scrap = abs(shells.volumes) < _LARGEST_SCRAP
    if not is_scrap.any():
        return mixed
    same = match_crossings(mixed.crossings, [masked.surface.crossings])
    wanted = [prefetch(each) for each in (shells.device_labels, mixed.bvh.points, same)]
    old = Shells(masked.surface)
    labels, points, matches = read_back_all(*wanted)
    prefetch(old.device_labels)
    is_small = is_scrap[labels]
    nearest = masked.surface.nearest_crossings(points[is_small])
    is_same, weights = matches[is_small] >= 0, masked.weights[nearest]

    def has_any(crossings: np.ndarray) -> np.ndarray:
        return np.bincount(labels[is_small], crossings, len(is_scrap)) > 0

    was_small = abs(old.volumes[old.labels[nearest]]) < _LARGEST_SCRAP
    return shells.enclosed_by(~has_any(weights < 1) | has_any(was_small | (is_same & (weights == 0))))
