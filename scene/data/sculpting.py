"""Read and replace meshes in sculpt mode, whose strokes have an undo history of their own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import bpy

_TOOL = "voxelsmith_replace_mesh"


def replace_mesh(sculpt: bpy.types.Object, fill: Callable[[bpy.types.Object], None], *, is_copied: bool) -> None:
    """Replace the active object's mesh by calling `fill`. If it `is_copied` first, other objects keep the old one."""
    mode = sculpt.mode
    if mode == "SCULPT" and not is_copied and _can_run_tools() and (viewport := _viewport_of(sculpt)):
        with bpy.context.temp_override(**viewport):
            _replace_as_stroke(sculpt, fill)
        return
    leave_mode()
    if is_copied:
        sculpt.data = sculpt.data.copy()
    fill(sculpt)
    if mode == "SCULPT":
        bpy.ops.object.mode_set(mode=mode)


def _replace_as_stroke(sculpt: bpy.types.Object, fill: Callable[[bpy.types.Object], None]) -> None:
    """Replace the mesh through a node tool, the only way for Python to make that one step in the history of strokes."""
    donor = bpy.data.objects.new("Voxelsmith", sculpt.data.copy())
    tree = bpy.data.node_groups.new("Voxelsmith", "GeometryNodeTree")
    try:
        fill(donor)
        tree.is_tool = tree.is_type_mesh = tree.is_mode_sculpt = True
        tree.interface.new_socket("Geometry", in_out="OUTPUT", socket_type="NodeSocketGeometry")
        reader = tree.nodes.new("GeometryNodeObjectInfo")
        reader.inputs["Object"].default_value = donor
        tree.links.new(reader.outputs["Geometry"], tree.nodes.new("NodeGroupOutput").inputs[0])
        _run_tool(tree)
    finally:
        bpy.data.batch_remove([tree, donor, donor.data])


def _can_run_tools() -> bool:
    """Tell whether a node tool can run. It crashes where undo never started, and Blender 5.1 cannot register one."""
    return (not bpy.app.background or bpy.ops.ed.undo.poll()) and bpy.app.version[:2] != (5, 1)


def _viewport_of(shown: bpy.types.Object) -> dict[str, Any] | None:
    """Find a context in which the object shows, since a tool acts on no other."""
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas if window.view_layer == bpy.context.view_layer else ():
            if area.type == "VIEW_3D" and shown.visible_get(viewport=area.spaces.active):
                region = next(each for each in area.regions if each.type == "WINDOW")
                return {"window": window, "area": area, "region": region}
    return None


def _run_tool(tree: bpy.types.NodeTree) -> None:
    if bpy.app.version >= (5, 2):  # Each tool is an operator of its own.
        tree.node_tool_idname = f"geometry.{_TOOL}"
        bpy.types.WindowManager.register_node_group_operators()
        getattr(bpy.ops.geometry, _TOOL)()
    else:
        bpy.ops.geometry.execute_node_group(name=tree.name, session_uid=tree.session_uid)


def leave_mode() -> None:
    """Switch to object mode, before a change that only global undo can take back."""
    active = bpy.context.view_layer.objects.active
    if active and (mode := active.mode) != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
        if mode == "SCULPT" and not bpy.app.background:  # Undoing straight to a stroke would restore nothing.
            bpy.ops.ed.undo_push(message="Object Mode")


@contextmanager
def strokes_stored() -> Iterator[None]:
    """Leave sculpt mode for a moment, which is when multiresolution and dynamic topology store their strokes."""
    active = bpy.context.view_layer.objects.active
    is_pending = active and active.mode == "SCULPT" and (active.use_dynamic_topology_sculpting or has_multires(active))
    if is_pending:
        bpy.ops.object.mode_set(mode="OBJECT")
    try:
        yield
    finally:
        if is_pending:
            bpy.ops.object.mode_set(mode="SCULPT")


def own_voxel_size(sculpt: bpy.types.Object) -> float:
    """Return the voxel size of Blender's own remesh in scene units. Under an uneven scale, a voxel keeps its volume."""
    return sculpt.data.remesh_voxel_size * abs(sculpt.matrix_world.determinant()) ** (1 / 3)


def has_multires(owner: bpy.types.Object) -> bool:
    return any(each.type == "MULTIRES" for each in owner.modifiers)


def multires_users(data: bpy.types.ID) -> list[bpy.types.Object]:
    """List the objects whose sculpted detail a new mesh in `data` would erase."""
    return [each for each in bpy.data.objects if each.data == data and has_multires(each)]


@contextmanager
def at_sculpt_level(objects: Sequence[bpy.types.Object]) -> Iterator[None]:
    """Set Multires modifiers to their sculpt level for the duration of the context."""
    modifiers = (each for owner in objects for each in owner.modifiers if each.type == "MULTIRES")
    levels = [(each, each.levels) for each in modifiers if each.levels != each.sculpt_levels]
    try:
        for modifier, _ in levels:
            modifier.levels = modifier.sculpt_levels
        yield
    finally:
        for modifier, level in levels:
            modifier.levels = level
