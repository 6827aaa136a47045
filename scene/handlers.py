"""React to Blender's events. Modules that need NumPy are imported only once a file has a use for them."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import bpy
from bpy.app.handlers import persistent

from .data import volume_files
from .jobs import estimates, warm_up
from .stack import hiding
from .stack.stack import STATE, has_stack, is_editable, shows_preview


def loaded(name: str) -> ModuleType | None:
    """Return a module of this package if it has been imported, without importing it."""
    return sys.modules.get(f"{__package__}.{name}")


def _live() -> ModuleType | None:
    if bpy.app.background or not (loaded("jobs.live") or any(map(has_stack, bpy.data.objects))):
        return None
    from .jobs import live

    return live


def _on_update(_scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    estimates.forget()
    if kept := loaded("jobs.kept"):
        kept.note_updates(depsgraph)
    if depsgraph.mode == "VIEWPORT" and any(map(depsgraph.id_type_updated, ("SCENE", "COLLECTION"))):
        hiding.follow()
    if live := _live():
        live.note_updates(depsgraph)


def _on_frame(_scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    _doubt_sources()
    if depsgraph.mode == "VIEWPORT" and (live := _live()):
        live.note_updates(depsgraph, is_played=True)


def _on_undo(*_: Any) -> None:
    hiding.follow(is_undo=True)
    _after_history()


def _on_redo(*_: Any) -> None:
    hiding.follow()
    _after_history()


def _doubt_sources() -> None:
    if kept := loaded("jobs.kept"):
        kept.doubt()


def _forget_sources() -> None:
    if kept := loaded("jobs.kept"):
        kept.forget()


def _after_history() -> None:
    _doubt_sources()
    volume_files.recover()
    if live := _live():
        live.forget(recheck=True)


def _on_load(*_: Any) -> None:
    estimates.forget()
    _forget_sources()
    if running := loaded("jobs.running"):
        running.client().forget()
    volume_files.prune()
    hiding.start()
    if older := [each for each in bpy.data.objects if is_editable(each) and "fingerprint" in each.data.get(STATE, {})]:
        from .stack.results import upgrade

        for result in older:  # Now, so that every edit from here on is seen.
            upgrade(result)
    if live := _live():
        live.suspend(False)
        live.forget(recheck=False)


def _before_saving(blend: str, *_: Any) -> None:
    if live := _live():
        live.catch_up(retries=False)
    volume_files.gather_beside(blend)


def _before_render(*_: Any) -> None:
    if _live() or any(has_stack(each) and shows_preview(each) for each in bpy.data.objects):
        from .jobs import live

        live.before_render()


_HANDLERS: dict[str, Callable[..., None]] = {
    "depsgraph_update_post": _on_update,
    "frame_change_post": _on_frame,
    "undo_post": _on_undo,
    "redo_post": _on_redo,
    "load_post": _on_load,
    "save_pre": _before_saving,
    "render_init": _before_render,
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
    if (live := loaded("jobs.live")) and bpy.app.timers.is_registered(live.tick):
        bpy.app.timers.unregister(live.tick)
    hiding.forget()
    warm_up.forget()
    _forget_sources()
    if running := loaded("jobs.running"):
        running.client().close()
