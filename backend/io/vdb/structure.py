"""Check the lengths and offsets in a .vdb file, by which OpenVDB allocates without asking whether they can be true.

The layout is that of OpenVDB's io/Archive.cc, io/GridDescriptor.cc, math/Maps.h and tree/RootNode.h.
"""

import struct
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from ...errors import CutShortError

MAGIC = b" BDV\0\0\0\0"
_OLDEST = 222  # The format of OpenVDB 1.0. Earlier headers differ, and are left to OpenVDB.
_NO_COLUMN = 2**32 - 1
_LEAF_MASK = 64  # Bytes that every leaf takes.
_ROOT_TILE, _ROOT_CHILD = 17, 8204  # The latter at least: its origin and two masks.
_TRANSFORM_SIZES = {
    b"TranslationMap": 24,
    **dict.fromkeys((b"ScaleMap", b"UniformScaleMap"), 120),
    **dict.fromkeys((b"AffineMap", b"UnitaryMap"), 128),
    **dict.fromkeys((b"ScaleTranslateMap", b"UniformScaleTranslateMap"), 144),
}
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
        for _ in range(self.number()):
            name, kind, value = self.text(), self.text(), self.text()
            if not name or (kind == b"__delayedload" and value and not self._is_leaf_table(value)):
                raise OSError(_DAMAGED)

    def _is_leaf_table(self, value: bytes) -> bool:
        """This item has lengths of its own: the number of leaves, then a column of bytes and one of sizes."""
        table = _Reader(BytesIO(value), len(value), OSError(_DAMAGED))
        leaves = table.number()
        for width in (1, 8):
            if (packed := table.number()) != _NO_COLUMN:
                table.skip(packed or leaves * width)
        return leaves * _LEAF_MASK <= self.end


def require_whole_vdb(path: Path) -> None:
    size = path.stat().st_size
    with path.open("rb") as file:
        reader = _Reader(file, size, CutShortError("it is cut short or damaged"))
        if reader.read(8) != MAGIC:
            raise OSError("it is not a .vdb file")
        if reader.number() < _OLDEST:
            return
        has_offsets = reader.number("<8x?36x")
        reader.skip_metadata()
        for _ in range(reader.number()):
            _name, kind, shares_tree_of = reader.text(), reader.text(), reader.text()
            start, _leaves, end = struct.unpack("<3q", reader.read(24))
            if has_offsets and not file.tell() == start < end <= size:
                raise reader.fault
            grid = _Reader(file, end if has_offsets else size, OSError(_DAMAGED))
            grid.skip(4)
            grid.skip_metadata()
            transform = grid.text()
            if kind.startswith(b"Tree_float_5_4_3") and transform in _TRANSFORM_SIZES and not shares_tree_of:
                grid.skip(_TRANSFORM_SIZES[transform] + 8)  # And the number of buffers, and the background.
                grid.skip(grid.number() * _ROOT_TILE + grid.number() * _ROOT_CHILD)
            if not has_offsets:  # It was streamed, so only reading this grid would find the next.
                return
            file.seek(end)
