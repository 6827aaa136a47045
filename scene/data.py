"""Make the Blender data of a result."""

import ctypes
import uuid
from pathlib import Path

import bpy
import numpy as np

from ..backend.mesh import QuadMesh, TriangleMesh
from .drilling import drilled

_PACKAGE = __package__.rpartition(".")[0]
IS_EXTENSION = _PACKAGE.startswith("bl_ext.")


def user_folder(name: str) -> Path:
    """Name a folder that outlasts this run of Blender."""
    if IS_EXTENSION:
        return Path(bpy.utils.extension_path_user(_PACKAGE, path=name))
    return Path(bpy.utils.user_resource("DATAFILES", path="voxelsmith"), name)


def new_mesh(name: str, made: QuadMesh | TriangleMesh) -> bpy.types.Mesh:
    """Make a mesh at `made.positions`."""
    mesh, faces = bpy.data.meshes.new(name), made.faces
    mesh.vertices.add(len(made.positions))
    mesh.loops.add(faces.size)
    mesh.polygons.add(len(faces))
    _set_face_starts(mesh.polygons, np.arange(0, faces.size, faces.shape[1], dtype=np.int32))
    mesh.attributes["position"].data.foreach_set("vector", made.positions.ravel())
    mesh.attributes[".corner_vert"].data.foreach_set("value", faces.ravel())
    # `shade_flat` would take longer than the whole job.
    mesh.attributes.new("sharp_face", "BOOLEAN", "FACE").data.foreach_set("value", np.ones(len(faces), bool))
    if isinstance(made, TriangleMesh):
        mesh.update(calc_edges=True)
        return drilled(mesh, made.holes, made.hole_radius) if len(made.holes) else mesh
    mesh.edges.add(len(made.edge_vertices))  # Three times faster than letting Blender find them.
    mesh.attributes[".edge_verts"].data.foreach_set("value", made.edge_vertices.ravel())
    mesh.attributes[".corner_edge"].data.foreach_set("value", made.corner_edges)
    return mesh


def _set_face_starts(polygons: bpy.types.MeshPolygons, starts: np.ndarray) -> None:
    """Copy straight into the array that the polygons point to, since `loop_start` is set a face at a time.

    Blender has stored faces that way since 3.6. Their addresses show whether it still does.
    """
    first, last = polygons[0].as_pointer(), polygons[len(starts) - 1].as_pointer()
    if last - first == starts.nbytes - starts.itemsize:
        ctypes.memmove(first, starts.ctypes.data, starts.nbytes)
    else:
        polygons.foreach_set("loop_start", starts)


def new_volume_path(name: str) -> Path:
    """Name a file for a volume, beside the .blend if it has been saved. Undo relies on none being reused."""
    folder = Path(bpy.data.filepath).parent / "voxelsmith" if bpy.data.filepath else user_folder("volumes")
    return folder / f"{bpy.path.clean_name(name)[:40]}-{uuid.uuid4().hex[:12]}.vdb"


def new_volume(name: str, path: Path) -> bpy.types.Volume:
    """Make a volume that shows the file at `path`."""
    volume = bpy.data.volumes.new(name)
    volume.filepath = bpy.path.relpath(str(path)) if bpy.data.filepath else str(path)
    return volume
