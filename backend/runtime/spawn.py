"""Start one of our modules in another Python, or in another Blender."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

# For a process that tidies up and leaves when its input ends: no window, and no Ctrl+C meant for its parent.
APART: dict[str, Any] = {"creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0), "process_group": 0}
# Installed, the package has a name that only Blender can import, so it is loaded by its folder.
# Imports leave next to no garbage, and looking for it would go over all their objects again and again.
_START = """
import gc, importlib.util, sys
gc.disable()
sys.path[:], package, file, module, arguments = {}
sys.modules[package] = importlib.util.module_from_spec(importlib.util.spec_from_file_location(package, file))
sys.modules.setdefault(package.partition(".")[0], sys.modules[package])
serve = importlib.import_module(package + "." + module).serve
gc.freeze()
gc.enable()
serve(*arguments)
"""


def start_code(module: str, *arguments: str | None, package: str = "voxelsmith") -> str:
    """Return a program that calls `serve` in a module, with this process's import path."""
    file = str(Path(__file__).parents[2] / "__init__.py")
    # Once imported, the `bpy` module puts its own scripts first, where they would hide it from a new Python.
    paths = sorted(map(str, sys.path), key=lambda each: Path(each, "bpy", "ops.py").exists())
    return _START.format(ascii((paths, package, file, module, arguments)))


def python_command(code: str, options: Sequence[str] = ()) -> list[str]:
    """Return the command that runs `code` in a Python that reads the environment and names files as this one does."""
    inherited = ["-E"] * sys.flags.ignore_environment + ["-Xutf8"] * sys.flags.utf8_mode
    return [sys.executable, *options, *inherited, "-P", "-c", code]


def private_input() -> BinaryIO:
    """Return standard input as a file of its own, and leave an empty one in its place.

    On Windows, a DLL that inspects standard input as it loads hangs for as long as another thread waits to read it.
    """
    private = os.fdopen(os.dup(0), "rb")
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return private
