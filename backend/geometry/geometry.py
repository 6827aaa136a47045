"""The geometry that a job is given: faces, shapes, volumes and points."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import VoxelsmithError
from .attributes import RADIUS, Attributes, joined, widened
from .primitive import Primitive


def digest(*arrays: np.ndarray) -> bytes:
    """Return a fingerprint that changes with any value."""
    return _digest([(array.shape, array.dtype) for array in arrays], arrays)


def _digest(layouts: list[tuple[tuple[int, ...], np.dtype]], arrays: Iterable[np.ndarray]) -> bytes:
    found = hashlib.sha256(repr(layouts).encode())
    for array in arrays:
        found.update(np.ascontiguousarray(array).data)
    return found.digest()


@dataclass(frozen=True)
class PlacedVolume:
    """A volume file, and how to read it. It is read only when the job runs."""

    path: Path
    title: str  # What errors call it.
    grid: str
    threshold: float | None
    matrix: tuple[tuple[float, ...], ...]

    @cached_property
    def content(self) -> tuple[object, ...]:
        """All that reading it depends on."""
        try:
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest(), self.grid, self.threshold
        except OSError as error:
            raise VoxelsmithError(f"Cannot read {self.title}: {error.strerror}") from error


@dataclass(frozen=True)
class Geometry:
    """What some objects, or a file, amount to. Faces are triangles or quads; see `split_quads` for both at once."""

    vertices: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    faces: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int32))
    primitives: tuple[Primitive, ...] = ()
    volumes: tuple[PlacedVolume, ...] = ()
    origins: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # Of the objects, for drains.
    weights: np.ndarray | None = None  # One for each vertex, where this stands for a vertex group.
    attributes: Attributes = field(default_factory=Attributes)
    clouds: tuple["Geometry", ...] = ()  # Each has only vertices and their attributes, and may have radii.
    radii: np.ndarray | None = None  # One for each vertex of a cloud.
    has_vanished: bool = False  # If empty, that is no mistake: it is scaled to zero, or absent from one frame.
    unused_points: int = 0  # Those of clouds that were left out, since the recipe gives them no size.
    surfaces: tuple[tuple[int, int, str], ...] = ()  # Ranges of faces that override the recipe's `surfaces`.

    @cached_property
    def key(self) -> tuple[object, ...]:
        arrays = [self.vertices, self.faces, self.origins, *([] if self.weights is None else [self.weights])]
        given = self.attributes.by_name.get(RADIUS)
        if self.radii is not None and not (given and np.array_equal(given.values[:, 0], self.radii)):
            arrays.append(self.radii)
        # Stored results hold keys made from a weight for every vertex, so groups are expanded, one at a time.
        attributes, count = self.attributes.by_name.values(), len(self.vertices)
        layouts = [(each.shape, each.dtype) for each in arrays]
        layouts += [
            (each.values.shape if each.members is None else (count, 1), each.values.dtype) for each in attributes
        ]
        return (
            _digest(layouts, chain(arrays, (each.dense(count).values for each in attributes))),
            tuple((name, each.domain, each.kind, each.is_default) for name, each in self.attributes.by_name.items()),
            self.attributes.materials,
            tuple(each.key for each in self.clouds),
            self.primitives,
            tuple((each.content, each.matrix) for each in self.volumes),
            *self.surfaces,
        )

    @cached_property
    def findings(self) -> dict[str, Any]:
        """What jobs have worked out from this geometry alone, for those that are given the same object."""
        return {}

    def read_as(self, surfaces: str) -> "Geometry":
        """Return the geometry with `surfaces` overriding the recipe's for all its faces, unless that is "recipe"."""
        if surfaces == "recipe":
            return self
        return self.findings.setdefault(f"as {surfaces}", replace(self, surfaces=((0, len(self.faces), surfaces),)))

    def with_quads_rotated(self, is_rotated: np.ndarray) -> "Geometry":
        """Return the mesh with the marked quads starting at their second corner, so that they split the other way."""
        if not is_rotated.any():
            return self

        def rotated(rows: np.ndarray) -> np.ndarray:
            return np.where(is_rotated.reshape(-1, *[1] * (rows.ndim - 1)), np.roll(rows, -1, axis=1), rows)

        by_name = {
            name: replace(each, values=rotated(each.values)) if each.is_at_corners else each
            for name, each in self.attributes.by_name.items()
        }
        return replace(self, faces=rotated(self.faces), attributes=replace(self.attributes, by_name=by_name))

    def of_points(self, chosen: np.ndarray) -> "Geometry":
        """Return a cloud with only the points that are `chosen`, by their numbers in ascending order."""
        is_kept = np.zeros(len(self.vertices), bool)
        is_kept[chosen] = True
        by_name = {name: each.of_vertices(is_kept) for name, each in self.attributes.by_name.items()}
        radii = None if self.radii is None else self.radii[chosen]
        return Geometry(self.vertices[chosen], attributes=replace(self.attributes, by_name=by_name), radii=radii)

    def as_triangles(self) -> "Geometry":
        """Make each point of a cloud a triangle without area, so that its attributes are found as a face's are."""
        return replace(self, faces=np.arange(len(self.vertices), dtype=np.int32).repeat(3).reshape(-1, 3))

    def by_surfaces(self, default: str) -> dict[str, "Geometry"]:
        """Sort the faces by how they are read. Volumes are closed, and go with the `default`."""
        masks = {default: np.ones(len(self.faces), bool)}
        for start, stop, surfaces in self.surfaces:
            masks[default][start:stop] = False
            masks.setdefault(surfaces, np.zeros(len(self.faces), bool))[start:stop] = True
        found = {
            surfaces: Geometry(self.vertices, self.faces[mask], volumes=self.volumes * (surfaces == default))
            for surfaces, mask in masks.items()
        }
        return {surfaces: each for surfaces, each in found.items() if not each.is_empty}

    @staticmethod
    def of(parts: Sequence["Geometry"]) -> "Geometry":
        """Return the surfaces and shapes of all `parts`, at least one."""
        vertices = parts[0].vertices
        faces = parts[0].faces
        attributes = parts[0].attributes
        if len(parts) > 1:
            starts = accumulate((len(part.vertices) for part in parts), initial=0)
            vertices = np.concatenate([part.vertices for part in parts])
            width = max(part.faces.shape[1] for part in parts)
            faces = np.concatenate(
                [widened(part.faces, width) + start for part, start in zip(parts, starts, strict=False)]
            )
            attributes = joined(
                [(part.attributes, len(part.vertices), part.faces) for part in parts if len(part.vertices)], width
            )
        primitives = tuple(each for part in parts for each in part.primitives)
        volumes = tuple(each for part in parts for each in part.volumes)
        clouds = tuple(each for part in parts for each in part.clouds)
        firsts = accumulate((len(part.faces) for part in parts), initial=0)
        surfaces = tuple(
            (first + start, first + stop, own)
            for part, first in zip(parts, firsts, strict=False)
            for start, stop, own in part.surfaces
        )
        whole = Geometry(vertices, faces, primitives, volumes, attributes=attributes, clouds=clouds, surfaces=surfaces)
        return replace(whole, unused_points=sum(part.unused_points for part in parts))

    @property
    def has_surfaces(self) -> bool:
        return bool(len(self.faces) or self.volumes)

    @property
    def is_empty(self) -> bool:
        return not (self.has_surfaces or self.primitives or self.clouds)
