"""What objects and scenes store, and the views of a stack's recipe that its panel draws."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import bpy

from ...backend.errors import VoxelsmithError
from ...backend.recipe.lengths import Scale
from ...backend.recipe.outputs import OUTPUTS
from ...backend.recipe.recipe import Recipe
from ...backend.recipe.settings import title_of
from ...backend.recipe.shapes import SHAPES
from ...backend.recipe.steps import STEPS
from ..data.volumes import shade_as_fog
from . import hiding, stack
from .fields import View, picker, suggestions, with_settings
from .order import with_base_first

# The choice is stored by position.
OWN_SURFACES = [
    ("recipe", "As Stack", "Follow the Surfaces setting of the stack"),
    ("auto", "Auto", "Close openings where the whole model suggests that"),
    ("solid", "Solid", "Close every hole"),
    ("sheet", "Sheet", "Close no hole, and thicken open surfaces"),
]
_TITLES = {"open": "Round Edges", "close": "Fillet", "intersection": "Intersect"}  # The words of artists.
# Both in the sidebar and on Remesh in Place.
ONLY_NEEDED = {
    "name": "Only Where Needed",
    "description": "Remesh stretched faces, intersections and holes, and leave the rest exactly as it is",
}
ONLY_UNMASKED = {"name": "Only Unmasked", "description": "Leave the faces under the sculpt mask exactly as they are"}


def _scale(view: bpy.types.PropertyGroup) -> Scale:
    return stack.scale_of(view.id_data)


def _change(view: bpy.types.PropertyGroup, **changes: Any) -> None:
    try:
        hiding.store(view.id_data, replace(stack.recipe_of(view.id_data), **changes))
    except VoxelsmithError as error:  # A field has no other way to refuse.
        stack.set_error(view.id_data, error)


def _step_index(view: bpy.types.PropertyGroup) -> int:
    return int(re.findall(r"\[(\d+)\]", view.path_from_id())[0])


def _change_step(view: bpy.types.PropertyGroup, key: str, value: Any) -> None:
    steps = list(stack.recipe_of(view.id_data).steps)
    index = _step_index(view)
    if getattr(steps[index], key, value) != value:
        steps[index] = replace(steps[index], **{key: value})
        recipe = replace(stack.recipe_of(view.id_data), steps=tuple(steps))
        _change(view, steps=(with_base_first(view.id_data, recipe, index) if key == "operand" else recipe).steps)


def _change_output(view: bpy.types.PropertyGroup, key: str, value: Any) -> None:
    if not hasattr(output := stack.recipe_of(view.id_data).output, key):
        return
    _change(view, output=replace(output, **{key: value}))
    if key == "fog" and value:
        shade_as_fog(view.id_data.data, _scale(view).longest_side)


def _view_class(declaration: type, view: View) -> type:
    return with_settings(declaration, view=view)(
        type(f"Voxelsmith{declaration.__name__}View", (bpy.types.PropertyGroup,), {})
    )


def _view(part: Callable[[Any, Recipe], Any], write: Callable[[Any, str, Any], None]) -> View:
    return View(
        lambda view: part(view, stack.stored_recipe(view.id_data)),
        lambda view: part(view, stack.recipe_of(view.id_data)),
        write,
        _scale,
    )


_OF_STEP = _view(lambda view, recipe: recipe.steps[_step_index(view)], _change_step)
_OF_OUTPUT = _view(lambda _, recipe: recipe.output, _change_output)
_OF_RECIPE = _view(lambda _, recipe: recipe, lambda view, key, value: _change(view, **{key: value}))
_STEP_VIEWS = {name: _view_class(step, _OF_STEP) for name, step in STEPS.items()}
_OUTPUT_VIEWS = {name: _view_class(output, _OF_OUTPUT) for name, output in OUTPUTS.items()}
_RecipeView = _view_class(Recipe, _OF_RECIPE)


def _usual_title(row: "VoxelsmithStep") -> str:
    steps = stack.stored_recipe(row.id_data).steps[_step_index(row) :]
    return step_title(steps[0].name) if steps else ""


def step_title(name: str) -> str:
    return _TITLES.get(name) or title_of(name)


class VoxelsmithStep(bpy.types.PropertyGroup):
    """One row of the stack. Its settings are under the name of its step, such as `offset.distance`."""

    # Not `name`, which Blender would put in the paths of keyframes.
    label: bpy.props.StringProperty(description="The name that the step was given, if any")
    title: bpy.props.StringProperty(
        name="Name",
        description="Call this step by a name of its own",
        get=lambda row: row.label or _usual_title(row),
        set=lambda row, text: setattr(row, "label", "" if text.strip() == _usual_title(row) else text.strip()),
        options=set(),
    )
    type: bpy.props.StringProperty(description="The type of the step that this row was made for")
    lists_all: bpy.props.BoolProperty(name="Show All", description="Show the whole list", options=set())
    wall: bpy.props.FloatProperty(description="What the thickness came to when it was set")
    wall_setting: bpy.props.StringProperty(description="What the thickness was set to then")
    is_expanded: bpy.props.BoolProperty(name="Expand", description="Show the settings", default=True, options=set())


VoxelsmithStep.__annotations__ |= {name: bpy.props.PointerProperty(type=view) for name, view in _STEP_VIEWS.items()}


@with_settings(Recipe)
class VoxelsmithSettings(bpy.types.PropertyGroup):
    """What the sidebar's buttons start from."""

    deletions: bpy.props.IntProperty(description="How many results have been deleted", options={"HIDDEN"})
    uses_mesh_voxel_size: bpy.props.BoolProperty(
        name="Mesh Voxel Size",
        description="In sculpt mode, remesh in place at the mesh's own voxel size, which the R key sets",
        default=True,
        options=set(),
    )
    only_needed: bpy.props.BoolProperty(**ONLY_NEEDED, options=set())
    only_unmasked: bpy.props.BoolProperty(**ONLY_UNMASKED, options=set())


