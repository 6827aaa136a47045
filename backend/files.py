"""Write files whole or not at all, name them, and tell when they change."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from .errors import VoxelsmithError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a place to write to, whose file replaces `path` only if the block succeeds."""
    prefix = f".voxelsmith-{hashlib.sha256(bytes(Path(path.name))).hexdigest()[:12]}-"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=prefix, dir=path.parent, ignore_cleanup_errors=True) as folder:
            draft = Path(folder, path.stem + path.suffix.lower())
            yield draft
            draft.replace(path)
        for stale in path.parent.glob(f"{prefix}*"):  # Left by a process that was killed while it wrote this file.
            shutil.rmtree(stale, ignore_errors=True)
    except OSError as error:
        raise VoxelsmithError(f"Cannot write {path}: {error.strerror or error}") from error


def numbered(path: Path, frame: int) -> Path:
    return path.with_stem(f"{path.stem}_{frame:04}")


def fingerprint(path: Path) -> str | None:
    """Give text that changes with a file's content, or None if it cannot be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return None
