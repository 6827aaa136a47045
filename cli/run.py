"""`voxelsmith run`."""

import json
import os
import sys
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ..backend.devices import choose_device
from ..backend.errors import VoxelsmithError, unknown
from ..backend.job import Job, run_job
from ..backend.lengths import Length
from ..backend.recipe import Recipe, VolumeOutput
from ..backend.report import Report
from ..backend.settings import blaming
from ..scene.files import EXPORTERS, clear_scene, read_file, write_file

_VOLUME_FORMATS = (".vdb", ".nvdb")


class UsageError(VoxelsmithError):
    """The command is wrong, whatever the input holds."""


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
    except VoxelsmithError as error:
        raise UsageError(str(error)) from error
    volume_path = output if output.suffix.lower() in _VOLUME_FORMATS else None
    clear_scene()
    vertices, faces = read_file(options.input)
    with blaming(str(options.input)):
        quads, report = run_job(Job(vertices, faces, recipe, volume_path=volume_path, device=options.device))
    if not volume_path:
        write_file(quads, output)
    report = replace(report, seconds=time.perf_counter() - start)
    if options.json:
        print(json.dumps({"output": str(output), **report.as_dict()}))
    else:
        print_report(output, report)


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
    if suffix not in EXPORTERS and suffix not in _VOLUME_FORMATS:
        raise unknown("output format", suffix, [*EXPORTERS, *_VOLUME_FORMATS])
    if asked and asked != suffix:
        raise VoxelsmithError(f"--format {options.format} contradicts the output {output}")
    if wants_volume and suffix not in _VOLUME_FORMATS:
        raise VoxelsmithError(f"The recipe makes a volume, which needs a .vdb or .nvdb file and not {output}")
    if output.exists() and options.input.exists() and output.samefile(options.input):
        raise VoxelsmithError(f"The output {output} would overwrite the input")
    return output
