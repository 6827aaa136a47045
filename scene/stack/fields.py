"""Blender properties derived from declared settings: stored in an operator, or as a view of a stack's recipe."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import bpy

from ...backend.errors import VoxelsmithError
from ...backend.recipe.lengths import Length, Scale
from ...backend.recipe.operands import LOWEST, Direction, Listing, Masks, Places
from ...backend.recipe.settings import Setting, settings_of, title_of
from . import pending, shown

# A length has a number for each unit, so that Blender shows and parses each in its own way.
# The choice is stored by position, so new units go last.
_UNITS = {
    "": ("LENGTH", "Length", "Give a length in the units of the scene"),
    "%": ("PERCENT", "% of Size", "Give a share of the longest side of the sources"),
    "vx": ("VOXELS", "Voxels", "Give a number of voxels"),
}
_NUMBERS = {"": ("", "DISTANCE", 0.01), "%": ("_percent", "PERCENTAGE", 1), "vx": ("_voxels", "NONE", 1)}
# A property has one speed of dragging, so a view has a slider for each size of model. Each has its `step`, and what a
# pixel then adds in scene units. Blender rounds that to a unit, and to no less than a millimeter in a scene of meters.
SLIDERS = {"": (0.01, 0.001), "_coarse": (1, 0.01), "_coarser": (10, 0.1), "_coarsest": (100, 1.0)}
# Only the unit of focal lengths drags by less, and it always shows millimeters. This is for models under 0.6 m.
FINE_SLIDER = "_fine"
_FINE_STEP, _FINE_METERS = 10, 1e-4
_PIXELS_ACROSS = 2000  # The drag that should add about the model's longest side.
_SMALLEST_VOXEL = 1e-6  # In the field's unit; dragging stops here.
_LARGEST_VALUE = 1e9  # Stands for no limit, and fits Blender's 32-bit integers.
_DOWN = 0, 0, -1
_FOR_ONE_SELECTION = "voxel_size", "surfaces", "holes", "point_radius", "point_blend"  # Operators forget these.
# What a field says at zero, where that is more than a number.
ZERO_MEANS = {
    **dict.fromkeys(("drain_diameter", "infill_size", "key_diameter", "falloff", "point_radius"), "Auto"),
    **dict.fromkeys(("tolerance", "min_volume"), "Off"),
    "max_faces": "No Limit",
}
_TEXT_HELP = (
    "Type a share of the longest side (2%), a number of voxels (3vx), or a length (2mm). "
    "The first two follow the size of the model. Clear this to fix the length"
)


@dataclass(frozen=True)
class View:
    """How a property group reaches the declared instance that it shows."""

    read: Callable[[Any], Any]  # Also called while Blender evaluates, on any thread.
    read_named: Callable[[Any], Any]  # With the names that objects have now.
    write: Callable[[Any, str, Any], None]
    scale: Callable[[Any], Scale]
    takes_keys: bool = True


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


def slider_for(longest_side: float) -> str:
    """Return the suffix of the slider whose speed suits a model."""
    if not longest_side > 0:
        return ""
    units = bpy.context.scene.unit_settings
    speeds = {suffix: speed for suffix, (_, speed) in SLIDERS.items()}
    if units.system == "METRIC" and _FINE_METERS / units.scale_length < speeds[""] / 2:
        speeds[FINE_SLIDER] = _FINE_METERS / units.scale_length
    return min(speeds, key=lambda suffix: abs(math.log(speeds[suffix] * _PIXELS_ACROSS / longest_side)))


def read_settings(owner: Any, declaration: type) -> dict[str, Any]:
    """Return the values that an operator or group stores, as the declaration's constructor takes them."""
    return {setting.name: read_setting(owner, setting) for setting in shown_settings(declaration)}


def read_setting(owner: Any, setting: Setting) -> Any:
    value = getattr(owner, shown_properties(owner, setting)[0])
    return _declared(setting, value, _unit_of(owner, setting) if setting.kind is Length else "")


def imply_unit(properties: bpy.types.OperatorProperties, setting: Setting) -> None:
    """Where a script passes a length without its unit, as in `voxel_size=0.01`, choose the unit of that number."""
    if setting.kind is Length and not properties.is_property_set(f"{setting.name}_unit", ghost=False):
        for unit, (suffix, _, _) in _NUMBERS.items():
            name = setting.name + suffix
            if hasattr(properties, name) and properties.is_property_set(name, ghost=False):
                setattr(properties, f"{setting.name}_unit", _UNITS[unit][0])


