"""Show the plane of each half space that the stack in view uses, which an empty cannot do by itself."""

from contextlib import suppress
from typing import Any

import bpy
from mathutils import Vector

from ..backend.errors import VoxelsmithError
from ..backend.recipe.shapes import HalfSpace
from ..scene.data.selection import shape_of
from ..scene.stack import shown, stack

_HALF_SIDE = 3  # Display sizes, which for a new half space reaches past the model.
_CELLS = 6
_COLOR = 1.0, 0.55, 0.1, 0.6
_LINE_PIXELS = 1.5
_handles: list[Any] = []


def lines_in(context: bpy.types.Context) -> list[tuple[float, ...]]:
    """Return the ends, in the world, of the lines of a grid on each plane."""
    objects = {context.object} - {None}
    if context.mode == "OBJECT" and (result := shown.result_in(context)):
        with suppress(VoxelsmithError):
            objects |= stack.inputs_of(result)
    marks = [2 * index / _CELLS - 1 for index in range(_CELLS + 1)]
    grid = [end for at in marks for end in ((at, -1, 0), (at, 1, 0), (-1, at, 0), (1, at, 0))]
    planes = (each for each in objects if shape_of(each) == HalfSpace.name and each.visible_get())
    return [
        (each.matrix_world @ (Vector(end) * _HALF_SIDE * each.empty_display_size))[:] for each in planes for end in grid
    ]


def _draw() -> None:
    if not (bpy.context.space_data.overlay.show_overlays and (ends := lines_in(bpy.context))):
        return
    import gpu
    from gpu_extras.batch import batch_for_shader

    shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
    shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
    shader.uniform_float("lineWidth", _LINE_PIXELS * bpy.context.preferences.system.ui_scale)
    shader.uniform_float("color", _COLOR)
    gpu.state.blend_set("ALPHA")
    gpu.state.depth_test_set("LESS_EQUAL")
    batch_for_shader(shader, "LINES", {"pos": ends}).draw(shader)
    gpu.state.depth_test_set("NONE")
    gpu.state.blend_set("NONE")


def register() -> None:
    if not bpy.app.background:
        _handles.append(bpy.types.SpaceView3D.draw_handler_add(_draw, (), "WINDOW", "POST_VIEW"))


def unregister() -> None:
    while _handles:
        bpy.types.SpaceView3D.draw_handler_remove(_handles.pop(), "WINDOW")
