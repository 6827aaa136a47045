"""Work that a GPU cuts up differently from the CPU, and the stand-in on which that is checked."""

import numpy as np
import pytest
import warp as wp
from jobs import run
from shapes import lathe, sphere
from stand_in import stand_in

from voxelsmith.backend import LevelSet
from voxelsmith.kernels.core import arrays
from voxelsmith.kernels.core.arrays import empty, full, prefetch, read_back, upload
from voxelsmith.kernels.distance import triangles
from voxelsmith.kernels.grid.grid import new_masks
from voxelsmith.kernels.spatial import bins
from voxelsmith.kernels.spatial.fixed_point import make_triangles


def test_crowded_leaves_are_measured_in_shares_with_the_same_result(monkeypatch):
    positions, faces = sphere(5, (0.3, 0.2, 0.1), 6000)[:2]
    threads, launch_slabs = [], triangles.launch_slabs

    def logged(kernel, count, *args, cost):
        threads.append(count)
        launch_slabs(kernel, count, *args, cost=cost)

    def measured(device):
        found = triangles.index_triangles(make_triangles(positions.astype(float), faces, device), 3)
        masks = read_back(new_masks(len(found.coords), device)) | np.uint64(0x0F0F00FF)
        return read_back(triangles.measure_triangles(found, found.coords, upload(masks, wp.uint64, device), 3))

    monkeypatch.setattr(triangles, "launch_slabs", logged)
    wanted = measured(wp.get_device("cpu"))
    with stand_in() as device:
        assert np.array_equal(measured(device), wanted)
    assert wanted.min() < 0 < wanted.max()
    assert threads[1] >= 4 * threads[0]


def test_binning_states_the_cost_of_slivers(monkeypatch):
    costs, collect = [], bins.collect
    monkeypatch.setattr(bins, "collect", lambda *args, **named: costs.append(named["cost"]) or collect(*args, **named))
    rod = lathe(np.array([0, 0.1, 0.1, 0]), np.array([0, 0, 8, 8]), 2000)
    run(rod, {"voxel_size": 0.02})
    assert costs[0] > 1000  # Half of the faces pass through 50 leaves.


def test_points_give_the_same_on_the_stand_in():
    points = np.random.default_rng(0).random((300, 3))
    wanted = LevelSet.from_points(points, radius=0.1, voxel_size=0.04, device="cpu").to_mesh()
    with stand_in() as device:
        found = LevelSet.from_points(points, radius=0.1, voxel_size=0.04)
        assert found.device is device
        assert all(map(np.array_equal, found.to_mesh(), wanted))


def test_the_stand_in_refuses_what_would_fail_on_cuda():
    with stand_in() as device:
        assert read_back(empty(4, wp.int32, device)).all()
        with pytest.raises(AssertionError, match="NumPy cannot view"):
            np.asarray(empty(4, wp.int32, device))
        (changed := prefetch(full(4, 0, wp.int32, device))).fill_(1)
        with pytest.raises(AssertionError, match="changed after its prefetch"):
            read_back(changed)
        with pytest.raises(AssertionError, match="mixes arrays"):
            arrays.launch(arrays._list_set_kernel, 1, np.zeros(4, bool), full(2, 0, wp.int32, device), None)
