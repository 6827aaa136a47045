"""Jobs, each with what is to become of its result.

Making a plan changes nothing in the scene, except that it finishes any preview that it would otherwise read.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...backend.errors import VoxelsmithError, blaming
from ...backend.geometry.creases import has_long_creases
from ...backend.geometry.geometry import Geometry
from ...backend.geometry.meshes import Output
from ...backend.io.formats import VOLUME_SUFFIXES
from ...backend.jobs.job import Job
from ...backend.recipe.outputs import MeshOutput, VolumeOutput
from ...backend.recipe.recipe import Recipe
from ...backend.runtime.progress import stage
from ...backend.runtime.report import Report
from ..data import volume_files
from ..data.sculpting import at_sculpt_level, leave_mode, strokes_stored
from ..data.sources import frame_of
from ..data.visibility import revealed
from ..stack import hiding, pending, results, stack
from ..stack.motion import follows_parent, has_own_motion, may_move, parent_to_inherit, shares_parent, stays_in_place
from . import steady
from .gather import make_job, without_named
from .running import run_now
from .velocity import wants_velocity


@dataclass(frozen=True)
class Plan:
    """A job, and `finish`, which returns a report or a further plan. `abandon` cleans up after a failure or cancel."""

    job: Job
    finish: Callable[[Output, Report], Any]
    title: str = ""
    abandon: Callable[[], None] = lambda: None
    is_partial: bool = False  # Whether the job lacks something of the full one, so that its key proves nothing.


def plan_new(
    chosen: Sequence[bpy.types.Object],
    recipe: Recipe,
    *,
    is_preview: bool = False,
    keeps_aside: bool = False,
    finds_sharp: bool = False,
) -> Plan:
    """Plan a new result, which hides the `chosen` objects. Those that the recipe does not name are its sources.

    With `keeps_aside`, a volume stays out of the .blend's folder until that is saved. With `finds_sharp`, a mesh output
    becomes sharp if the sources have long creases.
    """
    sources = without_named(chosen, recipe)
    if not sources and not recipe.sources.items:
        besides = " besides those that the recipe names" if chosen else ""
        raise VoxelsmithError(f"Select at least one object with faces{besides}")
    name = f"{sources[0].name if sources else 'Solid'} {'Volume' if _is_volume(recipe) else 'Remeshed'}"
    sculpts = [source for source in sources if source.mode == "SCULPT"]
    finish_previews(_read_by(sources, recipe))
    sized_by = _sized_by(sources, recipe)
    with strokes_stored():
        job = _read(sources, sculpts, recipe, may_be_empty=steady.full_side(sized_by) > 0)
    side = steady.side_for(None, job, sized_by, moves=may_move(sized_by))
    job = replace(job, longest_side=side.length, may_be_empty=side.length > 0)
    job = _with_output(job, name, is_preview, keeps_aside)
    if (
        finds_sharp
        and isinstance(recipe.output, MeshOutput)
        and has_long_creases(job.source.vertices, job.source.faces)
    ):
        job = replace(job, recipe=replace(job.recipe, output=replace(recipe.output, sharp=True)))
        recipe = replace(recipe, output=job.recipe.output)

    def finish(output: Output, report: Report) -> Report:
        leave_mode()
        result = results.add_result(name, recipe, sources)
        stack.add_sources(result, sources, sculpts)
        stack.store(result, recipe)
        hiding.hide_inputs(result, chosen)
        return results.fill_result(result, job, output, report, more_state=side.stored(report))

    return Plan(job, finish)


def plan_update(
    result: bpy.types.Object,
    recipe: Recipe | None = None,
    hidden: Sequence[bpy.types.Object] = (),
    *,
    is_preview: bool = False,
    is_live: bool = False,
    is_played: bool = False,
) -> Plan:
    """Plan a result anew from its sources as they are now. If that succeeds, a given `recipe` replaces its own.

    An update that `is_played` follows the playhead, and is one of many.
    """
    if result.mode != "OBJECT":
        raise VoxelsmithError("Switch to object mode to update this result")
    wanted = recipe or _recipe_now(result)
    coarse_inputs = unfinished(stack.inputs_of(result, wanted))
    if not is_live:
        finish_previews(coarse_inputs)
    # Velocity takes a visit to other frames, which would make playback and dragging stutter.
    lacks_velocity = is_preview and wants_velocity(wanted, result) and may_move(stack.inputs_of(result, wanted))
    job, side = _read_stack(result, wanted, is_played=is_played, skips_velocity=lacks_velocity)
    job = _with_output(job, result.name, is_preview, is_live, is_played)

    def finish(output: Output, report: Report) -> Report:
        if recipe:
            stack.store(result, recipe)
            hiding.release_unused(result)
        if hidden:
            hiding.hide_inputs(result, hidden)
        if (is_live and coarse_inputs) or lacks_velocity:
            report = replace(report, is_preview=True)
        return results.fill_result(result, job, output, report, is_live, side.stored(report))

    return Plan(job, finish, is_partial=lacks_velocity)


def unfinished(objects: Iterable[bpy.types.Object]) -> list[bpy.types.Object]:
    """List the results that show a preview, or have lost their file, among `objects` and what those instance."""
    stacks = (each for each in stack.with_instanced(objects) if stack.is_editable(each) and each.mode == "OBJECT")
    return [each for each in stacks if not results.shown_inputs(each) and not results.is_edited(each)]


def finish_previews(objects: Iterable[bpy.types.Object]) -> None:
    """Bring any previews among `objects` to their full results, and wait for that."""
    for result in unfinished(objects):
        with blaming(f"{result.name!r} shows only a preview"):
            update_now(result)


def update_now(result: bpy.types.Object, *, is_played: bool = False) -> None:
    """Do in one go what a live update would."""
    stack.require_no_cycle(result, stack.recipe_of(result))
    finish_previews(stack.inputs_of(result))
    plan = plan_update(result, is_live=True, is_played=is_played)
    if not settle(result, plan.job):
        plan.finish(*run_now(plan.job))


def settle(result: bpy.types.Object, job: Job) -> bool:
    """Bring a result up to date if that takes no job, as when its inputs have only moved as one."""
    if is_settled := job.key == results.shown_inputs(result) or results.move_along(result, job):
        steady.note_unchanged(result)
    return is_settled


def leave_empty(result: bpy.types.Object, refused: Job) -> None:
    """Show nothing for a frame whose job was refused, since another frame's result would pass for it."""
    job = _emptied(refused)
    results.fill_result(result, job, *run_now(job), is_live=True, more_state=steady.kept_by(result))


