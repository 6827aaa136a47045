"""Offsets by true distance, and what is built from them."""

import numpy as np

from ...kernels.arrays import read_back
from ...kernels.band import make_band
from ...kernels.formulas import sweep
from ...kernels.grid import DIFFERENCE, INTERSECTION, UNION
from ...kernels.point_tree import NOWHERE
from ...kernels.thickness import thin_middles
from ..body import MESHING_WIDTH, Body
from .csg import combine
from .masks import Mask, Weighted
from .patch import Patch

# An exact body moves this far by exact distances, whose cost grows with the cube of the reach. That rounds
# its sharp edges enough for crossings to stand for them the rest of the way.
_EXACT_REACH = 3


def offset(body: Body, distance: float) -> Body:
    """Move the surface outward, or inward if `distance` is negative."""
    if distance == 0 or body.faces == 0:
        return body
    start, rest = body, distance
    if body.is_exact:
        first = distance if abs(distance) <= _EXACT_REACH + 1 else float(np.copysign(_EXACT_REACH, distance))
        band = body.band(abs(first) + MESHING_WIDTH)
        moved = make_band(band.grid.cells, band.values, MESHING_WIDTH, first)
        rest = distance - first
        if rest:
            start = Body.from_band(moved)
            if start.faces == 0:
                return start
    if rest:
        cells = start.leaves_between(rest - 0.8, rest + 0.8)
        moved = make_band(cells, start.distances(cells, MESHING_WIDTH, rest), MESHING_WIDTH)
    return Body.from_band(moved, body, distance=distance, crumbs=distance < 0, bubbles=distance > 0)


def masked_offset(body: Body, distance: float, mask: Mask) -> Body:
    """Move each point of the surface by `distance` times its weight."""
    weighted = Weighted(body, mask)
    normals = read_back(body.tree.normals)
    if not (is_moved := weighted.weights > 0).any():
        return body
    # A fringe without weight keeps the move from spreading sideways. The far side of a wall is no such fringe.
    beside = Patch(body, is_moved).nearest(body.tree.points, 2.5)
    patch = Patch(body, (beside >= 0) & ((normals * normals[beside]).sum(axis=1) > 0))
    cells = patch.leaves_between(0, abs(distance) + 2)
    values, weights = weighted.measure(patch.tree, cells, None, abs(distance) + MESHING_WIDTH + 1)
    sweep(distance, weights, values)
    swept = Body.from_band(make_band(cells, values, MESHING_WIDTH), body)
    return weighted.restored_in(combine(UNION if distance > 0 else DIFFERENCE, body, swept))


def closing(body: Body, radius: float) -> Body:
    """Fill what a ball cannot reach from outside. The union keeps sharp edges and thin parts as they were."""
    return combine(UNION, body, offset(offset(body, radius), -radius)) if radius else body


def opening(body: Body, radius: float) -> Body:
    """Remove what a ball cannot reach from inside."""
    return combine(INTERSECTION, body, offset(offset(body, -radius), radius)) if radius else body


def thicken(body: Body, thickness: float) -> Body:
    """Add a wall of `thickness` around the middle of every wall that is thinner."""
    middles = read_back(thin_middles(body.band(3), body.tree.points, body.tree.normals, thickness))
    if not (is_thin := middles[:, 0] < np.float32(NOWHERE)).any():
        return body
    patch = Patch(body, is_thin, middles)
    radius = thickness / 2
    cells = patch.leaves_between(radius, radius)
    wall = make_band(cells, patch.measure(cells, MESHING_WIDTH, radius), MESHING_WIDTH)
    return combine(UNION, body, Body.from_band(wall, body))
