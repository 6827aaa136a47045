"""Every mesh in ../shared/data, against libigl and Blender's Remesh modifier."""

from functools import cache

import bpy
import igl
import numpy as np
import pytest
from checks import (
    assert_solid,
    crossing_faces,
    distances,
    gaps,
    genus,
    samples_near,
    shell_volumes,
    signed_distances,
    volume,
)
from objects import add, read_file, world_mesh
from shapes import data_file, surface_points

from voxelsmith.backend import LevelSet

SCANS = ["hammer.ply", "skull.ply", "stanford_armadillo.ply", "stanford_dragon.ply"]
CAD = ["fandisk.obj", "featuretype.stl", "compliant_jaw.stl"]
OTHERS = [
    "boeing.obj",
    "cheese.ply",
    "cow.obj",
    "dungeon_table.fbx",
    "fancy_teapot.usd",
    "milk_truck.glb",
    "pizza.obj",
    "reference_colored.ply",
    "sheen_cloth.glb",
    "stanford_bunny.ply",
    "suzanne.ply",
    "sword_quads.obj",
    "teapot.stl",
    "tray_bottom_ascii.stl",
]
load = cache(lambda name: read_file(data_file(name)))


def convert(name, across):
    source = load(name)
    level_set = LevelSet.from_mesh(*source, np.ptp(source[0], axis=0).max() / across)
    return source, level_set, level_set.to_mesh(), level_set.voxel_size


@pytest.mark.parametrize("across", [64, 200])
@pytest.mark.parametrize("name", SCANS + CAD + OTHERS)
def test_a_solid_comes_back_and_nothing_vanishes(name, across):
    source, _, result, size = convert(name, across)
    assert_solid(result)
    lost = gaps(surface_points(source), result) / size
    assert np.quantile(lost, 0.995) < 1.5
    assert lost.max() < 3  # Sharp tips are cut short.


@pytest.mark.parametrize("name", SCANS + CAD)
def test_closed_meshes_are_as_true_as_with_the_modifier(name):
    source, level_set, result, size = convert(name, 300)
    assert volume(result) == pytest.approx(volume(source), rel=0.01)
    peer = add(source)
    peer.modifiers.new("Remesh", "REMESH").voxel_size = size
    error = distances(result[0][::7], source).mean()
    assert error <= distances(world_mesh(peer)[0][::7], source).mean()
    assert error < 0.06 * size
    points = samples_near(surface_points(source), size)
    misses = abs(level_set.sample(points) - signed_distances(points, source).clip(-3 * size, 3 * size))
    assert np.quantile(misses, 0.99 if level_set.repairs.thin_parts_thickened else 1) < 0.02 * size


@pytest.mark.parametrize("across", [100, 256])
@pytest.mark.parametrize("name", ["stanford_bunny.ply", "sword_quads.obj"])
def test_one_piece_without_holes(name, across):
    result = convert(name, across)[2]
    assert (len(shell_volumes(result)), genus(result)) == (1, 0)


@pytest.mark.parametrize("name", ["sheen_cloth.glb", "reference_colored.ply"])
def test_cloth_and_a_mask_stay_sheets(name):
    source, _, result, size = convert(name, 256)
    assert distances(result[0][::5], source).max() < 1.1 * size


def test_jaw_keeps_its_cavity():
    assert np.sign(shell_volumes(convert("compliant_jaw.stl", 400)[2])).tolist() == [1, -1]


def test_sharp_follows_the_fandisk():
    source, level_set, _, size = convert("fandisk.obj", 200)
    points = igl.random_points_on_mesh(100_000, source[0].astype(float), source[1].astype(np.int64), 0)[2]
    assert np.quantile(distances(points, level_set.to_mesh(sharp=True)), 0.999) < 0.15 * size


@pytest.mark.parametrize("name", SCANS + CAD + OTHERS)
def test_fewer_faces_never_cross(name):
    _, level_set, plain, size = convert(name, 80)
    for settings in ({"tolerance": 0.25 * size}, {"sharp": True, "tolerance": 2 * size}):
        result = level_set.to_mesh(**settings)
        assert_solid(result)
        assert genus(result) == genus(plain)
        assert not crossing_faces(result)


@pytest.mark.parametrize("name", ["fandisk.obj", "skull.ply"])
def test_fewer_faces_than_the_modifier_are_also_truer(name):
    source, level_set, _, size = convert(name, 128)
    modifier = (peer := add(source)).modifiers.new("Remesh", "REMESH")
    modifier.voxel_size, modifier.adaptivity = size, 0.1
    count, points = len(peer.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.polygons), surface_points(source)
    ours, theirs = (distances(points, each) for each in (level_set.to_mesh(max_faces=count // 2), world_mesh(peer)))
    assert np.mean(ours**2) < np.mean(theirs**2)
