"""Analytic shapes, as recipes declare them."""

from dataclasses import dataclass
from typing import ClassVar

from ..errors import VoxelsmithError
from .lengths import Length, Scale, Triple
from .settings import setting

SHAPES: dict[str, type["Shape"]] = {}
_RADIUS = "Set the distance from the center or axis to the surface"


@dataclass(frozen=True)
class Shape:
    """New subclasses go last, since stored fingerprints hold a shape's place in `SHAPES`."""

    name: ClassVar[str]
    center: Triple = setting(Triple.of(0), "Place the center here, in the coordinates of the scene")
    rotation: Triple = setting(Triple.of(0), "Turn about X, then Y, then Z, in degrees")

    def __init_subclass__(cls, name: str) -> None:
        cls.name = name
        SHAPES[name] = cls

    def __post_init__(self) -> None:
        if any(angle.unit for angle in self.rotation.lengths):
            raise VoxelsmithError("rotation: expected degrees, without a unit")

    def size_in(self, scale: Scale) -> tuple[float, ...]:
        return ()


@dataclass(frozen=True)
class Sphere(Shape, name="sphere"):
    """A ball"""

    radius: Length = setting(Length(1), _RADIUS, minimum=0)

    def size_in(self, scale: Scale) -> tuple[float, ...]:
        return (self.radius.resolve(scale),)


@dataclass(frozen=True)
class Box(Shape, name="box"):
    """A box"""

    size: Triple = setting(Triple.of(2), "Set the lengths of the sides")

    def size_in(self, scale: Scale) -> tuple[float, ...]:
        return tuple(side / 2 for side in self.size.resolve(scale))


@dataclass(frozen=True)
class Cylinder(Shape, name="cylinder"):
    """A cylinder along Z"""

    radius: Length = setting(Length(1), _RADIUS, minimum=0)
    height: Length = setting(Length(2), "Set the distance between the centers of the ends", minimum=0)

    def size_in(self, scale: Scale) -> tuple[float, ...]:
        return self.radius.resolve(scale), self.height.resolve(scale) / 2


@dataclass(frozen=True)
class Capsule(Cylinder, name="capsule"):
    """A cylinder along Z, with half a ball added to each end"""


@dataclass(frozen=True)
class Torus(Shape, name="torus"):
    """A ring around Z"""

    radius: Length = setting(Length(1), "Set the distance from the axis to the middle of the tube", minimum=0)
    minor_radius: Length = setting(Length(0.25), "Set the radius of the tube", minimum=0)

    def size_in(self, scale: Scale) -> tuple[float, ...]:
        return self.radius.resolve(scale), self.minor_radius.resolve(scale)


@dataclass(frozen=True)
class HalfSpace(Shape, name="half_space"):
    """Everything below the plane through the center, on its negative Z side"""
