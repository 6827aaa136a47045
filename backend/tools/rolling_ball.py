"""Closing and opening: what a ball can reach as it rolls over a surface, on one side or the other."""

import math

from ...kernels.grid.grid import INTERSECTION, UNION
from ..isosurface.derived import derive
from ..isosurface.isosurface import Isosurface
from .csg import combine
from .large_closing import closed_by_balls
from .offset import EXACT_REACH, offset

# A closing is made from single balls if its radius is this many voxels, and one ball has more faces than the solid.
_LARGE_RADIUS = 64
_FACES_PER_SQUARE_RADIUS = 6 * math.pi


def closing(surface: Isosurface, radius: float) -> Isosurface:
    """Return the solid plus what a ball cannot reach from outside. The union keeps sharp edges and thin parts."""
    if radius == 0:
        return surface
    if radius < _LARGE_RADIUS or _FACES_PER_SQUARE_RADIUS * radius**2 < surface.faces:
        return combine(UNION, surface, offset(offset(surface, radius), -radius))
    lead = EXACT_REACH if surface.history.is_exact else 0
    closed = closed_by_balls(offset(surface, lead), radius - lead, lead)
    return combine(UNION, surface, derive(closed.crossings, surface))


def opening(surface: Isosurface, radius: float) -> Isosurface:
    """Return the solid less what a ball cannot reach from inside."""
    return combine(INTERSECTION, surface, offset(offset(surface, -radius), radius)) if radius else surface
