"""Check a print, see what the check found, and export it."""

from pathlib import Path
from typing import TYPE_CHECKING

import bpy
from bpy_extras.io_utils import ExportHelper

from ..backend.errors import VoxelsmithError
from ..backend.printing.findings import KINDS
from ..backend.runtime.report import Report, count_of
from ..scene.printing import events, latest
from ..scene.printing.size import printed_objects, set_mm_per_unit
from .job import JobOperator, pass_on, require
from .run import NEEDS_SOURCES

if TYPE_CHECKING:
    from ..scene.jobs.plans import Plan

_VIEW_DISTANCE = 2.0  # From a place, in its diagonals,
_NEAREST_VIEW = 0.5  # and at least in the model's longest sides, so that one still sees where it is.


def draw_size(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    layout.label(text="Printed Size (mm)")
    row = layout.row(align=True)
    for axis in "xyz":
        row.prop(context.scene.voxelsmith_print, f"size_{axis}")


class _OnPrint:
    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return require(cls, printed_objects(context), NEEDS_SOURCES)


class _CheckOperator(_OnPrint, JobOperator):
    bl_options = {"REGISTER"}

    def _succeed(self, _report: Report) -> set[str]:
        events.show_overlay()
        _report_check(self)
        return {"FINISHED"}


def _report_check(operator: bpy.types.Operator) -> None:
    shown = latest.get()
    assert shown
    check, path = shown.check, getattr(operator, "filepath", "")
    written = f"Wrote {count_of(check.triangles, 'triangle', 'triangles')} to {Path(path).name}: " if path else ""
    operator.report({"INFO" if check.printable else "WARNING"}, f"{written}{check.summary()}. {check.verdict()}")
    if not check.has_usual_size:
        operator.report({"WARNING"}, f"{check.size} is an unusual size for a print. Set the size in the Print panel")


class VOXELSMITH_OT_check(_CheckOperator):
    """Find what would keep the selection from printing: open edges, crossing faces, sealed voids and thin walls"""

    bl_idname = "voxelsmith.check"
    bl_label = "Check"

    min_thickness: bpy.props.FloatProperty(
        name="Least Wall (mm)",
        description="Replace the least thickness of the Print panel",
        min=0,
        options={"HIDDEN", "SKIP_SAVE"},
    )

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        from ..scene.printing.plans import plan_check

        if self.properties.is_property_set("min_thickness"):
            context.scene.voxelsmith_print.min_thickness = self.min_thickness
        return plan_check(printed_objects(context), measures_walls=latest.shows_walls())


class VOXELSMITH_OT_show_thickness(_CheckOperator):
    """Color the selection by the thickness of its walls, until it changes"""

    bl_idname = "voxelsmith.show_thickness"
    bl_label = "Thickness"

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        from ..scene.printing.plans import plan_check

        return plan_check(printed_objects(context), measures_walls=True)


class VOXELSMITH_OT_hide_thickness(bpy.types.Operator):
    """Stop coloring walls by their thickness"""

    bl_idname = "voxelsmith.hide_thickness"
    bl_label = "Thickness"
    bl_options = {"INTERNAL"}

    def execute(self, _context: bpy.types.Context) -> set[str]:
        if shown := latest.get():
            shown.walls = None
        latest.redraw()
        return {"FINISHED"}


class VOXELSMITH_OT_show_finding(bpy.types.Operator):
    """Mark these in the viewport, and look at one place. Each further click goes to the next"""

    bl_idname = "voxelsmith.show_finding"
    bl_label = "Show Where"
    bl_options = {"INTERNAL"}

    kind: bpy.props.EnumProperty(
        items=[("none", "None", ""), *((kind, words[1].title(), "") for kind, words in KINDS.items())]
    )

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return require(cls, latest.current(context.scene), "Run Check first")

    @classmethod
    def description(cls, _context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        return "Remove the marks" if properties.kind == "none" else ""

    def execute(self, context: bpy.types.Context) -> set[str]:
        shown = latest.get()
        assert shown
        latest.redraw()
        if self.kind == "none" or not len(places := shown.check.findings[self.kind].places):
            shown.marked = ""
            return {"FINISHED"}
        shown.place = (shown.place + 1) % len(places) if shown.marked == self.kind else 0
        shown.marked = self.kind
        if context.area and context.area.type == "VIEW_3D":
            view, (low, high) = context.space_data.region_3d, shown.to_world(places[shown.place])
            nearest = _NEAREST_VIEW * max(shown.check.size_mm) / shown.mm_per_unit
            if view.view_perspective == "CAMERA":
                view.view_perspective = "PERSP"
            view.view_location = (low + high) / 2
            view.view_distance = max(_VIEW_DISTANCE * sum((high - low) ** 2) ** 0.5, nearest)
        return {"FINISHED"}


class VOXELSMITH_OT_use_millimeters(bpy.types.Operator):
    """Take one unit of the scene as a millimeter, as most scans and STL files mean it. This moves nothing"""

    bl_idname = "voxelsmith.use_millimeters"
    bl_label = "One Unit Is 1 mm"
    bl_options = {"UNDO", "INTERNAL"}

    def execute(self, context: bpy.types.Context) -> set[str]:
        set_mm_per_unit(context.scene, 1)
        return {"FINISHED"}


class _Writer(_CheckOperator):
    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        from ..scene.printing.plans import plan_export

        if not self.filepath:
            raise VoxelsmithError("Give the path of the file to write, as filepath")
        return plan_export(printed_objects(context), Path(bpy.path.abspath(self.filepath)).absolute())


class VOXELSMITH_OT_write_print(_Writer):
    """Write the selection as an STL in millimeters, and check it"""

    bl_idname = "voxelsmith.write_print"
    bl_label = "Export for Print"
    bl_options = {"INTERNAL"}

    filepath: bpy.props.StringProperty(subtype="FILE_PATH")


class VOXELSMITH_OT_export_print(ExportHelper, _Writer):  # type: ignore[misc]
    """Write the selection as an STL in millimeters, and check it. Results are written in full, with fewer faces"""

    bl_idname = "voxelsmith.export_print"
    bl_label = "Export for Print"

    filename_ext = ".stl"
    filter_glob: bpy.props.StringProperty(default="*.stl", options={"HIDDEN"})

    def draw(self, context: bpy.types.Context) -> None:
        draw_size(self.layout, context)

    def execute(self, context: bpy.types.Context) -> set[str]:
        if not self.options.is_invoke:
            return super().execute(context)
        earlier = latest.get()
        status = pass_on(self, bpy.ops.voxelsmith.write_print, filepath=self.filepath)
        if latest.get() not in (None, earlier):  # It was quick, and Blender shows no reports of a nested operator.
            _report_check(self)
        return status


CLASSES = (
    VOXELSMITH_OT_check,
    VOXELSMITH_OT_show_thickness,
    VOXELSMITH_OT_hide_thickness,
    VOXELSMITH_OT_show_finding,
    VOXELSMITH_OT_use_millimeters,
    VOXELSMITH_OT_write_print,
    VOXELSMITH_OT_export_print,
)
