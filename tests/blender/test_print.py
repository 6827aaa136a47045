"""Checking and exporting a print, in Blender and from the command line."""

import json
import re
import shutil
import subprocess
from dataclasses import replace

import bpy
import numpy as np
import pytest
import shapes
from checks import assert_solid, distances, volume
from objects import add, link, read_file, run, select, state, world_mesh

from voxelsmith.backend.printing.stl import write_stl
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.cli import main
from voxelsmith.scene.jobs import plans, running

HOLLOW = {"type": "hollow", "thickness": 0.2}


def report():
    return bpy.context.scene.voxelsmith_print.report


def exported(folder, name="print.stl"):
    assert bpy.ops.voxelsmith.export_print(filepath=str(folder / name)) == {"FINISHED"}
    return read_file(folder / name)


def test_a_check_changes_nothing_and_lasts_until_its_object_changes(scene):
    source = add(shapes.box(), scale=(0.01, -0.02, 0.03))
    before = state()
    assert bpy.ops.voxelsmith.check() == bpy.ops.voxelsmith.show_thickness() == {"FINISHED"}
    assert state() == before
    assert (report()["printable"], report()["volume_ml"]) == (True, pytest.approx(48))
    bpy.ops.voxelsmith.check(min_thickness=25)
    assert report()["thinnest_mm"] == pytest.approx(20)
    assert bpy.ops.voxelsmith.show_finding(kind="thin_walls") == {"FINISHED"}
    add(shapes.box(), "Other")
    assert report()
    source.scale.x = 0.02
    assert not report()


@pytest.mark.parametrize("height", [0.1, 60])
def test_the_printed_size_can_be_read_and_set_without_moving_anything(scene, tmp_path, height):
    source = add(shapes.sphere(height / 2), rotation_euler=(0.5, 0.6, 0))
    settings, before = scene.voxelsmith_print, world_mesh(source)[0]
    assert settings.size_z == pytest.approx(1000 * height, rel=0.002)
    settings.size_z = 45
    assert np.ptp(exported(tmp_path)[0][:, 2]) == pytest.approx(45, rel=1e-5)
    assert np.array_equal(world_mesh(source)[0], before)


def test_text_and_instances_have_the_size_that_they_are_exported_at(scene, tmp_path):
    part = add(shapes.box(), rotation_euler=(0.3, 0.2, 0))
    bpy.data.collections.new("Parts").objects.link(part)
    copy = link(None, "Copy", instance_type="COLLECTION", instance_collection=bpy.data.collections["Parts"])
    copy.location.x = -3
    text = link(bpy.data.curves.new("Text", "FONT"), "Text")
    text.data.body, text.data.extrude = "Lid", 0.1
    select(copy, text)
    sizes = [getattr(scene.voxelsmith_print, f"size_{axis}") for axis in "xyz"]
    assert np.ptp(exported(tmp_path)[0], axis=0) == pytest.approx(sizes, rel=1e-5)


def test_a_result_is_exported_in_full_and_within_a_tenth_of_a_voxel(scene, tmp_path):
    scene.unit_settings.scale_length = 0.01
    add(shapes.sphere(), location=(1, 0, 0), rotation_euler=(0.3, 0, 0))
    result = run(0.04, steps=[HOLLOW])
    result.location.y += 2
    vertices, quads = world_mesh(result)
    plan = plans.plan_update(result)
    output, made = running.run_now(replace(plan.job, recipe=Recipe.from_json({"voxel_size": 0.2})))
    plan.finish(output, replace(made, is_preview=True))
    mesh = exported(tmp_path)
    assert_solid(mesh)
    assert len(mesh[1]) < len(quads)
    assert distances(10 * vertices, mesh).max() < 0.1 * 0.4
    assert report()["reasons"] == ["1 sealed void"]


def test_kept_faces_are_reduced_too(scene, tmp_path):
    scene.unit_settings.scale_length = 0.01
    other = add(shapes.sphere(1, (3, 0, 0), points=3000), "Other")
    add(source := shapes.sphere(points=12000))
    result = run(0.05, steps=[HOLLOW | {"drains": "lowest"}], output={"type": "mesh", "keep_source": True})
    result.scale.x = -1
    select(other, result)
    assert_solid(mesh := exported(tmp_path))
    assert np.count_nonzero(mesh[0][:, 0] > 15) == len(other.data.vertices)
    assert np.count_nonzero(mesh[0][:, 0] < 15) < len(source[0]) / 4
    assert distances(10 * world_mesh(result)[0], mesh).max() < 0.1 * 0.5
    assert report()["printable"]


def test_edits_modifiers_and_other_objects_are_exported_as_shown(scene, tmp_path):
    scene.unit_settings.scale_length = 0.001
    add(shapes.sphere(10))
    edited = run(1.0)
    edited.data.vertices[0].co *= 1.05
    edited.data.update()
    source = add(shapes.sphere(10, (30, 0, 0)), "Second")
    orphan = run(1.0)
    bpy.data.objects.remove(source)
    add(shapes.sphere(10, (60, 0, 0)), "Third")
    field = run(1.0, output={"type": "volume"})
    select(edited, orphan, field)
    vertices, _ = exported(tmp_path)
    assert np.linalg.norm(vertices - world_mesh(edited)[0][0], axis=1).min() < 1e-5
    assert (report()["pieces"], report()["printable"]) == (3, True)


