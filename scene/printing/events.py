"""Keep the size, the latest check and the section in step with the scene."""

import sys
from collections.abc import Callable
from typing import Any

import bpy
from bpy.app.handlers import persistent

from . import latest, section, size


def show_overlay() -> None:
    if not bpy.app.background:
        from . import overlay  # Late, since it needs NumPy.

        overlay.start()


def ask_for_section() -> None:
    if not (bpy.app.background or bpy.app.timers.is_registered(_follow_section)):
        bpy.app.timers.register(_follow_section)


def _follow_section() -> None:
    section.follow()
    if section.caps is not None:
        show_overlay()


def _on_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    size.forget()
    is_cut = section.caps is not None or section.plane_of(scene)
    if depsgraph.mode != "VIEWPORT" or not (latest.get() or is_cut):
        return
    changed = {
        each.id.original.session_uid
        for each in depsgraph.updates
        if isinstance(each.id, bpy.types.Object) and (each.is_updated_geometry or each.is_updated_transform)
    }
    latest.note_changes(changed)
    if changed:
        section.forget()
    if is_cut:
        ask_for_section()


def _on_history(*_: Any) -> None:
    size.forget()
    section.forget()
    latest.put(None)
    if section.caps is not None or section.plane_of(bpy.context.scene):
        ask_for_section()


_HANDLERS: dict[str, Callable[..., None]] = {
    **dict.fromkeys(("depsgraph_update_post", "frame_change_post"), _on_update),
    **dict.fromkeys(("undo_post", "redo_post", "load_post"), _on_history),
}


def register() -> None:
    for event, handler in _HANDLERS.items():
        getattr(bpy.app.handlers, event).append(persistent(handler))


def unregister() -> None:
    for event, handler in _HANDLERS.items():
        if handler in (handlers := getattr(bpy.app.handlers, event)):
            handlers.remove(handler)
    if bpy.app.timers.is_registered(_follow_section):
        bpy.app.timers.unregister(_follow_section)
    if overlay := sys.modules.get(f"{__package__}.overlay"):
        overlay.stop()
    if section.caps is not None:
        section.release()
    size.forget()
    latest.put(None)
