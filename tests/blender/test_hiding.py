"""A result's inputs are hidden for as long as it is there."""

from shutil import unpack_archive

import bpy
import pytest
from objects import add, run, select
from shapes import box
from stored import FORMAT_1

SHOWN, HIDDEN, WIRE = (False, False), (True, True), (False, True)


def hidden(name):
    bpy.context.view_layer.update()
    return bpy.data.objects[name].hide_get(), bpy.data.objects[name].hide_render


def delete(*objects):
    for each in objects:
        each.hide_set(False)
    select(*objects)
    bpy.ops.object.delete()


def reopen(path):
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    bpy.ops.wm.open_mainfile(filepath=str(path))


@pytest.fixture
def result():
    cutter = add(box((0, 0, 0), (2, 2, 2)), "Cutter")
    select(add(box()), cutter)
    bpy.ops.voxelsmith.difference(voxel_size_percent=10)
    return bpy.context.object


@pytest.mark.parametrize("first", ["nothing", "reopened", "made a volume", "by script"])
def test_deleting_a_result_brings_its_inputs_back(result, tmp_path, first):
    if first == "reopened":
        reopen(tmp_path / "work.blend")
    elif first == "made a volume":
        bpy.ops.voxelsmith.convert_to_volume()
    assert (hidden("Source"), hidden("Cutter")) == (HIDDEN, WIRE)
    assert bpy.data.objects["Cutter"].display_type == "WIRE"
    bpy.data.objects.remove(result) if first == "by script" else delete(bpy.context.object)
    assert (hidden("Source"), hidden("Cutter")) == (SHOWN, SHOWN)
    assert bpy.data.objects["Cutter"].display_type == "TEXTURED"


def test_what_was_hidden_before_stays_so():
    cutter = add(box((0, 0, 0), (2, 2, 2)), "Cutter", hide_render=True)
    cutter.hide_set(True)
    add(box(), hide_render=True)
    delete(run(0.2, steps=[{"type": "difference", "operand": "Cutter"}]))
    assert (hidden("Source"), hidden("Cutter")) == ((False, True), HIDDEN)


def test_inputs_come_back_with_the_last_result_that_uses_them(result):
    bpy.ops.voxelsmith.show_sources()
    select(bpy.data.objects["Source"])
    second = run(0.2)
    third = run(0.2)
    delete(result)
    assert (hidden("Source"), hidden("Cutter")) == (HIDDEN, SHOWN)
    delete(third)
    assert (hidden("Source"), hidden(second.name)) == (HIDDEN, SHOWN)
    delete(second)
    assert hidden("Source") == SHOWN


def test_applying_leaves_them_hidden(result):
    bpy.ops.voxelsmith.apply()
    select()
    assert hidden("Source") == HIDDEN


def test_an_operand_comes_back_with_its_step_removed_but_not_muted(result):
    result.voxelsmith.steps[0].difference.mute = True
    bpy.ops.voxelsmith.step_add(type="offset")
    assert hidden("Cutter") == WIRE
    bpy.ops.voxelsmith.step_edit(index=0, action="REMOVE")
    assert (hidden("Source"), hidden("Cutter")) == (HIDDEN, SHOWN)


def test_appending_a_result_leaves_its_inputs_hidden(result, tmp_path):
    name, path = result.name, tmp_path / "library.blend"
    reopen(path)
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.wm.append(directory=f"{path}/Object/", filename=name)
    assert (hidden(name), hidden("Source"), hidden("Cutter")) == (SHOWN, HIDDEN, WIRE)
    bpy.data.objects["Source"].hide_set(False)
    select(bpy.data.objects[name])
    bpy.ops.object.duplicate()
    assert hidden("Source") == (False, True)


def test_a_linked_source_stays_out_of_renders(scene, tmp_path):
    bpy.data.libraries.write(str(tmp_path / "library.blend"), {source := add(box())})
    bpy.data.objects.remove(source)
    bpy.ops.wm.link(directory=f"{tmp_path}/library.blend/Object/", filename="Source")
    select(bpy.data.objects["Source"])
    run(0.2)
    reopen(tmp_path / "work.blend")
    assert hidden("Source") == HIDDEN
    bpy.data.libraries[0].reload()
    assert hidden("Source") == HIDDEN


def test_a_stored_result_brings_its_source_back(tmp_path):
    unpack_archive(FORMAT_1 / "stacks.zip", tmp_path)
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "stacks.blend"))
    assert hidden("Cloud") == HIDDEN
    delete(bpy.data.objects["Balls"], bpy.data.objects["Averages"])
    assert hidden("Cloud") == SHOWN
