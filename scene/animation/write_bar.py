"""Lift Blender's bar on Python's writes where a render has left it on.

Blender sets the bar while a panel draws. Before 4.5 all threads share it, and each call into Python restores the value
that it found. So a call by the render, to its engine or a keyed field, that begins within a draw ends by setting it
for good. Only the opposite overlap lifts it again.
"""

import threading

import bpy

_is_inside, _may_leave = threading.Event(), threading.Event()
_readers: list[threading.Thread] = []


class VOXELSMITH_OT_lift_write_bar(bpy.types.Operator):
    """Let scripts change data again after a render"""

    bl_idname = "voxelsmith.lift_write_bar"
    bl_label = "Allow Changes"
    bl_options = {"INTERNAL"}

    @classmethod
    def poll(cls, _context: bpy.types.Context) -> bool:
        _may_leave.set()
        while _readers:
            _readers.pop().join()
        return False


def _wait_inside(_manager: bpy.types.WindowManager) -> bool:
    if threading.current_thread() in _readers:
        _is_inside.set()
        _may_leave.wait()
    return False


def lift() -> None:
    """A getter lifts the bar while it runs. A poll that begins meanwhile, and ends later, leaves it so."""
    if VOXELSMITH_OT_lift_write_bar.is_registered:
        _is_inside.clear()
        _may_leave.clear()
        reader = threading.Thread(target=getattr, args=(bpy.context.window_manager, "voxelsmith_write_bar"))
        _readers.append(reader)
        reader.start()
        _is_inside.wait()
        bpy.ops.voxelsmith.lift_write_bar.poll()


def register() -> None:
    if bpy.app.version < (4, 5):
        bpy.utils.register_class(VOXELSMITH_OT_lift_write_bar)
        bpy.types.WindowManager.voxelsmith_write_bar = bpy.props.BoolProperty(get=_wait_inside, options={"HIDDEN"})


def unregister() -> None:
    if VOXELSMITH_OT_lift_write_bar.is_registered:
        del bpy.types.WindowManager.voxelsmith_write_bar
        bpy.utils.unregister_class(VOXELSMITH_OT_lift_write_bar)
