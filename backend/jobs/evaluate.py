"""Turn the settings of a job's steps into the arguments of `LevelSet` methods."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import warp as wp

from ...kernels.grid.grid import UNION
from .. import cache
from ..convert.from_mesh import make_solid
from ..convert.from_points import CloudBody, finite_cloud
from ..errors import EmptyError, VoxelsmithError, blaming, unknown
from ..geometry.attributes import Attributes
from ..geometry.geometry import Geometry, PlacedVolume, digest
from ..geometry.lattice import Lattice
from ..geometry.primitive import Primitive
from ..geometry.source_mesh import SourceMesh, source_mesh
from ..isosurface.analytic import primitive_surface
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import SourceFaces
from ..level_set import LevelSet
from ..recipe.lengths import Length, Scale, Triple
from ..recipe.operands import LOWEST, Named, Places, Region, Solids, listings_of
from ..recipe.recipe import Recipe
from ..recipe.shapes import Shape
from ..recipe.steps import Step
from ..repair import Reading
from ..runtime.memory_model import BAND_BYTES
from ..runtime.report import Repairs
from ..tools.csg import combine
from .job import Job


@dataclass(frozen=True)
class Context:
    """One run of a job on one device."""

    job: Job
    scale: Scale
    lattice: Lattice
    device: wp.Device

    @property
    def coarsening(self) -> float:
        """How many times larger a preview's voxels are than the recipe's."""
        return self.lattice.voxel_size / self.scale.voxel_size

    @property
    def _point_radius(self) -> float:
        return self.job.recipe.point_radius.resolve(self.scale) / self.lattice.voxel_size

    def key_of(self, item: Geometry | Step) -> tuple[object, ...]:
        """Give all that the result of converting some geometry, or of a step, depends on."""
        if isinstance(item, Geometry):
            return (
                item.key,
                self.lattice,
                self.job.recipe.surfaces,
                self.job.recipe.holes,
                item.clouds and self._point_radius,
                str(self.device),
            )
        listings = listings_of(item).values()
        names = [name for listing in listings for name in listing.named()]
        found = tuple(table[name].key for name in names for table in (self.job.named, self.job.groups) if name in table)
        return (
            item,
            self.scale,
            self._point_radius,
            found,
            any(listing.items for listing in listings) and digest(self.job.frame, self.job.down),
        )

    def level_set(
        self, geometry: Geometry, mesh: SourceMesh | None = None, bytes_per_face: float = BAND_BYTES
    ) -> LevelSet:
        """Convert geometry, whose checked `mesh` may be at hand, unless that has been done before."""

        def convert() -> LevelSet:
            shapes: list[Isosurface] = [
                primitive_surface(each, self.lattice, self.device) for each in geometry.primitives
            ]
            if geometry.clouds:
                shapes.append(CloudBody(finite_cloud(geometry)[0], self.lattice, self._point_radius, self.device))
            if not (checked := mesh or mesh_of(geometry, self.device)):
                return LevelSet(combine(UNION, *shapes), self.lattice)
            origin = SourceFaces(geometry, self.lattice) if len(geometry.faces) else None
            made = [
                make_solid(each, self.lattice, reading, bytes_per_face, self.device, origin)
                for reading, each in readings_of(geometry, checked, self.job.recipe, self.device).items()
            ]
            repairs = sum((each for _, each in made), Repairs())
            return LevelSet(combine(UNION, *(solid for solid, _ in made), *shapes), self.lattice, repairs=repairs)

        return cache.remembered(self.key_of(geometry), convert)

    def resolve(self, value: Any) -> Any:
        """Give a setting's value in scene units, with what it names looked up."""
        if isinstance(value, Length):
            return value.resolve(self.scale)
        if isinstance(value, Region):
            return self._mask(value) if value.items else None
        if isinstance(value, Places):
            return [place for item in value.items for place in self._places(item)]
        return value

    def operands(self, solids: Solids, *, as_one: bool) -> list[Any]:
        """Look up operands. Where only their union matters, `as_one` converts all their meshes in one go."""
        meshes = [name for name in solids.named() if as_one and _has_surfaces(self._find(name))]
        if len(meshes) < 2:
            return [self._operand(item) for item in solids.items]
        merged = Geometry.of([self._find(name) for name in meshes])
        surfaces = self._surfaces(merged)
        if not surfaces or surfaces[0].repairs.cavities_kept:  # One operand may have been taken for another's cavity.
            return self.operands(solids, as_one=False)
        rest = set(solids.items) - set(meshes)
        return [*surfaces, *merged.primitives, *(self._operand(item) for item in solids.items if item in rest)]

    def _find(self, name: Named) -> Geometry:
        if name not in self.job.named:
            raise unknown("name", name.name, [each.name for each in self.job.named])
        return self.job.named[name].read_as(name.surfaces)

    def _operand(self, item: Named | Shape) -> tuple[Any, ...]:
        """Give the parts of one solid. Shapes stay as they are, so that a step can bake only the part that it needs."""
        if isinstance(item, Shape):
            return (Primitive.of(item, self.scale, self.job.frame),)
        geometry = Geometry.of([self._find(item)])
        with blaming(repr(item.name)):
            if geometry.is_empty and not self._find(item).has_vanished:
                hint = "" if self.job.recipe.takes_points else ". Points need a point_radius"
                raise VoxelsmithError(f"it has no faces and is no shape{hint}")
            return (*geometry.primitives, *self._surfaces(geometry))

    def _surfaces(self, geometry: Geometry) -> list[LevelSet]:
        """Convert all but the shapes. That an operand comes to nothing does not make the result empty."""
        try:
            return [] if (surfaces := replace(geometry, primitives=())).is_empty else [self.level_set(surfaces)]
        except EmptyError:
            if self.job.may_be_empty:
                return []
            raise

    def _mask(self, region: Region) -> list[Any]:
        parts: list[Any] = []
        for item in region.items:
            if item in self.job.groups:
                group = self.job.groups[item]
                parts.append((group.vertices, group.faces, group.weights))
            else:
                parts.extend(self._operand(item))
        return parts or [(np.eye(3), [(0, 1, 2)], np.zeros(3))]  # No weight anywhere.

    def _places(self, item: Named | Triple) -> list[Any]:
        if isinstance(item, Triple):
            return [np.linalg.solve(self.job.frame, (*item.resolve(self.scale), 1))[:3]]
        if item.name == LOWEST:
            return [LOWEST]
        if len(origins := self._find(item).origins) == 0:
            raise VoxelsmithError(f"{item.name!r} has no objects to place drains by")
        return list(origins)


