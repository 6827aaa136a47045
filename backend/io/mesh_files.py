"""Put STL, PLY and OBJ files, as people and programs save them, in the one form that Blender's importers read right.

Each function takes a file's content and gives it back, mended if need be, or raises an `OSError` that names the fault.
"""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE

import numpy as np

from ..errors import CutShortError
from .ply import read_header, require_whole_ply
from .truncation import STL_HEADER, STL_TRIANGLE

_STL_ROW = np.dtype([("normal", "<3f4"), ("corners", "<9f4"), ("attribute", "<u2")])
_LARGEST_COORDINATE = 1e12  # Beyond this, the bytes were never a triangle.
_WINDOWS_NAN = re.compile(rb"-?1\.#(?:IND|QNAN)\d*")  # As older programs print a normal that they could not find.
_FILLER = b"\0\x1a\xff\t\n\r" + bytes(range(32, 127))


def tidy_stl(given: bytes) -> bytes:
    if len(given) >= STL_HEADER + STL_TRIANGLE * (count := int.from_bytes(given[80:84], "little")):
        return _binary_stl(given, count)
    if b"\0" in given[:STL_HEADER] and not given.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise CutShortError
    text = re.sub(rb"solid[^\n]*", b"solid", plain_text(given).lower())  # A name may hold any keyword.
    if not re.search(rb"end ?solid", text[max(map(text.rfind, (b"endfacet", b"\nsolid", b"vertex"))) :]):
        raise CutShortError("it is cut short, or is not an STL file")
    _require_numbers(text, rb"vertex")
    return text


def _binary_stl(given: bytes, count: int) -> bytes:
    """Take the triangles past a count that is too low, as a program that streams them leaves it."""
    end = STL_HEADER + STL_TRIANGLE * count
    if len(given) - end >= STL_TRIANGLE and given[end:].translate(None, _FILLER):
        more = np.frombuffer(given, _STL_ROW, (len(given) - end) // STL_TRIANGLE, end)
        if (len(given) - end) % STL_TRIANGLE or not np.abs(more["corners"]).max() < _LARGEST_COORDINATE:
            raise OSError("it holds more than its header counts, so it is damaged")
        count, end = count + len(more), len(given)
    if count and not any(given[end - STL_TRIANGLE + 12 : end]):  # A copy that stopped after its space was set aside.
        raise CutShortError("it is cut short, and ends in zeros")
    header = given[:80] + count.to_bytes(4, "little")
    return given[:end] if given.startswith(header) else header + given[STL_HEADER:end]


def tidy_ply(given: bytes) -> bytes:
    content = _without_mark(given)
    header = read_header(content)
    if not header.elements:
        raise OSError("it has no points")
    lines = (words for words in header.lines if words[0] not in ("comment", "obj_info"))
    plain = "".join(" ".join(words) + "\n" for words in lines).encode()
    if header.form == "ascii":
        rows = re.sub(rb"\n\s*\n", b"\n", plain_text(content[header.size :]).replace(b"\t", b" ")).strip() + b"\n"
        rows = _WINDOWS_NAN.sub(b"nan", rows) if b"#" in rows else rows
        _require_numbers(b"\n" * content.count(b"\n", 0, header.size) + rows, b"")
        content = plain + rows
    elif re.sub(rb"\ncomment .*", b"", content[: header.size]) != plain:  # Or it needs no copy.
        content = plain + content[header.size :]
    require_whole_ply(content)
    return content


def tidy_obj(given: bytes) -> bytes:
    text = plain_text(given)
    if b"\0" in text[:-1]:  # One at the end is a C string's.
        raise OSError("it has zeros in place of text, so it is damaged or is not an OBJ file")
    _require_numbers(text, rb"[vf][ \t\xc2]")
    last = text[text.rfind(b"\n") + 1 :].split()
    if last[:1] in ([b"v"], [b"f"]) and len(last) < 4 and not text[: text.rfind(b"\n")].endswith(b"\\"):
        raise CutShortError
    return text


def _without_mark(given: bytes) -> bytes:
    if given.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise OSError("it was saved as UTF-16; save it as UTF-8")
    return given.removeprefix(BOM_UTF8)


def plain_text(given: bytes) -> bytes:
    """Blender takes a carriage return before a line feed, but not in place of one."""
    text = _without_mark(given)
    return re.sub(rb"\r(?!\n)", b"\n", text) if b"\r" in text else text


def _require_numbers(text: bytes, start: bytes) -> None:
    """Check the lines that begin with `start`. Blender reads a number up to any fault, and zeros after that."""
    numbers = re.compile(rb"[ \t]*%b[^#]*?(?:[,;\x80-\xff]|\.#[A-Za-z]{3})" % start)
    # Searching for each sign alone is many times faster than matching every line.
    for sign in (b",", b";", b"#[A-Za-z]", *(() if text.isascii() else (rb"[\x80-\xff]",))):
        for found in re.finditer(sign + b".*", text):
            if numbers.match(line := text[text.rfind(b"\n", 0, found.start()) + 1 : found.end()]):
                number = text.count(b"\n", 0, found.start()) + 1
                shown = ascii(line.strip()[:60].decode(errors="replace"))
                fault = "commas in its numbers" if b"," in line else "more than plain numbers"
                raise OSError(f"line {number} has {fault}: {shown}. Write them with decimal points and plain spaces")
