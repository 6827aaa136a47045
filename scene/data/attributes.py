"""Read and write the attributes and materials of a Blender mesh."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import bpy
import numpy as np

from ...backend.geometry.attributes import (
    CUSTOM_NORMAL,
    FACE_SET,
    IS_FLAT,
    MATERIAL,
    SCULPT_MASK,
    UNTRANSFERRED,
    Attribute,
    Attributes,
)
from ...backend.geometry.meshes import Output, PolygonMesh
from .bulk import read_byte_colors, read_values, view_values, write_new_columns
from .shading import mark_flat_borders

# The property that holds each kind of attribute, its type, and its channels.
_KINDS: dict[str, tuple[str, type, int]] = {
    "FLOAT": ("value", np.float32, 1),
    "FLOAT2": ("vector", np.float32, 2),
    "FLOAT_VECTOR": ("vector", np.float32, 3),
    "FLOAT4": ("vector", np.float32, 4),
    "FLOAT_COLOR": ("color", np.float32, 4),
    "BYTE_COLOR": ("color", np.float32, 4),
    "QUATERNION": ("value", np.float32, 4),
    "FLOAT4X4": ("value", np.float32, 16),
    "BOOLEAN": ("value", bool, 1),
    "INT": ("value", np.int32, 1),
    "INT8": ("value", np.int32, 1),
    "INT16_2D": ("value", np.int32, 2),
    "INT32_2D": ("value", np.int32, 2),
}
HIDDEN_FACES = ".hide_poly"
_SCULPTED = FACE_SET, SCULPT_MASK
_LEFT_BEHIND = UNTRANSFERRED | {"position"}
_SHARP_EDGE = "sharp_edge"
CREASE_ANGLE = np.radians(35)


def is_readable(attribute: bpy.types.Attribute) -> bool:
    return attribute.data_type in _KINDS


def carried_attributes(mesh: bpy.types.Mesh) -> list[bpy.types.Attribute]:
    known = (each for each in mesh.attributes if is_readable(each) and each.name not in _LEFT_BEHIND)
    return [each for each in known if each.name in _SCULPTED or not each.name.startswith(".")]


def read_attribute(attribute: bpy.types.Attribute) -> np.ndarray:
    if attribute.data_type == "BYTE_COLOR":
        return read_byte_colors(attribute.data)
    name, dtype, width = _KINDS[attribute.data_type]
    return read_values(attribute.data, name, dtype, width).reshape(-1, width)


def view_attribute(attribute: bpy.types.Attribute) -> np.ndarray:
    """Return an attribute's values as a flat array, which is valid until the mesh changes."""
    if attribute.data_type == "BYTE_COLOR":
        return read_attribute(attribute).ravel()
    return view_values(attribute.data, *_KINDS[attribute.data_type])


def materials_of(owner: bpy.types.Object) -> tuple[str, ...]:
    return tuple(slot.material.original.name_full if slot.material else "" for slot in owner.material_slots)


def read_attributes(
    mesh: bpy.types.Mesh,
    materials: tuple[str, ...],
    loops: np.ndarray | None,
    width: int,
    with_hidden: bool = False,
    for_keeping: bool = False,
) -> Attributes:
    """Return a mesh's attributes for faces of `width` corners: the rows of `loops`, or with None its own polygons."""
    by_name = {}
    polygons = None
    maps = (each.name for each in getattr(mesh, "uv_layers", ()) if each.active_render)
    defaults = mesh.color_attributes.default_color_name if hasattr(mesh, "uv_layers") else "", *maps
    hidden = [mesh.attributes[HIDDEN_FACES]] if with_hidden and HIDDEN_FACES in mesh.attributes else []
    own = [each for each in mesh.attributes if each.name in UNTRANSFERRED - {CUSTOM_NORMAL}] if for_keeping else []
    for attribute in carried_attributes(mesh) + hidden + own:
        name = attribute.name
        domain = attribute.domain
        values = read_attribute(attribute)
        if len(values) == 0:
            continue
        if domain == "EDGE":
            values = values.take(read_values(mesh.attributes[".corner_edge"].data, "value", np.int32), axis=0)
        if domain in ("EDGE", "CORNER"):
            values = values.reshape(-1, width, values.shape[1]) if loops is None else values.take(loops, axis=0)
        elif domain == "FACE" and (values == values[0]).all():
            values = values[:1].copy()
        elif domain == "FACE" and loops is not None and len(loops) != len(values):
            polygons = read_values(mesh.loop_triangle_polygons, "value", np.int32) if polygons is None else polygons
            values = values.take(polygons, axis=0)
        by_name[name] = Attribute(domain, attribute.data_type, values, name in defaults)
    if for_keeping and mesh.has_custom_normals:
        normals = read_values(mesh.corner_normals, "vector", np.float32, 3)
        normals = normals.reshape(-1, width, 3) if loops is None else normals.take(loops, axis=0)
        by_name[CUSTOM_NORMAL] = Attribute("CORNER", "FLOAT_VECTOR", normals)
    slots = by_name.pop(MATERIAL, None)
    if materials:
        numbers = slots.values.clip(0, len(materials) - 1) if slots else np.zeros((1, 1), np.int32)
        by_name[MATERIAL] = Attribute("FACE", "INT", numbers)
    return Attributes(by_name, materials)


