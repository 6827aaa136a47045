"""Time what an artist waits for, through the worker: previews, edits of a large source, and a click on real models.

This makes the calls that the live update makes, without a window, so drawing is not included.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

import bpy
import numpy as np
from contenders import in_scene, remesh_modifier
from inputs import DATA, knot, load, voxel_size

from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.scene.jobs import kept, live, plans, running
from voxelsmith.scene.stack import stack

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
    plan = live.plan_live(result, is_preview=True)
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


def previews() -> None:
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


def through_worker(plan: plans.Plan) -> None:
    running.submit(plan.job)
    while not (outcome := running.client().poll()):
        time.sleep(0.002)
    plan.finish(*outcome)
    bpy.context.view_layer.update()


def click(recipe: dict, sources: list[bpy.types.Object]) -> float:
    start = time.perf_counter()
    with kept.trusted():  # Without a window, nothing would be kept for the next update.
        plan = plans.plan_new(sources, Recipe.from_json(recipe))
    through_worker(plan)
    return time.perf_counter() - start


def full_quality(result: bpy.types.Object) -> tuple[float, bool]:
    """Give the seconds from a change to the full result, and whether a preview and its pause came first."""
    start = time.perf_counter()
    through_worker(live.plan_live(result, is_preview=True, is_lone=True))
    if was_previewed := stack.shows_preview(result):
        time.sleep(max(start + live._PAUSE_SECONDS - time.perf_counter(), 0))
        through_worker(live.plan_live(result, is_preview=False))
    return time.perf_counter() - start, was_previewed


def dress(source: bpy.types.Object) -> None:
    """Give a mesh of triangles two materials and a UV map."""
    mesh, (vertices, faces) = source.data, load("knot:1000000")
    for name in ("Paint", "Rust"):
        mesh.materials.append(bpy.data.materials.new(name))
    mesh.polygons.foreach_set("material_index", (vertices[faces[:, 0], 0] > 0).astype(np.int32))
    mesh.uv_layers.new().uv.foreach_set("vector", vertices[faces, :2].ravel())
    mesh.update()


def editing() -> None:
    mesh, small = load("knot:1000000"), knot(1000)
    rows = ["| Source | First run, ms | Moving a cutter, ms | Share | Moves with a preview |", "| --- " * 5 + "|"]
    for title in ("", "Bare", "With materials and UVs"):  # The first loads the kernels.
        with in_scene(mesh, (small[0] * np.float32(0.1) + mesh[0][0], small[1])) as (source, cutter):
            source.scale *= 1 + len(title) / 1000  # Or the worker would know it from the last round.
            if title != "Bare":
                dress(source)
            steps = [{"type": "difference", "operand": cutter.name}]
            first = click({"voxel_size": voxel_size(mesh, 512), "steps": steps}, [source])
            result, moves = bpy.context.object, []
            for _ in range(7):
                cutter.location.x += 0.02
                moves.append(full_quality(result))
            later, previewed = statistics.median(each for each, _ in moves), sum(each for _, each in moves)
            figures = f"{1000 * first:.0f} | {1000 * later:.0f} | {later / first:.2f} | {previewed} of {len(moves)}"
            rows += [f"| {title} | {figures} |"] * bool(title)
    print(*rows, sep="\n")


def models() -> None:
    rows, ratios = ["| Model | Ours / Remesh modifier, ms | Ratio |", "| --- " * 3 + "|"], []
    for path in sorted((DATA.parent / "assets").glob("*_*.*")):
        mesh, ours, theirs = load(f"model:../assets/{path.name}"), [], []
        for run in range(4):
            size = voxel_size(mesh, 256) * (1 + run * 1e-4)  # Or the worker would answer from its cache.
            with in_scene(mesh):
                ours.append(click({"voxel_size": size}, bpy.context.selected_objects))
            with remesh_modifier(mesh, size) as update:
                start = time.perf_counter()
                update()
                theirs.append(time.perf_counter() - start)
        own, other = statistics.median(ours[1:]), statistics.median(theirs[1:])
        ratios.append(other / own)
        rows.append(f"| {path.name} | {1000 * own:.0f} / {1000 * other:.0f} | {ratios[-1]:.1f} |")
    print(*rows, f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}, worst {min(ratios):.1f}", sep="\n")


def main() -> None:
    parts = {each.__name__: each for each in (previews, editing, models)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
