"""Time the backend, stage by stage, on the CPU and on every GPU. Needs only Warp and NumPy."""

import time

import warp as wp
from inputs import load, voxel_size

from voxelsmith.backend import LevelSet
from voxelsmith.backend.report import timed_stages

CASES = ("knot:20000", 256), ("knot:20000", 1024), ("knot:870000", 1024), ("soup:500000", 512)


def main() -> None:
    print("| Input | Across | Device | Level set and mesh, ms | Stages, ms |\n" + "| --- " * 5 + "|")
    for name, across in CASES:
        for device in wp.get_devices():
            runs = []
            for _ in range(4):
                with timed_stages() as stages:
                    start = time.perf_counter()
                    level_set = LevelSet.from_mesh(*load(name), voxel_size(load(name), across), device=device)
                    level_set.sample([(0, 0, 0)])  # The distances wait until they are read.
                    level_set.to_quads()
                    runs.append((time.perf_counter() - start, stages))
            total, stages = sorted(runs[1:], key=lambda run: run[0])[1]
            listed = ", ".join(f"{stage} {1000 * spent:.0f}" for stage, spent in stages.items())
            print(f"| {name} | {across} | {level_set.device} | {1000 * total:.0f} | {listed} |", flush=True)


if __name__ == "__main__":
    main()
