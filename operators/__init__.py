"""Operators: check the context, call `scene`, report."""

from typing import Any

import bpy

from . import layout, presets, printing, repairs, stack
from .bake import VOXELSMITH_OT_bake, VOXELSMITH_OT_bake_dialog
from .buttons import BUTTONS
from .in_place import VOXELSMITH_OT_remesh_in_place
from .run import VOXELSMITH_OT_export_volume, VOXELSMITH_OT_run, VOXELSMITH_OT_write_volume

_register, _unregister = bpy.utils.register_classes_factory(
    (
        *layout.CLASSES,
        VOXELSMITH_OT_run,
        VOXELSMITH_OT_write_volume,
        VOXELSMITH_OT_export_volume,
        VOXELSMITH_OT_bake,
        VOXELSMITH_OT_bake_dialog,
        *BUTTONS,
        VOXELSMITH_OT_remesh_in_place,
        *stack.CLASSES,
        *repairs.CLASSES,
        *presets.CLASSES,
        *printing.CLASSES,
    )
)
SHORTCUTS: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("Window", "voxelsmith.cancel_update", {"type": "ESC"}),
    ("Sculpt", "voxelsmith.remesh_in_place", {"type": "R", "ctrl": True, "shift": True}),
)
_shortcuts: list[tuple[bpy.types.KeyMap, bpy.types.KeyMapItem]] = []


def register() -> None:
    _register()
    if not bpy.app.background and (config := bpy.context.window_manager.keyconfigs.addon):
        for name, operator, keys in SHORTCUTS:
            keymap = config.keymaps.new(name=name)
            _shortcuts.append((keymap, keymap.keymap_items.new(operator, value="PRESS", **keys)))


def unregister() -> None:
    while _shortcuts:
        keymap, item = _shortcuts.pop()
        keymap.keymap_items.remove(item)
    _unregister()
