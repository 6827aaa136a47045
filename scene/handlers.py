"""React to Blender's events. Modules that need NumPy are imported only once a file has a use for them."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import bpy
from bpy.app.handlers import persistent

from . import estimates, volume_files
from .stack import has_stack


def loaded(name: str) -> ModuleType | None:
    return sys.modules.get(f"{__package__}.{name}")


def _live() -> ModuleType | None:
    if bpy.app.background or not (loaded("live") or any(map(has_stack, bpy.data.objects))):
        return None
    from . import live

    return live


def _on_update(_scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    estimates.forget()
    if live := _live():
        live.note_updates(depsgraph)


def _on_undo(*_: Any) -> None:
    volume_files.recover()
    if live := _live():
        live.forget(recheck=True)


def _on_load(*_: Any) -> None:
    estimates.forget()
    volume_files.prune()
    if live := _live():
        live.suspend(False)
        live.forget(recheck=False)


_HANDLERS: dict[str, Callable[..., None]] = {
    "depsgraph_update_post": _on_update,
    "undo_post": _on_undo,
    "redo_post": _on_undo,
    "load_post": _on_load,
    "save_pre": lambda blend, *_: volume_files.gather_beside(blend),
    "save_post": lambda blend, *_: volume_files.settle(blend),
    "save_post_fail": lambda blend, *_: volume_files.settle(blend, has_failed=True),
}


def register() -> None:
    for event, handler in _HANDLERS.items():
        getattr(bpy.app.handlers, event).append(persistent(handler))


def unregister() -> None:
    for event, handler in _HANDLERS.items():
        if handler in (handlers := getattr(bpy.app.handlers, event)):
            handlers.remove(handler)
    if (live := loaded("live")) and bpy.app.timers.is_registered(live.tick):
        bpy.app.timers.unregister(live.tick)
    if running := loaded("running"):
        running.client().close()
