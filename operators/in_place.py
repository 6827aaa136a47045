"""Remesh in Place, the sculptor's button."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import bpy

from ..backend.recipe.lengths import Length
from ..backend.recipe.recipe import Recipe
from ..backend.runtime.report import Report
from ..scene.data.sculpting import has_multires, own_voxel_size
from ..scene.stack import stack
from ..scene.stack.fields import read_settings, with_settings
from ..scene.stack.properties import ONLY_NEEDED, ONLY_UNMASKED
from .buttons import Button
from .job import require

if TYPE_CHECKING:
    from ..scene.jobs.plans import Plan

_latest: dict[int, dict[str, Any]] = {}  # The last report, by its object's `session_uid`, since no stack keeps it.


@with_settings(Recipe)
class VOXELSMITH_OT_remesh_in_place(Button):
    """Replace the mesh of the active object, which keeps its name, parent, modifiers and attributes"""

    bl_idname = "voxelsmith.remesh_in_place"
    bl_label = "Remesh in Place"
    bl_options = {"UNDO"}

    only_needed: bpy.props.BoolProperty(**ONLY_NEEDED, options={"SKIP_SAVE"})
    only_unmasked: bpy.props.BoolProperty(**ONLY_UNMASKED, options={"SKIP_SAVE"})

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        active = context.view_layer.objects.active
        return (
            require(cls, active and active.type == "MESH", "The active object must be a mesh")
            and require(
                cls, stack.is_local(active), "A linked object or an override cannot keep a new mesh. Make it local"
            )
            and require(cls, active.mode in ("OBJECT", "SCULPT"), "Switch to object or sculpt mode")
            and require(cls, not stack.has_stack(active), "Apply the stack first")
            and require(cls, not active.data.shape_keys, "The shape keys would be lost")
            and require(cls, not has_multires(active), "Apply the Multires modifier first")
            and require(cls, not active.use_dynamic_topology_sculpting, "Turn off dynamic topology first")
        )

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        from ..scene.jobs.in_place import plan_in_place

        sculpt = context.view_layer.objects.active
        # The sidebar shows its options only in sculpt mode, so they count only there.
        options = {
            name: getattr(self, name)
            if self.properties.is_property_set(name, ghost=False) or sculpt.mode != "SCULPT"
            else getattr(context.scene.voxelsmith, name)
            for name in ("only_needed", "only_unmasked")
        }
        return plan_in_place(sculpt, self.overriding(sidebar_recipe(context)), **options)

    def _succeed(self, report: Report) -> set[str]:
        _latest.clear()
        _latest[bpy.context.view_layer.objects.active.session_uid] = report.as_dict()
        return super()._succeed(report)


def latest_report(remeshed: bpy.types.Object | None) -> dict[str, Any] | None:
    """Return the report of the last Remesh in Place, while the object has the faces that it gave."""
    report = _latest.get(remeshed.session_uid) if remeshed else None
    return report if report and report["faces"] == len(remeshed.data.polygons) else None


def sidebar_recipe(context: bpy.types.Context) -> Recipe:
    """Return the recipe by which Remesh in Place runs unless it is passed settings."""
    settings, sculpt = context.scene.voxelsmith, context.view_layer.objects.active
    recipe = Recipe(**read_settings(settings, Recipe))
    if sculpt.mode == "SCULPT" and settings.uses_mesh_voxel_size:
        return replace(recipe, voxel_size=Length(own_voxel_size(sculpt), ""))
    return recipe
