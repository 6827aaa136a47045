"""Blender properties derived from declared settings: stored in an operator, or as a view of a stack's recipe."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import bpy

from ...backend.recipe.lengths import Length, Scale
from ...backend.recipe.operands import LOWEST, Direction, Listing, Masks, Places
from ...backend.recipe.settings import Setting, settings_of
from . import pending

# A length has a number for each unit, so that Blender shows and parses each in its own way.
# The choice is stored by position, so new units go last.
_UNITS = {
    "": ("LENGTH", "Length", "Give a length in the units of the scene"),
    "%": ("PERCENT", "% of Size", "Give a share of the longest side of the sources"),
    "vx": ("VOXELS", "Voxels", "Give a number of voxels"),
}
_NUMBERS = {"": ("", "DISTANCE", 0.01), "%": ("_percent", "PERCENTAGE", 1), "vx": ("_voxels", "NONE", 1)}
_SMALLEST_VOXEL = 1e-6  # In the field's unit; dragging stops here.
_LARGEST_VALUE = 1e9  # Stands for no limit, and fits Blender's 32-bit integers.
_DOWN = 0, 0, -1
_FOR_ONE_SELECTION = "voxel_size", "surfaces", "holes", "point_radius", "point_blend"  # Operators forget these.


@dataclass(frozen=True)
class View:
    """How a property group reaches the declared instance that it shows."""

    read: Callable[[Any], Any]  # Also called while Blender evaluates, on any thread.
    read_named: Callable[[Any], Any]  # With the names that objects have now.
    write: Callable[[Any, str, Any], None]
    scale: Callable[[Any], Scale]


def shown_settings(declaration: Any) -> list[Setting]:
    """List the settings that get a row. Sources and muting have controls of their own."""
    return [setting for setting in settings_of(declaration) if setting.name not in ("sources", "mute")]


def with_settings(*declarations: type, view: View | None = None) -> Callable[[type], type]:
    """Return a class decorator that adds a Blender property for each setting of the `declarations`."""

    def add(cls: type) -> type:
        for declaration in declarations:
            for setting in settings_of(declaration) if view else shown_settings(declaration):
                cls.__annotations__ = cls.__annotations__ | dict(_properties(setting, view))
        return cls

    return add


def shown_properties(owner: Any, setting: Setting) -> list[str]:
    """Return the names of the properties that make up a setting now: its value and, for a length, its unit."""
    if setting.kind is not Length:
        return [setting.name]
    return [setting.name + _NUMBERS[_unit_of(owner, setting)][0], f"{setting.name}_unit"]


def read_settings(owner: Any, declaration: type) -> dict[str, Any]:
    """Return the values that an operator or group stores, as the declaration's constructor takes them."""
    values = {}
    for setting in shown_settings(declaration):
        value = getattr(owner, shown_properties(owner, setting)[0])
        values[setting.name] = _declared(setting, value, _unit_of(owner, setting) if setting.kind is Length else "")
    return values


def imply_unit(properties: bpy.types.OperatorProperties, setting: Setting) -> None:
    """Where a script passes a length without its unit, as in `voxel_size=0.01`, choose the unit of that number."""
    if setting.kind is Length and not properties.is_property_set(f"{setting.name}_unit", ghost=False):
        for unit, (suffix, _, _) in _NUMBERS.items():
            name = setting.name + suffix
            if hasattr(properties, name) and properties.is_property_set(name, ghost=False):
                setattr(properties, f"{setting.name}_unit", _UNITS[unit][0])


def write_settings(owner: Any, declared: Any) -> None:
    """Make an operator's properties show a declared instance."""
    scale = Scale(bpy.context.scene.unit_settings.scale_length, 1, 1)
    for setting in shown_settings(declared):
        value = getattr(declared, setting.name)
        if isinstance(value, Length):
            length = value if value.unit in _UNITS else value.converted("", scale)
            setattr(owner, f"{setting.name}_unit", _UNITS[length.unit][0])
            value = length.value
        setattr(owner, shown_properties(owner, setting)[0], value)


def _unit_of(owner: Any, setting: Setting) -> str:
    return next(unit for unit, item in _UNITS.items() if item[0] == getattr(owner, f"{setting.name}_unit"))


def _declared(setting: Setting, value: Any, unit: str) -> Any:
    if setting.kind is Direction:
        vector = tuple(float(f"{each:.7g}") for each in value)
        return Direction() if vector == _DOWN else Direction(vector)
    if isinstance(value, float):
        value = float(f"{value:.7g}")
    if setting.kind is Length:
        return Length(value, unit)
    if setting.choices or isinstance(setting.default, Listing):
        return setting.parse(value)
    return value or None if setting.default is None else value


