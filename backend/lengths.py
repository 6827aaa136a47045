"""Lengths as recipes give them."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from .errors import VoxelsmithError, unknown

_METRES = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
UNITS = (*_METRES, "vx", "%")


@dataclass(frozen=True)
class Scale:
    """What the units of one job are worth in scene units."""

    metres_per_unit: float
    longest_side: float
    voxel_size: float = math.nan


@dataclass(frozen=True)
class Length:
    """A number with one of `UNITS`, or with none for scene units."""

    value: float
    unit: str = ""

    @classmethod
    def parse(cls, given: object) -> "Length":
        """Read a number, or text such as "0.2 mm"."""
        text = str(given).strip().lower()
        found = re.fullmatch(rf"({_NUMBER}|nan|-?inf)\s*([^\d\s.,]*)", text)
        if not found:
            hint = "with a point for decimals" if "," in text else f"or one with a unit ({', '.join(UNITS)})"
            raise VoxelsmithError(f"expected a number {hint}, got {given!r}")
        if found[2] and found[2] not in UNITS:
            raise unknown("unit", found[2], UNITS)
        return cls(float(found[1]), found[2])

    def to_json(self) -> float | str:
        return f"{self.value:.15g}{self.unit}" if self.unit else self.value

    def converted(self, unit: str, scale: Scale) -> "Length":
        return self if unit == self.unit else Length(self.resolve(scale) / Length(1, unit).resolve(scale), unit)

    def resolve(self, scale: Scale) -> float:
        """Give the length in scene units."""
        if self.unit in _METRES:
            return self.value * _METRES[self.unit] / scale.metres_per_unit
        return self.value * {"": 1.0, "vx": scale.voxel_size, "%": scale.longest_side / 100}[self.unit]


@dataclass(frozen=True)
class Triple:
    """A length for each axis."""

    summary: ClassVar[str] = "[x, y, z]"
    lengths: tuple[Length, ...]

    @classmethod
    def of(cls, value: float) -> "Triple":
        return cls((Length(value),) * 3)

    @classmethod
    def parse(cls, given: object) -> "Triple":
        """Read three lengths, or one for all axes."""
        listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given] * 3
        lengths = tuple(map(Length.parse, listed))
        if len(lengths) != 3 or not all(math.isfinite(length.value) for length in lengths):
            raise VoxelsmithError(f"expected three finite numbers, got {given!r}")
        return cls(lengths)

    @staticmethod
    def matches(given: list[object]) -> bool:
        """Tell a point from a list of names."""
        return bool(given) and all(re.fullmatch(rf"{_NUMBER}\s*({'|'.join(UNITS)})?", str(each)) for each in given)

    def to_json(self) -> list[float | str]:
        return [length.to_json() for length in self.lengths]

    def resolve(self, scale: Scale) -> tuple[float, ...]:
        return tuple(length.resolve(scale) for length in self.lengths)
