"""Lengths as recipes give them."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from ..errors import VoxelsmithError, unknown

_METRES = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
UNITS = (*_METRES, "vx", "%")
# Other ways to write a unit, each with one of `UNITS` and what it is in those.
_SPELLINGS = {
    **{unit: (unit, 1.0) for unit in ("", *UNITS)},
    **{
        f"{prefix}{word}": (unit, factor)
        for prefix, unit, factor in (("", "m", 1), ("centi", "cm", 1), ("milli", "mm", 1), ("micro", "mm", 0.001))
        for word in ("meter", "meters", "metre", "metres")
    },
    **dict.fromkeys(("um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "micron", "microns"), ("mm", 0.001)),
    **dict.fromkeys(('"', "''", "\N{DOUBLE PRIME}", "\N{RIGHT DOUBLE QUOTATION MARK}", "inch", "inches"), ("in", 1)),
    **dict.fromkeys(("ft", "'", "foot", "feet"), ("in", 12)),
    **dict.fromkeys(("voxel", "voxels"), ("vx", 1)),
    "km": ("m", 1000),
}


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
        text = str(given).strip().lower().replace("\N{MINUS SIGN}", "-")
        found = re.fullmatch(rf"({_NUMBER}|nan|-?inf)\s*([^\d\s.,]*)", text)
        if not found:
            hint = "with a point for decimals" if "," in text else f"or one with a unit ({', '.join(UNITS)})"
            raise VoxelsmithError(f"expected a number {hint}, got {given!r}")
        if found[2] not in _SPELLINGS:
            raise unknown("unit", found[2], (*UNITS, "um", "ft"))
        unit, factor = _SPELLINGS[found[2]]
        return cls(float(found[1]) if factor == 1 else float(f"{float(found[1]) * factor:.15g}"), unit)

    def to_json(self) -> float | str:
        return f"{self.value:.15g}{self.unit}" if self.unit else float(self.value)  # Keys tell 0 from 0.0.

    def converted(self, unit: str, scale: Scale) -> "Length":
        return self if unit == self.unit else Length(self.resolve(scale) / Length(1, unit).resolve(scale), unit)

    def resolve(self, scale: Scale) -> float:
        """Return the length in scene units."""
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
        found = [re.fullmatch(rf"{_NUMBER}\s*(\S*)", str(each).strip().lower()) for each in given]
        return bool(given) and all(each and each[1] in _SPELLINGS for each in found)

    def to_json(self) -> list[float | str]:
        return [length.to_json() for length in self.lengths]

    def resolve(self, scale: Scale) -> tuple[float, ...]:
        return tuple(length.resolve(scale) for length in self.lengths)
