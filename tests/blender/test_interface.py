"""What the stack's controls do, as far as that needs no window."""

import json
import re

import bpy
import numpy as np
import pytest
from checks import volume
from objects import add, link, run, select, world_mesh
from shapes import box, sphere

from voxelsmith.backend.recipe.lengths import Length
from voxelsmith.backend.recipe.outputs import OUTPUTS
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.backend.recipe.settings import settings_of
from voxelsmith.backend.recipe.steps import STEPS
from voxelsmith.operators import catalog
from voxelsmith.panels import planes
from voxelsmith.scene.jobs import estimates, plans
from voxelsmith.scene.stack import presets, results, shown, stack, walls
from voxelsmith.scene.stack.fields import FINE_SLIDER, SLIDERS, ZERO_MEANS, slider_for


@pytest.fixture
def result():
    """A cube of side 2, in voxels of 0.2."""
    add(box())
    return run(0.2)


def titles(result):
    return [row.title for row in result.voxelsmith.steps]


def test_every_step_preset_and_automatic_zero_has_its_words():
    groups, icons = catalog.step_groups(), bpy.types.UILayout.bl_rna.functions["label"].parameters["icon"].enum_items
    assert "Other" not in groups
    assert all(entry.icon in icons for entries in groups.values() for entry in entries)
    listed = sorted(name for group in catalog.PRESET_GROUPS.values() for name in group)
    assert listed == sorted(path.stem for path in presets.built_in())
    settings = [each for owner in (Recipe, *STEPS.values(), *OUTPUTS.values()) for each in settings_of(owner)]
    assert {each.name for each in settings if "Zero " in each.description} <= ZERO_MEANS.keys()


@pytest.mark.parametrize(
    ("typed", "stored", "comes_to", "text"),
    [
        ("2mm", Length(2, "mm"), 0.002, ""),
        ("5 %", Length(5, "%"), 0.1, "5%"),
        ("3", Length(3, "vx"), 0.6, "3vx"),
        ("%", Length(10, "%"), 0.2, "10%"),
        ("", Length(0.2), 0.2, ""),
        ("Fixed", Length(0.2), 0.2, ""),
        ("2 furlongs", Length(1, "vx"), 0.2, "1vx"),
    ],
)
def test_a_length_takes_any_unit_and_shows_what_it_comes_to(result, typed, stored, comes_to, text):
    bpy.ops.voxelsmith.step_add(type="offset")
    view = result.voxelsmith.steps[0].offset
    view.distance_text = typed
    assert stack.recipe_of(result).steps[0].distance == stored
    assert (view.distance, view.distance_text) == (pytest.approx(comes_to), text)


def test_the_sidebars_voxel_size_is_shown_for_the_selection(scene):
    add(box(), scale=(4, 1, 1))
    bpy.context.view_layer.update()
    lengths = scene.voxelsmith_lengths
    assert (lengths.voxel_size, lengths.voxel_size_text) == (pytest.approx(8 / 256), "0.39%")
    for unchanged in ("0.39%", "2vx", "0"):
        lengths.voxel_size_text = unchanged
        assert lengths.voxel_size == pytest.approx(8 / 256)
    lengths.voxel_size_text = "50cm"
    bpy.ops.voxelsmith.remesh()
    assert bpy.context.object.voxelsmith.report["voxel_size"] == 0.5


def test_a_flat_cut_comes_with_its_plane(result):
    bpy.ops.voxelsmith.step_add(type="difference", variant="flat_cut")
    bpy.ops.voxelsmith.update()
    assert (titles(result), world_mesh(result)[0][:, 2].min()) == (["Flat Cut"], pytest.approx(-0.92, abs=0.01))
    assert {round(z, 2) for _, _, z in planes.lines_in(bpy.context)} == {-0.92}
    with pytest.raises(RuntimeError, match="no variant"):
        bpy.ops.voxelsmith.step_add(type="smooth", variant="emboss")


def test_a_name_changes_no_job(result):
    bpy.ops.voxelsmith.offset()
    result.voxelsmith.steps[0].title = "Coat"
    assert (titles(result), plans.is_behind(result)) == (["Coat"], False)
    result.voxelsmith.steps[0].title = ""
    assert titles(result) == ["Offset"]


