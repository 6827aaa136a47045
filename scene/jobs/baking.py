"""Bake an animation from the interface."""

import shutil
from collections.abc import Sequence as Listed
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import bpy

from ...backend.errors import VoxelsmithError
from ...backend.geometry.meshes import Output
from ...backend.io.atomic import numbered
from ...backend.io.formats import Convention
from ...backend.recipe.recipe import Recipe
from ...backend.runtime.report import Report
from ..data.selection import select_only
from ..data.volumes import shade_as_fog
from ..files.sequences import Sequence
from ..stack import hiding, results, stack
from .plans import Plan, follow_frame, read_in_world


def plan_bake(chosen: Listed[bpy.types.Object], recipe: Recipe, frames: range, directory: str, suffix: str) -> Plan:
    """Plan a file for each frame, in a new folder. A .vdb sequence also gets a Volume object that plays it."""
    if not frames:
        raise VoxelsmithError("The last frame comes before the first")
    if directory.startswith("//") and not bpy.data.filepath:
        raise VoxelsmithError("Save the file first, or choose a folder that is not relative to it")
    name = bpy.path.clean_name(chosen[0].name)
    parent = Path(bpy.path.abspath(directory)).absolute()
    scene = bpy.context.scene
    folder = next(each for number in count(1) if not (each := parent / f"{name}_bake_{number}").exists())
    convention = Convention(metres=scene.unit_settings.scale_length, is_labelled=True)
    sequence = Sequence(
        partial(read_in_world, chosen, recipe, may_be_empty=True), folder / f"{name}{suffix}", frames, convention
    )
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
        sequence.take(output, report)
        if not sequence.is_done:
            return next_plan()
        report = sequence.summary()
        go_back()
        if suffix == ".vdb":
            _add_player(chosen, sequence, directory.startswith("//"), getattr(first.job.recipe.output, "fog", False))
        return report

    first = next_plan()
    return first


def _add_player(chosen: Listed[bpy.types.Object], sequence: Sequence, is_relative: bool, is_fog: bool) -> None:
    volume = bpy.data.volumes.new(f"{chosen[0].name} Baked")
    start = sequence.frames[0]
    path = str(numbered(sequence.path, start))
    volume.filepath = bpy.path.relpath(path) if is_relative else path
    volume.is_sequence = True
    volume.frame_start = start
    volume.frame_offset = start - 1
    volume.frame_duration = len(sequence.frames)
    if is_fog:
        shade_as_fog(volume, sequence.summary().longest_side)
    player = bpy.data.objects.new(volume.name, volume)
    bpy.context.scene.collection.objects.link(player)
    hiding.set_hidden(chosen, True)
    select_only(player)
