"""Launches on the host."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import warp as wp

from voxelsmith.kernels.core.launch import launch, launch_on_host
from voxelsmith.kernels.spatial import sorting


@wp.kernel
def _count_points_kernel(first: int, points: wp.array[wp.vec3d], counts: wp.array[int]):
    counts[first + wp.tid()] = points.shape[0]


@pytest.mark.parametrize("items", [0, 2])
@pytest.mark.parametrize("points", [0, 3])
def test_every_item_runs_whatever_the_estimate_of_the_work(items, points):
    counts = np.full(2, -1, np.int32)
    launch_on_host(_count_points_kernel, items, np.zeros((points, 3)), counts, work=0)
    assert counts.tolist() == [points] * items + [-1] * (2 - items)


@wp.kernel
def _add_kernel(first: int, amount: float, others: wp.array[float], sums: wp.array[float]):
    item = first + wp.tid()
    sums[item] = sums[item] + amount + float(others.shape[0])


def added(amount, others, cost):
    sums = wp.zeros(1000, float, "cpu")
    launch(_add_kernel, len(sums), amount, wp.zeros(others, float, "cpu") if others else None, sums, cost=cost)
    return sums


def test_replayed_launches_take_their_own_arguments_on_any_thread():
    cases = [(kind(n), n % 3, cost) for n in range(30) for kind in (int, float, np.float32) for cost in (1, 1e4)]
    with ThreadPoolExecutor(4) as pool:
        for (amount, others, _), sums in zip(cases, pool.map(added, *zip(*cases, strict=True)), strict=True):
            assert (sums.numpy() == amount + others).all()


def test_a_replayed_launch_still_checks_types_and_keeps_no_array():
    sums = weakref.ref(added(1.0, 1, 1))
    assert sums() is None
    with pytest.raises(RuntimeError, match="dtype"):
        launch(_add_kernel, 1, 1.0, wp.zeros(1, float, "cpu"), wp.zeros(1, int, "cpu"))


@pytest.mark.parametrize("bits", [1, 13, 24, 25, 62])
def test_a_shared_sort_keeps_the_order_of_equal_keys(monkeypatch, bits):
    monkeypatch.setattr(sorting, "_FEWEST_PER_CHUNK", 10)
    monkeypatch.setattr(sorting, "thread_count", SimpleNamespace(get=lambda: 7))
    given = np.random.default_rng(0).integers(1 << bits, size=300).take(np.arange(1003) ** 2, mode="wrap")
    keys, order = wp.array(np.tile(given, 2), wp.int64, device="cpu"), wp.array(np.arange(2006), int, device="cpu")
    sorting.sort_pairs(keys, order, 1003, bits)
    assert np.array_equal(order.numpy()[:1003], np.argsort(given, kind="stable"))
    assert np.array_equal(keys.numpy()[:1003], np.sort(given))
