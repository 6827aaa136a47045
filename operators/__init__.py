"""Operators: check the context, call `scene`, report."""

import bpy

from .buttons import BUTTONS
from .run import VOXELSMITH_OT_run, VOXELSMITH_OT_update

register, unregister = bpy.utils.register_classes_factory((VOXELSMITH_OT_run, VOXELSMITH_OT_update, *BUTTONS))
