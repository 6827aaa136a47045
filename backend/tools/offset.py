"""Offsets by true distance, and what is built from them."""

import numpy as np
import warp as wp

from ...kernels.arrays import empty, read_back
from ...kernels.band import make_band
from ...kernels.formulas import displace
from ...kernels.grid import INTERSECTION, UNION, make_grid, new_masks
from ...kernels.nearest import crossing_points, measure_points, probe
from ...kernels.point_tree import NOWHERE, build_tree
from ...kernels.thickness import thin_middles
from ..body import MESHING_WIDTH, Body
from ..search import leaves_within
from .csg import combine
from .masks import Mask, Weighted

# An exact body moves this far by exact distances, whose cost grows with the cube of the reach. That rounds
# its sharp edges enough for crossings to stand for them the rest of the way.
_EXACT_REACH = 3


def offset(body: Body, distance: float) -> Body:
    """Move the surface outward, or inward if `distance` is negative."""
    if distance == 0 or body.faces == 0:
        return body
    if body.is_exact:
        first = distance if abs(distance) <= _EXACT_REACH + 1 else float(np.copysign(_EXACT_REACH, distance))
        band = body.band(abs(first) + MESHING_WIDTH)
        moved = make_band(band.grid.cells, band.values, MESHING_WIDTH, first)
        if first != distance:
            return offset(Body.from_band(moved), distance - first)
    else:
        cells = body.leaves_between(distance - 0.8, distance + 0.8)
        moved = make_band(cells, body.distances(cells, MESHING_WIDTH, distance), MESHING_WIDTH)
    return Body.from_band(moved, crumbs=distance < 0, bubbles=distance > 0)


def masked_offset(body: Body, distance: float, mask: Mask) -> Body:
    """Move each point of the surface by `distance` times its weight."""
    weighted = Weighted(body, mask)
    cells = body.leaves_between(min(distance, 0) - 1, max(distance, 0) + 1)
    values, weights = weighted.distances_and_weights(cells, abs(distance) + MESHING_WIDTH)
    displace(distance, weights, values)
    return weighted.restored_in(Body.from_band(make_band(cells, values, MESHING_WIDTH), crumbs=True, bubbles=True))


def closing(body: Body, radius: float) -> Body:
    """Fill what a ball cannot reach from outside. The union keeps sharp edges and thin parts as they were."""
    return combine(UNION, body, offset(offset(body, radius), -radius)) if radius else body


def opening(body: Body, radius: float) -> Body:
    """Remove what a ball cannot reach from inside."""
    return combine(INTERSECTION, body, offset(offset(body, -radius), radius)) if radius else body


def thicken(body: Body, thickness: float) -> Body:
    """Add a wall of `thickness` around the middle of every wall that is thinner."""
    points, normals = crossing_points(body.surface)
    middles = thin_middles(body.band(3), points, normals, thickness)
    if (read_back(middles)[:, 0] >= np.float32(NOWHERE)).all():
        return body
    tree, radius, device = build_tree(body.surface, middles, normals), thickness / 2, body.device
    no_signs = make_grid(empty(0, wp.vec3i, device), new_masks(0, device))

    def gaps(centres: wp.array, reach: float) -> np.ndarray:
        return abs(read_back(probe(tree, no_signs, centres, radius + reach + 1)[0]) - radius) - 0.1

    cells = leaves_within(gaps, body.bounds + radius * np.array([[-1], [1]]), device)
    values = measure_points(tree, cells, new_masks(len(cells), device), MESHING_WIDTH, radius, disc=0)
    return combine(UNION, body, Body.from_band(make_band(cells, values, MESHING_WIDTH)))
