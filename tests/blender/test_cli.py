"""The `voxelsmith` command."""

import json

import bpy
import numpy as np
import pytest
from checks import volume
from objects import add, read_file, run, select, world_mesh
from shapes import box, data_file, sphere
from test_attributes import globe, material_names, store, values

from voxelsmith.backend import LevelSet
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.cli import main
from voxelsmith.cli.inputs import open_input
from voxelsmith.scene.files.importing import clear_scene, import_file

pytestmark = pytest.mark.usefixtures("in_this_process")
LOW, HIGH = (1, 2, 3), (2, 4, 6)


def obj_text(mesh):
    lines = [f"v {x} {y} {z}" for x, y, z in mesh[0]] + [f"f {a} {b} {c}" for a, b, c in mesh[1] + 1]
    return "\n".join(lines) + "\n"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "box.obj").write_text(obj_text(box(LOW, HIGH)))
    return tmp_path / "box.obj"


def command(*arguments):
    size = [] if "--update-stacks" in arguments else ["--voxel-size", "0.04"]
    return main(["run", *size, *map(str, arguments)])


def assert_box(mesh, low=LOW, high=HIGH):
    assert np.array([mesh[0].min(axis=0), mesh[0].max(axis=0)]) == pytest.approx(np.array([low, high]), abs=0.01)
    assert volume(mesh) == pytest.approx(6, rel=0.01)


@pytest.mark.parametrize(
    "name",
    [
        "out.obj",
        "Résultat 1.STL",
        "new/out.ply",
        *(f"out.{each}" for each in ("glb", "gltf", "fbx", "usd", "usda", "usdz")),
    ],
)
def test_result_lies_on_its_source(source, name):
    assert command(source, "-o", source.parent / name) == 0
    assert_box(read_file(source.parent / name))


def test_volume_into_a_folder_with_a_report(source, capsys):
    assert command(source, "-o", source.parent / "out", "--format", "nvdb", "--device", "cpu", "--json") == 0
    assert_box(LevelSet.load(source.parent / "out" / "box.nvdb").to_mesh())
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["volume"] == pytest.approx(6, rel=0.01)


@pytest.mark.parametrize("suffix", [".glb", ".fbx", ".usda"])
def test_files_keep_their_own_axes_and_units(tmp_path, suffix):
    add(box(LOW, HIGH))
    path = str(tmp_path / f"box{suffix}")
    if suffix == ".glb":
        bpy.ops.export_scene.gltf(filepath=path)
    elif suffix == ".fbx":
        bpy.ops.export_scene.fbx(filepath=path, apply_scale_options="FBX_SCALE_ALL")
    else:
        axes = {"export_global_up_selection": "Y", "export_global_forward_selection": "NEGATIVE_Z"}
        bpy.ops.wm.usd_export(filepath=path, convert_orientation=True, **axes)
    assert command(path, "-o", tmp_path / "out.ply") == 0
    assert_box(read_file(tmp_path / "out.ply"), (1, 3, -4), (2, 6, -2))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_files_as_people_save_them(tmp_path, encoding):
    path = tmp_path / "Bö x.OBJ"
    path.write_text(obj_text(box(LOW, HIGH)), encoding, newline="\r\n")
    assert command(path, "-o", tmp_path / "out.ply") == 0
    assert_box(read_file(tmp_path / "out.ply"))


