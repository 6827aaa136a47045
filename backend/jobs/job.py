"""A job: a recipe with its sources and operands, all in the coordinates of its own frame."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ..geometry.geometry import Geometry, digest
from ..recipe.operands import Named
from ..recipe.outputs import AnyOutput, MeshOutput, VolumeOutput
from ..recipe.recipe import Recipe, essentials


@dataclass(frozen=True)
class Resources:
    """What a job may use. Zero stands for no limit."""

    device: str | None = None
    threads: int = 0
    memory_bytes: float = 0


@dataclass(frozen=True)
class Sculpting:
    """The options of Remesh in Place, which puts vertices on the source's surface, and where possible on its own."""

    only_needed: bool = False
    only_unmasked: bool = False
    is_mirrored: bool = False  # Whether the object's scale has turned the source inside out.


@dataclass(frozen=True)
class Reduction:
    """Asks for fewer faces on some of the source's vertices, which make up a result. Lengths are in its units."""

    vertices: range
    voxel_size: float
    tolerance: float


@dataclass(frozen=True)
class Checking:
    """Asks for a check of the source's own faces, in place of a result."""

    min_thickness: float  # In the source's units.
    measures_walls: bool = False
    stl_path: Path | None = None  # Where to write the faces, in those units too.
    reductions: tuple[Reduction, ...] = ()  # Made first.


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
    export_bytes: float = 0  # What the caller will need for each face of the result.
    resources: Resources = Resources()
    is_preview: bool = False  # Asks for a quick result, on a coarser lattice if need be.
    quick_seconds: float = 0  # In the worker, a preview gives way to a full result that takes less than this.
    longest_side: float = 0  # Stands for that of the sources, so that all frames of an animation have one lattice.
    may_be_empty: bool = False
    sculpting: Sculpting | None = None
    marks_repairs: bool = False  # Asks for colours that show what was capped and thickened.
    checking: Checking | None = None

    @property
    def output(self) -> AnyOutput:
        """The recipe's output, unless the caller asks for a file of the other kind."""
        own = self.recipe.output
        if isinstance(own, VolumeOutput) == bool(self.volume_path):
            return own
        return VolumeOutput() if self.volume_path else MeshOutput(attributes=False)

    @cached_property
    def key(self) -> str:
        """Text that changes with anything that would change the full result, other than a rename."""
        tables = [each.key for each in (self.source, *self.named.values(), *self.groups.values())]
        places = {name.name: str(place) for place, (_, _, name) in enumerate(self.recipe.names(with_muted=True))}
        settings = (
            essentials(self.recipe.renamed(places.__getitem__).to_json()),
            self.metres_per_unit,
            digest(self.frame),
        )
        return hashlib.sha256(repr((tables, settings)).encode()).hexdigest()
