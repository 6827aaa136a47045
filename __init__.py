"""Voxelsmith: any mesh to a sparse level set, and on to a clean mesh or a volume."""

import atexit

_is_registered = False


def register() -> None:
    """Add the operators, the panel and the properties to Blender."""
    import bpy

    from . import operators, panels, scene

    global _is_registered
    for package in () if _is_registered else (scene, operators, panels):
        package.register()
    _is_registered = True
    if getattr(bpy.app, "module", False):  # The `bpy` 4.5 module never exits while it holds our callbacks.
        atexit.register(unregister)


def unregister() -> None:
    """Remove what `register` added."""
    from . import operators, panels, scene

    global _is_registered
    for package in (panels, operators, scene) if _is_registered else ():
        package.unregister()
    _is_registered = False
