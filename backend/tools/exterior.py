"""Put a hollowed body's inner shells into the mesh that it was made from."""

import numpy as np
import warp as wp

from ...kernels.arrays import upload
from ...kernels.grid import DIFFERENCE
from ...kernels.mesh.connectivity import join
from ...kernels.mesh.measures import moments
from ..errors import VoxelsmithError
from ..lattice import Lattice
from ..mesh import quad_mesh
from ..outputs import TriangleMesh
from ..solid import Solid
from .csg import combine
from .hollow import Hollowed

_BURIED = 1.5


def with_exterior(solid: Solid, made: Hollowed, hole_radius: float, lattice: Lattice) -> TriangleMesh:
    """Give the source's triangles, less parts wholly buried in it, followed by those of the voids."""
    vertices, faces = solid.source
    if len(faces) > len(solid.triangles.faces):
        raise VoxelsmithError("The exterior cannot be kept, because some of it is an open sheet")
    parts = join(len(vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())
    depths = -made.whole.rough_distances(upload(lattice.to_voxels(vertices), wp.vec3, solid.device), 2 * _BURIED)
    shows, face_parts = np.bincount(parts, depths < _BURIED) > 0, parts.take(faces[:, 0])
    faces = faces[shows.take(face_parts)]
    used, numbers = np.unique(faces, return_inverse=True)

    inner = quad_mesh(combine(DIFFERENCE, made.whole, made.undrilled).surface, lattice)
    inward = inner.corner_vertices.reshape(-1, 4)[:, (0, 2, 1, 0, 3, 2)].reshape(-1, 3)
    mesh = TriangleMesh(
        lattice.zero,
        np.concatenate([vertices[used] - lattice.zero, inner.positions], dtype=np.float32),
        np.concatenate([numbers.reshape(-1, 3), inward + len(used)], dtype=np.int32),
        quad_mesh(made.body.surface, lattice).volume,
        made.holes * lattice.voxel_size,
        float(hole_radius * lattice.voxel_size),
    )
    sums = moments(mesh.positions.astype(float), mesh.faces, np.zeros(len(mesh.faces), np.int32), 1)
    expected = quad_mesh(made.undrilled.surface, lattice).volume
    if abs(sums.volume[0] - expected) > 0.03 * expected + 0.02 * sums.area[0] * lattice.voxel_size:
        raise VoxelsmithError("The exterior cannot be kept, because its parts overlap or it is hollow already")
    return mesh
