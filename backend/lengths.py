"""Lengths as recipes give them."""

import math
import re
from dataclasses import dataclass

from .errors import VoxelsmithError, unknown

_METRES = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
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
        found = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|-?inf)\s*([^\d\s.,]*)", text)
        if not found:
            hint = "with a point for decimals" if "," in text else f"or one with a unit ({', '.join(UNITS)})"
            raise VoxelsmithError(f"expected a number {hint}, got {given!r}")
        if found[2] and found[2] not in UNITS:
            raise unknown("unit", found[2], UNITS)
        return cls(float(found[1]), found[2])

    def to_json(self) -> float | str:
        return f"{self.value:.15g}{self.unit}" if self.unit else self.value

    def resolve(self, scale: Scale) -> float:
        """Give the length in scene units."""
        if self.unit in _METRES:
            return self.value * _METRES[self.unit] / scale.metres_per_unit
        return self.value * {"": 1.0, "vx": scale.voxel_size, "%": scale.longest_side / 100}[self.unit]
