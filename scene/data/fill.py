"""Fill the mesh of a result."""

from dataclasses import replace

import bpy
import numpy as np

from ...backend.geometry.attributes import IS_FLAT, Attribute
from ...backend.geometry.meshes import Output, PolygonMesh
from .attributes import carried_attributes, write_attributes
from .bulk import write_new_columns
from .shading import mark_new_flat_borders
from .weights import write_groups


def fill_mesh(owner: bpy.types.Object, made: Output) -> None:
    """Replace the geometry of an object's mesh by that at `made.positions`. Its material slots stay as they are."""
    mesh = owner.data
    corners = made.faces.ravel()
    edges = (made.ngons and made.ngons.edges) if isinstance(made, PolygonMesh) else made
    if isinstance(made, PolygonMesh) and made.ngons:
        corners, starts = corners.take(made.ngons.corners), made.ngons.starts
    else:
        starts = np.arange(0, len(corners), made.faces.shape[1], dtype=np.int32)
    # Clearing leaves empty columns behind, and those are slower to grow than new ones.
    if mesh.vertices or carried_attributes(mesh):
        mesh.clear_geometry()
    mesh.vertices.add(len(made.positions))
    mesh.loops.add(len(corners))
    mesh.polygons.add(len(starts))
    columns = {"position": ("vector", made.positions), ".corner_vert": ("value", corners)}
    if edges:
        mesh.edges.add(len(edges.edge_vertices))  # Three times faster than letting Blender find them.
        columns |= {".edge_verts": ("value", edges.edge_vertices), ".corner_edge": ("value", edges.corner_edges)}
    write_new_columns(
        (mesh.polygons, "loop_start", starts),
        *((mesh.attributes[name].data, *column) for name, column in columns.items() if column[1].size),
    )
    if not edges:
        mesh.update(calc_edges=True)
    write_attributes(mesh, made)
    if isinstance(made, PolygonMesh):
        mark_new_flat_borders(mesh, made)
    write_groups(owner, made.attributes)
    mesh.update_tag()


def shaded(made: Output, is_flat: bool) -> Output:
    """Return the mesh with all faces flat, or all smooth."""
    flats = Attribute("FACE", "BOOLEAN", np.array([[is_flat]]))
    return replace(made, attributes=replace(made.attributes, by_name=made.attributes.by_name | {IS_FLAT: flats}))
