"""Level sets as `warp.Volume` and .nvdb, read back by Warp's own lookups."""

import numpy as np
import pytest
import warp as wp
from checks import assert_solid, distances, samples_near
from shapes import box, data_file, flipped, joined, moved, sphere, surface_points

from voxelsmith.backend import LevelSet, VoxelsmithError


@wp.kernel
def look_up(volume: wp.uint64, points: wp.array[wp.vec3d], values: wp.array[float]):
    index = wp.volume_world_to_index(volume, points[wp.tid()])
    i, j, k = int(wp.round(index[0])), int(wp.round(index[1])), int(wp.round(index[2]))
    values[wp.tid()] = wp.volume_lookup_f(volume, i, j, k)


def values_at(volume, points):
    values = wp.empty(len(points), float, volume.device)
    points = wp.array(points, dtype=wp.vec3d, device=volume.device)
    wp.launch(look_up, len(points), [volume.id, points, values], device=volume.device)
    return values.numpy()


@pytest.mark.parametrize("shift", [0, 5000])
def test_volume_has_the_band_and_a_negative_interior(device, shift):
    mesh, size = moved(joined(box((-3, -2, -4), (3, 4, 2)), flipped(sphere(1, (1.5, 0, 0)))), shift), 0.02
    level_set = LevelSet.from_mesh(*mesh, size, device=device)
    volume = level_set.to_volume()
    anywhere = np.random.default_rng(0).uniform(-5, 5, (3000, 3)) + shift
    points = samples_near(np.concatenate([surface_points(mesh), anywhere]), size)
    assert values_at(volume, points) == pytest.approx(level_set.sample(points), abs=1e-6)
    assert values_at(volume, np.array([[-1.0, 1, -1], [1.5, 0, 0]]) + shift) == pytest.approx([-0.06, 0.06])


def test_round_trip_through_a_file(device, tmp_path):
    level_set = LevelSet.from_mesh(*joined(sphere(), flipped(sphere(0.5))), 0.02, device=device)
    path = tmp_path / "Ball ü.NVDB"
    level_set.save(path)
    loaded = LevelSet.load(path, device=device)
    points = np.random.default_rng(0).uniform(-1.2, 1.2, (20_000, 3))
    assert (loaded.voxel_size, loaded.half_width) == (0.02, 3)
    assert loaded.sample(points) == pytest.approx(level_set.sample(points), abs=1e-7)
    assert distances(loaded.to_mesh()[0], level_set.to_mesh()).max() < 0.001
    assert list(tmp_path.iterdir()) == [path]


def test_level_set_from_other_software(device):
    path = data_file("warp_rocks.nvdb")
    level_set, volume = LevelSet.load(path, device=device), wp.Volume.load_from_nvdb(path.read_bytes(), device)
    mesh = level_set.to_mesh()
    assert_solid(mesh)
    points = samples_near(mesh[0][::20].astype(float), level_set.voxel_size, reach=1)
    assert level_set.sample(points) == pytest.approx(values_at(volume, points), abs=1e-4)


def test_unusable_files_are_named(tmp_path):
    path = tmp_path / "ball.nvdb"
    with pytest.raises(VoxelsmithError, match=r"Cannot read .*ball\.nvdb"):
        LevelSet.load(path)
    level_set = LevelSet.from_mesh(*sphere(), 0.1)
    level_set.save(path)
    whole = path.read_bytes()
    for content in (b"", b"not a volume" * 50, whole[:100], whole[: len(whole) // 2], whole[:-100]):
        path.write_bytes(content)
        with pytest.raises(VoxelsmithError, match=r"Cannot read .*ball\.nvdb"):
            LevelSet.load(path)
    with pytest.raises(VoxelsmithError, match=r"\.vdb or \.nvdb"):
        level_set.save(tmp_path / "ball.obj")
    with pytest.raises(VoxelsmithError, match="Cannot write"):
        level_set.save(path / "below a file.nvdb")
