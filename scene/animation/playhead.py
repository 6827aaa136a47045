"""Decide what a change of frame asks of stacks and bakes. NumPy is imported only once a file has either.

| Who changes the frame                    | Depsgraph      | Stacks                                  |
| Playback, scrubbing                      | The viewport's | A preview, and the full result on pause |
| A script, a viewport render              | The viewport's | In full, before the change returns      |
| A render, an export to Alembic or USD    | Its own        | In full, through the viewport's         |
| Motion blur, within a frame of a render  | The render's   | As they are                             |

Sources are hidden from renders, so only the viewport's depsgraph can be read. Changing a result tags it in all others.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import bpy

from ..data import timeline
from ..stack import pending, stack
from ..stack.motion import may_move
from . import main_thread

_frames: dict[int, float] = {}  # Where each scene's viewport was last taken, by `session_uid`.
_rendered: set[int] = set()  # The scenes that are ready for the frame that is being rendered.
_is_following = False


def start() -> None:
    """Take in a file that was just opened."""
    _rendered.clear()
    _frames.clear()
    _frames.update((scene.session_uid, scene.frame_float) for scene in bpy.data.scenes)


def is_viewports(depsgraph: bpy.types.Depsgraph) -> bool:
    return depsgraph.mode == "VIEWPORT" and depsgraph == depsgraph.view_layer.depsgraph


def on_frame(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph, *, is_scripted: bool) -> None:
    if not is_viewports(depsgraph) or not (main_thread.is_current() or _is_viewport_rendering()):
        if scene.session_uid not in _rendered and _has_work():
            _rendered.update([scene.session_uid] if _rendered else [])  # One that the compositor brings in.
            main_thread.call(partial(_bring, scene, is_forced=False))
    elif depsgraph.view_layer != _view_layer_of(scene):
        return
    elif timeline.is_visiting():
        _show_bakes(scene)  # One may be a source.
    else:
        _frames[scene.session_uid] = scene.frame_float
        if has_stacks := _has_stacks():
            from ..jobs import live

            live.note_updates(depsgraph, is_played=True)
        if (is_rendering := _is_viewport_rendering()) or not bpy.app.is_job_running("RENDER"):  # It reads the meshes.
            waits = is_scripted or bpy.app.background or is_rendering
            with _within(scene):
                _follow(scene, has_stacks, waits=waits, is_evaluated=True)


def on_scripted_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    """Follow a script that has assigned `frame_current` and then evaluates, for which Blender reports no new frame."""
    if _frames.setdefault(scene.session_uid, scene.frame_float) != scene.frame_float and is_viewports(depsgraph):
        on_frame(scene, depsgraph, is_scripted=True)


def before_rendering(scene: bpy.types.Scene) -> None:
    """Finish the frame that a render is about to evaluate."""
    _rendered.clear()
    _rendered.add(scene.session_uid)
    if _has_work():
        # Without a window, nothing says that the frame is still the one for which the results were made.
        main_thread.call(partial(_bring, scene, is_forced=bpy.app.background))


def warn_of_linked(scene: bpy.types.Scene) -> None:
    """Name the moving stacks that a render shows frozen, since their data belongs to a library."""
    for result in filter(stack.is_current, stack.with_instanced(scene.objects)):
        sources = [each.object for each in result.voxelsmith.sources if each.object]  # These are in no scene here.
        if not stack.is_local(result) and result.voxelsmith.is_live and may_move([result, *sources]):
            advice = "Append it, or bake it in its own file"
            print(f"Voxelsmith: {result.name!r} is linked, and does not follow the frame. {advice}", file=sys.stderr)


def after_rendering() -> None:
    _rendered.clear()


def _bring(scene: bpy.types.Scene, *, is_forced: bool) -> None:
    with _within(scene):
        if is_forced or _frames.get(scene.session_uid) != scene.frame_float:  # Else keep what is not keyed yet.
            scene.frame_set(scene.frame_current, subframe=scene.frame_subframe)
        _follow(scene, _has_stacks(), waits=True, is_evaluated=False)


def _follow(scene: bpy.types.Scene, has_stacks: bool, *, waits: bool, is_evaluated: bool) -> None:
    global _is_following
    if _is_following:  # Another add-on's handler has set the frame in turn.
        return
    _is_following = True
    try:
        pending.store_all()
        if _show_bakes(scene) and has_stacks:
            bpy.context.view_layer.update()  # Blender does not report what a frame's handler has changed.
        if waits and has_stacks:
            from ..jobs import live

            if not is_evaluated or live.has_due():
                live.catch_up(retries=True)
    finally:
        _is_following = False


def _show_bakes(scene: bpy.types.Scene) -> bool:
    if not _has_bakes():
        return False
    from ..stack import players

    return players.show_frame(scene)


def _has_stacks() -> bool:
    return any(map(stack.has_stack, bpy.data.objects))


def _has_bakes() -> bool:
    return any(stack.BAKE in each for each in bpy.data.meshes)


def _has_work() -> bool:
    return _has_stacks() or _has_bakes()


def _is_viewport_rendering() -> bool:
    """Tell whether View > Viewport Render Animation runs. Where that has a thread, the main one waits for it."""
    windows = (window for manager in bpy.data.window_managers for window in manager.windows)
    return any(each.bl_idname == "RENDER_OT_opengl" for window in windows for each in window.modal_operators)


def _view_layer_of(scene: bpy.types.Scene) -> bpy.types.ViewLayer:
    """Return the one view layer in which a scene's sources are read."""
    shown = (each.view_layer for manager in bpy.data.window_managers for each in manager.windows if each.scene == scene)
    if scene == bpy.context.scene and bpy.context.view_layer and (bpy.context.window or bpy.app.background):
        return bpy.context.view_layer
    return next(shown, scene.view_layers[0])


@contextmanager
def _within(scene: bpy.types.Scene) -> Iterator[None]:
    view_layer = _view_layer_of(scene)
    if (bpy.context.scene, bpy.context.view_layer) == (scene, view_layer):
        yield
    else:
        with bpy.context.temp_override(scene=scene, view_layer=view_layer):
            yield
