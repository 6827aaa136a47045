"""Check the lengths and offsets in a .vdb file, by which OpenVDB allocates without asking whether they can be true.

The layout is that of OpenVDB's io/Archive.cc and io/GridDescriptor.cc.
"""

import struct
from pathlib import Path
from typing import BinaryIO

from .errors import CutShortError

_MAGIC = b" BDV\0\0\0\0"
_OLDEST = 222  # The format of OpenVDB 1.0. Earlier headers differ, and are left to OpenVDB.
_DAMAGED = "it is damaged"


class _Reader:
    """Reads no farther than `end`."""

    def __init__(self, file: BinaryIO, end: int, fault: OSError) -> None:
        self.file, self.end, self.fault = file, end, fault

    def skip(self, count: int) -> None:
        if count < 0 or self.file.tell() + count > self.end:
            raise self.fault
        self.file.seek(count, 1)

    def read(self, count: int) -> bytes:
        if self.file.tell() + count > self.end:
            raise self.fault
        return self.file.read(count)

    def number(self, code: str = "<I") -> int:
        return struct.unpack(code, self.read(struct.calcsize(code)))[0]

    def text(self) -> bytes:
        return self.read(self.number())

    def skip_metadata(self) -> None:
        for _ in range(3 * self.number()):  # The name, type and value of each item.
            self.skip(self.number())


def require_whole_vdb(path: Path) -> None:
    size = path.stat().st_size
    with path.open("rb") as file:
        reader = _Reader(file, size, CutShortError("it is cut short or damaged"))
        if reader.read(8) != _MAGIC:
            raise OSError("it is not a .vdb file")
        if reader.number() < _OLDEST:
            return
        has_offsets = reader.number("<8x?36x")
        reader.skip_metadata()
        for _ in range(reader.number()):
            for _ in range(3):  # The grid's name, its type, and the grid whose tree it shares.
                reader.text()
            start, _leaves, end = struct.unpack("<3q", reader.read(24))
            if has_offsets and not file.tell() == start < end <= size:
                raise reader.fault
            grid = _Reader(file, end if has_offsets else size, OSError(_DAMAGED))
            grid.skip(4)
            grid.skip_metadata()
            grid.text()  # The type of its transform.
            if not has_offsets:  # It was streamed, so only reading this grid would find the next.
                return
            file.seek(end)
