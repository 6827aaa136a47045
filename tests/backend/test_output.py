"""Sharp edges, and fewer faces."""

import igl
import numpy as np
import pytest
from checks import assert_solid, contains, crossing_faces, distances, genus, shell_volumes, triangulated, volume
from shapes import box, flipped, joined, moved, plane, rod, sphere, tilted, torus

from voxelsmith.backend import LevelSet, VoxelsmithError, cache
from voxelsmith.backend.isosurface import derived

H = 0.04


def spread_over(mesh, count=20000):
    return igl.random_points_on_mesh(count, *triangulated(mesh), 0)[2]


def bored_block(size, device=None):
    block = LevelSet.from_mesh(*box((-1, -0.6, -0.4), (1, 0.6, 0.4)), size, device=device)
    return block.difference({"type": "cylinder", "radius": 0.3, "height": 2})


def noisy_ball(roughness, points, seed=0):
    vertices, faces = sphere(points=points)
    return vertices * (1 + np.random.default_rng(seed).normal(0, roughness, (points, 1))), faces


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shrink", [0, 0.5, 2, 7])
def test_a_tilted_cube_keeps_its_corners(device, shrink, seed):
    cube, scale = tilted(box(), seed), 1 - shrink * H
    mesh = LevelSet.from_mesh(*cube, H, device=device).offset(-shrink * H).to_mesh(sharp=True)
    assert_solid(mesh)
    assert distances(cube[0].mean(axis=0) * (1 - scale) + cube[0] * scale, mesh).max() < 0.05 * H
    assert volume(mesh) == pytest.approx(8 * scale**3, rel=0.001)


@pytest.mark.parametrize("shift", [0, 0.5, 0.999])
@pytest.mark.parametrize("as_shape", [False, True])
def test_a_cube_along_the_lattice_keeps_its_corners(as_shape, shift):
    cube = box(np.full(3, shift * H - 1), np.full(3, shift * H + 1))
    shape = LevelSet.from_shape("box", H, size=[2, 2, 2], center=[shift * H] * 3)
    mesh = (shape if as_shape else LevelSet.from_mesh(*cube, H)).to_mesh(sharp=True)
    assert_solid(mesh)
    assert distances(cube[0], mesh).max() < 0.05 * H
    assert distances(mesh[0], cube).max() < 0.05 * H


def test_a_tilted_shape_and_a_field_keep_their_corners():
    def cube(points):
        return abs(points @ turn).max(axis=1) - 1

    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    mesh = LevelSet.from_field(cube, [[-2] * 3, [2] * 3], H).to_mesh(sharp=True)
    assert distances(box()[0] @ turn.T, mesh).max() < 0.1 * H
    mesh = LevelSet.from_shape("box", H, size=[2, 2, 2], rotation=[20, 30, 40]).to_mesh(sharp=True)
    assert volume(mesh) == pytest.approx(8, rel=0.0005)


@pytest.mark.parametrize("grow", [0, 3 * H])
def test_the_seam_of_two_balls_is_sharp(grow):
    first, second = (LevelSet.from_mesh(*sphere(1, (x, 0.01, 0.02), 20000), H) for x in (-0.71, 0.69))
    mesh = first.union(second).offset(grow).to_mesh(sharp=True)
    angle, radius = np.linspace(0, 2 * np.pi, 500), ((1 + grow) ** 2 - 0.7**2) ** 0.5
    seam = np.stack([0 * angle - 0.01, 0.01 + radius * np.cos(angle), 0.02 + radius * np.sin(angle)], axis=1)
    assert_solid(mesh)
    assert distances(seam, mesh).max() < 0.1 * H


def test_a_cut_through_a_smoothed_ball_is_sharp():
    ball = LevelSet.from_mesh(*sphere(points=20000), H).smooth()
    mesh = ball.difference({"type": "box", "size": [4, 4, 2], "center": [0, 0, 1.51]}).to_mesh(sharp=True)
    angle, radius = np.linspace(0, 2 * np.pi, 500), (1 - 0.51**2) ** 0.5
    assert (
        distances(np.stack([radius * np.cos(angle), radius * np.sin(angle), 0 * angle + 0.51], 1), mesh).max() < 0.1 * H
    )


def test_a_grown_cube_keeps_its_round_edges():
    cube = tilted(box())
    mesh = LevelSet.from_mesh(*cube, H).offset(3 * H).to_mesh(sharp=True)
    assert distances(mesh[0], cube) == pytest.approx(3 * H, abs=0.15 * H)


def test_a_long_chain_keeps_its_edges_but_not_its_past(monkeypatch):
    monkeypatch.setattr(derived, "_MOST_GENERATIONS", 4)
    cube = tilted(box())
    part = LevelSet.from_mesh(*cube, 0.1)
    for step in range(12):
        part = part.difference({"type": "sphere", "radius": 0.3, "center": [0.01 * step, 0, 0]})
    assert cache.total_bytes(cache.reachable(part.result, set())) < 8 * part.result.surface.own_bytes
    assert distances(cube[0], part.to_mesh(sharp=True)).max() < 0.005


@pytest.mark.parametrize(("roughness", "points"), [(0.1 * H, 100_000), (0.3 * H, 8000), (H, 1500)])
def test_noise_gives_no_spikes_and_no_folds(roughness, points):
    scan = noisy_ball(roughness, points)
    level_set = LevelSet.from_mesh(*scan, H)
    mesh, plain = level_set.to_mesh(sharp=True), level_set.to_mesh()
    assert_solid(mesh)
    assert not crossing_faces(mesh, any_split=True)
    assert distances(mesh[0], scan).max() < distances(plain[0], scan).max() + 0.3 * H


