"""Blender properties: those derived from declared settings, and what a result keeps in the .blend file."""

import json
from collections.abc import Callable
from typing import Any

import bpy

from ..backend.lengths import Length
from ..backend.recipe import Recipe
from ..backend.references import Listing
from ..backend.settings import Setting, settings_of
from ..backend.shapes import SHAPES

# Stored by position, so new units go last.
_UNITS = {
    "": ("LENGTH", "Length", "Give a length in the units of the scene"),
    "%": ("PERCENT", "% of Size", "Give a share of the longest side of the sources"),
    "vx": ("VOXELS", "Voxels", "Give a number of voxels"),
}
_SUFFIXES = {"LENGTH": "", "PERCENT": "_percent", "VOXELS": "_voxels"}


def _properties(setting: Setting) -> dict[str, Any]:
    text = {"name": setting.label, "description": setting.description}
    if setting.choices:
        items = [(choice, choice.replace("_", " ").title(), "") for choice in setting.choices]
        return {setting.name: bpy.props.EnumProperty(items=items, default=setting.default, **text)}
    if setting.kind is bool:
        return {setting.name: bpy.props.BoolProperty(default=setting.default, **text)}
    if issubclass(setting.kind, Listing):
        return {setting.name: bpy.props.StringProperty(**text)}
    limits = {"min": max(setting.minimum, -1e9), "max": min(setting.maximum, 1e9)}
    if setting.kind is int:
        whole = {key: int(limit) for key, limit in limits.items()}
        return {setting.name: bpy.props.IntProperty(default=setting.default, **whole, **text)}
    if setting.kind is float:
        return {setting.name: bpy.props.FloatProperty(default=setting.default or 0, **limits, **text)}
    # A length has a number for each unit, so that Blender shows and parses each in its own way.
    given, units = (
        setting.default,
        [item for unit, item in _UNITS.items() if (unit, setting.name) != ("vx", "voxel_size")],
    )
    found = {f"{setting.name}_unit": bpy.props.EnumProperty(name="Unit", items=units, default=_UNITS[given.unit][0])}
    for (identifier, _, _), subtype, usual in zip(
        units, ("DISTANCE", "PERCENTAGE", "NONE"), (0.01, 1, 1), strict=False
    ):
        default = given.value if identifier == _UNITS[given.unit][0] else usual
        found[setting.name + _SUFFIXES[identifier]] = bpy.props.FloatProperty(
            default=default, subtype=subtype, step=max(usual * 10, 1), precision=3, **limits, **text
        )
    return found


def shown_settings(declaration: type) -> list[Setting]:
    """List the settings that get properties. Sources come from the selection."""
    return [setting for setting in settings_of(declaration) if setting.name != "sources"]


def with_settings(*declarations: type) -> Callable[[type], type]:
    """Give an operator or property group the settings of declared classes."""

    def add(cls: type) -> type:
        for declaration in declarations:
            for setting in shown_settings(declaration):
                cls.__annotations__ = cls.__annotations__ | _properties(setting)
        return cls

    return add


def shown_properties(owner: Any, setting: Setting) -> list[str]:
    """Name the properties that make up a setting now: its value and, for a length, its unit."""
    if setting.kind is not Length:
        return [setting.name]
    return [setting.name + _SUFFIXES[getattr(owner, f"{setting.name}_unit")], f"{setting.name}_unit"]


def read_settings(owner: Any, declaration: type) -> dict[str, Any]:
    """Give the values of a declaration's settings, as its constructor takes them."""
    values = {}
    for setting in shown_settings(declaration):
        value, *unit = (getattr(owner, name) for name in shown_properties(owner, setting))
        if unit:
            value = Length(float(f"{value:.7g}"), next(key for key, item in _UNITS.items() if item[0] == unit[0]))
        elif isinstance(setting.default, Listing):
            value = setting.parse(value)
        values[setting.name] = value or None if setting.default is None else value
    return values


@with_settings(Recipe)
class VoxelsmithSettings(bpy.types.PropertyGroup):
    """What the sidebar's buttons start from."""


class VoxelsmithSource(bpy.types.PropertyGroup):
    object: bpy.props.PointerProperty(type=bpy.types.Object)
    is_sculpt: bpy.props.BoolProperty(description="Read multiresolution meshes at their sculpt level")


class VoxelsmithReference(bpy.types.PropertyGroup):
    """What a `name` in the recipe stood for, so that renaming does not lose it."""

    target: bpy.props.PointerProperty(type=bpy.types.ID)


class VoxelsmithResult(bpy.types.PropertyGroup):
    """How an object was made. The first source sets the lattice; `recipe` is JSON and carries the format."""

    sources: bpy.props.CollectionProperty(type=VoxelsmithSource)
    references: bpy.props.CollectionProperty(type=VoxelsmithReference)
    recipe: bpy.props.StringProperty()
    shape: bpy.props.EnumProperty(
        name="Shape",
        description="Use this empty as a solid that fills its display size",
        items=[
            ("auto", "As Displayed", "Use a sphere or a box where the empty is displayed as one"),
            *((name, name.replace("_", " ").title(), shape.__doc__) for name, shape in SHAPES.items()),
        ],
    )
    report_json: bpy.props.StringProperty()

    @property
    def report(self) -> dict[str, Any]:
        """What the last run found and did."""
        return json.loads(self.report_json or "{}")


def chosen_shape(empty: bpy.types.Object) -> str | None:
    """Name the shape set in the sidebar. The command line runs without the add-on's properties."""
    shape = empty.voxelsmith.shape if hasattr(empty, "voxelsmith") else "auto"
    return None if shape == "auto" else shape


def shape_of(empty: bpy.types.Object) -> str | None:
    """Name the analytic shape that an Empty stands for: the one chosen for it, or the one it is drawn as."""
    if empty.type != "EMPTY" or empty.is_instancer:
        return None
    return chosen_shape(empty) or {"SPHERE": "sphere", "CUBE": "box"}.get(empty.empty_display_type)
