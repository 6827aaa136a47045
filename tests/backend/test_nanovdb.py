"""Level sets as `warp.Volume` and .nvdb, read back by Warp's own lookups."""

import struct
import zlib

import numpy as np
import pytest
import warp as wp
from checks import assert_solid, distances, samples_near
from shapes import box, data_file, flipped, joined, moved, sphere, surface_points

from voxelsmith.backend import LevelSet, Voxels, VoxelsmithError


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
    zeroed = whole[:-3000] + bytes(3000)
    for content in (b"", b"not a volume" * 50, whole[:100], whole[: len(whole) // 2], whole[:-100], zeroed):
        path.write_bytes(content)
        with pytest.raises(VoxelsmithError, match=r"Cannot read .*ball\.nvdb"):
            LevelSet.load(path)
    with pytest.raises(VoxelsmithError, match=r"\.vdb or \.nvdb"):
        level_set.save(tmp_path / "ball.obj")
    with pytest.raises(VoxelsmithError, match="Cannot write"):
        level_set.save(path / "below a file.nvdb")


@pytest.mark.parametrize("form", ["a segment each", "a segment each, zipped", "one segment"])
def test_every_grid_of_a_file_is_found(tmp_path, form):
    radii, parts = {"outer": 1, "cœur": 0.5}, []
    for name, radius in radii.items():
        LevelSet.from_mesh(*sphere(radius), 0.05).to_volume().save_to_nvdb(path := tmp_path / "grids.nvdb")
        content = path.read_bytes().replace(b"surface\0", name.encode().ljust(8, b"\0"))
        header, record, grid = content[:16], content[16:200], content[200:]
        if "zipped" in form:
            grid = struct.pack("<Q", len(zipped := zlib.compress(grid, 1))) + zipped
            header, record = header[:14] + b"\1\0", record[:8] + struct.pack("<Q", len(grid)) + record[16:]
        parts.append((header, record, grid))
    if form == "one segment":
        parts = [(header[:12] + b"\2\0\0\0",), *list(zip(*parts, strict=True))[1:]]
    path.write_bytes(whole := b"".join(each for part in parts for each in part))
    for name, radius in radii.items():
        assert LevelSet.load(path, grid=name).volume == pytest.approx(4 / 3 * np.pi * radius**3, rel=0.02)
    path.write_bytes(whole[:-100])
    with pytest.raises(VoxelsmithError, match="cut short"):
        LevelSet.load(path)


def test_a_file_lists_its_grid_as_nanovdbs_tools_expect(tmp_path):
    def listed(path):
        """Give the name's key, the number of voxels, their bounds, and the numbers of nodes and tiles."""
        found = struct.unpack_from("<32x2Q56x6i28x7I", path.read_bytes())
        return *found[:2], found[2:8], found[8:12], found[12:]

    Voxels.from_cells([(0, 0, 0), (1, 2, 3), (9, 0, 0)]).save(path := tmp_path / "grid.nvdb")
    assert listed(path)[1:] == (3, (0, 0, 0, 9, 2, 3), (2, 1, 1, 1), (0, 0, 0))
    ball = LevelSet.from_mesh(*sphere(), 0.05)
    ball.save(path)
    in_band = np.count_nonzero(abs(ball.to_dense().values) < np.float32(0.05) * np.float32(3))
    assert listed(path)[:2] == (10563006934741, in_band)  # The key is the one that nanovdb_convert gives "surface".
    assert wp.Volume.load_from_nvdb(path.read_bytes(), "cpu").get_grid_info().name == "surface"
