"""Prove files whole. Readers would give part of a model without a word, and writers leave one."""

from collections.abc import Callable
from pathlib import Path

from ..errors import CutShortError
from .ply import require_whole_ply

STL_HEADER = 84
STL_TRIANGLE = 50
_ZSTD_SEEK_TABLE = b"\xb1\xea\x92\x8f"  # Its signature, with which a compressed .blend file ends.
_USD_SECTION = 32


def require_written(path: Path) -> None:
    """Raise `CutShortError` unless a file that a library has just written reaches the end that its format gives."""
    suffix = path.suffix.lower()
    if suffix == ".ply":
        require_whole_ply(path.read_bytes())
    elif suffix in _ENDINGS and not _ENDINGS[suffix](path):
        raise CutShortError


def _bytes_at(path: Path, start: int, count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(count)


def _number_at(path: Path, start: int, size: int) -> int:
    return int.from_bytes(_bytes_at(path, start, size), "little")


def _tail(path: Path, count: int = 32) -> bytes:
    return _bytes_at(path, max(path.stat().st_size - count, 0), count)


def _is_whole_usd(path: Path) -> bool:
    if _bytes_at(path, 0, 8) != b"PXR-USDC":
        return _tail(path).rstrip().endswith(b"\n}")
    contents = _number_at(path, 16, 8)  # The table of contents comes last.
    return path.stat().st_size >= contents + 8 + _USD_SECTION * max(_number_at(path, contents, 8), 1) and contents > 0


# The other formats are written by Python, which raises an error of its own.
_ENDINGS: dict[str, Callable[[Path], bool]] = {
    ".stl": lambda path: path.stat().st_size == STL_HEADER + STL_TRIANGLE * _number_at(path, 80, 4),
    ".blend": lambda path: b"ENDB" in _tail(path) or _tail(path).endswith(_ZSTD_SEEK_TABLE),
    ".png": lambda path: b"IEND" in _tail(path, 1 << 16),
    ".usdz": lambda path: _tail(path, 22).startswith(b"PK\5\6"),
    **dict.fromkeys((".obj", ".mtl"), lambda path: _tail(path).endswith(b"\n")),
    **dict.fromkeys((".usd", ".usda", ".usdc"), _is_whole_usd),
}
