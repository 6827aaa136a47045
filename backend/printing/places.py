"""Group what a check found into places that one can look at."""

from itertools import product

import numpy as np

from ...kernels.mesh.connectivity import connected_components

_MOST_CUBES = 1 << 20  # Along an axis, so that three numbers fit one key.
_LATER_NEIGHBORS = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]


def clusters_of(points: np.ndarray, reach: float) -> np.ndarray:
    """Number the groups of points that lie in touching cubes, whose side is `reach`."""
    if not len(points):
        return np.empty(0, int)
    offsets = points - points.min()
    strides = np.array([(_MOST_CUBES + 2) ** power for power in (2, 1, 0)])
    cubes = (offsets / max(reach, offsets.max() / _MOST_CUBES)).astype(np.int64)
    keys, owners = np.unique(cubes @ strides, return_inverse=True)
    wanted = keys + (_LATER_NEIGHBORS @ strides)[:, None]
    found = np.searchsorted(keys, wanted)
    is_there = keys.take(found, mode="clip") == wanted
    leaders = connected_components(len(keys), np.nonzero(is_there)[1], found[is_there])
    return np.unique(leaders, return_inverse=True)[1][owners]


def boxes_around(marks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the box [2, 3] around the segments or triangles of each label that is used, in the labels' order."""
    if not len(marks):
        return np.empty((0, 2, 3))
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1)) * marks.shape[1]
    points = marks.take(order, axis=0).reshape(-1, 3)
    return np.stack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)], axis=1)
