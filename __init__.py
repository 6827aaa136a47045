"""Voxelsmith: any mesh to a sparse level set, and on to a clean mesh or a volume."""

import atexit

_command = None  # Blender's handle on `--command voxelsmith`, while registered.


def register() -> None:
    """Add the operators, the panel and the properties to Blender."""
    import bpy

    from . import operators, panels, scene

    global _command
    if _command is not None:
        return
    for package in (scene, operators, panels):
        package.register()
    _command = bpy.utils.register_cli_command("voxelsmith", _run_command)
    if getattr(bpy.app, "module", False):  # The `bpy` 4.5 module never exits while it holds our callbacks.
        atexit.register(unregister)


def unregister() -> None:
    """Remove what `register` added."""
    import bpy

    from . import operators, panels, scene

    global _command
    if _command is None:
        return
    bpy.utils.unregister_cli_command(_command)
    for package in (panels, operators, scene):
        package.unregister()
    _command = None


def _run_command(arguments: list[str]) -> int:
    from .cli import main

    return main(arguments)
