"""Run a job from its sources to its output, and report on it.

Here and in what this calls, kernels that a plain remesh does not launch are imported late: defining them takes time.
"""

import math
import time
from collections.abc import Iterator
from contextvars import copy_context
from dataclasses import replace
from functools import partial

import numpy as np
import warp as wp

from ...kernels import CORES
from ...kernels.core.launch import thread_count
from .. import cache
from ..errors import EmptyError
from ..geometry.meshes import Output, PolygonMesh, VolumeFile
from ..recipe.outputs import PointsOutput
from ..runtime.budget import memory_budget
from ..runtime.devices import choose_device, describe, run_with_fallback
from ..runtime.progress import announce, stage, timed_stages
from ..runtime.report import Repairs, Report, count_of
from .evaluate import JobEvaluator
from .job import Job
from .outputs import make_output
from .setup import JobSetup
from .workload import workload_of

_NOTHING = PolygonMesh(np.zeros(3), np.empty((0, 3), np.float32), np.empty((0, 3), np.int32), 0, 0)


def run_job(job: Job) -> tuple[Output, Report]:
    """Return the job's output, and the account of making it."""
    choose_device(job.resources.device)
    try:
        with timed_stages() as stages:
            return copy_context().run(_run_within_limits, job, stages)
    finally:
        cache.trim()


def _run_within_limits(job: Job, stages: dict[str, float]) -> tuple[Output, Report]:
    thread_count.set(job.resources.threads or CORES)
    memory_budget.set(job.resources.memory_bytes or math.inf)
    if job.checking:
        from .checking import run_check  # Late, since few jobs need its kernels.

        return run_check(job, job.checking, stages)
    if not job.sculpting:
        return _run(job, stages)
    from .sculpting import run_sculpting  # Late, since few jobs need its kernels.

    start = time.perf_counter()
    output, report = run_sculpting(job, job.sculpting, partial(_run, stages=stages))
    return output, replace(report, seconds=time.perf_counter() - start)


def _run(job: Job, stages: dict[str, float]) -> tuple[Output, Report]:
    start = time.perf_counter()
    announce("Making a solid", 0)
    try:
        (setup, repairs, output), device, note = run_with_fallback(
            partial(_compute, job), job.resources.device, partial(workload_of, job)
        )
    except EmptyError:
        if not job.may_be_empty:
            raise
        return _NOTHING, _leave_nothing(job, time.perf_counter() - start)
    repairs += Repairs(invalid_vertices=setup.source.lost_points)
    return output, Report(
        voxel_size=setup.scale.voxel_size,
        longest_side=setup.scale.longest_side,
        volume=output.volume,
        faces=output.counts[0],
        vertices=output.counts[1],
        device=describe(device),
        device_note=note,
        repairs=repairs,
        seconds=time.perf_counter() - start,
        stages=stages,
        warnings=tuple(_warnings(job, repairs)),
        is_preview=setup.lattice.voxel_size != setup.scale.voxel_size,
        kept_share=output.kept_share,
    )


def _warnings(job: Job, repairs: Repairs) -> Iterator[str]:
    if repairs.invalid_vertices:
        invalid = count_of(repairs.invalid_vertices, "vertex", "vertices")
        yield f"Dropped {invalid} whose position is not a finite number, with any faces there"
    if unused := sum(each.unused_points for each in (job.source, *job.named.values())):
        yield f"Left out {count_of(unused, 'point', 'points')} without faces. Points need a point_radius"


def _compute(job: Job, device: wp.Device) -> tuple[JobSetup, Repairs, Output]:
    with stage("repair"):
        setup = JobSetup.of(job, device)
    steps, cloud = job.recipe.numbered_steps(), setup.source.cloud
    has_more = setup.geometry.has_surfaces or setup.geometry.primitives or steps or job.recipe.point_radius.value
    if cloud and not has_more and isinstance(job.output, PointsOutput) and job.output.average:
        from ..meshing.blocks import averaged

        return setup, Repairs(), averaged(cloud, setup.lattice, job.output.attributes, device)

    evaluator = JobEvaluator(setup.scale, setup.lattice, device, job.down, job, setup)
    start = evaluator.source() if job.marks_repairs else None
    result = evaluator.result()
    activity = "writing the volume" if job.volume_path else "meshing"
    announce(activity.capitalize(), 1 - 1 / (len(steps) + 2))
    with stage(activity, device):
        output = make_output(job.output, result, evaluator)
    if start and not isinstance(output, VolumeFile):
        from ..meshing.repair_marks import with_repairs_marked

        output = with_repairs_marked(output, start.surface, setup.lattice)
    return setup, result.repairs, output


def _leave_nothing(job: Job, seconds: float) -> Report:
    """An animation needs a file for every frame."""
    device, note = choose_device(job.resources.device)
    if job.volume_path:
        from ..voxels import Voxels  # Late, since few jobs need its kernels.

        Voxels.from_cells([], device=device).save(job.volume_path)
    return Report(0, job.longest_side, 0, 0, 0, describe(device), note, Repairs(), seconds)
