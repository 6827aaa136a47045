"""Size a job up before it runs, cheaply enough to draw, and put its report in the scene's units."""

import math
from collections.abc import Sequence
from functools import lru_cache

import bpy
from mathutils import Vector

from ...backend.recipe.lengths import Scale
from ...backend.recipe.recipe import Recipe
from ...backend.runtime.memory_model import Estimate
from ..stack.stack import STATE

_SAMPLED_FACES = 300
_MOST_INSTANCES = 1000
_LINES_PER_AREA = 1.5  # The mean over all the ways that a surface can face.


def forget() -> None:
    _measure.cache_clear()


def in_units(value: float, power: int) -> str:
    """Write a length, or with `power` 3 a volume, as the scene's units do."""
    units = bpy.context.scene.unit_settings
    if units.system == "NONE":
        return f"{value:.3g}"
    return bpy.utils.units.to_string(
        units.system, "LENGTH" if power == 1 else "VOLUME", value * units.scale_length**power, precision=3
    )


def in_words(report: dict) -> list[str]:
    """Return the lines of a report as the interface shows them. A GPU that was never there is no news."""
    size, repairs, timing, *rest = report["lines"]
    if report["device_note"].startswith(("no ", "the GPU is older")):
        timing = timing.removesuffix(f" ({report['device_note']})")
    return [f"{size.split(', volume')[0]}, {in_units(report['volume'], 3)}", repairs, *rest, timing]


def longest_side(objects: Sequence[bpy.types.Object]) -> float:
    """Return that of the meshes among `objects`, or zero."""
    return _measure(frozenset(each.session_uid for each in objects))[0]


def for_objects(objects: Sequence[bpy.types.Object], recipe: Recipe) -> list[str]:
    return _describe(*_measure(frozenset(each.session_uid for each in objects)), recipe)


def for_result(result: bpy.types.Object, recipe: Recipe) -> list[str]:
    """Estimate from what the last job made of the same sources."""
    if not (report := result.voxelsmith.report):
        return []
    area = result.data.get(STATE, {}).get("area")
    lines = _LINES_PER_AREA * area if area else report["faces"] * report["voxel_size"] ** 2
    return _describe(report["longest_side"], lines, 0, recipe)


def _describe(longest_side: float, lines: float, triangles: float, recipe: Recipe) -> list[str]:
    size = recipe.voxel_size.resolve(Scale(bpy.context.scene.unit_settings.scale_length, longest_side))
    if not size > 0 or not lines > 0:
        return []
    faces = lines / size**2
    memory = Estimate(size, faces, recipe.bytes_per_face(recipe.output), triangles=triangles).bytes
    amount = f"{memory / 1e9:,.1f} GB" if memory > 1e9 else f"{memory / 1e6:.0f} MB"
    return [f"{longest_side / size:,.0f} across, ~{float(f'{faces:.2g}'):,.0f} faces, {amount}"]


@lru_cache(1)
def _measure(wanted: frozenset[int]) -> tuple[float, float, float]:
    """Return the longest side, the lattice lines crossed at a voxel size of one, and the triangles."""
    corners: list[Vector] = []
    areas = {}
    area = 0.0
    triangles = 0
    for _, instance in zip(
        range(20 * _MOST_INSTANCES), bpy.context.view_layer.depsgraph.object_instances, strict=False
    ):
        owner = (instance.parent if instance.is_instance else instance.object).original
        if instance.object.type == "MESH" and owner.session_uid in wanted and len(corners) < 8 * _MOST_INSTANCES:
            mesh, matrix = instance.object.data, instance.matrix_world
            if (key := mesh.as_pointer()) not in areas:
                step = len(mesh.polygons) // max(_SAMPLED_FACES // len(wanted), 8) + 1
                areas[key] = step * math.fsum(mesh.polygons[face].area for face in range(0, len(mesh.polygons), step))
            area += areas[key] * abs(matrix.determinant()) ** (2 / 3)
            triangles += len(mesh.loops) - 2 * len(mesh.polygons)
            corners += [matrix @ Vector(corner) for corner in instance.object.bound_box]
    sides = (max(axis) - min(axis) for axis in zip(*corners, strict=True))
    return max(sides, default=0), _LINES_PER_AREA * area, triangles
