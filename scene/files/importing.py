"""Read mesh files with Blender's importers, in the files' own axes and units."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import lru_cache, partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote, unquote

import bpy
import numpy as np

from ...backend.errors import VoxelsmithError, reason_of, unknown
from ...backend.geometry.geometry import Geometry
from ...backend.io.formats import SUFFIXES, USD_SUFFIXES, VOLUME_SUFFIXES, Convention
from ...backend.io.gltf import compression_of, read_document, require_whole_buffers
from ...backend.io.mesh_files import plain_text, tidy_obj, tidy_ply, tidy_stl
from ..data.sources import read_objects, volume_file
from .fbx import import_fbx

AS_STORED = {"forward_axis": "Y", "up_axis": "Z"}
_SELF_CONTAINED = ".obj", ".ply", ".stl", ".glb", ".fbx"  # The others may take their shape from further files.
_Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])  # From a Y-up file's axes to Blender's.
_TIDIERS = {"obj": tidy_obj, "ply": tidy_ply, "stl": tidy_stl}
_Converted = tuple[np.ndarray, Convention, list[Path]]  # How the importer moved things, and what else it read.


@dataclass(frozen=True)
class Imported:
    objects: list[bpy.types.Object]
    frame: np.ndarray  # The objects have the file's coordinates in this.
    convention: Convention
    companions: list[Path]  # The other files that it draws on.


@contextmanager
def file_operators() -> Iterator[None]:
    """Run Blender's importers and exporters, with their faults as those of any other work on files."""
    try:
        with redirect_stdout(StringIO()):  # They print paths, which fails where the output's encoding lacks a letter.
            yield
    except RuntimeError as error:
        raise OSError(str(error)) from error


def _has_mark(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == BOM_UTF8


@contextmanager
def _copy_of(path: Path, content: bytes | None) -> Iterator[Path]:
    """Yield `path`, or a temporary copy with other `content` where Blender would refuse or misread the file."""
    if content is None:
        yield path
        return
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, path.name).write_bytes(content)
        yield Path(folder, path.name)


def _as_plain_text(path: Path) -> AbstractContextManager[Path]:
    """Yield an FBX or USD file, or a clean copy if it is text with a byte-order mark or lone carriage returns."""
    with path.open("rb") as file:
        start = file.read(256)
    is_odd = start.startswith(BOM_UTF8) or (start[:1] in b"#;" and b"\r" in start and b"\n" not in start)
    return _copy_of(path, plain_text(path.read_bytes()) if is_odd else None)


def _import_gltf(path: Path) -> _Converted:
    document = read_document(path.read_bytes())
    require_whole_buffers(document, path.parent)
    linked = [
        each
        for key in ("buffers", "images")
        for each in document.get(key, ())
        if each.get("uri", "data:")[:5] != "data:"
    ]
    companions = [path.parent / unquote(each["uri"]) for each in linked]
    for each, companion in zip(linked, companions, strict=True):
        each["uri"] = quote(companion.as_posix(), "/:")
    with _copy_of(path, json.dumps(document).encode() if _has_mark(path) else None) as readable:
        try:
            bpy.ops.import_scene.gltf(filepath=str(readable), loglevel=40, disable_bone_shape=True)
        except RuntimeError as error:
            if (name := compression_of(document)) and re.search("[Ll]ibrary|not available", str(error)):
                raise OSError(
                    f"it is compressed with {name}, and this build of Blender lacks the decoder. Export it without"
                    " compression, or use a current Blender from blender.org: blender -b --command voxelsmith"
                ) from error
            raise
    linear = _Y_UP / bpy.context.scene.unit_settings.scale_length
    return linear, Convention("Y", "-Z", 1, True), companions


def _import_fbx(path: Path) -> _Converted:
    with _as_plain_text(path) as readable:
        return *import_fbx(readable), []


def _import_usd(path: Path) -> _Converted:
    if not bpy.app.build_options.usd:
        raise OSError("this Blender was built without USD")
    getattr(bpy.utils, "expose_bundled_modules", tuple)()
    from pxr import Tf, Usd, UsdGeom

    known = bpy.ops.wm.usd_import.get_rna_type().properties
    unscaled = {key: False for key in ["apply_unit_conversion_scale"] if key in known}
    with _as_plain_text(path) as readable:
        try:
            stage = Usd.Stage.Open(str(readable))  # First, since Blender would keep the cause to its console.
        except Tf.ErrorException as error:
            cause = " ".join(error.args[0].commentary.replace(str(readable), "").split())
            raise OSError(f"it is damaged, or is not a USD file ({cause[:300]})") from error
        bpy.ops.wm.usd_import(filepath=str(readable), set_frame_range=False, **unscaled)
    if hasattr(stage, "GetCompositionErrors") and (faults := stage.GetCompositionErrors()):
        raise OSError(f"part of it is missing: {faults[0]}")
    layers = [Path(each.realPath) for each in stage.GetUsedLayers() if each.realPath and each != stage.GetRootLayer()]
    is_y_up = UsdGeom.GetStageUpAxis(stage) == "Y"
    metres = UsdGeom.GetStageMetersPerUnit(stage)
    return _Y_UP if is_y_up else np.eye(3), Convention(*(("Y", "-Z") if is_y_up else ("Z", "Y")), metres, True), layers


