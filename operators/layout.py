"""Draw settings, alike in a stack, in the sidebar and in a redo panel.

A length is a slider in the scene's units, beside a text that holds a share of the size or a number of voxels. Both are
views, since a stored property cannot show what a share comes to. Those of the sidebar and of the redo panel are here.
"""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import bpy

from ..backend.recipe.lengths import Length, Scale
from ..backend.recipe.outputs import OUTPUTS
from ..backend.recipe.recipe import Recipe
from ..backend.recipe.settings import Setting
from ..backend.recipe.steps import STEPS
from ..scene.data.selection import involves_points, selected_sources
from ..scene.data.timeline import curve_lists, players_of
from ..scene.jobs import estimates
from ..scene.stack import stack
from ..scene.stack.fields import ZERO_MEANS, View, read_setting, shown_settings, with_settings, write_setting

_LABEL_SHARE = 0.4  # Of a row's width, as in Blender's own split.
_SLIDER_SHARE = 0.6  # Of the rest.


def labelled(layout: bpy.types.UILayout, text: str, owner: Any = None, keyed: str = "") -> bpy.types.UILayout:
    """Return the room beside a label for a row of fields, with the keyframe dot of the `keyed` property after it."""
    row = layout.row(align=True)
    row.use_property_split = False
    split = row.split(factor=_LABEL_SHARE, align=True)
    label = split.row()
    label.alignment = "RIGHT"
    label.label(text=text)
    fields = split.row(align=True)
    if layout.use_property_decorate:
        row.prop_decorator(owner, keyed) if keyed else row.label(icon="BLANK1")
    return fields


def draw_setting(layout: bpy.types.UILayout, owner: Any, setting: Setting, view: Any = None) -> None:
    """Draw one of the settings that `with_settings` gave `owner`. One that stores its values comes with a `view`."""
    name = setting.name
    if setting.kind is Length:
        _draw_length(layout, view or owner, setting)
    elif name in ZERO_MEANS and not getattr(owner, name):
        labelled(layout, setting.label, owner, name).prop(owner, name, text=ZERO_MEANS[name])
    else:
        layout.prop(owner, name)


def draw_settings(
    layout: bpy.types.UILayout, owner: Any, declaration: type, view: Any = None, *, has_points: bool | None = None
) -> None:
    layout.use_property_split = True
    layout.use_property_decorate = view is None
    has_points = involves_points(bpy.context) if has_points is None else has_points
    for setting in shown_settings(declaration):
        if has_points or not setting.name.startswith("point_"):
            draw_setting(layout, owner, setting, view)


def _draw_length(layout: bpy.types.UILayout, view: Any, setting: Setting) -> None:
    name = setting.name
    slider = next((name + unit for unit in ("_percent", "_voxels") if _is_keyed(view, name + unit)), name)
    row, is_zero = labelled(layout, setting.label, view, slider), not getattr(view, name)
    if not (is_zero and getattr(view, f"{name}_text")):  # A share of nothing, while nothing is selected.
        row = row.split(factor=_SLIDER_SHARE, align=True)
        row.prop(view, slider, text="")
    row.prop(view, f"{name}_text", text="", placeholder=ZERO_MEANS.get(name, "Off") if is_zero else "Fixed")


def _is_keyed(view: Any, name: str) -> bool:
    if not (animation := getattr(view.id_data, "animation_data", None)):
        return False
    path = f"{view.path_from_id()}.{name}"
    lists = [animation.drivers, *(curves for each in players_of(view.id_data) for curves in curve_lists(each))]
    return any(curve.data_path == path for curves in lists for curve in curves)


def _view_class(name: str, declaration: type, holder: Callable[[], Any], scale: Callable[[Any], Scale]) -> type:
    """Make a view of the lengths that a `holder` stores."""
    lengths = {each.name: each for each in shown_settings(declaration) if each.kind is Length}

    def read(_view: Any) -> Any:
        owner = holder()
        stored = (each for each in lengths.values() if hasattr(owner, f"{each.name}_unit"))
        return SimpleNamespace(**{each.name: read_setting(owner, each) for each in stored})

    def write(_view: Any, key: str, value: Any) -> None:
        if hasattr(holder(), f"{key}_unit"):
            write_setting(holder(), lengths[key], value)

    view = View(read, read, write, scale, takes_keys=False)
    return with_settings(declaration, view=view)(type(f"Voxelsmith{name}Lengths", (bpy.types.PropertyGroup,), {}))


def _scale_of_selection(view: Any) -> Scale:
    scale = Scale(view.id_data.unit_settings.scale_length, estimates.longest_side(selected_sources(bpy.context)))
    voxel_size = next(each for each in shown_settings(Recipe) if each.name == "voxel_size")
    return replace(scale, voxel_size=read_setting(view.id_data.voxelsmith, voxel_size).resolve(scale))


def _scale_of_result(_view: Any) -> Scale:
    result = bpy.context.view_layer.objects.active
    return stack.scale_of(result) if stack.is_current(result) else Scale(1, 0, 0)


def _redone() -> Any:
    return getattr(getattr(bpy.context, "active_operator", None), "properties", None)


_SidebarView = _view_class("Sidebar", Recipe, lambda: bpy.context.scene.voxelsmith, _scale_of_selection)
_REDO_VIEWS = {
    each.__name__: _view_class(f"Redo{each.__name__}", each, _redone, _scale_of_result)
    for each in (Recipe, *STEPS.values(), *OUTPUTS.values())
}


class VoxelsmithRedoViews(bpy.types.PropertyGroup):
    """By the names of the declarations. On the operators they would pass for arguments."""

    __annotations__ = {name: bpy.props.PointerProperty(type=view) for name, view in _REDO_VIEWS.items()}

    @classmethod
    def register(cls) -> None:
        bpy.types.WindowManager.voxelsmith_redo = bpy.props.PointerProperty(type=cls)
        bpy.types.Scene.voxelsmith_lengths = bpy.props.PointerProperty(type=_SidebarView)

    @classmethod
    def unregister(cls) -> None:
        del bpy.types.WindowManager.voxelsmith_redo, bpy.types.Scene.voxelsmith_lengths


CLASSES = _SidebarView, *_REDO_VIEWS.values(), VoxelsmithRedoViews