def test_stl_files_as_programs_write_them(tmp_path):
    add(box(LOW, HIGH))
    path = tmp_path / "in.stl"
    bpy.ops.wm.stl_export(filepath=str(path))
    binary = path.read_bytes()
    bpy.ops.wm.stl_export(filepath=str(path), ascii_format=True)
    text = path.read_bytes()
    for content in (binary + b"padding", text.upper(), b"\xef\xbb\xbf" + text.replace(b"\n", b"\r")):
        path.write_bytes(content)
        assert_box(read_file(path))
    for content in (binary[:-20], text[: len(text) // 2]):
        path.write_bytes(content)
        assert command(path, "-o", tmp_path / "out.ply") == 1


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".stl", ".glb", ".fbx", ".usd", ".txt"])
@pytest.mark.parametrize("content", [None, b"", b"no mesh here\n" * 20])
def test_unreadable_input_fails_and_keeps_the_old_output(tmp_path, capsys, suffix, content):
    path, output = tmp_path / f"in{suffix}", tmp_path / "out.ply"
    output.write_text("old")
    if content is not None:
        path.write_bytes(content)
    assert command(path, "-o", output) == 1
    assert f"in{suffix}" in capsys.readouterr().err.splitlines()[-1]
    assert output.read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "box.obj"], "overwrite the input"),
        (["-o", "out.stp"], "Unknown output format"),
        (["-o", "out.ply", "--recipe", "volume"], "needs a .vdb"),
        (["-o", "out.ply", "--recipe", "remsh"], "did you mean"),
        (["-o", "out.ply", "--voxel-size", "fine"], "expected a number"),
        (["-o", "out.ply", "--voxel-size", "0"], "above zero"),
        (["-o", "out.ply", "--device", "tpu"], "Unknown device"),
    ],
)
def test_bad_usage(source, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(source.parent)
    assert command(source, *arguments) == 2
    assert message in capsys.readouterr().err
    assert list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize("suffix", [".fbx", ".usda", ".glb"])
def test_a_result_lies_on_its_source_in_a_program_that_heeds_axes_and_units(tmp_path, suffix):
    def as_blender_shows(path):
        clear_scene()
        load = {".fbx": bpy.ops.import_scene.fbx, ".usda": bpy.ops.wm.usd_import, ".glb": bpy.ops.import_scene.gltf}
        load[path.suffix](filepath=str(path))
        return world_mesh(next(each for each in bpy.data.objects if each.type == "MESH"))

    add(box(LOW, HIGH))
    bpy.ops.export_scene.fbx(filepath=str(tmp_path / "in.fbx"))  # Y is up, and a unit is a centimetre.
    assert command(tmp_path / "in.fbx", "-o", tmp_path / f"out{suffix}", "--voxel-size", "4cm") == 0
    assert_box(as_blender_shows(tmp_path / f"out{suffix}"))


@pytest.mark.parametrize(
    ("unit", "length", "size"),
    [("mm", "0.05mm", 0.05), ("2 CM", "2mm", 0.1), ("mm", "100um", 0.1), ("inch", '0.1"', 0.1)],
)
def test_the_unit_gives_lengths_their_meaning(source, capsys, unit, length, size):
    assert command(source, "-o", source.with_suffix(".stl"), "--voxel-size", length, "--json", "--unit", unit) == 0
    row = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (row["voxel_size"], row["warnings"]) == (pytest.approx(size), [])


def test_real_lengths_need_a_unit(source, capsys):
    def status(step):
        return command(source, "-o", source.with_suffix(".stl"), "--recipe", json.dumps({"steps": [step]}))

    assert status({"type": "offset", "distance": "2mm"}) == main(["info", str(source), "--voxel-size", "50um"]) == 1
    assert capsys.readouterr().err.count("--unit") == 2
    assert not source.with_suffix(".stl").exists()
    assert status({"type": "offset", "distance": "2mm", "mute": True}) == 0


def test_a_unit_that_the_file_contradicts_is_reported(source, capsys):
    assert command(source, "-o", source.with_suffix(".glb")) == 0
    assert command(source.with_suffix(".glb"), "-o", source.with_suffix(".stl"), "--unit", "mm") == 0
    assert "its unit is 1m, so --unit does not apply" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".glb", ".gltf", ".fbx", ".usda", ".blend"])
def test_millimeters_reach_formats_that_have_a_unit(source, suffix):
    source.write_text(obj_text(box((1000, 0, 0), (1063, 63, 63))))
    assert command(source, "-o", source.with_suffix(suffix), "--unit", "mm", "--voxel-size", "4") == 0
    opened = open_input(source.with_suffix(suffix), [], None)
    metres = opened.job(Recipe()).source.vertices * opened.convention.metres
    assert [metres[:, 0].min(), *np.ptp(metres, axis=0)] == pytest.approx([1, 0.063, 0.063, 0.063], abs=1e-4)


@pytest.mark.parametrize("suffix", [".ply", ".nvdb"])
def test_map_coordinates_are_right_or_refused(source, capsys, suffix):
    centre = np.array([500_000, 5_400_000, 300])
    vertices, faces = sphere(40, points=500)
    source.write_text(obj_text((vertices.astype(float) + centre, faces)))
    result = source.with_suffix(suffix)
    assert command(source, "-o", result, "--voxel-size", "1") == 1
    advice = capsys.readouterr().err
    assert "32-bit" in advice
    assert command(source, "-o", result, "--voxel-size", advice.split()[-1]) == 0
    made = read_file(result)[0] if suffix == ".ply" else LevelSet.load(result).to_mesh()[0]
    assert np.linalg.norm(made - centre, axis=1) == pytest.approx(40, abs=1)


def test_an_object_far_away_needs_a_format_with_transforms(tmp_path, capsys):
    add(box(LOW, HIGH), location=(0, 5_400_000, 0))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "far.blend"))
    assert command(tmp_path / "far.blend", "-o", tmp_path / "out.stl") == 1
    assert "32-bit" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".obj", ".glb", ".fbx", ".usdc"])
