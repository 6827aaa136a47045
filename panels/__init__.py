"""The sidebar."""

import bpy

from .sidebar import VIEW3D_PT_voxelsmith, VIEW3D_PT_voxelsmith_result

register, unregister = bpy.utils.register_classes_factory((VIEW3D_PT_voxelsmith, VIEW3D_PT_voxelsmith_result))
