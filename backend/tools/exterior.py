"""Put a hollowed body's inner shells into the mesh that it was made from."""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ...kernels.arrays import read_back, upload
from ...kernels.grid import DIFFERENCE, INTERSECTION, UNION
from ...kernels.mesh.connectivity import join
from ...kernels.output.anchors import anchor_points
from ...kernels.transfer import nearest_faces
from ..body import Body
from ..dressing import Wardrobe
from ..errors import VoxelsmithError
from ..lattice import Lattice
from ..looks import Looks
from ..meshing import Form, mesh_body, quad_mesh, triangle_mesh, wardrobe_of
from ..outputs import PolygonMesh
from ..solid import Solid
from .csg import Assembly, combine
from .hollow import Hollowed
from .islands import fill_cavities
from .offset import offset

_BURIED = 1.5
_APART = 2  # Voxels between two surfaces, by rough distances, that rule out any contact.
_UNDER = 0.9  # Voxels: more than the lattice rounds an inner edge by, and less than the thinnest wall.
_FACES_PER_DRAIN = 400
_OUTWARD, _INWARD = (0, 1, 2, 0, 2, 3), (0, 2, 1, 0, 3, 2)  # The corners of the triangles of a face.


@dataclass(frozen=True)
class Exterior:
    """A source's triangles, less parts wholly buried in it, and the voids that go inside them."""

    shell: PolygonMesh
    solid: Solid
    made: Hollowed
    wall: float
    lattice: Lattice
    shapes: Body | None = None  # Other sources, which have no faces to keep.
    overlaps: bool = False  # Whether they may meet the shell.

    @staticmethod
    def of(solid: Solid, made: Hollowed, wall: float, hole_radius: float, lattice: Lattice) -> "Exterior":
        vertices, faces = solid.source
        if not solid.is_exact or len(faces) > len(solid.triangles.faces):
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

    @property
    def needs_booleans(self) -> bool:
        return self.overlaps or len(self.shell.holes) > 0

    def mesh(self, form: Form) -> PolygonMesh:
        """Give the shell followed by the shapes and the voids, which alone take the `form`."""
        shell = self.shell
        room = form.max_faces - len(self.shell.faces) - _FACES_PER_DRAIN * len(self.shell.holes)
        if form.max_faces and room < 8:
            raise VoxelsmithError(
                f"max_faces is {form.max_faces:,}, but the kept exterior takes {form.max_faces - room:,} faces"
            )
        voids = combine(DIFFERENCE, self.made.whole, self.made.undrilled)
        bodies = [(self.shapes, _OUTWARD), (voids, _INWARD)] if self.shapes else [(voids, _INWARD)]
        share = room / (1 + self.overlaps) / sum(body.faces for body, _ in bodies)  # A seam needs faces too.
        positions, triangles = [shell.positions], [shell.faces]
        for body, corners in bodies:
            budget = min(max(int(share * body.faces), 1), body.faces - 1) if form.max_faces and share < 2 else 0
            made = mesh_body(
                body, self.lattice, Form(form.sharp, min(form.tolerance, self.wall / 3), budget, limit=self.wall / 2)
            )
            start = sum(map(len, positions))
            triangles.append(made.faces[:, corners[: 3 * made.faces.shape[1] - 6]].reshape(-1, 3) + start)
            positions.append(made.positions)
        mesh = replace(
            shell,
            positions=np.concatenate(positions),
            polygons=np.concatenate(triangles),
            volume=quad_mesh(self.made.body, self.lattice).volume,
            overlapping=(len(shell.faces), len(shell.faces) + len(triangles[1])) if self.overlaps else None,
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


def kept_exterior(body: Body, made: Hollowed, wall: float, hole_radius: float, lattice: Lattice) -> Exterior | None:
    """Give the exterior of a body that was hollowed, or None where no mesh shows in it."""
    solid, *others = body.parents if isinstance(body, Assembly) else (body,)
    if not isinstance(solid, Solid):
        if type(solid) is Body and (solid.parents or solid.origins):
            raise VoxelsmithError("The exterior cannot be kept, because a step or a repair has remeshed it")
        return None
    if not others:
        return Exterior.of(solid, made, wall, hole_radius, lattice)
    own, shapes = fill_cavities(solid)[0], fill_cavities(combine(UNION, *others))[0]
    from_shapes = shapes.rough_distances(own.tree.points, _APART + 1)
    from_own = own.rough_distances(shapes.tree.points, _APART + 1)
    if from_shapes.max() < -_APART:
        return None
    if fill_cavities(combine(UNION, own, shapes))[1]:
        raise VoxelsmithError("The exterior cannot be kept, because it shuts a cavity in together with a shape")
    exterior = replace(Exterior.of(solid, replace(made, whole=own), wall, hole_radius, lattice), made=made)
    if from_own.max() < -_APART:
        return exterior
    if min(from_own.min(), from_shapes.min()) >= _APART:
        return replace(exterior, shapes=shapes)
    # The lattice fuses what only touches, and a void may pass there, so the shapes reach on under the surface.
    roots = combine(INTERSECTION, offset(shapes, _APART), offset(made.whole, -_UNDER))
    return replace(exterior, shapes=combine(UNION, shapes, roots), overlaps=True)
