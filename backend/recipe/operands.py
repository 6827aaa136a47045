"""Settings that point outside the recipe, or that describe a shape."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

from ..errors import VoxelsmithError
from .lengths import Triple
from .settings import canonical, from_json, setting, to_json, typed
from .shapes import SHAPES, Shape

LOWEST = "lowest"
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


class Places(Listing):
    summary = f'"{LOWEST}", the name of an object or a collection, a point [x, y, z], or a list of them'

    def named(self) -> list[Named]:
        return [each for each in super().named() if each.name != LOWEST]

    @staticmethod
    def _is_item(given: list[Any]) -> bool:
        return Triple.matches(given)

    @staticmethod
    def _item(given: object) -> Named | Triple:
        return Named(LOWEST if canonical(given) == LOWEST else given) if isinstance(given, str) else Triple.parse(given)


def listings_of(declared: Any) -> dict[str, Listing]:
    """Return the settings of a step or recipe that may hold names."""
    return {key: value for key, value in vars(declared).items() if isinstance(value, Listing)}
