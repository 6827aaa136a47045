"""Check the geometry of a source or an operand, and convert all its kinds to one isosurface."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import warp as wp

from ...kernels.grid.grid import UNION
from ..convert.from_mesh import from_mesh
from ..geometry.attributes import Attributes
from ..geometry.clusters import box_without_crumbs
from ..geometry.geometry import Geometry, PlacedVolume
from ..geometry.lattice import Lattice
from ..geometry.source_mesh import SourceMesh, source_mesh
from ..isosurface.analytic import primitive_surface
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import SourceFaces
from ..recipe.recipe import Recipe
from ..repair import Reading
from ..runtime.budget import require_fit
from ..runtime.memory_model import Estimate
from ..runtime.report import Repairs
from ..steps.result import StepResult
from ..tools.csg import combine
from .placed_volumes import as_mesh, as_volume, has_attributes, leaf_offset


@dataclass(frozen=True)
class CheckedGeometry:
    """Geometry whose `mesh` has its faces and those of its volumes, except for the volumes that lie on the lattice."""

    geometry: Geometry
    mesh: SourceMesh | None
    matching: tuple[PlacedVolume, ...]
    cloud: Geometry | None
    lost_points: int  # Of the clouds, for not being finite.

    @staticmethod
    def of(geometry: Geometry, lattice: Lattice | None, device: wp.Device) -> "CheckedGeometry":
        if geometry.volumes:
            return CheckedGeometry._anew(geometry, lattice, device)
        if "checked" not in geometry.findings:
            geometry.findings["checked"] = CheckedGeometry._anew(geometry, lattice, device)
        return geometry.findings["checked"]

    @staticmethod
    def _anew(geometry: Geometry, lattice: Lattice | None, device: wp.Device) -> "CheckedGeometry":
        matching = tuple(
            each for each in geometry.volumes if lattice and leaf_offset(each, lattice, device) is not None
        )
        rest = replace(geometry, volumes=tuple(each for each in geometry.volumes if each not in matching))
        has_no_faces = not (len(rest.faces) or rest.volumes) and (matching or rest.primitives or rest.clouds)
        mesh = None if has_no_faces else _mesh_of(rest, device)
        if not rest.clouds:
            return CheckedGeometry(rest, mesh, matching, None, 0)
        from ..convert.from_points import finite_cloud

        return CheckedGeometry(rest, mesh, matching, *finite_cloud(rest.clouds))

    @cached_property
    def main_box(self) -> np.ndarray | None:
        """The box of the mesh without far crumbs, if it has any."""
        return box_without_crumbs(self.mesh) if self.mesh else None

    @cached_property
    def sized_clouds(self) -> list[Geometry]:
        """The points as they count by their own radii: those whose radius is not zero, and those that have none."""
        from ..convert.from_points import finite_cloud
        from ..convert.particles import largest_radius

        sized = [each for each in self.geometry.clouds if each.radii is not None]
        bare = [each for each in self.geometry.clouds if each.radii is None]
        cloud, *rest = (
            [finite_cloud(each)[0] for each in (sized, bare)] if sized and bare else [cast(Geometry, self.cloud)]
        )
        if cloud.radii is None or cloud.radii.min() > 0:
            return [cloud, *rest]
        return [cloud.of_points(np.flatnonzero(cloud.radii)), *rest] if largest_radius(cloud.radii) else rest

    def readings(self, recipe: Recipe, device: wp.Device) -> dict[Reading, SourceMesh]:
        """Divide the mesh into those that are made solid together."""
        if not (self.mesh and self.geometry.surfaces):
            return {Reading(recipe.surfaces, recipe.holes): self.mesh} if self.mesh else {}
        parts = self.geometry.by_surfaces(recipe.surfaces)
        return {Reading(surfaces, recipe.holes): _mesh_of(each, device) for surfaces, each in parts.items()}

    def convert(
        self,
        recipe: Recipe,
        lattice: Lattice,
        point_radius: float,
        bytes_per_face: float,
        device: wp.Device,
        region: np.ndarray | None = None,
    ) -> StepResult:
        """Return the union of everything. With a `region`, meshes and shapes are right only there."""
        others = [primitive_surface(each, lattice, device, region) for each in self.geometry.primitives]
        if self.cloud:
            from ..convert.from_points import from_points

            clouds = [self.cloud] if point_radius or recipe.point_use == "cells" else self.sized_clouds
            others += [from_points(each, recipe, point_radius, lattice, bytes_per_face, device) for each in clouds]
        volumes = [as_volume(each, lattice, device) for each in self.matching]
        require_fit(Estimate(lattice.voxel_size, sum(each.surface.faces for each in volumes), bytes_per_face), device)
        if len(volumes) <= 1 and not (others or self.mesh):
            return volumes[0] if volumes else StepResult(Isosurface.empty(device), lattice)
        attributed = [as_mesh(each, device) for each in self.geometry.volumes if has_attributes(each, device)]
        faces = Geometry.of([self.geometry, *attributed]) if attributed else self.geometry
        source = SourceFaces(faces, lattice, region=region) if len(faces.faces) else None
        meshes = [
            from_mesh(each, lattice, reading, bytes_per_face, device, source, region)
            for reading, each in self.readings(recipe, device).items()
        ]
        surface = combine(UNION, *(each for each, _ in meshes), *(each.surface for each in volumes), *others)
        return StepResult(surface, lattice, repairs=sum((each for _, each in meshes), Repairs()))


def _mesh_of(geometry: Geometry, device: wp.Device) -> SourceMesh:
    parts = geometry, *(as_mesh(each, device) for each in geometry.volumes)
    whole = Geometry.of([replace(each, attributes=Attributes()) for each in parts])
    return source_mesh(whole.vertices, whole.faces, device)