def write_settings(owner: Any, declared: Any) -> None:
    """Make an operator's properties show a declared instance."""
    for setting in shown_settings(declared):
        write_setting(owner, setting, getattr(declared, setting.name))


def write_setting(owner: Any, setting: Setting, value: Any) -> None:
    if isinstance(value, Length):
        scale = Scale(bpy.context.scene.unit_settings.scale_length, 1, 1)
        length = value if value.unit in _UNITS else value.converted("", scale)
        setattr(owner, f"{setting.name}_unit", _UNITS[length.unit][0])
        value = length.value
    setattr(owner, shown_properties(owner, setting)[0], value)


def as_typed(value: float) -> float:
    """Drop the digits that a property's 32 bits have added to a number."""
    return float(f"{value:.7g}")


def _as_text(length: Length) -> str:
    """Write a length that follows the model. A fixed one has its slider alone."""
    rounded = float(f"{length.value:.{2 if abs(length.value) < 1 else 3}g}")  # To fit the field.
    return f"{rounded:g}{length.unit}" if length.value and length.unit in ("%", "vx") else ""


def _from_text(text: str, setting: Setting, old: Length, scale: Scale) -> Length:
    """Read what was typed beside a length. A unit alone converts it, and a number alone keeps its unit."""
    text = text.strip().lower()
    text = "" if text == "fixed" else text
    if text == _as_text(old):
        return old
    if text in ("auto", "off"):
        text = "0vx"
    if text in _UNITS:
        new = Length(as_typed(_converted(old, text, scale)), text) if scale.longest_side else old
    elif not (new := setting.parse(text)).unit and new.value:
        if not _as_text(old):
            raise VoxelsmithError(f"expected a unit, as in 2%, 3vx or 2mm, got {text!r}")
        new = Length(new.value, old.unit)
    if setting.name == "voxel_size" and (new.unit == "vx" or new.value <= 0):
        raise VoxelsmithError(f"expected a share of the size or a length above zero, got {text!r}")
    return new


def _converted(length: Length, unit: str, scale: Scale) -> float:
    is_known = length.unit == unit or Length(1, unit).resolve(scale)
    return length.converted(unit, scale).value if is_known else 0


def _refuse(message: str) -> None:
    """Say what is wrong with a field's text, since a field cannot report."""
    if bpy.app.background:
        raise VoxelsmithError(message)
    bpy.context.window_manager.popup_menu(lambda menu, _: menu.layout.label(text=message), title="Error", icon="ERROR")


def _unit_of(owner: Any, setting: Setting) -> str:
    return next(unit for unit, item in _UNITS.items() if item[0] == getattr(owner, f"{setting.name}_unit"))


