"""React to Blender's events. Modules that need NumPy are imported only once a file has a use for them."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import bpy
from bpy.app.handlers import persistent

from .animation import main_thread, playhead
from .data import timeline, volume_files
from .jobs import estimates, warm_up
from .stack import hiding, pending
from .stack.stack import STATE, has_stack, is_editable

_PACKAGE = __name__.rsplit(".", 2)[0]


def loaded(name: str) -> ModuleType | None:
    """Return a module of this package if it has been imported, without importing it."""
    return sys.modules.get(f"{__package__}.{name}")


def _live() -> ModuleType | None:
    if not (loaded("jobs.live") or any(map(has_stack, bpy.data.objects))):
        return None
    from .jobs import live

    return live


def _on_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    estimates.forget()
    if kept := loaded("jobs.kept"):
        kept.note_updates(depsgraph)
    if depsgraph.mode == "VIEWPORT" and any(map(depsgraph.id_type_updated, ("SCENE", "COLLECTION"))):
        hiding.follow()
    if depsgraph.mode != "VIEWPORT" or timeline.is_visiting():
        return
    if live := _live():
        live.note_updates(depsgraph)
    if main_thread.is_current() and not bpy.app.is_job_running("RENDER"):
        pending.store_all()
        caller = sys._getframe().f_back
        if caller and not caller.f_globals.get("__name__", "").startswith(f"{_PACKAGE}."):  # Not within a reading.
            playhead.on_scripted_update(scene, depsgraph)


def _on_frame(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if playhead.is_viewports(depsgraph) and (kept := loaded("jobs.kept")):
        kept.note_updates(depsgraph)
    playhead.on_frame(scene, depsgraph, is_scripted=sys._getframe().f_back is not None)  # The interface has no frame.


def _on_undo(*_: Any) -> None:
    hiding.follow(is_undo=True)
    _after_history()


def _on_redo(*_: Any) -> None:
    hiding.follow()
    _after_history()


def _forget_sources() -> None:
    if kept := loaded("jobs.kept"):
        kept.forget()


def _after_history() -> None:
    if kept := loaded("jobs.kept"):
        kept.doubt()
    pending.forget()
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
    playhead.start()
    pending.forget()
    if older := [each for each in bpy.data.objects if is_editable(each) and "fingerprint" in each.data.get(STATE, {})]:
        from .stack.results import upgrade

        for result in older:  # Now, so that every edit from here on is seen.
            upgrade(result)
    if live := _live():
        live.suspend(False)
        live.forget(recheck=False)


def _before_saving(blend: str, *_: Any) -> None:
    if not (bpy.app.background or bpy.app.is_job_running("RENDER")) and (live := _live()):
        live.catch_up(retries=False)
    volume_files.gather_beside(blend)


_HANDLERS: dict[str, Callable[..., None]] = {
    "depsgraph_update_post": _on_update,
    "frame_change_post": _on_frame,
    "undo_post": _on_undo,
    "redo_post": _on_redo,
    "load_post": _on_load,
    "save_pre": _before_saving,
    "render_init": lambda scene, *_: playhead.warn_of_linked(scene),
    "render_pre": lambda scene, *_: playhead.before_rendering(scene),
    **dict.fromkeys(("render_post", "render_cancel", "render_complete"), lambda *_: playhead.after_rendering()),
    "save_post": lambda blend, *_: volume_files.settle(blend),
    "save_post_fail": lambda blend, *_: volume_files.settle(blend, has_failed=True),
}


def register() -> None:
    for event, handler in _HANDLERS.items():
        getattr(bpy.app.handlers, event).append(persistent(handler))
    main_thread.listen()


def unregister() -> None:
    for event, handler in _HANDLERS.items():
        if handler in (handlers := getattr(bpy.app.handlers, event)):
            handlers.remove(handler)
    if (live := loaded("jobs.live")) and bpy.app.timers.is_registered(live.tick):
        bpy.app.timers.unregister(live.tick)
    main_thread.stop()
    pending.forget()
    hiding.forget()
    warm_up.forget()
    _forget_sources()
    if running := loaded("jobs.running"):
        running.client().close()
