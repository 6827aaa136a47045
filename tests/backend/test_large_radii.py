"""Steps whose radius is as large as the model, or far larger, against closed forms. Their work follows the result."""

import numpy as np
import pytest
from checks import assert_solid, shell_volumes, signed_distances
from shapes import box, hull, joined, tilted

from voxelsmith.backend import LevelSet, VoxelsmithError
from voxelsmith.backend.isosurface import isosurface, point_sets
from voxelsmith.backend.tools import large_closing, masks


@pytest.fixture
def measured(monkeypatch):
    """The number of leaves in each band of distances that is made."""
    counts, measure = [0], isosurface.measure_points

    def counting(bvh, coords, *args, **kwargs):
        counts.append(len(coords))
        return measure(bvh, coords, *args, **kwargs)

    for module in (isosurface, point_sets, large_closing, masks):
        monkeypatch.setattr(module, "measure_points", counting)
    return counts


def ball(radius, center, device):
    return LevelSet.from_shape("sphere", 1, radius=radius, center=center, device=device)


@pytest.mark.parametrize("radius", [70, 1000, 50_000])
def test_closing_two_balls_leaves_the_neck_of_a_torus(device, measured, radius):
    end = np.array([24, 18, 0.0])
    mesh = ball(12, end, device).union(ball(12, -end, device)).close(radius).to_mesh()
    assert_solid(mesh)
    assert len(shell_volumes(mesh)) == 1
    along = abs(mesh[0] @ end / 30)
    across = np.linalg.norm(np.cross(mesh[0], end / 30), axis=1)
    from_neck = radius - np.hypot(along, across - np.sqrt((radius + 12) ** 2 - 30**2))
    misses = np.where(along < 30 * radius / (radius + 12), from_neck, np.hypot(along - 30, across) - 12)
    assert abs(misses).max() < 0.25
    assert max(measured) < 1000


def test_a_huge_closing_is_the_convex_hull(device, measured):
    parts = tilted(joined(box((-40, -30, -20), (40, 30, -10)), box((-8, -8, -12), (8, 8, 40))))
    mesh = LevelSet.from_mesh(*parts, 1, device=device).close(20_000).to_mesh()
    assert_solid(mesh)
    misses = signed_distances(mesh[0], hull(parts[0]))
    assert -0.75 < misses.min() < misses.max() < 0.2
    assert np.quantile(misses, 0.05) > -0.25  # The rest is the rounding of edges.
    assert max(measured) < 2000


def test_a_large_closing_leaves_distant_parts_as_they_are(device):
    pair = ball(10, (0, 0, 0), device).union(ball(10, (900, 700, 500), device))
    assert np.array_equal(pair.close(100).to_mesh()[0], pair.to_mesh()[0])


def test_a_radius_past_the_limit_is_refused(device):
    with pytest.raises(VoxelsmithError, match="the limit is 100,000"):
        ball(10, (0, 0, 0), device).close(1e6)


def test_a_ball_that_fits_nowhere_costs_nothing(device, measured):
    rod = LevelSet.from_shape("box", 1, size=(600, 10.5, 10.5), device=device)
    for seal in (400, 1e9):
        assert np.array_equal(rod.fill_cavities(seal).to_mesh()[0], rod.to_mesh()[0])
    with pytest.raises(VoxelsmithError, match="empty"):
        rod.open(1000)
    assert max(measured) == 0


def test_a_large_seal_still_fills_a_cage(device):
    shell = ball(40, (0, 0, 0), device).difference(ball(35, (0, 0, 0), device), ball(15, (0, 0, 37), device))
    assert shell.fill_cavities(50).volume == pytest.approx(4 / 3 * np.pi * 40**3, rel=0.02)  # Less a dimple.


@pytest.mark.parametrize("profile", ["round", "chamfer"])
def test_a_large_fillet_is_measured_only_near_its_surface(device, measured, profile):
    centers = np.array([[-12, 0, 0], [12, 0, 0]])
    mesh = ball(20, centers[0], device).union(ball(20, centers[1], device), blend=200, profile=profile).to_mesh()
    assert_solid(mesh)
    a, b = (200 - (np.linalg.norm(mesh[0] - center, axis=1) - 20) for center in centers)
    assert abs((np.hypot(a, b) if profile == "round" else a + b) - 200).max() < 0.1
    assert max(measured) < len(mesh[1]) / 20


def test_a_large_blend_converts_little_of_a_huge_cutter(device, measured):
    cut = ball(20, (0, 0, 0), device).difference({"type": "half_space", "center": (0, 0, -19)}, blend=30)
    assert cut.volume < 0.95 * ball(20, (0, 0, 0), device).volume
    with pytest.raises(VoxelsmithError, match="empty"):
        ball(20, (0, 0, 0), device).difference({"type": "half_space"}, blend=1e6)
    assert max(measured) < 1000


def test_a_long_masked_offset_is_measured_only_near_its_surface(device, measured):
    mesh = ball(20, (0, 0, 0), device).offset(200, mask={"type": "half_space"}).to_mesh()
    assert_solid(mesh)
    radii = np.linalg.norm(mesh[0], axis=1)
    assert radii[mesh[0][:, 2] < -0.3 * radii] == pytest.approx(220, abs=0.1)
    assert radii[mesh[0][:, 2] > 0.2 * radii] == pytest.approx(20, abs=0.1)
    assert max(measured) < len(mesh[1]) / 20
