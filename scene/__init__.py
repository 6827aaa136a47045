"""The only code that reads or writes Blender data."""

import bpy

from . import handlers
from .preferences import VoxelsmithPreferences
from .properties import CLASSES, VoxelsmithSettings, VoxelsmithStack

_register, _unregister = bpy.utils.register_classes_factory((*CLASSES, VoxelsmithPreferences))


def register() -> None:
    _register()
    bpy.types.Object.voxelsmith = bpy.props.PointerProperty(type=VoxelsmithStack)
    bpy.types.Scene.voxelsmith = bpy.props.PointerProperty(type=VoxelsmithSettings)
    handlers.register()


def unregister() -> None:
    handlers.unregister()
    del bpy.types.Scene.voxelsmith, bpy.types.Object.voxelsmith
    _unregister()
