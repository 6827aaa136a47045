"""One-click operators, whose properties and redo panels derive from the declarations.

On a result they change its stack. On anything else they start one.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import bpy

from ..backend.recipe.operands import Named, Places, Solids
from ..backend.recipe.outputs import BlocksOutput, MeshOutput, PointsOutput, VolumeOutput
from ..backend.recipe.recipe import Recipe
from ..backend.recipe.settings import title_of
from ..backend.recipe.steps import STEPS, OperandStep
from ..scene.data.selection import selected_sources
from ..scene.stack import hiding, presets, stack
from ..scene.stack.fields import (
    imply_unit,
    read_settings,
    shown_properties,
    shown_settings,
    with_settings,
    write_settings,
)
from ..scene.stack.order import base_first, move_rows, reordered
from .catalog import PRESET_GROUPS
from .job import JobOperator, followed_by, require
from .layout import draw_settings
from .run import NEEDS_SOURCES, plan_stack

if TYPE_CHECKING:
    from ..scene.jobs.plans import Plan

OUTPUT_BUTTONS = {"mesh": "remesh", "volume": "convert_to_volume", "blocks": "voxelize", "points": "down_sample_points"}
_LABELS = {"fill_cavities": "Fill", "intersection": "Intersect"}


def _continued(chosen: list[bpy.types.Object], takes_others: bool = False) -> bpy.types.Object | None:
    """Return the result whose stack a button goes on with. One that was moved or edited is a source like any other."""
    from ..scene.stack.results import is_as_made

    if not chosen or (len(chosen) > 1 and not takes_others):
        return None
    return chosen[0] if stack.is_editable(chosen[0]) and is_as_made(chosen[0]) else None


class Button(JobOperator):
    declarations: ClassVar[tuple[type, ...]] = ()

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return require(cls, selected_sources(context), NEEDS_SOURCES)

    def base_recipe(self, context: bpy.types.Context, result: bpy.types.Object | None) -> Recipe:
        """Return the recipe to build on: a result's own or the sidebar's, with any settings given to this operator."""
        return self.overriding(
            stack.recipe_of(result) if result else Recipe(**read_settings(context.scene.voxelsmith, Recipe))
        )

    def overriding(self, declared: Any) -> Any:
        """Return a recipe or an output, overridden by the settings that were passed to this operator."""
        for setting in shown_settings(declared):
            imply_unit(self.properties, setting)
        given = read_settings(self, type(declared))
        for setting in shown_settings(declared):
            if any(self.properties.is_property_set(name, ghost=False) for name in shown_properties(self, setting)):
                declared = replace(declared, **{setting.name: given[setting.name]})
        write_settings(self, declared)  # For the redo panel to start from.
        return declared

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.use_property_split = False
        for each in (*self.declarations, Recipe):
            draw_settings(
                self.layout.column(), self, each, getattr(context.window_manager.voxelsmith_redo, each.__name__)
            )


class _StackButton(Button):
    finds_sharp: bpy.props.BoolProperty(
        description="Turn Sharp on if the sources have long creases, as a click does", options={"HIDDEN", "SKIP_SAVE"}
    )

    def may_find_sharp(self) -> bool:
        """Return whether a new stack's Sharp follows its sources. A script gets what it asks for, and no more."""
        self.finds_sharp |= self.options.is_invoke
        return self.finds_sharp and not (
            hasattr(self, "sharp") and self.properties.is_property_set("sharp", ghost=False)
        )


class _OutputButton(_StackButton):
    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        kind = self.declarations[0]
        chosen = selected_sources(context)
        result = _continued(chosen)
        base = self.base_recipe(context, result)
        # A level set alone renders as nothing. A script gets what it asks for.
        starts = {PointsOutput: PointsOutput(average=True), VolumeOutput: VolumeOutput(fog=self.options.is_invoke)}
        fresh = starts.get(kind) or kind()
        finds_sharp = self.may_find_sharp()
        output = self.overriding(base.output if isinstance(base.output, kind) else fresh)
        plan = _plan(result, chosen, replace(base, output=output), is_preview, finds_sharp)
        write_settings(self, plan.job.recipe.output)
        return plan


