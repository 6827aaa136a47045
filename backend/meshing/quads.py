"""From a body to the mesh that is asked for."""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ...kernels.contour.dual_mesh import QuadArrays, build_quads, list_edges, volume_and_area
from ...kernels.contour.half_edges import build_half_edges
from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.crossings import place_crossings
from ...kernels.mesh.corners import without_loose_vertices
from ...kernels.mesh.measures import moments
from ...kernels.output.decimate.rounds import Decimation
from ...kernels.output.sharpen import sharpen
from ...kernels.output.wedges import project_wedges
from ..geometry.attributes import Attributes
from ..geometry.lattice import Lattice
from ..geometry.meshes import OutputMesh, PolygonMesh, QuadMesh
from ..isosurface.isosurface import Isosurface
from ..runtime.progress import stage
from .decimate import simplify
from .transfer import AttributeTransfer


@dataclass(frozen=True)
class MeshOptions:
    """The settings of a mesh output, with the tolerance in voxels."""

    sharp: bool = False
    tolerance: float = 0
    max_faces: int = 0
    attributes: bool = False
    part_face_sets: bool = False
    limit: float = np.inf  # How far a budget may move the surface.


def quad_mesh(surface: Isosurface, lattice: Lattice) -> QuadMesh:
    """Give uniform quads, and nothing more."""
    return _fetched(build_quads(surface.crossings, lattice.voxel_size), lattice, 1)


def transfer_for(surface: Isosurface, options: MeshOptions) -> tuple[AttributeTransfer | None, Attributes]:
    """Give what a result must take from its sources face by face, or else the looks that it has throughout."""
    is_plain = not (
        options.attributes and any(each.geometry.attributes.by_name for each in surface.history.sources.values())
    )
    if not surface.history.sources or (is_plain and not options.part_face_sets):
        return None, Attributes()
    transfer = AttributeTransfer(surface, options.attributes, options.part_face_sets)
    return (None, transfer.attributes) if transfer.attributes.is_uniform else (transfer, Attributes())


def to_mesh(surface: Isosurface, lattice: Lattice, options: MeshOptions) -> OutputMesh:
    """Give quads, or triangles if a tolerance or a budget makes those fewer."""
    is_reduced = options.tolerance > 0 or 0 < options.max_faces < surface.faces
    device = surface.device
    with stage("attributes", device):
        transfer, attributes = transfer_for(surface, options)
    is_anchored = transfer and (transfer.needs_anchors or is_reduced)
    if not (options.sharp or is_reduced or is_anchored):
        with stage("attributes", device):
            attributes = transfer.apply(transfer.triangles, None) if transfer else attributes
        return replace(quad_mesh(surface, lattice), attributes=attributes)

    half_edges = build_half_edges(surface.crossings)
    anchored = None
    edges = list_edges(half_edges.corners)  # Before any quad is turned.
    if options.sharp:
        with stage("sharp edges", device):
            half_edges = sharpen(surface.crossings, half_edges, surface.hermite)
    if transfer and is_anchored:
        with stage("attributes", device):
            triangles = upload(transfer.triangles, wp.int32, device)
            anchored = project_wedges(transfer.source, triangles, place_crossings(surface.crossings)[0], half_edges)
    mesh: OutputMesh
    kept: np.ndarray | slice = slice(None)
    if is_reduced:
        with stage("fewer faces", device):
            wedges, uvs = (anchored[2], transfer.uvs_at(anchored[0])) if transfer and anchored else (None, None)
            work = Decimation.of(half_edges, wedges, uvs, surface.bounds)
            simplify(
                work, options.tolerance, options.max_faces if options.max_faces < surface.faces else 0, options.limit
            )
    if is_reduced and work.faces < surface.faces:
        corners, wedges, kept = work.arrays()
        is_used, numbers = without_loose_vertices(corners, len(half_edges.positions))
        positions = read_back(half_edges.positions).compress(is_used, axis=0) * np.float32(lattice.voxel_size)
        mesh = triangle_mesh(lattice, positions, numbers.reshape(-1, 3))
        if anchored:
            nearest = upload(read_back(anchored[1])[is_used], wp.int32, device)
            anchored = anchored[0], nearest, upload(wedges, wp.int32, device)
    else:
        mesh = _fetched(
            QuadArrays(half_edges.positions, half_edges.corners, half_edges.edges, edges), lattice, lattice.voxel_size
        )
        mesh = replace(mesh, has_creases=options.sharp)
    with stage("attributes", device):
        return replace(mesh, attributes=transfer.apply(transfer.triangles[kept], anchored) if transfer else attributes)


def triangle_mesh(lattice: Lattice, positions: np.ndarray, triangles: np.ndarray) -> PolygonMesh:
    sums = moments(positions.astype(float), triangles, np.zeros(len(triangles), np.int32), 1)
    return PolygonMesh(lattice.zero, positions, triangles, float(sums.volume[0]), float(sums.area[0]))


def _fetched(quads: QuadArrays, lattice: Lattice, scale: float) -> QuadMesh:
    volume, area = volume_and_area(quads)
    with stage("download"):
        positions, *indices = map(read_back, vars(quads).values())
    positions = positions if scale == 1 else positions * np.float32(scale)
    return QuadMesh(lattice.zero, positions, indices[0], indices[1], indices[2], volume * scale**3, area * scale**2)
