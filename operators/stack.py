"""Edit the stack of the active result. The live update does the rest."""

from dataclasses import replace
from typing import TYPE_CHECKING

import bpy

from ..backend.errors import VoxelsmithError
from ..backend.recipe.lengths import Length
from ..backend.recipe.operands import Named, Sized, diameter_of, place_of
from ..backend.recipe.recipe import Recipe
from ..backend.recipe.shapes import SHAPES
from ..backend.recipe.steps import STEPS
from ..scene import handlers
from ..scene.data.selection import add_empty
from ..scene.stack import hiding, stack
from ..scene.stack.order import move_rows, reordered, with_base_first
from ..scene.stack.properties import OWN_SURFACES
from .buttons import label_of
from .drains import VOXELSMITH_OT_place_drains, scale_of
from .job import JobOperator, require
from .pieces import VOXELSMITH_OT_separate_pieces

if TYPE_CHECKING:
    from ..scene.jobs.plans import Plan


class OnStack:
    bl_options = {"UNDO", "INTERNAL"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        active = context.view_layer.objects.active
        return require(
            cls, stack.is_editable(active), "The active object is not a Voxelsmith result that can be edited"
        )


class _Edit(OnStack, bpy.types.Operator):
    def edit(self, result: bpy.types.Object, recipe: Recipe) -> Recipe:
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> set[str]:
        result = context.view_layer.objects.active
        try:
            stack.store(result, self.edit(result, stack.recipe_of(result)))
            hiding.release_unused(result)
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

        return plan_update(context.view_layer.objects.active)

    def _refuse(self, error: VoxelsmithError) -> set[str]:
        stack.set_error(bpy.context.view_layer.objects.active, error)
        return super()._refuse(error)


class VOXELSMITH_OT_apply(OnStack, JobOperator):
    """Bring the result up to date, keep it as a plain object, and discard its stack"""

    bl_idname = "voxelsmith.apply"
    bl_label = "Apply"

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        from ..scene.jobs.plans import plan_apply

        return plan_apply(context.view_layer.objects.active)

    def execute(self, context: bpy.types.Context) -> set[str]:
        return self._as_it_is(context) or super().execute(context)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return self._as_it_is(context) or super().invoke(context, event)

    def _as_it_is(self, context: bpy.types.Context) -> set[str] | None:
        from ..scene.jobs import plans
        from ..scene.stack import results

        if plans.is_behind(result := context.view_layer.objects.active):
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
        result = context.view_layer.objects.active
        if self.show:
            hiding.set_hidden(stack.inputs_of(result), False)
        else:
            hiding.hide_inputs(result, stack.inputs_of(result))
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
        name="Type", items=[(name, label_of(step), step.__doc__) for name, step in STEPS.items()]
    )

    def edit(self, result: bpy.types.Object, recipe: Recipe) -> Recipe:
        return with_base_first(result, replace(recipe, steps=(*recipe.steps, STEPS[self.type]())), len(recipe.steps))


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
        ]
    )

    @classmethod
    def description(cls, _context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        return properties.bl_rna.properties["action"].enum_items[properties.action].description

    def edit(self, result: bpy.types.Object, recipe: Recipe) -> Recipe:
        order = list(range(len(recipe.steps)))
        order.pop(self.index)
        places = {"UP": [-1], "DOWN": [1], "DUPLICATE": [0, 0], "REMOVE": []}[self.action]
        for shift in places:
            order.insert(max(self.index + shift, 0), self.index)
        move_rows(result, order)
        return reordered(recipe, order)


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
        result = context.view_layer.objects.active
        item = getattr(stack.recipe_of(result).steps[self.step], self.setting).items[self.index]
        self.diameter = diameter_of(item).resolve(scale_of(result))
        return context.window_manager.invoke_props_dialog(self)

    def changed(self, result: bpy.types.Object, items: list) -> list:
        items[self.index] = place_of(items[self.index])
        if self.diameter:
            items[self.index] = Sized(items[self.index], Length(float(f"{self.diameter:.7g}")))
        return items


class VOXELSMITH_OT_item_add(_ListEdit):
    """Add an empty at the 3D cursor, and use it here"""

    bl_idname = "voxelsmith.item_add"
    bl_label = "Add Empty"

    shape: bpy.props.EnumProperty(
        name="Shape", items=[(name, label_of(shape), shape.__doc__) for name, shape in SHAPES.items()]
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
    VOXELSMITH_OT_item_remove,
    VOXELSMITH_OT_item_surfaces,
    VOXELSMITH_OT_item_diameter,
    VOXELSMITH_OT_item_add,
    VOXELSMITH_OT_place_drains,
    VOXELSMITH_OT_separate_pieces,
)
