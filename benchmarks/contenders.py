"""The same jobs done by Voxelsmith and by its peers. Each sets up, then yields the call to time."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
import numpy as np
from inputs import Mesh

import voxelsmith
from voxelsmith.backend import LevelSet, cache
from voxelsmith.backend.io.vdb import openvdb
from voxelsmith.scene.files.importing import clear_scene

Timed = Iterator[Callable[[], object]]
voxelsmith.register()


@contextmanager
def in_scene(*meshes: Mesh) -> Iterator[list[bpy.types.Object]]:
    """Hold only these meshes in the scene, evaluated, with the first selected."""
    objects = []
    clear_scene()
    cache.clear()
    for vertices, faces in meshes:
        data = bpy.data.meshes.new("Source")
        data.vertices.add(len(vertices))
        data.loops.add(faces.size)
        data.polygons.add(len(faces))
        data.attributes["position"].data.foreach_set("vector", vertices.ravel())
        data.attributes[".corner_vert"].data.foreach_set("value", faces.ravel())
        data.polygons.foreach_set("loop_start", np.arange(0, faces.size, 3, dtype=np.int32))
        data.update(calc_edges=True)
        objects.append(bpy.data.objects.new("Source", data))
        bpy.context.scene.collection.objects.link(objects[-1])
    objects[0].select_set(True)
    bpy.context.view_layer.objects.active = objects[0]
    bpy.context.view_layer.update()
    yield objects
    clear_scene()


@contextmanager
def remesh_modifier(mesh: Mesh, size: float) -> Timed:
    with in_scene(mesh) as (source,):
        source.modifiers.new("Remesh", "REMESH").voxel_size = size
        yield bpy.context.view_layer.update


@contextmanager
def from_mesh(mesh: Mesh, size: float) -> Timed:
    """Include the distances, which are not computed until they are read."""
    yield lambda: LevelSet.from_mesh(*mesh, size, device="cpu").sample(mesh[0][:1])


@contextmanager
def openvdb_convert(mesh: Mesh, size: float) -> Timed:
    vdb, faces = openvdb(), mesh[1].astype(np.uint32)
    transform = vdb.createLinearTransform(size)
    yield lambda: vdb.FloatGrid.createLevelSetFromPolygons(mesh[0], faces, transform=transform, halfWidth=3.0)


@contextmanager
def openvdb_write(mesh: Mesh, size: float) -> Timed:
    with openvdb_convert(mesh, size) as convert, TemporaryDirectory() as folder:
        yield lambda: openvdb().write(str(Path(folder, "out.vdb")), grids=[convert()])


@contextmanager
def meshlib_holes(mesh: Mesh, size: float) -> Timed:
    from meshlib import mrmeshnumpy, mrmeshpy

    source, settings = mrmeshnumpy.meshFromFacesVerts(mesh[1], mesh[0]), mrmeshpy.OffsetParameters()
    settings.voxelSize, settings.signDetectionMode = size, mrmeshpy.SignDetectionMode.HoleWindingRule
    yield lambda: mrmeshpy.offsetMesh(source, 0.0, settings)


_BLENDER_SCRIPT = """
import sys, bpy
bpy.ops.wm.ply_import(filepath=sys.argv[1])
bpy.context.object.modifiers.new("Remesh", "REMESH").voxel_size = float(sys.argv[3])
bpy.ops.wm.ply_export(filepath=sys.argv[2], export_selected_objects=True)
"""


@contextmanager
def run_process(meshes: list[Mesh], *words: str) -> Timed:
    """Run Python in a folder that holds the meshes as 0.ply, 1.ply and so on."""
    with TemporaryDirectory() as folder:
        for number, mesh in enumerate(meshes):
            with in_scene(mesh):
                bpy.ops.wm.ply_export(filepath=str(Path(folder, f"{number}.ply")))
        yield lambda: subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)


def blender_script(mesh: Mesh, size: float) -> Timed:
    return run_process([mesh], "-c", _BLENDER_SCRIPT, "./0.ply", "./out.ply", str(size))
