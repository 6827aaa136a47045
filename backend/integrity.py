"""Notice files that were cut short, where their readers would give part of a model without a word."""

import re
import struct
from codecs import BOM_UTF8
from pathlib import Path
from typing import BinaryIO

import numpy as np

_CUT_SHORT = "it is cut short"
_PLY_SIZES = {"char": 1, "int8": 1, "short": 2, "int16": 2, "double": 8, "float64": 8}  # Others take four bytes.


def whole_stl(given: bytes) -> bytes:
    """Give an STL file in the form that Blender's importer takes."""
    if (binary_size := 84 + 50 * int.from_bytes(given[80:84], "little")) <= len(given):
        return given[:binary_size]
    text = given.removeprefix(BOM_UTF8).lower().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not re.search(rb"end ?solid", text[max(map(text.rfind, (b"endfacet", b"\nsolid", b"vertex"))) :]):
        raise OSError(f"{_CUT_SHORT}, or is not an STL file")
    return text


def require_whole_ply(content: bytes) -> None:
    header, found, _ = content[: 1 << 16].partition(b"end_header")
    lines = [line.split() for line in header.decode("latin-1").splitlines()]
    start = content.find(b"\n", len(header)) + 1
    try:
        elements: list[tuple[int, list[list[int]]]] = []
        for words in filter(None, lines):
            if words[0] == "element":
                elements.append((int(words[2]), []))
            elif words[0] == "property":
                elements[-1][1].append([_PLY_SIZES.get(kind.lstrip("u"), 4) for kind in words[1:-1] if kind != "list"])
        elements = [each for each in elements if each[0]]
        form = next(words[1] for words in lines if words[:1] == ["format"])
        if form == "ascii":
            rows = content[start:].rstrip()
            last = rows[rows.rfind(b"\n") + 1 :].split()
            first_is_list = len(elements[-1][1][0]) == 2
            is_whole = rows.count(b"\n") + 1 >= sum(count for count, _ in elements)
            is_whole = is_whole and len(last) >= len(elements[-1][1]) + (int(last[0]) if first_is_list else 0)
        else:
            for count, sizes in elements:
                start = _skip_rows(content, start, count, sizes, form == "binary_big_endian")
            is_whole = start <= len(content)
    except (ValueError, IndexError, StopIteration):
        is_whole = False
    if not (found and is_whole):
        raise OSError(f"{_CUT_SHORT}, has no points, or is not a PLY file")


def _skip_rows(content: bytes, start: int, count: int, properties: list[list[int]], is_big_endian: bool) -> int:
    """Give the end of an element. A property has one size, or for a list that of its length and of its items."""

    def skip_row(place: int) -> tuple[int, list[int]]:
        lengths = []
        for size, *item in properties:
            length = int.from_bytes(content[place : place + size], "big" if is_big_endian else "little") if item else 0
            lengths += [place + byte for byte in range(size)] if item else []
            place += size + length * sum(item)
        return place, lengths

    end, lengths = skip_row(start)
    columns = [np.frombuffer(content, np.uint8)[place :: end - start][:count] for place in lengths]
    if all((column == column[:1]).all() for column in columns):  # Nearly always, every row is as long as the first.
        return start + count * (end - start)
    for _ in range(min(count, len(content))):
        start = skip_row(start)[0]
    return start


def require_whole_vdb(path: Path) -> None:
    """Follow the offsets by which each grid of a .vdb file says where it ends."""

    def number(file: BinaryIO, code: str = "<I") -> int:
        return struct.unpack(code, file.read(struct.calcsize(code)))[0]

    with path.open("rb") as file:
        header = file.read(57)
        if header[:4] != b" BDV" or not any(header[20:21]):
            return
        try:
            for _ in range(3 * number(file)):  # The name, type and value of each item of metadata.
                file.seek(number(file), 1)
            for _ in range(number(file)):
                for _ in range(3):
                    file.seek(number(file), 1)
                file.seek(number(file, "<16xq"))
        except struct.error as error:
            raise OSError(_CUT_SHORT) from error
        if file.tell() > path.stat().st_size:
            raise OSError(_CUT_SHORT)
