"""Measure sets of points, and recognize points by their exact coordinates in 32 bits."""

import numpy as np

from ...kernels.spatial.hashing import hashes_of


def position_keys(points: np.ndarray) -> np.ndarray:
    """Return a hash of each position."""
    return hashes_of(_rounded(points))


def find_positions(wanted: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return for each `wanted` point the index of a `known` one that is the same, or -1. Equal points get one index."""
    wanted, known = _rounded(wanted), _rounded(known)
    keys = position_keys(known)
    order = keys.argsort()
    found = order.take(np.searchsorted(keys.take(order), position_keys(wanted)), mode="clip")
    return np.where((known.take(found, axis=0) == wanted).all(axis=1), found, -1)


def _rounded(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(points + 0.0, np.float32)  # Adding zero makes the two zeros one.


def longest_side(points: np.ndarray) -> float:
    """Return that of the box around the coordinates that are finite."""
    columns = (column[np.isfinite(column)] for column in points.T)
    return max((float(np.ptp(column)) for column in columns if len(column)), default=0)
