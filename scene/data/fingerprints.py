"""Tell whether a result has been edited by hand, from a checksum of all that an update would replace."""

import math
import zlib
from collections.abc import Iterator

import bpy
import numpy as np

from ...backend.geometry.attributes import IS_FLAT, MATERIAL, Attributes
from .attributes import CREASE_ANGLE, carried_attributes, is_readable, read_attribute, view_attribute
from .bulk import read_values, view_values
from .sculpting import multires_users
from .volume_files import path_of
from .weights import LEVELS, read_groups, written_groups

UNKNOWN = "unknown"
# Selecting and hiding are no edits, and the topology is read apart.
_IGNORED = ".select_", ".hide_", ".uv_select_", ".vs.", ".es.", ".corner_", ".edge_verts"
_MARKS = {"uv_seam", ".uv_seam", "freestyle_edge", "freestyle_face"} | {
    f"{name}_{domain}" for name in ("crease", "bevel_weight") for domain in ("vert", "edge")
}
# Blender adds and drops these by itself while they hold only zeros.
_OPTIONAL = {"sharp_edge", MATERIAL, *_MARKS}


def fingerprint(result: bpy.types.Object, written: Attributes | None = None) -> str:
    """Return a checksum that changes with any edit to a result's data, or `UNKNOWN` where the edits cannot be read.

    With the attributes that were just `written` to it, its vertex groups need not be read, which is slow.
    """
    if not isinstance(mesh := result.data, bpy.types.Mesh):
        return path_of(mesh).name
    if not mesh.vertices:
        return ""
    if _is_out_of_reach(result):
        return UNKNOWN
    found = 0
    for name, values in _columns(result, written):
        found = zlib.crc32(values.data, zlib.crc32(name.encode(), found))
    defaults = mesh.color_attributes.default_color_name, [each.name for each in mesh.uv_layers if each.active_render]
    others = len(mesh.edges), bool(mesh.shape_keys), mesh.has_custom_normals, len(mesh.skin_vertices), defaults
    return f"{zlib.crc32(repr(others).encode(), found):08x}"


def has_freestyle_marks(result: bpy.types.Object) -> bool:
    """Tell whether a mesh has the Freestyle marks of Blender 4, which are too slow to read for every fingerprint."""
    if bpy.app.version >= (5, 0) or not isinstance(mesh := result.data, bpy.types.Mesh):
        return False
    return any(read_values(each, "use_freestyle_mark", bool).any() for each in (mesh.edges, mesh.polygons))


def _is_out_of_reach(result: bpy.types.Object) -> bool:
    is_dynamic = result.mode == "SCULPT" and result.use_dynamic_topology_sculpting
    return result.data.is_editmode or is_dynamic or bool(multires_users(result.data))


def _columns(result: bpy.types.Object, written: Attributes | None) -> Iterator[tuple[str, np.ndarray]]:
    mesh = result.data
    yield "position", view_values(mesh.attributes["position"].data, "vector", np.float32, 3)
    if mesh.loops:
        yield "corners", view_values(mesh.attributes[".corner_vert"].data, "value", np.int32)
    for attribute in sorted(mesh.attributes, key=lambda each: each.name):
        if (name := attribute.name) == "position" or name.startswith(_IGNORED):
            continue
        values = view_attribute(attribute) if is_readable(attribute) else np.ones(1)  # No job writes the others.
        if name == IS_FLAT and values.all() == values.any():  # An update keeps one shading throughout.
            continue
        if not (name in _OPTIONAL or name.startswith(".")) or values.any():
            yield name, values
    if result.vertex_groups:
        groups = (written and written_groups(result, written)) or read_groups([mesh])[0]
        yield from ((name, each.dense(len(mesh.vertices)).values) for name, each in groups.items())


def is_edited_since_0_1(result: bpy.types.Object, known: str, shading: str, keeps_exterior: bool) -> bool:
    """Judge a result by the narrower checksum that release 0.1 stored, and by what that release never wrote."""
    if not isinstance(mesh := result.data, bpy.types.Mesh) or not mesh.vertices:
        return known != ""
    if _is_out_of_reach(result) or _checksum_of_0_1(result) != known:
        return True
    marks = {each.name: read_attribute(each) for each in mesh.attributes if each.name in {*_MARKS, "sharp_edge"}}
    sharp = marks.pop("sharp_edge", np.zeros(1))
    if mesh.has_custom_normals or mesh.skin_vertices or any(each.any() for each in marks.values()):
        return True
    groups = read_groups([mesh])[0] if result.vertex_groups else {}
    inherited = {group.name for each in bpy.data.objects if each.data != mesh for group in each.vertex_groups}
    if not inherited.issuperset(groups) or any((each.values * LEVELS % 1).any() for each in groups.values()):
        return True
    if keeps_exterior or not mesh.polygons:  # The source's own faces follow none of the rules below.
        return False
    flats = read_attribute(mesh.attributes[IS_FLAT]) if IS_FLAT in mesh.attributes else np.zeros(1)
    return bool(
        (flats.any() != flats.all()) != (shading == "True False")
        or (sharp.any() and not np.array_equal(sharp, _sharp_by_angle(mesh)))
        or not _faces_outward(mesh)
    )


def _checksum_of_0_1(result: bpy.types.Object) -> str:
    mesh, groups = result.data, result.vertex_groups
    found = zlib.adler32(view_values(mesh.attributes["position"].data, "vector", np.float32, 3).data)
    for attribute in sorted(carried_attributes(mesh), key=lambda each: each.name):
        if attribute.name != IS_FLAT:
            found = zlib.adler32(read_attribute(attribute).data, zlib.adler32(attribute.name.encode(), found))
    picked = range(0, len(mesh.vertices), len(mesh.vertices) // 1000 + 1) if groups else ()
    weights = math.fsum(each.weight * (each.group + 1) for vertex in picked for each in mesh.vertices[vertex].groups)
    return f"{found} {len(mesh.loops)} {bool(mesh.shape_keys)} {len(groups)} {weights}"


def _sharp_by_angle(mesh: bpy.types.Mesh) -> np.ndarray | None:
    copy = mesh.copy()
    try:
        copy.set_sharp_from_angle(angle=CREASE_ANGLE)
        return read_attribute(copy.attributes["sharp_edge"]) if "sharp_edge" in copy.attributes else None
    finally:
        bpy.data.meshes.remove(copy)


def _faces_outward(mesh: bpy.types.Mesh) -> bool:
    """Tell whether faces pass each edge as often one way as the other, and enclose a positive volume."""
    corners, edges = (
        read_values(mesh.attributes[name].data, "value", np.int32) for name in (".corner_vert", ".corner_edge")
    )
    starts = read_values(mesh.attributes[".edge_verts"].data, "value", np.int32, 2)[:, 0]
    positions = read_values(mesh.attributes["position"].data, "vector", np.float32, 3).astype(float)
    a, b, c = (positions - positions[0])[read_values(mesh.loop_triangles, "vertices", np.int32, 3).T]
    return not np.bincount(edges, np.where(starts[edges] == corners, 1, -1)).any() and np.vdot(a, np.cross(b, c)) > 0
