"""Read and write mesh files with Blender's importers and exporters, in the files' own axes and units."""

from codecs import BOM_UTF8
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
import numpy as np
from mathutils import Matrix

from ..backend.errors import VoxelsmithError, unknown
from ..backend.files import VOLUME_SUFFIXES, replacing
from ..backend.inputs import Geometry
from ..backend.outputs import Output
from .data import fill_mesh
from .looks import write_materials
from .sources import read_objects, volume_file

_SELF_CONTAINED = ".obj", ".ply", ".stl", ".glb", ".fbx"  # The others may refer to further files.
_AS_STORED = {"forward_axis": "Y", "up_axis": "Z"}
_Y_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # From Blender's axes back to a Y-up file's.


def _import_gltf(path: str) -> np.ndarray:
    bpy.ops.import_scene.gltf(filepath=path, loglevel=40, disable_bone_shape=True)
    return _Y_UP


def _import_fbx(path: str) -> np.ndarray:
    from io_scene_fbx import parse_fbx

    bpy.ops.import_scene.fbx(filepath=path, use_manual_orientation=True, axis_forward="Y", axis_up="Z")
    settings = (
        table for block in parse_fbx.parse(path)[0].elems if block.id == b"GlobalSettings" for table in block.elems
    )
    centimetres = next(
        (row.props[4] for table in settings for row in table.elems if row.props[0] == b"UnitScaleFactor"), 1
    )
    return np.eye(3) * 100 / centimetres


def _import_usd(path: str) -> np.ndarray:
    bpy.ops.wm.usd_import(
        filepath=path, apply_unit_conversion_scale=False, import_materials=False, set_frame_range=False
    )
    bpy.utils.expose_bundled_modules()
    from pxr import Usd, UsdGeom

    return _Y_UP if UsdGeom.GetStageUpAxis(Usd.Stage.Open(path, Usd.Stage.LoadNone)) == "Y" else np.eye(3)


def _as_blender_reads(path: Path, folder: str) -> str:
    """Copy a file into the form that Blender's importer takes, where it would otherwise misread it without a word."""
    given = path.read_bytes()
    content, is_stl = given.removeprefix(BOM_UTF8), path.suffix.lower() == ".stl"
    binary_size = 84 + 50 * int.from_bytes(given[80:84], "little")
    if is_stl and binary_size <= len(given):
        content = given[:binary_size]
    elif is_stl:
        content = content.lower().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if b"endsolid" not in content[content.rfind(b"endfacet") :]:
            raise OSError("it is cut short, or is not an STL file")
    elif b"\n" not in content:
        content = content.replace(b"\r", b"\n")
    if content == given:
        return str(path)
    Path(folder, path.name).write_bytes(content)
    return str(Path(folder, path.name))


def _unconverted(name: str) -> Callable[[str], np.ndarray]:
    def load(path: str) -> np.ndarray:
        with TemporaryDirectory() as folder:
            getattr(bpy.ops.wm, name)(filepath=_as_blender_reads(Path(path), folder), **_AS_STORED)
        return np.eye(3)

    return load


# Each gives the matrix that undoes its conversion of axes and units.
IMPORTERS = {
    **{f".{name}": _unconverted(f"{name}_import") for name in ("obj", "ply", "stl")},
    **dict.fromkeys((".glb", ".gltf"), _import_gltf),
    **dict.fromkeys((".usd", ".usda", ".usdc", ".usdz"), _import_usd),
    ".fbx": _import_fbx,
}
EXPORTERS: dict[str, Callable[[str], object]] = {
    ".obj": lambda path: bpy.ops.wm.obj_export(
        filepath=path, export_selected_objects=True, export_materials=False, export_normals=False, **_AS_STORED
    ),
    ".ply": lambda path: bpy.ops.wm.ply_export(
        filepath=path, export_selected_objects=True, export_uv=False, **_AS_STORED
    ),
    ".stl": lambda path: bpy.ops.wm.stl_export(filepath=path, export_selected_objects=True, **_AS_STORED),
    ".glb": lambda path: bpy.ops.export_scene.gltf(
        filepath=path, use_selection=True, export_yup=False, export_normals=False
    ),
}


def clear_scene() -> None:
    """Remove every object and mesh. Only for a process that holds no one's work."""
    bpy.data.batch_remove([*bpy.data.objects, *bpy.data.meshes])


def import_file(path: Path) -> tuple[list[bpy.types.Object], np.ndarray]:
    """Import a mesh file into the scene. Gives its objects, and the frame in which they have its coordinates."""
    if not path.is_file():
        raise VoxelsmithError(f"Cannot read {path}: {'it is not a file' if path.exists() else 'there is no such file'}")
    if path.suffix.lower() not in IMPORTERS:
        raise VoxelsmithError(f"Cannot read {path}: {unknown('format', path.suffix, [*IMPORTERS, *VOLUME_SUFFIXES])}")
    before, frame = set(bpy.data.objects), np.eye(4)
    try:
        frame[:3, :3] = np.linalg.inv(IMPORTERS[path.suffix.lower()](str(path.resolve())))
    except (RuntimeError, OSError) as error:
        raise VoxelsmithError(f"Cannot read {path}: {_reason(error)}") from error
    objects = [each for each in bpy.data.objects if each not in before]
    if not any(
        each.is_instancer or each.type == "POINTCLOUD" or (each.type == "MESH" and each.data.vertices)
        for each in objects
    ):
        raise VoxelsmithError(f"Cannot read {path}: it has no faces or points, or is not a valid {path.suffix} file")
    return objects, frame


def read_geometry(path: Path) -> Geometry:
    """Read a mesh or volume file, and leave Blender as it was."""
    if path.suffix.lower() in VOLUME_SUFFIXES:
        return volume_file(path.absolute(), str(path))
    if path.suffix.lower() not in _SELF_CONTAINED:
        return _read_unchanged.__wrapped__(path, None)
    return _read_unchanged(
        path.absolute() if path.is_file() else path,
        (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None,
    )


@lru_cache(4)
def _read_unchanged(path: Path, _stamp: object) -> Geometry:
    layer, render = bpy.context.view_layer, bpy.context.scene.render
    layer.update()
    before, selected = set(bpy.data.user_map()), list(layer.objects.selected)
    kept = layer.objects.active, layer.active_layer_collection, render.fps, render.fps_base
    try:
        return Geometry.of([read_objects(*import_file(path))])
    finally:
        bpy.data.batch_remove(set(bpy.data.user_map()) - before)
        layer.objects.active, layer.active_layer_collection, render.fps, render.fps_base = kept
        for each in selected:
            each.select_set(True)


def write_file(mesh: Output, path: Path) -> int:
    """Add a mesh to the scene as the only selected object, export it, and count its faces."""
    result = bpy.data.objects.new(path.stem, bpy.data.meshes.new(path.stem))
    write_materials(result.data, mesh.looks.materials)
    fill_mesh(result, mesh)
    result.matrix_world = Matrix.Translation(mesh.origin)
    bpy.context.scene.collection.objects.link(result)
    for each in bpy.context.scene.objects:
        each.select_set(each == result)
    with replacing(path) as draft:
        try:
            EXPORTERS[draft.suffix](str(draft.resolve()))
        except RuntimeError as error:
            raise VoxelsmithError(f"Cannot write {path}: {_reason(error)}") from error
    return len(result.data.polygons)


def _reason(error: Exception) -> str:
    """Give an operator's message without the traceback that Python importers put before it."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Location:")]
    return lines[-1].removeprefix("Error: ") if lines else type(error).__name__
