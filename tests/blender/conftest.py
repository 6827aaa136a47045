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
