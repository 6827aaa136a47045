"""The layout of a PLY file, as far as it takes to tell that the rows are those that the header counts."""

import re
from dataclasses import dataclass

from ..errors import CutShortError

_SIZES = {"char": 1, "int8": 1, "short": 2, "int16": 2, "double": 8, "float64": 8}  # Others take four bytes.
_USUAL_LENGTHS = range(1, 256)  # Of lists. A pattern matches these in bulk; rows with others are taken one by one.
_PADDING = b"\0\x1a \t\r\n"
_MISCOUNTED = "it holds more than its header counts, so it is damaged"


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    properties: list[list[int]]  # The size of each, or for a list that of its length and that of its items.


@dataclass(frozen=True)
class Header:
    lines: list[list[str]]  # The words of each.
    size: int
    form: str
    elements: list[Element]  # Those that have rows.


def read_header(content: bytes) -> Header:
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\r|\n)", content[: 1 << 20])
    if not end:
        raise CutShortError("it is cut short, or is not a PLY file")
    # Binary rows may begin with a line feed, so a carriage return takes one only if the first line's does.
    size = end.end() - (end[1] == b"\r\n" and not re.match(rb".*?\r\n", content[: end.start()]))
    lines = [line.decode(errors="replace").split() for line in content[:size].splitlines()]
    lines = [words for words in lines if words]
    elements: list[Element] = []
    try:
        for words in lines:
            if words[0] == "element":
                elements.append(Element(words[1], int(words[2]), []))
            elif words[0] == "property":
                sizes = [_SIZES.get(kind.lstrip("u"), 4) for kind in words[1:-1] if kind != "list"]
                elements[-1].properties.append(sizes)
        form = next(words[1] for words in lines if words[0] == "format")
    except (ValueError, IndexError, StopIteration) as error:
        raise OSError("its header is not that of a PLY file") from error
    if any(each.count < 0 or not all(each.properties) for each in elements):
        raise OSError("its header is not that of a PLY file")
    return Header(lines, size, form, [each for each in elements if each.count and each.properties])


def require_whole_ply(content: bytes) -> None:
    header = read_header(content)
    if header.form == "ascii":
        _require_text_rows(content[header.size :].rstrip(_PADDING), header.elements)
        return
    end = header.size
    for element in header.elements:
        end = _skip_rows(content, end, element, header.form == "binary_big_endian")
        if end > len(content):
            raise CutShortError
    if content[end:].strip(_PADDING):
        raise OSError(_MISCOUNTED)


def _require_text_rows(rows: bytes, elements: list[Element]) -> None:
    missing = sum(each.count for each in elements) - (rows.count(b"\n") + 1 if rows else 0)
    if missing < 0:
        raise OSError(_MISCOUNTED)
    last = rows[rows.rfind(b"\n") + 1 :].split()
    properties = elements[-1].properties if elements else []
    listed = int(last[0]) if last and len(properties[0]) == 2 and last[0].isdigit() else 0
    if missing or b"\0" in rows or len(last) < len(properties) + listed:
        raise CutShortError


def _skip_rows(content: bytes, start: int, element: Element, is_big_endian: bool) -> int:
    """Return the end of an element's rows."""

    def length_at(place: int, size: int) -> int:
        return int.from_bytes(content[place : place + size], "big" if is_big_endian else "little")

    def skip_row(place: int) -> tuple[int, list[int]]:
        """Return the end of a row, and the places of the bytes that hold the lengths of its lists."""
        row = place
        lengths: list[int] = []
        for size, *item in element.properties:
            lengths += range(place, place + size) if item else ()
            place += size + (length_at(place, size) * item[0] if item else 0)
        if element.name == "face" and lengths and not any(content[row:place]):  # It would have no corners.
            raise CutShortError("it is cut short, and ends in zeros" if place <= len(content) else "it is cut short")
        return place, lengths

    first_end, lengths = skip_row(start)
    stride = first_end - start
    end = start + element.count * stride
    columns = (content[place:end:stride] for place in lengths)
    if all(column.count(column[:1]) >= len(column) for column in columns):  # Nearly always, all rows are equally long.
        return end
    if element.count > len(content):
        raise CutShortError
    row = b"".join(_pattern(sizes, is_big_endian) for sizes in element.properties)
    if found := re.compile(b"(?s:%b){%d}+" % (row, element.count)).match(content, start):
        return found.end()
    for _ in range(element.count):
        if (start := skip_row(start)[0]) > len(content):
            break
    return start


def _pattern(sizes: list[int], is_big_endian: bool) -> bytes:
    """Match one property of a row."""
    if len(sizes) == 1:
        return b".{%d}" % sizes[0]
    lengths = {count: count.to_bytes(sizes[0], "big" if is_big_endian else "little") for count in _USUAL_LENGTHS}
    return b"(?:%b)" % b"|".join(re.escape(each) + b".{%d}" % (count * sizes[1]) for count, each in lengths.items())