def follow_frame(objects: Iterable[bpy.types.Object]) -> None:
    """Update the live results among `objects`, and those that they are made from, for the current frame."""
    for result in stack.with_instanced(objects):
        if stack.is_editable(result) and result.voxelsmith.is_live and not results.is_edited(result):
            stack.require_no_cycle(result, stack.recipe_of(result))
            follow_frame(stack.inputs_of(result))
            with blaming(repr(result.name)):
                update_now(result, is_played=True)
        finish_previews([result])


def is_behind(result: bpy.types.Object) -> bool:
    """Tell whether an update would change a result. One that was edited by hand, or lost a source, is final."""
    try:
        if unfinished([result, *stack.inputs_of(result)]):
            return not results.is_edited(result)
        job = None if results.is_edited(result) else _read_stack(result, _recipe_now(result))[0]
    except VoxelsmithError:
        return False
    return job is not None and job.key != results.shown_inputs(result)


def plan_apply(result: bpy.types.Object) -> Plan:
    """Plan a last update, which leaves a plain object."""
    plan = plan_update(result)

    def finish(output: Output, report: Report) -> Report:
        report = plan.finish(output, report)
        results.apply(result)
        return report

    return Plan(plan.job, finish)


def plan_export(chosen: Sequence[bpy.types.Object], recipe: Recipe, path: Path) -> Plan:
    """Plan a volume file of what `read_in_world` returns."""
    if path.suffix.lower() not in VOLUME_SUFFIXES:
        raise VoxelsmithError(f"Cannot write {path}: a volume is saved as .vdb or .nvdb")
    return Plan(replace(read_in_world(chosen, recipe), volume_path=path), lambda _output, report: report)


def read_in_world(
    chosen: Sequence[bpy.types.Object], recipe: Recipe, *, may_be_empty: bool = False, uses_stack: bool = True
) -> Job:
    """Read a job along the world's axes: a result's own, or `recipe` for any other objects.

    A job that `may_be_empty` is one frame of an animation, which the results that it reads must follow too.
    """
    bring_up = follow_frame if may_be_empty else finish_previews
    if uses_stack and lone_stack(chosen):
        bring_up(stack.inputs_of(chosen[0]))
        recipe, moved = _recipe_now(chosen[0]), _displacement(chosen[0])
        is_flat = np.linalg.matrix_rank(moved[:3, :3]) < 3  # The result itself is scaled to zero.
        job = _read_stack(chosen[0], recipe, np.eye(4) if is_flat else np.linalg.inv(moved), is_played=may_be_empty)[0]
        if is_flat and not may_be_empty:
            raise VoxelsmithError(f"There are no faces in {chosen[0].name!r} at a scale of zero")
        return _emptied(job) if is_flat else job
    if not (sources := without_named(chosen, recipe)) and not (recipe.sources.items or may_be_empty):
        raise VoxelsmithError("There are no objects with faces")
    bring_up(_read_by(sources, recipe))
    job = _read(sources, (), recipe, None, np.eye(4), may_be_empty)
    return replace(job, longest_side=steady.grown_side(job, _sized_by(sources, recipe))) if may_be_empty else job


