"""From a body to the mesh that is asked for."""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ..kernels.arrays import read_back, upload
from ..kernels.mesh.corners import without_loose_vertices
from ..kernels.mesh.measures import moments
from ..kernels.mesher import QuadArrays, build_quads, list_edges, volume_and_area
from ..kernels.output.anchors import anchor_wedges
from ..kernels.output.decimate import Decimation
from ..kernels.output.rings import build_rings
from ..kernels.output.sharpen import sharpen
from ..kernels.surface import place_crossings
from .body import Body
from .costs import REDUCING_BYTES, SHARP_BYTES
from .dressing import Wardrobe
from .lattice import Lattice
from .looks import Looks
from .outputs import Output, PolygonMesh, QuadMesh
from .report import stage
from .simplify import simplify


@dataclass(frozen=True)
class Form:
    """The settings of a mesh output, with the tolerance in voxels."""

    sharp: bool = False
    tolerance: float = 0
    max_faces: int = 0
    attributes: bool = False
    part_face_sets: bool = False
    limit: float = np.inf  # How far a budget may move the surface.

    @property
    def bytes_per_face(self) -> float:
        """What these settings add to the memory of a job."""
        return SHARP_BYTES * self.sharp + REDUCING_BYTES * bool(self.tolerance or self.max_faces)


def quad_mesh(body: Body, lattice: Lattice) -> QuadMesh:
    """Give uniform quads, and nothing more."""
    return _fetched(build_quads(body.surface, lattice.voxel_size), lattice, 1)


def wardrobe_of(body: Body, form: Form) -> tuple[Wardrobe | None, Looks]:
    """Give what a result must take from its sources face by face, or else the looks that it has throughout."""
    is_plain = not (form.attributes and any(each.geometry.looks.layers for each in body.origins.values()))
    if not body.origins or (is_plain and not form.part_face_sets):
        return None, Looks()
    wardrobe = Wardrobe(body, form.attributes, form.part_face_sets)
    return (None, wardrobe.looks) if wardrobe.looks.is_uniform else (wardrobe, Looks())


def mesh_body(body: Body, lattice: Lattice, form: Form) -> Output:
    """Give quads, or triangles if a tolerance or a budget makes those fewer."""
    is_reduced = form.tolerance > 0 or 0 < form.max_faces < body.faces
    device = body.device
    with stage("attributes", device):
        wardrobe, looks = wardrobe_of(body, form)
    is_anchored = wardrobe and (wardrobe.needs_anchors or is_reduced)
    if not (form.sharp or is_reduced or is_anchored):
        with stage("attributes", device):
            looks = wardrobe.dress(wardrobe.tags, None) if wardrobe else looks
        return replace(quad_mesh(body, lattice), looks=looks)

    rings = build_rings(body.surface)
    anchored = None
    edges = list_edges(rings.corners)  # Before any quad is turned.
    if form.sharp:
        with stage("sharp edges", device):
            rings = sharpen(body.surface, rings, body.tangents)
    if wardrobe and is_anchored:
        with stage("attributes", device):
            tags = upload(wardrobe.tags, wp.int32, device)
            anchored = anchor_wedges(wardrobe.source, tags, place_crossings(body.surface)[0], rings)
    mesh: Output
    kept: np.ndarray | slice = slice(None)
    if is_reduced:
        with stage("fewer faces", device):
            wedges, uvs = (anchored[2], wardrobe.uvs_at(anchored[0])) if wardrobe and anchored else (None, None)
            work = Decimation.of(rings, wedges, uvs, body.bounds)
            simplify(work, form.tolerance, form.max_faces if form.max_faces < body.faces else 0, form.limit)
    if is_reduced and work.faces < body.faces:
        corners, wedges, kept = work.arrays()
        is_used, numbers = without_loose_vertices(corners, len(rings.positions))
        positions = read_back(rings.positions).compress(is_used, axis=0) * np.float32(lattice.voxel_size)
        mesh = triangle_mesh(lattice, positions, numbers.reshape(-1, 3))
        if anchored:
            nearest = upload(read_back(anchored[1])[is_used], wp.int32, device)
            anchored = anchored[0], nearest, upload(wedges, wp.int32, device)
    else:
        mesh = _fetched(QuadArrays(rings.positions, rings.corners, rings.sides, edges), lattice, lattice.voxel_size)
        mesh = replace(mesh, has_creases=form.sharp)
    with stage("attributes", device):
        return replace(mesh, looks=wardrobe.dress(wardrobe.tags[kept], anchored) if wardrobe else looks)


def triangle_mesh(lattice: Lattice, positions: np.ndarray, triangles: np.ndarray) -> PolygonMesh:
    sums = moments(positions.astype(float), triangles, np.zeros(len(triangles), np.int32), 1)
    return PolygonMesh(lattice.zero, positions, triangles, float(sums.volume[0]), float(sums.area[0]))


def _fetched(quads: QuadArrays, lattice: Lattice, scale: float) -> QuadMesh:
    volume, area = volume_and_area(quads)
    with stage("download"):
        positions, *indices = map(read_back, vars(quads).values())
    positions = positions if scale == 1 else positions * np.float32(scale)
    return QuadMesh(lattice.zero, positions, indices[0], indices[1], indices[2], volume * scale**3, area * scale**2)
