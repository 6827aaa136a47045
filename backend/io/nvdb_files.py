"""The .nvdb container, in the layout of NanoVDB's IO.h: segments, each a header, a record for each grid, and the grids.

Warp reads only a file's first segment, and writes records without the counts and the key that NanoVDB's tools go by.
"""

import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..errors import CutShortError

_SEGMENT = struct.Struct("<8sIHH")  # Signature, version, number of grids, codec.
_SIGNATURES = b"NanoVDB0", b"NanoVDB2"
_VERSION = 32 << 21 | 3 << 10 | 3
_RECORD = np.dtype(
    [
        *((name, "<u8") for name in ("grid_size", "file_size", "name_key", "active")),
        ("grid_type", "<u4"),
        ("grid_class", "<u4"),
        ("world_bounds", "<(2, 3)f8"),
        ("bounds", "<(2, 3)i4"),
        ("voxel_size", "<3f8"),
        ("name_size", "<u4"),
        ("nodes", "<4u4"),
        ("tiles", "<3u4"),
        ("codec", "<2u2"),
        ("version", "<u4"),
    ]
)
_PLACE_IN_BUFFER = slice(24, 32)  # A grid's number, and how many share its buffer.
_NONE, _ZIP, _BLOSC = range(3)


def write_grid(path: Path, grid: np.ndarray, header: np.void, bounds: np.ndarray) -> None:
    """Write the bytes of one grid, with a record of what its `header` and its root's `bounds` say."""
    name = bytes(header["name"]) + b"\0"
    record = np.zeros(1, _RECORD)
    for key in ("active", "grid_type", "grid_class", "world_bounds", "voxel_size", "tiles"):
        record[key] = header[key]
    record["grid_size"] = record["file_size"] = grid.nbytes
    record["name_key"] = _key_of(name[:-1])
    record["name_size"] = len(name)
    record["bounds"] = bounds
    record["nodes"] = [*header["counts"], 1]
    record["version"] = _VERSION
    with path.open("wb") as file:
        file.write(_SEGMENT.pack(_SIGNATURES[0], _VERSION, 1, _NONE) + record.tobytes() + name)
        file.write(_SIGNATURES[0])  # Every release takes this on a grid, and those before 11 no other.
        file.write(grid[8:].data)


def _key_of(name: bytes) -> int:
    """NanoVDB finds a grid by this hash of its name."""
    key = 0
    for letter in name:
        key = (key * 67 + letter + (key >> 56)) % 2**64
    return key


def single_grids(content: bytes) -> Iterator[bytearray]:
    """Yield each grid of a file as a file of its own, without compression."""
    rest = memoryview(content)

    def take(count: int) -> memoryview:
        nonlocal rest
        if count > len(rest):
            raise CutShortError("it is cut short or damaged")
        taken, rest = rest[:count], rest[count:]
        return taken

    if not content.startswith(_SIGNATURES):
        raise OSError("it is not a .nvdb file")
    while rest:
        signature, version, count, codec = _SEGMENT.unpack(take(_SEGMENT.size))
        if signature not in _SIGNATURES or codec > _BLOSC:
            raise OSError("it is damaged")
        records = []
        for _ in range(count):
            records.append(np.frombuffer(take(_RECORD.itemsize), _RECORD).copy())
            take(int(records[-1]["name_size"][0]))
        for record in records:
            size = int(record["grid_size"][0])
            record["file_size"], record["name_size"] = size, 0
            start = _SEGMENT.pack(signature, version, 1, _NONE) + record.tobytes()
            grid = _unpacked(take, size, codec)
            grid[_PLACE_IN_BUFFER] = struct.pack("<II", 0, 1)
            grid[:0] = start
            yield grid


def _unpacked(take: Callable[[int], memoryview], size: int, codec: int) -> bytearray:
    grid = bytearray(take(size) if codec == _NONE else b"")
    while len(grid) < size:
        chunk = take(int.from_bytes(take(8), "little"))
        grid += zlib.decompress(chunk) if codec == _ZIP else _from_blosc(chunk)
    return grid


def _from_blosc(chunk: memoryview) -> bytes:
    try:
        import blosc
    except ImportError as error:
        advice = "pip install blosc, or save it with ZIP or no compression"
        raise OSError(f"it is compressed with Blosc, for which this Python lacks the decoder: {advice}") from error
    if not blosc.cbuffer_validate(chunk):
        raise OSError("it is damaged")
    return blosc.decompress(chunk)
