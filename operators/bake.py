"""Bake an animation."""

from typing import TYPE_CHECKING

import bpy

from ..backend.recipe.recipe import Recipe
from ..scene.data.selection import selected_sources
from ..scene.stack.fields import read_settings
from .job import JobOperator, pass_on, require
from .run import NEEDS_SOURCES

if TYPE_CHECKING:
    from ..scene.jobs.plans import Plan

_FORMATS = [
    (".vdb", "Volume Sequence", "Write .vdb files, and add a volume that plays them"),
    *(
        (suffix, f"{suffix[1:].upper()} Meshes", f"Write numbered {suffix} files, and add a mesh that plays them")
        for suffix in (".ply", ".stl", ".glb", ".fbx")
    ),
]
_RELATIVE = {"options": {"PATH_SUPPORTS_BLEND_RELATIVE"}} if bpy.app.version >= (4, 5) else {}


class _Baking:
    frame_start: bpy.props.IntProperty(
        name="Frame Start", description="Begin with this frame", min=0, options={"SKIP_SAVE"}
    )
    frame_end: bpy.props.IntProperty(name="End", description="Finish with this frame", min=0, options={"SKIP_SAVE"})
    format: bpy.props.EnumProperty(name="Format", items=_FORMATS)
    directory: bpy.props.StringProperty(
        name="Folder",
        description="Write to a new folder within this one",
        default="//voxelsmith",
        subtype="DIR_PATH",
        **_RELATIVE,
    )

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return require(cls, selected_sources(context), NEEDS_SOURCES) and require(
            cls, context.mode == "OBJECT", "Switch to object mode"
        )

    def default_to_scene(self, context: bpy.types.Context) -> None:
        for name in ("frame_start", "frame_end"):
            if not self.properties.is_property_set(name):
                setattr(self, name, getattr(context.scene, name))


class VOXELSMITH_OT_bake(_Baking, JobOperator):
    """Run the stack, or remesh the selection, for each frame of the animation, and play the results from files"""

    bl_idname = "voxelsmith.bake"
    bl_label = "Bake Animation"
    bl_options = {"UNDO", "INTERNAL"}

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        from ..scene.jobs.baking import plan_bake

        self.default_to_scene(context)
        recipe = Recipe(**read_settings(context.scene.voxelsmith, Recipe))
        frames = range(self.frame_start, self.frame_end + 1)
        chosen = selected_sources(context)
        return plan_bake(chosen, recipe, frames, self.directory, self.format, adds_fog=self.options.is_invoke)


class VOXELSMITH_OT_bake_dialog(_Baking, bpy.types.Operator):
    bl_idname = "voxelsmith.bake_dialog"
    bl_label = VOXELSMITH_OT_bake.bl_label
    bl_description = VOXELSMITH_OT_bake.__doc__

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[str]:
        self.default_to_scene(context)
        is_volume = selected_sources(context)[0].type == "VOLUME"
        if is_volume != (self.format == ".vdb") and not self.properties.is_property_set("format", ghost=False):
            self.format = ".vdb" if is_volume else ".ply"
        return context.window_manager.invoke_props_dialog(self, confirm_text="Bake")

    def execute(self, _context: bpy.types.Context) -> set[str]:
        return pass_on(self, bpy.ops.voxelsmith.bake, **self.as_keywords())
