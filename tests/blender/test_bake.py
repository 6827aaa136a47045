"""Baking animations from the interface."""

from pathlib import Path

import bpy
import pytest
from checks import volume
from objects import add, read_file, run, state
from shapes import box

from voxelsmith.backend import LevelSet


@pytest.fixture
def grower():
    source = add(box())
    for frame, size in ((4, 0), (5, 1), (6, 0.5), (7, 0)):
        source.scale = [size] * 3
        source.keyframe_insert("scale", frame=frame)
    bpy.context.scene.frame_start, bpy.context.scene.frame_end = 4, 7
    bpy.context.scene.frame_set(5)
    return source


def test_a_volume_plays_the_baked_stack(grower, tmp_path):
    run(0.05, steps=[{"type": "offset", "distance": -0.1}])
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    assert bpy.ops.voxelsmith.bake() == {"FINISHED"}
    player, played = bpy.context.object, []
    assert bpy.context.scene.frame_current == 5
    assert player.data.filepath.startswith("//")
    for frame in (5, 6):
        bpy.context.scene.frame_set(frame)
        played.append(Path(player.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.grids.frame_filepath))
    assert [LevelSet.load(each).volume for each in played] == pytest.approx([1.8**3, 0.8**3], rel=0.04)
    assert len(list(played[0].parent.iterdir())) == 4


def test_numbered_meshes_leave_the_scene_and_earlier_bakes_alone(grower, tmp_path):
    bpy.context.scene.voxelsmith.voxel_size_percent = 2
    before = state()
    for _ in range(2):
        bpy.ops.voxelsmith.bake(directory=str(tmp_path), format=".ply")
    assert state() == before
    assert len(list(tmp_path.rglob("*.ply"))) == 8
    meshes = [read_file(tmp_path / "Source_bake_2" / f"Source_000{frame}.ply") for frame in (5, 6)]
    assert [volume(each) for each in meshes] == pytest.approx([8, 1], rel=0.02)
    assert len(meshes[0][1]) / len(meshes[1][1]) == pytest.approx(4, rel=0.1)


def test_a_refusal_leaves_nothing(grower, tmp_path):
    run(0.05, steps=[{"type": "hollow", "thickness": 0.7}])
    before = state()
    with pytest.raises(RuntimeError, match="Save the file first"):
        bpy.ops.voxelsmith.bake()
    with pytest.raises(RuntimeError, match="Frame 6: Step 1"):
        bpy.ops.voxelsmith.bake(directory=str(tmp_path))
    assert (state(), bpy.context.scene.frame_current, list(tmp_path.iterdir())) == (before, 5, [])
