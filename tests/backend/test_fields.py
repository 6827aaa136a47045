"""Analytic shapes, users' functions and dense arrays."""

import numpy as np
import pytest
import warp as wp
from checks import assert_solid, distances, shell_volumes
from scipy.spatial.transform import Rotation
from shapes import box, sphere

from voxelsmith.backend import LevelSet, VoxelsmithError

H = 0.025


@pytest.mark.parametrize(
    ("shape", "settings", "volume", "area"),
    [
        ("sphere", {"radius": 0.9}, 4 / 3 * np.pi * 0.9**3, 4 * np.pi * 0.81),
        ("box", {"size": (1, 2, 3)}, 6, 22),
        ("cylinder", {"radius": 0.5, "height": 3}, 0.75 * np.pi, 3.5 * np.pi),
        ("capsule", {"radius": 0.5, "height": 1}, np.pi / 4 + np.pi / 6, 2 * np.pi),
        ("torus", {"radius": 1, "minor_radius": 0.4}, 0.32 * np.pi**2, 1.6 * np.pi**2),
    ],
)
def test_shapes(device, shape, settings, volume, area):
    level_set = LevelSet.from_shape(shape, H, center=(500, 0, 1), rotation=(20, 30, 40), device=device, **settings)
    assert_solid(level_set.to_mesh())
    assert (level_set.volume, level_set.area) == (pytest.approx(volume, rel=0.005), pytest.approx(area, rel=0.02))


def test_rotation_is_blenders(device):
    turn = Rotation.from_euler("xyz", (20, 30, 40), degrees=True)
    expected = box((-0.5, -1, -1.5), (0.5, 1, 1.5))
    mesh = LevelSet.from_shape("box", 0.05, size=(1, 2, 3), rotation=(20, 30, 40), device=device).to_mesh()
    assert distances(turn.inv().apply(mesh[0]), expected).max() < 0.05


@wp.func
def warp_ball(p: wp.vec3):
    return wp.length(p - wp.vec3(3.0, 0.0, 0.0)) - 1.0


@pytest.mark.parametrize("function", [warp_ball, lambda p: np.linalg.norm(p - (3, 0, 0), axis=1) - 1])
def test_field_from_a_function(device, function):
    level_set = LevelSet.from_field(function, [(2, -1, -1), (4, 1, 1)], H, device=device)
    assert level_set.sample(sphere(1.05, (3, 0, 0))[0]) == pytest.approx(0.05, abs=0.03 * H)
    half = LevelSet.from_field(function, [(3, -2, -2), (5, 2, 2)], H, device=device)
    assert shell_volumes(half.to_mesh()) == pytest.approx([2 * np.pi / 3], rel=0.005)


def test_a_field_is_evaluated_only_near_its_surface(device):
    counts = []

    def ball(points):
        counts.append(len(points))
        return np.linalg.norm(points, axis=1) - 1

    assert LevelSet.from_field(ball, [(-5000,) * 3, (5000,) * 3], H, device=device).volume == pytest.approx(
        4.19, abs=0.01
    )
    assert sum(counts) < 600_000


def test_a_steep_field_needs_its_slope(device):
    def steep(points):
        return 20 * (np.linalg.norm(points, axis=1) - 1)

    with pytest.raises(VoxelsmithError, match="slope"):
        LevelSet.from_field(steep, [(-2,) * 3, (2,) * 3], H, device=device)
    assert LevelSet.from_field(steep, [(-2,) * 3, (2,) * 3], H, slope=20, device=device).volume == pytest.approx(
        4.19, abs=0.01
    )


@pytest.mark.parametrize("width", [1, 2.5, 9])
def test_every_constructor_takes_a_half_width(device, width, tmp_path):
    options = {"half_width": width, "device": device}
    shape = LevelSet.from_shape("sphere", 0.05, **options)
    shape.save(tmp_path / "ball.nvdb")
    dense = shape.to_dense()
    for level_set in (
        shape,
        LevelSet.from_mesh(*sphere(), 0.05, **options),
        LevelSet.from_field(lambda p: np.linalg.norm(p, axis=1) - 1, [(-1,) * 3, (1,) * 3], 0.05, **options),
        LevelSet.from_dense(dense, 0.05, origin=dense.bounds[0], **options),
        LevelSet.from_volume(LevelSet.from_shape("sphere", 0.05, device=device).to_volume(), half_width=width),
        LevelSet.load(tmp_path / "ball.nvdb", device=device),
        shape.offset(0.01).offset(-0.01),
    ):
        assert_solid(level_set.to_mesh())
        radii = np.array([0, 1 - 0.05 * (width - 1), 1 + 0.05 * (width - 1), 3])
        expected = (radii - 1).clip(-0.05 * width, 0.05 * width)
        assert level_set.sample(radii[:, None] * (0.6, 0.8, 0)) == pytest.approx(expected, abs=0.005)


def test_dense_read_out(device):
    level_set = LevelSet.from_shape("box", 0.1, size=(1.1, 2.1, 3.1), center=(5, 0, 0), device=device)
    dense = level_set.to_dense()
    assert (dense.shape, dense.values.dtype, dense.values.flags.c_contiguous) == ((39, 29, 19), np.float32, True)
    assert dense.bounds == pytest.approx(np.array([(4.1, -1.4, -1.9), (5.9, 1.4, 1.9)]))
    assert dense.max_distance == pytest.approx(0.3)
    points = dense.bounds[0] + 0.1 * np.indices(dense.shape).reshape(3, -1).T[:, ::-1]
    assert np.asarray(dense).ravel() == pytest.approx(level_set.sample(points), abs=1e-6)
    with pytest.raises(VoxelsmithError, match="dense array"):
        level_set.union({"type": "sphere", "center": [3000, 3000, 3000]}).to_dense()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LevelSet.from_shape("spere", H), "did you mean 'sphere'"),
        (lambda: LevelSet.from_shape("sphere", H, radius=0), "above zero"),
        (lambda: LevelSet.from_shape("half_space", H), "can only cut"),
        (lambda: LevelSet.from_shape("sphere", 1e-6), "fits"),
        (lambda: LevelSet.from_shape("box", H, size=(1, 2)), "three finite numbers"),
        (lambda: LevelSet.from_shape("box", H, half_width=0.5), "at least 1"),
        (lambda: LevelSet.from_field(lambda p: p, [(0, 0, 0), (1, 1, 1)], H), "numbers from the function"),
        (lambda: LevelSet.from_field(lambda p: p[:, 0] * np.nan, [(0, 0, 0), (1, 1, 1)], H), "not a finite"),
        (lambda: LevelSet.from_dense(np.ones((4, 4, 4)), H), "nothing is inside"),
        (lambda: LevelSet.from_dense(-np.ones((4, 4)), H), "3D array"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(VoxelsmithError, match=message):
        call()
