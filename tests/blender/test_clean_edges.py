"""A click turns Sharp on for hard-surface models. Without a window there are no clicks, so `finds_sharp` stands in."""

import bpy
import numpy as np
import pytest
from checks import distances
from objects import add, read_file, run, world_mesh
from shapes import box, data_file, flipped, lathe, plane, sphere, tilted, torus, unwelded

from voxelsmith.backend.geometry.creases import has_long_creases, measure_creases
from voxelsmith.scene.stack import stack

CUBE = tilted(box())


def is_sharp():
    return stack.recipe_of(bpy.context.object).output.sharp


def roof(degrees):
    return plane(300, lambda x, y: abs(x % 0.4 - 0.2) * np.tan(np.radians(degrees / 2)))


def rough_ball():
    vertices, faces = sphere(points=20000)
    return vertices * np.random.default_rng(0).normal(1, 0.004, (20000, 1)), faces


@pytest.mark.parametrize(
    ("mesh", "expected"),
    [
        (CUBE, True),
        (flipped(unwelded(CUBE), 0.5), True),
        (lathe(np.array([0, 1, 1, 0]), np.array([0, 0, 2, 2])), True),
        (roof(60), True),
        (roof(50), False),
        (sphere(points=40), False),
        (torus(), False),
        (rough_ball(), False),
        ((CUBE[0] * np.nan, CUBE[1]), False),
        ((CUBE[0], CUBE[1][:0]), False),
    ],
)
def test_long_creases_are_told_from_bends_and_noise(mesh, expected):
    assert has_long_creases(*mesh) == expected


def test_the_rims_of_small_twelve_sided_wheels_are_long_creases():
    turns = np.arange(12) * np.pi / 6
    ring = np.stack([np.cos(turns), np.sin(turns), 0 * turns], axis=1)
    wheel = np.vstack([ring, np.add(ring, (0, 0, 0.5)), [(0, 0, 0), (0, 0, 0.5)]])
    a, b = np.arange(12), (np.arange(12) + 1) % 12
    faces = np.hstack([[a, b, b + 12], [a, b + 12, a + 12], [b, a, a * 0 + 24], [a + 12, b + 12, a * 0 + 25]]).T
    wheels = (
        np.vstack([np.add(wheel, (3 * n, 0, 0)) for n in range(20)]),
        np.vstack([faces + 26 * n for n in range(20)]),
    )
    side = 2 * np.sin(np.pi / 12)
    assert measure_creases(*wheels).creases == pytest.approx(20 * 24 * side / np.sqrt(20 * (6 + 6 * side)))


def test_faces_that_are_doubled_for_their_backs_count_once():
    for vertices, faces in (CUBE, sphere(points=40)):
        doubled = np.vstack([faces, np.roll(faces[:, ::-1], 1, axis=1)])
        assert measure_creases(vertices, doubled) == pytest.approx(measure_creases(vertices, faces))


@pytest.mark.parametrize("name", ["fandisk.obj", "featuretype.stl", "milk_truck.glb", "boeing.obj"])
def test_real_hard_surfaces_have_them(name):
    assert has_long_creases(*read_file(data_file(name)))


@pytest.mark.parametrize("name", ["skull.ply", "stanford_armadillo.ply", "hammer.ply", "cow.obj", "suzanne.ply"])
def test_real_scans_and_organic_models_do_not(name):
    assert not has_long_creases(*read_file(data_file(name)))


def test_a_click_turns_sharp_on_and_the_stack_turns_it_off():
    add(CUBE)
    bpy.ops.voxelsmith.remesh(finds_sharp=True)
    assert is_sharp()
    assert distances(CUBE[0], world_mesh(bpy.context.object)).max() < 0.005
    bpy.context.object.voxelsmith.mesh.sharp = False
    bpy.ops.voxelsmith.offset(finds_sharp=True)
    assert not is_sharp()


def test_a_step_button_does_too_but_not_on_a_ball():
    for mesh, expected in (CUBE, True), (sphere(), False):
        add(mesh)
        bpy.ops.voxelsmith.fill_cavities(finds_sharp=True)
        assert is_sharp() == expected


def test_scripts_and_recipes_get_what_they_say():
    for call in (
        lambda: bpy.ops.voxelsmith.remesh(),
        lambda: bpy.ops.voxelsmith.remesh(sharp=False, finds_sharp=True),
        run,
    ):
        add(CUBE)
        call()
        assert not is_sharp()


def test_turning_sharp_on_miters_a_clearance_that_was_cut_before():
    add(box((-2, -2, -2), (2, 2, 0.52)))
    steps = [{"type": "difference", "operand": {"type": "box", "size": [2, 2, 2]}, "clearance": 0.33}]
    corner = [[1.33, 1.33, -1.33]]
    assert distances(corner, world_mesh(run(0.1, steps=steps))) > 0.2
    bpy.ops.voxelsmith.remesh(sharp=True)
    assert distances(corner, world_mesh(bpy.context.object)) < 0.01