def mesh_of(geometry: Geometry, device: wp.Device | str | None) -> SourceMesh | None:
    """Give the faces of some geometry and of its volumes, or None if it has only shapes and points."""
    whole = Geometry.of(
        [replace(geometry, attributes=Attributes()), *(_surface_of(each, device) for each in geometry.volumes)]
    )
    if (whole.primitives or whole.clouds) and len(whole.faces) == 0:
        return None
    return source_mesh(whole.vertices, whole.faces)


def readings_of(geometry: Geometry, whole: SourceMesh, recipe: Recipe, device: wp.Device) -> dict[Reading, SourceMesh]:
    """Part the `whole` mesh of some geometry into those that are made solid together."""
    if not geometry.surfaces:
        return {Reading(recipe.surfaces, recipe.holes): whole}
    meshes = {surfaces: mesh_of(each, device) for surfaces, each in geometry.by_surfaces(recipe.surfaces).items()}
    return {Reading(surfaces, recipe.holes): mesh for surfaces, mesh in meshes.items() if mesh}


def _has_surfaces(geometry: Geometry) -> bool:
    return bool(len(geometry.faces) or geometry.volumes)


def _surface_of(volume: PlacedVolume, device: wp.Device | str | None) -> Geometry:
    """A mesh can take any transform and go onto any lattice, and keeps its thin parts in doing so."""
    try:
        load = partial(LevelSet.load, volume.path, grid=volume.grid, threshold=volume.threshold, device=device)
        vertices, quads = cache.remembered((volume.content(), str(device)), load).to_mesh()
    except VoxelsmithError as error:
        raise VoxelsmithError(str(error).replace(str(volume.path), volume.title)) from error
    matrix = np.array(volume.matrix)
    faces = quads[:, (0, 3, 2, 1)] if np.linalg.det(matrix) < 0 else quads
    return Geometry(vertices @ matrix[:3, :3].T + matrix[:3, 3], faces)
