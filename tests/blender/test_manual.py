"""The manual's examples that need Blender."""

import shlex
import subprocess
import sys
from pathlib import Path

import bpy
import numpy as np
import pytest
from checks import examples
from objects import add
from shapes import box, sphere, without

from voxelsmith.cli import main

ROOT = Path(__file__).resolve().parents[2]


def words_after(program, page):
    """Give the arguments of the first shell example on a page that runs `program`."""
    commands = (shlex.split(block) for block in examples(page, "sh"))
    words = next(each for each in commands if program in each)
    return words[words.index(program) + 1 :]


def run_python(*words, folder):
    done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_demo_of_the_readme(tmp_path):
    assert "holes" in run_python("-m", "voxelsmith", *words_after("voxelsmith", "../README.md"), folder=tmp_path)
    folder = tmp_path / "voxelsmith-demo"
    assert sorted(path.name for path in folder.iterdir()) == ["before_after.png", "bunny.ply", "bunny.vdb"]
    assert np.std(bpy.data.images.load(str(folder / "before_after.png")).pixels[:][::400]) > 0.05


def test_the_race_of_the_performance_page(tmp_path):
    part = str(tmp_path / "part.stl")
    add(sphere(1))
    bpy.ops.wm.stl_export(filepath=part)
    words = [part if each.endswith(".stl") else each for each in words_after("benchmarks/race.py", "performance.md")]
    # Small and once, and without the peers, which the test extra does not install.
    briefly = "--across", "32", "--budget", "0", "--no-memory", "--alone", "--through", "operator", "python"
    table = run_python("benchmarks/race.py", *words, *briefly, folder=ROOT)
    assert table.count(f"| {part} | 32 |") == table.count("| Input |") > 0


def test_the_likeness_benchmark_of_the_solids_page(tmp_path):
    add(without(sphere(), lambda centres: centres[:, 2] > 0.9))
    bpy.ops.wm.stl_export(filepath=str(tmp_path / "Torn Ball.STL"))
    assert words_after("benchmarks/repair.py", "solids.md") == ["/models"]
    table = run_python("benchmarks/repair.py", str(tmp_path), "--across", "64", "--alone", folder=ROOT)
    assert "| Torn Ball.STL | 0.0 / 0.0 / 0 |\n| Within all limits | 1 of 1 |" in table


def test_the_step_of_the_architecture_guide(tmp_path):
    # In a process of its own, since declaring a step registers it for good.
    kernel, declaration, test = examples("architecture.md", "python")
    (tmp_path / "ribs.py").write_text(kernel + declaration)
    (tmp_path / "check.py").write_text(f"import ribs\n{test}\ntest_ribs_follow_a_sine()")
    run_python("check.py", folder=tmp_path)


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
