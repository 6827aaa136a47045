"""Bake an animation from the interface."""

import shutil
from collections.abc import Sequence as Listed
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import bpy

from ...backend.errors import VoxelsmithError
from ...backend.geometry.meshes import Output, VolumeFile
from ...backend.io.formats import Convention
from ...backend.jobs.job import Job
from ...backend.recipe.outputs import MeshOutput, VolumeOutput
from ...backend.recipe.recipe import Recipe
from ...backend.runtime.report import Report
from ..data.selection import select_only
from ..data.volumes import shade_as_fog, show_density
from ..files.sequences import Sequence
from ..stack import hiding, players, results, stack
from .plans import Plan, follow_frame, lone_stack, read_in_world


def plan_bake(
    chosen: Listed[bpy.types.Object], recipe: Recipe, frames: range, directory: str, suffix: str, *, adds_fog: bool
) -> Plan:
    """Plan a file for each frame, in a new folder. An object that plays them takes the place of `chosen`.

    With `adds_fog`, a mesh that is baked to a volume becomes a fog, since a level set alone renders as nothing.
    """
    if not frames:
        raise VoxelsmithError("The last frame comes before the first")
    if directory.startswith("//") and not bpy.data.filepath:
        raise VoxelsmithError("Save the file first, or choose a folder that is not relative to it")
    name = bpy.path.clean_name(chosen[0].name)
    parent = Path(bpy.path.abspath(directory)).absolute()
    scene = bpy.context.scene
    folder = next(each for number in count(1) if not (each := parent / f"{name}_bake_{number}").exists())
    convention = Convention(metres=scene.unit_settings.scale_length, is_labelled=True)
    read = partial(_read_frame, chosen, recipe, adds_fog and suffix == ".vdb")
    sequence = Sequence(read, folder / f"{name}{suffix}", frames, convention)
    baked = lone_stack(chosen)
    recording = players.MeshRecording(folder / "playback" / f"{name}.npz", baked)
    frame, subframe = scene.frame_current, scene.frame_subframe
    shown = {each: results.shown_inputs(each) for each in scene.objects if stack.is_editable(each)}

    def go_back() -> None:
        scene.frame_set(frame, subframe=subframe)
        with suppress(VoxelsmithError):  # Its own panel will say so, and the bake is none the worse.
            follow_frame([each for each, key in shown.items() if results.shown_inputs(each) != key])

    def abandon() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        go_back()

    def next_plan() -> Plan:
        try:
            return Plan(sequence.next_job(), finish, f"Frame {sequence.frame}", abandon)
        except VoxelsmithError:
            abandon()
            raise

    def finish(output: Output, report: Report) -> Report | Plan:
        if not isinstance(output, VolumeFile) and suffix != ".vdb":
            recording.add(sequence.frame, output)
        sequence.take(output, report)
        if not sequence.is_done:
            return next_plan()
        report = sequence.summary()
        if baked and not _is_read_by_others(baked):  # Or it would go on computing each frame out of sight.
            baked.voxelsmith.is_live = False
        go_back()
        title, is_relative = f"{chosen[0].name} Baked", directory.startswith("//")
        if suffix == ".vdb":
            player = players.add_volume_player(title, sequence.path, frames, is_relative)
            _shade(player, baked, getattr(first.job.recipe.output, "fog", False), report.longest_side)
        else:
            player = recording.add_player(title, frames, is_relative)
        hiding.set_hidden(chosen, True)
        select_only(player)
        return report

    first = next_plan()
    return first


def _read_frame(chosen: Listed[bpy.types.Object], recipe: Recipe, adds_fog: bool) -> Job:
    job = read_in_world(chosen, recipe, may_be_empty=True)
    if adds_fog and isinstance(job.recipe.output, MeshOutput):
        return replace(job, recipe=replace(job.recipe, output=VolumeOutput(fog=True)))
    return job


def _is_read_by_others(result: bpy.types.Object) -> bool:
    return any(result in stack.inputs_of(each) for each in bpy.context.scene.objects if stack.is_current(each))


def _shade(player: bpy.types.Object, baked: bpy.types.Object | None, is_fog: bool, longest_side: float) -> None:
    if baked and baked.type == "VOLUME" and baked.material_slots:
        for slot in baked.material_slots:
            player.data.materials.append(slot.material)
        player.data.display.density = baked.data.display.density
        for name in ("velocity_grid", "velocity_unit", "velocity_scale"):
            if getattr(player.data, name) != (value := getattr(baked.data, name)):  # Or Blender logs a missing grid.
                setattr(player.data, name, value)
    elif is_fog:
        shade_as_fog(player.data, longest_side)
    bpy.context.view_layer.update()  # Until then, a sequence does not know its frame.
    show_density(player.data)
