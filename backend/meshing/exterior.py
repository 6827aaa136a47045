"""Put a hollowed body's inner shells into the mesh that it was made from."""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION
from ...kernels.mesh.connectivity import connected_components
from ...kernels.output.closest_triangles import closest_triangles
from ...kernels.output.surface_points import project_points
from ...kernels.output.wedges import Wedges
from ..convert.mesh_history import MeshHistory
from ..errors import VoxelsmithError
from ..geometry.attributes import Attributes
from ..geometry.lattice import Lattice
from ..geometry.meshes import PolygonMesh
from ..isosurface.derived import Derived, Summary
from ..isosurface.isosurface import Isosurface
from ..tools.components import fill_cavities
from ..tools.csg import Assembly, combine
from ..tools.hollow import Hollowed
from ..tools.offset import offset
from .quads import MeshOptions, quad_mesh, to_mesh, transfer_for, triangle_mesh
from .transfer import AttributeTransfer

_BURIED = 1.5
_APART = 2  # Voxels between two surfaces, by rough distances, that rule out any contact.
_UNDER = 0.9  # Voxels: more than the lattice rounds an inner edge by, and less than the thinnest wall.
_FACES_PER_DRAIN = 400
_OUTWARD, _INWARD = (0, 1, 2, 0, 2, 3), (0, 2, 1, 0, 3, 2)  # The corners of the triangles of a face.


@dataclass(frozen=True)
class Exterior:
    """A source's triangles, less parts wholly buried in it, and the voids that go inside them."""

    shell: PolygonMesh
    solid: Isosurface
    made: Hollowed
    wall: float
    lattice: Lattice
    shapes: Isosurface | None = None  # Other sources, which have no faces to keep.
    overlaps: bool = False  # Whether they may meet the shell.

    @staticmethod
    def of(solid: Isosurface, made: Hollowed, wall: float, hole_radius: float, lattice: Lattice) -> "Exterior":
        history = solid.history
        assert isinstance(history, MeshHistory)
        vertices, faces = history.repaired
        if not history.is_exact or len(faces) > len(history.triangles.faces):
            raise VoxelsmithError("The exterior cannot be kept, because some of it is an open sheet")
        parts = connected_components(len(vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())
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

    def mesh(self, options: MeshOptions) -> PolygonMesh:
        """Give the shell followed by the shapes and the voids, which alone take the `options`."""
        shell = self.shell
        room = options.max_faces - len(self.shell.faces) - _FACES_PER_DRAIN * len(self.shell.holes)
        if options.max_faces and room < 8:
            raise VoxelsmithError(
                f"max_faces is {options.max_faces:,}, but the kept exterior takes {options.max_faces - room:,} faces"
            )
        voids = combine(DIFFERENCE, self.made.whole, self.made.undrilled)
        surfaces = [(self.shapes, _OUTWARD), (voids, _INWARD)] if self.shapes else [(voids, _INWARD)]
        share = room / (1 + self.overlaps) / sum(surface.faces for surface, _ in surfaces)  # A seam needs faces too.
        positions, triangles = [shell.positions], [shell.faces]
        for surface, corners in surfaces:
            budget = (
                min(max(int(share * surface.faces), 1), surface.faces - 1) if options.max_faces and share < 2 else 0
            )
            made = to_mesh(
                surface,
                self.lattice,
                MeshOptions(options.sharp, min(options.tolerance, self.wall / 3), budget, max_error=self.wall / 2),
            )
            start = sum(map(len, positions))
            triangles.append(made.faces[:, corners[: 3 * made.faces.shape[1] - 6]].reshape(-1, 3) + start)
            positions.append(made.positions)
        mesh = replace(
            shell,
            positions=np.concatenate(positions),
            polygons=np.concatenate(triangles),
            volume=quad_mesh(self.made.surface, self.lattice).volume,
            overlapping=(len(shell.faces), len(shell.faces) + len(triangles[1])) if self.overlaps else None,
        )
        transfer, attributes = transfer_for(self.solid, options)
        return replace(mesh, attributes=self._attributes_of(mesh, transfer) if transfer else attributes)

    def _attributes_of(self, mesh: PolygonMesh, transfer: AttributeTransfer) -> Attributes:
        """A kept face finds itself among the source's, and so keeps its values exactly."""
        corners = mesh.positions.take(mesh.faces, axis=0) / self.lattice.voxel_size
        device = self.solid.device
        triangles = read_back(
            closest_triangles(*transfer.faces.triangles[:2], upload(corners.mean(axis=1), wp.vec3, device))
        )
        starts = upload(triangles.repeat(3), wp.int32, device)
        points = upload(corners.reshape(-1, 3), wp.vec3, device)
        wedges = np.arange(mesh.faces.size)
        of_vertices = np.empty(len(mesh.positions), np.int32)
        of_vertices[mesh.faces.ravel()] = wedges
        picked = upload(of_vertices, wp.int32, device), upload(wedges, wp.int32, device)
        return transfer.apply(triangles, Wedges(project_points(transfer.source, starts, points), *picked))


def kept_exterior(
    surface: Isosurface, made: Hollowed, wall: float, hole_radius: float, lattice: Lattice
) -> Exterior | None:
    """Give the exterior of a body that was hollowed, or None where no mesh shows in it."""
    solid, *others = surface.history.parents if isinstance(surface.history, Assembly) else (surface,)
    if not isinstance(solid.history, MeshHistory):
        if isinstance(solid.history, Derived | Summary):
            raise VoxelsmithError("The exterior cannot be kept, because a step or a repair has remeshed it")
        return None
    if not others:
        return Exterior.of(solid, made, wall, hole_radius, lattice)
    own, shapes = fill_cavities(solid)[0], fill_cavities(combine(UNION, *others))[0]
    from_shapes = shapes.rough_distances(own.bvh.points, _APART + 1)
    from_own = own.rough_distances(shapes.bvh.points, _APART + 1)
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
