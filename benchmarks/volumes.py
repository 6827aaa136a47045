"""Time particles, fog and attribute grids beside Blender 5's nodes, through the operator. Prints Markdown."""

import argparse
import ctypes
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import bpy
import numpy as np

import voxelsmith
from voxelsmith.backend import cache
from voxelsmith.backend.runtime.progress import timed_stages
from voxelsmith.scene.files.importing import clear_scene

_RADIUS = 1.25  # In spacings of the particles. A voxel is one spacing.
_FALLOFF = 12  # Voxels.
Side = Callable[[bpy.types.Object, float], None]


def add_particles(options: argparse.Namespace) -> tuple[bpy.types.Object, float]:
    """Add a wavy pool, jittered as a solver seeds it, in no order and with radii that vary by a tenth."""
    random, side = np.random.default_rng(0), round((4 * options.points) ** (1 / 3))
    points = np.indices((side, side, side // 4), np.float32).reshape(3, -1).T
    points = random.permutation(points + random.random(points.shape, np.float32))
    points[:, 2] += side / 16 * np.sin(points[:, 0] * (12 / side)) * np.cos(points[:, 1] * (9 / side))
    data = bpy.data.pointclouds.new("Pool")
    data.resize(len(points))
    data.attributes["position"].data.foreach_set("vector", points.ravel() / side)
    radii = random.uniform(0.9, 1.1, len(points)).astype(np.float32) * (options.radius / side)
    data.attributes.new("radius", "FLOAT", "POINT").data.foreach_set("value", radii)
    bpy.context.scene.collection.objects.link(added := bpy.data.objects.new("Pool", data))
    return added, 1 / side


def add_model(options: argparse.Namespace) -> tuple[bpy.types.Object, float]:
    bpy.ops.mesh.primitive_monkey_add()
    bpy.ops.object.modifier_add(type="SUBSURF")
    bpy.context.object.modifiers[0].levels = 3
    bpy.ops.object.convert(target="MESH")
    model = bpy.context.object
    colours = np.random.default_rng(0).random(4 * len(model.data.vertices), np.float32)
    model.data.attributes.new("color", "FLOAT_COLOR", "POINT").data.foreach_set("color", colours)
    return model, max(model.dimensions) / options.across


def ours(source: bpy.types.Object, size: float, **recipe: object) -> None:
    bpy.ops.voxelsmith.run(recipe=json.dumps({"voxel_size": size, **recipe}))


class Nodes:
    """Geometry nodes on an object."""

    def __init__(self, owner: bpy.types.Object) -> None:
        self.tree = bpy.data.node_groups.new("Peer", "GeometryNodeTree")
        for side in ("INPUT", "OUTPUT"):
            self.tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
        self.source = self.tree.nodes.new("NodeGroupInput").outputs[0]
        owner.modifiers.new("Peer", "NODES").node_group = self.tree

    def add(self, kind: str, inputs: dict[str, object], **settings: object) -> bpy.types.Node:
        node = self.tree.nodes.new(kind if kind.startswith("Node") else f"GeometryNode{kind}")
        for name, value in settings.items():
            setattr(node, name, value)
        for name, value in inputs.items():
            if isinstance(value, bpy.types.Node | bpy.types.NodeSocket):
                self.tree.links.new(value.outputs[0] if isinstance(value, bpy.types.Node) else value, node.inputs[name])
            else:
                node.inputs[name].default_value = value
        return node


def nodes_particles(source: bpy.types.Object, size: float) -> None:
    nodes = Nodes(source)
    grid = nodes.add(
        "PointsToSDFGrid", {"Points": nodes.source, "Radius": nodes.add("InputRadius", {}), "Voxel Size": size}
    )
    nodes.add("NodeGroupOutput", {"Geometry": nodes.add("GridToMesh", {"Grid": grid, "Threshold": 0})})


def nodes_fog(source: bpy.types.Object, size: float, with_colour: bool = False) -> None:
    nodes = Nodes(source)
    fog = nodes.add("MeshToDensityGrid", {"Mesh": nodes.source, "Voxel Size": size, "Gradient Width": _FALLOFF * size})
    volume = nodes.add("StoreNamedGrid", {"Name": "density", "Grid": fog})
    if with_colour:
        colour = nodes.add("InputNamedAttribute", {"Name": "color"}, data_type="FLOAT_VECTOR")
        nearest = nodes.add("SampleNearestSurface", {"Mesh": nodes.source, "Value": colour}, data_type="FLOAT_VECTOR")
        grids = nodes.add("FieldToGrid", {"Topology": nodes.add("GridVoxelize", {"Grid": fog})})
        grids.grid_items.new("VECTOR", "color")
        nodes.tree.links.new(nearest.outputs[0], grids.inputs["color"])
        inputs = {"Volume": volume, "Name": "color", "Grid": grids.outputs["color"]}
        volume = nodes.add("StoreNamedGrid", inputs, data_type="VECTOR_FLOAT")
    nodes.add("NodeGroupOutput", {"Geometry": volume})


_FOG = {"type": "volume", "fog": True, "falloff": f"{_FALLOFF}vx"}
RACES = {
    "particles": (add_particles, ours, nodes_particles),
    "liquid": (add_particles, partial(ours, point_blend=3, steps=[{"type": "fill_cavities"}]), nodes_particles),
    "fog": (add_model, partial(ours, output=_FOG), nodes_fog),
    "attributes": (add_model, partial(ours, output=_FOG | {"attributes": True}), partial(nodes_fog, with_colour=True)),
}


def _megabytes(label: str) -> float:
    return int(re.search(rf"{label}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def measure(race: str, side: Side, options: argparse.Namespace) -> tuple[float, float, dict[str, float]]:
    """Return the seconds, the growth of the peak memory where Linux tells it, and our stages."""
    clear_scene()
    cache.clear()
    source, size = RACES[race][0](options)
    source.select_set(True)
    bpy.context.view_layer.objects.active = source
    bpy.context.view_layer.update()
    if is_linux := sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _megabytes("VmRSS") if is_linux else 0
    with timed_stages() as stages:
        start = time.perf_counter()
        side(source, size)
        bpy.context.view_layer.update()
        seconds = time.perf_counter() - start
    peak = _megabytes("VmHWM") - before if is_linux else np.nan
    made = bpy.context.object.evaluated_get(bpy.context.evaluated_depsgraph_get()).evaluated_geometry()
    assert made.volume or made.mesh.polygons, "It made nothing"
    return seconds, peak, stages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", default=RACES, help=f"any of {', '.join(RACES)}")
    parser.add_argument("--points", type=int, default=5_000_000)
    parser.add_argument("--radius", type=float, default=_RADIUS, help="of the particles, in voxels")
    parser.add_argument("--across", type=int, default=256, help="voxels along the longest side of the fog")
    parser.add_argument("--runs", type=int, default=3, help="of each side, after one to warm up")
    options = parser.parse_args()
    out = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Blender reports every operator there.
    voxelsmith.register()
    print("| Race | Ours / nodes, ms | Ratio | Peak, MB | Our stages, ms |\n" + "| --- " * 5 + "|", file=out)
    for race in options.races:
        runs = [[measure(race, side, options) for side in RACES[race][1:]] for _ in range(options.runs + 1)][1:]
        times, peaks = ([statistics.median(run[side][what] for run in runs) for side in (0, 1)] for what in (0, 1))
        stages = ", ".join(f"{stage} {1000 * spent:.0f}" for stage, spent in runs[-1][0][2].items() if spent > 5e-4)
        figures = f"{1000 * times[0]:.0f} / {1000 * times[1]:.0f} | {times[1] / times[0]:.1f}"
        print(f"| {race} | {figures} | {peaks[0]:.0f} / {peaks[1]:.0f} | {stages} |", file=out)


if __name__ == "__main__":
    main()