def test_materials_and_uvs_reach_the_file(tmp_path, suffix):
    globe()
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "in.glb"))
    assert command(tmp_path / "in.glb", "-o", tmp_path / f"my result{suffix}") == 0
    clear_scene()
    (result,) = (each for each in import_file(tmp_path / f"my result{suffix}").objects if each.type == "MESH")
    assert set(material_names(result)) == {"North", "South"}
    assert result.data.uv_layers


def test_a_coloured_point_cloud(tmp_path):
    points = sphere(points=3000)[0]
    store(
        cloud := add((points, [])),
        "Col",
        "FLOAT_COLOR",
        "POINT",
        np.c_[points[:, 2:] > 0, np.zeros((3000, 2)), np.ones(3000)],
    )
    cloud.data.color_attributes.active_color_name = "Col"
    bpy.ops.wm.ply_export(filepath=str(tmp_path / "in.ply"))
    assert command(tmp_path / "in.ply", "-o", tmp_path / "out.ply", "--recipe", '{"point_radius": 0.1}') == 0
    (result,) = import_file(tmp_path / "out.ply").objects
    heights = values(result, "position")[:, 2]
    assert values(result, "Col")[abs(heights) > 0.1, 0] == pytest.approx(
        heights[abs(heights) > 0.1].clip(0, 0.1) * 10, abs=0.02
    )