def test_names_follow_their_steps(result):
    bpy.ops.voxelsmith.step_add(type="hollow")
    bpy.ops.voxelsmith.step_add(type="difference", variant="flat_cut")
    bpy.ops.voxelsmith.step_edit(index=0, action="DUPLICATE")
    assert titles(result) == ["Flat Cut", "Flat Cut", "Hollow"]
    bpy.ops.voxelsmith.step_edit(index=2, action="REMOVE")
    bpy.ops.voxelsmith.convert_to_volume()
    assert titles(bpy.context.object) == ["Flat Cut", "Flat Cut"]
    bpy.ops.voxelsmith.use_preset(filepath="Blocks")
    assert titles(bpy.context.object) == []


@pytest.mark.parametrize(("restore", "thickness"), [(True, 0.3), (False, 0.45)])
def test_a_wall_that_a_stretch_has_changed_is_noticed(result, restore, thickness):
    bpy.ops.voxelsmith.hollow(thickness_percent=15)
    assert walls.change_of(result, 0) is None
    bpy.data.objects["Source"].scale.z = 1.5
    bpy.ops.voxelsmith.update()
    assert walls.change_of(result, 0) == pytest.approx((0.3, 0.45))
    bpy.ops.voxelsmith.wall_keep(index=0, restore=restore)
    assert (result.voxelsmith.steps[0].hollow.thickness, walls.change_of(result, 0)) == (pytest.approx(thickness), None)


def assert_covers(result, source):
    bpy.context.view_layer.update()
    for extreme in (np.min, np.max):
        assert np.allclose(*(extreme(world_mesh(each)[0], axis=0) for each in (result, source)), atol=0.03)


def test_a_result_takes_its_sources_parent():
    parent = link(None, "Parent", location=(5, 0, 0), rotation_euler=(0.3, 0, 1), scale=(-1, 2, 1))
    source = add(box(), parent=parent, rotation_euler=(0, 0, 0.5))
    result = run(0.2, output={"sharp": True})
    assert result.parent == parent
    assert_covers(result, source)
    parent.location.y, parent.scale.z = 3, 1.5
    assert_covers(result, source)
    assert results.is_as_made(result)
    source.location.x = 1
    bpy.ops.voxelsmith.update()
    assert_covers(result, source)


@pytest.mark.parametrize("kind", ["BONE", "VERTEX"])
def test_an_applied_result_goes_on_following_a_bone_or_a_vertex(kind):
    if kind == "BONE":
        bpy.ops.object.armature_add(location=(1, 2, 3), rotation=(0.3, 0, 1))
        parent = bpy.context.object
    else:
        parent = add(box(), "Parent", location=(1, 2, 3))
    source = add(box(), parent=parent, parent_type=kind, parent_bone="Bone", location=(0, 1, 0))
    result = run(0.2, output={"sharp": True})
    bpy.ops.voxelsmith.apply()
    assert_covers(result, source)
    if kind == "BONE":
        parent.pose.bones[0].rotation_quaternion = 0.8, 0.6, 0, 0
    else:
        parent.data.vertices[0].co.x += 3
    assert_covers(result, source)


def test_a_moving_parent_counts_once(scene):
    parent = link(None, "Parent")
    source = add(box(), parent=parent)
    scene.render.use_motion_blur = True
    result = run(0.2)
    for frame in (3, 1):
        parent.location.x, source.location.y = frame, 2 * frame
        parent.keyframe_insert("location", frame=frame)
        source.keyframe_insert("location", frame=frame)
    for frame in (1, 3, 2):
        scene.frame_set(frame)
        assert_covers(result, source)
    velocity = result.data.attributes["velocity"].data[0].vector
    assert velocity[:] == pytest.approx((0, 2 * scene.render.fps, 0), abs=0.01)  # The parent's own is not in it.


