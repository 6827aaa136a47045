"""Let the user see what was repaired."""

from dataclasses import replace
from typing import TYPE_CHECKING

import bpy

from ..backend.errors import VoxelsmithError
from ..backend.runtime.report import REPAIRS
from ..scene.stack import shown, stack
from .job import JobOperator, followed_by, require
from .stack import OnStack

if TYPE_CHECKING:
    from ..scene.jobs.plans import Plan

_WATCH_SECONDS = 0.25
_usual_colors: dict[int, str] = {}  # What each viewport showed before, by its address.


class VOXELSMITH_OT_show_repairs(OnStack, JobOperator):
    """Color new surface over holes and gaps orange, and thickened parts blue, until the next update"""

    bl_idname = "voxelsmith.show_repairs"
    bl_label = "Show Repairs"
    bl_options = {"UNDO"}

    show: bpy.props.BoolProperty(name="Show", default=True, options={"SKIP_SAVE"})

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return super().poll(context) and require(
            cls, shown.result_in(context).type == "MESH", "Repairs can be shown only on a mesh"
        )

    @classmethod
    def unregister(cls) -> None:
        if bpy.app.timers.is_registered(restore_viewports):
            bpy.app.timers.unregister(restore_viewports)

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        from ..scene.jobs import plans
        from ..scene.stack import results

        result, space, show = shown.result_in(context), context.space_data, self.show
        if results.is_edited(result):
            raise VoxelsmithError("This result was edited by hand, and coloring it would discard the edits")
        update = plans.plan_update(result)

        def show_colors() -> None:
            if not stack.shows_repairs(result):
                restore_viewports()
                return
            result.data.color_attributes.active_color_name = REPAIRS
            if space and space.type == "VIEW_3D":
                _show_colors(space)

        return followed_by(replace(update, job=replace(update.job, marks_repairs=show)), show_colors)


def _show_colors(space: bpy.types.SpaceView3D) -> None:
    if space.shading.color_type != "VERTEX":
        _usual_colors[space.as_pointer()], space.shading.color_type = space.shading.color_type, "VERTEX"
    if not bpy.app.timers.is_registered(restore_viewports):
        bpy.app.timers.register(restore_viewports)


def restore_viewports() -> float | None:
    """Give viewports their usual colors once no repairs show. It is a timer, since any update or undo ends those."""
    if any(stack.shows_repairs(each) for each in bpy.context.scene.objects if stack.has_stack(each)):
        return _WATCH_SECONDS
    for space in (each for screen in bpy.data.screens for area in screen.areas for each in area.spaces):
        if space.type == "VIEW_3D" and space.shading.color_type == "VERTEX":
            space.shading.color_type = _usual_colors.get(space.as_pointer(), "VERTEX")
    _usual_colors.clear()
    return None


CLASSES = (VOXELSMITH_OT_show_repairs,)