class VoxelsmithSource(bpy.types.PropertyGroup):
    object: bpy.props.PointerProperty(type=bpy.types.Object, name="Source")
    is_sculpt: bpy.props.BoolProperty(description="Read multiresolution meshes at their sculpt level")
    surfaces: bpy.props.EnumProperty(
        name="Surfaces",
        description="Read the open surfaces of this source in a way of its own",
        items=OWN_SURFACES,
        options=set(),
        update=lambda self, _: self.id_data.update_tag(refresh={"OBJECT"}),
    )


class VoxelsmithReference(bpy.types.PropertyGroup):
    """What a `name` in the recipe stood for, so that renaming does not lose it."""

    target: bpy.props.PointerProperty(type=bpy.types.ID)


class VoxelsmithHidden(bpy.types.PropertyGroup):
    object: bpy.props.PointerProperty(type=bpy.types.Object)
    renders: bpy.props.BoolProperty(description="Whether it rendered before the result hid it")


def _add_source(owner: "VoxelsmithStack", name: str) -> None:
    result = owner.id_data
    found = stack.find(name)
    if not isinstance(found, bpy.types.Object):
        owner.settings.sources = name
    elif found != result and found not in (each.object for each in owner.sources):
        stack.add_sources(result, [found])
        _change(owner)
    hiding.hide_inputs(result, set(stack.members_of(name)) - {result})


class VoxelsmithStack(bpy.types.PropertyGroup):
    """How an object was made. The first source sets the lattice."""

    format: bpy.props.IntProperty()
    recipe: bpy.props.StringProperty()
    sources: bpy.props.CollectionProperty(type=VoxelsmithSource)
    references: bpy.props.CollectionProperty(type=VoxelsmithReference)
    hidden: bpy.props.CollectionProperty(type=VoxelsmithHidden)
    placed: bpy.props.FloatVectorProperty(
        size=(4, 4), subtype="MATRIX", description="Where the last job put the object"
    )
    frame: bpy.props.FloatVectorProperty(size=(4, 4), subtype="MATRIX", description="Where its sources were then")
    is_live: bpy.props.BoolProperty(
        name="Live",
        description="Update the result whenever a setting, source or operand changes",
        default=True,
        options=set(),
        update=lambda self, _: self.id_data.update_tag(refresh={"OBJECT"}),
    )
    inherits_parent: bpy.props.BoolProperty(description="Whether the object was given its first source's parent")
    is_outdated: bpy.props.BoolProperty(description="Whether the inputs have changed since the last update")
    report_json: bpy.props.StringProperty()
    error: bpy.props.StringProperty()
    error_step: bpy.props.IntProperty(description="The number of the step that the error is about, or zero")

    steps: bpy.props.CollectionProperty(type=VoxelsmithStep)
    settings: bpy.props.PointerProperty(type=_RecipeView)
    active_source: bpy.props.IntProperty(name="Source", options=set())
    new_source: bpy.props.StringProperty(
        name="Add Source",
        description="Add an object, or a whole collection, to the sources",
        get=lambda _: "",
        set=_add_source,
        search=lambda _owner, context, _text: suggestions(context, object),
        options=set(),
    )
    new_source_object: picker("new_source_object", "new_source", "Add an object to the sources")
    lists_all: bpy.props.BoolProperty(name="Show All", description="Show the whole list", options=set())
    shows_output: bpy.props.BoolProperty(name="Output", description="Show the settings of the output", options=set())

    usual_display: bpy.props.StringProperty(description="How an operand was displayed before it became a wire")
    shape: bpy.props.EnumProperty(
        name="Shape",
        description="Use this empty as a solid that fills its display size",
        items=[
            ("auto", "As Displayed", "Use a sphere or a box where the empty is displayed as one"),
            *((name, title_of(name), shape.__doc__) for name, shape in SHAPES.items()),
        ],
        options=set(),
        update=lambda self, _: self.id_data.update_tag(refresh={"OBJECT"}),
    )

    @property
    def report(self) -> dict[str, Any]:
        """What the last run found and did."""
        return json.loads(self.report_json or "{}")


VoxelsmithStack.__annotations__ |= {name: bpy.props.PointerProperty(type=view) for name, view in _OUTPUT_VIEWS.items()}
CLASSES = (
    *_STEP_VIEWS.values(),
    _RecipeView,
    *_OUTPUT_VIEWS.values(),
    VoxelsmithStep,
    VoxelsmithSource,
    VoxelsmithReference,
    VoxelsmithHidden,
    VoxelsmithStack,
    VoxelsmithSettings,
)
