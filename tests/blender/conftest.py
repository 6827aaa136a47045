"""An empty scene with the add-on registered, and a user folder of its own."""

import pytest

import voxelsmith


@pytest.fixture(autouse=True)
def scene(tmp_path_factory, monkeypatch):
    import bpy  # Late: pytest-blender first loads this file outside Blender.

    monkeypatch.setenv("BLENDER_USER_RESOURCES", str(tmp_path_factory.mktemp("blender")))
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    voxelsmith.register()
    yield bpy.context.scene
    voxelsmith.unregister()


@pytest.fixture
def in_this_process(monkeypatch):
    """Run commands without a process for each, which would add a minute. Those in test_batch.py have one."""
    from voxelsmith.cli import batch
    from voxelsmith.cli.runners import convert

    monkeypatch.setattr(
        batch, "run_here", lambda tasks, _jobs, device, _tell: (convert.attempt(each, device) for each in tasks)
    )