def test_a_step_is_copied_to_the_selected_results(result):
    add(box(), "Other")
    other = run(0.2)
    select(result, other)
    bpy.ops.voxelsmith.step_add(type="offset", variant="emboss")
    bpy.ops.voxelsmith.step_edit(index=0, action="COPY_TO_SELECTED")
    assert (stack.recipe_of(other).steps, titles(other)) == (stack.recipe_of(result).steps, ["Emboss"])
    bpy.ops.voxelsmith.step_add(type="union")
    result.voxelsmith.steps[1].union.operand = other.name
    with pytest.raises(RuntimeError, match="on itself"):
        bpy.ops.voxelsmith.step_edit(index=1, action="COPY_TO_SELECTED")
    assert titles(other) == ["Emboss"]


def test_a_picked_cutter_is_a_wire_whose_stack_can_be_edited(result):
    bpy.ops.voxelsmith.step_add(type="difference")
    cutter = add(box((0, 0, 0), (2, 2, 2)), "Cutter", display_type="SOLID")
    assert shown.result_in(bpy.context) is None
    view = result.voxelsmith.steps[0].difference
    view.operand_object = cutter
    assert (view.operand_object, cutter.display_type, cutter.hide_render) == (None, "WIRE", True)
    bpy.ops.voxelsmith.update()
    assert (bpy.context.object, volume(world_mesh(result))) == (cutter, pytest.approx(7, rel=0.05))
    bpy.ops.voxelsmith.show_sources(show=False)
    assert cutter.hide_get()
    bpy.ops.voxelsmith.item_remove(step=0, setting="operand", index=0)
    assert (cutter.display_type, cutter.hide_render, cutter.hide_get()) == ("SOLID", False, False)


@pytest.mark.parametrize("operator", ["apply", "convert_to_volume"])
def test_a_result_that_cuts_another_gets_its_display_back(result, operator):
    add(box((0, 0, 0), (2, 2, 2)), "Cutter")
    name = run(0.2).name
    select(result, bpy.data.objects[name])
    bpy.ops.voxelsmith.difference()
    select(bpy.data.objects[name])
    getattr(bpy.ops.voxelsmith, operator)()
    cutter = bpy.data.objects[name]
    assert (cutter.display_type, cutter.hide_render) == ("WIRE", True)
    select(result)
    bpy.ops.voxelsmith.step_edit(index=0, action="REMOVE")
    assert (cutter.display_type, cutter.hide_render) == ("TEXTURED", False)


def test_another_results_source_is_a_wire_only_while_it_cuts(result):
    cutter = add(box((0, 0, 0), (2, 2, 2)), "Cutter")
    run(0.2)
    select(result)
    bpy.ops.voxelsmith.step_add(type="difference")
    result.voxelsmith.steps[0].difference.operand = "Cutter"
    bpy.ops.voxelsmith.step_edit(index=0, action="REMOVE")
    assert (cutter.display_type, cutter.hide_render, cutter.hide_get()) == ("TEXTURED", True, True)


@pytest.mark.parametrize("output", ["mesh", "volume"])
def test_a_preset_leaves_names_only_on_the_steps_that_it_keeps(result, tmp_path, output):
    bpy.ops.voxelsmith.step_add(type="offset", variant="engrave")
    bpy.ops.voxelsmith.step_add(type="smooth")
    result.voxelsmith.steps[1].title = "Polish"
    steps = [{"type": "offset", "distance": 0.3}, {"type": "smooth"}]
    recipe = {"voxel_size": 0.2, "steps": steps, "output": {"type": output}}
    (path := tmp_path / "coat.json").write_text(json.dumps(recipe))
    bpy.ops.voxelsmith.use_preset(filepath=str(path))
    assert titles(bpy.context.object) == ["Offset", "Polish"]


@pytest.mark.parametrize("side", [2, 30, 150, 4000])
def test_each_size_of_model_has_a_slider_that_sets_the_same_length(result, side):
    bpy.ops.voxelsmith.step_add(type="offset")
    view, suffix = result.voxelsmith.steps[0].offset, slider_for(side)
    setattr(view, f"distance{suffix}", 0.25)
    assert stack.recipe_of(result).steps[0].distance == Length(0.25)
    assert 500 < side / SLIDERS[suffix][1] < 7000


