"""Blocks, points, point clouds and the voxel steps."""

import bpy
import numpy as np
import pytest
from checks import assert_solid, genus, shell_volumes, volume
from objects import add, node_modifier, run, select, state, world_mesh
from shapes import box, flipped, joined, sphere
from test_attributes import centres, globe, material_names, painted, store, values

from voxelsmith.backend.points import pool

POINTS = sphere(points=6000)[0].astype(np.float32)
BLOCKS, AS_POINTS = {"type": "blocks"}, {"type": "points"}


def cloud(kind="vertices"):
    source = add((POINTS, []), "Cloud")
    store(source, "Tint", "FLOAT_COLOR", "POINT", np.c_[POINTS / 2 + 0.5, np.ones(len(POINTS))])
    if kind == "nodes":
        node_modifier(source, ("GeometryNodeMeshToPoints", {}))
    if kind == "object":
        if bpy.app.version < (4, 5):
            pytest.skip("older versions cannot convert to a point cloud")
        bpy.ops.object.convert(target="POINTCLOUD")
    return source


def test_a_box_of_whole_voxels_keeps_its_size():
    add(box())
    result = run(0.25, output=BLOCKS)
    assert len(result.data.polygons) == 6 * 64
    assert volume(world_mesh(result)) == pytest.approx(8)
    assert not result.data.polygons[0].use_smooth
    assert not result.data.validate()
    assert result.location.length == 0


@pytest.mark.parametrize(
    ("step", "cells"),
    [
        ({"type": "dilate_voxels", "connectivity": 26, "iterations": 2}, 12**3),
        ({"type": "dilate_voxels"}, 8**3 + 6 * 64),
        ({"type": "erode_voxels", "connectivity": "18"}, 6**3),
        ({"type": "open_voxels"}, 6**3 + 6 * 36),
        ({"type": "surface_voxels"}, 8**3 - 6**3),
    ],
    ids=str,
)
def test_voxel_steps(step, cells):
    add(box())
    result = run(0.25, steps=[step], output=AS_POINTS)
    assert len(result.data.vertices) == result.voxelsmith.report["vertices"] == cells
    assert abs(values(result, "position") % 0.25 - 0.125).max() < 1e-6


@pytest.mark.parametrize(
    ("step", "void"),
    [
        ({"type": "close_voxels", "connectivity": 26}, 4**3),
        ({"type": "close_voxels", "iterations": 2}, 0),
        ({"type": "fill_orthographic"}, 0),
    ],
    ids=str,
)
def test_voxel_steps_that_fill(step, void):
    add(joined(box(), flipped(box((-0.5,) * 3, (0.5,) * 3))))
    assert len(run(0.25, steps=[step], output=AS_POINTS).data.vertices) == 8**3 - void


def test_voxel_steps_mix_with_the_others():
    add(sphere())
    steps = [
        {"type": "surface_voxels", "iterations": 4},
        {"type": "offset", "distance": "1vx"},
        {"type": "close_voxels"},
    ]
    mesh = world_mesh(result := run(0.04, steps=steps))
    assert_solid(mesh)
    assert shell_volumes(mesh) == pytest.approx([4.19 * 1.04**3, -4.19 * 0.82**3], rel=0.03)
    result.voxelsmith.steps[0].surface_voxels.connectivity = "26"
    bpy.ops.voxelsmith.update()
    assert shell_volumes(world_mesh(result))[1] > -4.19 * 0.78**3


def test_each_block_has_one_colour_and_material():
    globe()
    bpy.ops.voxelsmith.run(recipe="Blocks")
    result = bpy.context.object
    colours, middles = values(result, "Ramp").reshape(-1, 4, 4), centres(result)
    cubes = np.floor((middles - 0.01 * np.array([face.normal for face in result.data.polygons])) / 0.04)
    assert len(np.unique(np.c_[cubes, colours[:, 0]], axis=0)) == len(np.unique(cubes, axis=0))
    assert (colours == colours[:, :1]).all()
    assert colours[:, 0, :3] == pytest.approx(middles / 2 + 0.5, abs=0.04)
    assert set(material_names(result)[middles[:, 2] > 0.1]) == {"North"}


