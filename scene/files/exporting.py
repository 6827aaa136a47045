"""Write results with Blender's exporters. Coordinates are written as they are, and only labelled."""

import base64
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import bpy
from bpy_extras.io_utils import axis_conversion
from mathutils import Matrix

from ...backend.errors import CutShortError, VoxelsmithError
from ...backend.geometry.meshes import Output
from ...backend.geometry.precision import require_precision
from ...backend.io.atomic import patiently, replacing
from ...backend.io.formats import USD_SUFFIXES, Convention, material_library
from ...backend.io.truncation import require_written
from ..data.attributes import write_materials
from ..data.fill import fill_mesh
from ..data.selection import select_only
from .importing import AS_STORED, file_operators

# For each face, in Blender and its exporter.
EXPORT_BYTES = {".obj": 150, ".stl": 200, ".ply": 350, ".glb": 900, ".gltf": 1200, ".fbx": 900}
_FINEST_OBJ_VOXEL = 2e-5  # In the file's units.
_FIXED_AXES = {".glb": Convention("Y", "-Z", 1), ".gltf": Convention("Y", "-Z", 1), ".blend": Convention(metres=1)}
_WITHOUT_TRANSFORMS = ".obj", ".ply", ".stl"
_SELECTED = {"export_selected_objects": True, **AS_STORED}


def _relative(texture: Path, result: Path) -> str:
    return Path(os.path.relpath(texture, result.parent) if texture.anchor == result.anchor else texture).as_posix()


def _write_obj(draft: Path, path: Path, _convention: Convention) -> None:
    named = material_library(draft).with_suffix(".obj")
    mesh = bpy.context.object.data
    colors = bool(mesh.color_attributes)
    options = {"export_materials": any(mesh.materials), "export_normals": False, "export_colors": colors}
    bpy.ops.wm.obj_export(filepath=str(named), path_mode="ABSOLUTE", **options, **_SELECTED)
    content = named.read_bytes()
    if (content.count(b"\nv "), content.count(b"\nf ")) != (len(mesh.vertices), len(mesh.polygons)):
        raise CutShortError  # The format itself has no count and no ending.
    if any(mesh.materials):
        text = material_library(draft).read_bytes()
        if not all(b"newmtl " + name in text for name in re.findall(rb"\nusemtl (?!\(null\))(\S+)", content)):
            raise CutShortError
        for image in (Path(bpy.path.abspath(each.filepath)) for each in bpy.data.images if each.filepath):
            text = text.replace(image.as_posix().encode(), _relative(image, path).encode())
        material_library(draft).write_bytes(text)
    patiently(partial(named.replace, draft))


def _write_ply(draft: Path, _path: Path, _convention: Convention) -> None:
    bpy.ops.wm.ply_export(filepath=str(draft), export_uv=False, **_SELECTED)  # UVs would split vertices at seams.


def _write_stl(draft: Path, _path: Path, _convention: Convention) -> None:
    bpy.ops.wm.stl_export(filepath=str(draft), **_SELECTED)


def _write_gltf(draft: Path, _path: Path, _convention: Convention) -> None:
    binary = draft.with_suffix(".glb")
    options = {"export_yup": False, "export_normals": False, "export_animations": False}
    bpy.ops.export_scene.gltf(
        filepath=str(binary), use_selection=True, use_mesh_vertices=True, export_vertex_color="ACTIVE", **options
    )
    if draft != binary:  # One file, so that it appears whole.
        content = binary.read_bytes()
        end = 20 + int.from_bytes(content[12:16], "little")
        document = json.loads(content[20:end])
        for buffer in document.get("buffers", ()):  # One, or for an empty frame none.
            buffer["uri"] = "data:application/octet-stream;base64," + base64.b64encode(content[end + 8 :]).decode()
        draft.write_text(json.dumps(document))


def _write_fbx(draft: Path, _path: Path, convention: Convention) -> None:
    axes = {"axis_up": convention.up, "axis_forward": convention.forward, "use_space_transform": False}
    content = {"use_selection": True, "bake_anim": False, "path_mode": "COPY", "embed_textures": True}
    # The exporter's own scale stops at 0.001, so the unit goes through the scene's, which counts if it has a system.
    units, metres = bpy.context.scene.unit_settings, convention.metres or 1
    scale = {"global_scale": metres if units.system == "NONE" else 1, "apply_scale_options": "FBX_SCALE_ALL"}
    kept, units.scale_length = units.scale_length, metres
    try:
        bpy.ops.export_scene.fbx(filepath=str(draft), apply_unit_scale=True, **content, **axes, **scale)
    finally:
        units.scale_length = kept


