"""Put a hollowed body's inner shells into the mesh that it was made from."""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ...kernels.arrays import read_back, upload
from ...kernels.grid import DIFFERENCE
from ...kernels.mesh.connectivity import join
from ...kernels.output.anchors import anchor_points
from ...kernels.transfer import nearest_faces
from ..dressing import Wardrobe
from ..errors import VoxelsmithError
from ..lattice import Lattice
from ..looks import Looks
from ..meshing import Form, mesh_body, quad_mesh, triangle_mesh, wardrobe_of
from ..outputs import PolygonMesh
from ..solid import Solid
from .csg import combine
from .hollow import Hollowed

_BURIED = 1.5
_FACES_PER_DRAIN = 400


@dataclass(frozen=True)
class Exterior:
    """A source's triangles, less parts wholly buried in it, and the voids that go inside them."""

    shell: PolygonMesh
    solid: Solid
    made: Hollowed
    wall: float
    lattice: Lattice

    @staticmethod
    def of(solid: Solid, made: Hollowed, wall: float, hole_radius: float, lattice: Lattice) -> "Exterior":
        vertices, faces = solid.source
        if len(faces) > len(solid.triangles.faces):
            raise VoxelsmithError("The exterior cannot be kept, because some of it is an open sheet")
        parts = join(len(vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())
        depths = -made.whole.rough_distances(upload(lattice.to_voxels(vertices), wp.vec3, solid.device), 2 * _BURIED)
        shows = np.bincount(parts, depths < _BURIED) > 0
        face_parts = parts.take(faces[:, 0])
        used, numbers = np.unique(faces[shows.take(face_parts)], return_inverse=True)
        positions = (vertices[used] - lattice.zero).astype(np.float32)
        shell = triangle_mesh(lattice, positions, numbers.reshape(-1, 3).astype(np.int32))
        whole = quad_mesh(made.whole, lattice)
        if (
            abs(shell.volume - whole.volume)
            > 0.03 * quad_mesh(made.undrilled, lattice).volume + 0.04 * whole.area * lattice.voxel_size
        ):
            raise VoxelsmithError("The exterior cannot be kept, because its parts overlap or it is hollow already")
        drilled = replace(
            shell, holes=made.holes * lattice.voxel_size, hole_radius=float(hole_radius * lattice.voxel_size)
        )
        return Exterior(drilled, solid, made, wall, lattice)

    def mesh(self, form: Form) -> PolygonMesh:
        """Give the shell followed by the voids, which alone take the `form`."""
        shell = self.shell
        room = form.max_faces - len(self.shell.faces) - _FACES_PER_DRAIN * len(self.shell.holes)
        if form.max_faces and room < 8:
            raise VoxelsmithError(
                f"max_faces is {form.max_faces:,}, but the kept exterior takes {form.max_faces - room:,} faces"
            )
        voids = combine(DIFFERENCE, self.made.whole, self.made.undrilled)
        budget = min(room, voids.faces - 1) if form.max_faces and room < 2 * voids.faces else 0
        inner = mesh_body(
            voids, self.lattice, Form(form.sharp, min(form.tolerance, self.wall / 3), budget, limit=self.wall / 2)
        )
        inward = inner.faces[:, (0, 2, 1, 0, 3, 2)[: 3 * inner.faces.shape[1] - 6]].reshape(-1, 3)
        mesh = replace(
            shell,
            positions=np.concatenate([shell.positions, inner.positions]),
            polygons=np.concatenate([shell.faces, inward + len(shell.positions)]),
            volume=quad_mesh(self.made.body, self.lattice).volume,
        )
        wardrobe, looks = wardrobe_of(self.solid, form)
        return replace(mesh, looks=self._dress(mesh, wardrobe) if wardrobe else looks)

    def _dress(self, mesh: PolygonMesh, wardrobe: Wardrobe) -> Looks:
        """A kept face finds itself among the source's, and so keeps its values exactly."""
        corners = mesh.positions.take(mesh.faces, axis=0) / self.lattice.voxel_size
        device = self.solid.device
        tags = read_back(nearest_faces(*wardrobe.origin.triangles[:2], upload(corners.mean(axis=1), wp.vec3, device)))
        starts = upload(tags.repeat(3), wp.int32, device)
        points = upload(corners.reshape(-1, 3), wp.vec3, device)
        wedges = np.arange(mesh.faces.size)
        of_vertices = np.empty(len(mesh.positions), np.int32)
        of_vertices[mesh.faces.ravel()] = wedges
        picked = upload(of_vertices, wp.int32, device), upload(wedges, wp.int32, device)
        return wardrobe.dress(tags, (anchor_points(wardrobe.source, starts, points), *picked))
