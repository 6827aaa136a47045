"""Work done by hand on a result is never replaced unasked."""

from shutil import unpack_archive

import bmesh
import bpy
import numpy as np
import pytest
from objects import add, link, run, select, world_mesh
from shapes import box
from stored import FORMAT_1

import voxelsmith
from voxelsmith.cli import main
from voxelsmith.scene.stack.results import is_edited


def attribute(name, kind, domain, value):
    def edit(result):
        (result.data.attributes.get(name) or result.data.attributes.new(name, kind, domain)).data[3].value = value

    return edit


def flip_one_face(result):
    mesh = bmesh.new()
    mesh.from_mesh(result.data)
    next(iter(mesh.faces)).normal_flip()
    mesh.to_mesh(result.data)


def mark_for_freestyle(_result):
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.mesh.mark_freestyle_edge()
    bpy.ops.object.mode_set(mode="OBJECT")


EDITS = {
    "seam": lambda result: setattr(result.data.edges[3], "use_seam", True),
    "sharp": attribute("sharp_edge", "BOOLEAN", "EDGE", True),
    "crease": attribute("crease_edge", "FLOAT", "EDGE", 0.5),
    "vertex crease": attribute("crease_vert", "FLOAT", "POINT", 0.5),
    "bevel weight": attribute("bevel_weight_edge", "FLOAT", "EDGE", 0.5),
    "custom normals": lambda result: result.data.normals_split_custom_set([(0, 0, 1)] * len(result.data.loops)),
    "flipped": lambda result: result.data.flip_normals(),
    "one face flipped": flip_one_face,
    "one face smooth": lambda result: setattr(result.data.polygons[3], "use_smooth", True),
    "group renamed": lambda result: setattr(result.vertex_groups[0], "name", "Other"),
    "one weight": lambda result: result.vertex_groups[0].add([1], 0.123, "REPLACE"),
    "freestyle": mark_for_freestyle,
}
FURTHER = {
    "text": lambda result: result.data.attributes.new("Note", "STRING", "POINT"),
    "loose edge": lambda result: result.data.edges.add(1),
    "render map": lambda result: setattr(result.data.uv_layers["Second"], "active_render", True),
    "skin": lambda result: bpy.ops.mesh.customdata_skin_add(),
}


@pytest.fixture
def result():
    source = add(box())
    source.vertex_groups.new(name="Top").add(range(4), 1, "REPLACE")
    source.data.uv_layers.new(name="First"), source.data.uv_layers.new(name="Second")
    return run(0.12)


def goes_on(result):
    select(result)
    bpy.ops.voxelsmith.remesh()
    return bpy.context.object == result


@pytest.mark.parametrize("edit", EDITS | FURTHER)
def test_a_button_leaves_an_edited_result_alone(result, edit):
    assert len(result.data.vertices) > 1000
    (EDITS | FURTHER)[edit](result)
    assert not goes_on(result)


def test_updating_stacks_keeps_an_edit(result, tmp_path, in_this_process):
    name = result.name
    EDITS["seam"](result)
    add(box(), "Other")
    run(0.5)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "in.blend"))
    assert main(["run", str(tmp_path / "in.blend"), "--update-stacks", "-o", str(tmp_path / "out.blend")]) == 0
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "out.blend"))
    assert bpy.data.objects[name].data.edges[3].use_seam


def test_looking_selecting_and_saving_are_no_edits(result, tmp_path):
    for mode in ("SCULPT", "WEIGHT_PAINT", "EDIT"):
        bpy.ops.object.mode_set(mode=mode)
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.uv.select_all(action="SELECT")
    bpy.ops.mesh.hide()
    bpy.ops.object.mode_set(mode="OBJECT")
    bpy.ops.object.shade_smooth()
    result.vertex_groups[0].lock_weight = True
    result.data.uv_layers.active_index = 1
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "work.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "work.blend"))
    result = bpy.context.object
    assert goes_on(result)
    kept = result.data.polygons[0].use_smooth, result.vertex_groups[0].lock_weight, result.data.uv_layers.active.name
    assert kept == (True, True, "Second")


@pytest.mark.parametrize("edit", ["flipped", "one face flipped"])
def test_flipping_is_an_edit_where_no_corner_has_a_value(edit):
    add(box())
    EDITS[edit](result := run(0.2))
    assert not goes_on(result)


def test_one_shading_over_a_mixed_one_is_an_edit():
    add(box()).data.polygons[0].use_smooth = True
    result = run(0.2)
    result.data.shade_smooth()
    assert not goes_on(result)


def test_an_update_spares_an_object_that_shares_the_mesh_with_multires():
    source = add(box())
    result = run(0.5)
    twin = link(result.data, "Twin")
    twin.modifiers.new("Multires", "MULTIRES")
    bpy.ops.object.multires_subdivide(modifier="Multires", mode="LINEAR")
    before = world_mesh(twin)[0]
    assert is_edited(result)
    source.scale.x = 2
    select(result)
    bpy.ops.voxelsmith.update()
    assert result.voxelsmith.report["volume"] > 15
    assert np.array_equal(world_mesh(twin)[0], before)


def test_a_volume_that_was_given_another_file_is_kept(tmp_path):
    add(box())
    result = run(0.2, output={"type": "volume"})
    bpy.ops.voxelsmith.export_volume(filepath=str(tmp_path / "own.vdb"))
    result.data.filepath = str(tmp_path / "own.vdb")
    bpy.ops.voxelsmith.offset()
    assert result.data.filepath == str(tmp_path / "own.vdb")


@pytest.fixture
def stored(tmp_path):
    unpack_archive(FORMAT_1 / "stacks.zip", tmp_path)
    return str(tmp_path / "stacks.blend")


def test_stored_results_are_untouched_until_the_least_edit(stored):
    bpy.ops.wm.open_mainfile(filepath=stored)
    bpy.data.objects["Open"].vertex_groups[0].add([1], 0.5, "REPLACE")
    edited = [each.name for each in bpy.data.objects if each.voxelsmith.recipe and is_edited(each)]
    assert edited == ["Open", "Sculpted"]


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_the_stored_checksum_missed_is_found(stored, edit):
    voxelsmith.unregister()
    bpy.ops.wm.open_mainfile(filepath=stored)
    select(result := bpy.data.objects["Offset"])
    positions = np.array([each.co for each in result.data.vertices])
    EDITS[edit](result)
    bpy.ops.wm.save_mainfile()
    voxelsmith.register()
    bpy.ops.wm.open_mainfile(filepath=stored)
    assert np.array_equal([each.co for each in bpy.data.objects["Offset"].data.vertices], positions)
    assert is_edited(bpy.data.objects["Offset"])