def _write_usd(draft: Path, path: Path, convention: Convention) -> None:
    if not bpy.app.build_options.usd:
        raise OSError("this Blender was built without USD")
    layer = draft.with_suffix(".usdc") if draft.suffix == ".usdz" else draft
    known = bpy.ops.wm.usd_export.get_rna_type().properties
    textures = {"export_textures_mode": "KEEP"} if "export_textures_mode" in known else {"export_textures": False}
    bpy.ops.wm.usd_export(
        filepath=str(layer), selected_objects_only=True, relative_paths=False, convert_world_material=False, **textures
    )
    require_written(layer)
    getattr(bpy.utils, "expose_bundled_modules", tuple)()
    from pxr import Usd, UsdGeom, UsdUtils

    stage = Usd.Stage.Open(str(layer))
    UsdGeom.SetStageUpAxis(stage, "Y" if convention.up == "Y" else "Z")
    UsdGeom.SetStageMetersPerUnit(stage, convention.metres or 1)
    stage.GetDefaultPrim().ClearCustomData()  # Or Blender would take it for its own, and heed neither label.
    if layer == draft:
        UsdUtils.ModifyAssetPaths(stage.GetRootLayer(), lambda asset: _relative(Path(asset), path))
    stage.Save()
    del stage
    if layer != draft and not UsdUtils.CreateNewUsdzPackage(str(layer), str(draft)):
        raise OSError("it could not be packed")


@contextmanager
def saving_blend() -> Iterator[None]:
    """Name the true cause of a failed save, where Blender reports that of another call, such as "Success"."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise CutShortError from error


def _write_blend(draft: Path, _path: Path, convention: Convention) -> None:
    scene = bpy.data.scenes.new("Result")
    try:
        scene.unit_settings.scale_length = convention.metres or 1
        scene.collection.objects.link(bpy.context.object)
        scene.view_layers[0].update()
        with saving_blend():
            bpy.data.libraries.write(str(draft), {scene}, path_remap="ABSOLUTE")
    finally:
        bpy.data.scenes.remove(scene)


_WRITERS: dict[str, Callable[[Path, Path, Convention], None]] = {
    ".obj": _write_obj,
    ".ply": _write_ply,
    ".stl": _write_stl,
    ".fbx": _write_fbx,
    ".blend": _write_blend,
    **dict.fromkeys((".glb", ".gltf"), _write_gltf),
    **dict.fromkeys(USD_SUFFIXES, _write_usd),
}


def keeps_attributes(path: Path, sources: list[bpy.types.Object]) -> bool:
    """Tell whether a file could hold any of the sources' attributes, which otherwise need not be carried."""
    if path.suffix.lower() != ".ply":
        return path.suffix.lower() != ".stl"
    meshes = [each.data for each in sources if each.type in ("MESH", "POINTCLOUD")]
    is_volume = not sources or any(each.type == "VOLUME" for each in sources)  # A volume file brings no object.
    is_generated = any(each.modifiers or each.is_instancer for each in sources)
    if is_volume or is_generated or bpy.context.scene.render.use_motion_blur:  # The last may give a velocity.
        return True
    stored = (each for mesh in meshes for each in mesh.attributes if each.name != "position" and each.name[0] != ".")
    return any(each.domain == "POINT" or "COLOR" in each.data_type for each in stored)


def write_file(mesh: Output, path: Path, convention: Convention = Convention(), voxel_size: float = 1) -> int:  # noqa: B008
    """Export a mesh, whole or not at all, and count its faces. The scene is left as it was."""
    suffix = path.suffix.lower()
    if suffix == ".obj" and voxel_size < _FINEST_OBJ_VOXEL:
        raise VoxelsmithError(f"An .obj file has six decimals, too few for voxels of {voxel_size:.2g}; use .ply")
    if suffix == ".stl" and len(mesh.positions) and not len(mesh.faces):
        raise VoxelsmithError("An .stl file cannot hold points; use .ply")
    fixed = _FIXED_AXES.get(suffix)
    scale = (convention.metres or 1) if fixed and (convention.is_labelled or suffix != ".blend") else 1
    if suffix in _WITHOUT_TRANSFORMS or scale != 1:
        require_precision(mesh.positions, lambda _side: voxel_size, mesh.origin)
    with _as_only_selected(mesh, path.stem) as result, replacing(path, material_library(path).name) as draft:
        if fixed and convention.is_labelled:  # The mesh keeps its coordinates all the same.
            turn = axis_conversion(convention.forward, convention.up, fixed.forward, fixed.up).to_4x4()
            result.matrix_world = turn @ Matrix.Scale(scale, 4) @ result.matrix_world
            convention = fixed
        elif scale != 1:  # glTF is always in meters.
            result.data.transform(Matrix.Scale(scale, 4))
            result.matrix_world = Matrix.Translation(result.location * scale)
        with file_operators():
            _WRITERS[suffix](draft.resolve(), path.resolve(), convention)
        return len(result.data.polygons)


@contextmanager
def _as_only_selected(mesh: Output, name: str) -> Iterator[bpy.types.Object]:
    objects = bpy.context.view_layer.objects
    result = bpy.data.objects.new(name, bpy.data.meshes.new(name))
    active = objects.active
    selected = list(objects.selected)
    try:
        write_materials(result.data, mesh.attributes.materials)
        fill_mesh(result, mesh)
        result.matrix_world = Matrix.Translation(mesh.origin)
        if (lost := mesh.origin - result.matrix_world.translation).any():  # Transforms have only 32 bits.
            result.data.transform(Matrix.Translation(lost))
        bpy.context.scene.collection.objects.link(result)
        select_only(result)
        yield result
    finally:
        bpy.data.batch_remove([result, result.data])
        objects.active = active
        for each in selected:
            each.select_set(True)
