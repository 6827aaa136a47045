"""Which objects count as sources, and which as shapes."""

from collections.abc import Iterable

import bpy
from mathutils import Vector

_SURFACE_TYPES = {"MESH", "CURVE", "SURFACE", "FONT", "META", "CURVES", "POINTCLOUD", "VOLUME"}
_DISPLAYS = {"sphere": "SPHERE", "box": "CUBE", "cylinder": "CUBE", "capsule": "CUBE", "half_space": "SINGLE_ARROW"}


def chosen_shape(empty: bpy.types.Object) -> str | None:
    """Return the shape set in the sidebar. The command line runs without the add-on's properties."""
    is_set = hasattr(bpy.types.Object, "voxelsmith") and empty.is_property_set("voxelsmith")
    return empty.voxelsmith.shape if is_set and empty.voxelsmith.shape != "auto" else None


def shape_of(empty: bpy.types.Object) -> str | None:
    """Return the analytic shape that an Empty stands for: the one chosen for it, or the one it is drawn as."""
    if empty.type != "EMPTY" or empty.is_instancer:
        return None
    return chosen_shape(empty) or {"SPHERE": "sphere", "CUBE": "box"}.get(empty.empty_display_type)


def selected_sources(context: bpy.types.Context) -> list[bpy.types.Object]:
    """List the selected objects that can have faces, the active one first. One being edited counts as selected."""
    active = context.view_layer.objects.active
    chosen = list(context.view_layer.objects.selected)
    if active and (active in chosen or active.mode != "OBJECT"):
        chosen = [active, *(each for each in chosen if each != active)]
    return list(filter(can_be_source, chosen))


def can_be_source(candidate: bpy.types.Object) -> bool:
    return bool(candidate.type in _SURFACE_TYPES or candidate.is_instancer or shape_of(candidate))


def _may_be_cloud(each: bpy.types.Object) -> bool:
    return each.type == "POINTCLOUD" or (
        each.type == "MESH" and (not each.data.polygons or "NODES" in (own.type for own in each.modifiers))
    )


def clouds_among(objects: Iterable[bpy.types.Object]) -> set[bpy.types.Object]:
    """Return the objects that, once evaluated, have points without radii, and neither faces nor a volume."""
    undecided = set(filter(_may_be_cloud, objects))
    with_points = set()
    for each in bpy.context.evaluated_depsgraph_get().object_instances if undecided else ():
        if (owner := (each.parent if each.is_instance else each.object).original) in undecided:
            data = each.object.data
            if (
                each.object.type == "VOLUME"
                or getattr(data, "edges", None)
                or "radius" in getattr(data, "attributes", ())
            ):
                undecided.remove(owner)
            elif getattr(data, "vertices", None) or (each.object.type == "POINTCLOUD" and data.points):
                with_points.add(owner)
        if not undecided:
            break
    return undecided & with_points


def involves_points(context: bpy.types.Context) -> bool:
    """Tell whether the active object, or a source of it, may be a point cloud."""
    active = context.view_layer.objects.active
    sources = active.voxelsmith.sources if active and active.is_property_set("voxelsmith") else ()
    candidates = filter(None, [active, *(stored.object for stored in sources)])
    return any(_may_be_cloud(each) or each.particle_systems for each in candidates)


def select_only(chosen: bpy.types.Object) -> None:
    objects = bpy.context.view_layer.objects
    for each in list(objects.selected):
        each.select_set(False)
    chosen.select_set(True)
    objects.active = chosen


def add_empty(shape: str | None, beside: bpy.types.Object) -> bpy.types.Object:
    """Add a shape, or a marker, at the 3D cursor and to the scale of a result. A half-space goes under it."""
    empty = bpy.data.objects.new((shape or "drain").replace("_", " ").title(), None)
    size = max(beside.dimensions[:])
    beside.users_collection[0].objects.link(empty)
    empty.location = bpy.context.scene.cursor.location
    empty.empty_display_size = size / 5
    empty.show_in_front = True
    if shape:
        empty.voxelsmith.shape = shape
        empty.empty_display_type = _DISPLAYS.get(shape, "SPHERE")
    if shape == "half_space":
        corners = [beside.matrix_world @ Vector(corner) for corner in beside.bound_box]
        empty.location = sum(corners, Vector()) / 8
        empty.location.z = min(corner.z for corner in corners) + 0.04 * size
    return empty
