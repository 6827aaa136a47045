"""The `voxelsmith` command."""

import json
import subprocess
import sys

import bpy
import numpy as np
import pytest
from checks import volume
from objects import add, read_file
from shapes import box

from voxelsmith.backend import LevelSet
from voxelsmith.cli import main

LOW, HIGH = (1, 2, 3), (2, 4, 6)


def obj_text(mesh):
    lines = [f"v {x} {y} {z}" for x, y, z in mesh[0]] + [f"f {a} {b} {c}" for a, b, c in mesh[1] + 1]
    return "\n".join(lines) + "\n"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "box.obj").write_text(obj_text(box(LOW, HIGH)))
    return tmp_path / "box.obj"


def command(*arguments):
    return main(["run", "--voxel-size", "0.04", *map(str, arguments)])


def assert_box(mesh, low=LOW, high=HIGH):
    assert np.array([mesh[0].min(axis=0), mesh[0].max(axis=0)]) == pytest.approx(np.array([low, high]), abs=0.01)
    assert volume(mesh) == pytest.approx(6, rel=0.01)


@pytest.mark.parametrize("name", ["out.obj", "Résultat 1.STL", "new/out.ply", "out.glb"])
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


def test_demo(tmp_path):
    done = subprocess.run([sys.executable, "-m", "voxelsmith", "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "holes" in done.stdout
    folder = tmp_path / "voxelsmith-demo"
    assert sorted(path.name for path in folder.iterdir()) == ["before_after.png", "bunny.ply", "bunny.vdb"]
    assert np.std(bpy.data.images.load(str(folder / "before_after.png")).pixels[:][::400]) > 0.05
