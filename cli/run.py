"""`voxelsmith run`."""

import json
import os
import sys
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..backend.devices import choose_device
from ..backend.errors import UsageError, VoxelsmithError, unknown
from ..backend.files import VOLUME_SUFFIXES
from ..backend.inputs import Job, Resources
from ..backend.job import run_job
from ..backend.lengths import Length
from ..backend.recipe import Recipe, VolumeOutput
from ..backend.report import Report
from ..backend.settings import blaming
from ..scene.files import EXPORTERS, clear_scene, import_file, read_geometry, write_file
from ..scene.jobs import make_job, without_named

_EXPORT_BYTES = {".obj": 150, ".stl": 200, ".ply": 350, ".glb": 900}  # For each face, in Blender and its exporter.
_FINEST_OBJ_VOXEL = 2e-5


def run_file(options: Namespace) -> None:
    """Run a recipe on one file."""
    start = time.perf_counter()
    try:
        recipe = Recipe.load(options.recipe)
        if options.voxel_size is not None:
            with blaming("--voxel-size"):
                recipe = replace(recipe, voxel_size=Length.parse(options.voxel_size))
        output = _output_path(options, recipe)
        choose_device(options.device)
    except (VoxelsmithError, OSError) as error:
        raise UsageError(str(error)) from error
    volume_path = output if output.suffix.lower() in VOLUME_SUFFIXES else None
    clear_scene()
    job = _read_job(options.input, recipe)
    with blaming(str(options.input)):
        mesh, report = run_job(
            replace(
                job,
                volume_path=volume_path,
                export_bytes=_EXPORT_BYTES.get(output.suffix.lower(), 0),
                resources=Resources(options.device),
            )
        )
    if output.suffix.lower() == ".obj" and report.voxel_size < _FINEST_OBJ_VOXEL:
        raise VoxelsmithError(f"An .obj file has six decimals, too few for voxels of {report.voxel_size:.2g}; use .ply")
    if not volume_path:
        report = replace(report, faces=write_file(mesh, output))
    report = replace(report, seconds=time.perf_counter() - start)
    if options.json:
        print(json.dumps({"output": str(output), **report.as_dict()}))
    else:
        print_report(output, report)


def _read_job(path: Path, recipe: Recipe) -> Job:
    if path.suffix.lower() in VOLUME_SUFFIXES:
        source = read_geometry(path)
        return replace(make_job([], recipe, np.eye(4)), source=source)
    objects, frame = import_file(path)
    return make_job(without_named(objects, recipe), recipe, frame, is_file=True)


def print_report(output: Path, report: Report) -> None:
    """Say what was written, and how it came about."""
    print(f"Wrote {output}", *report.lines(), sep="\n  ")
    for warning in report.warnings:
        print(f"voxelsmith: warning: {warning}", file=sys.stderr)


def _output_path(options: Namespace, recipe: Recipe) -> Path:
    output, wants_volume = Path(options.output), isinstance(recipe.output, VolumeOutput)
    asked = options.format and "." + options.format.lower().lstrip(".")
    if output.is_dir() or not output.suffix or options.output.endswith(("/", os.sep)):
        output /= options.input.stem + (asked or (".vdb" if wants_volume else ".ply"))
    suffix = output.suffix.lower()
    if suffix not in EXPORTERS and suffix not in VOLUME_SUFFIXES:
        raise unknown("output format", suffix, [*EXPORTERS, *VOLUME_SUFFIXES])
    if asked and asked != suffix:
        raise VoxelsmithError(f"--format {options.format} contradicts the output {output}")
    if wants_volume and suffix not in VOLUME_SUFFIXES:
        raise VoxelsmithError(f"The recipe makes a volume, which needs a .vdb or .nvdb file and not {output}")
    if output.exists() and options.input.exists() and output.samefile(options.input):
        raise VoxelsmithError(f"The output {output} would overwrite the input")
    return output
