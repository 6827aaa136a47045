"""Results reach their files whole, under any name, or not at all."""

import io
import sys
from functools import partial

import bpy
import pytest
from disks import room_for
from objects import add, read_file
from shapes import box, sphere
from test_attributes import globe
from test_cli import HIGH, LOW, assert_box, command, obj_text

from voxelsmith.backend import LevelSet, Voxels, VoxelsmithError
from voxelsmith.backend.io.formats import SUFFIXES
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.cli import main
from voxelsmith.scene.stack import presets

pytestmark = pytest.mark.usefixtures("in_this_process")


def everything_in(folder):
    return {each: each.is_file() and each.read_bytes() for each in folder.rglob("*")}


@pytest.mark.parametrize(("source", "suffix"), [*((".glb", each) for each in SUFFIXES), (".blend", ".blend")])
def test_a_full_disk_keeps_the_earlier_file(tmp_path, capsys, source, suffix):
    globe()
    source, result = tmp_path / f"in{source}", tmp_path / "out" / f"result{suffix}"
    (bpy.ops.export_scene.gltf if source.suffix == ".glb" else bpy.ops.wm.save_as_mainfile)(filepath=str(source))
    assert command(source, "-o", result, "--voxel-size", "0.1") == 0
    before = everything_in(result.parent)
    rows = before[result].splitlines(keepends=True)
    tail = 10_000 if suffix == ".blend" else 300  # A .blend's size varies by some hundred bytes from save to save.
    # Text that stops at the end of a line looks whole.
    for size in (sum(map(len, rows[: len(rows) * 9 // 10])), len(before[result]) // 3, len(before[result]) - tail):
        with room_for(size):
            assert command(source, "-o", result, "--voxel-size", "0.1") == 1
        assert "disk" in capsys.readouterr().err.splitlines()[-1].rpartition(suffix)[2]
        assert everything_in(result.parent) == before


def test_a_full_disk_is_named_while_a_package_is_still_being_made(tmp_path, capsys):
    (tmp_path / "box.obj").write_text(obj_text(box(LOW, HIGH)))
    assert command(tmp_path / "box.obj", "-o", tmp_path / "box.usdz") == 0
    with room_for((tmp_path / "box.usdz").stat().st_size // 2):
        assert command(tmp_path / "box.obj", "-o", tmp_path / "box.usdz") == 1
    assert "no space" in capsys.readouterr().err.splitlines()[-1]


def test_a_full_disk_keeps_what_scripts_saved(tmp_path):
    ball = LevelSet.from_mesh(*sphere(), 0.1)
    for name, save in (
        ("ball.vdb", ball.save),
        ("cells.vdb", Voxels.from_level_set(ball).save),
        ("recipe.json", lambda path: presets.save(Recipe(), path)),
    ):
        save(tmp_path / name)
        before = everything_in(tmp_path)
        for size in (0, 60, len(before[tmp_path / name]) - 1):
            with room_for(size), pytest.raises(VoxelsmithError, match=f"{name}: .*disk"):
                save(tmp_path / name)
            assert everything_in(tmp_path) == before


@pytest.mark.usefixtures("capsys")  # Which keeps what Python prints out of files.
def test_a_full_disk_fails_a_bake_or_an_export(tmp_path):
    add(box(LOW, HIGH))
    bpy.context.scene.frame_end = 2
    bpy.context.scene.voxelsmith.voxel_size_percent = 5
    bpy.ops.voxelsmith.write_volume(filepath=str(tmp_path / "box.vdb"))  # Also compiles what the others need.
    before = everything_in(tmp_path)
    for operator in (
        partial(bpy.ops.voxelsmith.bake, directory=str(tmp_path)),
        partial(bpy.ops.voxelsmith.write_volume, filepath=str(tmp_path / "box.vdb")),
    ):
        with room_for(10_000), pytest.raises(RuntimeError, match=r"\.vdb: .*disk"):
            operator()
        assert everything_in(tmp_path) == before


def test_a_blend_file_keeps_its_relative_paths(tmp_path):
    add(box(LOW, HIGH))
    image = bpy.data.images.new("Wood", 1, 1)
    image.source, image.filepath, image.use_fake_user = "FILE", "//wood.png", True
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "in.blend"), relative_remap=False)
    assert command(tmp_path / "in.blend", "-o", tmp_path / "out" / "made.blend") == 0
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "out" / "made.blend"))
    assert bpy.data.images["Wood"].filepath.replace("\\", "/") == "//../wood.png"


@pytest.mark.parametrize("suffix", [".fbx", ".vdb"])
def test_names_that_the_outputs_encoding_lacks(tmp_path, monkeypatch, suffix):
    source, result = tmp_path / "box.obj", tmp_path / "Zoë 模型" / f"箱{suffix}"
    source.write_text(obj_text(box(LOW, HIGH)))
    monkeypatch.setattr(sys, "stdout", piped := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert command(source, "-o", result) == main(["info", str(result)]) == 0
    assert piped.buffer.getvalue().count(b"Zo\xeb \\u6a21\\u578b") == 2
    assert_box(LevelSet.load(result).to_mesh() if suffix == ".vdb" else read_file(result))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_empty_frame_is_a_whole_file(tmp_path, suffix):
    source = globe()
    for frame in (1, 2):
        source.hide_viewport = frame == 1
        source.keyframe_insert("hide_viewport", frame=frame)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "in.blend"))
    assert command(tmp_path / "in.blend", "-o", tmp_path / f"f{suffix}", "--frames", "1-2", "--voxel-size", "0.2") == 0
    assert 0 < (tmp_path / f"f_0001{suffix}").stat().st_size < (tmp_path / f"f_0002{suffix}").stat().st_size
