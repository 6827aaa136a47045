"""Save, share and load recipes."""

from dataclasses import replace
from pathlib import Path

import bpy
from bpy_extras.io_utils import ExportHelper, ImportHelper

from ..backend.errors import VoxelsmithError
from ..backend.recipe.operands import Solids
from ..scene.stack import presets, shown, stack
from .buttons import VOXELSMITH_OT_use_preset
from .job import pass_on
from .stack import OnStack


class _Save(OnStack, bpy.types.Operator):
    bl_options = set()

    def path(self) -> Path:
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> set[str]:
        result = shown.result_in(context)
        try:
            recipe = replace(stack.recipe_of(result), sources=Solids())
            presets.save(recipe, self.path())
        except VoxelsmithError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        self.report({"INFO"}, f"Saved {self.path()}")
        if names := sorted({repr(each.name) for _, _, each in recipe.names() if stack.find(each.name, result)}):
            self.report({"WARNING"}, f"The recipe runs only in a file that also has {', '.join(names)}")
        return {"FINISHED"}


class VOXELSMITH_OT_preset_save(_Save):
    """Add the recipe of the active result to the presets"""

    bl_idname = "voxelsmith.preset_save"
    bl_label = "Save Preset"

    name: bpy.props.StringProperty(name="Name", default="My Preset")
    overwrite: bpy.props.BoolProperty(
        name="Overwrite", description="Replace a saved preset of the same name", options={"SKIP_SAVE"}
    )

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[str]:
        return context.window_manager.invoke_props_dialog(self)

    def execute(self, context: bpy.types.Context) -> set[str]:
        if not self.overwrite and self.name.strip().lower() in (path.stem.lower() for path in presets.own()):
            self.report({"ERROR"}, f"There is already a preset named {self.name!r}")
            return {"CANCELLED"}
        return super().execute(context)

    def path(self) -> Path:
        return presets.own_path(self.name)


class VOXELSMITH_OT_preset_export(_Save, ExportHelper):
    """Write the recipe of the active result to a file, to share or to use in batch runs"""

    bl_idname = "voxelsmith.preset_export"
    bl_label = "Export Recipe"

    filename_ext = ".json"
    filter_glob: bpy.props.StringProperty(default="*.json", options={"HIDDEN"})

    def path(self) -> Path:
        return Path(bpy.path.abspath(self.filepath))


class VOXELSMITH_OT_preset_load(bpy.types.Operator, ImportHelper):
    """Use a recipe from a file"""

    bl_idname = "voxelsmith.preset_load"
    bl_label = "Load Recipe"

    filter_glob: bpy.props.StringProperty(default="*.json", options={"HIDDEN"})
    poll = classmethod(VOXELSMITH_OT_use_preset.poll.__func__)

    def execute(self, _context: bpy.types.Context) -> set[str]:
        return pass_on(self, bpy.ops.voxelsmith.use_preset, filepath=self.filepath)


CLASSES = VOXELSMITH_OT_preset_save, VOXELSMITH_OT_preset_export, VOXELSMITH_OT_preset_load
