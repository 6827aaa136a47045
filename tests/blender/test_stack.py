"""Editing, keeping and sharing stacks."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import bpy
import numpy as np
import pytest
from checks import assert_solid, volume
from objects import add, link, read_file, run, select, world_mesh
from shapes import box, data_file, sphere

import voxelsmith
from voxelsmith.backend import LevelSet
from voxelsmith.backend.io.vdb.reading import openvdb
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.scene.data import volume_files
from voxelsmith.scene.jobs import estimates
from voxelsmith.scene.stack import presets

CUT = {"type": "difference", "operand": "Cutter"}


def updated(result):
    select(result)
    bpy.ops.voxelsmith.update()
    return pytest.approx(volume(world_mesh(bpy.context.object)), rel=0.01)


def steps_of(result):
    return json.loads(result.voxelsmith.recipe)["steps"]


@pytest.fixture
def result():
    add(box((0, 0, 0), (2, 2, 2)), "Cutter"), add(box())
    return run(0.03, steps=[CUT])


def test_steps_are_added_edited_moved_muted_and_removed(result):
    ops, rows = bpy.ops.voxelsmith, result.voxelsmith.steps
    ops.step_add(type="offset")
    rows[1].offset.distance_unit = "LENGTH"
    assert rows[1].offset.distance == pytest.approx(0.03)
    rows[1].offset.distance = -0.25
    ops.step_edit(index=1, action="UP")
    assert updated(result) == 1.5**3 - 0.75**3
    ops.step_edit(index=0, action="DUPLICATE")
    assert updated(result) == 1 - 0.5**3
    rows[2].difference.mute = True
    assert updated(result) == 1
    ops.step_edit(index=1, action="DOWN")
    ops.step_edit(index=0, action="REMOVE")
    assert [(step["type"], step["mute"]) for step in steps_of(result)] == [("difference", True), ("offset", False)]


def test_lists_in_a_step(result):
    bpy.context.scene.cursor.location = (-1, -1, -1)
    bpy.ops.voxelsmith.item_add(step=0, setting="operand", shape="box")
    assert updated(result) == 7 - 0.4**3
    bpy.ops.voxelsmith.item_remove(step=0, setting="operand", index=0)
    result.voxelsmith.steps[0].difference.operand = "Missing"
    with pytest.raises(RuntimeError):
        bpy.ops.voxelsmith.update()
    assert (result.voxelsmith.error_step, "'Missing'" in result.voxelsmith.error) == (1, True)


def test_sources_are_added_shown_and_removed(result):
    extra = add(box(), "Extra", location=(5, 0, 0))
    result.voxelsmith.new_source = "Extra"
    assert (updated(result), extra.hide_get()) == (15, True)
    bpy.ops.voxelsmith.show_sources()
    assert not extra.hide_get()
    bpy.ops.voxelsmith.source_remove()
    assert updated(result) == 8


def test_apply_leaves_a_plain_object(result):
    bpy.ops.voxelsmith.apply()
    assert not (result.is_property_set("voxelsmith") or result.data.keys() or bpy.ops.voxelsmith.update.poll())
    assert volume(world_mesh(result)) == pytest.approx(7, rel=0.01)


def test_apply_first_runs_the_steps_that_are_pending(result):
    result.voxelsmith.steps[0].difference.mute = True
    bpy.ops.voxelsmith.apply()
    assert volume(world_mesh(result)) == pytest.approx(8, rel=0.01)


@pytest.mark.parametrize("change", ["both moved", "origin set"])
def test_the_result_stays_on_its_sources(change):
    source = add(box(), location=(3, 0, 0))
    result = run(0.1)
    if change == "both moved":
        source.location.x = result.location.x = 8
    else:
        bpy.ops.object.origin_set(type="ORIGIN_CURSOR")
    updated(result)
    assert world_mesh(result)[0].mean(axis=0) == pytest.approx(source.location, abs=0.01)


def test_a_result_with_modifiers_is_kept_when_the_output_changes(result):
    result.modifiers.new("Array", "ARRAY")
    bpy.ops.voxelsmith.convert_to_volume()
    assert (len(result.modifiers), bpy.context.object.voxelsmith.sources[0].object) == (1, result)


def test_a_packed_volume_gives_way_to_its_update():
    add(box())
    data = run(0.1, output={"type": "volume"}).data
    bpy.ops.file.pack_all()
    bpy.ops.voxelsmith.offset()
    assert data.packed_file is None
    assert data.grids.load()


def test_renamed_and_deleted_operands(result):
    cutter = bpy.data.objects["Cutter"]
    cutter.name = "Knife"
    add(box(), "Cutter", location=(9, 0, 0))
    assert updated(result) == 7
    cutter.name = "Old"
    bpy.data.objects.remove(cutter)
    with pytest.raises(RuntimeError, match="deleted"):
        updated(result)
    assert (result.voxelsmith.error_step, volume(world_mesh(result))) == (1, pytest.approx(7, rel=0.01))


@pytest.mark.parametrize("linked", [False, True])
def test_a_duplicate_has_its_own_stack_and_place(result, linked):
    bpy.ops.object.duplicate(linked=linked)
    twin = bpy.context.object
    twin.location.x = 10
    twin.voxelsmith.steps[0].difference.mute = True
    assert (updated(twin), updated(result)) == (8, 7)
    assert twin.location.x == pytest.approx(10)


def test_appending_among_objects_of_the_same_names(result, tmp_path):
    name, path = result.name, str(tmp_path / "library.blend")
    bpy.ops.wm.save_as_mainfile(filepath=path)
    bpy.ops.wm.read_homefile(use_empty=True)
    add(sphere(), "Cutter"), add(sphere(), "Source")
    bpy.ops.wm.append(directory=f"{path}/Object/", filename=name)
    assert updated(bpy.data.objects[name]) == 7


def test_a_stack_cannot_depend_on_itself(result):
    second = run(0.05)
    result.voxelsmith.steps[0].difference.operand = second.name
    result.hide_set(False)
    with pytest.raises(RuntimeError, match="cannot depend on itself"):
        updated(result)


def test_a_file_opens_without_the_add_on_and_keeps_its_stacks(result, tmp_path):
    name, path = result.name, str(tmp_path / "work.blend")
    bpy.ops.wm.save_as_mainfile(filepath=path)
    voxelsmith.unregister()
    bpy.ops.wm.open_mainfile(filepath=path)
    assert volume(world_mesh(bpy.data.objects[name])) == pytest.approx(7, rel=0.01)
    bpy.ops.wm.save_mainfile()
    voxelsmith.register()
    bpy.ops.wm.open_mainfile(filepath=path)
    assert (bpy.data.objects[name].voxelsmith.format, updated(bpy.data.objects[name])) == (1, 7)


def test_a_later_format_is_left_alone(result):
    result.voxelsmith.format = 2
    with pytest.raises(RuntimeError, match="later version"):
        updated(result)


def test_a_button_never_discards_edits_made_by_hand(result):
    result.data.vertices[0].co.x -= 0.01
    bpy.ops.voxelsmith.smooth(voxel_size_percent=3)
    assert [each.object for each in bpy.context.object.voxelsmith.sources] == [result]


def test_remesh_in_place_from_sculpt_mode():
    parent = link(None, "Parent", rotation_euler=(1, 2, 3))
    sculpt = add(box(), "Head", parent=parent, scale=(-1, 2, 0.5))
    sculpt.modifiers.new("Array", "ARRAY").relative_offset_displace = (2, 0, 0)
    bpy.ops.object.mode_set(mode="SCULPT")
    bpy.ops.voxelsmith.remesh_in_place(voxel_size_percent=1)
    assert (sculpt.mode, sculpt.name, sculpt.parent, len(sculpt.modifiers)) == ("SCULPT", "Head", parent, 1)
    bpy.ops.object.mode_set(mode="OBJECT")
    assert -volume(world_mesh(sculpt)) == pytest.approx(16, rel=0.01)
    assert len(sculpt.data.polygons) == pytest.approx(2 * (50 * 100 + 50 * 25 + 25 * 100), rel=0.06)
    sculpt.shape_key_add()
    with pytest.raises(RuntimeError, match="shape keys"):
        bpy.ops.voxelsmith.remesh_in_place()


@pytest.mark.parametrize("how", ["first", "as", "as without remapping", "copy"])
def test_volume_files_follow_the_blend(tmp_path, how):
    add(box())
    name, folder = run(0.1, output={"type": "volume"}).name, tmp_path / "deep" / "new"
    folder.mkdir(parents=True)
    (tmp_path / "old").mkdir()
    if how != "first":
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "old" / "work.blend"))
    bpy.ops.wm.save_as_mainfile(
        filepath=str(folder / "work.blend"), relative_remap="remap" not in how, copy=how == "copy"
    )
    assert volume_files.path_of(bpy.data.objects[name].data).parents[1].name == ("old" if how == "copy" else "new")
    shutil.rmtree(tmp_path / "old")
    bpy.ops.wm.open_mainfile(filepath=str(folder.rename(tmp_path / "moved") / "work.blend"))
    data = bpy.data.objects[name].data
    assert data.filepath.replace("\\", "/").startswith("//voxelsmith/")
    assert data.grids.load()


def test_updates_do_not_fill_the_disk_or_delete_what_was_saved(tmp_path):
    bpy.context.preferences.edit.undo_steps = 3
    add(box())
    saved = run(0.2, output={"type": "volume"})
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "work.blend"))
    first = volume_files.path_of(saved.data)
    for _ in range(20):
        bpy.ops.voxelsmith.update()
    assert first.exists()
    assert len(list(first.parent.iterdir())) <= 7


@pytest.mark.parametrize("suffix", [".vdb", ".nvdb"])
def test_export_is_in_world_space(tmp_path, suffix):
    add(box((0, 0, 0), (1, 2, 3)), location=(5, 0, 0), rotation_euler=(0, 0, np.pi / 2))
    run(0.05, output={"type": "volume"}).location.z = 1
    bpy.context.view_layer.update()
    bpy.ops.voxelsmith.export_volume(filepath=str(tmp_path / f"out{suffix}"))
    vertices = LevelSet.load(tmp_path / f"out{suffix}").to_mesh()[0]
    assert [*vertices.min(axis=0), *vertices.max(axis=0)] == pytest.approx([3, 0, 1, 5, 1, 4], abs=0.01)


@pytest.mark.parametrize("size", [0.02, 50])
def test_fog_renders_at_any_size(scene, tmp_path, size):
    add(sphere(size))
    fog = run("1%", output={"type": "volume", "fog": True})
    density = openvdb().read(str(volume_files.path_of(fog.data)), "density").getAccessor()
    assert [density.getValue((x, 0, 0)) for x in (0, 30, 49, 55)] == pytest.approx([1, 1, 1 / 3, 0], abs=0.03)
    scene.camera = link(bpy.data.cameras.new("Camera"), "Camera", location=(0, 0, 8 * size))
    scene.camera.data.clip_start, scene.camera.data.clip_end = size, 20 * size
    scene.world, scene.render.film_transparent = bpy.data.worlds.new("World"), True
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 16, False
    scene.render.resolution_x, scene.render.resolution_y, scene.render.filepath = 16, 16, str(tmp_path / "fog.png")
    bpy.ops.render.render(write_still=True)
    alpha = np.reshape(bpy.data.images.load(scene.render.filepath).pixels, (16, 16, 4))[..., 3]
    assert alpha[8, 8] > 0.9
    assert alpha[0, 0] == 0


@pytest.mark.parametrize("path", presets.built_in(), ids=lambda path: path.stem)
def test_presets_do_not_depend_on_size(path):
    volumes = []
    for size in (0.01, 100):
        add(box((0, 0, 0), (size, size / 5, size / 6)))
        bpy.ops.voxelsmith.use_preset(filepath=str(path))
        volumes.append(bpy.context.object.voxelsmith.report["volume"] / size**3)
    assert volumes[0] == pytest.approx(volumes[1], rel=0.02)


@pytest.mark.parametrize("preset", ["Repair Scan", "Resin Hollow", "Fuse Kitbash", "Shrinkwrap Proxy"])
def test_presets_on_a_real_model(preset):
    add(read_file(data_file("teapot.stl")))
    bpy.ops.voxelsmith.run(recipe=preset)
    assert_solid(world_mesh(bpy.context.object))


def test_own_presets_are_the_json_that_batch_runs_take(result, tmp_path):
    bpy.ops.voxelsmith.preset_save(name="Mön Cut")
    bpy.ops.voxelsmith.preset_export(filepath=str(tmp_path / "shared.json"))
    assert Recipe.load(str(tmp_path / "shared.json")) == Recipe.from_json({"voxel_size": 0.03, "steps": [CUT]})
    for name, message in (("mön cut", "already"), ("../up", "needs a name")):
        with pytest.raises(RuntimeError, match=message):
            bpy.ops.voxelsmith.preset_save(name=name)
    for use in (
        lambda: bpy.ops.voxelsmith.run(recipe="Mön Cut"),
        lambda: bpy.ops.voxelsmith.preset_load(filepath=str(tmp_path / "shared.json")),
    ):
        add(box())
        use()
        assert volume(world_mesh(bpy.context.object)) == pytest.approx(7, rel=0.01)


def test_the_estimate_is_close():
    source = add(sphere(), scale=(2, 2, 2))
    across, faces, _ = estimates.for_objects([source], Recipe.from_json({"voxel_size": 0.04}))[0].split(", ")
    assert across == "100 across"
    faces = int(faces.strip("~ faces").replace(",", ""))
    assert faces == pytest.approx(len(run(0.04).data.polygons), rel=0.1)


@pytest.mark.skipif(bool(bpy.app.binary_path), reason="needs bpy as a module")
def test_enabling_loads_neither_warp_nor_numpy_and_blender_exits():
    code = "import sys, bpy; had = set(sys.modules); import voxelsmith; voxelsmith.register()\n"
    code += "assert not {'warp', 'numpy'} & set(sys.modules) - had"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, timeout=60).returncode == 0
