"""Attributes into a .vdb file, as OpenVDB and Cycles read them, and back onto a mesh."""

import json
import shutil

import bpy
import numpy as np
import pytest
from objects import add, link, run, world_mesh
from shapes import sphere

from voxelsmith.backend import LevelSet, VoxelsmithError
from voxelsmith.backend.io.vdb.reading import openvdb
from voxelsmith.cli import main
from voxelsmith.scene.data.volume_files import path_of

FOG = {"type": "volume", "fog": True, "attributes": True}


def grids_of(path):
    return {grid.name: grid for grid in openvdb().readAll(str(path))[0]}


def dense(grid, reach):
    values = np.empty([2 * reach + 1] * 3 + [3] * (grid.valueTypeName != "float"), np.float32)
    grid.copyToArray(values, [-reach] * 3)
    return values


def painted_ball(**properties):
    """Add a unit ball whose color and heat follow the position, and which moves along its own X axis."""
    vertices, faces = sphere()
    ball = add((vertices, faces), **properties)
    attributes = ball.data.attributes
    attributes.new("Paint", "FLOAT_COLOR", "POINT").data.foreach_set(
        "color", np.c_[vertices / 2 + 0.5, vertices[:, 0]].ravel()
    )
    attributes.new("heat", "FLOAT", "POINT").data.foreach_set("value", vertices[:, 2].ravel())
    attributes.new("velocity", "FLOAT_VECTOR", "POINT").data.foreach_set("vector", [24, 0, 0] * len(vertices))
    attributes.new("density", "FLOAT", "FACE").data.foreach_set("value", [7] * len(faces))
    return ball


def values_of(result, name, key, width):
    values = np.empty((len(result.data.vertices), width), np.float32)
    result.data.attributes[name].data.foreach_get(key, values.ravel())
    return values


def test_grids_cover_all_the_fog_and_its_blur():
    painted_ball()
    assert [*grids_of(path_of(run(0.2, output={"type": "volume"}).data))] == ["surface"]
    painted_ball()
    grids = grids_of(path_of(run(0.04, output=FOG).data))
    assert sorted(grids) == ["color", "density", "density_attribute", "heat", "surface", "velocity"]
    places = np.moveaxis(np.indices([81] * 3) - 40, 0, 3) * 0.04
    radii, is_fog = np.linalg.norm(places, axis=3), dense(grids["density"], 40) > 0
    assert (dense(grids["density_attribute"], 40)[is_fog] == 7).all()
    assert (dense(grids["velocity"], 40)[radii < 1.5] == (24, 0, 0)).all()
    is_fog &= radii > 0.4  # Any side of a ball is nearest to its middle.
    nearest = places[is_fog] / radii[is_fog, None]
    assert abs(dense(grids["color"], 40)[is_fog] - (nearest / 2 + 0.5)).max() < 0.08
    assert abs(dense(grids["heat"], 40)[is_fog] - nearest[:, 2]).max() < 0.16
    assert grids["velocity"].vectorType == "contravariant relative"
    assert grids["color"].metadata["file_voxel_count"] == grids["color"].activeVoxelCount()


@pytest.mark.parametrize("blend", [0, 3])
def test_particles_deep_within_keep_their_values(blend, tmp_path):
    points = np.indices((12, 12, 12)).reshape(3, -1).T * 2.0 - 12
    block = LevelSet.from_points(points, 1, radius=2, point_blend=blend, attributes={"velocity": points})
    block.save(tmp_path / "block.vdb", fog=True, attributes=True)
    velocities = dense(grids_of(tmp_path / "block.vdb")["velocity"], 12)[:-1:2, :-1:2, :-1:2]
    assert (velocities.reshape(-1, 3) == points).all()
    assert (block.sample_attributes(points)["velocity"] == points).all()


