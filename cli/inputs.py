"""Open the file that a command is given."""

import math
from pathlib import Path

import bpy

from ..scene import register
from ..scene.jobs.documents import Opened, open_document


def open_input(path: Path, names: list[str], unit: float | None, only_stacks: bool = False) -> Opened:
    """Open a file as `open_document` does. The command may run without the add-on, whose properties a .blend needs."""
    if path.suffix.lower() == ".blend" and not hasattr(bpy.types.Object, "voxelsmith"):
        register()
    return open_document(path, names, unit, only_stacks)


def unit_warnings(opened: Opened, unit: float | None) -> tuple[str, ...]:
    """Return a warning if the file states another `unit` than the one that was given."""
    if unit and not math.isclose(own := opened.convention.metres or 1, unit, rel_tol=1e-6):
        return (f"The file says that its unit is {own:g}m, so --unit does not apply to it",)
    return ()
