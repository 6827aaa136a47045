"""Analytic shapes, once placed."""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import VoxelsmithError
from ..recipe.lengths import Scale
from ..recipe.shapes import SHAPES, Shape

# The least of each size, in halves of the least thickness.
_LEAST_SIZES = {
    "sphere": (1.2, 0, 0),
    "box": (1, 1, 1),
    "cylinder": (1, 1, 0),
    "capsule": (1, 0, 0),
    "torus": (0, 1, 0),
    "half_space": (0, 0, 0),
}


@dataclass(frozen=True)
class Primitive:
    """A placed shape. `kind` numbers it in `SHAPES`, and `size` is as `Shape.size_in` returns it."""

    kind: int
    size: tuple[float, ...]
    matrix: tuple[tuple[float, ...], ...]

    @classmethod
    def placed(cls, name: str, size: tuple[float, ...], matrix: np.ndarray) -> "Primitive":
        if not np.isfinite([*size, *matrix.ravel()]).all() or min(size, default=1) <= 0 or not np.linalg.det(matrix):
            raise VoxelsmithError(f"The {name.replace('_', ' ')} must have a finite size above zero")
        return cls(list(SHAPES).index(name), (*map(float, size), 0, 0, 0)[:3], tuple(map(tuple, matrix.tolist())))

    @classmethod
    def of(cls, shape: Shape, scale: Scale, frame: np.ndarray) -> "Primitive":
        """Return a declared shape in the coordinates of `frame`."""
        matrix = np.eye(4)
        for axis, angle in enumerate(np.radians(shape.rotation.resolve(scale))):
            pair = [(axis + 1) % 3, (axis + 2) % 3]
            matrix[pair] = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) @ matrix[pair]
        matrix[:3, 3] = shape.center.resolve(scale)
        return cls.placed(shape.name, shape.size_in(scale), np.linalg.solve(frame, matrix))

    @classmethod
    def filling_cube(cls, name: str, matrix: np.ndarray) -> "Primitive":
        """Return the shape that fits the cube from -1 to 1 under `matrix`, stretched no more than it must be."""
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
    def name(self) -> str:
        return list(SHAPES)[self.kind]

    def at_least(self, thickness: float) -> "Primitive":
        """Return the shape with no side or diameter under `thickness`."""
        least = np.multiply(_LEAST_SIZES[self.name], thickness / 2)
        return replace(self, size=tuple(np.maximum(self.size, least).tolist()))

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
        linear = matrix[:3, :3]
        across = np.linalg.norm(matrix[:3, :2], axis=1)
        ball = np.linalg.norm(linear, axis=1)
        along = abs(linear[:, 2])
        reach = {
            "sphere": a * ball,
            "box": abs(linear) @ (a, b, c),
            "cylinder": a * across + b * along,
            "capsule": a * ball + b * along,
            "torus": a * across + b * ball,
        }
        return matrix[:3, 3] + np.outer((-1, 1), reach[self.name])
