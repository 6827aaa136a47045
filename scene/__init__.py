"""The only code that reads or writes Blender data."""

import bpy

from ..backend.io.atomic import use_utf8_paths
from . import handlers
from .preferences import VoxelsmithPreferences
from .stack.properties import CLASSES, VoxelsmithSettings, VoxelsmithStack

_register, _unregister = bpy.utils.register_classes_factory((*CLASSES, VoxelsmithPreferences))


def register() -> None:
    use_utf8_paths()  # Or Blender could not show a saved volume until a job has run.
    _register()
    bpy.types.Object.voxelsmith = bpy.props.PointerProperty(type=VoxelsmithStack)
    bpy.types.Scene.voxelsmith = bpy.props.PointerProperty(type=VoxelsmithSettings)
    handlers.register()


def unregister() -> None:
    handlers.unregister()
    del bpy.types.Scene.voxelsmith, bpy.types.Object.voxelsmith
    _unregister()