@pytest.mark.parametrize(("voxel_size", "turn"), [(0.05, 0), (0.03, 1)])
def test_attributes_come_back_onto_a_mesh(voxel_size, turn):
    painted_ball()
    volume = bpy.data.volumes.new("Copy")
    volume.filepath = str(path_of(run(0.05, output=FOG).data))
    link(volume, "Copy", scale=(1 - 2 * turn, 1, 1))
    result = run(voxel_size)
    own = world_mesh(result)[0] * (1 - 2 * turn, 1, 1)
    assert result.data.color_attributes.default_color_name == "color"
    assert abs(values_of(result, "color", "color", 4)[:, :3] - (own / 2 + 0.5)).max() < 0.03
    moving = values_of(result, "velocity", "vector", 3) @ np.array(result.matrix_world)[:3, :3].T
    assert abs(moving - (24 - 48 * turn, 0, 0)).max() < 1e-3


@pytest.mark.parametrize("name", ["fog.vdb", "fog.blend", "ball.blend"])
def test_the_command_writes_grids_and_motion_into_a_ply(scene, tmp_path, in_this_process, name):
    ball = painted_ball()
    if name == "ball.blend":
        ball.data.clear_geometry(), ball.data.from_pydata(sphere()[0].tolist(), [], sphere()[1].tolist())
        ball.driver_add("location", 0).driver.expression, scene.render.use_motion_blur = "frame", True
    else:
        shutil.copyfile(path_of(run(0.1, output=FOG).data), tmp_path / "fog.vdb")
    bpy.ops.wm.save_as_mainfile(filepath=str((tmp_path / name).with_suffix(".blend")))
    assert main(["run", str(tmp_path / name), "-o", str(tmp_path / "out.ply"), "--voxel-size", "0.1"]) == 0
    header = (tmp_path / "out.ply").read_bytes().partition(b"end_header")[0].split()
    assert (b"velocity_x" in header, b"red" in header) == (True, name != "ball.blend")


def test_the_grids_of_other_software_on_lattices_of_their_own(tmp_path):
    vdb = openvdb()
    ball, flow = vdb.createLevelSetSphere(1, voxelSize=0.1), vdb.Vec3SGrid()
    ball.name, flow.name, flow.gridClass = "ball", "flow", "staggered"
    flow.transform = vdb.createLinearTransform(0.25)
    flow.copyFromArray(np.moveaxis(np.indices([17] * 3, np.float32) - 8.5, 0, 3).copy() / 4, (-8, -8, -8))
    vdb.write(str(tmp_path / "theirs.vdb"), [ball, flow])
    loaded = LevelSet.load(tmp_path / "theirs.vdb")
    vertices = loaded.to_mesh()[0]
    assert abs(loaded.sample_attributes(vertices)["flow"] - vertices).max() < 0.08


def test_the_command_and_python_write_them(tmp_path, in_this_process):
    painted_ball()
    bpy.ops.wm.ply_export(filepath=str(tmp_path / "ball.ply"))
    recipe = '{"voxel_size": 0.1, "output": {"type": "volume", "attributes": true}}'
    assert main(["run", str(tmp_path / "ball.ply"), "-o", str(tmp_path / "ball.vdb"), "--recipe", recipe]) == 0
    assert {"color", "heat"} < {*grids_of(tmp_path / "ball.vdb")}
    vertices, faces = sphere()
    ball = LevelSet.from_mesh(vertices, faces, 0.2, attributes={"heat": np.full(len(vertices), np.inf)})
    with pytest.raises(VoxelsmithError, match=r"'heat' has values that are not finite"):
        ball.save(tmp_path / "bad.vdb", attributes=True)
    with pytest.raises(VoxelsmithError, match="printable names"):
        LevelSet.from_mesh(vertices, faces, 0.2, attributes={"\udc80": vertices})
    with pytest.raises(VoxelsmithError, match=r"need a \.vdb"):
        ball.save(tmp_path / "bad.nvdb", attributes=True)


def test_the_command_writes_them_without_the_add_on(tmp_path):
    painted_ball()
    bpy.ops.wm.ply_export(filepath=str(tmp_path / "ball.ply"))
    recipe = json.dumps({"voxel_size": 0.2, "output": FOG})
    assert main(["run", str(tmp_path / "ball.ply"), "-o", str(tmp_path / "ball.vdb"), "--recipe", recipe]) == 0
    assert "heat" in grids_of(tmp_path / "ball.vdb")