def write_attributes(mesh: bpy.types.Mesh, made: Output) -> None:
    """Write attributes to a newly filled mesh. Material slots and vertex groups need its object, and are left out."""
    by_name = _for_polygons(made)
    if made.has_creases and mesh.polygons and not (IS_FLAT in by_name and by_name[IS_FLAT].values.all()):
        mesh.set_sharp_from_angle(angle=CREASE_ANGLE)
        if isinstance(made, PolygonMesh) and not (made.ngons or made.own_triangles) and made.faces.shape[1] == 3:
            mark_flat_borders(mesh, made.positions, made.faces)
        _spare_own_edges(mesh, made, by_name)
    normals = by_name.pop(CUSTOM_NORMAL, None)
    for name, attribute in by_name.items():
        if (
            attribute.kind == "GROUP"
            or not (mesh.polygons or attribute.domain == "POINT")
            or (name in (MATERIAL, IS_FLAT, HIDDEN_FACES) and not attribute.values.any())
        ):
            continue
        values = np.repeat(attribute.values, len(mesh.polygons), axis=0) if attribute.is_uniform else attribute.values
        if attribute.domain == "EDGE":
            values = np.empty((len(mesh.edges), values.shape[1]), values.dtype)
            values[read_values(mesh.attributes[".corner_edge"].data, "value", np.int32)] = attribute.values
        # Blender keeps some names, such as "id", to one domain.
        if column := mesh.attributes.get(name) or mesh.attributes.new(name, attribute.kind, attribute.domain):
            key, dtype, _ = _KINDS[attribute.kind]
            write_new_columns((column.data, key, np.asarray(values, dtype)))
    for name, attribute in by_name.items():
        if attribute.is_default and attribute.is_uv_map:
            mesh.uv_layers.active = mesh.uv_layers[name]
            mesh.uv_layers[name].active_render = True
        elif attribute.is_default:
            mesh.color_attributes.active_color_name = mesh.color_attributes.default_color_name = name
    if normals:  # Last, since Blender stores them relative to the shading that the rest gives.
        mesh.normals_split_custom_set(normals.values)


def _for_polygons(made: Output) -> dict[str, Attribute]:
    """Return the attributes for the faces that Blender gets."""
    by_name = dict(made.attributes.by_name)
    if isinstance(made, PolygonMesh) and (ngons := made.ngons):
        triangles = ngons.corners.take(ngons.starts) // 3
        for name, each in by_name.items():
            if each.domain != "POINT" and not each.is_uniform:
                rows = ngons.corners if each.is_at_corners else triangles
                by_name[name] = replace(each, values=each.values.take(rows, axis=0))
    return by_name


def _spare_own_edges(mesh: bpy.types.Mesh, made: Output, by_name: dict[str, Attribute]) -> None:
    """Of the edges that were made sharp for their angle, give those of kept faces the marks of their source."""
    if not (isinstance(made, PolygonMesh) and made.ngons and _SHARP_EDGE in mesh.attributes):
        return
    edges = read_values(mesh.attributes[".corner_edge"].data, "value", np.int32)
    is_sharp = read_attribute(mesh.attributes[_SHARP_EDGE]).copy()
    is_own = made.ngons.corners < 3 * made.own_triangles
    is_sharp[edges[is_own]] = by_name[_SHARP_EDGE].values[is_own] if _SHARP_EDGE in by_name else False
    by_name[_SHARP_EDGE] = Attribute("EDGE", "BOOLEAN", is_sharp[edges])


def hide_with_faces(mesh: bpy.types.Mesh) -> None:
    """Hide the vertices and edges that belong only to hidden faces, as Blender expects."""
    if HIDDEN_FACES not in mesh.attributes:
        return
    sizes = np.diff(read_values(mesh.polygons, "loop_start", np.int32), append=len(mesh.loops))
    is_shown = ~read_values(mesh.attributes[HIDDEN_FACES].data, "value", bool).repeat(sizes)
    for name, domain, count in ("vert", "POINT", len(mesh.vertices)), ("edge", "EDGE", len(mesh.edges)):
        is_hidden = np.ones(count, bool)
        is_hidden[read_values(mesh.attributes[f".corner_{name}"].data, "value", np.int32)[is_shown]] = False
        column = mesh.attributes.get(f".hide_{name}") or mesh.attributes.new(f".hide_{name}", "BOOLEAN", domain)
        column.data.foreach_set("value", is_hidden)


def write_materials(mesh: bpy.types.Mesh, names: tuple[str, ...], before: Sequence[str] = ()) -> None:
    """Assign `names` to the slots where they differ from `before`. The user's choices in other slots stay."""
    known = {each.name_full: each for each in bpy.data.materials}
    is_unchanged = len(mesh.materials) == len(before)
    while is_unchanged and len(mesh.materials) > len(names):
        mesh.materials.pop()
    for slot, name in enumerate(names):
        if slot >= len(mesh.materials):
            mesh.materials.append(known.get(name))
        elif name != (before[slot] if slot < len(before) else ""):
            mesh.materials[slot] = known.get(name)


@contextmanager
def same_tools(owner: bpy.types.Object) -> Iterator[None]:
    """Restore the active UV map, color attribute and vertex group, and the groups' locks, after a mesh is replaced."""
    mesh, groups = owner.data, owner.vertex_groups
    locks = {each.name: each.lock_weight for each in groups}
    group = groups.active_index
    uv_map = getattr(mesh.uv_layers.active, "name", "")
    colour = mesh.color_attributes.active_color_name
    yield
    for each in groups:
        each.lock_weight = locks.get(each.name, False)
    if groups:
        groups.active_index = min(max(group or 0, 0), len(groups) - 1)
    if uv_map in mesh.uv_layers:
        mesh.uv_layers.active = mesh.uv_layers[uv_map]
    if colour in mesh.color_attributes:
        mesh.color_attributes.active_color_name = colour