def test_a_print_far_from_the_origin_keeps_its_detail(tmp_path):
    add(mesh := shapes.sphere(0.005), location=(3000, 0, 0))
    assert volume(exported(tmp_path)) == pytest.approx(volume(mesh) * 1e9, rel=1e-5)
    assert report()["printable"]


def test_a_refused_export_keeps_the_earlier_file(tmp_path):
    add(shapes.box())
    exported(tmp_path)
    earlier = (tmp_path / "print.stl").read_bytes()
    for path, words in (
        ("", "filepath"),
        (tmp_path / "a.obj", ".stl"),
        (tmp_path / "print.stl" / "a.stl", "Cannot write"),
    ):
        with pytest.raises(RuntimeError, match=words):
            bpy.ops.voxelsmith.export_print(filepath=str(path))
    add((np.eye(3), []), "Points")
    with pytest.raises(RuntimeError, match="no faces"):
        exported(tmp_path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [earlier]


@pytest.mark.skipif(not shutil.which("prusa-slicer"), reason="PrusaSlicer is not installed")
def test_a_slicer_reads_what_the_check_reports(scene, tmp_path):
    add(shapes.sphere())
    scene.voxelsmith_print.size_z = 40
    run(0.04, steps=[HOLLOW | {"drains": "lowest"}])
    exported(tmp_path)
    said = subprocess.check_output(["prusa-slicer", "--info", tmp_path / "print.stl"], text=True)
    info = dict(re.findall(r"(\w+) = +(\S+)", said))
    assert (info["manifold"], info["number_of_parts"], report()["printable"]) == ("yes", "1", True)
    assert [float(info[f"size_{axis}"]) for axis in "xyz"] == pytest.approx(report()["size_mm"], rel=1e-4)
    assert float(info["volume"]) == pytest.approx(1000 * report()["volume_ml"], rel=1e-3)


def test_a_result_stores_its_thickness_also_on_kept_polygons():
    bpy.ops.mesh.primitive_cylinder_add(depth=0.3)
    data = run(0.05, output={"type": "mesh", "thickness": True, "keep_source": True}).data
    assert [each.value for each in data.attributes["thickness"].data] == pytest.approx([0.3] * 64, abs=0.05)


def test_the_command_says_whether_files_are_printable(scene, tmp_path, capfd):
    def check(*arguments):
        capfd.readouterr()
        status = main(["check", *map(str, arguments), "--json"])
        return status, [json.loads(line) for line in capfd.readouterr().out.splitlines()]

    for name, height in (("block", 0.01), ("plate", 0.0005)):
        add(shapes.box((0, 0, 0), (0.01, 0.01, height)))
        exported(tmp_path, f"{name}.stl")
    status, (block, plate) = check(tmp_path)
    assert (status, block["printable"], block["size_mm"]) == (1, True, pytest.approx([10] * 3))
    assert plate["reasons"] == ["1 thin wall, down to 0.5 mm"]
    assert check(tmp_path, "--min-thickness", "0.4mm")[0] == check(tmp_path, "--unit", "cm")[0] == 0
    status, (missing, block) = check(tmp_path / "missing.stl", tmp_path / "block.stl")
    assert (status, missing["printable"], block["printable"]) == (1, False, True)
    assert check(tmp_path, "--min-thickness", "2vx") == (2, [])


def test_the_command_sees_triangles_that_an_stl_repeats(tmp_path, capfd):
    vertices, faces = shapes.box((0, 0, 0), (10, 10, 10))
    write_stl(tmp_path / "binary.stl", vertices, faces := np.concatenate([faces, faces[:1]]).astype(np.int32))
    facet = "facet normal 0 0 0\nouter loop\n" + "vertex {} {} {}\n" * 3 + "endloop\nendfacet\n"
    facets = "".join(facet.format(*each.ravel()) for each in vertices[faces])
    (tmp_path / "text.stl").write_text(f"solid vertex\n{facets}endsolid\n")
    assert main(["check", str(tmp_path), "--json"]) == 1
    rows = map(json.loads, capfd.readouterr().out.splitlines())
    assert [(row["triangles"], row["non_manifold_edges"]) for row in rows] == [(13, 3)] * 2


def test_the_command_names_an_input_once_and_says_if_it_has_its_own_unit(tmp_path, capfd):
    add(shapes.box())
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "box.blend"), copy=True)
    (tmp_path / "empty.stl").touch()
    capfd.readouterr()
    assert main(["check", str(tmp_path), "--unit", "mm"]) == 1
    words = capfd.readouterr().err
    assert "box.blend: The file says that its unit is 1m" in words
    assert words.count("empty.stl") == 1
