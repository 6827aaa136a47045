"""Fill the Blender data of a result."""

import ctypes
import zlib
from pathlib import Path

import bpy
import numpy as np

from ..backend.outputs import Output, TriangleMesh
from .drilling import drill
from .sources import read_values
from .volume_files import point_at

_VOLUME_CODE = int.from_bytes(b"VO", "little")
_OPTICAL_DEPTH = 12  # Across the longest side, so that a fog of any size looks like a cloud.


def fill_mesh(mesh: bpy.types.Mesh, made: Output) -> None:
    """Replace a mesh's geometry by that at `made.positions`."""
    faces, is_flat = made.faces, not mesh.polygons or not mesh.polygons[0].use_smooth
    mesh.clear_geometry()
    mesh.vertices.add(len(made.positions))
    mesh.loops.add(faces.size)
    mesh.polygons.add(len(faces))
    _set_face_starts(mesh.polygons, np.arange(0, faces.size, faces.shape[1], dtype=np.int32))
    mesh.attributes["position"].data.foreach_set("vector", made.positions.ravel())
    mesh.attributes[".corner_vert"].data.foreach_set("value", faces.ravel())
    if is_flat:  # `shade_flat` would take longer than the whole job.
        mesh.attributes.new("sharp_face", "BOOLEAN", "FACE").data.foreach_set("value", np.ones(len(faces), bool))
    if isinstance(made, TriangleMesh):
        mesh.update(calc_edges=True)
        if len(made.holes):
            drill(mesh, made.holes, made.hole_radius)
        return
    mesh.edges.add(len(made.edge_vertices))  # Three times faster than letting Blender find them.
    mesh.attributes[".edge_verts"].data.foreach_set("value", made.edge_vertices.ravel())
    mesh.attributes[".corner_edge"].data.foreach_set("value", made.corner_edges)
    mesh.update_tag()


def _set_face_starts(polygons: bpy.types.MeshPolygons, starts: np.ndarray) -> None:
    """Copy straight into the array that the polygons point to, since `loop_start` is set a face at a time.

    Blender has stored faces that way since 3.6. Their addresses show whether it still does.
    """
    first, last = polygons[0].as_pointer(), polygons[len(starts) - 1].as_pointer()
    if last - first == starts.nbytes - starts.itemsize:
        ctypes.memmove(first, starts.ctypes.data, starts.nbytes)
    else:
        polygons.foreach_set("loop_start", starts)


def fingerprint(result: bpy.types.Object) -> str:
    """Give text that changes when someone models, sculpts, unwraps or paints a mesh."""
    if not isinstance(data := result.data, bpy.types.Mesh) or not data.vertices:
        return ""
    if data.is_editmode or any(each.type == "MULTIRES" for each in result.modifiers):
        return "unknown"
    layers = sorted(
        each.name for each in data.attributes if each.name[0] != "." and each.name not in ("sharp_face", "sharp_edge")
    )
    positions = read_values(data.attributes["position"].data, "vector", np.float32, 3)
    return (
        f"{zlib.adler32(positions.data)} {len(data.loops)} {layers} {bool(data.shape_keys)} {len(result.vertex_groups)}"
    )


def fill_volume(volume: bpy.types.Volume, path: Path) -> None:
    """Show the file at `path`."""
    if volume.packed_file:
        bpy.ops.file.unpack_item(method="USE_ORIGINAL", id_name=volume.name, id_type=_VOLUME_CODE)
    point_at(volume, path)


def dress_as_fog(volume: bpy.types.Volume, fog_size: float) -> None:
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