def _accessors(
    view: View, setting: Setting, field: str, shown: Callable[..., Any], stored: Callable[..., Any]
) -> dict[str, Any]:
    def get(owner: Any) -> Any:
        waiting = pending.get(owner, field)
        return shown(getattr(view.read(owner), setting.name, setting.default), owner) if waiting is None else waiting

    def write(owner: Any, value: Any) -> None:
        view.write(owner, setting.name, stored(value, owner))

    return {
        "get": get,
        "set": lambda owner, value: pending.put(owner, field, value, write),
        "update": lambda owner, _context: pending.store(owner.id_data),
    }


def _properties(setting: Setting, view: View | None) -> Iterator[tuple[str, Any]]:
    name, props = setting.name, bpy.props

    def make(
        kind: Callable[..., Any],
        shown: Callable[..., Any],
        stored: Callable[..., Any],
        field: str = name,
        **options: Any,
    ) -> Any:
        options = {"name": setting.label, "description": setting.description, "options": set()} | options
        if view:
            options |= _accessors(view, setting, field, shown, stored)
            if kind is not props.StringProperty and field != f"{name}_unit":
                options["options"] = {"ANIMATABLE"}
        elif name in _FOR_ONE_SELECTION or isinstance(setting.default, Listing):
            options["options"] = {"SKIP_SAVE"}
        return kind(**options)

    def plain(value: Any, _owner: Any) -> Any:
        return _declared(setting, value, "")

    def in_unit(unit: str, owner: Any) -> float:
        length = getattr(view.read(owner), name, setting.default)
        return length.value if length.unit == unit else length.converted(unit, view.scale(owner)).value

    limits = {"min": max(setting.minimum, -_LARGEST_VALUE), "max": min(setting.maximum, _LARGEST_VALUE)}
    if choices := list(setting.choices):
        items = [(choice, choice.replace("_", " ").title(), "") for choice in choices]
        accessors = (lambda value, _: choices.index(str(value))), (lambda index, _: setting.parse(choices[index]))
        yield name, make(props.EnumProperty, *accessors, items=items, default=str(setting.default))
    elif setting.kind is bool:
        yield name, make(props.BoolProperty, plain, plain, default=setting.default)
    elif setting.kind is int:
        whole = {key: int(limit) for key, limit in limits.items()}
        yield name, make(props.IntProperty, plain, plain, default=setting.default, **whole)
    elif setting.kind is float:
        yield (
            name,
            make(props.FloatProperty, lambda value, _: value or 0, plain, default=setting.default or 0, **limits),
        )
    elif setting.kind is Direction:
        shown = lambda value, _: value.vector or _DOWN  # noqa: E731
        yield name, make(props.FloatVectorProperty, shown, plain, default=_DOWN, subtype="XYZ", step=10)
    elif setting.kind is not Length:  # In a stack, the field stays blank and adds to the list above it.

        def extended(text: str, owner: Any) -> Listing:
            items = getattr(view.read_named(owner), name).items + setting.parse(text).items
            return setting.kind(tuple(dict.fromkeys(items)))

        search = lambda _owner, context, _text: suggestions(context, setting.kind)  # noqa: E731
        yield name, make(props.StringProperty, lambda *_: "", extended, search=search, search_options={"SUGGESTION"})
    else:
        units = [unit for unit in _UNITS if (unit, name) != ("vx", "voxel_size")]
        yield (
            f"{name}_unit",
            make(
                props.EnumProperty,
                lambda length, _: units.index(length.unit) if length.unit in units else 0,
                lambda index, owner: Length(float(f"{in_unit(units[index], owner):.7g}"), units[index]),
                f"{name}_unit",
                name="Unit",
                description="Choose how this length is given",
                items=[_UNITS[unit] for unit in units],
                default=_UNITS[setting.default.unit][0],
            ),
        )
        for unit in units:
            suffix, subtype, usual = _NUMBERS[unit]
            yield (
                name + suffix,
                make(
                    props.FloatProperty,
                    lambda _, owner, unit=unit: in_unit(unit, owner),
                    lambda value, _, unit=unit: _declared(setting, value, unit),
                    name + suffix,
                    default=setting.default.value if unit == setting.default.unit else usual,
                    name=f"{setting.label} (vx)" if unit == "vx" else setting.label,
                    subtype=subtype,
                    step=max(usual * 10, 1),
                    precision=3,
                    **limits | ({"soft_min": _SMALLEST_VOXEL, "soft_max": 100} if name == "voxel_size" else {}),
                ),
            )


def suggestions(context: bpy.types.Context, kind: type) -> list[str]:
    """List the names that a setting of this kind can take."""
    active = context.view_layer.objects.active
    extra = [LOWEST] if kind is Places else []
    if kind is Masks and active:
        owners = [active, *(each.object for each in active.voxelsmith.sources if each.object)]
        extra = sorted({group.name for owner in owners for group in owner.vertex_groups})
    others = [*context.scene.collection.children_recursive, *(each for each in context.scene.objects if each != active)]
    return extra + [each.name for each in others]
