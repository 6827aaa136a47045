"""Point clouds as sources: the cells that they occupy, or balls around them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.core.arrays import full, read_back, upload
from ...kernels.grid.band import make_band, zero_crossings
from ...kernels.grid.crossings import Crossings, place_crossings
from ...kernels.occupancy import build
from ...kernels.spatial.groups import group_cells
from ...kernels.spatial.point_bvh import build_bvh
from ..errors import VoxelsmithError
from ..geometry.geometry import Geometry
from ..geometry.lattice import Lattice, padded
from ..isosurface.history import History
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.point_sets import PointSet
from ..isosurface.provenance import SourceFaces
from ..runtime.budget import require_bytes
from ..runtime.memory_model import HELD_TRIANGLE_BYTES, POINT_BYTES
from ..tools.morphology import cell_surface
from .cells import cells_of, lattice_for

_LEAST_RADIUS = 0.9  # Voxels. A smaller ball could fall between the samples.


def finite_cloud(geometry: Geometry) -> tuple[Geometry, int]:
    """Return all the clouds of some geometry as one, and count the points left out for not being finite."""
    cloud = Geometry.of([_with_faces(each) for each in geometry.clouds])
    if np.isfinite(cloud.vertices).all():
        return cloud, 0
    if not (is_finite := np.isfinite(cloud.vertices).all(axis=1)).any():
        raise VoxelsmithError("Every point has a position that is not a finite number")
    by_name = {name: each.of_vertices(is_finite) for name, each in cloud.attributes.by_name.items()}
    finite = Geometry(cloud.vertices[is_finite], attributes=replace(cloud.attributes, by_name=by_name))
    return _with_faces(finite), int((~is_finite).sum())


def _with_faces(cloud: Geometry) -> Geometry:
    """Make each point a triangle without area, so that its attributes are found as those of faces are."""
    return replace(cloud, faces=np.arange(len(cloud.vertices), dtype=np.int32).repeat(3).reshape(-1, 3))


class CloudHistory(History):
    """The points behind an isosurface, each in one of `cells`, which lie in `box`."""

    def __init__(self, source: SourceFaces, cells: wp.array, box: np.ndarray) -> None:
        self._source = source
        self._cells = cells
        self._box = box

    @property
    def sources(self) -> Mapping[int, SourceFaces]:
        return {self._source.serial: self._source}

    @property
    def own_bytes(self) -> int:
        return HELD_TRIANGLE_BYTES * len(self._cells)

    @cached_property
    def points(self) -> tuple[PointSet, np.ndarray]:
        """The points sorted by leaf, and the number of each in the source."""
        leaves = group_cells(self._cells, self._box, shift=3)
        device = self._cells.device
        order = read_back(leaves.members)
        positions = self._source.lattice.to_voxels(self._source.geometry.vertices).take(order, axis=0)
        starts = upload(np.concatenate([read_back(leaves.starts), [len(order)]]), wp.int32, device)
        bvh = build_bvh(leaves.coords, starts, upload(positions, wp.vec3, device), full(len(order), 0, wp.vec3, device))
        return PointSet(bvh, padded(self._box, 1)), order

    def source_triangles(self, crossings: Crossings) -> np.ndarray:
        points, order = self.points
        places, directions = map(read_back, place_crossings(crossings))
        nearest = points.nearest(upload(places - 0.5 * directions, wp.vec3, self._cells.device), 1e12)
        return self._source.numbered(order.take(nearest))


def from_points(cloud: Geometry, lattice: Lattice, radius: float, device: wp.Device) -> Isosurface:
    """Return balls of `radius` voxels around finite points, or with no radius their cells."""
    corner = lattice.zero - lattice.voxel_size / 2
    box = lattice_for(cloud.vertices, lattice.voxel_size, corner)[2]
    require_bytes(len(cloud.vertices) * POINT_BYTES, device, "The point cloud")
    cells = cells_of(cloud.vertices, corner, lattice.voxel_size, device)
    history = CloudHistory(SourceFaces(cloud, lattice, is_cloud=True), cells, box)
    if not radius:
        return Isosurface(cell_surface(build.from_cells(cells, box)).crossings, history)
    points = history.points[0]
    level = max(radius, _LEAST_RADIUS)
    coords = points.leaves_between(level, level)
    band = make_band(coords, points.measure(coords, MESHING_WIDTH, level), MESHING_WIDTH)
    return Isosurface(zero_crossings(band), history)