@pytest.mark.parametrize(("meters_per_unit", "side"), [(1, 0.1), (2, 0.03)])
def test_a_small_model_has_a_slider_in_millimeters(result, scene, meters_per_unit, side):
    scene.unit_settings.scale_length = meters_per_unit
    bpy.ops.voxelsmith.step_add(type="offset")
    view = result.voxelsmith.steps[0].offset
    assert (slider_for(side), view.distance_fine) == (FINE_SLIDER, pytest.approx(200 * meters_per_unit))
    view.distance_fine = -0.5
    assert stack.recipe_of(result).steps[0].distance == Length(-0.0005 / meters_per_unit)
    scene.unit_settings.system = "IMPERIAL"
    assert slider_for(side) == ""


@pytest.mark.parametrize("starts_stack", [True, False])
@pytest.mark.parametrize("operator", ["difference", "use_preset", "run"])
def test_a_cutter_that_is_only_named_is_a_wire(tmp_path, operator, starts_stack):
    cutter = add(box((0, 0, 0), (2, 2, 2)), "Cutter")
    add(box())
    if not starts_stack:
        run(0.2)
    recipe = {"voxel_size": 0.2, "steps": [{"type": "difference", "operand": "Cutter"}]}
    (path := tmp_path / "cut.json").write_text(json.dumps(recipe))
    given = {"difference": {"operand": "Cutter", "voxel_size": 0.2}, "use_preset": {"filepath": str(path)}}
    getattr(bpy.ops.voxelsmith, operator)(**given.get(operator, {"recipe": str(path)}))
    assert (cutter.display_type, cutter.hide_render, cutter.hide_get()) == ("WIRE", True, False)
    bpy.ops.voxelsmith.step_edit(index=0, action="REMOVE")
    assert (cutter.display_type, cutter.hide_render) == ("TEXTURED", False)


def test_a_saved_recipe_tells_which_objects_it_needs(result, tmp_path, capsys):
    bpy.ops.voxelsmith.preset_export(filepath=str(tmp_path / "plain.json"))
    assert "Warning" not in capsys.readouterr().out
    bpy.ops.voxelsmith.step_add(type="difference", variant="flat_cut")
    bpy.ops.voxelsmith.preset_export(filepath=str(tmp_path / "cut.json"))
    assert "also has 'Half Space'" in capsys.readouterr().out


def test_a_vertex_group_as_a_mask_leaves_an_object_of_its_name_alone(result):
    bpy.data.objects["Source"].vertex_groups.new(name="Head")
    bpy.ops.voxelsmith.step_add(type="smooth")
    head = add(box(), "Head")
    result.voxelsmith.steps[0].smooth.mask = "Head"
    assert not head.hide_render


def test_wires_follow_their_collection(result, scene):
    first, second = add(box(), "First"), add(box(), "Second")
    scene.collection.children.link(cutters := bpy.data.collections.new("Cutters"))
    cutters.objects.link(first)
    select(result)
    bpy.ops.voxelsmith.step_add(type="difference")
    result.voxelsmith.steps[0].difference.operand = "Cutters"
    for change, each in (cutters.objects.link, second), (cutters.objects.unlink, first):
        change(each)
        bpy.context.view_layer.update()
    assert [(each.display_type, each.hide_render) for each in (first, second)] == [("TEXTURED", False), ("WIRE", True)]


def test_the_report_is_in_the_scenes_units_and_misses_no_gpu(result, scene):
    scene.unit_settings.scale_length = 0.01
    size, *rest = estimates.in_words(result.voxelsmith.report)
    assert size.endswith("cm³")
    assert "NVIDIA GPU" not in "".join(rest)


@pytest.mark.parametrize("output", [{"tolerance": "0.5vx"}, {"keep_source": True}], ids=str)
def test_the_estimate_of_a_result_counts_the_lattice_and_not_its_few_faces(output):
    add(sphere())
    result = run(voxel_size=0.02, output=output)
    (line,) = estimates.for_result(result, stack.recipe_of(result))
    assert int(re.search(r"~([\d,]+) faces", line)[1].replace(",", "")) == pytest.approx(6 * np.pi / 0.02**2, rel=0.05)
