"""Time jobs whose cost could outgrow their results, each in a process of its own. Needs Linux."""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from jobs import run
from shapes import box, flipped, joined, moved, panels, sphere, tilted

from voxelsmith.backend import cache

ACROSS = 256
SIZE = 2 / ACROSS
BALL = sphere()


def cut(cutter, factor, size):
    huge = tilted(moved((cutter[0] * factor, cutter[1]), (factor, 0, 0)))
    return BALL, {"voxel_size": size, "steps": [{"type": "difference", "operand": "Cutter"}]}, {"Cutter": huge}


def coinciding(size):
    centres = np.random.default_rng(0).normal(0, 0.002, (300, 3))
    return joined(*(sphere(1, each, 200) for each in centres)), {"voxel_size": size}


def four_steps(size, last):
    steps = [{"type": "close"}, {"type": "smooth"}, {"type": "open"}, {"type": "offset", "distance": f"{last}vx"}]
    return BALL, {"voxel_size": size * 0.69, "steps": steps}


def many_parts(size, x):
    parts = {f"Part {n}": sphere(0.1, each, 100) for n, each in enumerate(sphere(points=150)[0])}
    steps = [{"type": "union", "operand": list(parts), "blend": "3vx"}, {"type": "difference", "operand": "Cutter"}]
    return BALL, {"voxel_size": size, "steps": steps}, parts | {"Cutter": moved(box(), (x, 0, 0))}


def two_parts(size, blend=0, closing=0):
    steps = [{"type": "union", "operand": "Box", "blend": blend * SIZE}, {"type": "close", "distance": closing * SIZE}]
    return (
        sphere(0.5, (-0.5, 0, 0)),
        {"voxel_size": size, "steps": steps},
        {"Box": box((-0.2, -0.3, -0.3), (1, 0.3, 0.3))},
    )


def nested(size):
    radii = np.linspace(0.02, 1, 100)
    walls = (each for radius in radii for each in (sphere(radius), flipped(sphere(radius - 0.3 * size))))
    return joined(*walls), {"voxel_size": size}


# Each gives, for a voxel size, the jobs to run in turn. The last one is measured.
CASES = {
    "A ball": lambda size: [(BALL, {"voxel_size": size})],
    "Cut by a box of its size": lambda size: [cut(box(), 1, size)],
    "Cut by a box 100 times as wide": lambda size: [cut(box(), 100, size)],
    "Cut by six loose panels 100 times as wide": lambda size: [cut(panels(0.98), 100, size)],
    "300 balls that nearly coincide": lambda size: [coinciding(size)],
    "Four steps at 650,000 faces": lambda size: [four_steps(size, 1)],
    "The last of them changed": lambda size: [four_steps(size, 1), four_steps(size, 2)],
    "A blended union of 150 parts, and a cut": lambda size: [many_parts(size, 1.5)],
    "Its cutter moved": lambda size: [many_parts(size, 1.5), many_parts(size, 1.6)],
    "`blend` of 300 voxels": lambda size: [two_parts(size, blend=300)],
    "`close` of 1,000 voxels": lambda size: [two_parts(size, closing=1000)],
    "100 nested walls, 0.3 voxel thick": lambda size: [nested(size)],
}


def megabytes(label):
    return int(re.search(rf"{label}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def measure(name):
    run(*CASES[name](4 * SIZE)[-1])  # Loads the kernels.
    cache.clear()
    *earlier, last = CASES[name](SIZE)
    for job in earlier:
        run(*job)
    Path("/proc/self/clear_refs").write_text("5")
    held, start = megabytes("VmRSS"), time.perf_counter()
    report = run(*last)[1]
    print(f"| {name} | {report.faces:,} | {time.perf_counter() - start:.2f} | {megabytes('VmHWM') - held:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=CASES)
    if case := parser.parse_args().case:
        measure(case)
    else:
        print("| Job | Faces | Seconds | Added MB |\n| --- | --- | --- | --- |", flush=True)
        for case in CASES:
            subprocess.run([sys.executable, __file__, case], check=True)
