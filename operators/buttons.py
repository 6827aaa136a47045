"""One-click operators, whose properties and redo panels derive from the declarations."""

from typing import Any, ClassVar

import bpy

from ..backend.recipe import MeshOutput, Recipe, VolumeOutput
from ..backend.references import Named, Places, Solids
from ..backend.steps import STEPS, Step
from ..scene.properties import read_settings, shown_properties, shown_settings, with_settings
from .run import RecipeOperator, selected_sources


def draw_settings(layout: bpy.types.UILayout, owner: Any, *declarations: type) -> None:
    """Draw the properties that `with_settings` gave `owner`."""
    layout.use_property_split, layout.use_property_decorate = True, False
    for declaration in declarations:
        for setting in shown_settings(declaration):
            value, *unit = shown_properties(owner, setting)
            column = layout.column(align=True)
            column.prop(owner, value)
            for name in unit:
                column.prop(owner, name, text=" ")


class _Button(RecipeOperator):
    output: ClassVar[MeshOutput | VolumeOutput]
    steps: ClassVar[tuple[type[Step], ...]]

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Select at least one object with faces")
        return bool(selected_sources(context))

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[str]:
        sidebar = context.scene.voxelsmith
        for setting in shown_settings(Recipe):
            for name in shown_properties(sidebar, setting):
                setattr(self, name, getattr(sidebar, name))
        return self.execute(context)

    def draw(self, _context: bpy.types.Context) -> None:
        draw_settings(self.layout, self, *self.steps, Recipe)

    def make_recipe(self, context: bpy.types.Context) -> Recipe:
        # Left blank, an operand is the rest of the selection, and drains are the plain empties in it.
        sources = selected_sources(context)
        empties = [each for each in context.selected_objects if each.type == "EMPTY" and each not in sources]
        blanks = {
            kind(): kind(tuple(Named(each.name) for each in objects))
            for kind, objects in ((Solids, sources[1:]), (Places, empties))
        }
        steps = tuple(
            step(**{key: blanks.get(value, value) for key, value in read_settings(self, step).items()})
            for step in self.steps
        )
        return Recipe(**read_settings(self, Recipe), steps=steps, output=self.output)


def _button(
    name: str, label: str, description: str | None, output: MeshOutput | VolumeOutput, *steps: type[Step]
) -> type:
    members = {
        "bl_idname": f"voxelsmith.{name}",
        "bl_label": label,
        "__doc__": description,
        "output": output,
        "steps": steps,
    }
    return with_settings(Recipe, *steps)(type(f"VOXELSMITH_OT_{name}", (_Button,), members))


BUTTONS = (
    _button("remesh", "Remesh", "Rebuild the selected objects as one closed mesh of even quads", MeshOutput()),
    _button(
        "convert_to_volume", "Convert to Volume", "Turn the selected objects into one level set volume", VolumeOutput()
    ),
    *(_button(name, name.replace("_", " ").title(), step.__doc__, MeshOutput(), step) for name, step in STEPS.items()),
)
