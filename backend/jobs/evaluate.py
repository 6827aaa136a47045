"""Run a job's steps: look up what they name, convert it, and keep each result in the cache."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...kernels.grid.grid import UNION
from .. import cache
from ..convert.region import is_worth_cutting
from ..errors import EmptyError, VoxelsmithError, blaming, unknown
from ..geometry.geometry import Geometry, digest
from ..geometry.primitive import Primitive
from ..isosurface.analytic import primitive_surface
from ..isosurface.isosurface import Isosurface
from ..recipe.lengths import Triple
from ..recipe.operands import LOWEST, Masks, Named, Places, Solids, listings_of
from ..recipe.outputs import MeshOutput
from ..recipe.shapes import Shape
from ..recipe.steps import Step, has_clearance
from ..runtime.arguments import as_finite_points
from ..runtime.memory_model import BAND_BYTES
from ..runtime.progress import announce, stage
from ..steps.evaluator import StepEvaluator
from ..steps.result import StepResult
from ..tools.csg import combine
from ..tools.masks import Mask
from .job import Job
from .setup import JobSetup
from .sources import CheckedGeometry


@dataclass(frozen=True)
class JobEvaluator(StepEvaluator):
    """One run of a job on one device."""

    job: Job
    setup: JobSetup

    def source(self) -> StepResult:
        """Return the sources as one solid, before any step."""
        convert = partial(self._convert, self.setup.source, self.setup.bytes_per_face, None)
        return cache.remembered(self._source_key, convert).require_solid()

    def result(self) -> StepResult:
        """Return the last step's result, resuming from the latest one that the cache holds."""
        steps = list(self.job.recipe.numbered_steps().items())
        keys = [self._source_key]
        for _, step in steps:
            keys.append((keys[-1], self._step_key(step)))
        done = next((count for count in range(len(steps), 0, -1) if cache.find(keys[count])), 0)
        result = cache.find(keys[done]) if done else self.source()
        for count, (place, step) in enumerate(steps[done:], done + 1):
            from ..steps.apply import apply_step  # Late, since a plain remesh needs none of the tools' kernels.

            announce(place.title, count / (len(steps) + 2))
            with blaming(place), stage(step.name, self.device):
                given, result = result, cache.remembered(keys[count], partial(apply_step, step, result, self))
            cache.trim(given, result)
        return result

    @property
    def miters(self) -> bool:
        return isinstance(output := self.job.recipe.output, MeshOutput) and output.sharp

    @property
    def is_frame(self) -> bool:
        return self.job.may_be_empty

    @property
    def _point_radius(self) -> float:
        return self.job.recipe.point_radius.resolve(self.scale) / self.lattice.voxel_size

    @property
    def _point_key(self) -> Hashable:
        return self._point_radius, self.job.recipe.point_blend, self.job.recipe.point_use

    @property
    def _source_key(self) -> Hashable:
        return self._geometry_key(self.setup.geometry)

    def _geometry_key(self, geometry: Geometry) -> Hashable:
        recipe = self.job.recipe
        points = geometry.clouds and self._point_key
        return geometry.key, self.lattice, recipe.surfaces, recipe.holes, points, str(self.device)

    def _step_key(self, step: Step) -> Hashable:
        """Return all that a step's result depends on, besides its input."""
        listings = listings_of(step).values()
        names = [name for listing in listings for name in listing.named()]
        found = tuple(table[name].key for name in names for table in (self.job.named, self.job.groups) if name in table)
        is_placed = hasattr(step, "direction") or any(listing.items for listing in listings)
        frame = is_placed and digest(self.job.frame, self.job.down)
        points = any(each.clouds for each in self.job.named.values()) and self._point_key
        return step, self.scale, points, found, frame, self.miters and has_clearance(step)

    def _convert(self, checked: CheckedGeometry, bytes_per_face: float, region: np.ndarray | None) -> StepResult:
        return checked.convert(self.job.recipe, self.lattice, self._point_radius, bytes_per_face, self.device, region)

    def operands(self, solids: Solids, region: np.ndarray | None, *, as_one: bool) -> list[Isosurface]:
        meshes = [name for name in solids.named() if as_one and self._find(name).has_surfaces]
        if len(meshes) > 1:
            merged = Geometry.of([self._find(name) for name in meshes])
            surfaces = self._without_shapes(merged, region)
            # One operand may have been taken for another's cavity.
            if surfaces and not surfaces[0].repairs.cavities_kept:
                rest = Solids(tuple(item for item in solids.items if item not in meshes))
                parts = surfaces + [self._shape(each, region) for each in merged.primitives]
                return [each.surface for each in parts] + self.operands(rest, region, as_one=False)
        each_parts = ([part.surface for part in self._parts(item, region)] for item in solids.items)
        return [combine(UNION, *parts) if parts else Isosurface.empty(self.device) for parts in each_parts]

    def mask(self, masks: Masks, region: np.ndarray | None) -> Mask | None:
        from ..steps import weights

        found: list[Mask] = []
        for item in masks.items:
            if (group := self.job.groups.get(item)) and group.weights is not None:
                found.append(weights.painted(group.vertices, group.faces, group.weights, self.lattice))
            else:
                found += [weights.inside(part, self.lattice) for part in self._parts(item, region)]
        return weights.largest_of(found) if masks.items else None

    def turned(self, vector: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.job.frame[:3, :3], vector)

    def places(self, places: Places) -> tuple[np.ndarray, bool]:
        points = [np.empty((0, 3))]
        for item in places.items:
            if isinstance(item, Triple):
                points.append(np.linalg.solve(self.job.frame, (*item.resolve(self.scale), 1))[None, :3])
            elif item.name != LOWEST:
                points.append(self._find(item).origins)
                if len(points[-1]) == 0:
                    raise VoxelsmithError(f"{item.name!r} has no objects to give a place")
        return self.lattice.to_voxels(as_finite_points(np.concatenate(points), "drains")), Named(LOWEST) in places.items

    def _find(self, name: Named) -> Geometry:
        if name not in self.job.named:
            raise unknown("name", name.name, [each.name for each in self.job.named])
        return self.job.named[name].read_as(name.surfaces)

    def _parts(self, item: Named | Shape, region: np.ndarray | None) -> list[StepResult]:
        """Return the solids whose union is one operand, which are none if it has vanished."""
        if isinstance(item, Shape):
            return [self._shape(Primitive.of(item, self.scale, self.job.frame), region)]
        geometry = self._find(item)
        with blaming(repr(item.name)):
            if geometry.is_empty and not geometry.has_vanished:
                hint = "" if self.job.recipe.takes_points else ". Points need a point_radius"
                raise VoxelsmithError(f"it has no faces and is no shape{hint}")
            surfaces = self._without_shapes(geometry, region)
        return [self._shape(each, region) for each in geometry.primitives] + surfaces

    def _shape(self, primitive: Primitive, region: np.ndarray | None) -> StepResult:
        return StepResult(primitive_surface(primitive, self.lattice, self.device, region), self.lattice)

    def _without_shapes(self, geometry: Geometry, region: np.ndarray | None) -> list[StepResult]:
        """Convert the rest of an operand. Only a very large one is cut to `region`, so others are used again."""
        if geometry.primitives:  # Otherwise the same object, whose key is known.
            geometry = replace(geometry, primitives=())
        if geometry.is_empty:
            return []
        if whole := cache.find(key := self._geometry_key(geometry)):
            return [whole]
        try:
            checked = CheckedGeometry.of(geometry, self.lattice, self.device)
            if region is not None and checked.mesh and is_worth_cutting(checked.mesh, self.lattice, region):
                key = key, region.tobytes()
            else:
                region = None
            return [cache.remembered(key, partial(self._convert, checked, BAND_BYTES, region))]
        except EmptyError:  # That an operand comes to nothing in a frame does not make the result empty.
            if self.job.may_be_empty:
                return []
            raise
