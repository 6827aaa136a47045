"""Voxelsmith: any mesh to a sparse level set, and on to a clean mesh or a volume."""

_is_registered = False


def register() -> None:
    """Add the operators, the panel and the properties to Blender."""
    from . import operators, panels, scene

    global _is_registered
    for package in () if _is_registered else (scene, operators, panels):
        package.register()
    _is_registered = True


def unregister() -> None:
    """Remove what `register` added."""
    from . import operators, panels, scene

    global _is_registered
    for package in (panels, operators, scene) if _is_registered else ():
        package.unregister()
    _is_registered = False
