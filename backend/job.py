"""Run a recipe: the one path behind every button, command and script."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import warp as wp

from . import cache
from .context import Context
from .devices import choose_device, describe, run_with_fallback
from .errors import VoxelsmithError
from .inputs import Geometry, Job
from .lattice import Lattice, checked_voxel_size
from .lengths import Scale
from .level_set import LevelSet
from .limits import BAND_BYTES, MESH_BYTES
from .mesh import QuadMesh, SourceMesh, TriangleMesh, source_mesh
from .report import Report, count_of, stage, timed_stages
from .settings import blaming
from .shapes import Shape
from .tools.analytic import require_finite


def run_job(job: Job) -> tuple[QuadMesh | TriangleMesh, Report]:
    """Give the result's surface, and the account of making it."""
    start, recipe = time.perf_counter(), job.recipe
    choose_device(job.device)
    with timed_stages() as stages:
        with stage("repair"):
            source = _with_listed_sources(job)
            mesh = None if source.primitives and len(source.faces) == 0 else source_mesh(source.vertices, source.faces)
        scale, lattice = _lay_out(job, source, mesh)

        def compute(device: wp.Device) -> tuple[LevelSet, QuadMesh | TriangleMesh]:
            context = Context(job, scale, lattice, device)
            key = context.key_of(source)
            level_set = context.level_set(source, mesh, MESH_BYTES + BAND_BYTES * bool(recipe.steps or job.volume_path))
            for number, step in enumerate(recipe.steps, 1):
                key = key, context.key_of(step)
                with blaming(f"Step {number} ({step.name})"), stage(step.name, device):
                    level_set = cache.remembered(key, partial(step.apply, level_set, context))
                cache.trim()
            if job.volume_path:
                level_set.save(job.volume_path)
            return level_set, level_set.to_output()

        try:
            (level_set, result), device, note = run_with_fallback(compute, job.device)
        finally:
            cache.trim()
    invalid = level_set.repairs.invalid_vertices
    warning = f"Dropped the faces at {count_of(invalid, 'vertex', 'vertices')} whose position is not a finite number"
    return result, Report(
        voxel_size=scale.voxel_size,
        volume=result.volume,
        faces=len(result.faces),
        device=describe(device),
        device_note=note,
        repairs=level_set.repairs,
        seconds=time.perf_counter() - start,
        stages=stages,
        warnings=(warning,) if invalid else (),
    )


def _with_listed_sources(job: Job) -> Geometry:
    parts = [job.source]
    for item in job.recipe.sources.items:
        if isinstance(item, Shape):
            with blaming("Sources, whose lengths cannot be in vx or %"):
                parts.append(Geometry(primitives=(item.place(Scale(job.metres_per_unit, np.nan), job.frame),)))
        elif item in job.named:
            parts.append(job.named[item])
        else:
            raise VoxelsmithError(f"The source {item.name!r} is missing")
    return Geometry.of(parts)


def _lay_out(job: Job, source: Geometry, mesh: SourceMesh | None) -> tuple[Scale, Lattice]:
    corners = np.concatenate([each.box for each in source.primitives] + ([[mesh.low, mesh.high]] if mesh else []))
    require_finite(corners)
    scale = Scale(job.metres_per_unit, float(np.ptp(corners, axis=0).max()))
    voxel_size = checked_voxel_size(job.recipe.voxel_size.resolve(scale), scale.longest_side)
    return replace(scale, voxel_size=voxel_size), Lattice.around(corners.min(axis=0), corners.max(axis=0), voxel_size)
