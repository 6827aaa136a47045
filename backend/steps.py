"""The steps of a recipe. Each is declared here once, and its docstring is its tooltip."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from .lengths import Length, Scale
from .settings import setting

if TYPE_CHECKING:
    from .level_set import LevelSet

STEPS: dict[str, type["Step"]] = {}


@dataclass(frozen=True)
class Step(ABC):
    """A change to a level set. Subclassing with a `name` is all the registration there is."""

    name: ClassVar[str]

    def __init_subclass__(cls, name: str) -> None:
        cls.name = name
        STEPS[name] = cls

    @abstractmethod
    def apply(self, level_set: "LevelSet", scale: Scale) -> "LevelSet":
        """Give the changed level set."""


@dataclass(frozen=True)
class Offset(Step, name="offset"):
    """Grow or shrink the solid by the same distance everywhere"""

    distance: Length = setting(Length(1, "vx"), "Move the surface outward by this much, or inward if negative")

    def apply(self, level_set: "LevelSet", scale: Scale) -> "LevelSet":
        return level_set.offset(self.distance.resolve(scale))
