"""Point clouds as sources: the cells that they occupy, or balls around them."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.core.arrays import full, read_back, upload
from ...kernels.grid.band import make_band, zero_crossings
from ...kernels.grid.crossings import place_crossings
from ...kernels.occupancy import build
from ...kernels.spatial.groups import group_cells
from ...kernels.spatial.point_bvh import build_bvh
from ..errors import VoxelsmithError
from ..geometry.geometry import Geometry
from ..geometry.lattice import Lattice, padded
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.point_sets import Points
from ..isosurface.provenance import SourceFaces
from ..runtime.budget import require_bytes
from ..tools.morphology import cell_surface
from .cells import cells_of, lattice_for

_LEAST_RADIUS = 0.9  # A smaller ball could fall between the samples.


def finite_cloud(geometry: Geometry) -> tuple[Geometry, int]:
    """Give all the clouds of some geometry as one, and count the points left out for not being finite."""
    cloud = Geometry.of([_with_faces(each) for each in geometry.clouds])
    if np.isfinite(cloud.vertices).all():
        return cloud, 0
    if not (is_finite := np.isfinite(cloud.vertices).all(axis=1)).any():
        raise VoxelsmithError("Every point has a position that is not a finite number")
    by_name = {
        name: each if each.is_uniform else replace(each, values=each.values[is_finite])
        for name, each in cloud.attributes.by_name.items()
    }
    return _with_faces(Geometry(cloud.vertices[is_finite], attributes=replace(cloud.attributes, by_name=by_name))), int(
        (~is_finite).sum()
    )


def _with_faces(cloud: Geometry) -> Geometry:
    """Make each point a triangle without area, so that its looks are found as those of faces are."""
    return replace(cloud, faces=np.arange(len(cloud.vertices), dtype=np.int32).repeat(3).reshape(-1, 3))


class CloudBody(Isosurface):
    """Balls of `radius` voxels around some points, or with no radius their cells."""

    is_shape = True

    def __init__(self, cloud: Geometry, lattice: Lattice, radius: float, device: wp.Device) -> None:
        corner = lattice.zero - lattice.voxel_size / 2
        self._box = lattice_for(cloud.vertices, lattice.voxel_size, corner)[2]
        require_bytes(len(cloud.vertices) * 100, device, "The point cloud")
        self._cells = cells_of(cloud.vertices, corner, lattice.voxel_size, device)
        self._origin = SourceFaces(cloud, lattice, is_cloud=True)
        if not radius:
            super().__init__(cell_surface(build.from_cells(self._cells, self._box)).crossings)
            return
        points = self._points[0]
        level = max(radius, _LEAST_RADIUS)
        cells = points.leaves_between(level, level)
        super().__init__(zero_crossings(make_band(cells, points.measure(cells, MESHING_WIDTH, level), MESHING_WIDTH)))

    @property
    def origins(self) -> dict[int, SourceFaces]:
        return {self._origin.serial: self._origin}

    @property
    def own_bytes(self) -> int:
        return super().own_bytes + 2 * self._origin.bytes

    @cached_property
    def _points(self) -> tuple[Points, np.ndarray]:
        leaves = group_cells(self._cells, self._box, shift=3)
        device = self._cells.device
        order = read_back(leaves.members)
        placed = upload(
            self._origin.lattice.to_voxels(self._origin.geometry.vertices).take(order, axis=0), wp.vec3, device
        )
        starts = upload(np.concatenate([read_back(leaves.starts), [len(order)]]), wp.int32, device)
        tree = build_bvh(leaves.coords, starts, placed, full(len(order), 0, wp.vec3, device))
        return Points(tree, padded(self._box, 1)), order

    @cached_property
    def tags(self) -> np.ndarray:
        points, order = self._points
        places, directions = map(read_back, place_crossings(self.crossings))
        nearest = points.nearest(upload(places - 0.5 * directions, wp.vec3, self.device), 1e12)
        return order.take(nearest) + np.array([self._origin.serial << 32])
