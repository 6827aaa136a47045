"""The buttons at the top of the sidebar's Voxelsmith tab."""

import bpy

from ..backend.recipe.recipe import Recipe
from ..operators.buttons import draw_settings
from ..operators.in_place import sidebar_recipe
from ..scene.data.selection import involves_points, selected_sources
from ..scene.jobs import estimates, warm_up
from ..scene.stack.fields import read_settings
from ..scene.stack.stack import has_stack
from .common import Sidebar, draw_text

STEP_BUTTONS = ("offset", "smooth"), ("fill_cavities", "hollow"), ("union", "difference", "intersection")


class VIEW3D_PT_voxelsmith(Sidebar):
    bl_label = "Voxelsmith"

    def draw_header_preset(self, _context: bpy.types.Context) -> None:
        warm_up.ask()  # Here, since the header is drawn even while the panel is closed.
        self.layout.menu("VIEW3D_MT_voxelsmith_presets", text="", icon="PRESET")

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        chosen = selected_sources(context)
        settings = context.scene.voxelsmith
        if context.mode == "SCULPT":
            _draw_in_place(layout.box(), context)
        if not (len(chosen) == 1 and has_stack(chosen[0])):  # A result has these settings in its stack.
            draw_settings(layout.column(), settings, Recipe)
            estimate = layout.column()
            estimate.active = False
            draw_text(estimate, estimates.for_objects(chosen, Recipe(**read_settings(settings, Recipe))))
        main = layout.column(align=True)
        main.scale_y = 1.2
        main.operator("voxelsmith.remesh", icon="MOD_REMESH")
        main.operator("voxelsmith.convert_to_volume", icon="VOLUME_DATA")
        cells = main.row(align=True)
        cells.operator("voxelsmith.voxelize", icon="MESH_CUBE")
        if involves_points(context):
            cells.operator("voxelsmith.down_sample_points", text="Down-Sample", icon="POINTCLOUD_DATA")
        steps = layout.column(align=True)
        for names in STEP_BUTTONS:
            row = steps.row(align=True)
            for name in names:
                row.operator(f"voxelsmith.{name}")
        layout.operator("voxelsmith.bake_dialog", text="Bake Animation...", icon="RENDER_ANIMATION")
        if context.object and context.object.type == "EMPTY":
            layout.prop(context.object.voxelsmith, "shape")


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
