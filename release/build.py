"""Build an extension zip for each platform, with Warp's wheel inside, and validate and try it."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
WHEEL_TAGS = {"linux-x64": "manylinux_2_28_x86_64", "windows-x64": "win_amd64", "macos-arm64": "macosx_11_0_arm64"}
THIS_PLATFORM = {"win32": "windows-x64", "darwin": "macos-arm64"}.get(sys.platform, "linux-x64")


def extension_tool(blender: str | None) -> list[str]:
    if blender:
        return [blender, "--factory-startup", "--command", "extension"]
    found = find_spec("bpy")
    if not (found and found.origin):
        sys.exit("Give --blender, or run this where bpy is installed")
    return [
        sys.executable,
        str(next(Path(found.origin).parent.glob("*/scripts/addons_core/bl_pkg/cli/blender_ext.py"))),
    ]


def stage(folder: Path, platforms: list[str]) -> None:
    """Lay the extension out with what the Python package holds, its wheels, and a manifest that lists them."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for package in project["tool"]["setuptools"]["packages"]:
        below = Path(*package.split(".")[1:])
        (folder / below).mkdir(parents=True, exist_ok=True)
        for source in (ROOT / below).glob("*.py"):
            shutil.copy(source, folder / below)
    shutil.copytree(ROOT / "presets", folder / "presets")
    shutil.copy(ROOT / "LICENSE", folder)
    warp = next(each for each in project["project"]["dependencies"] if each.startswith("warp-lang"))
    for platform in platforms:
        options = [
            "--no-deps",
            "--only-binary",
            ":all:",
            "--platform",
            WHEEL_TAGS[platform],
            "--dest",
            folder / "wheels",
        ]
        subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", *options, warp], check=True)
    wheels = [f"./wheels/{each.name}" for each in sorted((folder / "wheels").iterdir())]
    listed = f"platforms = {json.dumps(platforms)}\nwheels = {json.dumps(wheels)}\n"
    (folder / "blender_manifest.toml").write_text(listed + (ROOT / "blender_manifest.toml").read_text())


def try_zip(archive: Path, blender: str | None) -> None:
    script = str(ROOT / "release" / "try_install.py")
    inside = ["--background", "--offline-mode", "--python-exit-code", "1", "--python", script, "--"]
    command = [blender, *inside] if blender else [sys.executable, script]
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        subprocess.run([*command, archive.resolve()], check=True, env=os.environ | {"BLENDER_USER_RESOURCES": profile})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", help="the folder to write to")
    parser.add_argument("--platforms", nargs="+", choices=WHEEL_TAGS, default=list(WHEEL_TAGS))
    parser.add_argument("--blender", help="the executable to build with, in place of the bpy module")
    parser.add_argument(
        "--try", dest="tries", action="store_true", help="install this system's zip into an empty profile, and run it"
    )
    options = parser.parse_args()
    if options.tries and THIS_PLATFORM not in options.platforms:
        parser.error(f"--try needs the zip of this system, {THIS_PLATFORM}")
    if options.tries and find_spec("warp") and not options.blender:
        parser.error("--try needs --blender, or a Python that has bpy but no Warp")
    tool = extension_tool(options.blender)
    options.output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as source, TemporaryDirectory() as built:
        stage(Path(source), options.platforms)
        subprocess.run([*tool, "build", "--source-dir", source, "--output-dir", built, "--split-platforms"], check=True)
        for archive in sorted(Path(built).glob("*.zip")):
            subprocess.run([*tool, "validate", archive], check=True)
            print("Wrote", shutil.move(archive, options.output / archive.name))
            if options.tries and THIS_PLATFORM.replace("-", "_") in archive.name:
                try_zip(options.output / archive.name, options.blender)


if __name__ == "__main__":
    main()
