"""The sidebar and the menus."""

import bpy

from . import menus
from .printing import VIEW3D_PT_voxelsmith_print
from .sidebar import VIEW3D_PT_voxelsmith
from .stack import VIEW3D_PT_voxelsmith_stack, VIEW3D_UL_voxelsmith_sources

_register, _unregister = bpy.utils.register_classes_factory(
    (
        menus.VIEW3D_MT_voxelsmith_presets,
        menus.VIEW3D_MT_voxelsmith,
        VIEW3D_UL_voxelsmith_sources,
        VIEW3D_PT_voxelsmith,
        VIEW3D_PT_voxelsmith_stack,
        VIEW3D_PT_voxelsmith_print,
    )
)
_ENTRIES = {
    "VIEW3D_MT_object": menus.draw_object_entry,
    "VIEW3D_MT_sculpt": menus.draw_object_entry,
    "TOPBAR_MT_file_export": menus.draw_export_entry,
}


def register() -> None:
    _register()
    for menu, entry in _ENTRIES.items():
        getattr(bpy.types, menu).append(entry)


def unregister() -> None:
    for menu, entry in _ENTRIES.items():
        getattr(bpy.types, menu).remove(entry)
    _unregister()
