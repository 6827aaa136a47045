"""Draw settings, alike in a stack, in the sidebar and in a redo panel.

A length is a slider in the scene's units, beside a text that holds a share of the size or a number of voxels. Both are
views, since a stored property cannot show what a share comes to. Those of the sidebar and of the redo panel are here.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import bpy

from ..backend.recipe.lengths import Length, Scale
from ..backend.recipe.operands import Direction
from ..backend.recipe.outputs import OUTPUTS
from ..backend.recipe.recipe import Recipe
from ..backend.recipe.settings import Setting
from ..backend.recipe.steps import STEPS
from ..scene.data.selection import involves_points, selected_sources
from ..scene.data.timeline import curve_lists, players_of
from ..scene.jobs import estimates
from ..scene.stack import stack
from ..scene.stack.fields import (
    FINE_SLIDER,
    SLIDERS,
    ZERO_MEANS,
    View,
    read_setting,
    shown_settings,
    slider_for,
    with_settings,
    write_setting,
)

_LETTER_PIXELS = 8.7  # Of a region's width, margins included, that a letter of a label takes.
_NARROW_PIXELS = 270  # In a narrower region a length's two fields stand one above the other.
_LABEL_SHARES = 0.3, 0.42  # The least and the most. Blender's own 0.4 would often cut a length's unit off.
_SLIDER_SHARE = 0.63  # Of the rest.


class Rows:
    """Labels and fields for some `settings`, in line with each other. Those of a stack have keyframe dots."""

    def __init__(self, layout: bpy.types.UILayout, settings: Sequence[Setting], *, has_dots: bool = True) -> None:
        self.layout, self.has_dots = layout, has_dots
        longest = max((len(each.label) for each in settings if each.kind is not bool), default=0)
        # A redo panel takes its width from what is in it.
        self.width = bpy.context.region.width / bpy.context.preferences.system.ui_scale if has_dots else _NARROW_PIXELS
        self.is_narrow = self.width < _NARROW_PIXELS
        self.share = min(max(longest * _LETTER_PIXELS / self.width, _LABEL_SHARES[0]), _LABEL_SHARES[1])
        if self.is_narrow or not any(each.kind is Length for each in settings):  # No two fields stand side by side.
            self.share = _LABEL_SHARES[1]

    def labelled(self, text: str, owner: Any = None, keyed: str = "", index: int = -1) -> bpy.types.UILayout:
        """Return the room beside a label, which the dot of the `keyed` property follows."""
        row = self.layout.row(align=True)
        split = row.split(factor=self.share, align=True)
        label = split.row()
        label.alignment = "RIGHT"
        label.label(text=text)
        fields = split.row(align=True)
        if self.has_dots:
            row.prop_decorator(owner, keyed, index=index) if keyed else row.label(icon="BLANK1")
        return fields

    def draw(self, owner: Any, setting: Setting, view: Any = None) -> None:
        """Draw a setting that `with_settings` gave `owner`. An owner that stores its values comes with a `view`."""
        name = setting.name
        if setting.kind is Length:
            self._draw_length(view or owner, setting)
        elif setting.kind is bool:
            self.labelled("", owner, name).prop(owner, name)
        elif setting.kind is Direction:
            for index, text in enumerate((f"{setting.label} X", "Y", "Z")):
                self.labelled(text, owner, name, index).prop(owner, name, index=index, text="")
        else:
            text = "" if getattr(owner, name) else ZERO_MEANS.get(name, "")
            self.labelled(setting.label, owner, name).prop(owner, name, text=text)

    def _draw_length(self, view: Any, setting: Setting) -> None:
        name = setting.name
        suffixes = "_percent", "_voxels", FINE_SLIDER, *SLIDERS
        keyed = (name + suffix for suffix in suffixes if _is_keyed(view, name + suffix))
        slider = next(keyed, name + slider_for(view.longest_side))
        row, is_zero = self.labelled(setting.label, view, slider), not getattr(view, name)
        if not (is_zero and getattr(view, f"{name}_text")):  # A share of nothing, while nothing is selected.
            row = row.column(align=True) if self.is_narrow else row.split(factor=_SLIDER_SHARE, align=True)
            row.prop(view, slider, text="")
        row.prop(view, f"{name}_text", text="", placeholder=ZERO_MEANS.get(name, "Off") if is_zero else "Fixed")


def draw_settings(
    layout: bpy.types.UILayout, owner: Any, declaration: type, view: Any = None, *, has_points: bool = False
) -> None:
    has_points = has_points or involves_points(bpy.context)
    settings = [each for each in shown_settings(declaration) if has_points or not each.name.startswith("point_")]
    rows = Rows(layout, settings, has_dots=view is None)
    for setting in settings:
        rows.draw(owner, setting, view)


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
