"""Closing and opening: what a ball can reach as it rolls over a surface, on one side or the other."""

import math

from ...kernels.grid.grid import INTERSECTION, UNION
from ..isosurface.derived import retraced
from ..isosurface.isosurface import Isosurface
from .csg import combine
from .large_closing import closed_by_balls
from .offset import EXACT_REACH, offset

# A closing is made from single balls if its radius is this many voxels, and one ball has more faces than the solid.
_LARGE_RADIUS = 64
_FACES_PER_SQUARE_RADIUS = 6 * math.pi
# Voxels by which the surface comes back too far. Or rounding errors would move the crossings that the ball touches.
_OVERSHOOT = 0.05


def closing(surface: Isosurface, radius: float) -> Isosurface:
    """Return the solid plus what a ball cannot reach from outside. The union keeps sharp edges and thin parts."""
    if radius == 0:
        return surface
    if radius < _LARGE_RADIUS or _FACES_PER_SQUARE_RADIUS * radius**2 < surface.faces:
        closed = offset(offset(surface, radius), -radius - _OVERSHOOT)
    else:
        lead = EXACT_REACH if surface.history.is_exact else 0
        closed = closed_by_balls(offset(surface, lead), radius - lead, lead)
    return combine(UNION, surface, retraced(closed, surface))


def opening(surface: Isosurface, radius: float) -> Isosurface:
    """Return the solid less what a ball cannot reach from inside."""
    if radius == 0:
        return surface
    return combine(INTERSECTION, surface, retraced(offset(offset(surface, -radius), radius + _OVERSHOOT), surface))
