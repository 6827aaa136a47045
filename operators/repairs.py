"""Let the user see what was repaired."""

from dataclasses import replace
from typing import TYPE_CHECKING

import bpy

from ..backend.errors import VoxelsmithError
from ..backend.runtime.report import REPAIRS, Report
from ..scene.stack import shown
from .job import JobOperator, require
from .stack import OnStack

if TYPE_CHECKING:
    from ..backend.geometry.meshes import Output
    from ..scene.jobs.plans import Plan


def shows_repairs(result: bpy.types.Object) -> bool:
    return result.type == "MESH" and REPAIRS in result.data.color_attributes


class VOXELSMITH_OT_show_repairs(OnStack, JobOperator):
    """Color new surface over holes and gaps orange, and thickened parts blue, until the next update"""

    bl_idname = "voxelsmith.show_repairs"
    bl_label = "Show Repairs"
    bl_options = {"UNDO"}
    _usual_colors = "MATERIAL"  # What the viewport showed before.

    show: bpy.props.BoolProperty(name="Show", default=True, options={"SKIP_SAVE"})

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return super().poll(context) and require(
            cls, shown.result_in(context).type == "MESH", "Repairs can be shown only on a mesh"
        )

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        from ..scene.jobs import plans
        from ..scene.stack import results

        result, space, show = shown.result_in(context), context.space_data, self.show
        if results.is_edited(result):
            raise VoxelsmithError("This result was edited by hand, and coloring it would discard the edits")
        update = plans.plan_update(result)

        def finish(output: "Output", report: Report) -> Report:
            report = update.finish(output, report)
            if shows_repairs(result):
                result.data.color_attributes.active_color_name = REPAIRS
            if space and space.type == "VIEW_3D":
                _show_colors(space.shading, show)
            return report

        return plans.Plan(replace(update.job, marks_repairs=show), finish)


def _show_colors(shading: bpy.types.View3DShading, show: bool) -> None:
    if show and shading.color_type != "VERTEX":
        VOXELSMITH_OT_show_repairs._usual_colors = shading.color_type
    shading.color_type = "VERTEX" if show else VOXELSMITH_OT_show_repairs._usual_colors


CLASSES = (VOXELSMITH_OT_show_repairs,)
