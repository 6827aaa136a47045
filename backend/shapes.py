"""Analytic shapes: as recipes declare them, and once placed."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .errors import VoxelsmithError
from .lengths import Length, Scale, Triple
from .settings import setting

SHAPES: dict[str, type["Shape"]] = {}
_RADIUS = "Set the distance from the center or axis to the surface"


@dataclass(frozen=True)
class Primitive:
    """A placed shape. `kind` numbers it in `SHAPES`, and `size` is as the kernel for that kind takes it."""

    kind: int
    size: tuple[float, ...]
    matrix: tuple[tuple[float, ...], ...]

    @classmethod
    def placed(cls, name: str, size: tuple[float, ...], matrix: np.ndarray) -> "Primitive":
        if not np.isfinite([*size, *matrix.ravel()]).all() or min(size, default=1) <= 0 or not np.linalg.det(matrix):
            raise VoxelsmithError(f"The {name.replace('_', ' ')} must have a finite size above zero")
        return cls(list(SHAPES).index(name), (*size, 0, 0, 0)[:3], tuple(map(tuple, matrix.tolist())))

    @classmethod
    def filling_cube(cls, name: str, matrix: np.ndarray) -> "Primitive":
        """Give the shape that fits the cube from -1 to 1 under `matrix`, stretched no more than it must be."""
        x, y, z = scales = np.linalg.norm(matrix[:3, :3], axis=0)
        size, absorbed = {
            "box": ((x, y, z), scales),
            "cylinder": ((x, z), (x, x, z)),
            "capsule": ((x, max(z - x, 1e-9 * x)), (x, x, z)),
            "torus": ((0.75 * x, 0.25 * x), (x, x, x)),
            "sphere": ((x,), (x, x, x)),
            "half_space": ((), scales),
        }[name]
        return cls.placed(name, size, matrix / np.maximum((*absorbed, 1), 1e-300))

    @property
    def longest_side(self) -> float:
        return float(np.ptp(self.box, axis=0).max())

    @property
    def box(self) -> np.ndarray:
        """The lowest and highest corner, which are infinite for a half-space."""
        a, b, c = self.size
        if not a:
            return np.array([[-np.inf] * 3, [np.inf] * 3])
        matrix = np.array(self.matrix)
        linear, across = matrix[:3, :3], np.linalg.norm(matrix[:3, :2], axis=1)
        ball, along = np.linalg.norm(linear, axis=1), abs(linear[:, 2])
        reach = (a * ball, abs(linear) @ (a, b, c), a * across + b * along, a * ball + b * along, a * across + b * ball)
        return matrix[:3, 3] + np.outer((-1, 1), reach[self.kind])


@dataclass(frozen=True)
class Shape:
    """Subclasses come in the order of the kernel's kinds."""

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

    def place(self, scale: Scale, frame: np.ndarray) -> Primitive:
        """Give the shape in the coordinates of `frame`."""
        matrix = np.eye(4)
        for axis, angle in enumerate(np.radians(self.rotation.resolve(scale))):
            pair = [(axis + 1) % 3, (axis + 2) % 3]
            matrix[pair] = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) @ matrix[pair]
        matrix[:3, 3] = self.center.resolve(scale)
        return Primitive.placed(self.name, self.size_in(scale), np.linalg.solve(frame, matrix))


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
