"""Operators: check the context, call `scene`, report."""

import bpy

from . import presets, stack
from .buttons import BUTTONS
from .run import VOXELSMITH_OT_export_volume, VOXELSMITH_OT_run, VOXELSMITH_OT_write_volume

register, unregister = bpy.utils.register_classes_factory(
    (
        VOXELSMITH_OT_run,
        VOXELSMITH_OT_write_volume,
        VOXELSMITH_OT_export_volume,
        *BUTTONS,
        *stack.CLASSES,
        *presets.CLASSES,
    )
)
