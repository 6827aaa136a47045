"""The scripts and commands of the manual's walk-throughs."""

import shlex

import bpy
import numpy as np
import pytest
from checks import assert_solid, contains, examples, genus, shell_volumes
from objects import add, select, world_mesh
from shapes import box, joined, rod, sphere, without

from voxelsmith.cli import main
from voxelsmith.scene.files.importing import read_geometry
from voxelsmith.scene.stack.stack import has_stack

REPAIR, SCULPT, KITBASH = examples("walkthroughs.md", "python")
TORN = without(sphere(), lambda centres: centres[:, 2] > 0.97)


def follow(script):
    exec(script, {"bpy": bpy})
    assert_solid(mesh := world_mesh(bpy.context.object))
    return mesh


def test_a_scan_is_repaired(capsys):
    add(joined(TORN, sphere(0.02, (1.2, 0, 0), 50)))
    assert shell_volumes(follow(REPAIR)) == pytest.approx([4 / 3 * np.pi], rel=0.01)
    assert "1 hole" in capsys.readouterr().out
    assert not has_stack(bpy.context.object)


def test_a_stretched_sculpt_gets_even_faces():
    vertices, faces = sphere(points=8000)
    vertices[vertices[:, 2] > 0.95, 2] += 0.8
    add((vertices, faces))
    found, faces = follow(SCULPT)
    assert np.linalg.norm(found[faces] - found[np.roll(faces, 1, axis=1)], axis=2).max() < 0.25
    assert found[:, 2].max() == pytest.approx(1.8, abs=0.02)


def test_a_kitbash_is_fused_and_drilled():
    bpy.context.scene.collection.children.link(cutters := bpy.data.collections.new("Cutters"))
    cutters.objects.link(bore := add(rod(0.1, 4), "Bore"))
    bpy.context.scene.collection.objects.unlink(bore)
    select(add(box((-1, -1, -0.2), (1, 1, 0))), add(box((-0.3, -0.3, -0.1), (0.3, 0.3, 0.6))))
    mesh = follow(KITBASH)
    assert genus(mesh) == 1
    assert contains(mesh, [[0.31, 0, 0.01], [0, 0, 0.3]]).tolist() == [True, False]


def test_a_folder_is_converted(tmp_path, monkeypatch, in_this_process):
    monkeypatch.chdir(tmp_path)
    add(TORN, scale=(1, 0.2, 0.2))
    (tmp_path / "models").mkdir()
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "models" / "robot.glb"))
    for line in examples("walkthroughs.md", "sh")[0].splitlines():
        assert main(shlex.split(line)[1:]) == 0
    assert len(read_geometry(tmp_path / "solids" / "robot.glb").faces) > 10_000
    assert (tmp_path / "solids" / "report.jsonl").read_text().count('"ok"') == 1
