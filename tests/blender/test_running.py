"""The worker process, as Blender starts it."""

import time

import bpy
import pytest
from shapes import box

import voxelsmith
from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.jobs.job import Job
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.scene.jobs import live, running


def test_the_worker_starts_whatever_python_the_environment_names(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONHOME", str(tmp_path))
    running.submit(Job(Geometry(*box()), Recipe.from_json({"voxel_size": 0.05})))
    while not (outcome := running.client().poll()):
        time.sleep(0.01)
    assert outcome[1].volume == pytest.approx(8, rel=0.01)


def test_esc_reaches_a_live_update_and_disabling_stops_its_timer(monkeypatch):
    """Both find the module by its name, so as not to import it."""
    assert not bpy.ops.voxelsmith.cancel_update.poll()
    monkeypatch.setattr(live.state, "job", object())
    assert bpy.ops.voxelsmith.cancel_update.poll()
    live.wake()
    voxelsmith.unregister()
    assert not bpy.app.timers.is_registered(live.tick)
