"""Directions at right angles to a normal."""

import warp as wp


@wp.func
def tangents(normal: wp.vec3):
    across = wp.where(wp.abs(normal[2]) < 0.7, wp.vec3(0.0, 0.0, 1.0), wp.vec3(1.0, 0.0, 0.0))
    u = wp.normalize(wp.cross(normal, across))
    return u, wp.cross(normal, u)


@wp.func
def turned(u: wp.vec3, v: wp.vec3, step: int, steps: int):
    """Return one of `steps` directions that are spread evenly in the plane of two tangents."""
    angle = wp.tau * float(step) / float(steps)
    return u * wp.cos(angle) + v * wp.sin(angle)
