"""Run a recipe: the one path behind every button, command and script."""

import math
import time
from collections.abc import Iterator
from contextvars import copy_context
from functools import partial

import numpy as np
import warp as wp

from ...kernels.core.launch import CORES, thread_count
from .. import cache
from ..errors import EmptyError, blaming
from ..geometry.meshes import Output, PolygonMesh
from ..meshing.blocks import averaged, blocks, centres
from ..meshing.repair_marks import with_repairs_marked
from ..recipe.outputs import BlocksOutput, PointsOutput
from ..runtime.budget import memory_budget
from ..runtime.devices import choose_device, describe, run_with_fallback
from ..runtime.progress import announce, stage, timed_stages
from ..runtime.report import Repairs, Report, count_of
from .evaluate import Context
from .job import Job
from .setup import JobSetup

_NOTHING = PolygonMesh(np.zeros(3), np.empty((0, 3), np.float32), np.empty((0, 3), np.int32), 0, 0)


def run_job(job: Job) -> tuple[Output, Report]:
    """Give the result's surface, and the account of making it."""
    choose_device(job.resources.device)
    try:
        with timed_stages() as stages:
            return copy_context().run(_run, job, stages)
    finally:
        cache.trim()


def _run(job: Job, stages: dict[str, float]) -> tuple[Output, Report]:
    start = time.perf_counter()
    thread_count.set(job.resources.threads or CORES)
    memory_budget.set(job.resources.memory_bytes or math.inf)
    announce("Making a solid", 0)
    try:
        with stage("repair"):
            setup = JobSetup.of(job)
        (repairs, result), device, note = run_with_fallback(partial(_compute, job, setup), job.resources.device)
    except EmptyError:
        if not job.may_be_empty:
            raise
        return _NOTHING, _leave_nothing(job, time.perf_counter() - start)
    repairs += Repairs(invalid_vertices=setup.lost_points)
    return result, Report(
        voxel_size=setup.scale.voxel_size,
        longest_side=setup.scale.longest_side,
        volume=result.volume,
        faces=len(result.faces),
        vertices=len(result.positions),
        device=describe(device),
        device_note=note,
        repairs=repairs,
        seconds=time.perf_counter() - start,
        stages=stages,
        warnings=tuple(_warnings(job, repairs)),
        is_preview=setup.lattice.voxel_size != setup.scale.voxel_size,
    )


def _warnings(job: Job, repairs: Repairs) -> Iterator[str]:
    if repairs.invalid_vertices:
        invalid = count_of(repairs.invalid_vertices, "vertex", "vertices")
        yield f"Dropped {invalid} whose position is not a finite number, with any faces there"
    if unused := sum(each.unused_points for each in (job.source, *job.named.values())):
        yield f"Left out {count_of(unused, 'point', 'points')} without faces. Points need a point_radius"


def _compute(job: Job, setup: JobSetup, device: wp.Device) -> tuple[Repairs, Output]:
    output = job.recipe.output
    steps = job.recipe.numbered_steps()
    lattice = setup.lattice
    has_more = setup.mesh or setup.source.primitives or steps or job.recipe.point_radius.value or job.volume_path
    if setup.cloud and not has_more and isinstance(output, PointsOutput) and output.average:
        return Repairs(), averaged(setup.cloud, lattice, output.attributes, device)
    context = Context(job, setup.scale, lattice, device)
    key = context.key_of(setup.source)
    level_set = start = context.level_set(setup.source, setup.mesh, setup.bytes_per_face)
    for done, (where, step) in enumerate(steps.items(), 1):
        announce(where, done / (len(steps) + 2))
        with blaming(where), stage(step.name, device):
            key = key, context.key_of(step)
            level_set = cache.remembered(key, partial(step.apply, level_set, context))
        cache.trim()
    announce("Writing the volume" if job.volume_path else "Meshing", 1 - 1 / (len(steps) + 2))
    if job.volume_path:
        level_set.save(job.volume_path, fog=getattr(output, "fog", False))
    result: Output
    with blaming("Output"), stage("meshing", device):
        if isinstance(output, BlocksOutput | PointsOutput) and not job.volume_path:
            make = blocks if isinstance(output, BlocksOutput) else centres
            result = make(level_set.surface, lattice, output.attributes)
        else:
            result = level_set.to_output(setup.options)
    if job.marks_repairs:
        result = with_repairs_marked(result, start.surface, lattice.voxel_size)
    return level_set.repairs, result


def _leave_nothing(job: Job, seconds: float) -> Report:
    """An animation needs a file for every frame."""
    device, note = choose_device(job.resources.device)
    if job.volume_path:
        from ..voxels import Voxels

        Voxels.from_cells([], device=device).save(job.volume_path)
    return Report(0, job.longest_side, 0, 0, 0, describe(device), note, Repairs(), seconds)
