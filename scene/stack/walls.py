"""Notice when a wall that is given in percent or in voxels has come to another thickness than the one that was set."""

import math

import bpy

from ...backend.recipe.lengths import Length
from ...backend.recipe.steps import Hollow, Thicken
from . import stack

_UNNOTICEABLE = 0.02  # Of the thickness.


def note(result: bpy.types.Object) -> None:
    """Record what each wall comes to, where its setting is new. That takes a stored report."""
    for index, row in enumerate(result.voxelsmith.steps):
        if (wall := _wall(result, index)) and row.wall_setting != str(wall.to_json()):
            accept(result, index)


def accept(result: bpy.types.Object, index: int) -> None:
    if wall := _wall(result, index):
        row = result.voxelsmith.steps[index]
        row.wall_setting, row.wall = str(wall.to_json()), wall.resolve(stack.scale_of(result))


def change_of(result: bpy.types.Object, index: int) -> tuple[float, float] | None:
    """Return what a step's wall came to when it was set and what it does now, in scene units, if those differ."""
    row, wall = result.voxelsmith.steps[index], _wall(result, index)
    if not wall or wall.unit not in ("%", "vx") or row.wall_setting != str(wall.to_json()):
        return None
    now = wall.resolve(stack.scale_of(result))
    return None if math.isclose(row.wall, now, rel_tol=_UNNOTICEABLE) else (row.wall, now)


def _wall(result: bpy.types.Object, index: int) -> Length | None:
    steps = stack.stored_recipe(result).steps[index : index + 1]
    return next((step.thickness for step in steps if isinstance(step, Hollow | Thicken)), None)
