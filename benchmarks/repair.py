"""Remesh every model in a folder, here and with the peers, and measure how like it each result is. Prints Markdown."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import contenders as run
import numpy as np
from cutaway import save_cutaways
from inputs import DATA, Mesh, load, voxel_size
from likeness import likeness

from voxelsmith.backend import LevelSet
from voxelsmith.scene.files.importing import IMPORTERS


def ours(mesh: Mesh, size: float) -> Mesh:
    return LevelSet.from_mesh(*mesh, size).to_mesh()


def remesh_modifier(mesh: Mesh, size: float) -> Mesh:
    with run.in_scene(mesh) as (source,):
        source.modifiers.new("Remesh", "REMESH").voxel_size = size
        result = source.evaluated_get(run.bpy.context.evaluated_depsgraph_get()).data
        vertices = np.empty((len(result.vertices), 3), np.float32)
        faces = np.empty((len(result.loop_triangles), 3), np.int32)
        result.vertices.foreach_get("co", vertices.ravel())
        result.loop_triangles.foreach_get("vertices", faces.ravel())
        return vertices, faces


def meshlib(mesh: Mesh, size: float) -> Mesh:
    from meshlib import mrmeshnumpy

    with run.meshlib_holes(mesh, size) as call:
        result = call()
    return mrmeshnumpy.getNumpyVerts(result), mrmeshnumpy.getNumpyFaces(result.topology)


TOOLS: dict[str, Callable[[Mesh, float], Mesh]] = {
    "Remesh modifier": remesh_modifier,
    "MeshLib": meshlib,
    "Voxelsmith": ours,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", type=Path, default=[DATA.parent / "assets"], help="folders or files")
    parser.add_argument("--across", type=int, default=256, help="voxels along the longest side")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--picture", type=Path, help="also draw the models and results, cut open, into this PNG")
    options = parser.parse_args()
    out = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Blender reports every import there.
    listed = (path for each in options.inputs for path in (sorted(each.iterdir()) if each.is_dir() else [each]))
    paths = [path.resolve() for path in listed if path.suffix.lower() in IMPORTERS]
    tools = {name: tool for name, tool in TOOLS.items() if tool is ours or not options.alone}
    passes, rows = dict.fromkeys(tools, 0), []
    print("Lost / covered / empty, in percent. Bold is over a limit.\n", file=out)
    print(f"| Model | {' | '.join(tools)} |\n" + "| --- " * (len(tools) + 1) + "|", file=out)
    for path in paths:
        mesh = load(str(path))
        results, cells = {name: tool(mesh, voxel_size(mesh, options.across)) for name, tool in tools.items()}, []
        for name, result in results.items():
            found = likeness(mesh, result, voxel_size(mesh, options.across))
            passes[name] += found.holds
            shares = f"{100 * found.lost:.1f} / {100 * found.covered:.1f} / {100 * found.empty:.0f}"
            cells.append(shares if found.holds else f"**{shares}**")
        print(f"| {path.name} | {' | '.join(cells)} |", file=out)
        if options.picture:
            axes = [2, 0, 1] if path.suffix.lower() in (".glb", ".gltf") else [0, 1, 2]  # In glTF, Y is up.
            rows.append({name: (each[0][:, axes], each[1]) for name, each in ({"Source": mesh} | results).items()})
    print(f"| Within all limits | {' | '.join(f'{count} of {len(paths)}' for count in passes.values())} |", file=out)
    if options.picture:
        save_cutaways(rows, options.picture)


if __name__ == "__main__":
    main()
