"""The same jobs done by Voxelsmith and by its peers. Each sets up, then yields the call to time."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
import numpy as np
from inputs import Mesh, Model

import voxelsmith
from voxelsmith.backend import LevelSet, cache
from voxelsmith.backend.io.vdb.reading import openvdb
from voxelsmith.scene.files.importing import clear_scene, import_file

Timed = Iterator[Callable[[], object]]
voxelsmith.register()


def _add_object(mesh: Mesh) -> bpy.types.Object:
    vertices, faces = mesh
    data = bpy.data.meshes.new("Source")
    data.vertices.add(len(vertices))
    data.loops.add(faces.size)
    data.polygons.add(len(faces))
    data.attributes["position"].data.foreach_set("vector", vertices.ravel())
    data.attributes[".corner_vert"].data.foreach_set("value", faces.ravel())
    data.polygons.foreach_set("loop_start", np.arange(0, faces.size, 3, dtype=np.int32))
    data.update(calc_edges=True)
    bpy.context.scene.collection.objects.link(added := bpy.data.objects.new("Source", data))
    return added


@contextmanager
def in_scene(first: Mesh, *others: Mesh) -> Iterator[list[bpy.types.Object]]:
    """Hold only these meshes in the scene, evaluated, with the first selected. Yields an object for each."""
    clear_scene()
    cache.clear()
    parts = import_file(first.path).objects if isinstance(first, Model) else [_add_object(first)]
    for each in parts:
        each.select_set(each.type == "MESH")
    bpy.context.view_layer.objects.active = next(each for each in parts if each.type == "MESH")
    objects = [bpy.context.object, *map(_add_object, others)]
    bpy.context.view_layer.update()
    yield objects
    clear_scene()


@contextmanager
def remesh_modifier(mesh: Mesh, size: float) -> Timed:
    with in_scene(mesh):
        if isinstance(mesh, Model):  # The modifier needs one unscaled object. Making that is not timed.
            bpy.ops.object.convert(target="MESH")
            bpy.ops.object.make_single_user(obdata=True)
            bpy.ops.object.parent_clear(type="CLEAR_KEEP_TRANSFORM")
            bpy.ops.object.join()
            bpy.ops.object.transform_apply()
            bpy.context.view_layer.update()
        bpy.context.object.modifiers.new("Remesh", "REMESH").voxel_size = size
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
source, result, size = sys.argv[1:]
kind = source.rsplit(".", 1)[1]
bpy.data.batch_remove(list(bpy.data.objects))
if kind == "glb":
    bpy.ops.import_scene.gltf(filepath=source, disable_bone_shape=True)
    bpy.ops.object.make_single_user(obdata=True)
    bpy.ops.object.parent_clear(type="CLEAR_KEEP_TRANSFORM")
    bpy.ops.object.transform_apply()
else:
    getattr(bpy.ops.wm, kind + "_import")(filepath=source)
meshes = [each for each in bpy.context.selected_objects if each.type == "MESH"]
bpy.context.view_layer.objects.active = meshes[0]
if len(meshes) > 1:
    bpy.ops.object.join()
meshes[0].modifiers.new("Remesh", "REMESH").voxel_size = float(size)
(bpy.ops.export_scene.gltf if kind == "glb" else getattr(bpy.ops.wm, kind + "_export"))(filepath=result)
"""


def files_for(mesh: Mesh) -> tuple[str, str]:
    """Give the input and the output of a process. A model comes back in its own format."""
    return (str(mesh.path), f"./out{mesh.path.suffix}") if isinstance(mesh, Model) else ("./0.ply", "./out.ply")


@contextmanager
def run_process(meshes: list[Mesh], *words: str) -> Timed:
    """Run Python in a folder that holds the meshes as 0.ply, 1.ply and so on."""
    with TemporaryDirectory() as folder:
        for number, mesh in enumerate(meshes):
            with in_scene(mesh[:]):
                bpy.ops.wm.ply_export(filepath=str(Path(folder, f"{number}.ply")))
        yield lambda: subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)


def blender_script(mesh: Mesh, size: float) -> Timed:
    return run_process([mesh], "-c", _BLENDER_SCRIPT, *files_for(mesh), str(size))
