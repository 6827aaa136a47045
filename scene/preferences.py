"""The add-on's preferences, and its own folders."""

from pathlib import Path
from typing import Any

import bpy

_PACKAGE = __package__.rpartition(".")[0]
IS_EXTENSION = _PACKAGE.startswith("bl_ext.")


class VoxelsmithPreferences(bpy.types.AddonPreferences):
    bl_idname = _PACKAGE

    device: bpy.props.EnumProperty(
        name="Device",
        description="Choose where jobs run",
        items=[
            (
                "auto",
                "Automatic",
                "Use an NVIDIA GPU for jobs that are faster there, and the CPU for others or if it fails",
            ),
            ("cpu", "CPU", "Leave the GPU alone"),
        ],
    )
    threads: bpy.props.IntProperty(
        name="Threads", description="Limit the CPU threads of a job. Zero uses every core", min=0, max=1024
    )
    memory_budget: bpy.props.FloatProperty(
        name="Memory Budget (GB)",
        description="Refuse jobs that need more than this. Zero allows all that is free",
        min=0,
    )

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.use_property_split = True
        for name in ("device", "threads", "memory_budget"):
            self.layout.prop(self, name)
        # Blender keeps the user's changes to an add-on's shortcuts in the user's key configuration.
        keymap = context.window_manager.keyconfigs.user.keymaps.get("Sculpt")
        for item in keymap.keymap_items if keymap else ():
            if item.idname == "voxelsmith.remesh_in_place":
                row = self.layout.row(align=True)
                row.prop(item, "type", text="Remesh in Place", full_event=True)
                row.prop(item, "active", text="", emboss=False)


def preferences() -> VoxelsmithPreferences | None:
    """Return the preferences, which exist only when Blender itself has enabled the add-on."""
    addon = bpy.context.preferences.addons.get(_PACKAGE)
    return addon.preferences if addon else None


def chosen_limits() -> tuple[Any, ...]:
    """Return the fields of the `Resources` that the preferences ask for, or none."""
    return (chosen.device, chosen.threads, chosen.memory_budget * 1e9) if (chosen := preferences()) else ()


def user_folder(name: str) -> Path:
    """Return a folder that outlasts this run of Blender."""
    if IS_EXTENSION:
        return Path(bpy.utils.extension_path_user(_PACKAGE, path=name))
    return Path(bpy.utils.user_resource("DATAFILES", path="voxelsmith"), name)


def kernel_cache() -> str | None:
    """Return the folder for compiled kernels: an extension's own, or else None for Warp's default."""
    return str(user_folder("kernels")) if IS_EXTENSION else None
