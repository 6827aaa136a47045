"""Keep results up to date while someone works or plays: a preview at once, and the full job when they pause.

Objects are remembered by their `session_uid`, since undo makes any pointer to them invalid.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import bpy

from ...backend.errors import VoxelsmithError
from ..data.timeline import is_animated
from ..data.visibility import unevaluated, with_backgrounds
from ..stack import results, stack
from ..stack.motion import may_move, stays_in_place
from . import kept, running
from .plans import Plan, finish_previews, leave_empty, plan_update, settle, unfinished

_TICK_SECONDS = 0.004
_PAUSE_SECONDS = 0.25  # Blender does not say when a field is released, so a drag ends when its changes do.
_QUICK_SECONDS = 0.1  # A full job that takes less in the worker needs no preview, even during a drag.
_WATCH_SECONDS = 0.1  # Between ticks while a render runs.
EDITED = "The mesh has been edited by hand, so live updates are paused. Update discards those edits"


@dataclass
class _Running:
    result: int
    number: int
    plan: Plan


@dataclass
class _State:
    moved: set[int] = field(default_factory=set)  # Objects that have changed since the last check.
    has_new_frame: bool = False  # Since the last check.
    played: set[int] = field(default_factory=set)  # Stale results that the playhead has made so.
    filled: set[int] = field(default_factory=set)  # Those that have followed it since the last check.
    signatures: dict[int, object] = field(default_factory=dict)
    stale: dict[int, float] = field(default_factory=dict)  # When each result's inputs last changed.
    previewed: dict[int, float] = field(default_factory=dict)  # The change that each was last previewed for.
    job: _Running | None = None
    needs_check: bool = False
    is_reading: bool = False
    is_suspended: bool = False  # While an operator has the worker.
    shown_progress: object = None


state = _State()


def note_updates(depsgraph: bpy.types.Depsgraph, *, is_played: bool = False) -> None:
    if not state.is_reading:
        changed = (each for each in depsgraph.updates if each.is_updated_geometry or each.is_updated_transform)
        state.moved.update(each.id.original.session_uid for each in changed)
        state.has_new_frame |= is_played
        wake()


def wake() -> None:
    state.needs_check = True
    if not (bpy.app.background or bpy.app.timers.is_registered(tick)):
        bpy.app.timers.register(tick, persistent=True)


def forget(*, recheck: bool) -> None:
    """Drop what is under way, as undo or loading replaces the data. With `recheck`, compare every result anew."""
    _stop()
    state.stale.clear()
    state.played.clear()
    state.signatures = dict.fromkeys(state.signatures) if recheck else {}
    wake()


def suspend(is_suspended: bool) -> None:
    """Hand the worker to an operator, or take it back."""
    if is_suspended:
        _stop()
    state.is_suspended = is_suspended
    wake()


def cancel() -> None:
    """Give up on the updates that are under way."""
    _stop()
    for number, result in _stacks().items():
        if number in state.stale:
            _conclude(result, VoxelsmithError("The update was cancelled"))


def has_due() -> bool:
    """Tell whether `catch_up` has anything to do, without evaluating the scene."""
    _find_stale(stacks := _stacks())
    return bool(_due(stacks) or unfinished(stacks.values()))


def catch_up(*, retries: bool) -> None:
    """Finish the updates that are due, and wait for them. With `retries`, also those that stopped at a preview."""
    if state.is_suspended or not (stacks := _stacks()):
        return
    if retries:  # A file may also have been saved while it was out of date.
        behind = (each for each in stacks.values() if each.voxelsmith.is_outdated and not each.voxelsmith.error)
        state.stale |= {each.session_uid: time.monotonic() for each in (*unfinished(stacks.values()), *behind)}
    for _ in range(2 * len(stacks)):  # A round for each link of a chain, which Blender's modifiers may be part of.
        bpy.context.view_layer.update()
        _find_stale(stacks := _stacks())
        if not (due := _due(stacks)):
            return
        _stop()
        for result in _foremost(due):
            _finish(result)
    bpy.context.view_layer.update()


def _finish(result: bpy.types.Object) -> None:
    try:
        with _reading():
            stack.require_no_cycle(result, stack.recipe_of(result))
            finish_previews(stack.inputs_of(result))
            plan = plan_live(result, is_preview=False)
        before = results.shown_inputs(result)
        if not settle(result, plan.job):
            if results.is_edited(result):
                raise VoxelsmithError(EDITED)
            try:
                outcome = running.run_now(plan.job)
            except VoxelsmithError:
                if result.session_uid in state.played:
                    leave_empty(result, plan.job)
                    _pass_on(result)
                raise
            plan.finish(*outcome)
        if plan.job.key != before:
            _pass_on(result)
        _conclude(result, None)
    except VoxelsmithError as error:
        if result.session_uid in state.played and not (str(error) == EDITED == result.voxelsmith.error):
            # A render has no panel in sight.
            print(f"Voxelsmith: {result.name!r}, frame {bpy.context.scene.frame_current}: {error}", file=sys.stderr)
        _conclude(result, error)


def tick() -> float | None:
    windows = bpy.context.window_manager.windows
    if not windows or state.is_suspended:
        return None
    window = windows[0]
    # A render or an export may be reading the meshes.
    if bpy.app.is_job_running("RENDER") or bpy.context.window_manager.is_interface_locked:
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
    return _TICK_SECONDS if state.job or state.stale or state.needs_check else None


def _stacks() -> dict[int, bpy.types.Object]:
    """Return the results that any view layer has or instances, and those that they are made from."""
    layers = [layer for scene in with_backgrounds(bpy.context.scene) for layer in scene.view_layers]
    every = set(filter(stack.is_editable, bpy.data.objects))
    found = {each for each in every if any(layer.objects.get(each.name) == each for layer in layers)}
    if found != every:
        found = every & stack.with_instanced(each for layer in layers for each in layer.objects if each)
        found |= every & {each for result in found for each in _upstream(result)}
    return {each.session_uid: each for each in sorted(found, key=lambda each: each.name)}


def _upstream(result: bpy.types.Object) -> set[bpy.types.Object]:
    with suppress(VoxelsmithError):
        return stack.upstream_of(result)
    return set()


def _foremost(waiting: list[bpy.types.Object]) -> list[bpy.types.Object]:
    """List the results that are made from none of the others. In a cycle that is all, so that each is refused."""
    return [each for each in waiting if len(waiting) == 1 or _upstream(each).isdisjoint(waiting)] or waiting


def _due(stacks: dict[int, bpy.types.Object]) -> list[bpy.types.Object]:
    stale = (each for number, each in stacks.items() if number in state.stale)
    return [each for each in stale if each.mode == "OBJECT" and _follows_changes(each)]


def _follows_changes(result: bpy.types.Object) -> bool:
    """Tell whether a stale result is updated, or only marked as out of date. A preview is always finished."""
    return result.voxelsmith.is_live or not results.shown_inputs(result)


def _pass_on(result: bpy.types.Object) -> None:
    """Have what is made from a result follow it. Blender does not report one that is disabled."""
    state.moved.add(result.session_uid)
    state.filled.update({result.session_uid} & state.played)
    state.needs_check = True


def _find_stale(stacks: dict[int, bpy.types.Object]) -> None:
    for number, result in stacks.items():
        try:
            inputs = stack.with_instanced(stack.inputs_of(result)) - {result}
        except VoxelsmithError:
            continue
        own, watched = result.voxelsmith, {each.session_uid for each in inputs}
        signature = (
            own.recipe,
            own.is_live,
            result.mode,
            watched,
            [each.surfaces for each in own.sources],
            bpy.context.scene.unit_settings.scale_length,
            bpy.context.scene.render.use_motion_blur,
        )
        if number in state.signatures:
            has_changed = state.signatures[number] != signature
        else:  # Without a window, this may be the first look since a script set it up.
            has_changed = not results.shown_inputs(result) or (bpy.app.background and number in state.moved)
        if (
            has_changed
            or not watched.isdisjoint(state.moved)
            or (state.has_new_frame and _moves_unseen(result, inputs))
        ):
            state.stale[number] = time.monotonic()
            if state.has_new_frame or not watched.isdisjoint(state.filled):
                state.played.add(number)
            if state.job and not state.job.plan.job.is_preview and state.job.result == number:
                _stop()
        state.signatures[number] = signature
    state.moved.clear()
    state.filled.clear()
    state.needs_check = state.has_new_frame = False


def _moves_unseen(result: bpy.types.Object, inputs: set[bpy.types.Object]) -> bool:
    return may_move(unevaluated(inputs)) or (is_animated(result) and bool(unevaluated([result])))


@contextmanager
def _reading() -> Iterator[None]:
    bpy.context.view_layer.update()  # So that no real change is pending while changes are ignored.
    state.is_reading = True
    try:
        yield
    finally:
        bpy.context.view_layer.update()  # Reading shows hidden objects for a moment, which is no change.
        state.is_reading = False


def plan_live(result: bpy.types.Object, *, is_preview: bool, is_lone: bool = False) -> Plan:
    """Plan the update that follows a change. If that `is_lone`, a full job need only be quicker than the pause."""
    is_played = result.session_uid in state.played
    if is_played and not all(map(stays_in_place, stack.sources_of(result))):
        results.keep_distance(result)
    with kept.trusted():
        plan = plan_update(result, is_preview=is_preview, is_live=True, is_played=is_played)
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
    if bpy.context.screen.is_animation_playing or bpy.context.screen.is_scrubbing:  # It would stutter.
        paused = [number for number in paused if number not in state.played]
    if not (waiting := unpreviewed or paused):
        return
    ready = waiting if unpreviewed else [each.session_uid for each in _foremost([stacks[each] for each in waiting])]
    # The one that has waited longest, so that each gets its turn in playback, and then the first of a chain.
    number = min(ready, key=lambda each: (state.previewed.get(each, 0), len(_upstream(stacks[each]))))
    result = stacks[number]
    is_lone = not is_dragging and state.stale[number] - state.previewed.get(number, 0) > 2 * _PAUSE_SECONDS
    state.previewed[number] = state.stale[number]
    if result.mode != "OBJECT":
        _conclude(result, None, is_outdated=result.voxelsmith.is_outdated)
        return
    try:
        with _reading():
            plan = plan_live(result, is_preview=bool(unpreviewed), is_lone=is_lone)
        before = results.shown_inputs(result)
        if settle(result, plan.job):
            if plan.job.key != before:
                _pass_on(result)
            if not plan.is_partial:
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
    _pass_on(result)
    if not job.plan.finish(*outcome).is_preview and state.previewed.get(job.result) == state.stale.get(job.result):
        state.stale.pop(job.result, None)
        state.played.discard(job.result)
    _redraw()


def _conclude(result: bpy.types.Object, error: VoxelsmithError | None, *, is_outdated: bool = False) -> None:
    state.stale.pop(result.session_uid, None)
    state.played.discard(result.session_uid)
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
