"""Time what an artist waits for: enabling the add-on, and a preview of a 100,000-triangle source through the worker.

This makes the calls that the live update makes, without a window, so drawing is not included.
"""

import json
import statistics
import subprocess
import sys
import time

import bpy
from contenders import in_scene
from inputs import knot

from voxelsmith.scene.jobs import plans, running

_ENABLE = """
import time, bpy
start = time.perf_counter()
import voxelsmith
voxelsmith.register()
print('seconds', time.perf_counter() - start)
"""


def preview(result: bpy.types.Object) -> tuple[float, float, float]:
    """Give the seconds in all, those of reading and handing over, and the longest that polling took."""
    start = time.perf_counter()
    plan = plans.plan_update(result, is_preview=True, is_live=True)
    running.submit(plan.job)
    submitted, longest = time.perf_counter(), 0.0
    while True:
        polled = time.perf_counter()
        if outcome := running.client().poll():
            break
        longest = max(longest, time.perf_counter() - polled)
        time.sleep(0.004)
    plan.finish(*outcome)
    bpy.context.view_layer.update()
    end = time.perf_counter()
    return end - start, submitted - start + end - polled, longest


def main() -> None:
    runs = [
        float(subprocess.check_output([sys.executable, "-c", _ENABLE]).split(b"seconds")[1].split()[0])
        for _ in range(5)
    ]
    rows = [f"| Enabling the add-on | {1000 * statistics.median(runs):.0f} | | |"]
    with in_scene(knot(100_000), knot(2000)) as (source, cutter):
        steps = [{"type": "difference", "operand": cutter.name}, {"type": "offset"}]
        bpy.ops.voxelsmith.run(recipe=json.dumps({"voxel_size": 0.025, "steps": steps}))
        result = bpy.context.object
        changes = {
            "Dragging an offset": lambda n: setattr(result.voxelsmith.steps[1].offset, "distance_voxels", 2 + n),
            "Moving an operand": lambda n: setattr(cutter, "location", (0.5 + 0.02 * n, 0, 0)),
            "Scaling the source": lambda n: setattr(source, "scale", (1.01 + 0.01 * n, 1, 1)),
        }
        for name, change in changes.items():
            times = [change(number) or preview(result) for number in range(15)]
            medians = (f"{1000 * statistics.median(column):.0f}" for column in zip(*times, strict=True))
            rows.append(f"| {name} | {' | '.join(medians)} |")
    print(
        "| Action | In all, ms | Reading and handing over, ms | Longest other hold, ms |",
        "| --- " * 4 + "|",
        *rows,
        sep="\n",
    )


if __name__ == "__main__":
    main()
