"""Place drains by clicking on the surface, and show each at its size in the viewport."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import bpy
from bpy_extras.view3d_utils import region_2d_to_origin_3d, region_2d_to_vector_3d
from mathutils import Matrix, Quaternion, Vector

from ..backend.errors import VoxelsmithError
from ..backend.recipe.lengths import Length, Triple
from ..backend.recipe.operands import Named, Places, Sized, diameter_of, place_of
from ..backend.recipe.steps import Hollow
from ..scene.data.selection import add_empty
from ..scene.stack import shown, stack
from ..scene.stack.fields import as_typed
from ..scene.stack.stack import scale_of
from .job import require

_DISPLAY = "SINGLE_ARROW"  # Of a drain that was placed on the surface, along whose normal it points.
_SIZE_STEP = 1.15
_SIZE_KEYS = {"RIGHT_BRACKET": 1, "LEFT_BRACKET": -1}
_SIZE_WHEEL = {"WHEELUPMOUSE": 1, "WHEELDOWNMOUSE": -1}
_VIEW_EVENTS = "MIDDLEMOUSE", "WHEEL", "TRACKPAD", "MOUSEROTATE", "NDOF", "NUMPAD", "HOME", "TIMER"
_SEGMENTS = 48
_COLOR = 1.0, 0.55, 0.1, 1.0
_LINE_PIXELS = 2.5


class Ring(NamedTuple):
    """A drain's outline in the world. Without a `turn` it faces the viewer."""

    center: Vector
    turn: Quaternion | None
    diameter: float


def width_of(result: bpy.types.Object, step: Hollow, own: Length) -> float:
    """Return the diameter, in scene units, of a drain of `step` whose `own` may be zero."""
    scale = scale_of(result)
    return step.drain_width(own, lambda length: length.resolve(scale) / scale.voxel_size) * scale.voxel_size


def rings_of(result: bpy.types.Object) -> Iterator[Ring]:
    """Yield the outline of each drain that is given by an object or a point."""
    moved = _displacement(result)
    for step in stack.recipe_of(result).numbered_steps().values():
        if not isinstance(step, Hollow):
            continue
        for item in step.drains.items:
            place, width = place_of(item), width_of(result, step, diameter_of(item))
            if isinstance(place, Triple):
                yield Ring(moved @ Vector(place.resolve(scale_of(result))), None, width)
                continue
            for each in stack.members_of(place.name, result):
                matrix = moved @ each.matrix_world
                turn = matrix.to_quaternion() if each.empty_display_type == _DISPLAY else None
                yield Ring(matrix.translation, turn, width)


def _displacement(result: bpy.types.Object) -> Matrix:
    """Drains lie with the sources, from which the result may have been moved away."""
    return result.matrix_world @ result.voxelsmith.frame.inverted_safe()


def _draw() -> None:
    import gpu
    from gpu_extras.batch import batch_for_shader

    context, result = bpy.context, shown.result_in(bpy.context)
    if not (stack.has_stack(result) and result.visible_get() and context.space_data.overlay.show_overlays):
        return
    try:
        rings = [*rings_of(result), *VOXELSMITH_OT_place_drains.pending]
    except VoxelsmithError:  # The panel says so.
        return
    angles = [math.tau * (side + end) / _SEGMENTS for side in range(_SEGMENTS) for end in (0, 1)]
    ends = [
        center + (turn or context.region_data.view_rotation) @ Vector((math.cos(angle), math.sin(angle), 0)) * size / 2
        for center, turn, size in rings
        for angle in angles
    ]
    if ends:
        shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
        shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
        shader.uniform_float("lineWidth", _LINE_PIXELS * context.preferences.system.ui_scale)
        shader.uniform_float("color", _COLOR)
        gpu.state.blend_set("ALPHA")
        batch_for_shader(shader, "LINES", {"pos": [end[:] for end in ends]}).draw(shader)
        gpu.state.blend_set("NONE")


