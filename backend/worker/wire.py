"""Pass jobs and results between processes, as files that hold JSON followed by plain arrays."""

import json
import math
import mmap
import os
import sys
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .. import errors
from ..errors import VoxelsmithError
from ..io.atomic import patiently
from ..recipe.recipe import Recipe

_ALIGNMENT = 64  # Bytes. Each array starts at a multiple of this.
_WORTH_MAPPING = 4 << 20  # Bytes in a file.
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "list": list, "dict": dict}
_BACKEND = __name__.rsplit(".", 2)[0]  # It has another name in an extension than in its worker.


def write(path: Path, value: Any) -> None:
    """Write a file that appears only once it is whole."""
    arrays: list[np.ndarray] = []
    encoded = _encode(value, arrays)
    header = json.dumps([[(array.shape, array.dtype.str) for array in arrays], encoded])
    draft = path.with_name(f"{path.name}.part")
    try:
        with draft.open("wb") as file:
            file.write(f"{header}\n".encode())
            for array in arrays:  # `np.save` would not say why a write fails.
                file.write(bytes(-file.tell() % _ALIGNMENT))
                file.write(array.ravel().data)
        patiently(partial(draft.replace, path))
    except OSError:
        discard(draft)
        raise


def take(path: Path) -> Any:
    """Read a file, and delete it."""
    with path.open("rb") as file:
        layouts, encoded = json.loads(file.readline())
        start, content, arrays = file.tell(), _content_of(file), []
    for shape, dtype in layouts:
        start += -start % _ALIGNMENT
        stop = start + math.prod(shape) * np.dtype(dtype).itemsize
        arrays.append(content[start:stop].view(dtype).reshape(shape))
        start = stop
    discard(path)
    return _decode(encoded, arrays)


def _content_of(file: BinaryIO) -> np.ndarray:
    """Return all of a file's bytes. Mapping spares a copy, but on Windows it would keep the file from being deleted."""
    if file.seek(0, os.SEEK_END) >= _WORTH_MAPPING and sys.platform != "win32":
        with suppress(OSError):
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
    file.seek(0)
    return np.fromfile(file, np.uint8)


def discard(path: Path) -> None:
    """Delete a file, unless another program holds it. It then goes with its folder."""
    with suppress(OSError):
        path.unlink()


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return a value as JSON: a plain one as it is, and any other as a list that starts with its kind."""
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return ["array", len(arrays) - 1]
    if isinstance(value, Recipe):
        return ["recipe", value.to_json()]
    if isinstance(value, VoxelsmithError):
        return ["error", type(value).__name__, value.reason, _encode(value.place, arrays)]
    if isinstance(value, Path):
        return ["path", str(value)]
    if is_dataclass(value) or hasattr(value, "_fields"):  # Any of the backend's, so that none can be forgotten.
        kind = type(value)
        items = [getattr(value, each.name) for each in fields(value)] if is_dataclass(value) else value
        return ["record", kind.__module__.removeprefix(_BACKEND), kind.__name__, _encode(tuple(items), arrays)]
    if isinstance(value, dict):
        return ["dict", *(_encode(item, arrays) for item in value.items())]
    if isinstance(value, tuple | list):
        return ["list" if isinstance(value, list) else "tuple", *(_encode(item, arrays) for item in value)]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: list[np.ndarray]) -> Any:
    if not isinstance(value, list):
        return value
    kind, *rest = value
    if kind == "array":
        return arrays[rest[0]]
    if kind == "recipe":
        return Recipe.from_json(rest[0])
    if kind == "error":
        return getattr(errors, rest[0])(rest[1], _decode(rest[2], arrays))
    if kind == "path":
        return Path(rest[0])
    if kind == "record":
        return getattr(import_module(_BACKEND + rest[0]), rest[1])(*_decode(rest[2], arrays))
    return _CONTAINERS[kind](_decode(item, arrays) for item in rest)
