"""Run jobs on meshes that are given as arrays."""

import numpy as np

from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.jobs.job import Job
from voxelsmith.backend.jobs.run import run_job
from voxelsmith.backend.recipe.recipe import Recipe


def geometry(mesh):
    return mesh if isinstance(mesh, Geometry) else Geometry(mesh[0].astype(np.float32), mesh[1].astype(np.int32))


def run(mesh, recipe="", named=None, **options):
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.from_json(recipe or {})
    table = {name: geometry(named[name.name]) for _, _, name in recipe.names()}
    return run_job(Job(geometry(mesh), recipe, table, **options))
