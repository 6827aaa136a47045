"""Edit the stack in view. The live update does the rest."""

from dataclasses import replace
from typing import TYPE_CHECKING

import bpy

from ..backend.errors import VoxelsmithError
from ..backend.recipe.lengths import Length
from ..backend.recipe.operands import Named, Sized, Solids, diameter_of, place_of
from ..backend.recipe.recipe import Recipe
from ..backend.recipe.settings import title_of
from ..backend.recipe.shapes import SHAPES, HalfSpace
from ..backend.recipe.steps import STEPS, Step
from ..scene import handlers
from ..scene.data.selection import add_empty, select_only
from ..scene.stack import hiding, shown, stack, walls
from ..scene.stack.fields import as_typed
from ..scene.stack.order import move_rows, reordered, with_base_first
from ..scene.stack.properties import OWN_SURFACES
from .catalog import VARIANTS, entry_of
from .drains import VOXELSMITH_OT_place_drains
from .job import JobOperator, require
from .pieces import VOXELSMITH_OT_separate_pieces

if TYPE_CHECKING:
    from ..scene.jobs.plans import Plan

_RELIEF_VOXELS = 2


class OnStack:
    bl_options = {"UNDO", "INTERNAL"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        is_editable = stack.is_editable(shown.result_in(context))
        return require(cls, is_editable, "The active object is not a Voxelsmith result that can be edited")


class _Edit(OnStack, bpy.types.Operator):
    def edit(self, result: bpy.types.Object, recipe: Recipe) -> Recipe:
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> set[str]:
        result = shown.result_in(context)
        try:
            hiding.store(result, self.edit(result, stack.recipe_of(result)))
        except (VoxelsmithError, IndexError) as error:
            self.report({"ERROR"}, "There is no such step or item" if isinstance(error, IndexError) else str(error))
            return {"CANCELLED"}
        return {"FINISHED"}


class VOXELSMITH_OT_update(OnStack, JobOperator):
    """Recompute the active result from its sources as they are now"""

    bl_idname = "voxelsmith.update"
    bl_label = "Update"
    bl_options = {"UNDO"}

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        from ..scene.jobs.plans import plan_update

        return plan_update(shown.result_in(context))

    def _refuse(self, error: VoxelsmithError) -> set[str]:
        stack.set_error(shown.result_in(bpy.context), error)
        return super()._refuse(error)


class VOXELSMITH_OT_apply(OnStack, JobOperator):
    """Bring the result up to date, keep it as a plain object, and discard its stack"""

    bl_idname = "voxelsmith.apply"
    bl_label = "Apply"

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        from ..scene.jobs.plans import plan_apply

        return plan_apply(shown.result_in(context))

    def execute(self, context: bpy.types.Context) -> set[str]:
        return self._as_it_is(context) or super().execute(context)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return self._as_it_is(context) or super().invoke(context, event)

    def _as_it_is(self, context: bpy.types.Context) -> set[str] | None:
        from ..scene.jobs import plans
        from ..scene.stack import results

        if plans.is_behind(result := shown.result_in(context)):
            return None
        results.apply(result)
        return {"FINISHED"}


class VOXELSMITH_OT_cancel_update(bpy.types.Operator):
    """Stop the live update that is under way"""

    bl_idname = "voxelsmith.cancel_update"
    bl_label = "Cancel Update"
    bl_options = {"INTERNAL"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        is_playing = context.screen and context.screen.is_animation_playing  # Esc must then stop the playback.
        return bool((live := handlers.loaded("jobs.live")) and live.state.job and not is_playing)

    def execute(self, _context: bpy.types.Context) -> set[str]:
        handlers.loaded("jobs.live").cancel()
        return {"FINISHED"}


class VOXELSMITH_OT_show_sources(OnStack, bpy.types.Operator):
    """Show or hide the sources and operands in the viewport"""

    bl_idname = "voxelsmith.show_sources"
    bl_label = "Show Sources"

    show: bpy.props.BoolProperty(name="Show", default=True, options={"SKIP_SAVE"})

    def execute(self, context: bpy.types.Context) -> set[str]:
        result = shown.result_in(context)
        if self.show:
            hiding.set_hidden(stack.inputs_of(result), False)
        else:
            hiding.hide_inputs(result, stack.inputs_of(result), keeps_wires=False)
        return {"FINISHED"}


class VOXELSMITH_OT_source_remove(_Edit):
    """Take the highlighted object out of the sources, and show it again"""

    bl_idname = "voxelsmith.source_remove"
    bl_label = "Remove Source"

    def edit(self, result: bpy.types.Object, recipe: Recipe) -> Recipe:
        own = result.voxelsmith
        if own.active_source >= len(own.sources):
            raise IndexError
        own.sources.remove(own.active_source)
        own.active_source = max(own.active_source - 1, 0)
        return recipe


class VOXELSMITH_OT_step_add(_Edit):
    """Add a step at the end of the stack. A flat base goes before a hollow"""

    bl_idname = "voxelsmith.step_add"
    bl_label = "Add Step"

    type: bpy.props.EnumProperty(
        name="Type", items=[(name, title_of(name), step.__doc__) for name, step in STEPS.items()]
    )
    variant: bpy.props.EnumProperty(
        name="Variant", items=[(name, title_of(name), text) for name, text in VARIANTS.items()], options={"SKIP_SAVE"}
    )

    @classmethod
    def description(cls, _context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        return STEPS[properties.type].__doc__ if properties.variant == "none" else VARIANTS[properties.variant]

    def edit(self, result: bpy.types.Object, recipe: Recipe) -> Recipe:
        if not (entry := entry_of(STEPS[self.type], self.variant)):
            raise VoxelsmithError(f"The step {self.type} has no variant {self.variant}")
        settings: dict[str, object] = {}
        if self.variant == "flat_cut":
            settings["operand"] = Solids((Named(add_empty(HalfSpace.name, result).name),))
        elif self.variant != "none":
            settings["distance"] = Length(_RELIEF_VOXELS if self.variant == "emboss" else -_RELIEF_VOXELS, "vx")
        return _with_step(result, recipe, STEPS[self.type](**settings), entry.title if settings else "")


def _with_step(result: bpy.types.Object, recipe: Recipe, step: Step, label: str) -> Recipe:
    result.voxelsmith.steps.add().label = label
    return with_base_first(result, replace(recipe, steps=(*recipe.steps, step)), len(recipe.steps))


class VOXELSMITH_OT_step_edit(_Edit):
    bl_idname = "voxelsmith.step_edit"
    bl_label = "Edit Step"

    index: bpy.props.IntProperty(min=0)
    action: bpy.props.EnumProperty(
        items=[
            ("UP", "Move Up", "Run this step earlier"),
            ("DOWN", "Move Down", "Run this step later"),
            ("DUPLICATE", "Duplicate", "Add a copy of this step after it"),
            ("REMOVE", "Remove", "Remove this step"),
            ("COPY_TO_SELECTED", "Copy to Selected", "Add a copy of this step to the other selected results"),
        ]
    )

    @classmethod
    def description(cls, _context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        return properties.bl_rna.properties["action"].enum_items[properties.action].description

    def edit(self, result: bpy.types.Object, recipe: Recipe) -> Recipe:
        if self.action == "COPY_TO_SELECTED":
            self._copy(result, recipe.steps[self.index])
            return recipe
        order = list(range(len(recipe.steps)))
        order.pop(self.index)
        places = {"UP": [-1], "DOWN": [1], "DUPLICATE": [0, 0], "REMOVE": []}[self.action]
        for shift in places:
            order.insert(max(self.index + shift, 0), self.index)
        move_rows(result, order)
        return reordered(recipe, order)

    def _copy(self, result: bpy.types.Object, step: Step) -> None:
        targets = [
            each for each in bpy.context.view_layer.objects.selected if each != result and stack.is_editable(each)
        ]
        if not targets:
            raise VoxelsmithError("Select the results to copy to, and last the one to copy from")
        operands = {each for _, _, name in Recipe(steps=(step,)).names() for each in stack.members_of(name.name)}
        for target in targets:  # All before any, so that a refusal changes nothing.
            recipe = stack.recipe_of(target)
            if target in operands:
                raise VoxelsmithError(f"{target.name!r} is used by this step, and cannot be used on itself")
            stack.require_no_cycle(target, replace(recipe, steps=(*recipe.steps, step)))
        label = result.voxelsmith.steps[self.index].label
        for target in targets:
            hiding.store(target, _with_step(target, stack.recipe_of(target), step, label))


class VOXELSMITH_OT_wall_keep(_Edit):
    bl_idname = "voxelsmith.wall_keep"
    bl_label = "Keep Thickness"

    index: bpy.props.IntProperty(min=0)
    restore: bpy.props.BoolProperty(name="Restore", default=True, options={"SKIP_SAVE"})

    @classmethod
    def description(cls, _context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        if properties.restore:
            return "Go back to the earlier thickness, and fix it there"
        return "Take the new thickness, and let it go on following the size of the model"

    def edit(self, result: bpy.types.Object, recipe: Recipe) -> Recipe:
        steps = list(recipe.steps)
        if self.restore and (change := walls.change_of(result, self.index)):
            steps[self.index] = replace(steps[self.index], thickness=Length(float(f"{change[0]:.6g}")))
        walls.accept(result, self.index)
        return replace(recipe, steps=tuple(steps))


class VOXELSMITH_OT_select(bpy.types.Operator):
    """Show this object, and select it alone"""

    bl_idname = "voxelsmith.select"
    bl_label = "Select"
    bl_options = {"UNDO", "INTERNAL"}

    name: bpy.props.StringProperty()

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return require(cls, context.mode == "OBJECT", "Switch to object mode")

    def execute(self, context: bpy.types.Context) -> set[str]:
        if not (found := context.view_layer.objects.get(self.name)):
            self.report({"ERROR"}, f"{self.name!r} is not in this view layer")
            return {"CANCELLED"}
        found.hide_set(False)
        select_only(found)
        return {"FINISHED"}


class _ListEdit(_Edit):
    step: bpy.props.IntProperty(description="The index of the step, or -1 for the sources", options={"HIDDEN"})
    setting: bpy.props.StringProperty(options={"HIDDEN"})

    def changed(self, result: bpy.types.Object, items: list) -> list:
        raise NotImplementedError

    def edit(self, result: bpy.types.Object, recipe: Recipe) -> Recipe:
        owner = recipe if self.step < 0 else recipe.steps[self.step]
        listing = getattr(owner, self.setting)
        owner = replace(owner, **{self.setting: type(listing)(tuple(self.changed(result, list(listing.items))))})
        steps = (*recipe.steps[: self.step], owner, *recipe.steps[self.step + 1 :])
        return owner if self.step < 0 else replace(recipe, steps=steps)


class VOXELSMITH_OT_item_remove(_ListEdit):
    """Take this out of the list"""

    bl_idname = "voxelsmith.item_remove"
    bl_label = "Remove"

    index: bpy.props.IntProperty(min=0)

    def changed(self, result: bpy.types.Object, items: list) -> list:
        del items[self.index]
        return items


class VOXELSMITH_OT_item_surfaces(_ListEdit):
    """Read the open surfaces of this one in a way of its own"""

    bl_idname = "voxelsmith.item_surfaces"
    bl_label = "Surfaces"

    index: bpy.props.IntProperty(min=0)
    surfaces: bpy.props.EnumProperty(name="Surfaces", items=OWN_SURFACES)

    def changed(self, result: bpy.types.Object, items: list) -> list:
        if not isinstance(items[self.index], Named):
            raise VoxelsmithError("A shape has no open surfaces")
        items[self.index] = replace(items[self.index], surfaces=self.surfaces)
        return items


class VOXELSMITH_OT_item_diameter(_ListEdit):
    """Give this one a diameter of its own"""

    bl_idname = "voxelsmith.item_diameter"
    bl_label = "Diameter"
    bl_property = "diameter"

    index: bpy.props.IntProperty(min=0, options={"HIDDEN"})
    diameter: bpy.props.FloatProperty(
        name="Diameter", description="Set the width, or with zero follow the step", subtype="DISTANCE", min=0, step=0.1
    )

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[str]:
        result = shown.result_in(context)
        item = getattr(stack.recipe_of(result).steps[self.step], self.setting).items[self.index]
        self.diameter = diameter_of(item).resolve(stack.scale_of(result))
        return context.window_manager.invoke_props_dialog(self)

    def changed(self, result: bpy.types.Object, items: list) -> list:
        items[self.index] = place_of(items[self.index])
        if self.diameter:
            items[self.index] = Sized(items[self.index], Length(as_typed(self.diameter)))
        return items


class VOXELSMITH_OT_item_add(_ListEdit):
    """Add an empty at the 3D cursor, and use it here"""

    bl_idname = "voxelsmith.item_add"
    bl_label = "Add Empty"

    shape: bpy.props.EnumProperty(
        name="Shape", items=[(name, title_of(name), shape.__doc__) for name, shape in SHAPES.items()]
    )

    def changed(self, result: bpy.types.Object, items: list) -> list:
        is_place = self.setting in ("drains", "keys")
        empty = add_empty(None if is_place else self.shape, result)
        return [*items, Named(empty.name)]

    def edit(self, result: bpy.types.Object, recipe: Recipe) -> Recipe:
        changed = super().edit(result, recipe)
        return with_base_first(result, changed, self.step)


CLASSES = (
    VOXELSMITH_OT_update,
    VOXELSMITH_OT_apply,
    VOXELSMITH_OT_cancel_update,
    VOXELSMITH_OT_show_sources,
    VOXELSMITH_OT_source_remove,
    VOXELSMITH_OT_step_add,
    VOXELSMITH_OT_step_edit,
    VOXELSMITH_OT_wall_keep,
    VOXELSMITH_OT_select,
    VOXELSMITH_OT_item_remove,
    VOXELSMITH_OT_item_surfaces,
    VOXELSMITH_OT_item_diameter,
    VOXELSMITH_OT_item_add,
    VOXELSMITH_OT_place_drains,
    VOXELSMITH_OT_separate_pieces,
)
