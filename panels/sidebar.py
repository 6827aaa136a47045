"""The buttons at the top of the sidebar's Voxelsmith tab."""

import bpy

from ..backend.recipe.recipe import Recipe
from ..operators.in_place import latest_report, sidebar_recipe
from ..operators.layout import draw_settings
from ..scene.data.selection import involves_points, selected_sources
from ..scene.jobs import estimates, warm_up
from ..scene.stack import hiding, shown
from ..scene.stack.fields import read_settings
from ..scene.stack.motion import may_move
from ..scene.stack.stack import has_stack, is_current
from .common import Sidebar, draw_text

STEP_BUTTONS = ("offset", "smooth"), ("fill_cavities", "hollow"), ("union", "difference", "intersection")


class VIEW3D_PT_voxelsmith(Sidebar):
    bl_label = "Voxelsmith"

    def draw_header_preset(self, _context: bpy.types.Context) -> None:
        warm_up.ask()  # Here, since the header is drawn even while the panel is closed.

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        chosen = selected_sources(context)
        settings = context.scene.voxelsmith
        if context.mode == "SCULPT":
            _draw_in_place(layout.box(), context)
        if report := latest_report(context.object):
            draw_text(layout.box(), [*estimates.in_words(report), *report["warnings"]])
        layout.menu("VIEW3D_MT_voxelsmith_presets", icon="PRESET")
        if not (len(chosen) == 1 and _belongs_to_stack(chosen[0], context)):  # That has these settings too.
            draw_settings(layout.column(), settings, Recipe, context.scene.voxelsmith_lengths)
            estimate = layout.column()
            estimate.active = False
            draw_text(estimate, estimates.for_objects(chosen, Recipe(**read_settings(settings, Recipe))))
        main = layout.column(align=True)
        main.scale_y = 1.2
        main.operator("voxelsmith.remesh", icon="MOD_REMESH")
        others = main.split(factor=0.65, align=True)
        others.operator("voxelsmith.convert_to_volume", icon="VOLUME_DATA")
        others.operator("voxelsmith.voxelize")
        if involves_points(context):
            main.operator("voxelsmith.down_sample_points", icon="POINTCLOUD_DATA")
        steps = layout.column(align=True)
        for names in STEP_BUTTONS:
            row = steps.row(align=True)
            for name in names:
                row.operator(f"voxelsmith.{name}")
        if may_move(chosen):
            layout.operator("voxelsmith.bake_dialog", text="Bake Animation...", icon="RENDER_ANIMATION")
        if context.object and context.object.type == "EMPTY":
            layout.prop(context.object.voxelsmith, "shape")


def _belongs_to_stack(chosen: bpy.types.Object, context: bpy.types.Context) -> bool:
    return has_stack(chosen) or (
        is_current(result := shown.result_in(context)) and chosen in hiding.operands_of(result)
    )


def _draw_in_place(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    sculpt, settings = context.view_layer.objects.active, context.scene.voxelsmith
    button = layout.column()
    button.scale_y = 1.2
    button.operator("voxelsmith.remesh_in_place", icon="SCULPTMODE_HLT")
    column = layout.column()
    for name in ("only_needed", "only_unmasked", "uses_mesh_voxel_size"):
        column.prop(settings, name)
    if settings.uses_mesh_voxel_size:
        column.prop(sculpt.data, "remesh_voxel_size", text="")
        estimate = column.column()
        estimate.active = False
        draw_text(estimate, estimates.for_objects([sculpt], sidebar_recipe(context)))
