"""Points with radii as a solid: the union of their balls."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.crossings import Crossings, find_crossings
from ...kernels.grid.topology import trimmed
from ...kernels.particles.balls import Balls, cross_balls, leaves_of, pick_pioneers, signs_of_balls
from ...kernels.particles.crowds import cross_crowd, is_crowd, signs_of_crowd
from ..errors import EmptyError, VoxelsmithError
from ..geometry.geometry import Geometry
from ..geometry.lattice import Lattice
from ..geometry.source_mesh import cloud_box
from ..isosurface.history import History
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import SourceFaces
from ..runtime.budget import require_bytes, require_fit
from ..runtime.memory_model import BALL_BYTES, BALL_LEAF_BYTES, LISTED_LEAF_BYTES, MESH_BYTES, Estimate

_LARGEST_SMALL = 12  # Voxels of radius, up to which a ball lists its whole block of leaves.
LEAST_RADIUS = 0.9  # Voxels. A smaller ball could fall between the samples.


@dataclass(eq=False)
class OuterPoints(SourceFaces):
    """Those points of a `cloud` that show on its surface, so that a mesh's attributes cost nothing for the others."""

    cloud: Geometry = field(default_factory=Geometry)

    @property
    def own_bytes(self) -> int:
        whole = self.cloud.vertices, *(each.values for each in self.cloud.attributes.by_name.values())
        return super().own_bytes + sum(each.nbytes for each in whole)


class ParticleHistory(History):
    """The point of a cloud behind each crossing. No `owners` are needed where all points have the same attributes."""

    def __init__(self, cloud: Geometry, lattice: Lattice, owners: np.ndarray | None) -> None:
        shown, self._triangles = np.zeros(1, int), np.zeros(1, np.int32)
        cloud = replace(cloud, radii=None)
        if owners is None:
            cloud = cloud.of_points(shown)
        else:
            shown, self._triangles = np.unique(owners, return_inverse=True)
        self._source = OuterPoints(cloud.of_points(shown).as_triangles(), lattice, is_cloud=True, cloud=cloud)

    @property
    def sources(self) -> Mapping[int, SourceFaces]:
        return {self._source.serial: self._source}

    @property
    def own_bytes(self) -> int:
        return self._triangles.nbytes

    def source_triangles(self, crossings: Crossings) -> np.ndarray:
        return np.broadcast_to(self._source.numbered(self._triangles), len(crossings.fractions))


def largest_radius(radii: np.ndarray) -> float:
    """Return the largest of some radii, or refuse them."""
    if not 0 <= radii.min() <= (largest := float(radii.max())) < math.inf:
        bad = np.flatnonzero(~np.isfinite(radii) | (radii < 0))
        raise VoxelsmithError(
            f"A radius must be a finite number from 0, but that of point {bad[0]:,} is {radii[bad[0]]:.4g}"
            + f", and {len(bad) - 1:,} more are wrong" * (len(bad) > 1)
        )
    return largest


def ball_crossings(
    cloud: Geometry,
    radii: np.ndarray,
    lattice: Lattice,
    bytes_per_face: float,
    device: wp.Device,
    *,
    least: float = LEAST_RADIUS,
    growth: float = 0,
    swell: float = 0,
) -> tuple[Crossings, wp.array]:
    """Return the surface of balls around finite points, and the point behind each crossing. See `Balls`."""
    points, size = cloud.vertices, lattice.voxel_size
    if not (largest := largest_radius(radii)):
        raise EmptyError("Every point has a radius of zero")
    largest, usual = (math.hypot(max(each / size, least) + growth, swell) for each in (largest, float(radii.mean())))
    extent = float(abs(lattice.to_voxels(cloud_box(cloud))).max()) + largest
    require_fit(Estimate(size, 6 * math.pi * largest * largest, bytes_per_face, extent), device)
    is_as_given = points.dtype == np.float32 and not lattice.zero.any()
    require_bytes(len(points) * (1 + BALL_BYTES * (device.is_cuda or not is_as_given)), device, "The point cloud")
    balls = Balls()
    centres = points if is_as_given else np.subtract(points, lattice.zero, out=np.empty(points.shape, np.float32))
    balls.centres, balls.radii = upload(centres, wp.vec3, device), upload(radii, wp.float32, device)
    balls.scale, balls.least, balls.growth, balls.swell = 1 / size, least, growth, swell

    in_block, on_sphere = (1 + usual / 4) ** 3, 6 * math.pi * (0.5 + usual / 8) ** 2  # Leaves for each ball.
    pioneers = pick_pioneers(balls, in_block)
    require_bytes(
        len(pioneers) * (in_block if usual < _LARGEST_SMALL else on_sphere) * LISTED_LEAF_BYTES,
        device,
        "The point cloud",
    )
    coords = leaves_of(balls, pioneers, in_block)
    require_bytes(len(coords) * BALL_LEAF_BYTES, device, "The point cloud")
    is_crowded = is_crowd(balls, largest, len(coords))
    signs = signs_of_crowd(balls, coords) if is_crowded else signs_of_balls(balls, coords, in_block)
    crossings = find_crossings(trimmed(signs))
    require_fit(Estimate(size, len(crossings.fractions), bytes_per_face, extent), device)
    # Looking up a missing leaf is slow, so the balls visit all. The crossings are the same, and in the same order.
    among_all = find_crossings(signs)
    among_all.fractions = crossings.fractions
    return crossings, (cross_crowd if is_crowded else cross_balls)(balls, among_all, in_block)


def from_balls(
    cloud: Geometry, radii: np.ndarray, lattice: Lattice, device: wp.Device, bytes_per_face: float = MESH_BYTES
) -> Isosurface:
    """Return the union of balls around finite points. `radii` are in scene units, one for each or one for all."""
    crossings, owners = ball_crossings(cloud, radii, lattice, bytes_per_face, device)
    found = None if cloud.attributes.is_uniform else read_back(owners)
    return Isosurface(crossings, ParticleHistory(cloud, lattice, found))