@pytest.mark.parametrize("seed", range(4))
def test_no_faces_cross_where_narrow_boxes_overlap(device, seed):
    beams = (tilted(box((-2.5, -2.5, -12), (2.5, 2.5, 12)), 100 * seed + number) for number in range(12))
    shifts = np.random.default_rng(seed).uniform(-6, 6, (12, 3))
    level_set = LevelSet.from_mesh(*joined(*map(moved, beams, shifts)), 1, device=device)
    for settings in ({}, {"sharp": True}, {"sharp": True, "tolerance": 0.1}):
        assert not crossing_faces(level_set.to_mesh(**settings), any_split=True)


SHAPES = {
    "ball": sphere(points=20000),
    "torus": tilted(torus()),
    "cube": tilted(box()),
    "sheet": tilted(plane(30, lambda x, y: 0.2 * np.sin(4 * x) * np.cos(3 * y))),
    "rod": tilted(rod(0.01, 2)),
    "rough": noisy_ball(0.5 * H, 3000),
    "close parts": tilted(joined(box(high=(1, 1, 0)), box((-1, -1, 1.2 * H)), sphere(0.1, (0, 0, 1.2)))),
}


@pytest.mark.parametrize("sharp", [False, True])
@pytest.mark.parametrize("tolerance", [0.1, 0.5, 3])
@pytest.mark.parametrize("name", SHAPES)
def test_fewer_faces_stay_within_tolerance_and_keep_the_topology(device, name, tolerance, sharp):
    level_set = LevelSet.from_mesh(*SHAPES[name], H, device=device)
    fine, mesh = level_set.to_mesh(sharp=sharp), level_set.to_mesh(sharp=sharp, tolerance=tolerance * H)
    assert_solid(mesh)
    assert len(mesh[1]) < len(fine[1]) or (tolerance == 0.1 and np.array_equal(mesh[1], fine[1]))
    assert (genus(mesh), len(shell_volumes(mesh))) == (genus(fine), len(shell_volumes(fine)))
    assert not crossing_faces(mesh)
    assert distances(spread_over(fine), mesh).max() < (tolerance + 0.05) * H
    assert distances(spread_over(mesh), fine).max() < (tolerance + 0.05) * H


@pytest.mark.parametrize("sharp", [False, True])
def test_a_bored_block_needs_few_faces(device, sharp):
    block = bored_block(2 / 400, device)
    mesh = block.to_mesh(sharp=sharp, tolerance=0.25 * block.voxel_size)
    assert_solid(mesh)
    assert genus(mesh) == 1
    assert len(mesh[1]) < 0.005 * len(block.to_mesh()[1])
    assert volume(mesh) == pytest.approx(0.8 * (2.4 - np.pi * 0.09), rel=0.002)


def test_a_sharp_cube_comes_back_as_a_cube():
    cube = tilted(box())
    mesh = LevelSet.from_mesh(*cube, H).to_mesh(sharp=True, tolerance=0.25 * H)
    assert len(mesh[1]) <= 40
    assert distances(cube[0], mesh).max() < 0.1 * H


@pytest.mark.parametrize("budget", [200, 1000, 5000])
@pytest.mark.parametrize("name", ["ball", "torus", "sheet", "rough"])
def test_a_budget_is_met_and_used(device, name, budget):
    level_set = LevelSet.from_mesh(*SHAPES[name], H, device=device)
    mesh = level_set.to_mesh(max_faces=budget)
    assert_solid(mesh)
    assert 0.85 * budget < len(mesh[1]) <= budget
    assert genus(mesh) == genus(level_set.to_mesh())
    assert not crossing_faces(mesh)


def test_a_budget_outranks_a_tolerance_and_is_no_target():
    ball = LevelSet.from_mesh(*SHAPES["ball"], H)
    assert len(ball.to_mesh(tolerance=0.01 * H, max_faces=500)[1]) <= 500
    assert np.array_equal(ball.to_mesh(max_faces=10**6)[1], ball.to_mesh()[1])
    assert np.array_equal(ball.to_mesh(tolerance=1e-9)[1], ball.to_mesh()[1])


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"max_faces": 6}, "takes about"), ({"max_faces": 1.5}, "whole number"), ({"tolerance": -1}, "at least 0")],
)
def test_what_cannot_be_done_is_refused(settings, words):
    with pytest.raises(VoxelsmithError, match=words):
        LevelSet.from_mesh(*torus(), 0.1).to_mesh(**settings)


def test_a_kept_exterior_stays_while_its_void_is_simplified():
    hollowed = LevelSet.from_mesh(*box((0, 0, 0), (40, 40, 40)), 0.4).hollow(3, keep_exterior=True)
    mesh = hollowed.to_mesh(sharp=True, tolerance=0.05)
    assert_solid(mesh)
    assert len(mesh[1]) < 60
    assert shell_volumes(mesh) == pytest.approx([64000, -(34**3)], rel=0.001)


def test_parts_far_apart_are_each_simplified():
    mesh = LevelSet.from_mesh(*joined(tilted(box()), sphere(1, (2000, 0, 0))), H).to_mesh(sharp=True, tolerance=0.01)
    assert_solid(mesh)
    assert len(mesh[1]) < 2500


@pytest.mark.parametrize("settings", [{"max_faces": 50}, {"tolerance": 0.2}], ids=str)
def test_the_surface_never_passes_over_a_small_cavity(settings):
    bubbled = joined(sphere(), flipped(sphere(0.05, (0.88, 0.1, 0.1))))
    vertices, faces = LevelSet.from_mesh(*bubbled, 0.02).to_mesh(**settings)
    is_bubble = np.linalg.norm(vertices - (0.88, 0.1, 0.1), axis=1) < 0.06
    assert is_bubble.sum() >= 4
    assert contains((vertices, faces[~is_bubble[faces[:, 0]]]), vertices[is_bubble]).all()
