"""The only code that reads or writes Blender data."""

import bpy

from ..backend.io.atomic import use_utf8_paths
from . import handlers
from .preferences import VoxelsmithPreferences
from .printing import events
from .printing.settings import VoxelsmithPrint
from .stack.properties import CLASSES, VoxelsmithSettings, VoxelsmithStack

_register, _unregister = bpy.utils.register_classes_factory((*CLASSES, VoxelsmithPrint, VoxelsmithPreferences))


def register() -> None:
    use_utf8_paths()  # Or Blender could not show a saved volume until a job has run.
    _register()
    bpy.types.Object.voxelsmith = bpy.props.PointerProperty(type=VoxelsmithStack)
    bpy.types.Scene.voxelsmith = bpy.props.PointerProperty(type=VoxelsmithSettings)
    bpy.types.Scene.voxelsmith_print = bpy.props.PointerProperty(type=VoxelsmithPrint)
    handlers.register()
    events.register()


def unregister() -> None:
    events.unregister()
    handlers.unregister()
    del bpy.types.Scene.voxelsmith_print, bpy.types.Scene.voxelsmith, bpy.types.Object.voxelsmith
    _unregister()
