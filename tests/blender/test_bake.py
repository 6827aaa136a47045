"""Baking animations from the interface."""

from pathlib import Path

import bpy
import pytest
from checks import volume
from objects import add, link, read_file, run, select, state
from shapes import box

from voxelsmith.backend import LevelSet
from voxelsmith.backend.io.vdb.reading import openvdb
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.scene.jobs.baking import plan_bake
from voxelsmith.scene.jobs.plans import Plan
from voxelsmith.scene.jobs.running import run_now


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


@pytest.mark.parametrize("has_stack", [False, True])
@pytest.mark.parametrize("adds_fog", [False, True])
def test_a_mesh_that_is_baked_to_a_volume_can_show_as_fog(grower, tmp_path, has_stack, adds_fog):
    chosen, recipe = [run(0.1) if has_stack else grower], Recipe.from_json({"voxel_size": 0.1})
    plan = plan_bake(chosen, recipe, range(4, 6), str(tmp_path), ".vdb", adds_fog=adds_fog)
    while isinstance(plan, Plan):
        plan = plan.finish(*run_now(plan.job))
    names = [each.name for each in openvdb().readAllGridMetadata(str(next(tmp_path.rglob("*_0005.vdb"))))]
    assert ("density" in names) == bool(bpy.context.object.data.materials) == adds_fog


def test_a_source_that_has_no_faces_yet_is_refused_for_this_frame():
    add(box()).modifiers.new("Build", "BUILD")
    with pytest.raises(RuntimeError, match="no faces in 'Source' in this frame"):
        run()


def test_numbered_meshes_leave_earlier_bakes_alone(grower, tmp_path):
    bpy.context.scene.voxelsmith.voxel_size_percent = 2
    for _ in range(2):
        grower.hide_set(False)
        select(grower)
        bpy.ops.voxelsmith.bake(directory=str(tmp_path), format=".ply")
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


def vanishing(kind):
    """Give a box from 0 to 2 that is gone in frame 2."""
    if kind == "shape":
        cutter = link(None, "Cutter", empty_display_type="CUBE", location=(1, 1, 1))
    else:
        cutter = add(box(), "Cutter", location=(1, 1, 1))
    if kind in ("mesh", "shape"):
        owner, name, values = cutter, "scale", ((1, 1, 1), (0, 0, 0))
    elif kind == "masked":
        owner, name, values = cutter.modifiers.new("Mask", "MASK"), "show_viewport", (False, True)
        owner.vertex_group = cutter.vertex_groups.new().name
    else:
        cutter.shape_key_add()
        owner, name, values = cutter.shape_key_add(), "value", (0, 1)
        owner.data.foreach_set("co", [0] * 24)
    for frame, value in enumerate(values, 1):
        setattr(owner, name, value)
        owner.keyframe_insert(name, frame=frame)
    bpy.context.scene.frame_set(1)
    return cutter


def baked_volumes(folder):
    bpy.ops.voxelsmith.bake(directory=str(folder), frame_start=1, frame_end=2, format=".stl")
    paths = sorted(folder.rglob("*.stl"))
    return pytest.approx([volume(read_file(each)) if each.stat().st_size > 84 else 0 for each in paths], rel=0.03)


@pytest.mark.parametrize("kind", ["mesh", "shape", "masked", "collapsed"])
@pytest.mark.parametrize(
    ("step", "volumes"),
    [
        ({"type": "difference", "operand": "Cutter"}, [7, 8]),
        ({"type": "difference", "operand": ["Cutter", "Other"]}, [6, 7]),
        ({"type": "union", "operand": "Cutter", "blend": 0.01}, [15, 8]),
        ({"type": "intersection", "operand": "Cutter"}, [1, 0]),
    ],
    ids=["difference", "one of two", "union", "intersection"],
)
def test_an_operand_that_vanishes_counts_as_nothing(tmp_path, kind, step, volumes):
    vanishing(kind), add(box(), "Other", location=(-1, -1, -1)), add(box())
    run(0.07, steps=[step])
    assert baked_volumes(tmp_path) == volumes


def test_a_mask_that_vanishes_lets_nothing_change(scene):
    vanishing("mesh"), add(box())
    result = run(0.07, steps=[{"type": "offset", "distance": 0.3, "mask": "Cutter"}])
    assert result.voxelsmith.report["volume"] > 8.5
    scene.frame_set(2)
    bpy.ops.voxelsmith.update()
    assert result.voxelsmith.report["volume"] == pytest.approx(8, rel=0.01)


def test_a_union_outlasts_a_source_that_vanishes(tmp_path):
    add(box(), "Other")
    select(vanishing("mesh"))
    run(0.07, steps=[{"type": "fill_cavities"}, {"type": "union", "operand": "Other"}])
    assert baked_volumes(tmp_path) == [15, 8]


def test_a_result_among_the_inputs_follows_the_frames(tmp_path):
    vanishing("mesh"), add(box())
    inner = run(0.07, steps=[{"type": "difference", "operand": "Cutter"}])
    run(0.07)
    assert baked_volumes(tmp_path) == [7, 8]
    assert inner.voxelsmith.report["volume"] == pytest.approx(7, rel=0.02)
