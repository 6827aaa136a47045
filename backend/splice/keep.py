"""From an isosurface to a mesh that has its sources' own faces wherever they are still its surface."""

from dataclasses import replace

import numpy as np

from ...kernels.splice.box_tree import BoxTree, are_within, ball_tree, triangle_tree
from ...kernels.splice.tallies import crossings_on
from ..errors import VoxelsmithError
from ..geometry.attributes import REMESH, Attributes
from ..geometry.lattice import Lattice
from ..geometry.meshes import OutputMesh
from ..isosurface.isosurface import Isosurface
from ..meshing.quads import MeshOptions, Pins, pinned_mesh, to_mesh
from ..meshing.transfer import AttributeTransfer
from ..runtime.progress import stage
from .assembly import Inner, assemble
from .claims import Claims, box_around, triangles_under
from .rounds import Splice, grow
from .seeds import Seeds, faults_of, marked_triangles, outlines
from .triangulated import Frame, contoured, welded
from .window import Window

_DECIMATIONS = 6  # Tries, each of which spares what the last one brought too near a kept face.
_SPARED_REACH = 3.0  # Voxels around such a place, which double with each try.


def keeping_source(surface: Isosurface, lattice: Lattice, options: MeshOptions, *, counts_kept: bool) -> OutputMesh:
    """Return the mesh. `options` shape the new faces, and with `counts_kept` the others use up `max_faces` too."""
    if not any(not each.is_cloud for each in surface.history.sources.values()):
        return to_mesh(surface, lattice, options)
    transfer = AttributeTransfer(surface, options.attributes, options.part_face_sets)
    sources, box = transfer.faces, box_around(surface)
    geometry = sources.geometry
    frame = Frame(
        lattice, np.float64 if options.keeps_float64 and geometry.vertices.dtype == np.float64 else np.float32
    )
    own = geometry.attributes.by_name if options.attributes else {}
    with stage("kept faces", surface.device):
        showing = triangles_under(surface, sources)
    if (showing < 0).all():
        return replace(to_mesh(surface, lattice, options), kept_share=0.0)

    even = to_mesh(surface, lattice, replace(options, tolerance=0, max_faces=0))
    with stage("kept faces", surface.device):
        attributes = Attributes(own | transfer.attributes.by_name, transfer.attributes.materials)
        source = welded(sources, attributes, frame, showing)
        mesh, claimed, seeds = source.mesh, source.numbers.take(showing), Seeds()
        tree = triangle_tree(mesh.positions, mesh.faces)
        shares = crossings_on(mesh.positions, mesh.faces, lattice.voxel_size)
        seeds.sow(faults_of(source, tree, shares > 0, frame, box))
        splice = None
        if len(mesh.faces):
            if marks := geometry.attributes.by_name.get(REMESH):
                is_marked = marked_triangles(mesh, marks.values[:, 0].take(mesh.owners, mode="clip"), box)
                claimed[is_marked.take(claimed)] = -1
                seeds.sow(outlines(mesh, is_marked, box))
            claims = Claims(surface, claimed, mesh, shares)
            splice = grow(surface, Window.shut(surface, even, frame), source, tree, claims, seeds)
    if not splice:
        is_decimated = options.tolerance or options.max_faces
        return replace(to_mesh(surface, lattice, options) if is_decimated else even, kept_share=0.0)
    inner = Inner(splice.contoured, np.flatnonzero(splice.new.is_whole), splice.with_even_faces)
    fixed = len(splice.seam_faces) + counts_kept * len(splice.kept)
    if options.max_faces and fixed > options.max_faces:
        raise VoxelsmithError(
            f"max_faces is {options.max_faces:,}, but {'the kept faces and ' * counts_kept}the seams around the new"
            f" faces take {fixed:,}. Raise it, or use larger voxels"
        )
    is_over = options.max_faces and fixed + len(inner.triangles) // 2 > options.max_faces
    if len(inner.triangles) and (options.tolerance or is_over):
        budget = options.max_faces - counts_kept * len(splice.kept) if options.max_faces else 0
        coarse = _decimated(surface, splice, tree, replace(options, max_faces=budget))
        if coarse and len(coarse.triangles) < len(inner.triangles) // 2:
            inner = coarse
        elif is_over:
            raise VoxelsmithError(f"With max_faces at {options.max_faces:,}, new faces would cross kept ones. Raise it")
    with stage("kept faces", surface.device):
        return assemble(splice, inner, geometry, options.sharp or inner.mesh.width == 3)


def _decimated(surface: Isosurface, splice: Splice, tree: BoxTree, options: MeshOptions) -> Inner | None:
    """Return fewer triangles in place of the contoured ones that stay whole, with the same border."""
    even, is_inner, has_vertex = splice.contoured, splice.new.is_whole, splice.window.has_vertex
    is_pinned, all_pinned = np.zeros(len(even.points), bool), ~has_vertex
    is_pinned[even.faces[~is_inner]] = True
    is_inner_quad, numbers = np.zeros(surface.faces, bool), np.cumsum(has_vertex) - 1 + splice.first_new
    is_inner_quad[even.owners[is_inner]] = True
    uncounted = 2 * surface.faces - np.count_nonzero(is_inner) - len(splice.seam_faces)
    for attempt in range(_DECIMATIONS):
        all_pinned[has_vertex] = is_pinned
        mesh, quads, vertices = pinned_mesh(surface, splice.frame.lattice, options, Pins(all_pinned, uncounted))
        coarse = contoured(mesh, splice.frame)
        triangles = np.flatnonzero(is_inner_quad.take(quads))
        faces = numbers.take(vertices.take(coarse.faces[triangles])).astype(np.int32)
        joined = splice.joined(faces)
        if not len(failures := np.concatenate([splice.crossings(tree, faces), splice.leaks(joined)])):
            return Inner(coarse, triangles, joined)
        is_pinned |= are_within(ball_tree(failures), even.points, _SPARED_REACH * 2**attempt)
    return None
