"""Operators: check the context, call `scene`, report."""

import bpy

from . import presets, repairs, stack
from .bake import VOXELSMITH_OT_bake, VOXELSMITH_OT_bake_dialog
from .buttons import BUTTONS
from .run import VOXELSMITH_OT_export_volume, VOXELSMITH_OT_run, VOXELSMITH_OT_write_volume

_register, _unregister = bpy.utils.register_classes_factory(
    (
        VOXELSMITH_OT_run,
        VOXELSMITH_OT_write_volume,
        VOXELSMITH_OT_export_volume,
        VOXELSMITH_OT_bake,
        VOXELSMITH_OT_bake_dialog,
        *BUTTONS,
        *stack.CLASSES,
        *repairs.CLASSES,
        *presets.CLASSES,
    )
)
_shortcuts: list[tuple[bpy.types.KeyMap, bpy.types.KeyMapItem]] = []


def register() -> None:
    _register()
    if not bpy.app.background and (config := bpy.context.window_manager.keyconfigs.addon):
        keymap = config.keymaps.new(name="Window")
        _shortcuts.append((keymap, keymap.keymap_items.new("voxelsmith.cancel_update", "ESC", "PRESS")))


def unregister() -> None:
    while _shortcuts:
        keymap, item = _shortcuts.pop()
        keymap.keymap_items.remove(item)
    _unregister()
