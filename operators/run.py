"""Run a recipe on the selection, or again on a result's sources."""

from typing import TYPE_CHECKING

import bpy

from ..backend.errors import VoxelsmithError
from ..backend.recipe import Recipe
from ..scene.properties import shape_of

if TYPE_CHECKING:
    from ..backend.report import Report

_SURFACE_TYPES = {"MESH", "CURVE", "SURFACE", "FONT", "META", "CURVES", "POINTCLOUD", "VOLUME"}


def selected_sources(context: bpy.types.Context) -> list[bpy.types.Object]:
    """List the selected objects that can have faces, the active one first. One being edited counts as selected."""
    active, chosen = context.view_layer.objects.active, list(context.selected_objects)
    if active and (active in chosen or active.mode != "OBJECT"):
        chosen = [active, *(each for each in chosen if each != active)]
    return [each for each in chosen if each.type in _SURFACE_TYPES or each.is_instancer or shape_of(each)]


class JobOperator(bpy.types.Operator):
    """Turns a job's report, or its refusal, into the operator's. Warp is imported only when one runs."""

    bl_options = {"REGISTER", "UNDO"}

    def run(self, context: bpy.types.Context) -> "Report":
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            report = self.run(context)
        except VoxelsmithError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        self.report({"INFO"}, ". ".join(report.lines()))
        for warning in report.warnings:
            self.report({"WARNING"}, warning)
        return {"FINISHED"}


class RecipeOperator(JobOperator):
    """Makes a new result from the selection."""

    def make_recipe(self, context: bpy.types.Context) -> Recipe:
        raise NotImplementedError

    def run(self, context: bpy.types.Context) -> "Report":
        from ..scene.results import create_result

        return create_result(context, selected_sources(context), self.make_recipe(context))


class VOXELSMITH_OT_run(RecipeOperator):
    """Make one solid from the selected objects by following a recipe"""

    bl_idname = "voxelsmith.run"
    bl_label = "Run Recipe"

    recipe: bpy.props.StringProperty(
        name="Recipe",
        description="Give the name of a preset, the path of a recipe file, or JSON",
        options={"SKIP_SAVE"},
    )

    def make_recipe(self, _context: bpy.types.Context) -> Recipe:
        return Recipe.load(bpy.path.abspath(self.recipe))


class VOXELSMITH_OT_update(JobOperator):
    """Recompute the active result from its sources as they are now"""

    bl_idname = "voxelsmith.update"
    bl_label = "Update"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        active = context.view_layer.objects.active
        cls.poll_message_set("The active object is not a Voxelsmith result that can be edited")
        return bool(active and active.voxelsmith.recipe and not active.library)

    def run(self, context: bpy.types.Context) -> "Report":
        from ..scene.results import update_result

        return update_result(context, context.view_layer.objects.active)
