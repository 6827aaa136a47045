"""Launches and downloads as CUDA gets them, on stand-ins for a GPU."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import warp as wp

from voxelsmith.kernels.core import arrays, launch, pieces, pinned


@pytest.fixture
def locked(monkeypatch):
    """The sizes of the blocks that get page-locked. Here they are plain memory."""
    sizes, empty = [], wp.empty

    def allocate(size, dtype, device, pinned=False):
        sizes.extend([size] * pinned)
        return empty(size, dtype, device)

    monkeypatch.setattr(wp, "empty", allocate)
    monkeypatch.setattr(pinned, "_blocks", weakref.WeakSet())
    monkeypatch.setattr(pinned, "_idle", [])
    return sizes


@pytest.fixture
def on_gpu(monkeypatch, locked):
    """Makes arrays whose copies to the host arrive only when an event after them is waited for."""
    queue, copy = [], wp.copy

    def wait(event):
        for place, (to, given) in enumerate(queue[: event.place]):
            if to is not None:
                copy(to, given.values)
                queue[place] = None, None

    stream = SimpleNamespace(record_event=lambda: SimpleNamespace(place=len(queue)))
    gpu = SimpleNamespace(is_cuda=True, stream=stream)
    monkeypatch.setattr(wp, "copy", lambda *pair: queue.append(pair))
    monkeypatch.setattr(wp, "synchronize_event", wait)

    def make(values):
        own = arrays.upload(values, wp.vec3i)
        return SimpleNamespace(values=own, device=gpu, size=own.size, shape=own.shape, dtype=own.dtype)

    return make


def numbers(count, start=0):
    return np.arange(start, start + 3 * count).reshape(-1, 3)


def test_a_block_is_used_again_only_when_no_view_of_it_is_left(on_gpu, locked):
    held = arrays.read_back(on_gpu(numbers(10_000)))[5:, 1]
    for start in range(1, 4):
        assert np.array_equal(arrays.read_back(on_gpu(numbers(10_000 + start, start))), numbers(10_000 + start, start))
    assert np.array_equal(held, numbers(10_000)[5:, 1])
    assert len(locked) == 2


def test_past_the_limit_idle_blocks_go_and_then_downloads_are_not_pinned(on_gpu, locked, monkeypatch):
    monkeypatch.setattr(pinned, "_MOST_BYTES", 500_000)
    arrays.read_back(on_gpu(numbers(10_000)))
    held = [arrays.read_back(on_gpu(numbers(30_000)))]
    assert locked == [150_000, 450_000]
    held += [arrays.read_back(on_gpu(numbers(30_000, start))) for start in (1, 2)]
    assert all(np.array_equal(each, numbers(30_000, start)) for start, each in enumerate(held))
    assert locked == [150_000, 450_000]
    assert len(pinned._blocks) == 1


def test_arrays_that_travel_together_count_as_one_read_back(on_gpu):
    before = arrays.read_backs
    early = arrays.prefetch(on_gpu(numbers(4)))
    found = [*arrays.read_back_all(on_gpu(numbers(5)), on_gpu(numbers(6))), arrays.read_back(early)]
    assert all(map(np.array_equal, found, map(numbers, (5, 6, 4))))
    assert arrays.read_backs == before + 1
    assert np.array_equal(arrays.read_back(arrays.prefetch(on_gpu(numbers(7)))), numbers(7))
    assert arrays.read_backs == before + 2


@pytest.mark.parametrize(("count", "cost", "launches"), [(10**7, 10, 1), (10**7, 2500, 32), (20_000, 1e7, 3)])
def test_a_gpu_gets_long_work_in_short_launches(monkeypatch, count, cost, launches):
    calls = []
    monkeypatch.setattr(launch, "_device_of", lambda _: SimpleNamespace(is_cuda=True))
    monkeypatch.setattr(launch, "_announce", lambda *_: None)
    monkeypatch.setattr(wp, "launch", lambda _, size, args, device: calls.append((args[0], args[0] + size)))
    monkeypatch.setattr(wp, "synchronize_device", lambda _: calls.append("wait"))
    launch.launch(None, count, cost=cost)
    starts, stops = zip(*calls[::2], strict=True)
    assert (*starts, count) == (0, *stops)
    assert calls[1::2] == ["wait"] * (launches - 1)


@pytest.mark.parametrize(("milliseconds", "threads"), [(0.2, 1), (0.4, 2), (2.6, 8), (100, 16)])
def test_no_more_threads_are_woken_than_pay(milliseconds, threads):
    calls, done = [], []
    pool = SimpleNamespace(submit=lambda *_: calls.append(1) or SimpleNamespace(cancel=lambda: True))
    tokens = pieces.thread_count.set(16), pieces._pool.set(pool)
    pieces.share(lambda queue: done.extend(item for each in queue for item in range(*each)), 1000, milliseconds * 1e6)
    for token in tokens:
        token.var.reset(token)
    assert done == list(range(1000))
    assert len(calls) == threads - 1


def test_a_large_array_is_filled_throughout():
    assert (arrays.full((700_001, 3), -1, wp.int32, wp.get_device("cpu")).numpy() == -1).all()