@pytest.mark.parametrize(
    "name",
    ["text.ply", "in.ply", "mixed.ply", "in.glb", "in.fbx", "in.usda", "in.usdc", "in.vdb", "in.nvdb", "in.blend"],
)
def test_a_file_that_is_cut_short_fails(tmp_path, name):
    path = tmp_path / name
    if name == "mixed.ply":
        bpy.ops.mesh.primitive_uv_sphere_add()
        bpy.ops.wm.ply_export(filepath=str(path))
    else:
        add(sphere(points=300))
        bpy.ops.wm.ply_export(filepath=str(tmp_path / "text.ply"), ascii_format=True)
        assert name == "text.ply" or command(tmp_path / "text.ply", "-o", path, "--voxel-size", "0.2") == 0
    whole = path.read_bytes()
    assert command(path, "-o", tmp_path / "out.stl", "--voxel-size", "0.2") == 0
    for size in (len(whole) // 3, len(whole) * 4 // 5, *[len(whole) - 6] * (path.suffix in (".ply", ".vdb"))):
        path.write_bytes(whole[:size])
        assert command(path, "-o", tmp_path / "out.stl", "--voxel-size", "0.2") == 1


@pytest.fixture
def scene_file(tmp_path):
    first, second = add(box(LOW, HIGH), "First"), add(sphere(), "Second", location=(9, 0, 0))
    bpy.context.scene.collection.children.link(bpy.data.collections.new("Boxes"))
    bpy.data.collections["Boxes"].objects.link(first)
    for frame in (1, 3):
        second.location.y = 0.33 * frame
        second.keyframe_insert("location", frame=frame)
    select(second)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    return tmp_path / "scene.blend"


def test_objects_of_a_blend_file(scene_file, tmp_path, capsys):
    assert (
        command(scene_file, "-o", tmp_path / "all.ply")
        == command(scene_file, "-o", tmp_path / "box.ply", "--objects", "Boxes")
        == 0
    )
    assert volume(read_file(tmp_path / "all.ply")) == pytest.approx(10.18, rel=0.01)
    assert_box(read_file(tmp_path / "box.ply"))
    assert command(scene_file, "-o", tmp_path / "box.ply", "--objects", "Secnd") == 1
    assert "did you mean 'Second'" in capsys.readouterr().err


@pytest.mark.parametrize("recipe", ["remesh", "volume"])
def test_a_blend_file_gets_a_stack_that_can_be_updated(scene_file, tmp_path, recipe):
    made, updated = tmp_path / "a" / "made.blend", tmp_path / "b" / "updated.blend"
    assert command(scene_file, "-o", made, "--objects", "First", "--recipe", recipe) == 0
    bpy.ops.wm.open_mainfile(filepath=str(made))
    bpy.data.objects["First"].scale.x = 2
    bpy.ops.wm.save_mainfile()
    before = sorted(made.parent.rglob("*"))
    assert (
        command(made, "-o", updated, "--update-stacks")
        == command(made, "-o", tmp_path / "out.ply", "--update-stacks")
        == 0
    )
    assert sorted(made.parent.rglob("*")) == before
    assert volume(read_file(tmp_path / "out.ply")) == pytest.approx(12, rel=0.01)
    bpy.ops.wm.open_mainfile(filepath=str(updated))
    select(*[each for each in bpy.data.objects if each.name.startswith("First ")])
    assert bpy.context.object.type == "MESH" or bpy.context.object.data.filepath.startswith("//voxelsmith")
    assert run(0.04).voxelsmith.report["volume"] == pytest.approx(12, rel=0.01)


def test_a_mesh_file_into_a_blend_file(source):
    assert command(source, "-o", source.with_suffix(".blend")) == 0
    bpy.ops.wm.open_mainfile(filepath=str(source.with_suffix(".blend")))
    assert_box(world_mesh(*bpy.context.scene.objects))


def test_frames_share_one_lattice(scene_file, tmp_path):
    assert command(scene_file, "-o", tmp_path / "f.ply", "--frames", "1-3", "--voxel-size", "1%") == 0
    frames = [read_file(tmp_path / f"f_000{frame}.ply")[0] for frame in (1, 2, 3)]
    assert all(np.array_equal(each[each[:, 0] < 5], frames[0][frames[0][:, 0] < 5]) for each in frames)
    assert [each[each[:, 0] > 5, 1].mean() for each in frames] == pytest.approx([0.33, 0.66, 0.99], abs=0.02)


def test_info_and_presets(tmp_path, capsys):
    (tmp_path / "open.obj").write_text(obj_text((box()[0], box()[1][1:])))
    assert main(["info", str(tmp_path / "open.obj"), "--voxel-size", "0.02", "--json"]) == 0
    found = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (found["size"], found["open_edges"], found["repairs"], found["fits"]) == (
        [2, 2, 2],
        3,
        ["closed 1 hole"],
        True,
    )
    assert found["estimated_faces"] == pytest.approx(60000, rel=0.1)
    assert (
        main(["info", str(tmp_path / "open.obj"), "--voxel-size", "1e-5"]) == main(["info"]) == main(["presets"]) == 0
    )
    said = capsys.readouterr().out
    assert all(words in said for words in ("is too small", "Warp:", "resin_hollow"))


def test_objects_count_in_the_frames_in_which_they_show(scene_file, tmp_path):
    for frame, is_hidden in ((1, True), (2, False)):
        bpy.data.objects["Second"].hide_viewport = is_hidden
        bpy.data.objects["Second"].keyframe_insert("hide_viewport", frame=frame)
    bpy.ops.wm.save_mainfile()
    assert command(scene_file, "-o", tmp_path / "f.stl", "--frames", "1-2") == 0
    assert [volume(read_file(tmp_path / f"f_000{frame}.stl")) for frame in (1, 2)] == pytest.approx(
        [6, 10.18], rel=0.01
    )


@pytest.mark.parametrize("suffix", [".obj", ".usda", ".usdz"])
def test_textures_within_the_input_come_along(tmp_path, suffix):
    assert command(data_file("milk_truck.glb"), "-o", tmp_path / "a" / f"truck{suffix}", "--voxel-size", "2%") == 0
    clear_scene()
    import_file((tmp_path / "a").rename(tmp_path / "b") / f"truck{suffix}")
    assert [image.size[0] > 100 for image in bpy.data.images][:1] == [True]


@pytest.mark.parametrize("suffix", [".gltf", ".usda"])
def test_a_byte_order_mark_in_other_text_formats(source, suffix):
    path = source.with_suffix(suffix)
    assert command(source, "-o", path) == 0
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert_box(read_file(path))


def test_a_missing_layer_fails(source, capsys):
    path = source.with_suffix(".usda")
    assert command(source, "-o", path) == 0
    path.write_text(path.read_text() + '\ndef Xform "Other" (references = @./gone.usda@) {}\n')
    assert command(path, "-o", source.with_suffix(".stl")) == 1
    assert "gone.usda" in capsys.readouterr().err


def test_files_beside_the_inputs_are_spared_and_a_moved_project_is_not_redone(source, tmp_path, capsys):
    (folder := tmp_path / "project").mkdir()
    source.rename(folder / "box.obj")
    (folder / "box.ply").write_text("someone's own")
    assert command(folder / "*.obj", "-o", folder) == 1
    assert "box.ply is there already" in capsys.readouterr().err
    assert command(folder / "*.obj", "-o", folder, "--format", "stl") == 0
    assert (folder / "box.ply").read_text() == "someone's own"
    (folder / "box.ply").unlink()
    moved = folder.rename(tmp_path / "moved")
    assert command(moved, "-o", moved / ".." / "moved", "--format", "stl") == 0
    assert "1 input: 0 done, 1 up to date" in capsys.readouterr().out
