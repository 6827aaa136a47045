"""Print words and progress."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_BAR = 30  # In characters.


def say(text: str, is_error: bool = False) -> None:
    """Print text with names in it, which may hold control characters, or letters that the stream cannot encode."""
    draw_bar(0, 0)
    stream = sys.stderr if is_error else sys.stdout
    encoding = stream.encoding or "utf-8"
    shown = "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)
    shown = shown.encode(encoding, "backslashreplace").decode(encoding)
    print(f"voxelsmith: {shown}" if is_error else shown, file=stream, flush=True)


def say_failure(source: str, reason: str) -> None:
    say(reason if source in reason else f"{source}: {reason}", is_error=True)


def say_warning(source: str, warning: str) -> None:
    say(f"warning: {source}: {warning}", is_error=True)


def draw_bar(done: int, total: int) -> None:
    """Show progress on a terminal, or with a `total` of zero clear it."""
    if sys.stderr.isatty():
        bar = f"[{'#' * (_BAR * done // total):{_BAR}}] {done}/{total}" if total else ""
        print(f"\r{bar:{_BAR + 20}}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def silenced() -> Iterator[None]:
    """Discard the standard output, on which Blender reports every import."""
    sys.stdout.flush()
    kept = os.dup(1)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        for each in (kept, nowhere):
            os.close(each)
