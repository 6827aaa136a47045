"""Write files whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .errors import VoxelsmithError

VOLUME_SUFFIXES = (".vdb", ".nvdb")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a place to write to, whose file replaces `path` only if the block succeeds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".voxelsmith-", dir=path.parent) as folder:
            draft = Path(folder, path.stem + path.suffix.lower())
            yield draft
            draft.replace(path)
    except OSError as error:
        raise VoxelsmithError(f"Cannot write {path}: {error.strerror or error}") from error
