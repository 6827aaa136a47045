"""Points with radii: their balls against brute force, and liquids against closed forms."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import warp as wp

from voxelsmith.backend import LevelSet, VoxelsmithError
from voxelsmith.backend.convert import particles
from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.geometry.lattice import Lattice
from voxelsmith.kernels.core.arrays import read_back
from voxelsmith.kernels.core.launch import shuffled
from voxelsmith.kernels.grid.crossings import place_crossings
from voxelsmith.kernels.occupancy.build import count_cells


def pool(seed=0, side=24, depth=8):
    """Give a slab of particles as a solver seeds them: one at random in each unit cube."""
    cubes = np.indices((side, side, depth)).reshape(3, -1).T
    return cubes + np.random.default_rng(seed).uniform(0.1, 0.9, cubes.shape)


@pytest.mark.parametrize("largest", [1.5, 7, 19])
def test_balls_are_exact_at_any_grain(largest):
    random = np.random.default_rng(1)
    points, radii = random.uniform(-10, 10, (120, 3)), 0.9 + (largest - 0.9) * random.random(120) ** 8
    radii[:5] = 0
    surface = LevelSet.from_points(points, 1, radius=radii).result.surface
    with shuffled(0):
        again = LevelSet.from_points(points, 1, radius=radii).result.surface
    assert np.array_equal(read_back(surface.crossings.fractions), read_back(again.crossings.fractions))

    def distances(places):
        found = np.full(len(places), np.inf)
        for centre, radius in zip(points[5:], radii[5:], strict=True):
            found = np.minimum(found, np.linalg.norm(places - centre, axis=1) - radius)
        return found

    reach = int(11 + largest)
    samples = np.indices([2 * reach + 1] * 3).reshape(3, -1).T - reach
    assert count_cells(surface.grid) == (distances(samples) < 0).sum()
    assert np.quantile(abs(distances(read_back(place_crossings(surface.crossings)[0]))), 0.99) < 0.01


@pytest.mark.parametrize("grain", [nullcontext, partial(shuffled, 0)], ids=["coarse", "fine"])
@pytest.mark.parametrize("largest", [0.9, 1.4, 1.98])
def test_a_crowd_gives_what_single_balls_do(monkeypatch, largest, grain):
    random = np.random.default_rng(2)
    points = random.uniform(-14, 14, (30_000, 3))
    points = points[np.sin(points / 3).sum(axis=1) > 0.3].astype(np.float32)
    radii = random.uniform(0.9, largest, len(points)).astype(np.float32)
    radii[:50], points[0] = 0, 1000
    found, crowds, usual = [], [], particles.signs_of_crowd
    monkeypatch.setattr(particles, "signs_of_crowd", lambda *given: crowds.append(1) or usual(*given))
    for is_crowd in (particles.is_crowd, lambda *_: False):
        monkeypatch.setattr(particles, "is_crowd", is_crowd)
        with grain():
            crossings, owners = particles.ball_crossings(Geometry(points), radii, Lattice(1.0), 1, wp.get_device("cpu"))
        found.append([read_back(each) for each in (crossings.grid.masks, crossings.fractions, owners)])
    assert crowds == [1]
    assert all(map(np.array_equal, *found))


def test_a_dense_block_far_from_the_origin_has_no_holes():
    points = np.random.default_rng(0).uniform(0, 40, (100_000, 3)) + 1e6
    block = LevelSet.from_points(points, 1, radius=2)
    assert 42.5**3 < block.volume < 44**3
    assert block.fill_cavities().volume == block.volume


def test_few_points_of_a_dense_block_list_its_leaves(monkeypatch):
    counts, usual = [], particles.leaves_of
    monkeypatch.setattr(particles, "leaves_of", lambda *given: counts.append(len(given[1])) or usual(*given))
    points = np.random.default_rng(0).uniform(0, 40, (100_000, 3))
    for radius in (1.5, 7):
        LevelSet.from_points(points, 1, radius=radius)
    assert max(counts) < 2000


@pytest.mark.parametrize("voxel_size", [0.33, 0.25, 0.1])
def test_a_liquid_is_level_and_keeps_its_drops(voxel_size):
    points = np.vstack([pool(side=16, depth=4), (8, 8, 12)])
    vertices = LevelSet.from_points(points, voxel_size, radius=0.5, point_blend=3).to_mesh()[0]
    drop = np.linalg.norm(vertices[vertices[:, 2] > 8] - (8, 8, 12), axis=1)
    assert drop.mean() == pytest.approx(max(0.5, 1.5 * voxel_size), rel=0.2)
    top = vertices[(abs(vertices - (8, 8, 4)) < (5, 5, 2)).all(axis=1), 2]
    assert 3.9 < top.mean() < 4.5
    assert top.std() < 0.1  # The outermost particles have 0.23.


def test_a_liquid_moves_no_more_than_its_particles():
    points, step = pool(), 0.02
    before = LevelSet.from_points(points, 0.25, radius=0.5, point_blend=3)
    directions = np.random.default_rng(1).normal(size=points.shape)
    moved = points + step * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    after = LevelSet.from_points(moved, 0.25, radius=0.5, point_blend=3)
    change = abs(before.sample(after.to_mesh()[0]) - before.sample(before.to_mesh()[0]).mean())
    assert change.mean() < step / 3
    assert np.quantile(change, 0.999) < 1.5 * step


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"radius": [1, -1]}, "point 1 is -1"),
        ({"radius": np.nan}, "finite"),
        ({"radius": 0}, "radius of zero"),
        ({"radius": [1, 2, 3]}, "or 2 of them"),
        ({"radius": 1e5}, "too small"),
        ({"radius": 1, "point_blend": -1}, "point_blend"),
        ({"radius": 1, "attributes": {"heat": [1]}}, "'heat' of shape"),
    ],
)
def test_bad_points_are_refused(settings, message):
    with pytest.raises(VoxelsmithError, match=message):
        LevelSet.from_points([(0, 0, 0), (1, 1, 1)], 0.5, **settings)


def test_the_smallest_drops_never_vanish():
    points = 20.0 * np.arange(12)[:, None] + np.random.default_rng(0).random((12, 3))
    assert len(LevelSet.from_points(points, 1, radius=0.1, point_blend=3).split_islands()) == 12
