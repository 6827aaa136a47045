"""Minimum and maximum that vectorize on the CPU. `wp.min` and `wp.max` also test for NaN, which prevents that."""

import warp as wp


@wp.func
def smaller(a: float, b: float):
    return wp.where(a < b, a, b)


@wp.func
def larger(a: float, b: float):
    return wp.where(a > b, a, b)


@wp.func
def lowest(a: wp.vec3, b: wp.vec3):
    """Return the component-wise minimum."""
    return wp.vec3(
        wp.where(a[0] < b[0], a[0], b[0]), wp.where(a[1] < b[1], a[1], b[1]), wp.where(a[2] < b[2], a[2], b[2])
    )


@wp.func
def highest(a: wp.vec3, b: wp.vec3):
    """Return the component-wise maximum."""
    return -lowest(-a, -b)
