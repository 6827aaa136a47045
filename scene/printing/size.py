"""The size at which the selection prints. It is set through the scene's unit scale, so that no geometry changes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import bpy
from mathutils import Matrix, Vector

from ..data.selection import selected_sources
from ..data.visibility import is_plain
from ..stack.fields import as_typed
from ..stack.stack import is_editable

Box = tuple[tuple[float, ...], tuple[float, ...]]  # The lowest and the highest corner, in world space.
_NOTHING: Box = (0, 0, 0), (0, 0, 0)
_MOST_INSTANCES = 2000  # More would slow each redraw of the panel.
_MOST_BOXES = 64
_SKEW = 1e-6  # A smaller share of a row of a matrix comes of rounding a right angle.


def printed_objects(context: bpy.types.Context) -> list[bpy.types.Object]:
    """List the selection, without the empties that stand for cutters and drains."""
    return [each for each in selected_sources(context) if each.type != "EMPTY" or each.is_instancer]


def mm_per_unit(scene: bpy.types.Scene) -> float:
    return 1000 * as_typed(scene.unit_settings.scale_length)


def set_mm_per_unit(scene: bpy.types.Scene, millimeters: float) -> None:
    """Make every length in Blender's fields read as it will print."""
    units = scene.unit_settings
    units.scale_length = millimeters / 1000
    if units.system != "IMPERIAL":
        units.system = "METRIC"
    units.length_unit = "INCHES" if units.system == "IMPERIAL" else "MILLIMETERS"
    for result in filter(is_editable, scene.objects):  # A recipe may have lengths such as 2mm.
        result.update_tag(refresh={"OBJECT"})


def size_mm(context: bpy.types.Context) -> list[float]:
    low, high = box_of(printed_objects(context))
    return [(b - a) * mm_per_unit(context.scene) for a, b in zip(low, high, strict=True)]


def box_of(objects: Sequence[bpy.types.Object]) -> Box:
    """Return the box around what objects show. It is all zeros if they show nothing, or too many instances."""
    bpy.context.evaluated_depsgraph_get()  # This reports any changes that are pending.
    return _measure(frozenset(each.session_uid for each in objects))


def forget() -> None:
    _measure.cache_clear()


@lru_cache(_MOST_BOXES)
def _measure(wanted: frozenset[int]) -> Box:
    depsgraph = bpy.context.evaluated_depsgraph_get()
    objects = [each for each in bpy.context.scene.objects if each.session_uid in wanted]
    others = {each for each in objects if not is_plain(each)}
    shown = (each.evaluated_get(depsgraph) for each in objects if each not in others and each.type == "MESH")
    points = [point for each in shown for point in _corners(each, each.matrix_world)]
    for count, instance in enumerate(depsgraph.object_instances if others else ()):
        if count > len(bpy.context.scene.objects) + _MOST_INSTANCES:
            return _NOTHING
        owner = (instance.parent if instance.is_instance else instance.object).original
        if owner in others and instance.show_self and instance.object.type in ("MESH", "VOLUME"):
            points += _corners(instance.object, instance.matrix_world)
    columns = list(zip(*points, strict=True))
    return (tuple(map(min, columns)), tuple(map(max, columns))) if points else _NOTHING


def _corners(shown: bpy.types.Object, matrix: Matrix) -> list[Any]:
    """Return points that span an evaluated object's box. Only one that is turned needs its vertices read."""
    is_mesh = shown.type == "MESH" and shown.original.mode == "OBJECT"
    if is_mesh and not shown.data.polygons:
        return []
    rows = (sorted(map(abs, row[:])) for row in matrix.to_3x3().row)
    if not is_mesh or all(row[1] <= _SKEW * row[2] for row in rows):
        return [matrix @ Vector(corner) for corner in shown.bound_box]
    import numpy as np

    from ..data.bulk import read_values

    positions = read_values(shown.data.attributes["position"].data, "vector", np.float32, 3)
    columns = np.array(matrix, np.float32)[:3, :3] @ positions.T
    return [(pick(columns, axis=1) + np.array(matrix)[:3, 3]).tolist() for pick in (np.fmin.reduce, np.fmax.reduce)]
