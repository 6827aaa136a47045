"""Keep results up to date while someone works: a preview at once, and the full job when they pause.

Objects are remembered by their `session_uid`, since undo makes any pointer to them invalid.
"""

import time
from dataclasses import dataclass, field

import bpy

from ..backend.errors import VoxelsmithError
from . import results, running, stack
from .plans import Plan, plan_update

_TICK = 0.004
_PAUSE = 0.25  # Blender does not say when a field is released, so a drag ends when its changes do.
EDITED = "The mesh has been edited by hand, so live updates are paused. Update discards those edits"


@dataclass
class _Running:
    result: int
    number: int
    plan: Plan


@dataclass
class _State:
    moved: set[int] = field(default_factory=set)  # Objects that have changed since the last look.
    signatures: dict[int, object] = field(default_factory=dict)
    stale: dict[int, float] = field(default_factory=dict)  # When each result's inputs last changed.
    previewed: dict[int, float] = field(default_factory=dict)  # The change that each was last previewed for.
    job: _Running | None = None
    needs_a_look: bool = False
    is_reading: bool = False
    is_suspended: bool = False  # While an operator has the worker.
    shown_progress: object = None


state = _State()


def note_updates(depsgraph: bpy.types.Depsgraph) -> None:
    if not state.is_reading:
        changed = (each for each in depsgraph.updates if each.is_updated_geometry or each.is_updated_transform)
        state.moved.update(each.id.original.session_uid for each in changed)
        wake()


def wake() -> None:
    state.needs_a_look = True
    if not bpy.app.timers.is_registered(tick):
        bpy.app.timers.register(tick, persistent=True)


def forget(*, recheck: bool) -> None:
    """Drop what is under way, as undo or loading replaces the data. With `recheck`, compare every result anew."""
    _stop()
    state.stale.clear()
    state.signatures = dict.fromkeys(state.signatures) if recheck else {}
    wake()


def suspend(is_suspended: bool) -> None:
    """Give the worker to an operator, or take it back."""
    if is_suspended:
        _stop()
    state.is_suspended = is_suspended
    wake()


def cancel() -> None:
    """Give up on the updates that are under way."""
    _stop()
    for number, result in _stacks().items():
        if number in state.stale:
            _conclude(result, "The update was cancelled")


def tick() -> float | None:
    windows = bpy.context.window_manager.windows
    if not windows or state.is_suspended:
        return None
    if bpy.app.is_job_running("RENDER"):  # It may be reading the meshes.
        return 0.5
    window = windows[0]
    with bpy.context.temp_override(window=window):
        bpy.context.view_layer.update()  # After undo, its list of objects is out of date until then.
        if state.needs_a_look:
            _find_stale(_stacks())
        if state.job:
            _collect(_stacks())
        stacks = _stacks()  # Anew, since a result that changes its type is another object.
        state.stale = {number: when for number, when in state.stale.items() if number in stacks}
        if not state.job and state.stale:
            _start_next(stacks, any(each.bl_idname.startswith("TRANSFORM") for each in window.modal_operators))
        _show_progress(window.workspace)
    return _TICK if state.job or state.stale or state.needs_a_look else None


def _stacks() -> dict[int, bpy.types.Object]:
    return {each.session_uid: each for each in bpy.context.view_layer.objects if stack.is_editable(each)}


def _watched(result: bpy.types.Object) -> set[int]:
    """Give a stack's inputs, and all that they instance."""
    found = set()
    waiting = stack.inputs_of(result)
    while waiting:
        each = waiting.pop()
        found.add(each)
        waiting |= set(each.instance_collection.all_objects if each.instance_collection else ()) - found
    return {each.session_uid for each in found - {result}}


def _find_stale(stacks: dict[int, bpy.types.Object]) -> None:
    for number, result in stacks.items():
        try:
            watched = _watched(result)
        except VoxelsmithError:
            continue
        own = result.voxelsmith
        signature = (
            own.recipe,
            own.is_live,
            result.mode,
            watched,
            len(own.sources),
            bpy.context.scene.unit_settings.scale_length,
        )
        if result.mode == "WEIGHT_PAINT" and number in state.moved and state.signatures.get(number) == signature:
            results.mark_edited(result)  # Weights are too slow to read for the fingerprint to hold them all.
        is_known = number in state.signatures
        is_whole = results.shown_inputs(result)
        has_changed = state.signatures.get(number, signature) != signature or not watched.isdisjoint(state.moved)
        if (has_changed and own.is_live) or (not is_whole and (has_changed or not is_known)):
            state.stale[number] = time.monotonic()
            if state.job and not state.job.plan.job.is_preview and state.job.result == number:
                _stop()
        state.signatures[number] = signature
    state.moved.clear()
    state.needs_a_look = False


def _start_next(stacks: dict[int, bpy.types.Object], is_dragging: bool) -> None:
    unpreviewed = [number for number, when in state.stale.items() if state.previewed.get(number) != when]
    paused = [number for number, when in state.stale.items() if time.monotonic() - when > _PAUSE and not is_dragging]
    if not (waiting := unpreviewed or paused):
        return
    bpy.context.view_layer.update()  # So that no real change is pending while changes are ignored.
    number = min(waiting, key=lambda each: state.previewed.get(each, 0))
    result = stacks[number]
    state.previewed[number] = state.stale[number]
    state.is_reading = True
    try:
        plan = plan_update(result, is_preview=bool(unpreviewed), is_live=True) if result.mode == "OBJECT" else None
        if plan is None or plan.job.key == results.shown_inputs(result):
            _conclude(result, "")
        elif results.is_edited(result):
            _conclude(result, EDITED)
        else:
            state.job = _Running(number, running.submit(plan.job), plan)
    except VoxelsmithError as error:
        _conclude(result, str(error))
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
            _conclude(result, str(error))
        return
    state.job = None
    if not outcome[1].is_preview and state.previewed.get(job.result) == state.stale.get(job.result):
        state.stale.pop(job.result, None)
    if not results.is_edited(result):
        job.plan.finish(*outcome)
    _redraw()


def _conclude(result: bpy.types.Object, error: str) -> None:
    state.stale.pop(result.session_uid, None)
    if error or result.voxelsmith.error:
        stack.set_error(result, error)
    _redraw()


def _stop() -> None:
    if state.job:
        running.client().cancel()
    state.job = None


def _show_progress(workspace: bpy.types.WorkSpace) -> None:
    is_slow = state.job and time.monotonic() - state.stale.get(state.job.result, 0) > _PAUSE
    progress = running.client().progress if is_slow else None
    if progress != state.shown_progress:
        state.shown_progress = progress
        running.show_progress(workspace, "Updating" if progress else None, "(Esc cancels)")


def _redraw() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type == "VIEW_3D":
                area.tag_redraw()
