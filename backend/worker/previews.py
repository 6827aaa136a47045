"""Answer a wish for a preview with the full result, where the last runs show that this is about as quick."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from ...kernels.core.compiled import Watcher
from ...kernels.core.launch import watched
from ..geometry.meshes import Output
from ..jobs.job import Job
from ..jobs.run import run_job
from ..runtime.progress import announcing
from ..runtime.report import Report

_OVERRUN = 2  # A full job is given up after this many times what counts as quick.
_REPEATED = 0.5  # Of a first run after its conversion. The rest, such as finding provenance, stays with the source.
_MOST_RECORDS = 32


class _TooSlowError(BaseException):
    """Not an `Exception`, so that it is never taken for a fault of the GPU."""


@dataclass(frozen=True)
class _Record:
    """The seconds of a full job, up to the solid of its `source` and from there on."""

    source: Hashable
    converting: float
    rest: float


_records: OrderedDict[Hashable, _Record] = OrderedDict()


def run_soonest(job: Job, watcher: Watcher, listener: Callable[[str, float], None]) -> tuple[Output, Report]:
    """Run a job. A preview becomes the full result if that takes under its `quick_seconds`."""
    if not job.is_preview:
        return _recorded(job, math.inf, watcher, listener)
    if (last := _records.get(_kind_of(job))) and not job.volume_path:
        expected = last.rest + (last.converting if last.source != job.source.key else 0)
        if expected < job.quick_seconds:
            try:
                return _recorded(replace(job, is_preview=False), _OVERRUN * job.quick_seconds, watcher, listener)
            except _TooSlowError:
                _records[_kind_of(job)] = replace(last, rest=math.inf)
    with watched(watcher), announcing(listener):
        return run_job(job)


def _kind_of(job: Job) -> Hashable:
    """Return what sets a job's cost, other than the values that someone drags."""
    recipe = job.recipe
    steps = tuple(step.name for step in recipe.numbered_steps().values())
    return len(job.source.faces), recipe.voxel_size, recipe.surfaces, recipe.holes, steps, job.output, job.resources


def _recorded(
    job: Job, most_seconds: float, watcher: Watcher, listener: Callable[[str, float], None]
) -> tuple[Output, Report]:
    start, converted = time.perf_counter(), math.inf

    def watch(is_compiling: bool) -> None:
        watcher(is_compiling)
        if time.perf_counter() - start > most_seconds:
            raise _TooSlowError

    def listen(text: str, share: float) -> None:
        nonlocal converted
        if share:
            converted = min(converted, time.perf_counter())
        listener(text, share)

    with watched(watch), announcing(listen):
        outcome = run_job(job)
    end = time.perf_counter()
    converted = min(converted, end)
    last = _records.pop(kind := _kind_of(job), None)
    if last and last.source != job.source.key:
        last = None
    # An unchanged source came from the cache, which says nothing of what a changed one would take.
    converting = max(converted - start, last.converting if last else 0)
    _records[kind] = _Record(job.source.key, converting, (end - converted) * (1 if last else _REPEATED))
    if len(_records) > _MOST_RECORDS:
        _records.popitem(last=False)
    return outcome
