"""Open and save whole files, in a Blender that holds no one's work."""

from dataclasses import dataclass, replace
from pathlib import Path

import bpy
import numpy as np

from ...backend.errors import VoxelsmithError, reason_of, unknown
from ...backend.geometry.precision import require_precision
from ...backend.io.atomic import replacing, use_utf8_paths
from ...backend.io.formats import VOLUME_SUFFIXES, Convention
from ...backend.jobs.job import Job
from ...backend.recipe.lengths import Scale
from ...backend.recipe.recipe import Recipe
from ..data.selection import can_be_source
from ..files.exporting import saving_blend
from ..files.importing import Imported, clear_scene, import_file, read_geometry, require_readable
from ..stack import stack
from .gather import make_job, without_named
from .plans import read_in_world
from .velocity import wants_velocity


@dataclass(frozen=True)
class Opened(Imported):
    """An open input file, whose `objects` are those chosen as sources."""

    path: Path
    is_named: bool  # Objects that were not named count only in the frames in which they show.

    @property
    def is_blend(self) -> bool:
        return self.path.suffix.lower() == ".blend"

    def sources(self) -> list[bpy.types.Object]:
        bpy.context.view_layer.update()
        return [each for each in self.objects if self.is_named or each.visible_get()]

    def job(self, recipe: Recipe, may_be_empty: bool = False) -> Job:
        """Read the current frame."""
        objects = self.sources()
        if self.is_blend:
            return read_in_world(objects, recipe, may_be_empty=may_be_empty, uses_stack=False)
        running = replace(recipe, steps=tuple(recipe.numbered_steps().values()))
        if self.convention.metres is None and running.has_real_lengths:
            raise VoxelsmithError(
                f"A {self.path.suffix.lower()} file has no unit, so lengths such as 2mm need --unit to say what"
                " one unit is: mm, cm, m or in"
            )
        sources = without_named(objects, recipe)
        options = {"may_be_empty": may_be_empty, "with_velocity": wants_velocity(recipe)}
        job = make_job(sources, recipe, self.frame, convention=self.convention, **options)
        source = read_geometry(self.path) if self.path.suffix.lower() in VOLUME_SUFFIXES else job.source
        metres = self.convention.metres or 1
        for part in (source, *source.clouds):  # Importers have rounded them to 32 bits.
            require_precision(part.vertices, lambda side: recipe.voxel_size.resolve(Scale(metres, side)))
        return replace(job, source=source, down=np.array(self.convention.down), metres_per_unit=metres)


def open_document(path: Path, names: list[str], unit: float | None, only_stacks: bool = False) -> Opened:
    """Open a file, and choose the objects with these `names` or else all that show.

    Stacks in a .blend file can be read only after `scene.register`.
    """
    use_utf8_paths()  # For USD, in Blender 4.
    require_readable(path)
    if path.suffix.lower() == ".blend":
        imported = _open_blend(path)
    else:
        if bpy.data.filepath:
            bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        clear_scene()
        bpy.context.scene.render.fps = 24
        bpy.context.scene.render.fps_base = 1
        bpy.context.scene.frame_current = 1
        imported = (
            Imported([], np.eye(4), Convention(), []) if path.suffix.lower() in VOLUME_SUFFIXES else import_file(path)
        )
    objects = _choose(names) if names else imported.objects
    if only_stacks and not (
        objects := [
            each
            for each in (objects if names else bpy.context.scene.objects)
            if hasattr(each, "voxelsmith") and stack.is_editable(each)
        ]
    ):
        raise VoxelsmithError("It has no stacks to update")
    used = [Path(each) for each in bpy.utils.blend_paths(absolute=True)]
    convention = replace(imported.convention, metres=imported.convention.metres or unit)
    return Opened(objects, imported.frame, convention, imported.companions + used, path, bool(names))


def unpack_images(folder: Path) -> None:
    """Make files of the images that lie within the input, for formats that can only refer to them."""
    for number, image in enumerate(each for each in bpy.data.images if each.packed_file and each.users):
        content = image.packed_file.data
        if content[:2] == b"\xff\xd8":
            suffix = ".jpg"
        elif content[1:4] == b"PNG":
            suffix = ".png"
        else:
            suffix = Path(image.filepath).suffix
        path = folder / f"{number}_{bpy.path.clean_name(image.name)}{suffix}"
        with replacing(path) as draft:
            draft.write_bytes(content)
        image.unpack(method="REMOVE")
        image.filepath = str(path)


def save_as(path: Path) -> None:
    bpy.context.preferences.filepaths.save_version = 0
    with replacing(path, is_beside=True) as draft, saving_blend():
        bpy.ops.wm.save_as_mainfile(filepath=str(draft), relative_remap=True)


def _open_blend(path: Path) -> Imported:
    try:
        bpy.ops.wm.open_mainfile(filepath=str(path), load_ui=False, use_scripts=False)
    except RuntimeError as error:
        raise VoxelsmithError(f"Cannot read {path}: {reason_of(error)}") from error
    if missing := [
        each for kind in (bpy.data.objects, bpy.data.collections, bpy.data.meshes) for each in kind if each.is_missing
    ]:
        raise VoxelsmithError(f"Cannot read {path}: {missing[0].name!r} is missing from {missing[0].library.filepath}")
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    objects = bpy.context.view_layer.objects
    shown = [each for each in objects if can_be_source(each) and (each.type != "EMPTY" or each.is_instancer)]
    shown.sort(key=lambda each: each != objects.active)
    return Imported(
        shown, np.eye(4), Convention(metres=bpy.context.scene.unit_settings.scale_length, is_labelled=True), []
    )


def _choose(names: list[str]) -> list[bpy.types.Object]:
    for name in names:
        if not stack.find(name):
            raise unknown(
                "object or collection", name, [each.name for each in (*bpy.data.objects, *bpy.data.collections)]
            )
    return list(dict.fromkeys(each for name in names for each in stack.members_of(name) if can_be_source(each)))
