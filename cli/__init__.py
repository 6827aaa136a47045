"""The `voxelsmith` command. It exits with 0 when done, 1 when an input failed and 2 on bad usage."""

from collections.abc import Sequence
from importlib import import_module

from ..backend.errors import UsageError, VoxelsmithError
from .arguments import parser
from .console import say

_COMMANDS = {"run": "batch", "check": "check", "info": "info", "presets": "recipes", "demo": "demo"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    try:
        options = parser().parse_args(arguments)
    except SystemExit as ending:  # Blender wants a status, not an exception.
        return int(ending.code or 0)
    try:
        # Blender and Warp take a second to import, which only some commands need.
        return import_module(f".{_COMMANDS[options.command]}", __name__).command(options)
    except (VoxelsmithError, OSError) as error:
        say(str(error), is_error=True)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
