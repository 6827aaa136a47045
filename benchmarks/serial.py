"""Give the share of a remesh, by stage, that more cores cannot speed up. Needs only Warp and NumPy.

The job is cut up as for 16 cores, but the pieces run one after another, so that they can be timed on any machine.
"""

import argparse
import time
from concurrent.futures import Future
from contextlib import nullcontext
from unittest.mock import patch

from inputs import load, voxel_size

from voxelsmith.backend import cache
from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.jobs.job import Job, Resources
from voxelsmith.backend.jobs.run import run_job
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.backend.runtime import progress
from voxelsmith.kernels.core import pieces


class _InTurn(nullcontext):
    """A pool that does its work at once, as a stage of its own."""

    def __init__(self, _threads: int) -> None:
        super().__init__(self)

    def submit(self, work, *arguments) -> Future:
        with progress.stage("parallel"):
            (done := Future()).set_result(work(*arguments))
        return done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?", default="knot:870000")
    parser.add_argument("across", nargs="?", type=int, default=2048)
    options = parser.parse_args()
    mesh, runs = load(options.input), []
    recipe = Recipe.from_json({"voxel_size": voxel_size(mesh, options.across)})
    for threads in (1, 1, 16):
        cache.clear()
        with patch.object(pieces, "ThreadPoolExecutor", _InTurn):
            start = time.perf_counter()
            stages = run_job(Job(Geometry(*mesh), recipe, resources=Resources("cpu", threads)))[1].stages
            runs.append(stages | {"other": time.perf_counter() - start - sum(stages.values())})
    _, whole, serial = runs
    total = sum(serial.values())
    del serial["parallel"]
    print("| Stage | On one core, ms | Serial, ms |\n| --- | --- | --- |")
    for name, spent in serial.items():
        print(f"| {name} | {1000 * whole[name]:.0f} | {1000 * spent:.0f} |")
    print(f"\nSerial share: {sum(serial.values()) / total:.1%}")


if __name__ == "__main__":
    main()
