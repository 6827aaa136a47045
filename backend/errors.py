"""The exceptions that users are meant to read."""

from collections.abc import Iterable


class VoxelsmithError(ValueError):
    """A job was refused. The message names the cause, and nothing was changed."""


class UsageError(VoxelsmithError):
    """The request is wrong, whatever the input holds."""


class EmptyError(VoxelsmithError):
    """Nothing is left of the solid."""


def unknown(kind: str, name: object, known: Iterable[str]) -> VoxelsmithError:
    """Make the error for a misspelt name, with the nearest known one."""
    from difflib import get_close_matches  # Late, to keep Blender's start quick.

    names = sorted(known)
    nearest = get_close_matches(str(name).lower(), names, n=1, cutoff=0)
    listing = f" Known: {', '.join(names)}" if len(names) <= 30 else ""
    hint = f"; did you mean {nearest[0]!r}?{listing}" if nearest else ""
    return VoxelsmithError(f"Unknown {kind} {name!r}{hint}")
