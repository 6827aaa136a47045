"""Keep results up to date while someone works: a preview at once, and the full job when they pause.

Objects are remembered by their `session_uid`, since undo makes any pointer to them invalid.
"""

import threading
import time
from dataclasses import dataclass, field, replace

import bpy

from ...backend.errors import VoxelsmithError
from ..stack import results, stack
from . import kept, running
from .plans import Plan, plan_update, unfinished, update_now

_TICK_SECONDS = 0.004
_PAUSE_SECONDS = 0.25  # Blender does not say when a field is released, so a drag ends when its changes do.
_QUICK_SECONDS = 0.1  # A full job that takes less in the worker needs no preview, even during a drag.
_WATCH_SECONDS = 0.1  # Between ticks while only a preview is left, which a render may yet ask to have finished.
_PATIENCE_SECONDS = 30  # How long a render waits for the main thread to answer.
EDITED = "The mesh has been edited by hand, so live updates are paused. Update discards those edits"


@dataclass
class _Running:
    result: int
    number: int
    plan: Plan


@dataclass
class _Request:
    """A render's wish for full results."""

    is_heard: threading.Event = field(default_factory=threading.Event)
    is_met: threading.Event = field(default_factory=threading.Event)


@dataclass
class _State:
    moved: set[int] = field(default_factory=set)  # Objects that have changed since the last check.
    played: set[int] = field(default_factory=set)  # Those that only the playhead has changed.
    unfollowed: set[int] = field(default_factory=set)  # Results that are stale for no other reason.
    signatures: dict[int, object] = field(default_factory=dict)
    stale: dict[int, float] = field(default_factory=dict)  # When each result's inputs last changed.
    previewed: dict[int, float] = field(default_factory=dict)  # The change that each was last previewed for.
    job: _Running | None = None
    request: _Request | None = None
    needs_check: bool = False
    is_reading: bool = False
    is_suspended: bool = False  # While an operator has the worker.
    shown_progress: object = None


state = _State()


def note_updates(depsgraph: bpy.types.Depsgraph, *, is_played: bool = False) -> None:
    if not state.is_reading:
        changed = (each for each in depsgraph.updates if each.is_updated_geometry or each.is_updated_transform)
        (state.played if is_played else state.moved).update(each.id.original.session_uid for each in changed)
        wake()


def wake() -> None:
    state.needs_check = True
    if not bpy.app.timers.is_registered(tick):
        bpy.app.timers.register(tick, persistent=True)


def forget(*, recheck: bool) -> None:
    """Drop what is under way, as undo or loading replaces the data. With `recheck`, compare every result anew."""
    _stop()
    state.stale.clear()
    state.signatures = dict.fromkeys(state.signatures) if recheck else {}
    wake()


def suspend(is_suspended: bool) -> None:
    """Hand the worker to an operator, or take it back."""
    if is_suspended:
        _stop()
    state.is_suspended = is_suspended
    wake()


def cancel() -> None:
    """Return up on the updates that are under way."""
    _stop()
    for number, result in _stacks().items():
        if number in state.stale:
            _conclude(result, VoxelsmithError("The update was cancelled"))


def catch_up(*, retries: bool) -> None:
    """Finish the updates that are due, and wait for them. With `retries`, also those that stopped at a preview."""
    if state.is_suspended or not (stacks := _stacks()):
        return
    bpy.context.view_layer.update()
    if not bpy.app.background:
        _find_stale(stacks)
    coarse = unfinished(stacks.values()) if retries else []
    due = [
        each for number, each in stacks.items() if each in coarse or (number in state.stale and _follows_changes(each))
    ]
    if due:
        _stop()
    for result in due:  # It grows by what is made from each.
        if result.mode != "OBJECT" or results.is_edited(result):
            continue
        try:
            update_now(result)
            _conclude(result, None)
            due += [each for each in stacks.values() if _follows_changes(each) and result in stack.inputs_of(each)]
        except VoxelsmithError as error:
            _conclude(result, error)


def before_render() -> None:
    """Finish previews before a render. One started from the interface has its own thread, so it asks the main one."""
    if threading.current_thread() is threading.main_thread():
        catch_up(retries=True)
    elif bpy.app.timers.is_registered(tick):
        state.request = request = _Request()
        # Blender may be waiting for this render to end, as it does on quitting.
        if request.is_heard.wait(_PATIENCE_SECONDS):
            request.is_met.wait()
        state.request = None


def tick() -> float | None:
    windows = bpy.context.window_manager.windows
    if not windows or state.is_suspended:
        return None
    window = windows[0]
    if request := state.request:
        request.is_heard.set()
        try:
            with bpy.context.temp_override(window=window):
                catch_up(retries=True)
        finally:
            for each in windows:  # Or both threads would rebuild a view layer's list of objects at once.
                each.view_layer.update()
            state.request = None
            request.is_met.set()
    if bpy.app.is_job_running("RENDER"):  # It may be reading the meshes.
        return _WATCH_SECONDS
    with bpy.context.temp_override(window=window):
        bpy.context.view_layer.update()  # After undo, its list of objects is out of date until then.
        if state.needs_check:
            _find_stale(_stacks())
        if state.job:
            _collect(_stacks())
        stacks = _stacks()  # Anew, since a result that changes its type is another object.
        state.stale = {number: when for number, when in state.stale.items() if number in stacks}
        if not state.job and state.stale:
            _start_next(stacks, any(each.bl_idname.startswith("TRANSFORM") for each in window.modal_operators))
        _show_progress(window.workspace)
    if state.job or state.stale or state.needs_check:
        return _TICK_SECONDS
    return _WATCH_SECONDS if any(map(stack.shows_preview, stacks.values())) else None


