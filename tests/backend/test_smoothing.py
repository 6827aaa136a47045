"""Smoothing and redistancing."""

from dataclasses import replace

import numpy as np
import pytest
from checks import assert_solid, distances, shell_volumes
from scipy import ndimage
from shapes import box, joined, moved, sphere, tilted

from voxelsmith.backend import LevelSet, VoxelsmithError, redistance
from voxelsmith.kernels.filters.redistance import solve_eikonal

METHODS = ["taubin", "mean_curvature", "gaussian", "median"]
CENTRE = np.array([20.3, 19.6, 20.1])
RADII = np.linalg.norm(np.indices((40, 40, 40))[::-1].transpose(1, 2, 3, 0) - CENTRE, axis=3)


def errors(level_set, radius=12, depths=(-2, 0, 2), side=1):
    return [abs(level_set.sample(sphere(radius + side * d, CENTRE)[0]) - d).mean() for d in depths]


def bumpy(device, shift=0.0):
    vertices, faces = sphere(16, points=6000)
    rough = vertices * (1 + 0.03 * np.random.default_rng(0).normal(size=(len(vertices), 1)))
    return LevelSet.from_mesh(
        *moved(joined((rough, faces), tilted(box((8, 0, 0), (26, 9, 9)))), shift), 1, device=device
    )


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("rebuild", [True, False])
def test_sphere_redistanced_five_times(device, order, rebuild):
    level_set = LevelSet.from_dense(RADII - 12, 1, device=device)
    for _ in range(5):
        level_set = LevelSet.from_dense(level_set.redistance(order=order, rebuild=rebuild).to_dense(), 1, device=device)
    dense = level_set.to_dense()
    inside = np.argwhere(dense.values < 0)
    assert len(inside) == np.count_nonzero(RADII < 12)
    shift = np.argwhere(RADII < 12)[0, ::-1] - inside[0, ::-1] - dense.bounds[0]
    assert max(abs(level_set.sample(sphere(12 + d, CENTRE - shift)[0]) - d).mean() for d in (-2, 0, 2)) < 0.045


@pytest.mark.parametrize(
    "field",
    [5 * (RADII - 12), (0.01 * (RADII - 12)).astype(np.float32), (RADII - 12).clip(-1, 1), RADII**2 - 144],
    ids=["steep", "shallow", "truncated", "squared"],
)
def test_any_signed_field_becomes_a_distance(device, field):
    assert max(errors(LevelSet.from_dense(field, 1, device=device).redistance())) < 0.045


@pytest.mark.parametrize("field", [np.sign(RADII - 12), RADII < 12], ids=["signs", "occupancy"])
def test_sign_step(device, field):
    level_set = LevelSet.from_dense(field, 1, device=device)
    assert max(errors(level_set.redistance())) < 0.25
    assert max(errors(level_set.redistance(destaircase="taubin"))) < 0.125
    assert max(errors(level_set.redistance(destaircase="mean_curvature", passes=2))) < 0.125


def test_the_solver_itself_converges(device):
    start = np.where(abs(RADII - 12) < 1, RADII - 12, np.sign(RADII - 12) * 2.9)
    given = LevelSet.from_dense(start, 1, device=device)
    solved = LevelSet(replace(given.result, values=solve_eikonal(given.result.band, 3, 40)))
    assert min(errors(given, depths=(-2, 2))) > 0.5
    assert max(errors(solved)) < 0.03


def test_narrow_band_around_a_hollow_shell_widens(device):
    shell = LevelSet.from_dense(np.maximum(RADII - 17, 9 - RADII), 1, half_width=1, device=device)
    wide = shell.redistance(band=3)
    assert (shell.half_width, wide.half_width) == (1, 3)
    assert max(errors(wide, 17) + errors(wide, 9, side=-1)) < 0.05
    assert wide.sample(CENTRE + np.array([[0, 0, 0], [13, 0, 0]])) == pytest.approx([3, -3])


def test_leaves_are_kept_unless_rebuilt(device):
    ball = LevelSet.from_shape("sphere", 1, radius=30, half_width=1, device=device)
    counts = [
        each.to_volume().get_active_stats().leaf_node_count
        for each in (ball, ball.redistance(6, rebuild=False), ball.redistance(6))
    ]
    assert counts[0] == counts[1] < counts[2]


def test_each_of_a_list_becomes_a_distance_with_the_settings_given(device):
    given = [LevelSet.from_dense(5 * (RADII - radius), 1, device=device) for radius in (12, 14)]
    for radius, result in zip((12, 14), redistance(given, 6, order=3), strict=True):
        assert max(errors(result, radius, depths=(-4, 0, 4))) < 0.045


def test_each_order_is_a_scheme_of_its_own(device):
    steps = LevelSet.from_dense(RADII < 12, 1, device=device)
    first, second, third = (np.asarray(redistance([steps], order=order)[0].to_dense()) for order in (1, 2, 3))
    assert 0 < abs(second - third).mean() < abs(first - third).mean()


def test_half_precision_is_refused():
    with pytest.raises(VoxelsmithError, match="float16"):
        LevelSet.from_dense((RADII - 12).astype(np.float16), 1)


@pytest.mark.parametrize("iterations", [5, 60])
def test_mean_curvature_shrinks_a_sphere_at_the_known_rate(device, iterations):
    mesh = LevelSet.from_shape("sphere", 1, radius=10, device=device).smooth("mean_curvature", iterations).to_mesh()
    assert np.linalg.norm(mesh[0], axis=1) == pytest.approx(
        np.sqrt(100 - iterations * 2 / 3), abs=0.04 + iterations / 500
    )


def test_taubin_smooths_and_keeps_the_volume(device):
    rough = bumpy(device)
    smooth = rough.smooth("taubin", 20)
    assert smooth.volume == pytest.approx(rough.volume, rel=0.005)
    assert smooth.area < 0.98 * rough.area


@pytest.mark.parametrize("method", ["gaussian", "median"])
def test_filters_agree_with_scipy(device, method):
    original = LevelSet.from_mesh(*tilted(box((0, 0, 0), (20, 9, 12))), 1, device=device)
    dense, kernel = original.to_dense(2), np.einsum("i,j,k", *[[0.25, 0.5, 0.25]] * 3)
    values = ndimage.median_filter(dense.values, 3) if method == "median" else ndimage.convolve(dense.values, kernel)
    expected = LevelSet.from_dense(values, 1, origin=dense.bounds[0], device=device)
    assert distances(original.smooth(method, 1).to_mesh()[0], expected.to_mesh()).max() < 1e-3


@pytest.mark.parametrize("method", METHODS)
def test_smoothing_does_not_depend_on_where_leaves_lie(device, method):
    expected = bumpy(device).smooth(method, 10).to_mesh()
    assert_solid(expected)
    assert len(shell_volumes(expected)) == 1
    for shift in ((1, 2, 3), (7, 4, 6), (5, 5, 5)):
        misses = distances(bumpy(device, shift).smooth(method, 10).to_mesh()[0] - shift, expected)
        assert misses.max() < 0.01


@pytest.mark.parametrize("method", METHODS)
def test_masks_limit_smoothing(device, method):
    rough = bumpy(device)
    before, everywhere = rough.to_mesh()[0], rough.smooth(method, 3).to_mesh()
    masked = rough.smooth(method, 3, mask={"type": "half_space"}).to_mesh()
    assert_solid(masked)
    assert np.array_equal(masked[0][masked[0][:, 2] > 4], before[before[:, 2] > 4])
    assert distances(masked[0][masked[0][:, 2] < -10], everywhere).max() < 0.01
