"""`voxelsmith check`."""

import json
import os
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..backend.errors import VoxelsmithError
from ..backend.geometry.positions import longest_side
from ..backend.io.formats import VOLUME_SUFFIXES
from ..backend.io.mesh_files import tidy_stl
from ..backend.printing.check import check_mesh
from ..backend.printing.findings import Check
from ..backend.printing.stl import stl_corners
from ..backend.recipe.lengths import Scale
from ..scene.data.sources import read_objects
from ..scene.data.visibility import revealed
from .console import say, say_failure, say_warning, silenced
from .inputs import open_input, unit_warnings
from .kernel_cache import share_kernel_cache
from .records.tasks import find_inputs

_SLICERS_UNIT = 0.001  # In meters.


def command(options: Namespace) -> int:
    share_kernel_cache()
    status = 0
    for path in find_inputs(options.inputs, Path(os.devnull), set()):
        try:
            check = _check_file(path, options)
        except VoxelsmithError as error:
            row, words = {"printable": False, "reasons": [str(error)], "error": str(error)}, ""
            say_failure(str(path), str(error))
        else:
            row, words = check.as_dict(), f"{path}: {check.summary()}\n  {check.verdict()}"
            words += "" if check.has_usual_size else "\n  That is an unusual size for a print. Is the unit right?"
        if options.json:
            print(json.dumps({"input": str(path)} | row), flush=True)
        elif words:
            say(words)
        status |= not row["printable"]
    return status


def _check_file(path: Path, options: Namespace) -> Check:
    if path.suffix.lower() in VOLUME_SUFFIXES:
        raise VoxelsmithError("A volume has no faces to check. First make a mesh of it with `voxelsmith run`")
    vertices, faces, unit = _read(path, options)
    metres = unit or _SLICERS_UNIT
    least = options.min_thickness.resolve(Scale(metres, longest_side(vertices)))
    return check_mesh(vertices, faces, mm_per_unit=1000 * metres, min_thickness=least)


def _read(path: Path, options: Namespace) -> tuple[np.ndarray, np.ndarray, float | None]:
    """Return vertices, faces, and their unit in meters if it is known."""
    if path.suffix.lower() == ".stl" and not options.objects:
        with suppress(OSError, ValueError):  # Opening it below names the fault.
            if len(corners := stl_corners(tidy_stl(path.read_bytes())).reshape(-1, 3)):
                return corners, np.arange(len(corners), dtype=np.int32).reshape(-1, 3), options.unit
    with silenced():
        opened = open_input(path, options.objects, options.unit)
        with revealed(objects := opened.sources()):
            mesh = read_objects(objects, opened.frame)
    for warning in unit_warnings(opened, options.unit):
        say_warning(str(path), warning)
    return mesh.vertices, mesh.faces, opened.convention.metres
