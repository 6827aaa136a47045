"""Run a recipe on the selection, and export it."""

from pathlib import Path
from typing import TYPE_CHECKING

import bpy
from bpy_extras.io_utils import ExportHelper

from ..backend.recipe.recipe import Recipe
from ..scene.data.selection import selected_sources
from ..scene.stack import hiding, presets
from ..scene.stack.fields import read_settings
from .job import JobOperator, followed_by, pass_on, require

if TYPE_CHECKING:
    from ..scene.jobs.plans import Plan

NEEDS_SOURCES = "Select at least one object with faces"


def plan_stack(chosen: list[bpy.types.Object], recipe: Recipe, is_preview: bool, finds_sharp: bool = False) -> "Plan":
    """Plan a new result, whose operands become wires whether they are selected or only named."""
    from ..scene.jobs.plans import plan_new

    plan = plan_new(chosen, recipe, is_preview=is_preview, finds_sharp=finds_sharp)
    return followed_by(plan, lambda: hiding.wire_new_operands(bpy.context.view_layer.objects.active, set()))


class VOXELSMITH_OT_run(JobOperator):
    """Make one solid from the selected objects by following a recipe"""

    bl_idname = "voxelsmith.run"
    bl_label = "Run Recipe"

    recipe: bpy.props.StringProperty(
        name="Recipe",
        description="Give the name of a preset, the path of a recipe file, or JSON",
        options={"SKIP_SAVE"},
    )

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        return plan_stack(selected_sources(context), presets.load(self.recipe), is_preview)


class VOXELSMITH_OT_write_volume(JobOperator):
    """Write the selection as a level set in world space, to a .vdb or .nvdb file"""

    bl_idname = "voxelsmith.write_volume"
    bl_label = "Export Volume"
    bl_options = {"INTERNAL"}

    filepath: bpy.props.StringProperty(subtype="FILE_PATH")

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return require(cls, selected_sources(context), NEEDS_SOURCES)

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        from ..scene.jobs.plans import plan_export

        recipe = Recipe(**read_settings(context.scene.voxelsmith, Recipe))
        return plan_export(selected_sources(context), recipe, Path(bpy.path.abspath(self.filepath)).absolute())


class VOXELSMITH_OT_export_volume(bpy.types.Operator, ExportHelper):
    """Write the selection as a level set in world space, to a .vdb or .nvdb file"""

    bl_idname = "voxelsmith.export_volume"
    bl_label = "Export Volume"

    filter_glob: bpy.props.StringProperty(default="*.vdb;*.nvdb", options={"HIDDEN"})
    format: bpy.props.EnumProperty(
        name="Format",
        items=[
            (".vdb", "OpenVDB", "Write for Blender and most others"),
            (".nvdb", "NanoVDB", "Write for GPU programs"),
        ],
    )

    @property
    def filename_ext(self) -> str:
        return self.format

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return require(cls, selected_sources(context), NEEDS_SOURCES)

    def execute(self, _context: bpy.types.Context) -> set[str]:
        return pass_on(self, bpy.ops.voxelsmith.write_volume, filepath=self.filepath)
