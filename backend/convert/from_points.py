"""Point clouds as sources: the cells that they occupy, or balls around them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.core.arrays import full, read_back, upload
from ...kernels.grid.crossings import Crossings, place_crossings
from ...kernels.occupancy import build
from ...kernels.spatial.fixed_point import bounds
from ...kernels.spatial.groups import group_cells
from ...kernels.spatial.point_bvh import build_bvh
from ..errors import VoxelsmithError
from ..geometry.attributes import RADIUS
from ..geometry.geometry import Geometry
from ..geometry.lattice import Lattice, padded
from ..geometry.source_mesh import cloud_box
from ..isosurface.history import History
from ..isosurface.isosurface import Isosurface
from ..isosurface.point_sets import PointSet
from ..isosurface.provenance import SourceFaces
from ..recipe.recipe import Recipe
from ..runtime.budget import require_bytes
from ..runtime.memory_model import HELD_TRIANGLE_BYTES, POINT_BYTES
from ..tools.morphology import cell_surface
from .cells import cells_of, lattice_for
from .particles import ball_crossings, from_balls


def finite_cloud(clouds: Sequence[Geometry]) -> tuple[Geometry, int]:
    """Return some clouds as one, and count the points left out for not being finite. It has radii if all do."""
    cloud = clouds[0]
    if len(clouds) > 1:
        radii = [each.radii for each in clouds if each.radii is not None]
        cloud = Geometry.of([each.as_triangles() for each in clouds])
        cloud = replace(cloud, radii=np.concatenate(radii) if len(radii) == len(clouds) else None)
    if np.isfinite(cloud_box(cloud)).all():
        return cloud, 0
    if not len(finite := np.flatnonzero(np.isfinite(cloud.vertices).all(axis=1))):
        raise VoxelsmithError("Every point has a position that is not a finite number")
    return cloud.of_points(finite), len(cloud.vertices) - len(finite)


def indexed_points(positions: np.ndarray, device: wp.Device) -> tuple[PointSet, np.ndarray]:
    """Return the set of some points in voxels, which sorts them by leaf, and the number that each had before."""
    box = np.array(bounds(cells := np.floor(positions).astype(np.int32)))
    leaves = group_cells(upload(cells, wp.vec3i, device), box, shift=3)
    order = read_back(leaves.members)
    starts = upload(np.concatenate([read_back(leaves.starts), [len(order)]]), wp.int32, device)
    points = upload(positions.take(order, axis=0), wp.vec3, device)
    return PointSet(
        build_bvh(leaves.coords, starts, points, full(len(order), 0, wp.vec3, device)), padded(box, 1)
    ), order


class CloudHistory(History):
    """The points behind an isosurface, all of them."""

    def __init__(self, source: SourceFaces, device: wp.Device) -> None:
        self._source = source
        self._device = device

    @property
    def sources(self) -> Mapping[int, SourceFaces]:
        return {self._source.serial: self._source}

    @property
    def own_bytes(self) -> int:
        return HELD_TRIANGLE_BYTES * len(self._source.geometry.vertices)

    @cached_property
    def points(self) -> tuple[PointSet, np.ndarray]:
        """The points sorted by leaf, and the number of each in the source."""
        return indexed_points(self._source.lattice.to_voxels(self._source.geometry.vertices), self._device)

    def source_triangles(self, crossings: Crossings) -> np.ndarray:
        points, order = self.points
        places, directions = map(read_back, place_crossings(crossings))
        nearest = points.nearest(upload(places - 0.5 * directions, wp.vec3, self._device), 1e12)
        return self._source.numbered(order.take(nearest))


def from_points(
    cloud: Geometry, recipe: Recipe, radius: float, lattice: Lattice, bytes_per_face: float, device: wp.Device
) -> Isosurface:
    """Return finite points as the recipe reads them. `radius` is its `point_radius`, in voxels."""
    radii = None if recipe.point_use == "cells" else cloud.radii
    if radius:
        radii = np.array([radius * lattice.voxel_size], np.float32)
    elif radii is not None:  # They are spent, and carrying them onto the surface would take longer than making it.
        by_name = {name: each for name, each in cloud.attributes.by_name.items() if name != RADIUS}
        cloud = replace(cloud, attributes=replace(cloud.attributes, by_name=by_name))
    if radii is not None and recipe.point_blend:
        from .liquid import from_liquid  # Late, since few jobs need its kernels.

        return from_liquid(cloud, radii, recipe.point_blend, lattice, device, bytes_per_face)
    if radii is not None and recipe.point_use == "balls":
        return from_balls(cloud, radii, lattice, device, bytes_per_face)

    corner = lattice.zero - lattice.voxel_size / 2
    box = lattice_for(cloud.vertices, lattice.voxel_size, corner)[2]
    require_bytes(len(cloud.vertices) * POINT_BYTES, device, "The point cloud")
    if radii is not None:
        crossings = ball_crossings(cloud, radii, lattice, bytes_per_face, device)[0]
    else:
        cells = cells_of(cloud.vertices, corner, lattice.voxel_size, device)
        crossings = cell_surface(build.from_cells(cells, box)).crossings
    return Isosurface(crossings, CloudHistory(SourceFaces(cloud.as_triangles(), lattice, is_cloud=True), device))
