"""Launches on the host."""

import numpy as np
import pytest
import warp as wp

from voxelsmith.kernels.core.launch import launch_on_host


@wp.kernel
def _count_points_kernel(first: int, points: wp.array[wp.vec3d], counts: wp.array[int]):
    counts[first + wp.tid()] = points.shape[0]


@pytest.mark.parametrize("items", [0, 2])
@pytest.mark.parametrize("points", [0, 3])
def test_every_item_runs_whatever_the_estimate_of_the_work(items, points):
    counts = np.full(2, -1, np.int32)
    launch_on_host(_count_points_kernel, items, np.zeros((points, 3)), counts, work=0)
    assert counts.tolist() == [points] * items + [-1] * (2 - items)