def _stacks() -> dict[int, bpy.types.Object]:
    return {each.session_uid: each for each in bpy.context.view_layer.objects if stack.is_editable(each)}


def _follows_changes(result: bpy.types.Object) -> bool:
    """Tell whether a stale result is updated, or only marked as out of date. A preview is always finished."""
    is_live = result.voxelsmith.is_live and result.session_uid not in state.unfollowed
    return is_live or not results.shown_inputs(result)


def _find_stale(stacks: dict[int, bpy.types.Object]) -> None:
    for number, result in stacks.items():
        try:
            watched = {each.session_uid for each in stack.with_instanced(stack.inputs_of(result)) - {result}}
        except VoxelsmithError:
            continue
        own = result.voxelsmith
        signature = (
            own.recipe,
            own.is_live,
            result.mode,
            watched,
            [each.surfaces for each in own.sources],
            bpy.context.scene.unit_settings.scale_length,
        )
        has_changed = state.signatures.get(number, signature) != signature or not watched.isdisjoint(state.moved)
        if has_changed or not (number in state.signatures or results.shown_inputs(result)):
            state.stale[number] = time.monotonic()
            state.unfollowed.discard(number)
            if state.job and not state.job.plan.job.is_preview and state.job.result == number:
                _stop()
        elif not watched.isdisjoint(state.played) and (number in state.unfollowed or number not in state.stale):
            state.stale[number] = time.monotonic()
            state.unfollowed.add(number)
        state.signatures[number] = signature
    state.moved.clear()
    state.played.clear()
    state.needs_check = False


def plan_live(result: bpy.types.Object, *, is_preview: bool, is_lone: bool = False) -> Plan:
    """Plan the update that follows a change. If that `is_lone`, a full job need only be quicker than the pause."""
    with kept.trusted():
        plan = plan_update(result, is_preview=is_preview, is_live=True)
    return replace(plan, job=replace(plan.job, quick_seconds=_PAUSE_SECONDS if is_lone else _QUICK_SECONDS))


def _start_next(stacks: dict[int, bpy.types.Object], is_dragging: bool) -> None:
    unpreviewed = [
        number
        for number, when in state.stale.items()
        if state.previewed.get(number) != when and _follows_changes(stacks[number])
    ]
    paused = [
        number for number, when in state.stale.items() if time.monotonic() - when > _PAUSE_SECONDS and not is_dragging
    ]
    if bpy.context.screen.is_animation_playing:  # Reading the sources would make it stutter.
        paused = [number for number in paused if number not in state.unfollowed]
    if not (waiting := unpreviewed or paused):
        return
    bpy.context.view_layer.update()  # So that no real change is pending while changes are ignored.
    number = min(waiting, key=lambda each: state.previewed.get(each, 0))
    result = stacks[number]
    is_lone = not is_dragging and state.stale[number] - state.previewed.get(number, 0) > 2 * _PAUSE_SECONDS
    state.previewed[number] = state.stale[number]
    state.is_reading = True
    try:
        plan = plan_live(result, is_preview=bool(unpreviewed), is_lone=is_lone) if result.mode == "OBJECT" else None
        if plan is None:
            _conclude(result, None, is_outdated=result.voxelsmith.is_outdated)
        elif plan.job.key == results.shown_inputs(result):
            _conclude(result, None)
        elif not _follows_changes(result):
            _conclude(result, None, is_outdated=True)
        elif not unpreviewed and results.is_edited(result):  # A preview is checked on arrival, which is enough.
            _conclude(result, VoxelsmithError(EDITED))
        elif not unpreviewed and unfinished(stack.inputs_of(result)):  # Their full results will wake it again.
            _conclude(result, None, is_outdated=True)
        else:
            state.job = _Running(number, running.submit(plan.job), plan)
    except VoxelsmithError as error:
        _conclude(result, error)
    except Exception:
        del state.stale[number]  # Or the same fault would come back with every change.
        raise
    finally:
        bpy.context.view_layer.update()  # Reading shows hidden objects for a moment, which is no change.
        state.is_reading = False


def _collect(stacks: dict[int, bpy.types.Object]) -> None:
    job = state.job
    result = stacks.get(state.job.result)
    if result is None or result.mode != "OBJECT" or running.client().number != job.number:
        state.job = None
        return
    try:
        if not (outcome := running.client().poll()):
            return
    except VoxelsmithError as error:
        state.job = None
        if not job.plan.job.is_preview:  # What fails on a coarse lattice may well succeed on the real one.
            _conclude(result, error)
        return
    state.job = None
    if results.is_edited(result):
        _conclude(result, VoxelsmithError(EDITED))
        return
    if not job.plan.finish(*outcome).is_preview and state.previewed.get(job.result) == state.stale.get(job.result):
        state.stale.pop(job.result, None)
    _redraw()


def _conclude(result: bpy.types.Object, error: VoxelsmithError | None, *, is_outdated: bool = False) -> None:
    state.stale.pop(result.session_uid, None)
    if result.voxelsmith.is_outdated != (is_outdated := is_outdated or bool(error)):
        result.voxelsmith.is_outdated = is_outdated
    if error or result.voxelsmith.error:
        stack.set_error(result, error)
    _redraw()


def _stop() -> None:
    if state.job:
        running.client().cancel()
    state.job = None


def _show_progress(workspace: bpy.types.WorkSpace) -> None:
    is_slow = state.job and time.monotonic() - state.stale.get(state.job.result, 0) > _PAUSE_SECONDS
    progress = running.client().progress if is_slow else None
    if progress != state.shown_progress:
        state.shown_progress = progress
        running.show_progress(workspace, "Updating" if progress else None, "(Esc cancels)")


def _redraw() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type == "VIEW_3D":
                area.tag_redraw()
