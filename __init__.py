"""Voxelsmith: any mesh to a sparse level set, and on to a clean mesh or a volume."""


def register() -> None:
    """Add the operators, the panel and the properties to Blender."""
    from . import operators, panels, scene

    for package in (scene, operators, panels):
        package.register()


def unregister() -> None:
    """Remove what `register` added."""
    from . import operators, panels, scene

    for package in (panels, operators, scene):
        package.unregister()