def _declared(setting: Setting, value: Any, unit: str) -> Any:
    if setting.kind is Direction:
        vector = tuple(map(as_typed, value))
        return Direction() if vector == _DOWN else Direction(vector)
    if isinstance(value, float):
        value = as_typed(value)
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
            if view.takes_keys and kind is not props.StringProperty and field != f"{name}_unit":
                options["options"] = {"ANIMATABLE"}
        elif name in _FOR_ONE_SELECTION or isinstance(setting.default, Listing):
            options["options"] = {"SKIP_SAVE"}
        return kind(**options)

    def plain(value: Any, _owner: Any) -> Any:
        return _declared(setting, value, "")

    def in_unit(unit: str, owner: Any) -> float:
        length = getattr(view.read(owner), name, setting.default)
        return length.value if length.unit == unit else _converted(length, unit, view.scale(owner))

    def typed(text: str, owner: Any) -> Length:
        old: Any = getattr(view.read(owner), name, setting.default)
        try:
            return _from_text(text, setting, old, view.scale(owner))
        except VoxelsmithError as error:
            _refuse(f"{setting.label}: {error}")
            return old

    limits = {"min": max(setting.minimum, -_LARGEST_VALUE), "max": min(setting.maximum, _LARGEST_VALUE)}
    if choices := list(setting.choices):
        items = [(choice, title_of(choice), "") for choice in choices]
        accessors = (lambda value, _: choices.index(str(value))), (lambda index, _: setting.parse(choices[index]))
        yield name, make(props.EnumProperty, *accessors, items=items, default=str(setting.default))
    elif setting.kind is bool:
        yield name, make(props.BoolProperty, plain, plain, default=setting.default)
    elif setting.kind is int:
        whole = {key: int(limit) for key, limit in limits.items()}
        yield name, make(props.IntProperty, plain, plain, default=setting.default, **whole)
    elif setting.kind is float:
        number = {"default": setting.default or 0, "unit": "VOLUME" if "volume" in name else "NONE"}
        number["precision"] = 4 if "share" in name else 3  # Presets keep islands of 0.0005.
        yield name, make(props.FloatProperty, lambda value, _: value or 0, plain, **number, **limits)
    elif setting.kind is Direction:
        vector = lambda value, _: value.vector or _DOWN  # noqa: E731
        yield name, make(props.FloatVectorProperty, vector, plain, default=_DOWN, subtype="XYZ", step=10)
    elif setting.kind is not Length:  # In a stack, the field stays blank and adds to the list above it.

        def extended(text: str, owner: Any) -> Listing:
            items = getattr(view.read_named(owner), name).items + setting.parse(text).items
            return setting.kind(tuple(dict.fromkeys(items)))

        search = lambda _owner, context, _text: suggestions(context, setting.kind)  # noqa: E731
        yield name, make(props.StringProperty, lambda *_: "", extended, search=search, search_options={"SUGGESTION"})
        if view and view.takes_keys:
            yield f"{name}_object", picker(f"{name}_object", name, setting.description)
    else:
        if view:
            yield (
                "longest_side",
                props.FloatProperty(get=lambda owner: view.scale(owner).longest_side, options={"HIDDEN"}),
            )
            yield (
                f"{name}_text",
                make(
                    props.StringProperty,
                    lambda value, _: _as_text(value),
                    typed,
                    f"{name}_text",
                    description=_TEXT_HELP,
                ),
            )
        units = [unit for unit in _UNITS if (unit, name) != ("vx", "voxel_size")]
        yield (
            f"{name}_unit",
            make(
                props.EnumProperty,
                lambda length, _: units.index(length.unit) if length.unit in units else 0,
                lambda index, owner: Length(as_typed(in_unit(units[index], owner)), units[index]),
                f"{name}_unit",
                name="Unit",
                description="Choose how this length is given",
                items=[_UNITS[unit] for unit in units],
                default=_UNITS[setting.default.unit][0],
            ),
        )
        limits |= {"soft_min": _SMALLEST_VOXEL, "soft_max": 100} if name == "voxel_size" else {}
        sliders = [("", suffix, step) for suffix, (step, _) in SLIDERS.items() if view or not suffix]
        # A step of 10 makes a pixel a tenth of a percent or voxel.
        for unit, suffix, step in (*sliders, *((unit, _NUMBERS[unit][0], 10) for unit in units if unit)):
            _, subtype, usual = _NUMBERS[unit]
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
                    step=step,
                    precision=3,
                    **limits,
                ),
            )
        if view:
            yield (
                name + FINE_SLIDER,
                make(
                    props.FloatProperty,
                    lambda _, owner: in_unit("mm", owner),
                    lambda value, owner: _declared(setting, Length(value, "mm").resolve(view.scale(owner)), ""),
                    name + FINE_SLIDER,
                    default=1 if setting.default.value else 0,
                    subtype="DISTANCE_CAMERA",
                    step=_FINE_STEP,
                    precision=3,
                    **limits,
                ),
            )


def picker(name: str, target: str, description: str) -> Any:
    """Return a property `name` that stays blank, and passes what its eyedropper picks on to the text field `target`."""

    def pass_on(owner: Any, _context: bpy.types.Context) -> None:
        if picked := getattr(owner, name):
            setattr(owner, target, picked.name)
            clear_picker(owner, name)

    return bpy.props.PointerProperty(
        type=bpy.types.Object,
        name="Pick Object",
        description=description,
        poll=lambda owner, candidate: candidate != owner.id_data,
        update=pass_on,
    )


def clear_picker(owner: Any, name: str) -> None:
    """Blank a picker. In a window that has to wait, since the eyedropper fails unless it reads back what it set."""
    number, path = owner.id_data.session_uid, owner.path_from_id()

    def clear() -> None:
        for result in (each for each in bpy.data.objects if each.session_uid == number):
            with suppress(ValueError):  # Its step has gone.
                setattr(result.path_resolve(path), name, None)

    clear() if bpy.app.background else bpy.app.timers.register(clear)


def suggestions(context: bpy.types.Context, kind: type) -> list[str]:
    """List the names that a setting of this kind can take."""
    active = shown.result_in(context) or context.view_layer.objects.active
    extra = [LOWEST] if kind is Places else []
    if kind is Masks and active:
        owners = [active, *(each.object for each in active.voxelsmith.sources if each.object)]
        extra = sorted({group.name for owner in owners for group in owner.vertex_groups})
    others = [*context.scene.collection.children_recursive, *(each for each in context.scene.objects if each != active)]
    return extra + [each.name for each in others]
