"""Offsets by true distance, of a whole surface or under a mask."""

from functools import partial

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back_all, upload
from ...kernels.distance.points import may_hold_sweep
from ...kernels.filters.pointwise import sweep
from ...kernels.grid.band import make_band
from ...kernels.grid.grid import DIFFERENCE, UNION
from ..geometry.lattice import padded
from ..isosurface.derived import from_band
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.leaf_search import CROSSING_GAP, leaves_where
from ..isosurface.point_sets import CrossingSubset
from .csg import combine
from .masks import Mask, MaskedSurface

# Voxels. A surface with an exact history moves this far by exact distances, whose cost grows with the cube of the
# reach. That rounds its sharp edges enough for crossings to stand for them the rest of the way.
EXACT_REACH = 3
_FRINGE = 2.5  # Voxels around a mask's weights, within which crossings of weight zero hold the surface in place.
_LONG_SWEEP = 16  # Voxels. From here on it pays to skip the leaves that lie deep within what is swept.


def offset(surface: Isosurface, distance: float) -> Isosurface:
    """Return the surface moved outward by `distance`, or inward if `distance` is negative."""
    if distance == 0 or surface.faces == 0:
        return surface
    start, rest = surface, distance
    if surface.history.is_exact:
        first = distance if abs(distance) <= EXACT_REACH + 1 else float(np.copysign(EXACT_REACH, distance))
        band = surface.band(abs(first) + MESHING_WIDTH)
        moved = make_band(band.grid.coords, band.values, MESHING_WIDTH, first)
        rest = distance - first
        if rest:
            start = from_band(moved)
            if start.faces == 0:
                return start
    if rest:
        coords = start.leaves_between(rest - CROSSING_GAP, rest + CROSSING_GAP)
        moved = make_band(coords, start.distances(coords, MESHING_WIDTH, rest), MESHING_WIDTH)
    return from_band(moved, surface, distance=distance, crumbs=distance < 0, bubbles=distance > 0)


def masked_offset(surface: Isosurface, distance: float, mask: Mask) -> Isosurface:
    """Return the surface with each point moved by `distance` times its weight."""
    masked = MaskedSurface(surface, mask)
    if not (is_moved := masked.weights > 0).any():
        return surface
    masked.prepare_restoring()
    # A fringe without weight keeps the move from spreading sideways. The far side of a wall is no such fringe.
    nearest = CrossingSubset(surface, is_moved).probe(surface.bvh.points, _FRINGE)[1]
    beside, normals = read_back_all(nearest, surface.bvh.normals)
    moving = CrossingSubset(surface, (beside >= 0) & ((normals * normals[beside]).sum(axis=1) > 0))
    if abs(distance) < _LONG_SWEEP:
        coords = moving.leaves_between(0, abs(distance) + 2)
    else:
        coords = _leaves_of_sweep(moving, distance, upload(masked.weights, wp.float32, surface.device))
    values, weights = masked.measure(moving.bvh, coords, None, abs(distance) + MESHING_WIDTH + 1)
    sweep(distance, weights, values)
    swept = from_band(make_band(coords, values, MESHING_WIDTH), surface)
    return masked.restored_in(combine(UNION if distance > 0 else DIFFERENCE, surface, swept))


def _leaves_of_sweep(moving: CrossingSubset, distance: float, weights: wp.array) -> wp.array:
    """Return the sorted coordinates of the leaves that may hold the boundary of what `moving` sweeps."""
    may_touch = partial(may_hold_sweep, moving.bvh, weights, distance)
    return leaves_where(may_touch, padded(moving.box, abs(distance) + 2), weights.device)
