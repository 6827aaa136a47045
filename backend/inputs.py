"""What a job is given, all in the coordinates of its own frame."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import numpy as np

from .recipe import Recipe
from .references import Named
from .shapes import Primitive


def digest(*arrays: np.ndarray) -> bytes:
    """Give a fingerprint that changes with any value."""
    found = hashlib.sha256(repr([(array.shape, array.dtype) for array in arrays]).encode())
    for array in arrays:
        found.update(np.ascontiguousarray(array).data)
    return found.digest()


@dataclass(frozen=True)
class Geometry:
    """What some objects, or a file, amount to."""

    vertices: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    faces: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int32))
    primitives: tuple[Primitive, ...] = ()
    origins: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    weights: np.ndarray | None = None  # One for each vertex, where this stands for a vertex group.

    @cached_property
    def key(self) -> tuple[object, ...]:
        weights = () if self.weights is None else (self.weights,)
        return digest(self.vertices, self.faces, self.origins, *weights), self.primitives

    @staticmethod
    def of(parts: Sequence["Geometry"]) -> "Geometry":
        """Give the surfaces and shapes of all `parts`, at least one."""
        vertices, faces = parts[0].vertices, parts[0].faces
        if len(parts) > 1:
            starts = accumulate((len(part.vertices) for part in parts), initial=0)
            vertices = np.concatenate([part.vertices for part in parts])
            faces = np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)])
        return Geometry(vertices, faces, tuple(each for part in parts for each in part.primitives))


@dataclass(frozen=True)
class Job:
    """A recipe and all that it needs. With a `volume_path`, the level set is written there."""

    source: Geometry
    recipe: Recipe
    named: Mapping[Named, Geometry] = field(default_factory=dict)
    groups: Mapping[Named, Geometry] = field(default_factory=dict)  # Vertex groups, which only masks look for.
    frame: np.ndarray = field(default_factory=lambda: np.eye(4))  # To the scene's coordinates.
    down: np.ndarray = field(default_factory=lambda: np.array([0.0, 0, -1]))
    metres_per_unit: float = 1.0
    volume_path: Path | None = None
    device: str | None = None
