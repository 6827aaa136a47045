"""Time the backend on the CPU and on every GPU, without Blender. Prints Markdown."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import trimesh
import warp as wp
from inputs import DATA, Mesh, load, voxel_size

from voxelsmith.backend import LevelSet, Voxels
from voxelsmith.backend.runtime.progress import timed_stages

CASES = (
    *(("knot:20000", across) for across in (256, 1024)),
    *(("stanford_dragon.ply", across) for across in (1024, 2048)),
    ("soup:500000", 512),
    ("parts:3000", 512),
)
STEP_CASE = "knot:20000", 1024
# Each takes a level set whose voxels are one unit wide.
STEPS: dict[str, Callable[[LevelSet], object]] = {
    "Offset by 10 voxels": lambda solid: solid.offset(10),
    "Close by 10 voxels": lambda solid: solid.close(10),
    "Thicken": lambda solid: solid.thicken(6),
    "Hollow": lambda solid: solid.hollow(10),
    "Smooth, Taubin": lambda solid: solid.smooth(),
    "Smooth, median": lambda solid: solid.smooth("median"),
    "Redistance": lambda solid: solid.redistance().sample([(0, 0, 0)]),
    "Difference, blended": lambda solid: solid.difference({"type": "sphere", "radius": 300}, blend=5),
    "Remove islands": lambda solid: solid.remove_islands(),
    "Fill cavities": lambda solid: solid.fill_cavities(),
    "Dilate voxels 5 times": lambda solid: Voxels.from_level_set(solid).dilate(iterations=5),
    "Sharp mesh": lambda solid: solid.to_mesh(sharp=True),
    "Fewer faces": lambda solid: solid.to_mesh(tolerance=0.1),
}


def in_voxels(name: str, across: int) -> Mesh:
    if ":" in name:
        mesh = load(name)
    else:
        read = trimesh.load_mesh(DATA / name, process=False)
        mesh = read.vertices.astype("float32"), read.faces.astype("int32")
    return mesh[0] / voxel_size(mesh, across), mesh[1]


def convert(mesh: Mesh, device: wp.Device) -> None:
    level_set = LevelSet.from_mesh(*mesh, 1, device=device)
    assert level_set.device == device, "The GPU handed the job to the CPU"
    level_set.sample([(0, 0, 0)])  # The distances wait until they are read.
    level_set.to_quads()


def timed(prepare: Callable[[], Callable[[], object]], repeats: int) -> tuple[float, dict[str, float]]:
    """Give the median run's milliseconds and stages, after one run to warm up."""
    runs = []
    for _ in range(repeats + 1):
        call = prepare()
        wp.synchronize()
        with timed_stages() as stages:
            start = time.perf_counter()
            call()
            wp.synchronize()
            runs.append((1000 * (time.perf_counter() - start), stages))
    median = statistics.median_low(spent for spent, _ in runs[1:])
    return median, dict(runs)[median]


def time_conversions(devices: list[wp.Device], repeats: int) -> None:
    print("| Input | Across | Device | Level set and mesh, ms | Stages, ms |\n" + "| --- " * 5 + "|")
    for name, across in (case for case in CASES if ":" in case[0] or (DATA / case[0]).exists()):
        mesh = in_voxels(name, across)
        for device in devices:
            total, stages = timed(lambda mesh=mesh, device=device: partial(convert, mesh, device), repeats)
            listed = ", ".join(f"{stage} {1000 * spent:.1f}" for stage, spent in stages.items())
            print(f"| {name} | {across} | {device} | {total:.0f} | {listed} |", flush=True)


def time_steps(devices: list[wp.Device], repeats: int) -> None:
    mesh = in_voxels(*STEP_CASE)
    print("\n| Step |" + "".join(f" {device}, ms |" for device in devices) + "\n|" + " --- |" * (1 + len(devices)))

    def on_new_solid(step: Callable[[LevelSet], object], device: wp.Device) -> Callable[[], object]:
        return partial(step, LevelSet.from_mesh(*mesh, 1, device=device))

    for title, step in STEPS.items():
        times = (timed(partial(on_new_solid, step, device), repeats)[0] for device in devices)
        print(f"| {title} |" + "".join(f" {spent:.0f} |" for spent in times), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="+", help='such as "cpu" or "cuda:0"; by default all')
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    wp.config.log_level = wp.LOG_WARNING
    devices = [wp.get_device(name) for name in options.devices] if options.devices else wp.get_devices()
    time_conversions(devices, options.repeats)
    time_steps(devices, options.repeats)


if __name__ == "__main__":
    main()
