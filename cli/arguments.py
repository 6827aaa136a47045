"""The command's arguments and its help."""

import argparse
import re
from pathlib import Path

from ..backend.errors import VoxelsmithError
from ..backend.io.formats import SUFFIXES
from ..backend.printing.findings import MIN_THICKNESS_MM
from ..backend.recipe.lengths import Length, Scale
from ..backend.reference import describe_recipes

_EXAMPLES = """examples:
  voxelsmith run scan.ply -o solid.stl --voxel-size 0.5%
  voxelsmith run scans/ "more/**/*.obj" -o printable/ --recipe "Resin Hollow" --format stl
  voxelsmith run part.stl -o out.stl --unit mm --voxel-size 0.2mm
  voxelsmith check out.stl --min-thickness 1mm
  voxelsmith run shot.blend --objects Splash --frames 1-120 -o cache/splash.vdb
  voxelsmith run scene.blend --update-stacks -o updated.blend
  voxelsmith run scans/ -o out/ --scheduler tcp://127.0.0.1:8786

A run into a folder writes report.jsonl there, and skips what an earlier run has done.
The exit status is 0 when all is done, 1 when an input failed and 2 for bad usage."""


def _unit(text: str) -> float:
    try:
        length = Length.parse(text if re.match(r"\s*[\d.]", text) else f"1{text}")
        metres = length.resolve(Scale(1, float("nan")))
    except VoxelsmithError:
        metres = 0
    if not (metres > 0 and length.unit):
        raise argparse.ArgumentTypeError(f"expected mm, cm, m, in, or a length such as 10cm, got {text!r}")
    return metres


def _thickness(text: str) -> Length:
    try:
        length = Length.parse(text)
    except VoxelsmithError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if length.unit == "vx" or not 0 <= length.value < float("inf"):
        raise argparse.ArgumentTypeError(f"expected a length of zero or more, such as 1mm, got {text!r}")
    return length


def _frames(text: str) -> list[int]:
    found = re.fullmatch(r"\s*(\d{1,6})(?:\s*(?:-|:|\.\.)\s*(\d{1,6}))?\s*", text)
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise argparse.ArgumentTypeError(f"expected a first and a last frame, such as 1-120, got {text!r}")
    return [int(found[1]), int(found[2] or found[1])]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above zero, got {text!r}")
    return int(text)


def _add_job_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--recipe", default="", help="a preset's name, a recipe file, or JSON (default: a plain remesh)")
    add("--voxel-size", metavar="LENGTH", help="replaces the recipe's")
    add("--unit", type=_unit, help="what one unit is in OBJ, PLY, STL and volume inputs: mm, cm, m or in")
    add("--device", help="auto (default), cpu, cuda or cuda:N")
    _add_shared_options(command)


def _add_shared_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--objects",
        nargs="+",
        default=[],
        metavar="NAME",
        help="objects or collections to use (default: all that are visible)",
    )
    add("--json", action="store_true", help="print a line of JSON for each input, in place of words")


def parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    top = argparse.ArgumentParser(
        "voxelsmith",
        description="Turn any mesh into a clean mesh or a level set.",
        epilog=_EXAMPLES,
        formatter_class=layout,
    )
    commands = top.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="run a recipe on files",
        description=f"Run a recipe on files. Results keep their inputs' axes and units.\nFormats: {' '.join(SUFFIXES)}",
        epilog=f"{_EXAMPLES}\n\n{describe_recipes()}",
        formatter_class=layout,
    )
    run.add_argument("inputs", nargs="+", metavar="INPUT", help="files, folders (with all below them) or patterns")
    run.add_argument("-o", "--output", required=True, help="a folder, or for one input a file")
    run.add_argument(
        "--format",
        metavar="EXT",
        help="what to write into a folder (default: ply; vdb for a volume; blend with --update-stacks)",
    )
    _add_job_options(run)
    run.add_argument(
        "--update-stacks", action="store_true", help="recompute the stacks in .blend files, in place of a recipe"
    )
    run.add_argument("--frames", type=_frames, metavar="FIRST-LAST", help="write a numbered file for each frame")
    run.add_argument(
        "--jobs", type=_count, metavar="N", help="files to work on at once, spread over the GPUs (default: up to 4)"
    )
    run.add_argument("--scheduler", metavar="ADDRESS", help="send the files to a Dask cluster that shares this storage")

    check = commands.add_parser(
        "check",
        help="check meshes for printing",
        description="Check meshes for printing. The exit status is 0 if all are printable, and 1 if not.",
    )
    check.add_argument("inputs", nargs="+", metavar="INPUT", help="files, folders (with all below them) or patterns")
    check.add_argument(
        "--unit",
        type=_unit,
        help="what one unit is in OBJ, PLY and STL inputs: mm (default, as in slicers), cm, m or in",
    )
    check.add_argument(
        "--min-thickness",
        type=_thickness,
        default=Length(MIN_THICKNESS_MM, "mm"),
        metavar="LENGTH",
        help=f"thinner walls fail; a bare number is in the input's units (default: {MIN_THICKNESS_MM}mm)",
    )
    _add_shared_options(check)

    info = commands.add_parser(
        "info", help="show versions and devices, or a file's size, defects and what a recipe would need"
    )
    info.add_argument("input", nargs="?", type=Path, metavar="INPUT", help="a file to look at")
    _add_job_options(info)
    presets = commands.add_parser("presets", help="list the presets, or print one as JSON")
    presets.add_argument("name", nargs="?", help="the preset to print")
    demo = commands.add_parser("demo", help="remesh a sample model; write a mesh, a .vdb and a picture")
    demo.add_argument("-o", "--output", type=Path, default=Path("voxelsmith-demo"), help="the folder to write to")
    return top
