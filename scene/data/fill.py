"""Fill the mesh of a result."""

from dataclasses import replace

import bpy
import numpy as np

from ...backend.geometry.attributes import IS_FLAT, Attribute
from ...backend.geometry.meshes import Output, PolygonMesh
from .attributes import carried_attributes, write_attributes
from .bulk import write_new_columns
from .drilling import drill, drills_for, take_vertex_values, unite, with_values_at_corners
from .weights import write_groups


def fill_mesh(owner: bpy.types.Object, made: Output) -> None:
    """Replace the geometry of an object's mesh by that at `made.positions`. Its material slots stay as they are."""
    mesh, attributes = owner.data, made.attributes
    if isinstance(made, PolygonMesh) and (made.overlapping or len(made.holes)):
        _fill_and_cut(mesh, with_values_at_corners(made))
        attributes = take_vertex_values(mesh, attributes)
        write_attributes(mesh, replace(made, attributes=attributes, has_creases=False))
    else:
        _fill(mesh, made)
    write_groups(owner, attributes)
    mesh.update_tag()


def _fill_and_cut(mesh: bpy.types.Mesh, made: PolygonMesh) -> None:
    _fill(mesh, made)
    if made.overlapping:
        unite(mesh, *made.overlapping)
    if len(made.holes):
        cutter = bpy.data.objects.new("Drills", bpy.data.meshes.new("Drills"))
        try:
            _fill(cutter.data, drills_for(made))
            drill(mesh, cutter)
        finally:
            bpy.data.batch_remove([cutter, cutter.data])


def _fill(mesh: bpy.types.Mesh, made: Output) -> None:
    faces = made.faces
    # Clearing leaves empty columns behind, and those are slower to grow than new ones.
    if mesh.vertices or carried_attributes(mesh):
        mesh.clear_geometry()
    mesh.vertices.add(len(made.positions))
    mesh.loops.add(faces.size)
    mesh.polygons.add(len(faces))
    columns = {"position": ("vector", made.positions), ".corner_vert": ("value", faces)}
    if not isinstance(made, PolygonMesh):
        mesh.edges.add(len(made.edge_vertices))  # Three times faster than letting Blender find them.
        columns |= {".edge_verts": ("value", made.edge_vertices), ".corner_edge": ("value", made.corner_edges)}
    starts = np.arange(0, faces.size, faces.shape[1], dtype=np.int32)
    write_new_columns(
        (mesh.polygons, "loop_start", starts),
        *((mesh.attributes[name].data, *column) for name, column in columns.items() if column[1].size),
    )
    if isinstance(made, PolygonMesh):
        mesh.update(calc_edges=True)
    write_attributes(mesh, made)


def shaded(made: Output, is_flat: bool) -> Output:
    """Return the mesh with all faces flat, or all smooth."""
    flats = Attribute("FACE", "BOOLEAN", np.array([[is_flat]]))
    return replace(made, attributes=replace(made.attributes, by_name=made.attributes.by_name | {IS_FLAT: flats}))
