"""The Object menu's entry, and the presets."""

import bpy

from ..scene.stack import presets
from .sidebar import STEP_BUTTONS


class VIEW3D_MT_voxelsmith_presets(bpy.types.Menu):
    bl_label = "Presets"

    def draw(self, _context: bpy.types.Context) -> None:
        layout = self.layout
        layout.operator_context = "INVOKE_DEFAULT"
        for paths, titled in ((presets.built_in(), lambda stem: stem.replace("_", " ").title()), (presets.own(), str)):
            for path in paths:
                layout.operator("voxelsmith.use_preset", text=titled(path.stem), translate=False).filepath = str(path)
            if paths:
                layout.separator()
        layout.operator("voxelsmith.preset_save", text="Save Preset...", icon="ADD")
        layout.operator("voxelsmith.preset_load", text="Load Recipe...", icon="IMPORT")
        layout.operator("voxelsmith.preset_export", text="Export Recipe...", icon="EXPORT")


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
