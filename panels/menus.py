"""The Object menu's entry, the presets, and Add Step."""

import bpy

from ..backend.recipe.settings import title_of
from ..operators.catalog import PRESET_GROUPS, step_groups
from ..scene.stack import presets
from .sidebar import STEP_BUTTONS


class VIEW3D_MT_voxelsmith_presets(bpy.types.Menu):
    bl_label = "Presets"

    def draw(self, _context: bpy.types.Context) -> None:
        layout = self.layout
        layout.operator_context = "INVOKE_DEFAULT"
        paths, row = {path.stem: path for path in presets.built_in()}, layout.row()
        for title, names in PRESET_GROUPS.items():
            column = _column(row, title)
            for name in names:
                column.operator("voxelsmith.use_preset", text=title_of(name)).filepath = str(paths[name])
        layout = _column(row, "Saved")
        for path in presets.own():
            layout.operator("voxelsmith.use_preset", text=path.stem, translate=False).filepath = str(path)
        layout.operator("voxelsmith.preset_save", text="Save Preset...", icon="ADD")
        layout.operator("voxelsmith.preset_load", text="Load Recipe...", icon="IMPORT")
        layout.operator("voxelsmith.preset_export", text="Export Recipe...", icon="EXPORT")


class VIEW3D_MT_voxelsmith_add_step(bpy.types.Menu):
    bl_label = "Add Step"
    bl_description = "Add a step at the end of the stack. Type to search"
    bl_options = {"SEARCH_ON_KEY_PRESS"}

    def draw(self, _context: bpy.types.Context) -> None:
        layout = self.layout
        if layout.operator_context == "EXEC_REGION_WIN":  # As Blender's own tell the open menu from its search.
            layout.operator_context = "INVOKE_REGION_WIN"
            layout.operator("wm.search_single_menu", text="Search...", icon="VIEWZOOM").menu_idname = self.bl_idname
            layout.separator()
        layout.operator_context = "INVOKE_REGION_WIN"
        row = layout.row()
        for title, entries in step_groups().items():
            column = _column(row, title)
            for entry in entries:
                add = column.operator("voxelsmith.step_add", text=entry.text, icon=entry.icon)
                add.type, add.variant = entry.type, entry.variant


def _column(row: bpy.types.UILayout, title: str) -> bpy.types.UILayout:
    column = row.column()
    column.label(text=title)
    column.separator()
    return column


class VIEW3D_MT_voxelsmith(bpy.types.Menu):
    bl_label = "Voxelsmith"

    def draw(self, _context: bpy.types.Context) -> None:
        self.layout.operator_context = "INVOKE_DEFAULT"
        first, second, booleans = STEP_BUTTONS
        for names in (
            ("remesh", "remesh_in_place", "convert_to_volume", "voxelize", "down_sample_points"),
            first + second,
            booleans,
        ):
            for name in names:
                self.layout.operator(f"voxelsmith.{name}")
            self.layout.separator()
        self.layout.operator("voxelsmith.separate_pieces")
        self.layout.operator("voxelsmith.check", text="Check for Printing")
        self.layout.operator("voxelsmith.bake_dialog", text="Bake Animation...")
        self.layout.menu("VIEW3D_MT_voxelsmith_presets")


def draw_object_entry(menu: bpy.types.Menu, _context: bpy.types.Context) -> None:
    menu.layout.separator()
    menu.layout.menu("VIEW3D_MT_voxelsmith")


def draw_export_entry(menu: bpy.types.Menu, _context: bpy.types.Context) -> None:
    menu.layout.operator("voxelsmith.export_volume", text="Level Set (.vdb/.nvdb)")
    menu.layout.operator("voxelsmith.export_print", text="For Print (.stl)")
