"""What the manual says of accuracy and of crossing faces, on real meshes, by libigl and CGAL."""

import re
from functools import cache
from pathlib import Path

import igl
import numpy as np
import pytest
from checks import assert_solid, crossing_faces, distances, samples_near, signed_distances, triangulated
from objects import read_file
from shapes import DATA, data_file

from voxelsmith.backend import LevelSet
from voxelsmith.kernels.output import sharpen, tangles

ASSETS = DATA.parent / "assets"
LIMITS = (Path(__file__).resolve().parents[2] / "docs/limits.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| (.+) \| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|$", LIMITS, re.MULTILINE)
TABLE = {name: [float(each) for each in figures] for name, *figures in ROWS}
load = cache(lambda name, folder: read_file(data_file(name, folder)))


def convert(name, across, folder=DATA):
    source = load(name, folder)
    return source, LevelSet.from_mesh(*source, np.ptp(source[0], axis=0).max() / across)


@pytest.mark.parametrize(
    "name", ["hammer.ply", "skull.ply", "stanford_armadillo.ply", "fandisk.obj", "featuretype.stl"]
)
def test_the_accuracy_table_holds(name):
    source, solid = convert(name, 200)
    size = solid.voxel_size
    points = np.concatenate([igl.random_points_on_mesh(20000, *triangulated(source), 0)[2], source[0]])
    samples = samples_near(points[:1500], size, 3)
    true = signed_distances(samples, source).clip(-3 * size, 3 * size)
    stepped = solid.union({"type": "sphere", "radius": 4 * size, "center": (points.max(axis=0) + 20 * size).tolist()})
    errors = {
        "Band of a mesh": solid.sample(samples) - true,
        "Band after a step": stepped.sample(samples) - true,
        "Offset by 2 or 8 voxels": np.concatenate(
            [distances(solid.offset(each).to_mesh()[0][::5], source) - each for each in (2 * size, 8 * size)]
        ),
    }
    for sharp, suffix in (False, ""), (True, ", with `sharp`"):
        mesh = solid.to_mesh(sharp=sharp)
        errors[f"Vertices, from the source{suffix}"] = distances(mesh[0], source)
        errors[f"Source, from the mesh{suffix}"] = distances(points, mesh)
    assert errors.keys() == TABLE.keys()
    found = {row: np.quantile(abs(each) / size, [0.5, 0.99, 1]).tolist() for row, each in errors.items()}
    assert not {row: each for row, each in found.items() if np.greater(each, TABLE[row]).any()}
    assert solid.repairs.thin_parts_thickened or found["Band of a mesh"][2] < 0.01


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        *((name, DATA) for name in ("cow.obj", "featuretype.stl", "boeing.obj", "suzanne.ply")),
        *((name, ASSETS) for name in ("char_steampunk_robot.glb", "tree_branches.obj", "veh_fire_truck.obj")),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_no_faces_cross(name, folder):
    solid = convert(name, 100, folder)[1]
    for settings in ({}, {"sharp": True}, {"sharp": True, "tolerance": 0.1 * solid.voxel_size}, {"max_faces": 2500}):
        mesh = solid.to_mesh(**settings)
        assert_solid(mesh)
        assert not crossing_faces(mesh, any_split=True), settings


def test_one_tangle_does_not_blunt_a_whole_crease(monkeypatch):
    rounds = []
    monkeypatch.setattr(sharpen, "find_folds", lambda *args: rounds.append(tangles.find_folds(*args)))
    convert("robot_panda_hand.obj", 256, ASSETS)[1].to_mesh(sharp=True)
    assert 0 < len(rounds) < 20
