"""Measure sets of points, and recognize points by their exact coordinates in 32 bits."""

import numpy as np

_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


def scrambled(keys: np.ndarray) -> np.ndarray:
    """Return hashes of integers. Equal sums of them stand for equal sets."""
    keys = (keys.astype(np.uint64) + np.uint64(1)) * _HASH_FACTORS[0]
    keys = (keys ^ keys >> np.uint64(32)) * _HASH_FACTORS[1]
    return keys ^ keys >> np.uint64(29)


def position_keys(points: np.ndarray) -> np.ndarray:
    return _rounded(points).view(np.uint32) @ _HASH_FACTORS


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
