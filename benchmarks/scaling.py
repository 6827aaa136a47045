"""Time and peak memory growth as jobs grow, each in a new process after a small warm-up. Linux only."""

import argparse
import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path


def _kilobytes(label: str) -> int:
    return int(re.search(rf"{label}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(contender: str, name: str, across: int) -> tuple[float, float]:
    import ctypes
    import os

    import contenders
    from inputs import load, voxel_size

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    for mesh, voxels in ((load("soup:2000"), 48), (load("knot:2000"), 8), (load(name), across)):
        with getattr(contenders, contender)(mesh, voxel_size(mesh, voxels)) as call:
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
            before, start = _kilobytes("VmRSS"), time.perf_counter()
            call()
            result = time.perf_counter() - start, (_kilobytes("VmHWM") - before) / 1000
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contenders", nargs="+", default=["operator", "remesh_modifier"])
    parser.add_argument("--inputs", nargs="+", default=["cow.obj", "stanford_dragon.ply"])
    parser.add_argument("--across", nargs="+", type=int, default=[128, 512, 1024, 2048])
    options = parser.parse_args()
    print("| Input | Across |", *(f"{each} |" for each in options.contenders))
    print("| --- " * (2 + len(options.contenders)) + "|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in options.inputs:
            for across in options.across:
                results = [pool.submit(measure, each, name, across).result() for each in options.contenders]
                print(f"| {name} | {across} |", *(f"{s:.2f} s, {mb:.0f} MB |" for s, mb in results), flush=True)


if __name__ == "__main__":
    main()
