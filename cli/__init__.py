"""The `voxelsmith` command. It exits with 0 when done, 1 when an input failed and 2 on bad usage."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from ..backend.errors import UsageError, VoxelsmithError
from ..backend.reference import describe_recipes


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="voxelsmith", description="Turn any mesh into a clean mesh or a level set.")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="run a recipe on a file",
        description="Run a recipe on a file. The result keeps the file's axes and units.",
        epilog=f"example:\n  voxelsmith run scan.ply -o solid.stl --voxel-size 0.5%\n\n{describe_recipes()}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    run.add_argument("input", type=Path, help="an OBJ, PLY, STL, glTF, FBX, USD, .vdb or .nvdb file")
    run.add_argument("-o", "--output", required=True, help="an .obj, .ply, .stl, .glb, .vdb or .nvdb file, or a folder")
    run.add_argument("--recipe", default="", help="a preset's name, a recipe file, or JSON")
    run.add_argument("--voxel-size", metavar="LENGTH", help="replaces the recipe's; one unit of the file counts as 1m")
    run.add_argument(
        "--format", metavar="EXT", help="the format to write into a folder (default: ply, or vdb for a volume)"
    )
    run.add_argument("--device", help="auto (default), cpu, cuda or cuda:N")
    run.add_argument("--json", action="store_true", help="print the report as one line of JSON, last")
    demo = commands.add_parser("demo", help="remesh a sample model; write a mesh, a .vdb and a picture")
    demo.add_argument("-o", "--output", type=Path, default=Path("voxelsmith-demo"), help="the folder to write to")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and give its exit status."""
    options = _parser().parse_args(arguments)
    # Blender and Warp take a second to import, which help and usage errors need not wait for.
    from .demo import run_demo
    from .run import run_file

    try:
        (run_file if options.command == "run" else run_demo)(options)
    except (VoxelsmithError, OSError) as error:
        print(f"voxelsmith: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0
