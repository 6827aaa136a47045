"""Time whole processes: a folder of mixed files, one small file, and the first run ever."""

import os
import shutil
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from inputs import DATA

_SUFFIXES = ".obj", ".ply", ".stl", ".glb", ".fbx", ".usd"
_PLAIN_SCRIPT = """
import sys, pathlib, bpy
wm, scenes = bpy.ops.wm, bpy.ops.import_scene
importers = {kind: getattr(wm, f"{kind}_import") for kind in ("obj", "ply", "stl", "usd")}
importers |= {"glb": scenes.gltf, "fbx": scenes.fbx}
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    bpy.data.batch_remove([*bpy.data.objects, *bpy.data.meshes, *bpy.data.materials, *bpy.data.images])
    importers[path.suffix[1:]](filepath=str(path))
    meshes = [each for each in bpy.data.objects if each.type == "MESH"]
    for each in bpy.data.objects:
        each.select_set(each in meshes)
    bpy.context.view_layer.objects.active = source = meshes[0]
    if len(meshes) > 1:
        bpy.ops.object.join()
    sides = (side / scale for side, scale in zip(source.dimensions, source.matrix_world.to_scale()))
    source.modifiers.new("Remesh", "REMESH").voxel_size = max(sides) / 256
    wm.ply_export(filepath=f"{sys.argv[2]}/{path.stem}.ply", export_selected_objects=True)
"""


def seconds(*words: object, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start


def main() -> None:
    with TemporaryDirectory() as name:
        inputs, ours, theirs = (Path(name, each) for each in ("in", "ours", "theirs"))
        for folder in (inputs, theirs):
            folder.mkdir()
        files = cycle(each for each in sorted(DATA.iterdir()) if each.suffix in _SUFFIXES)
        for number, path in enumerate(islice(files, 100)):
            shutil.copy(path, inputs / f"{number}_{path.name}")
        small = "-m", "voxelsmith", "run", DATA / "cow.obj", "-o", Path(name, "cow.ply")
        print(f"The first run ever: {seconds(*small, WARP_CACHE_PATH=f'{name}/kernels'):.1f} s")
        seconds("-m", "voxelsmith", "run", *sorted(inputs.iterdir())[:30], "-o", Path(name, "warming"))
        one, bare = (sorted(seconds(*words) for _ in range(5))[2] for words in (small, ("-c", "import bpy")))
        print(f"One small file: {one:.2f} s, against {bare:.2f} s for importing bpy")
        batch, script = (
            seconds("-m", "voxelsmith", "run", inputs, "-o", ours),
            seconds("-c", _PLAIN_SCRIPT, inputs, theirs),
        )
        print(f"100 files: {batch:.1f} s, against {script:.1f} s for a plain script, a ratio of {script / batch:.1f}")


if __name__ == "__main__":
    main()
