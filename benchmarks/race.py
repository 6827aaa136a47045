"""Time Voxelsmith beside its peers on the CPU: warm, alternating, in one process. Prints Markdown."""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import contenders as run
import output_contenders as output
import step_contenders as step
import voxel_contenders as voxel
from inputs import load, voxel_size

from voxelsmith.backend.report import timed_stages

CLEAN = "suzanne.ply", "cow.obj", "fandisk.obj", "stanford_armadillo.ply", "skull.ply", "stanford_dragon.ply"
DIRTY = (
    "teapot.stl",
    "reference_colored.ply",
    "boeing.obj",
    "featuretype.stl",
    "dungeon_table.fbx",
    "milk_truck.glb",
    "pizza.obj",
    "stanford_bunny.ply",
    "sheen_cloth.glb",
    "soup:500000",
)
STEP_CASES = ("cow.obj", "fandisk.obj", "stanford_armadillo.ply", "hammer.ply"), (128, 512)
VOXEL_CASES = ("cow.obj", "stanford_dragon.ply"), (64, 512, 1024)


@dataclass(frozen=True)
class Race:
    ours: Callable[..., Any]
    peer: Callable[..., Any]
    inputs: tuple[str, ...] = CLEAN
    across: tuple[int, ...] = (128, 512, 1024)


RACES = {
    "operator": Race(run.operator, run.remesh_modifier),
    "from_mesh": Race(run.from_mesh, run.openvdb_convert),
    "vdb": Race(run.to_vdb, run.openvdb_write),
    "dirty": Race(run.operator, run.remesh_modifier, DIRTY, (128, 512)),
    "holes": Race(run.operator, run.meshlib_holes, DIRTY, (128,)),
    "command": Race(run.command, run.blender_script, ("cow.obj", "stanford_dragon.ply"), (128, 1024)),
    "offset": Race(step.offset_10, step.meshlib_offset, *STEP_CASES),
    "far_offset": Race(step.offset_50, step.offset_10, STEP_CASES[0], (512,)),
    "close": Race(step.close_10, step.meshlib_close, *STEP_CASES),
    "hollow": Race(step.hollow, step.meshlib_hollow, *STEP_CASES),
    "smooth": Race(step.smooth, step.nodes_smooth, *STEP_CASES),
    "boolean": Race(step.cut_1, step.nodes_cut_1, *STEP_CASES),
    "booleans": Race(step.cut_150, step.nodes_cut_150, *STEP_CASES),
    "attributes": Race(output.with_attributes, output.voxel_remesh_with_attributes, *STEP_CASES),
    "groups": Race(output.with_groups, output.voxel_remesh_with_groups, *STEP_CASES),
    "sharp": Race(output.sharp, output.meshlib_sharp, *STEP_CASES),
    "sharp_cost": Race(output.sharp, run.operator, *STEP_CASES),
    "tolerance": Race(output.with_tolerance, output.adaptive_modifier, *STEP_CASES),
    "decimate": Race(output.with_tolerance, output.remesh_and_decimate, *STEP_CASES),
    "dilate": Race(*voxel.DILATE, *VOXEL_CASES),
    "closing": Race(*voxel.CLOSE, *VOXEL_CASES),
    "fill": Race(*voxel.FILL, *VOXEL_CASES),
    "mesh_dilate": Race(voxel.voxelize_and_dilate, voxel.nodes_dilate, *VOXEL_CASES),
    "voxelize": Race(voxel.voxelize, voxel.open3d_voxelize, *VOXEL_CASES),
    "down_sample": Race(voxel.thin_points, voxel.open3d_thin_points, VOXEL_CASES[0][1:], VOXEL_CASES[1]),
}


def seconds(contender: Callable[..., Any], name: str, across: int) -> tuple[float, dict[str, float]]:
    mesh = load(name)
    with contender(mesh, voxel_size(mesh, across)) as call, timed_stages() as stages:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start, stages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", default=RACES, help=f"any of {', '.join(RACES)}")
    parser.add_argument("--inputs", nargs="+", help="names in ../shared/data, paths, or knot:TRIANGLES")
    parser.add_argument("--across", nargs="+", type=int, help="voxels along the longest side")
    parser.add_argument("--budget", type=float, default=2, help="repeat a case, up to 15 times, for this many seconds")
    options = parser.parse_args()
    out = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Blender reports every operator there.
    for title in options.races:
        race, ratios = RACES[title], []
        print(f"\n{title}: {race.ours.__name__} against {race.peer.__name__}\n", file=out)
        print("| Input | Across | Ours, ms | Peer, ms | Ratio | Our stages, ms |\n" + "| --- " * 6 + "|", file=out)
        for name in options.inputs or race.inputs:
            seconds(race.ours, name, 128), seconds(race.peer, name, 48)
            for across in options.across or race.across:
                runs, deadline = [], time.perf_counter() + options.budget
                while not runs or (len(runs) < 15 and time.perf_counter() < deadline):
                    runs.append((seconds(race.ours, name, across), seconds(race.peer, name, across)))
                ours, peer = (statistics.median(each[0] for each in column) for column in zip(*runs, strict=True))
                ratios.append(peer / ours)
                stages = ", ".join(f"{stage} {1000 * spent:.0f}" for stage, spent in runs[-1][0][1].items())
                cells = name, across, f"{1000 * ours:.1f}", f"{1000 * peer:.1f}", f"{ratios[-1]:.1f}", stages
                print("|", " | ".join(map(str, cells)), "|", file=out)
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}, worst {min(ratios):.1f}", file=out)


if __name__ == "__main__":
    main()
