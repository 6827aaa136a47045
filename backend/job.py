"""Run a recipe on a mesh: the one path behind every button, command and script."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import warp as wp

from .devices import choose_device, describe, run_with_fallback
from .lengths import Scale
from .level_set import LevelSet
from .limits import BAND_BYTES, MESH_BYTES
from .mesh import QuadMesh, source_mesh
from .recipe import Recipe
from .report import Report, count_of, stage, timed_stages
from .settings import blaming
from .solid import make_solid


@dataclass(frozen=True)
class Job:
    """A recipe and all that it needs. With a `volume_path`, the level set is written there."""

    vertices: np.ndarray
    faces: np.ndarray
    recipe: Recipe
    metres_per_unit: float = 1.0
    volume_path: Path | None = None
    device: str | None = None


def run_job(job: Job) -> tuple[QuadMesh, Report]:
    """Give the result's surface, and the account of making it."""
    start, recipe = time.perf_counter(), job.recipe
    choose_device(job.device)
    with timed_stages() as stages:
        with stage("repair"):
            source = source_mesh(job.vertices, job.faces)
        scale = Scale(job.metres_per_unit, source.longest_side)
        scale = replace(scale, voxel_size=recipe.voxel_size.resolve(scale))
        bytes_per_face = MESH_BYTES + BAND_BYTES * bool(recipe.steps or job.volume_path)

        def compute(device: wp.Device) -> tuple[LevelSet, QuadMesh]:
            level_set = LevelSet(*make_solid(source, scale.voxel_size, recipe.surfaces, bytes_per_face, device))
            for number, step in enumerate(recipe.steps, 1):
                with blaming(f"Step {number} ({step.name})"):
                    level_set = step.apply(level_set, scale)
            if job.volume_path:
                level_set.save(job.volume_path)
            return level_set, level_set.to_quads()

        (level_set, mesh), device, note = run_with_fallback(compute, job.device)
    invalid = level_set.repairs.invalid_vertices
    warning = f"Dropped the faces at {count_of(invalid, 'vertex', 'vertices')} whose position is not a finite number"
    return mesh, Report(
        voxel_size=scale.voxel_size,
        volume=mesh.volume,
        faces=len(mesh.corner_vertices) // 4,
        device=describe(device),
        device_note=note,
        repairs=level_set.repairs,
        seconds=time.perf_counter() - start,
        stages=stages,
        warnings=(warning,) if invalid else (),
    )
