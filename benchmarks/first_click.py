"""Time the first Remesh of a real model with an empty kernel cache, and the compiling of each module.

A click goes through the worker, as in a window. Each measurement has an empty cache of its own.
"""

import argparse
import time
from dataclasses import replace
from tempfile import TemporaryDirectory

import bpy
import warp as wp
from contenders import in_scene
from inputs import load

from voxelsmith.backend.jobs.job import Resources
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.backend.runtime.devices import choose_device
from voxelsmith.backend.runtime.kernel_modules import imported, other_units, usual_units
from voxelsmith.backend.worker.client import Client
from voxelsmith.kernels.core.compiled import compile_module
from voxelsmith.scene.jobs import plans

SHARP = Recipe.from_json({"output": {"type": "mesh", "sharp": True}})


def click(name: str, wait: float, device: str | None) -> float:
    """Give the seconds of a Remesh that starts so long after the tab was opened."""
    with in_scene(load(name)), TemporaryDirectory() as cache:
        client = Client(cache)
        try:
            client.prepare(Resources(device))
            time.sleep(wait)
            start = time.perf_counter()
            plan = plans.plan_new(bpy.context.selected_objects, SHARP)
            client.submit(replace(plan.job, resources=Resources(device)))
            while not (outcome := client.poll()):
                time.sleep(0.01)
            plan.finish(*outcome)
            return time.perf_counter() - start
        finally:
            client.close()


def modules(device: str | None) -> list[str]:
    """Compile one module after another. The first with each set of options also builds a precompiled header."""
    alias = choose_device(device)[0].alias
    rows = ["| Module | Device | Usual | Seconds | Of those, in Python |", "| --- " * 5 + "|"]
    totals = {"yes": 0.0, "no": 0.0}
    with TemporaryDirectory() as wp.config.kernel_cache_dir:
        for is_usual, units in ("yes", usual_units(alias)), ("no", other_units(alias)):
            for unit in units:
                module, target = imported(unit)
                generate, spans = module._run_codegen, []

                def timed(*arguments: object, generate=generate, spans=spans) -> object:
                    start = time.thread_time()
                    source = generate(*arguments)
                    spans.append(time.thread_time() - start)
                    return source

                module._run_codegen = timed
                start = time.process_time()
                compile_module(module, target)
                totals[is_usual] += (spent := time.process_time() - start)
                rows.append(f"| {' | '.join(unit)} | {is_usual} | {spent:.2f} | {sum(spans):.2f} |")
    return [*rows, f"\nThe usual modules take {totals['yes']:.1f} s of one core, and the others {totals['no']:.1f} s."]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", default="model:../assets/veh_fire_truck.obj", help="a name as in inputs.py")
    parser.add_argument("--waits", nargs="*", type=float, default=[0, 20], help="seconds from the tab to the click")
    parser.add_argument("--device")
    parser.add_argument("--no-modules", dest="modules", action="store_false", help="skip the table of modules")
    options = parser.parse_args()
    rows = [f"| {wait:g} | {click(options.input, wait, options.device):.2f} |" for wait in options.waits]
    print("| Tab open for, s | First Remesh, s |", "| --- | --- |", *rows, "", sep="\n")
    if options.modules:
        print(*modules(options.device), sep="\n")


if __name__ == "__main__":
    main()
