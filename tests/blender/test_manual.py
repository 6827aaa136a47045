"""The manual's examples that need Blender."""

import shlex
import subprocess
import sys

import bpy
import pytest
from checks import examples
from objects import add
from shapes import box, sphere

from voxelsmith.cli import main


def test_the_step_of_the_architecture_guide(tmp_path):
    # In a process of its own, since declaring a step registers it for good.
    kernel, declaration, test = examples("architecture.md", "python")
    (tmp_path / "ribs.py").write_text(kernel + declaration)
    (tmp_path / "check.py").write_text(f"import ribs\n{test}\ntest_ribs_follow_a_sine()")
    done = subprocess.run([sys.executable, tmp_path / "check.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_the_script_of_the_artists_guide(capsys):
    vertices, faces = sphere(0.05)
    add((vertices, faces[1:]))
    exec(*examples("blender.md", "python"), {"bpy": bpy})
    assert "1" in capsys.readouterr().out.splitlines()


@pytest.mark.parametrize("line", examples("command-line.md", "sh")[0].splitlines())
def test_commands(line, tmp_path, monkeypatch, in_this_process):
    monkeypatch.chdir(tmp_path)
    add(box((0, 0, 0), (4, 0.5, 0.5)), "Splash")
    for name in ("scan.ply", "part.stl", "scans/one.stl", "more/deep/two.obj"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        getattr(bpy.ops.wm, f"{name[-3:]}_export")(filepath=str(tmp_path / name))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"), copy=True)
    bpy.ops.voxelsmith.remesh()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"), copy=True)
    before, words = set(tmp_path.rglob("*.*")), shlex.split(line)[1:]
    assert main(words) == 0
    assert bool(set(tmp_path.rglob("*.*")) - before) == ("-o" in words)
