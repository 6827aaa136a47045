"""From an isosurface to a mesh output: contour it, then sharpen, decimate and transfer attributes as asked."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import warp as wp

from ...kernels.contour.dual_mesh import QuadArrays, build_quads, list_edges, volume_and_area
from ...kernels.contour.half_edges import build_half_edges
from ...kernels.core.arrays import prefetch, read_back, read_back_all, upload
from ...kernels.grid.crossings import place_crossings
from ...kernels.mesh.corners import without_loose_vertices
from ...kernels.mesh.measures import moments
from ...kernels.output.wedges import Wedges, project_wedges
from ..geometry.attributes import Attributes
from ..geometry.lattice import Lattice
from ..geometry.meshes import OutputMesh, PolygonMesh, QuadMesh
from ..isosurface.isosurface import Isosurface
from ..runtime.progress import stage
from .transfer import AttributeTransfer

if TYPE_CHECKING:
    from ...kernels.output.decimate.rounds import Decimation


@dataclass(frozen=True)
class MeshOptions:
    """The settings of a mesh output, with the tolerance in voxels."""

    sharp: bool = False
    tolerance: float = 0
    max_faces: int = 0
    attributes: bool = False
    part_face_sets: bool = False
    keep_source: bool = False
    thickness: bool = False
    keeps_float64: bool = False  # Whether kept vertices stay float64 if a source's are.
    fits_source: bool = False  # See `Sculpting`. It is for even quads of a mesh without steps.
    lists_edges: bool = True  # Only Blender reads them, and they are over half of even quads' bytes.
    expects_edits: bool = False  # Whether to keep the mesh, so that the next one of its source can be a patch.


@dataclass(frozen=True)
class Pins:
    """The vertices that decimation must leave, and a number of triangles that do not count toward a budget."""

    is_pinned: np.ndarray
    uncounted: int


@dataclass(frozen=True)
class _Draft:
    """A mesh, and where on the sources to read its attributes."""

    mesh: OutputMesh
    wedges: Wedges | None = None
    quads: np.ndarray | None = None  # [face]: the even quad that it stems from, if it is not that quad.
    is_used: np.ndarray | None = None  # [vertex of the even quads], if not all are.
    source_triangles: np.ndarray | None = None  # [even quad], if attributes vary.


def quad_mesh(surface: Isosurface, lattice: Lattice, lists_edges: bool = True) -> QuadMesh:
    """Return even quads without attributes."""
    return _fetched(build_quads(surface.crossings, lattice.voxel_size, lists_edges), lattice, 1)


def transfer_for(surface: Isosurface, options: MeshOptions) -> tuple[AttributeTransfer | None, Attributes]:
    """Return the transfer of attributes that vary over the result, or else None and those that it has throughout."""
    is_plain = not (
        options.attributes and any(each.geometry.attributes.by_name for each in surface.history.sources.values())
    )
    if not surface.history.sources or (is_plain and not options.part_face_sets):
        return None, Attributes()
    transfer = AttributeTransfer(surface, options.attributes, options.part_face_sets)
    return (None, transfer.attributes) if transfer.attributes.is_uniform else (transfer, Attributes())


def to_mesh(surface: Isosurface, lattice: Lattice, options: MeshOptions) -> OutputMesh:
    """Return even quads, or triangles if a tolerance or a budget makes those fewer."""
    if not _can_patch(surface, options):
        return _drafted(surface, lattice, options, None).mesh
    from .patching import mesh_by_patching  # Late, since a plain remesh does not need it.

    def mesher(part: Isosurface) -> tuple[QuadMesh, np.ndarray | None]:
        draft = _drafted(part, lattice, options, None)
        assert isinstance(draft.mesh, QuadMesh)
        return draft.mesh, draft.source_triangles

    return mesh_by_patching(surface, lattice, options, mesher)


def _can_patch(surface: Isosurface, options: MeshOptions) -> bool:
    """Decimation, fitting and the numbers of parts depend on all the mesh. Patching copies on the host."""
    is_global = options.tolerance or options.max_faces or options.fits_source or options.part_face_sets
    sources = surface.history.sources.values()
    has_faces = bool(sources) and not any(each.is_cloud for each in sources)
    return options.expects_edits and has_faces and surface.device.is_cpu and not (is_global or options.keep_source)


def pinned_mesh(
    surface: Isosurface, lattice: Lattice, options: MeshOptions, pins: Pins
) -> tuple[OutputMesh, np.ndarray, np.ndarray]:
    """Return decimated triangles, and which quad and vertex of the even quads each triangle and vertex stems from."""
    draft = _drafted(surface, lattice, options, pins)
    assert draft.quads is not None
    assert draft.is_used is not None
    return draft.mesh, draft.quads, np.flatnonzero(draft.is_used)


def _drafted(surface: Isosurface, lattice: Lattice, options: MeshOptions, pins: Pins | None) -> _Draft:
    device = surface.device
    budget = options.max_faces if options.max_faces < surface.faces or pins else 0
    is_decimated = options.tolerance > 0 or budget > 0
    with stage("attributes", device):
        transfer, uniform = transfer_for(surface, options)
    # Decimation needs wedges even for attributes of faces, to know where their borders run.
    needs_wedges = transfer is not None and (transfer.needs_surface_points or is_decimated)
    if not (options.sharp or is_decimated or transfer or options.fits_source):
        return _with_attributes(_Draft(quad_mesh(surface, lattice, options.lists_edges)), None, uniform, device)

    half_edges = transfer.half_edges if transfer else build_half_edges(surface.crossings)
    with stage("attributes", device):
        triangles = upload(transfer.triangles, wp.int32, device) if transfer else None
    edge_vertices = list_edges(half_edges.corners) if options.lists_edges else None  # Before any quad is rotated.
    if options.sharp:
        from ...kernels.output.sharpen import sharpen  # Late, as are the next: defining kernels takes time.

        with stage("sharp edges", device):
            half_edges = sharpen(surface.crossings, half_edges, surface.hermite)
    kept = None
    if options.fits_source and surface.history.sources:
        from .fit import fit_to_source

        with stage("fitting", device):
            kept = fit_to_source(half_edges, surface.crossings, transfer or AttributeTransfer(surface, False, False))
    wedges = None
    if transfer and needs_wedges:
        with stage("attributes", device):
            wedges = project_wedges(transfer.source, triangles, place_crossings(surface.crossings)[0], half_edges)
    if is_decimated:
        from ...kernels.output.decimate.rounds import Decimation
        from .decimate import decimate

        with stage("fewer faces", device):
            uvs = transfer.uvs_at(wedges.points) if transfer and wedges else None
            work = Decimation.of(half_edges, wedges.of_corner if wedges else None, uvs, surface.bounds)
            if pins:
                work.pin(pins.is_pinned, pins.uncounted)
            decimate(work, options.tolerance, budget)
        if work.faces < surface.faces or pins:
            return _with_attributes(_remaining_triangles(work, wedges, lattice), transfer, uniform, device)
    quads = QuadArrays(half_edges.positions, half_edges.corners, half_edges.edges, edge_vertices)
    mesh = replace(_fetched(quads, lattice, lattice.voxel_size), has_creases=options.sharp)
    return _with_attributes(_Draft(kept.restored_in(mesh) if kept else mesh, wedges), transfer, uniform, device)


def _remaining_triangles(work: "Decimation", wedges: Wedges | None, lattice: Lattice) -> _Draft:
    """Return what decimation has left, with its vertices numbered anew."""
    corners, corner_wedges, quads = work.arrays()
    is_used, numbers = without_loose_vertices(corners, len(work.mesh.positions))
    positions = read_back(work.mesh.positions).compress(is_used, axis=0) * np.float32(lattice.voxel_size)
    if wedges:
        device = wedges.of_vertex.device
        of_vertex = upload(read_back(wedges.of_vertex)[is_used], wp.int32, device)
        wedges = Wedges(wedges.points, of_vertex, upload(corner_wedges, wp.int32, device))
    return _Draft(triangle_mesh(lattice, positions, numbers.reshape(-1, 3)), wedges, quads, is_used)


def _with_attributes(
    draft: _Draft, transfer: AttributeTransfer | None, uniform: Attributes, device: wp.Device
) -> _Draft:
    with stage("attributes", device):
        if not transfer:
            return replace(draft, mesh=replace(draft.mesh, attributes=uniform))
        triangles = transfer.triangles if draft.quads is None else transfer.triangles[draft.quads]
        mesh = replace(draft.mesh, attributes=transfer.apply(triangles, draft.wedges))
        return replace(draft, mesh=mesh, source_triangles=transfer.quads.triangles)


def triangle_mesh(lattice: Lattice, positions: np.ndarray, triangles: np.ndarray) -> PolygonMesh:
    """Return a mesh with its volume and area. `positions` are in scene units, from the lattice's zero."""
    sums = moments(positions.astype(float), triangles, np.zeros(len(triangles), np.int32), 1)
    return PolygonMesh(lattice.zero, positions, triangles, float(sums.volume[0]), float(sums.area[0]))


def _fetched(quads: QuadArrays, lattice: Lattice, scale: float) -> QuadMesh:
    """Return the quads on the host, with their positions multiplied by `scale`."""
    edges = () if quads.edge_vertices is None else (quads.corner_edges, quads.edge_vertices)
    wanted = [prefetch(each) for each in (quads.positions, quads.corner_vertices, *edges)]
    volume, area = volume_and_area(quads)
    with stage("download"):
        positions, corners, *listed = read_back_all(*wanted)
    corner_edges, edge_vertices = listed or (np.empty(0, np.int32), np.empty((0, 2), np.int32))
    positions = positions if scale == 1 else positions * np.float32(scale)
    return QuadMesh(lattice.zero, positions, corners, corner_edges, edge_vertices, volume * scale**3, area * scale**2)
