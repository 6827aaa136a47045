"""The only code that reads or writes Blender data."""

import bpy

from .properties import VoxelsmithReference, VoxelsmithResult, VoxelsmithSettings, VoxelsmithSource

_register, _unregister = bpy.utils.register_classes_factory(
    (VoxelsmithSource, VoxelsmithReference, VoxelsmithResult, VoxelsmithSettings)
)


def register() -> None:
    _register()
    bpy.types.Object.voxelsmith = bpy.props.PointerProperty(type=VoxelsmithResult)
    bpy.types.Scene.voxelsmith = bpy.props.PointerProperty(type=VoxelsmithSettings)


def unregister() -> None:
    del bpy.types.Scene.voxelsmith, bpy.types.Object.voxelsmith
    _unregister()