class VOXELSMITH_OT_place_drains(bpy.types.Operator):
    """Click on the surface to drill drains through the wall of the hollow"""

    bl_idname = "voxelsmith.place_drains"
    bl_label = "Place Drains"
    bl_options = {"UNDO"}

    step: bpy.props.IntProperty(
        description="The index of the hollow, or -1 for the last one", default=-1, options={"HIDDEN", "SKIP_SAVE"}
    )
    location: bpy.props.FloatVectorProperty(name="Location", subtype="TRANSLATION", options={"SKIP_SAVE"})
    normal: bpy.props.FloatVectorProperty(name="Normal", default=(0, 0, -1), options={"SKIP_SAVE"})
    diameter: bpy.props.FloatProperty(
        name="Diameter",
        description="Give the drain a width of its own, or with zero that of the step",
        subtype="DISTANCE",
        min=0,
        options={"SKIP_SAVE"},
    )

    pending: list[Ring] = []  # The drain that a click would add.
    _handle: Any = None

    @classmethod
    def register(cls) -> None:
        if not bpy.app.background:
            cls._handle = bpy.types.SpaceView3D.draw_handler_add(_draw, (), "WINDOW", "POST_VIEW")

    @classmethod
    def unregister(cls) -> None:
        if cls._handle:
            bpy.types.SpaceView3D.draw_handler_remove(cls._handle, "WINDOW")
            cls._handle = None

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        active = context.view_layer.objects.active
        is_usable = stack.is_editable(active) and active.type == "MESH" and active.mode == "OBJECT"
        return require(cls, is_usable, "The active object is not a Voxelsmith mesh in object mode")

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            self._add(context.view_layer.objects.active, Vector(self.location), Vector(self.normal))
        except VoxelsmithError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[str]:
        try:
            self._hollow(context.view_layer.objects.active)
            if not context.area or context.area.type != "VIEW_3D":
                raise VoxelsmithError("Drains are placed in a 3D viewport")
        except VoxelsmithError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        self._result = context.view_layer.objects.active.name
        self._added: list[str] = []
        context.window.cursor_modal_set("CROSSHAIR")
        context.workspace.status_text_set(
            "Click: Add Drain    [ ] or Ctrl Wheel: Size    Backspace: Remove Last    Enter, Esc or Right Click: Done"
        )
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        is_press = event.value == "PRESS"
        result = context.view_layer.objects.active
        is_done = is_press and event.type in ("RET", "NUMPAD_ENTER", "ESC", "RIGHTMOUSE")
        if is_done or not (context.area and self.poll(context) and result.name == self._result):
            self.cancel(context)
            return {"FINISHED"} if self._added else {"CANCELLED"}
        growth = (_SIZE_WHEEL if event.ctrl else _SIZE_KEYS).get(event.type, 0) * is_press
        if not growth and (event.type.startswith(_VIEW_EVENTS) or (event.alt and event.type == "LEFTMOUSE")):
            return {"PASS_THROUGH"}
        step = self._hollow(result)[1]
        if growth:
            wanted = width_of(result, step, Length(self.diameter)) * _SIZE_STEP**growth
            self.diameter = max(float(f"{wanted:.2g}"), 2.01 * scale_of(result).voxel_size)
        hit = _under_mouse(context, event, result)
        width = width_of(result, step, Length(self.diameter))
        self.pending[:] = [Ring(hit[0], hit[1].to_track_quat("Z"), width)] if hit else []
        if is_press and event.type == "LEFTMOUSE" and hit:
            self._added.append(self._add(result, *hit))
        elif is_press and self._added and (event.type == "BACK_SPACE" or (event.type == "Z" and event.ctrl)):
            self._store(result, step.drains.items[:-1])
            bpy.data.objects.remove(bpy.data.objects[self._added.pop()])
        units = context.scene.unit_settings
        text = bpy.utils.units.to_string(units.system, "LENGTH", width * units.scale_length, precision=3)
        context.area.header_text_set(f"Drain diameter: {text}")
        context.area.tag_redraw()
        return {"RUNNING_MODAL"}

    def cancel(self, context: bpy.types.Context) -> None:
        self.pending.clear()
        context.window.cursor_modal_restore()
        context.workspace.status_text_set(None)
        if context.area:
            context.area.header_text_set(None)
            context.area.tag_redraw()

    def _hollow(self, result: bpy.types.Object) -> tuple[int, Hollow]:
        steps = enumerate(stack.recipe_of(result).steps)
        found = [(index, step) for index, step in steps if isinstance(step, Hollow) and self.step in (index, -1)]
        if not found:
            raise VoxelsmithError("A drain needs a Hollow step. Add one first")
        return found[-1]

    def _add(self, result: bpy.types.Object, location: Vector, normal: Vector) -> str:
        """Add a drain at a point of the result, and return the name of its empty."""
        step, own = self._hollow(result)[1], Length(as_typed(self.diameter))
        if not all(map(math.isfinite, (*location[:], *normal[:], own.value))):
            raise VoxelsmithError("Expected the drain's location, normal and diameter as finite numbers")
        empty = add_empty(None, result)
        empty.empty_display_type, empty.empty_display_size = _DISPLAY, width_of(result, step, own)
        if sources := result.voxelsmith.sources:  # So that it stays on the model when that moves.
            empty.parent = sources[0].object
            empty.matrix_parent_inverse = empty.parent.matrix_world.inverted_safe() if empty.parent else Matrix()
        placed = Matrix.LocRotScale(location, normal.to_track_quat("Z"), None)
        empty.matrix_basis = _displacement(result).inverted_safe() @ placed
        name = Named(empty.name)
        self._store(result, (*step.drains.items, Sized(name, own) if own.value else name))
        return empty.name

    def _store(self, result: bpy.types.Object, drains: tuple[Any, ...]) -> None:
        (index, step), recipe = self._hollow(result), stack.recipe_of(result)
        steps = *recipe.steps[:index], replace(step, drains=Places(drains)), *recipe.steps[index + 1 :]
        stack.store(result, replace(recipe, steps=steps))


def _under_mouse(
    context: bpy.types.Context, event: bpy.types.Event, result: bpy.types.Object
) -> tuple[Vector, Vector] | None:
    """Return the point and the normal of the result that the mouse is over. The sidebar lies on top of the view."""
    regions = [
        each
        for each in context.area.regions
        if 0 <= event.mouse_x - each.x < each.width and 0 <= event.mouse_y - each.y < each.height
    ]
    view = next((each for each in regions if each.type == "WINDOW"), None)
    if not view or any(each.type == "UI" for each in regions) or not result.data.polygons:
        return None
    mouse = view, view.data, (event.mouse_x - view.x, event.mouse_y - view.y)
    inverse = result.matrix_world.inverted_safe()
    # An orthographic ray starts at the far clipping distance, where 32 bits would not resolve a small model.
    reach = (view.data.view_location - result.matrix_world.translation).length + 2 * result.dimensions.length
    reach += Vector(result.bound_box[0]).length * max(map(abs, result.scale[:]))
    origin = inverse @ region_2d_to_origin_3d(*mouse, clamp=reach)
    is_hit, point, normal, _ = result.ray_cast(origin, inverse.to_3x3() @ region_2d_to_vector_3d(*mouse))
    return (result.matrix_world @ point, (inverse.to_3x3().transposed() @ normal).normalized()) if is_hit else None
