"""Write files whole or not at all, name them, and tell when they change."""

import errno
import hashlib
import locale
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..errors import CutShortError, VoxelsmithError, reason_of
from .truncation import require_written

_Result = TypeVar("_Result")
Guard = Callable[[dict[Path, Path]], None]  # Given each file that is about to be put in place, with its draft.
_guard: ContextVar[Guard | None] = ContextVar("guard", default=None)
_PAUSES = [0.01 * 2**step for step in range(9)]  # Five seconds in all.
_NO_ROOM = {
    errno.ENOSPC: "there is no space left on the disk",
    errno.EDQUOT: "there is no space left in the disk quota",
    errno.EFBIG: "the disk has no space for a file this large",
}


@contextmanager
def replacing(path: Path, *side_files: str, is_beside: bool = False) -> Iterator[Path]:
    """Yield a draft to write, which replaces `path` only if the block succeeds and the draft proves whole.

    Any of the `side_files` that the block writes beside the draft go along. The draft has the name of `path` and a
    folder of its own, or with `is_beside` another name in the same folder, for a file that holds relative paths.
    """
    prefix = f".voxelsmith-{hashlib.sha256(bytes(Path(path.name))).hexdigest()[:12]}-"
    folder = path.with_name(prefix + os.urandom(4).hex())
    draft = folder.with_suffix(path.suffix.lower()) if is_beside else folder / (path.stem + path.suffix.lower())
    try:
        # On Windows a file keeps the rights of the folder it was made in, and those of `tempfile` are private.
        draft.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        drafts = {path.with_name(name): folder / name for name in side_files if (folder / name).exists()}
        drafts[path] = draft
        for target, each in drafts.items():
            _prove(each, is_synced=target.exists())
        if guard := _guard.get():
            guard(drafts)
        for target, each in drafts.items():
            patiently(partial(each.replace, target))
    except OSError as error:
        raise VoxelsmithError(f"Cannot write {path}: {_cause(error, draft)}") from error
    else:
        for stale in path.parent.glob(f"{prefix}*"):  # Left by a process that was killed while it wrote this file.
            _discard(stale)
    finally:
        _discard(draft if is_beside else folder)


@contextmanager
def guarded(guard: Guard) -> Iterator[None]:
    """Let `guard` see, and refuse, all that `replacing` puts in place inside."""
    token = _guard.set(guard)
    try:
        yield
    finally:
        _guard.reset(token)


def patiently(action: Callable[[], _Result]) -> _Result:
    """Try again while a file is held, as virus scanners, viewers and even a rename briefly do on Windows."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()


def use_utf8_paths() -> None:
    """Make the C library on Windows read paths as UTF-8, which is how OpenVDB hands them on."""
    if sys.platform == "win32":
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")


def _prove(draft: Path, is_synced: bool) -> None:
    """Blender's exporters ignore a write that fails, so only the file can tell."""
    if not draft.exists():
        raise CutShortError
    require_written(draft)
    if is_synced:  # Or a power cut could take the earlier file and leave nothing of this one.
        with patiently(partial(draft.open, "r+b")) as file:
            os.fsync(file.fileno())


def _cause(error: OSError, draft: Path) -> str:
    """Libraries pass the system's error on only as words, if at all, so a write of our own asks again."""
    refusal = _refusal_of_more(draft)
    said = f"{error} {refusal}"
    for number, cause in _NO_ROOM.items():
        if error.errno == number or os.strerror(number) in said:
            return cause
    if isinstance(error, CutShortError) and refusal:
        error = refusal
    elif isinstance(error, CutShortError):
        return "it came out cut short, as happens when there is no space left on the disk"
    if isinstance(error, PermissionError):
        return "it is write-protected, or open in another program"
    return reason_of(error)


def _refusal_of_more(draft: Path) -> OSError | None:
    try:
        with draft.open("ab") as file:
            file.write(bytes(1 << 16))
    except OSError as error:
        return error
    return None


def _discard(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError):
        draft.unlink()


def numbered(path: Path, frame: int) -> Path:
    return path.with_stem(f"{path.stem}_{frame:04}")


def fingerprint(path: Path) -> str | None:
    """Return text that changes with a file's content, or None if it cannot be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return None
