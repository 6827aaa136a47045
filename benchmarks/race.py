"""Time every step and output beside its fastest peer on the CPU: warm, alternating, in one process. Prints Markdown."""

import argparse
import ctypes
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import contenders as run
import output_contenders as output
import step_peers as peer
import voxel_contenders as voxel
from features import Feature
from inputs import DATA, load, voxel_size

from voxelsmith.backend.runtime.progress import timed_stages

CLEAN = "suzanne.ply", "cow.obj", "fandisk.obj", "stanford_armadillo.ply", "skull.ply", "stanford_dragon.ply"
UNTUNED = "turned:cow.obj", "stretched:stanford_armadillo.ply", "knot:300000", "slivers:20000", "parts:3000"
DIRTY = (
    *("teapot.stl", "reference_colored.ply", "boeing.obj", "featuretype.stl", "dungeon_table.fbx", "milk_truck.glb"),
    *("pizza.obj", "stanford_bunny.ply", "sheen_cloth.glb", "soup:500000"),
)
HOLED = "stanford_bunny.ply", "holed:stanford_armadillo.ply", "holed:stanford_dragon.ply"
MODELS = tuple(f"model:../assets/{each.name}" for each in sorted((DATA.parent / "assets").glob("*_*.*")))
EVERY_SIZE = CLEAN, (128, 512, 1024)
VOXEL_CASES = ("cow.obj", "stanford_dragon.ply"), (64, 512, 1024)
Contender = Callable[..., Any]


@dataclass(frozen=True)
class Race:
    ours: Feature | Contender
    peer: Contender | None
    inputs: tuple[str, ...] = "cow.obj", "turned:fandisk.obj", "stanford_armadillo.ply", "hammer.ply"
    across: tuple[int, ...] = 128, 512
    command_peer: Contender | None = None


def _step(name: str, operands: int = 0, **settings: object) -> Feature:
    return Feature({"type": name, **settings}, operands=operands)


RACES = {
    "models": Race(Feature(), run.remesh_modifier, MODELS, (256,), run.blender_script),
    "remesh": Race(Feature(), run.remesh_modifier, *EVERY_SIZE, run.blender_script),
    "untuned": Race(Feature(), run.remesh_modifier, UNTUNED, (128, 512, 1024), run.blender_script),
    "small": Race(Feature(), run.remesh_modifier, ("slivers:40", "knot:200"), (24,)),
    "dirty": Race(Feature(), run.remesh_modifier, DIRTY),
    "holes": Race(Feature(), run.meshlib_holes, DIRTY, (128,)),
    "from_mesh": Race(run.from_mesh, run.openvdb_convert, *EVERY_SIZE),
    "volume": Race(Feature(output={"type": "volume"}), run.openvdb_write),
    "offset": Race(_step("offset", distance="10vx"), peer.meshlib_offset),
    "far_offset": Race(_step("offset", distance="50vx"), _step("offset", distance="10vx").operator, across=(512,)),
    "close": Race(_step("close", distance="10vx"), peer.meshlib_twice(10)),
    "open": Race(_step("open", distance="3vx"), peer.meshlib_twice(-3)),
    "hollow": Race(_step("hollow", thickness="1.5%"), peer.meshlib_hollow),
    "mean_curvature": Race(_step("smooth", method="mean_curvature"), peer.nodes_filter("MeanCurvature")),
    "taubin": Race(_step("smooth", method="taubin"), peer.nodes_filter("Laplacian")),
    "gaussian": Race(_step("smooth", method="gaussian"), peer.nodes_filter("Mean")),
    "median": Race(_step("smooth", method="median"), peer.nodes_filter("Median")),
    "union": Race(_step("union", 1), peer.nodes_boolean("UNION", 1)),
    "intersection": Race(_step("intersection", 1), peer.nodes_boolean("INTERSECT", 1)),
    "difference": Race(_step("difference", 1), peer.nodes_boolean("DIFFERENCE", 1)),
    "differences": Race(_step("difference", 150), peer.nodes_boolean("DIFFERENCE", 150)),
    "extrude": Race(_step("extrude"), peer.meshlib_undercuts),
    "split": Race(_step("split", operand=peer.KNIFE, clearance="2vx"), peer.meshlib_split),
    "displace": Race(_step("displace", strength="2%", size="10%", detail=3), peer.nodes_noise),
    "thicken_side": Race(
        Feature({"type": "thicken", "thickness": "6vx", "side": "front"}), peer.meshlib_thicken, ("sheen_cloth.glb",)
    ),
    # No peer has these steps, so they race one that only remeshes.
    **{
        name: Race(_step(name), run.remesh_modifier)
        for name in ("redistance", "fill_cavities", "remove_islands", "thicken", "fill_orthographic")
    },
    **{
        f"{name}_voxels": Race(_step(f"{name}_voxels"), run.remesh_modifier)
        for name in ("dilate", "erode", "open", "close", "surface")
    },
    "blocks": Race(Feature(output={"type": "blocks"}), peer.blocks_modifier),
    "points": Race(Feature(output={"type": "points"}), None),
    "attributes": Race(*output.ATTRIBUTES),
    "groups": Race(*output.GROUPS),
    "sharp": Race(Feature(output={"sharp": True}), output.meshlib_sharp),
    "sharp_cost": Race(Feature(output={"sharp": True}).operator, Feature().operator),
    "keep_source": Race(Feature(output={"keep_source": True}).operator, Feature().operator, HOLED, (256, 512)),
    "tolerance": Race(Feature(output={"tolerance": "0.1vx"}), output.adaptive_modifier),
    "decimate": Race(Feature(output={"tolerance": "0.1vx"}), output.remesh_and_decimate),
    "dilate": Race(*voxel.DILATE, *VOXEL_CASES),
    "closing": Race(*voxel.CLOSE, *VOXEL_CASES),
    "fill": Race(*voxel.FILL, *VOXEL_CASES),
    "mesh_dilate": Race(voxel.voxelize_and_dilate, voxel.nodes_dilate, *VOXEL_CASES),
    "voxelize": Race(voxel.voxelize, voxel.open3d_voxelize, *VOXEL_CASES),
    "down_sample": Race(voxel.thin_points, voxel.open3d_thin_points, VOXEL_CASES[0][1:], VOXEL_CASES[1]),
}


