"""Declare a setting once. Validation, JSON, Blender properties, help and the reference all read this."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar, get_args, get_origin

from ..errors import VoxelsmithError, blaming, unknown
from .lengths import Length

_Declared = TypeVar("_Declared")


def setting(
    default: Any, description: str, *, minimum: float = -math.inf, maximum: float = math.inf, finite: bool = True
) -> Any:
    """Declare a dataclass field as a setting. The description is its tooltip."""
    return field(default=default, metadata={"setting": (description, minimum, maximum, finite)})


@dataclass(frozen=True)
class Setting:
    """One declared field. Its `kind` is a `Literal` of choices, a plain type, or a class with `parse` and `to_json`."""

    name: str
    kind: Any
    default: Any
    description: str
    minimum: float
    maximum: float
    finite: bool  # False leaves that check to code that knows enough to suggest a value.

    @property
    def label(self) -> str:
        return title_of(self.name)

    @property
    def choices(self) -> dict[str, Any]:
        """The values to choose from, under their names."""
        return {str(each): each for each in get_args(self.kind)} if get_origin(self.kind) is Literal else {}

    def parse(self, given: object) -> Any:
        """Check a value from JSON and return it in this setting's type."""
        if self.choices:
            if canonical(given) not in self.choices:
                raise unknown("value", given, self.choices)
            return self.choices[canonical(given)]
        if self.kind is bool:
            if not isinstance(given, bool):
                raise VoxelsmithError(f"expected true or false, got {given!r}")
            return given
        if self.kind is str:
            if not isinstance(given, str):
                raise VoxelsmithError(f"expected text in quotes, got {given!r}")
            return given
        if self.kind not in (Length, int, float):
            return self.kind.parse(given)
        length = Length.parse(given)
        if self.finite and not math.isfinite(length.value):
            raise VoxelsmithError(f"expected a finite number, got {given!r}")
        if length.value < self.minimum or length.value > self.maximum:
            limit = f"at least {self.minimum:g}" if length.value < self.minimum else f"at most {self.maximum:g}"
            raise VoxelsmithError(f"expected {limit}, got {given!r}")
        if self.kind is Length:
            return length
        if length.unit or length.value != self.kind(length.value):
            raise VoxelsmithError(f"expected a {'whole' if self.kind is int else 'plain'} number, got {given!r}")
        return self.kind(length.value)


def canonical(name: object) -> str:
    """Return a name as it is declared, however it was capitalized or spaced."""
    return "_".join(str(name).lower().split())


def title_of(name: str) -> str:
    """Return a declared name as the interface shows it."""
    return name.replace("_", " ").title()


def settings_of(declaration: Any) -> list[Setting]:
    """List the settings of a declared class or of one of its instances."""
    declared = (each for each in fields(declaration) if "setting" in each.metadata)
    return [
        Setting(each.name, float if each.type == float | None else each.type, each.default, *each.metadata["setting"])
        for each in declared
    ]


def from_json(
    declaration: type[_Declared], given: dict[str, Any], also_known: tuple[str, ...] = (), **rest: Any
) -> _Declared:
    """Make an instance from checked settings. Null stands for the default."""
    known = {each.name: each for each in settings_of(declaration)}
    values = {}
    for key, value in given.items():
        if key not in known and key not in also_known:
            raise unknown("key", key, [*known, *also_known])
        if key in known and value is not None:
            with blaming(key):
                values[key] = known[key].parse(value)
    return declaration(**values, **rest)


def typed(given: object, declarations: Mapping[str, type], default: str | None = None) -> Any:
    """Make an instance of the declaration that a JSON object's "type" names."""
    if not isinstance(given, dict) or (name := given.get("type", default)) is None:
        raise VoxelsmithError(f'expected an object with a "type", got {given!r}')
    if canonical(name) not in declarations:
        raise unknown("type", name, declarations)
    with blaming(canonical(name)):
        return from_json(declarations[canonical(name)], given, ("type",))


def to_json(instance: Any) -> dict[str, Any]:
    """Return every setting, so that what is stored does not change with a later default."""
    values = {each.name: getattr(instance, each.name) for each in settings_of(instance)}
    return {name: value.to_json() if hasattr(value, "to_json") else value for name, value in values.items()}