def test_points_inside_take_the_nearest_colour():
    globe()
    result = run(0.1, output=AS_POINTS)
    points = values(result, "position")
    is_outer = np.linalg.norm(points, axis=1) > 0.6
    expected = points / np.linalg.norm(points, axis=1, keepdims=True) / 2 + 0.5
    assert values(result, "Ramp")[is_outer, :3] == pytest.approx(expected[is_outer], abs=0.05)


@pytest.mark.parametrize("kind", ["vertices", "nodes", "object"])
def test_a_cloud_becomes_a_surface_by_a_radius(kind):
    cloud(kind)
    result = run(0.04, point_radius=0.1, steps=[{"type": "fill_cavities"}])
    assert_solid(mesh := world_mesh(result))
    assert genus(mesh) == 0
    assert np.linalg.norm(mesh[0], axis=1) == pytest.approx(1.1, abs=0.012)
    assert values(result, "Tint")[:, :3] == pytest.approx(mesh[0] / 2.2 + 0.5, abs=0.04)


def test_a_cloud_needs_a_radius_for_a_surface():
    cloud()
    before = state()
    with pytest.raises(RuntimeError, match=r"no faces.*point_radius"):
        run()
    assert state() == before


@pytest.mark.parametrize("kind", ["vertices", "object"])
@pytest.mark.parametrize("radius", [0, 0.2])
def test_a_cloud_that_is_left_out_is_reported_and_stays_in_sight(kind, radius):
    points = cloud(kind)
    select(cube := add(box((3, 0, 0), (4, 1, 1))), points)
    warnings = run(0.1, point_radius=radius).voxelsmith.report["warnings"]
    assert warnings == ([] if radius else ["Left out 6,000 points without faces. Points need a point_radius"])
    assert (cube.hide_get(), points.hide_get(), points.hide_render) == (True, bool(radius), bool(radius))


def test_a_single_point_is_a_ball():
    add(([(3, 2, 1)], []))
    assert volume(world_mesh(run(0.02, point_radius=0.5))) == pytest.approx(np.pi / 6, rel=0.01)


@pytest.mark.parametrize("kind", ["vertices", "object"])
def test_down_sampling_averages_points_and_colours(kind):
    cloud(kind)
    bpy.ops.voxelsmith.down_sample_points(voxel_size=0.2, voxel_size_unit="LENGTH")
    expected = pool(POINTS, POINTS, 0.2, origin=(0, 0, 0))[0]
    assert values(bpy.context.object, "position") == pytest.approx(expected, abs=1e-5)
    assert values(bpy.context.object, "Tint")[:, :3] == pytest.approx(expected / 2 + 0.5, abs=1e-5)


def test_voxelizing_a_cloud_and_a_mesh_together():
    points, solid = cloud(), add(box((2, 0, 0), (3, 1, 1)))
    points.data.vertices[0].co.x = np.nan
    select(points, solid)
    bpy.ops.voxelsmith.voxelize(voxel_size=0.25, voxel_size_unit="LENGTH")
    result = bpy.context.object
    assert_solid(mesh := world_mesh(result))
    assert 64 * volume(mesh) == pytest.approx(64 + len(np.unique(np.floor(POINTS[1:] * 4), axis=0)), abs=0.01)
    assert result.voxelsmith.report["repairs"]["invalid_vertices"] == 1
    bpy.ops.voxelsmith.down_sample_points()
    assert bpy.context.object == result
    assert not result.data.polygons


def test_clouds_keep_their_own_materials_and_inner_colours():
    points = np.indices((9, 9, 9)).reshape(3, -1).T + 0.5
    first, second = painted(add((points, [])), "A"), painted(add((points + 20, [])), "B")
    store(first, "Number", "FLOAT", "POINT", np.arange(len(points)))
    store(first, "id", "INT", "POINT", np.arange(len(points)))
    select(first, second)
    assert np.array_equal(values(run(1, output=AS_POINTS), "Number")[: len(points)], np.arange(len(points)))
    bpy.ops.voxelsmith.voxelize()
    assert (material_names(bpy.context.object) == np.where(centres(bpy.context.object)[:, 0] > 15, "B", "A")).all()
