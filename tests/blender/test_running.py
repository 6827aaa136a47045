"""The worker process, as Blender starts it."""

import time

import pytest
from shapes import box

from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.jobs.job import Job
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.scene.jobs import running


def test_the_worker_starts_whatever_python_the_environment_names(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONHOME", str(tmp_path))
    running.submit(Job(Geometry(*box()), Recipe.from_json({"voxel_size": 0.05})))
    while not (outcome := running.client().poll()):
        time.sleep(0.01)
    assert outcome[1].volume == pytest.approx(8, rel=0.01)
