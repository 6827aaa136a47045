"""Run a recipe: the one path behind every button, command and script."""

import math
import time
from contextvars import copy_context
from dataclasses import replace
from functools import partial

import numpy as np
import warp as wp

from ..kernels.binning import bounds
from ..kernels.launch import CORES, thread_count
from . import cache
from .blocks import averaged, blocks, centres
from .clouds import finite_cloud
from .context import Context, mesh_of
from .costs import BAND_BYTES, MESH_BYTES
from .devices import choose_device, describe, run_with_fallback
from .errors import VoxelsmithError
from .inputs import Geometry, Job
from .lattice import Lattice, checked_voxel_size
from .lengths import Scale
from .limits import memory_budget
from .mesh import SourceMesh
from .meshing import Form
from .outputs import Output
from .primitive import Primitive
from .recipe import BlocksOutput, MeshOutput, PointsOutput
from .report import Repairs, Report, announce, count_of, stage, timed_stages
from .settings import blaming
from .shapes import Shape
from .tools.analytic import require_finite

_PREVIEW_FACES = 10_000


def run_job(job: Job) -> tuple[Output, Report]:
    """Give the result's surface, and the account of making it."""
    choose_device(job.resources.device)
    try:
        with timed_stages() as stages:
            return copy_context().run(_run, job, stages)
    finally:
        cache.trim()


def _run(job: Job, stages: dict[str, float]) -> tuple[Output, Report]:
    start, recipe, steps = time.perf_counter(), job.recipe, job.recipe.numbered_steps()
    thread_count.set(job.resources.threads or CORES)
    memory_budget.set(job.resources.memory_bytes or math.inf)
    announce("Making a solid", 0)
    with stage("repair"):
        source = _with_listed_sources(job)
        mesh = run_with_fallback(partial(mesh_of, source), job.resources.device)[0]
        cloud, lost_points = finite_cloud(source) if source.clouds else (None, 0)
    scale, lattice = _lay_out(job, source, mesh, cloud)

    def compute(device: wp.Device) -> tuple[Repairs, Output]:
        is_only_points = cloud and not (
            mesh or source.primitives or steps or recipe.point_radius.value or job.volume_path
        )
        if cloud and is_only_points and isinstance(recipe.output, PointsOutput) and recipe.output.average:
            return Repairs(), averaged(cloud, lattice, recipe.output.attributes, device)
        context = Context(job, scale, lattice, device)
        key, form = context.key_of(source), _form_of(context)
        extra = form.bytes_per_face + _looks_bytes(source) + BAND_BYTES * bool(steps or job.volume_path)
        level_set = context.level_set(source, mesh, MESH_BYTES + job.export_bytes + extra)
        for done, (where, step) in enumerate(steps.items(), 1):
            announce(where, done / (len(steps) + 2))
            with blaming(where), stage(step.name, device):
                key = key, context.key_of(step)
                level_set = cache.remembered(key, partial(step.apply, level_set, context))
            cache.trim()
        announce("Writing the volume" if job.volume_path else "Meshing", 1 - 1 / (len(steps) + 2))
        if job.volume_path:
            level_set.save(job.volume_path, fog=getattr(recipe.output, "fog", False))
        with blaming("Output"), stage("meshing", device):
            if isinstance(recipe.output, BlocksOutput | PointsOutput) and not job.volume_path:
                make = blocks if isinstance(recipe.output, BlocksOutput) else centres
                return level_set.repairs, make(level_set.body, lattice, recipe.output.attributes)
            return level_set.repairs, level_set.to_output(form)

    (repairs, result), device, note = run_with_fallback(compute, job.resources.device)
    repairs += Repairs(invalid_vertices=lost_points)
    invalid = repairs.invalid_vertices
    warning = f"Dropped the faces at {count_of(invalid, 'vertex', 'vertices')} whose position is not a finite number"
    return result, Report(
        voxel_size=scale.voxel_size,
        longest_side=scale.longest_side,
        volume=result.volume,
        faces=len(result.faces),
        vertices=len(result.positions),
        device=describe(device),
        device_note=note,
        repairs=repairs,
        seconds=time.perf_counter() - start,
        stages=stages,
        warnings=(warning,) if invalid else (),
        is_preview=lattice.voxel_size != scale.voxel_size,
    )


def _form_of(context: Context) -> Form:
    output = context.job.recipe.output
    if context.job.volume_path or not isinstance(output, MeshOutput):
        return Form()
    return replace(Form(**vars(output)), tolerance=output.tolerance.resolve(context.scale) / context.lattice.voxel_size)


def _looks_bytes(source: Geometry) -> float:
    """Give the bytes for each face of a result: its layers here and in Blender, and its anchors."""
    layers = [each for each in source.looks.layers.values() if not each.is_uniform]
    sizes = (1 if each.kind == "GROUP" else 8 * each.values.shape[-1] * (1 + 3 * each.is_at_corners) for each in layers)
    return sum(sizes) + 80 * bool(layers)


def _with_listed_sources(job: Job) -> Geometry:
    parts = [job.source]
    for item in job.recipe.sources.items:
        if isinstance(item, Shape):
            with blaming("Sources, whose lengths cannot be in vx or %"):
                parts.append(Geometry(primitives=(Primitive.of(item, Scale(job.metres_per_unit, np.nan), job.frame),)))
        elif item in job.named:
            parts.append(job.named[item])
        else:
            raise VoxelsmithError(f"The source {item.name!r} is missing")
    return Geometry.of(parts)


def _lay_out(job: Job, source: Geometry, mesh: SourceMesh | None, cloud: Geometry | None) -> tuple[Scale, Lattice]:
    boxes = [each.box for each in source.primitives] + ([[mesh.low, mesh.high]] if mesh else [])
    if cloud:
        radius = job.recipe.point_radius
        margin = 0 if radius.unit in ("vx", "%") else radius.resolve(Scale(job.metres_per_unit, np.nan))
        boxes.append(bounds(cloud.vertices) + margin * np.array([[-1], [1]]))
    corners = np.concatenate(boxes)
    require_finite(corners)
    scale = Scale(job.metres_per_unit, float(np.ptp(corners, axis=0).max()))
    voxel_size = job.recipe.voxel_size.resolve(scale)
    if scale.longest_side == 0 and not voxel_size > 0:
        raise VoxelsmithError("The points all lie in one place, so the voxel size must be given as a length")
    voxel_size = checked_voxel_size(voxel_size, scale.longest_side or voxel_size)
    size = (
        max(voxel_size, _preview_size(mesh, scale.longest_side))
        if job.is_preview and scale.longest_side
        else voxel_size
    )
    lattice = Lattice.around(corners.min(axis=0), corners.max(axis=0), size)
    if job.recipe.shows_cells:  # Cubes then meet at the source's origin, and a box of whole voxels keeps its size.
        lattice = replace(lattice, origin=(size / 2,) * 3)
    return replace(scale, voxel_size=voxel_size), lattice


def _preview_size(mesh: SourceMesh | None, longest_side: float) -> float:
    """Give a size in coarse steps, so that small changes leave the lattice, and with it the cache, as they are."""
    lines = 4 * longest_side**2
    if mesh:
        step = len(mesh.faces) // 2000 + 1
        a, b, c = mesh.vertices.take(mesh.faces[::step].T, axis=0).astype(float)
        lines = step * abs(np.cross(b - a, c - a)).sum() / 2
    size = min(max(math.sqrt(lines / _PREVIEW_FACES), longest_side * 1e-9), longest_side / 16)
    return 2 ** (round(3 * math.log2(size)) / 3)
