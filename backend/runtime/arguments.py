"""Check what Python callers pass."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back
from ..errors import VoxelsmithError, unknown


def as_number(value: Any, name: str, minimum: float = -math.inf, maximum: float = math.inf) -> float:
    """Return a finite number within limits."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise VoxelsmithError(f"Expected {name} as a finite number, got {value!r}")
    if not minimum <= float(value) <= maximum:
        limit = f"at least {minimum:.4g}" if float(value) < minimum else f"at most {maximum:.4g}"
        raise VoxelsmithError(f"Expected {name} to be {limit}, got {value:.4g}")
    return float(value)


def as_count(value: Any, name: str, minimum: float, maximum: float = math.inf) -> int:
    """Return a whole number within limits."""
    if not isinstance(value, Integral):
        raise VoxelsmithError(f"Expected {name} as a whole number, got {value!r}")
    return int(as_number(value, name, minimum, maximum))


def as_choice(value: Any, name: str, choices: Collection[Any]) -> Any:
    """Return one of `choices`, which are all words or all whole numbers."""
    *others, last = choices
    if isinstance(value, str if isinstance(last, str) else Integral) and value in choices:
        return type(last)(value)
    if isinstance(last, str):
        raise unknown(f"value of {name}", value, choices)
    raise VoxelsmithError(f"Expected {name} as {', '.join(map(str, others))} or {last}, got {value!r}")


def as_array(values: Any, name: str, kinds: str = "fiu") -> np.ndarray:
    """Return a NumPy view of an array or sequence of numbers."""
    try:
        array = read_back(values) if isinstance(values, wp.array) else np.asarray(values)
    except ValueError as error:
        raise VoxelsmithError(f"Expected {name} as an array with rows of equal length") from error
    if array.size and array.dtype.kind not in kinds:
        raise VoxelsmithError(f"Expected {name} as {'numbers' if 'f' in kinds else 'integers'}, got {array.dtype}")
    return array


def as_points(values: Any, name: str) -> np.ndarray:
    """Return an (n, 3) array of floats."""
    points = as_array(values, name)
    if points.size and (points.ndim > 2 or points.shape[-1:] != (3,)):
        raise VoxelsmithError(f"Expected {name} of shape (n, 3), got {points.shape}")
    return points.reshape(-1, 3).astype(np.result_type(points.dtype, np.float32), copy=False)


def as_finite_points(values: Any, name: str, count: int | None = None) -> np.ndarray:
    """Return an (n, 3) array of finite float64, with `count` rows if that is given."""
    points = as_points(values, name).astype(np.float64)
    if count not in (None, len(points)) or not np.isfinite(points).all():
        raise VoxelsmithError(f"Expected {name} as {count or 'any number of'} finite (x, y, z), got {values!r}")
    return points