class _StepButton(_StackButton):
    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        step = self.declarations[0]
        chosen = selected_sources(context)
        result = _continued(chosen, takes_others=issubclass(step, OperandStep) and not self.operand)
        # Left blank, an operand is the rest of the selection, and drains are the plain empties in it.
        empties = [each for each in context.view_layer.objects.selected if each.type == "EMPTY" and each not in chosen]
        blanks = {
            Solids(): Solids(tuple(Named(each.name) for each in chosen[1:])),
            Places(): Places(tuple(Named(each.name) for each in empties)),
        }
        for setting in shown_settings(step):
            imply_unit(self.properties, setting)
        added = step(**{key: blanks.get(value, value) for key, value in read_settings(self, step).items()})
        base = self.base_recipe(context, result)
        recipe = replace(base, steps=(*base.steps, added))
        order = base_first(recipe, len(base.steps))
        plan = _plan(result, chosen, reordered(recipe, order), is_preview, self.may_find_sharp())
        if not result or order == sorted(order):
            return plan

        def finish(*outcome: Any) -> Any:
            move_rows(result, order)
            return plan.finish(*outcome)

        return replace(plan, finish=finish)


def _plan(
    result: bpy.types.Object | None,
    chosen: list[bpy.types.Object],
    recipe: Recipe,
    is_preview: bool,
    finds_sharp: bool = False,
) -> "Plan":
    from ..scene.jobs.plans import plan_update
    from ..scene.stack.results import can_change_type

    if result and (result.type == "VOLUME") != isinstance(recipe.output, VolumeOutput) and not can_change_type(result):
        if recipe.steps == stack.recipe_of(result).steps:  # The result becomes the source, with those steps done.
            recipe = replace(recipe, steps=())
        return plan_stack(chosen, replace(recipe, sources=Solids()), is_preview)
    if not result:
        return plan_stack(chosen, recipe, is_preview, finds_sharp)
    name, before = result.name, hiding.operands_of(result)  # By name, since a volume takes a new object.
    plan = plan_update(result, recipe, chosen[1:], is_preview=is_preview)
    return followed_by(plan, lambda: hiding.wire_new_operands(bpy.data.objects[name, None], before))


def _needs_two(cls: type, context: bpy.types.Context) -> bool:
    # Scripts can name an operand in place of selecting it.
    enough = len(selected_sources(context)) >= (1 if bpy.app.background else 2)
    return require(cls, enough, "Select the operands, and last the object to change")


def _button(base: type, name: str, label: str, description: str | None, declaration: type) -> type:
    members = {
        "bl_idname": f"voxelsmith.{name}",
        "bl_label": label,
        "__doc__": description,
        "declarations": (declaration,),
    }
    if issubclass(declaration, OperandStep):
        members["poll"] = classmethod(_needs_two)
    return with_settings(Recipe, declaration)(type(f"VOXELSMITH_OT_{name}", (base,), members))


class VOXELSMITH_OT_use_preset(JobOperator):
    """Make a result by this preset, or replace the recipe of the active result"""

    bl_idname = "voxelsmith.use_preset"
    bl_label = "Use Preset"

    filepath: bpy.props.StringProperty(subtype="FILE_PATH", options={"HIDDEN"})

    @classmethod
    def description(cls, _context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        path = Path(properties.filepath)
        described = {name: text for group in PRESET_GROUPS.values() for name, text in group.items()}
        return described.get(path.stem, "") if path in presets.built_in() else ""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return require(cls, selected_sources(context), NEEDS_SOURCES)

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        chosen = selected_sources(context)
        result = _continued(chosen)
        recipe = presets.load(self.filepath)
        if result and not recipe.sources.items:
            recipe = replace(recipe, sources=stack.recipe_of(result).sources)
        plan = _plan(result, chosen, recipe, is_preview)
        if not result:
            return plan
        name, before = result.name, stack.recipe_of(result).steps  # By name, since a volume takes a new object.

        def clear_labels() -> None:
            filled = bpy.data.objects[name, None]
            for row, old, new in zip(filled.voxelsmith.steps, before, stack.recipe_of(filled).steps, strict=False):
                if old != new:  # Or a step that grows the model could go on being called Engrave.
                    row.label = ""

        return followed_by(plan, clear_labels)


BUTTONS = (
    _button(_OutputButton, "remesh", "Remesh", "Rebuild the selected objects as one closed mesh", MeshOutput),
    _button(
        _OutputButton,
        "convert_to_volume",
        "Convert to Volume",
        "Turn the selected objects into one volume",
        VolumeOutput,
    ),
    _button(_OutputButton, "voxelize", "Voxelize", "Rebuild the selected objects from cubes", BlocksOutput),
    _button(
        _OutputButton,
        "down_sample_points",
        "Down-Sample Points",
        "Keep one point for each voxel that the selected objects occupy",
        PointsOutput,
    ),
    *(
        _button(_StepButton, name, _LABELS.get(name, title_of(name)), step.__doc__, step)
        for name, step in STEPS.items()
    ),
    VOXELSMITH_OT_use_preset,
)
