"""Check the attributes that Python callers pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import VoxelsmithError
from ..runtime.arguments import as_array
from .attributes import COLOR, Attribute, Attributes

_KINDS = {(): "FLOAT", (1,): "FLOAT", (3,): "FLOAT_VECTOR", (4,): "FLOAT_COLOR"}


def as_attributes(given: Mapping[str, Any] | None, count: int) -> Attributes:
    """Return copies of arrays with a row for each of `count` vertices."""
    if given is not None and not (isinstance(given, Mapping) and all(map(_is_name, given))):
        raise VoxelsmithError("Expected attributes as a dict from printable names to arrays")
    by_name = {}
    for name, values in (given or {}).items():
        array = as_array(values, f"the attribute {name!r}", "fiub").astype(np.float32)
        if array.shape[:1] != (count,) or array.shape[1:] not in _KINDS:
            shapes = f"({count},), ({count}, 3) or ({count}, 4)"
            raise VoxelsmithError(f"Expected the attribute {name!r} of shape {shapes}, got {array.shape}")
        if name == COLOR and array.shape[1:] == (3,):
            array = np.pad(array, ((0, 0), (0, 1)), constant_values=1)
        by_name[name] = Attribute("POINT", _KINDS[array.shape[1:]], array.reshape(count, -1), name == COLOR)
    return Attributes(by_name)


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and name != "" and name.isprintable()
