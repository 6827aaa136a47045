"""The sidebar, the stack and the menus."""

import bpy

from . import menus, planes, stack
from .printing import VIEW3D_PT_voxelsmith_print
from .sidebar import VIEW3D_PT_voxelsmith

_register, _unregister = bpy.utils.register_classes_factory(
    (
        menus.VIEW3D_MT_voxelsmith_presets,
        menus.VIEW3D_MT_voxelsmith,
        menus.VIEW3D_MT_voxelsmith_add_step,
        stack.VIEW3D_UL_voxelsmith_sources,
        VIEW3D_PT_voxelsmith,
        stack.VIEW3D_PT_voxelsmith_stack,
        stack.DATA_PT_voxelsmith_stack,
        stack.DATA_PT_voxelsmith_stack_of_empty,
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
    planes.register()
    for menu, entry in _ENTRIES.items():
        getattr(bpy.types, menu).append(entry)


def unregister() -> None:
    for menu, entry in _ENTRIES.items():
        getattr(bpy.types, menu).remove(entry)
    planes.unregister()
    _unregister()
