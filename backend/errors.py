"""The exceptions that users are meant to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """Where a refusal arose: words for a message, and the number of the step if it is one."""

    title: str
    step: int = 0


class VoxelsmithError(ValueError):
    """A job was refused. The message names the cause, and nothing was changed."""

    def __init__(self, reason: str = "", place: Place | None = None) -> None:
        super().__init__(f"{place.title}: {reason}" if place else reason)
        self.reason = reason
        self.place = place


class UsageError(VoxelsmithError):
    """The request is wrong, whatever the input holds."""


class EmptyError(VoxelsmithError):
    """Nothing is left of the solid."""


class TooLargeError(VoxelsmithError):
    """The job does not fit at this voxel size."""


class CutShortError(OSError):
    """A file stops before the end that its format gives."""

    def __init__(self, reason: str = "it is cut short") -> None:
        super().__init__(reason)


def unknown(kind: str, name: object, known: Iterable[str]) -> VoxelsmithError:
    """Make the error for a misspelt name, with the nearest known one."""
    from difflib import get_close_matches  # Late, to keep Blender's start quick.

    names = sorted(known)
    nearest = get_close_matches(str(name).lower(), names, n=1, cutoff=0)
    listing = f" Known: {', '.join(names)}" if len(names) <= 30 else ""
    hint = f"; did you mean {nearest[0]!r}?{listing}" if nearest else ""
    return VoxelsmithError(f"Unknown {kind} {name!r}{hint}")


def reason_of(error: Exception) -> str:
    """Return a library's message without the traceback that Blender's Python operators put before it."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Location:")]
    return getattr(error, "strerror", None) or (lines[-1].removeprefix("Error: ") if lines else type(error).__name__)


@contextmanager
def blaming(where: Place | str) -> Iterator[None]:
    """Put `where` before the message of any refusal inside."""
    try:
        yield
    except VoxelsmithError as error:
        raise type(error)(str(error), where if isinstance(where, Place) else Place(where)) from error
