"""The Voxelsmith tab of the 3D viewport's sidebar."""

import textwrap

import bpy

from ..backend.recipe import Recipe
from ..backend.steps import STEPS
from ..operators.buttons import draw_settings

_LETTER_WIDTH = 7.2  # In pixels; labels do not wrap by themselves.


class _Sidebar(bpy.types.Panel):
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Voxelsmith"


class VIEW3D_PT_voxelsmith(_Sidebar):
    bl_label = "Voxelsmith"

    def draw(self, context: bpy.types.Context) -> None:
        draw_settings(self.layout, context.scene.voxelsmith, Recipe)
        main = self.layout.column(align=True)
        main.scale_y = 1.3
        main.operator("voxelsmith.remesh", icon="MOD_REMESH")
        main.operator("voxelsmith.convert_to_volume", icon="VOLUME_DATA")
        steps = self.layout.grid_flow(columns=2, align=True, row_major=True)
        for name in STEPS:
            steps.operator(f"voxelsmith.{name}")
        if context.object and context.object.type == "EMPTY":
            self.layout.prop(context.object.voxelsmith, "shape")


class VIEW3D_PT_voxelsmith_result(_Sidebar):
    bl_label = "Result"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(context.object and context.object.voxelsmith.recipe)

    def draw(self, context: bpy.types.Context) -> None:
        report, column = context.object.voxelsmith.report, self.layout.column(align=True)
        width = max(int(context.region.width / context.preferences.system.ui_scale / _LETTER_WIDTH) - 4, 10)
        for sentence in (*report.get("lines", ()), *report.get("warnings", ())):
            for line in textwrap.wrap(sentence, width):
                column.label(text=line)
            column.separator()
        self.layout.operator("voxelsmith.update", icon="FILE_REFRESH")
