"""Test every GPU against the CPU, then time both and "auto", Blender's operators included. Prints Markdown.

Without bpy it leaves the operators out. With `--counts` it needs no GPU, and lists what one would be asked to do.
"""

import argparse
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import trimesh
import warp as wp
from inputs import DATA, Mesh, load, voxel_size

from voxelsmith.backend import LevelSet, cache
from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.jobs.job import Job, Resources
from voxelsmith.backend.jobs.run import run_job
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.backend.recipe.steps import STEPS
from voxelsmith.backend.runtime.progress import timed_stages
from voxelsmith.kernels.core import arrays, launch

TESTS = [Path(__file__).parents[1] / "tests" / "backend" / name for name in ("test_every_step.py", "test_devices.py")]
CONVERSIONS = (
    *(("knot:20000", across) for across in (64, 256, 1024)),
    *(("stanford_dragon.ply", across) for across in (1024, 2048)),
    ("soup:500000", 512),
    ("parts:3000", 512),
)
STEP_CASE = "knot:20000", 1024
SETTINGS = {"offset": {"distance": "10vx"}, "close": {"distance": "10vx"}, "hollow": {"thickness": "4vx"}}
Prepared = AbstractContextManager[Callable[[], object]]  # Sets one run up, and gives the call to time.


def recipes(across: int) -> dict[str, tuple[dict, dict]]:
    """Give a step and an output by title, for a mesh whose voxels are one unit wide."""
    operand = {"operand": {"type": "sphere", "radius": 0.3 * across}}
    steps = {
        name: {"type": name}
        | SETTINGS.get(name, {})
        | (operand if "operand" in (each.name for each in fields(kind)) else {})
        for name, kind in STEPS.items()
    }
    steps["difference, blended"] = steps["difference"] | {"blend": "5vx"}
    steps["hollow, drained"] = steps["hollow"] | {"drains": "lowest"}
    outputs = {"remesh": {}, "sharp": {"sharp": True}, "tolerance": {"tolerance": "0.25vx"}}
    return {name: ({}, each) for name, each in outputs.items()} | {name: (each, {}) for name, each in steps.items()}


def in_voxels(name: str, across: int) -> Mesh:
    if ":" in name:
        mesh = load(name)
    else:
        read = trimesh.load_mesh(DATA / name, process=False)
        mesh = read.vertices.astype("float32"), read.faces.astype("int32")
    return mesh[0] / voxel_size(mesh, across), mesh[1]


@contextmanager
def from_arrays(mesh: Mesh, device: str) -> Iterator[Callable[[], object]]:
    def convert() -> None:
        level_set = LevelSet.from_mesh(*mesh, 1, device=device)
        assert device in ("auto", str(level_set.device)), "The GPU handed the job to the CPU"
        level_set.to_quads()

    yield convert


@contextmanager
def as_job(mesh: Mesh, step: dict, output: dict, device: str) -> Iterator[Callable[[], object]]:
    recipe = Recipe.from_json({"voxel_size": 1, "steps": [step] if step else [], "output": output})

    def run() -> None:
        report = run_job(Job(Geometry(*mesh), recipe, resources=Resources(device)))[1]
        assert not (device.startswith("cuda") and report.device_note), report.device_note

    yield run


@contextmanager
def by_operator(mesh: Mesh, step: dict, output: dict, device: str) -> Iterator[Callable[[], object]]:
    from features import Feature  # Late, since these need Blender. It registers the add-on.

    from voxelsmith.scene.jobs import running

    with patch.object(running, "chosen_limits", lambda: (device,)), Feature(step, output).operator(mesh, 1) as run:
        yield run


def timed(prepare: Callable[[], Prepared], repeats: int) -> tuple[float, dict[str, float]]:
    """Give the median run's milliseconds and stages, after one run to warm up."""
    runs = []
    for _ in range(repeats + 1):
        cache.clear()
        with prepare() as call, timed_stages() as stages:
            wp.synchronize()
            start = time.perf_counter()
            call()
            wp.synchronize()
            runs.append((1000 * (time.perf_counter() - start), stages))
    median = statistics.median_low(spent for spent, _ in runs[1:])
    return median, dict(runs)[median]


def longest_launch(prepare: Callable[[], Prepared]) -> float:
    """Give the milliseconds of the longest kernel on a GPU."""
    cache.clear()
    with prepare() as call:
        wp.timing_begin(wp.TIMING_KERNEL)
        call()
        return max((each.elapsed for each in wp.timing_end()), default=0)


def print_times(title: str, rows: dict[str, Callable[[str], Prepared]], devices: list[str], repeats: int) -> None:
    lines = [f"\n| {title} | Device | ms | Longest launch, ms | Stages, ms |", "| --- " * 5 + "|"]
    for name, prepare in rows.items():
        for device in devices:
            total, stages = timed(partial(prepare, device), repeats)
            longest = f"{longest_launch(partial(prepare, device)):.1f}" if device.startswith("cuda") else ""
            listed = ", ".join(f"{stage} {1000 * spent:.1f}" for stage, spent in stages.items())
            lines.append(f"| {name} | {device} | {total:.0f} | {longest} | {listed} |")
    print("\n".join(lines), flush=True)  # At the end, since operators print their reports.


def print_counts(title: str, rows: dict[str, Callable[[str], Prepared]]) -> None:
    """The shuffled mode has CUDA's grain. Warp's own sorts and scans are not counted."""
    print(f"\n| {title} | Launches | Threads, millions | Read-backs | Downloaded, MB |\n" + "| --- " * 5 + "|")
    threads: list[int] = []
    split = launch.split
    for name, prepare in rows.items():
        cache.clear()
        threads.clear()
        before = arrays.read_backs, arrays.read_back_bytes
        counting = patch.object(launch, "split", lambda count, pieces: threads.append(count) or split(count, pieces))
        with prepare("cpu") as call, launch.shuffled(0), counting:
            call()
        waits, moved = arrays.read_backs - before[0], arrays.read_back_bytes - before[1]
        print(f"| {name} | {len(threads)} | {sum(threads) / 1e6:.1f} | {waits} | {moved / 1e6:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="+", help='such as "cpu", "cuda:0" or "auto"; by default all')
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--across", type=int, help="voxels along the longest side, for every case")
    parser.add_argument("--counts", action="store_true", help="count launches, threads and transfers, and time nothing")
    parser.add_argument("--no-tests", dest="tests", action="store_false")
    options = parser.parse_args()
    if options.tests and not options.counts:
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "not ptx", *map(str, TESTS)], check=True)
    wp.config.log_level = wp.LOG_WARNING
    warnings.filterwarnings("error", "The CPU takes over")
    gpus = list(map(str, wp.get_cuda_devices()))
    devices = options.devices or ["cpu", *gpus, *["auto"] * bool(gpus)]

    cases = [(name, options.across or size) for name, size in CONVERSIONS if ":" in name or (DATA / name).exists()]
    across = options.across or STEP_CASE[1]
    mesh, jobs = in_voxels(STEP_CASE[0], across), recipes(across)
    tables = {
        "Arrays to arrays": {f"{name}, {size}": partial(from_arrays, in_voxels(name, size)) for name, size in cases},
        f"Job, on {STEP_CASE[0]} at {across}": {name: partial(as_job, mesh, *each) for name, each in jobs.items()},
    }
    if find_spec("bpy") and not options.counts:
        tables["The same by the operator"] = {name: partial(by_operator, mesh, *each) for name, each in jobs.items()}
    for title, rows in tables.items():
        print_counts(title, rows) if options.counts else print_times(title, rows, devices, options.repeats)


if __name__ == "__main__":
    main()
