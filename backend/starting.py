"""Start one of our modules in another Python, or in another Blender."""

import sys
from pathlib import Path

# Installed, the package has a name that only Blender can import, so it is loaded by its folder.
_START = """
import importlib.util, sys
sys.path[:], package, module, arguments = {}
spec = importlib.util.spec_from_file_location("voxelsmith", package)
sys.modules["voxelsmith"] = importlib.util.module_from_spec(spec)
importlib.import_module("voxelsmith." + module).serve(*arguments)
"""


def start_code(module: str, *arguments: str | None) -> str:
    """Give a program that calls `serve` in a module, with this process's import path."""
    package = str(Path(__file__).parents[1] / "__init__.py")
    # Once imported, the `bpy` module puts its own scripts first, where they would hide it from a new Python.
    paths = sorted(map(str, sys.path), key=lambda each: Path(each, "bpy", "ops.py").exists())
    return _START.format(ascii((paths, package, module, arguments)))
