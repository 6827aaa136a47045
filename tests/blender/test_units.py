"""Files that state a unit have their true size, as operands and as bakes."""

import json

import bpy
import numpy as np
import pytest
from checks import volume
from objects import add, read_file, run, world_mesh
from shapes import box
from test_cli import command, obj_text

from voxelsmith.scene.files.importing import read_with_unit

pytestmark = pytest.mark.usefixtures("in_this_process")


def cutting(tmp_path, suffix, unit):
    """Give steps that cut a cube of one `unit` from a corner of `box()`, by a file."""
    (tmp_path / "cutter.obj").write_text(obj_text(box((0, 0, 0), (2, 2, 2))))
    path = tmp_path / f"made{suffix}"
    assert command(tmp_path / "cutter.obj", "-o", path, "--unit", unit, "--voxel-size", "0.1") == 0
    return [{"type": "difference", "operand": str(path)}]


@pytest.mark.parametrize(
    ("suffix", "own", "given", "left"),
    [
        (".glb", "mm", ["--unit", "mm"], 7),
        (".fbx", "0.25mm", ["--unit", "mm"], 7.875),
        (".usda", "0.25in", ["--unit", "in"], 7.875),
        (".stl", "m", ["--unit", "mm"], 7),
        (".fbx", "cm", [], 7),
    ],
)
def test_an_operand_takes_the_unit_of_the_input(tmp_path, suffix, own, given, left):
    recipe = json.dumps({"steps": cutting(tmp_path, suffix, own)})
    (tmp_path / "part.obj").write_text(obj_text(box()))
    assert command(tmp_path / "part.obj", "-o", tmp_path / "out.ply", "--recipe", recipe, *given) == 0
    assert volume(read_file(tmp_path / "out.ply")) == pytest.approx(left, abs=0.04)


@pytest.mark.parametrize("suffix", [".glb", ".fbx", ".usda"])
def test_an_operand_takes_the_unit_of_the_scene(tmp_path, scene, suffix):
    steps = cutting(tmp_path, suffix, "0.25mm")
    scene.unit_settings.scale_length = 0.001
    add(box())
    assert volume(world_mesh(run(0.04, steps=steps))) == pytest.approx(7.875, abs=0.04)


@pytest.mark.parametrize("suffix", [".glb", ".fbx"])
@pytest.mark.parametrize("system", ["METRIC", "NONE"])
def test_a_bake_has_the_unit_of_the_scene(tmp_path, scene, suffix, system):
    scene.unit_settings.system = system
    scene.unit_settings.scale_length = 0.01
    scene.voxelsmith.voxel_size_percent = 5
    add(box((0, 0, 0), (6, 6, 6)))
    bpy.ops.voxelsmith.bake(directory=str(tmp_path), format=suffix, frame_start=1, frame_end=1)
    scene.unit_settings.scale_length = 1
    geometry, metres = read_with_unit(next(tmp_path.rglob(f"*{suffix}")))
    assert np.ptp(geometry.vertices, axis=0) * metres == pytest.approx(0.06, rel=0.01)
