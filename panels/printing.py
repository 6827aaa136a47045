"""The Print panel: the printed size, the check with what it found, ways to see inside, and the export."""

import bpy

from ..backend.printing.findings import USUAL_SIZES_MM
from ..operators.printing import draw_size
from ..scene.printing import latest, size
from .common import Sidebar, draw_text


class VIEW3D_PT_voxelsmith_print(Sidebar):
    bl_label = "Print"

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.layout, context.scene.voxelsmith_print
        if longest := max(size.size_mm(context)):
            draw_size(layout.column(align=True), context)
            if not USUAL_SIZES_MM[0] <= longest <= USUAL_SIZES_MM[1]:
                draw_text(layout, ["That is unusual for a print. Type the size it should have"])
                if USUAL_SIZES_MM[0] <= longest / size.mm_per_unit(context.scene) <= USUAL_SIZES_MM[1]:
                    layout.operator("voxelsmith.use_millimeters")
        layout.prop(settings, "min_thickness")
        row = layout.row(align=True)
        row.operator("voxelsmith.check")
        is_colored = latest.shows_walls()
        row.operator(f"voxelsmith.{'hide' if is_colored else 'show'}_thickness", depress=is_colored)
        row.prop(settings, "shows_section", toggle=True)
        if settings.shows_section:
            column = layout.column(align=True)
            row = column.row(align=True)
            row.prop(settings, "section_axis", expand=True)
            row.prop(settings, "flips_section", text="", icon="ARROW_LEFTRIGHT")
            column.prop(settings, "section_position", slider=True)
        if shown := latest.current(context.scene):
            _draw_check(layout.box().column(align=True), shown)
        layout.operator("voxelsmith.export_print", text="Export for Print...", icon="EXPORT")


def _draw_check(layout: bpy.types.UILayout, shown: latest.Latest) -> None:
    check = shown.check
    layout.label(
        text="Printable" if check.printable else "Not Printable", icon="CHECKMARK" if check.printable else "ERROR"
    )
    draw_text(layout, [shown.title, check.size, f"{check.volume}, {check.phrase('pieces')}"])
    for kind in check.failures + ["pieces"] * (check.findings["pieces"].count > 1):
        row, is_marked = layout.row(align=True), shown.marked == kind
        row.operator("voxelsmith.show_finding", text=check.phrase(kind), translate=False, depress=is_marked).kind = kind
        if is_marked:
            row.operator("voxelsmith.show_finding", text="", icon="X").kind = "none"
            if (count := len(check.findings[kind].places)) > 1:
                draw_text(layout, [f"Place {shown.place + 1} of {count:,}. Click for the next"])
