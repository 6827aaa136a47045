"""Time a frame of an animated stack, in full as a render gets it, beside Blender's Remesh modifier and SDF nodes."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from tempfile import TemporaryDirectory

import bpy
from contenders import in_scene
from inputs import knot, voxel_size

FRAMES = 8


def deform(source: bpy.types.Object) -> None:
    wave = source.modifiers.new("Wave", "WAVE")
    wave.height, wave.time_offset = 0.2, -50


def move(source: bpy.types.Object) -> None:
    for frame in (FRAMES, 1):
        source.location.x = source.rotation_euler.z = frame / 10
        source.keyframe_insert("location", frame=frame)
        source.keyframe_insert("rotation_euler", frame=frame)


def stack(_source: bpy.types.Object, size: float, _folder: str) -> None:
    bpy.ops.voxelsmith.run(recipe=json.dumps({"voxel_size": size}))


def baked(source: bpy.types.Object, size: float, folder: str) -> None:
    stack(source, size, folder)
    bpy.ops.voxelsmith.bake(frame_start=1, frame_end=FRAMES, directory=folder, format=".ply")


def modifier(source: bpy.types.Object, size: float, _folder: str) -> None:
    source.modifiers.new("Remesh", "REMESH").voxel_size = size


def nodes(source: bpy.types.Object, size: float, _folder: str) -> None:
    tree = bpy.data.node_groups.new("Remesh", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    kinds = "NodeGroupInput", "GeometryNodeMeshToSDFGrid", "GeometryNodeGridToMesh", "NodeGroupOutput"
    chain = [tree.nodes.new(kind) for kind in kinds]
    for before, after in pairwise(chain):
        tree.links.new(before.outputs[0], after.inputs[0])
    chain[1].inputs["Voxel Size"].default_value, chain[2].inputs["Threshold"].default_value = size, 0
    source.modifiers.new("Remesh", "NODES").node_group = tree


def frame_seconds(triangles: int, across: int, animate: Callable, remesh: Callable) -> float:
    mesh, seconds = knot(triangles), []
    bpy.context.scene.frame_set(1)
    with in_scene(mesh) as (source,), TemporaryDirectory() as folder:
        animate(source)
        remesh(source, voxel_size(mesh, across), folder)
        for frame in range(2, FRAMES + 1):
            start = time.perf_counter()
            bpy.context.scene.frame_set(frame)
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triangles", type=int, default=100_000)
    parser.add_argument("--across", type=int, default=256, help="voxels along the longest side")
    options = parser.parse_args()
    contenders = {"Stack": stack, "Its bake": baked, "Remesh modifier": modifier}
    contenders |= {"SDF nodes": nodes} if bpy.app.version >= (5, 0) else {}
    rows = [f"| Source, ms a frame | {' | '.join(contenders)} |", "| --- " * (1 + len(contenders)) + "|"]
    for title, animate in {"Deforms": deform, "Moves and turns": move, "Stands still": lambda _: None}.items():
        times = (frame_seconds(options.triangles, options.across, animate, each) for each in contenders.values())
        rows.append(f"| {title} | {' | '.join(f'{1000 * each:.1f}' for each in times)} |")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