def seconds(contender: Contender, name: str, across: int) -> tuple[float, dict[str, float]]:
    mesh = load(name)
    with contender(mesh, voxel_size(mesh, across)) as call, timed_stages() as stages:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start, stages


def megabytes(contender: Contender, name: str, across: int) -> str:
    """Give the growth of this process's peak memory, where Linux tells it."""
    if sys.platform != "linux":
        return ""

    def now(label: str) -> float:
        return int(re.search(rf"{label}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    with contender(load(name), voxel_size(load(name), across)) as call:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = now("VmRSS")
        call()
        return f"{now('VmHWM') - before:.0f}"


def run_race(race: Race, interface: str, options: argparse.Namespace, say: Callable[..., None]) -> None:
    ours = race.ours.interfaces[interface] if isinstance(race.ours, Feature) else race.ours
    rival = race.command_peer if interface == "command" else race.peer
    sides = [ours, rival] if rival and not options.alone else [ours]
    ratios = []
    say("| Input | Across | Ours / peer, ms | Ratio | Peak, MB | Our stages, ms |\n" + "| --- " * 6 + "|")
    for name in options.inputs or race.inputs:
        for side in sides:
            seconds(side, name, 128)
        for across in options.across or race.across:
            runs, deadline = [], time.perf_counter() + options.budget
            while not runs or (len(runs) < 15 and time.perf_counter() < deadline):
                runs.append([seconds(side, name, across) for side in sides])
            times = [statistics.median(each[0] for each in column) for column in zip(*runs, strict=True)]
            if len(sides) > 1:
                ratios.append(times[1] / times[0])
            peaks = " / ".join(
                megabytes(side, name, across) for side in sides if options.memory and interface != "command"
            )
            stages = ", ".join(f"{stage} {1000 * spent:.0f}" for stage, spent in runs[-1][0][1].items() if spent > 5e-4)
            shown = " / ".join(f"{1000 * each:.{each < 0.02:d}f}" for each in times)
            say(f"| {name} | {across} | {shown} | {f'{ratios[-1]:.1f}' if ratios else ''} | {peaks} | {stages} |")
    if ratios:
        say(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}, worst {min(ratios):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", default=RACES, help=f"any of {', '.join(RACES)}")
    parser.add_argument("--through", nargs="+", default=list(Feature().interfaces), choices=Feature().interfaces)
    parser.add_argument("--inputs", nargs="+", help="names in ../shared/data, paths, or made-up ones as in inputs.py")
    parser.add_argument("--across", nargs="+", type=int, help="voxels along the longest side")
    parser.add_argument("--budget", type=float, default=1, help="repeat a case, up to 15 times, for this many seconds")
    parser.add_argument("--no-memory", dest="memory", action="store_false", help="skip the runs that measure memory")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    out = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Blender reports every operator there.
    for title in options.races:
        is_feature = isinstance(RACES[title].ours, Feature)
        for interface in options.through if is_feature else [""]:
            print(f"\n{title}, through {interface}\n" if is_feature else f"\n{title}\n", file=out)
            run_race(RACES[title], interface, options, lambda text: print(text, file=out))


if __name__ == "__main__":
    main()
