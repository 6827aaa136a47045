"""Fill the Blender data of a result."""

from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np

from ...backend.geometry.attributes import IS_FLAT, Attribute
from ...backend.geometry.meshes import Output, PolygonMesh
from .attributes import carried_attributes, write_attributes
from .bulk import write_new_columns
from .drilling import drill, drills_for, take_vertex_values, unite, with_values_at_corners
from .volume_files import point_at
from .weights import write_groups

_VOLUME_CODE = int.from_bytes(b"VO", "little")
_OPTICAL_DEPTH = 12  # Across the longest side, so that a fog of any size looks like a cloud.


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
    if mesh.vertices or carried_attributes(
        mesh
    ):  # Clearing leaves empty columns behind, and those are slower to grow than new ones.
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
    """Give a mesh one shading throughout."""
    layer = Attribute("FACE", "BOOLEAN", np.array([[is_flat]]))
    return replace(made, attributes=replace(made.attributes, by_name=made.attributes.by_name | {IS_FLAT: layer}))


def fill_volume(volume: bpy.types.Volume, path: Path) -> None:
    """Show the file at `path`."""
    if volume.packed_file:
        bpy.ops.file.unpack_item(method="USE_ORIGINAL", id_name=volume.name, id_type=_VOLUME_CODE)
    point_at(volume, path)


def shade_as_fog(volume: bpy.types.Volume, fog_size: float) -> None:
    """Give a volume without a material one that suits its size."""
    if not volume.materials:
        volume.display.density = _OPTICAL_DEPTH / fog_size
        material = bpy.data.materials.new("Fog")
        if material.node_tree is None:
            material.use_nodes = True
        nodes = material.node_tree.nodes
        nodes.clear()
        shader, output = nodes.new("ShaderNodeVolumePrincipled"), nodes.new("ShaderNodeOutputMaterial")
        shader.inputs["Density"].default_value, shader.inputs["Color"].default_value = (
            volume.display.density,
            (0.9, 0.9, 0.9, 1),
        )
        output.location.x = 300
        material.node_tree.links.new(shader.outputs[0], output.inputs["Volume"])
        volume.materials.append(material)