def _import_plain(kind: str, path: Path) -> _Converted:
    given = path.read_bytes()
    content = _TIDIERS[kind](given)
    companions = []
    if kind == "obj":
        names = (each.strip().decode(errors="replace") for each in re.findall(rb"mtllib[ \t]+(.+)", content))
        companions = [path.with_suffix(".mtl"), *(path.parent / name for name in names)]
    with _copy_of(path, None if content == given else content) as readable:
        for library in filter(Path.is_file, companions if readable != path else ()):
            readable.with_name(library.name).write_bytes(_with_absolute_textures(library))
        getattr(bpy.ops.wm, f"{kind}_import")(filepath=str(readable), **AS_STORED)
    return np.eye(3), Convention("Y", "-Z") if kind == "obj" else Convention(), companions


def _with_absolute_textures(library: Path) -> bytes:
    before_path = rb"(?m)^\s*(?:map_\w+|bump|refl)\s++(?:-\w+(?:\s+[-\d.]+)+\s+)*+(?![/\\]|\w:)"
    return re.sub(
        before_path, lambda found: found[0] + bytes(library.parent) + b"/", library.read_bytes().removeprefix(BOM_UTF8)
    )


IMPORTERS: dict[str, Callable[[Path], _Converted]] = {
    **{f".{kind}": partial(_import_plain, kind) for kind in _TIDIERS},
    **dict.fromkeys((".glb", ".gltf"), _import_gltf),
    **dict.fromkeys(USD_SUFFIXES, _import_usd),
    ".fbx": _import_fbx,
}


def clear_scene() -> None:
    """Remove all that importing and running jobs add. Only for a process that holds no one's work."""
    kinds = "objects meshes materials images collections actions armatures node_groups cameras lights curves"
    more = "volumes pointclouds hair_curves cache_files"
    bpy.data.batch_remove([each for kind in f"{kinds} {more}".split() for each in getattr(bpy.data, kind)])


def require_readable(path: Path) -> None:
    if not path.is_file():
        raise VoxelsmithError(f"Cannot read {path}: {'it is not a file' if path.exists() else 'there is no such file'}")
    if path.suffix.lower() not in SUFFIXES:
        raise VoxelsmithError(f"Cannot read {path}: {unknown('format', path.suffix, SUFFIXES)}")
    if path.stat().st_size == 0:
        raise VoxelsmithError(f"Cannot read {path}: it is empty")


def import_file(path: Path) -> Imported:
    """Import a mesh file into the scene."""
    require_readable(path)
    if path.suffix.lower() not in IMPORTERS:
        raise VoxelsmithError(f"Cannot use {path} as an operand: append its objects instead")
    before = set(bpy.data.objects)
    frame = np.eye(4)
    try:
        with file_operators():
            frame[:3, :3], convention, companions = IMPORTERS[path.suffix.lower()](path.resolve())
    except (OSError, ValueError) as error:
        raise VoxelsmithError(f"Cannot read {path}: {reason_of(error)}") from error
    except (LookupError, TypeError, AttributeError) as error:  # The file lacks something that its format requires.
        raise VoxelsmithError(f"Cannot read {path}: it is damaged ({error!r})") from error
    objects = [each for each in bpy.data.objects if each not in before]
    if not any(
        each.is_instancer or each.type == "POINTCLOUD" or (each.type == "MESH" and each.data.vertices)
        for each in objects
    ):
        raise VoxelsmithError(f"Cannot read {path}: it has no faces or points, or is not a valid {path.suffix} file")
    return Imported(objects, frame, convention, companions)


def read_geometry(path: Path) -> Geometry:
    """Read a mesh or volume file, and leave Blender as it was."""
    return read_with_unit(path)[0]


def read_with_unit(path: Path) -> tuple[Geometry, float | None]:
    """Return a file's geometry and its meters per unit, if it states them, and leave Blender as it was."""
    if path.suffix.lower() in VOLUME_SUFFIXES:
        return volume_file(path.absolute(), str(path)), None
    if path.suffix.lower() not in _SELF_CONTAINED or not path.is_file():
        return _read_unchanged.__wrapped__(path, None)
    return _read_unchanged(path.absolute(), (path.stat().st_mtime_ns, path.stat().st_size))


@lru_cache(4)
def _read_unchanged(path: Path, _stamp: object) -> tuple[Geometry, float | None]:
    view_layer, render = bpy.context.view_layer, bpy.context.scene.render
    view_layer.update()
    before = set(bpy.data.user_map())
    selected = list(view_layer.objects.selected)
    kept = view_layer.objects.active, view_layer.active_layer_collection, render.fps, render.fps_base
    try:
        imported = import_file(path)
        return Geometry.of([read_objects(imported.objects, imported.frame)]), imported.convention.metres
    finally:
        bpy.data.batch_remove(set(bpy.data.user_map()) - before)
        view_layer.objects.active, view_layer.active_layer_collection, render.fps, render.fps_base = kept
        for each in selected:
            each.select_set(True)