def lone_stack(chosen: Sequence[bpy.types.Object]) -> bpy.types.Object | None:
    """Return the result whose own stack stands for a selection, if there is one."""
    is_lone = len(chosen) == 1 and stack.has_stack(chosen[0])
    return chosen[0] if is_lone and not (chosen[0].modifiers or results.is_edited(chosen[0])) else None


def _displacement(result: bpy.types.Object) -> np.ndarray:
    """One that has its own motion may not have been made for this frame, so it is compared with its sources."""
    if not has_own_motion(result):
        return results.displacement(result)
    sources = stack.sources_of(result)
    with revealed([result, *sources]):
        shown = result.evaluated_get(bpy.context.evaluated_depsgraph_get())
        place = np.array(shown.matrix_world)
        if shares_parent(result):
            place = frame_of(shown) @ np.diag([*shown.scale[:], 1])
        return place @ np.linalg.inv(_lattice_frame(sources))


def _lattice_frame(sources: Sequence[bpy.types.Object]) -> np.ndarray:
    """Prefer a source that stays in place. On a lattice that moved, those would flicker."""
    if not sources:
        return np.eye(4)
    anchor = next(filter(stays_in_place, sources), sources[0])
    return frame_of(anchor.evaluated_get(bpy.context.evaluated_depsgraph_get()))


def _emptied(job: Job) -> Job:
    nothing = Recipe(output=job.recipe.output)
    return replace(job, source=Geometry(), recipe=nothing, named={}, groups={}, may_be_empty=True)


def _read_by(sources: Sequence[bpy.types.Object], recipe: Recipe) -> list[bpy.types.Object]:
    return [*sources, *(each for _, _, name in recipe.names() for each in stack.members_of(name.name))]


def _is_volume(recipe: Recipe) -> bool:
    return isinstance(recipe.output, VolumeOutput)


def _with_output(job: Job, name: str, is_preview: bool, is_live: bool, is_played: bool = False) -> Job:
    is_passing = is_preview or is_played
    path = volume_files.new_path(name, is_live=is_live, is_passing=is_passing) if _is_volume(job.recipe) else None
    return replace(job, volume_path=path, is_preview=is_preview)


def _recipe_now(result: bpy.types.Object) -> Recipe:
    """Return a result's recipe with the values that its keyframes and drivers give it in this frame."""
    if result.animation_data:
        with revealed([result]):
            bpy.context.view_layer.update()
        pending.store(result)
    return stack.recipe_of(result)


def _sized_by(
    sources: Sequence[bpy.types.Object], recipe: Recipe, result: bpy.types.Object | None = None
) -> list[bpy.types.Object]:
    """List the objects whose longest side lengths in percent refer to."""
    listed = (each for name in recipe.sources.named() for each in stack.members_of(name.name, result))
    return [*sources, *(each for each in listed if each != result)]


def _read_stack(
    result: bpy.types.Object,
    recipe: Recipe,
    frame: np.ndarray | None = None,
    *,
    is_played: bool = False,
    skips_velocity: bool = False,
) -> tuple[Job, steady.Side]:
    sources = stack.sources_of(result)
    if not sources and not recipe.sources.items:
        raise VoxelsmithError("The stack has no sources")
    stack.require_no_cycle(result, recipe)
    sculpts = [each.object for each in result.voxelsmith.sources if each.is_sculpt]
    may_be_empty = is_played or may_move([result])
    job = _read(sources, sculpts, recipe, result, frame, may_be_empty, skips_velocity)
    sized_by = _sized_by(sources, recipe, result)
    side = steady.side_for(result, job, sized_by, moves=is_played or may_move(sized_by))
    return replace(job, longest_side=side.length, may_be_empty=may_be_empty), side


def _read(
    sources: Sequence[bpy.types.Object],
    sculpts: Sequence[bpy.types.Object],
    recipe: Recipe,
    result: bpy.types.Object | None = None,
    frame: np.ndarray | None = None,
    may_be_empty: bool = False,
    skips_velocity: bool = False,
) -> Job:
    with stage("reading the sources"), at_sculpt_level(sculpts), revealed(sources):
        with_velocity = not skips_velocity and wants_velocity(recipe, result)
        is_carried = frame is None and (result is None or follows_parent(result))
        carrier = parent_to_inherit(sources) if is_carried else None
        frame = _lattice_frame(sources) if frame is None else frame
        return make_job(
            sources, recipe, frame, result, may_be_empty=may_be_empty, with_velocity=with_velocity, carrier=carrier
        )
