"""The process that runs jobs for a Blender with a window.

Each line on its input is the number of the one job that is wanted now, or 0 for none. Job n is the file
`n.job` in its folder. It leaves `n.progress` there while it works, and `n.done` in the end. A line with a list
gives the `Resources` with which to prepare between jobs, and `null` frees what earlier jobs have left.
"""

import functools
import json
import math
import os
import shutil
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock, Thread

import warp as wp

from ...kernels import CORES
from .. import cache
from ..errors import VoxelsmithError
from ..jobs.job import Resources
from ..runtime import compilers
from ..runtime.devices import choose_device
from ..runtime.free_memory import free_bytes
from ..runtime.spawn import private_input
from . import wire
from .ahead import preparing
from .client import COMPILING
from .held import Receiver
from .previews import run_soonest

_CACHE_SHARE, _MOST_CACHE_BYTES = 1 / 8, 1 << 30  # Of the free memory, and in all.
_TIDY_SECONDS = 1  # Between looks at the compilers, whose processes must be waited for once they have ended.


class _SupersededError(BaseException):
    """Not an `Exception`, so that it is never taken for a fault of the GPU."""


class _Worker:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.requests = private_input()
        self.wanted = 0
        self.queue: SimpleQueue[int | list | None] = SimpleQueue()
        self.receiver = Receiver(folder)
        self.resources: Resources | None = None  # Those to prepare with.
        self.chores: Iterator[None] | None = None
        self.writing = Lock()

    def listen(self) -> None:
        for line in self.requests:
            if isinstance(request := json.loads(line), int):
                self.wanted = request
            self.queue.put(request)
        self.writing.acquire()  # Or a file written just now would keep the folder from going.
        compilers.leave()
        shutil.rmtree(self.folder, ignore_errors=True)
        os._exit(0)  # Blender has gone, however it went, and no job is worth finishing.

    def step(self) -> None:
        """Follow the next request, or without one do a chore."""
        try:
            request = self.queue.get(not self.chores, _TIDY_SECONDS if compilers.are_running() else None)
        except Empty:
            self.do_chore()
            return
        if request is None:
            self.receiver.forget()
            cache.clear()
        elif isinstance(request, list):
            self.resources = Resources(*request)
            self.chores = preparing(self.resources)
        elif request and request == self.wanted:
            self.run(request)
        else:
            wire.discard(self.folder / f"{request}.job")

    def do_chore(self) -> None:
        try:
            next(self.chores or iter(()))
        except Exception:  # The last one is done, or has met a fault that the next job will report.
            self.chores = None

    def run(self, number: int) -> None:
        if self.resources and 0 < self.resources.threads < CORES and compilers.are_running():
            compilers.stop()  # The job gets all the threads that are allowed.
            self.chores = preparing(self.resources)
        shown = ["", 0.0, False]

        def show(text: str, share: float, is_loading: bool) -> None:
            if shown != [text, share, is_loading]:
                shown[:] = text, share, is_loading
                with self.writing, suppress(OSError):  # As on Windows, while Blender reads the last one.
                    wire.write(self.folder / f"{number}.progress", (COMPILING if is_loading else text, share))

        def before_launch(is_loading: bool) -> None:
            if self.wanted != number:
                raise _SupersededError
            show(shown[0], shown[1], is_loading)  # type: ignore[arg-type]

        outcome: object
        try:
            job = self.receiver.take(self.folder / f"{number}.job")
            cache.budget_bytes = _cache_budget(job.resources)
            outcome = run_soonest(job, before_launch, lambda text, share: show(text, share, False))
        except _SupersededError:
            outcome = None
        except VoxelsmithError as error:
            outcome = error
        except Exception as error:
            if self.wanted == number:  # The files of a job that is no longer wanted may have gone.
                traceback.print_exc()
            outcome = VoxelsmithError(f"The job failed unexpectedly: {error!r}")
        done = self.folder / f"{number}.done"
        with self.writing:
            try:
                wire.write(done, outcome)
            except OSError as error:
                wire.write(done, VoxelsmithError(f"Cannot hand the result over in {self.folder}: {error.strerror}"))


def _cache_budget(resources: Resources) -> int:
    """Return room for a large source both in full and as a preview, or each would push the other out."""
    available = min(_free_at_first(), resources.memory_bytes or math.inf)
    return int(min(_CACHE_SHARE * available, _MOST_CACHE_BYTES))


@functools.cache
def _free_at_first() -> int:
    return free_bytes(choose_device("cpu")[0])


def serve(folder: str, kernel_cache: str | None) -> None:
    """Run jobs until the input ends."""
    wp.config.kernel_cache_dir = kernel_cache
    tempfile.tempdir = folder  # Warp's precompiled headers would outlast a process that is killed.
    worker = _Worker(Path(folder))
    Thread(target=worker.listen, daemon=True).start()
    while True:
        worker.step()
