"""Time the stages of a job, and tell a listener how far it has come."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_stage_times: ContextVar[dict[str, float] | None] = ContextVar("stage_times", default=None)
_listener: ContextVar[Callable[[str, float], None] | None] = ContextVar("listener", default=None)


@contextmanager
def timed_stages() -> Iterator[dict[str, float]]:
    """Collect the seconds that each stage inside takes. Nested uses share one table."""
    times = _stage_times.get()
    times = {} if times is None else times
    token = _stage_times.set(times)
    try:
        yield times
    finally:
        _stage_times.reset(token)


@contextmanager
def stage(name: str, device: Any = None) -> Iterator[None]:
    """Time one stage, if anyone is collecting, including what it queued on `device`."""
    times = _stage_times.get()
    if times is None:
        yield
        return
    start = time.perf_counter() - sum(times.values())  # Stages within this one count for themselves.
    yield
    if device and device.is_cuda:
        import warp as wp  # Blender's own process reads reports without ever loading Warp.

        wp.synchronize_device(device)
    spent = time.perf_counter() - sum(times.values()) - start
    times[name] = times.get(name, 0) + spent


@contextmanager
def announcing(listener: Callable[[str, float], None]) -> Iterator[None]:
    """Tell `listener` what the jobs inside are doing, and what share of the work is behind them."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def announce(text: str, share: float) -> None:
    if listener := _listener.get():
        listener(text, share)
