"""Settings that point outside the recipe, or that describe a shape."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Literal, Self

from ..errors import VoxelsmithError, unknown
from .lengths import Length, Triple
from .settings import canonical, from_json, setting, to_json, typed
from .shapes import SHAPES, Shape

LOWEST, AUTO = "lowest", "auto"
_MOST_KEYS = 100
Surfaces = Literal["auto", "solid", "sheet"]
OwnSurfaces = Literal["recipe", Surfaces]


@dataclass(frozen=True)
class Named:
    """An object, a collection or a file"""

    name: str = setting("", "Give the name of an object or a collection, or the path of a file")
    grid: str = setting("", "Read this grid of a volume, in place of its level set or density")
    threshold: float | None = setting(None, "Make a fog solid above this value, in place of a tenth of its densest")
    surfaces: OwnSurfaces = setting("recipe", "Read the open surfaces of this one in a way of its own")

    def to_json(self) -> str | dict[str, Any]:
        settings = {key: value for key, value in to_json(self).items() if (key, value) != ("surfaces", "recipe")}
        return self.name if self == Named(self.name) else settings


def parse_shape(given: object) -> Shape:
    return typed(given, SHAPES)


@dataclass(frozen=True)
class Listing:
    """One item, or several in a list."""

    summary: ClassVar[str]
    items: tuple[Any, ...] = ()

    @classmethod
    def parse(cls, given: object) -> Self:
        listed = given if isinstance(given, list) and not cls._is_item(given) else [given]
        return cls(tuple(cls._item(each) for each in listed if each != ""))

    @staticmethod
    def _is_item(_given: list[Any]) -> bool:
        return False

    @staticmethod
    def _item(given: object) -> Any:
        raise NotImplementedError

    def to_json(self) -> list[Any]:
        return [
            {"type": each.name, **to_json(each)} if isinstance(each, Shape) else each.to_json() for each in self.items
        ]

    def named(self) -> list[Named]:
        return [each for each in self.items if isinstance(each, Named)]

    def renamed(self, rename: Callable[[str], str]) -> Self:
        changed = {each: replace(each, name=rename(each.name)) for each in self.named()}
        return type(self)(tuple(changed.get(each, each) for each in self.items))


class Solids(Listing):
    summary = "a name, a path or a shape, or a list of them"

    @staticmethod
    def _item(given: object) -> Named | Shape:
        if isinstance(given, str):
            return Named(given)
        if isinstance(given, dict):
            return from_json(Named, given) if "name" in given else parse_shape(given)
        raise VoxelsmithError(f"expected {Solids.summary}, got {given!r}")


class Masks(Solids):
    summary = "the name of a vertex group or an object, a path or a shape, or a list of them"


@dataclass(frozen=True)
class Sized:
    """A place with a diameter of its own."""

    at: Named | Triple
    diameter: Length

    def to_json(self) -> dict[str, Any]:
        return {"at": self.at.to_json(), "diameter": self.diameter.to_json()}


def place_of(item: Named | Triple | Sized) -> Named | Triple:
    return item.at if isinstance(item, Sized) else item


def diameter_of(item: Named | Triple | Sized) -> Length:
    """Return a place's own diameter, or else zero."""
    return item.diameter if isinstance(item, Sized) else Length(0)


class Places(Listing):
    summary = (
        f'"{LOWEST}", the name of an object or a collection, a point [x, y, z], '
        '{"at": one of those, "diameter": a length}, or a list of them'
    )

    def named(self) -> list[Named]:
        return [each for each in map(place_of, self.items) if isinstance(each, Named) and each.name != LOWEST]

    def renamed(self, rename: Callable[[str], str]) -> Self:
        changed: dict[Any, Any] = {each: replace(each, name=rename(each.name)) for each in self.named()}
        sized = (each for each in self.items if isinstance(each, Sized))
        changed |= {each: replace(each, at=changed.get(each.at, each.at)) for each in sized}
        return type(self)(tuple(changed.get(each, each) for each in self.items))

    @staticmethod
    def _is_item(given: list[Any]) -> bool:
        return Triple.matches(given)

    @staticmethod
    def _item(given: object) -> Named | Triple | Sized:
        if not isinstance(given, dict):
            return _place(given)
        for key in given.keys() - {"at", "diameter"}:
            raise unknown("key", key, ["at", "diameter"])
        if not given.get("at"):
            raise VoxelsmithError(f'expected a place under "at", got {given!r}')
        diameter = Length.parse(given.get("diameter") or 0)
        if not 0 <= diameter.value < math.inf:
            raise VoxelsmithError(f"expected a finite diameter of at least 0, got {given['diameter']!r}")
        return Sized(_place(given["at"]), diameter) if diameter.value else _place(given["at"])


def _place(given: object) -> Named | Triple:
    return Named(LOWEST if canonical(given) == LOWEST else given) if isinstance(given, str) else Triple.parse(given)


class Keys(Places):
    """Places, or else one number. Without either, both are chosen. In a mix, the kind that came last counts."""

    summary = (
        f'"{AUTO}", a number for each joint, the name of an object or a collection, a point [x, y, z], '
        '{"at": a name or point, "diameter": a length}, or a list of places'
    )

    @property
    def count(self) -> int | None:
        return self.items[-1] if self.items and isinstance(self.items[-1], int) else None

    @property
    def places(self) -> list[Named | Triple | Sized]:
        return [] if self.count is not None else [each for each in self.items if not isinstance(each, int)]

    @classmethod
    def parse(cls, given: object) -> Self:
        if given is True or canonical(given) in ("", AUTO):
            return cls()
        if given is False or given == []:
            return cls((0,))
        if isinstance(given, int | float) or (isinstance(given, str) and given.strip().lstrip("-").isdecimal()):
            if not 0 <= float(given) <= _MOST_KEYS or float(given) % 1:
                raise VoxelsmithError(f"expected a whole number from 0 to {_MOST_KEYS}, got {given!r}")
            return cls((int(given),))
        keys = super().parse(given)
        if Named(LOWEST) in map(place_of, keys.items):
            raise VoxelsmithError(f'"{LOWEST}" is a place for a drain; expected {cls.summary}')
        return keys

    def to_json(self) -> Any:
        return self.count if self.count is not None else [each.to_json() for each in self.places] or AUTO


@dataclass(frozen=True)
class Direction:
    """A direction in the coordinates of the scene. Without a vector it is down, whichever axis that is in a file."""

    summary: ClassVar[str] = '"down", or a vector [x, y, z]'
    vector: tuple[float, ...] | None = None

    @classmethod
    def parse(cls, given: object) -> "Direction":
        if canonical(given) == "down":
            return cls()
        vector = list(given) if isinstance(given, Iterable) and not isinstance(given, str | dict) else []
        if len(vector) != 3 or not all(isinstance(each, Real) and math.isfinite(each) for each in vector):
            raise VoxelsmithError(f"expected {cls.summary}, got {given!r}")
        return cls(tuple(map(float, vector)))

    def to_json(self) -> str | list[float]:
        return "down" if self.vector is None else list(self.vector)


def listings_of(declared: Any) -> dict[str, Listing]:
    """Return the settings of a step or recipe that may hold names."""
    return {key: value for key, value in vars(declared).items() if isinstance(value, Listing)}
