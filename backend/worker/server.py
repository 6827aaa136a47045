"""The process that runs jobs for a Blender with a window.

Each line on its input is the number of the one job that is wanted now, or 0 for none. Job n is the file
`n.job` in its folder. It leaves `n.progress` there while it works, and `n.done` in the end.
"""

import os
import shutil
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread

import warp as wp

from ...kernels.core.launch import watched
from ..errors import VoxelsmithError
from ..io.atomic import patiently
from ..jobs.run import run_job
from ..runtime.progress import announcing
from . import wire
from .spawn import private_input

_LOADING = "Compiling kernels, which is needed only once"


class _SupersededError(BaseException):
    """Not an `Exception`, so that it is never taken for a fault of the GPU."""


class _Worker:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.requests = private_input()
        self.wanted = 0
        self.queue: SimpleQueue[int] = SimpleQueue()
        self.writing = Lock()

    def listen(self) -> None:
        for line in self.requests:
            self.wanted = int(line)
            self.queue.put(self.wanted)
        self.writing.acquire()  # Or a file written just now would keep the folder from going.
        shutil.rmtree(self.folder, ignore_errors=True)
        os._exit(0)  # Blender has gone, however it went, and no job is worth finishing.

    def run(self, number: int) -> None:
        shown = ["", 0.0, False]

        def show(text: str, share: float, is_loading: bool) -> None:
            if shown != [text, share, is_loading]:
                shown[:] = text, share, is_loading
                with self.writing, suppress(OSError):  # As on Windows, while Blender reads the last one.
                    wire.write(self.folder / f"{number}.progress", (_LOADING if is_loading else text, share))

        def before_launch(is_loading: bool) -> None:
            if self.wanted != number:
                raise _SupersededError
            show(shown[0], shown[1], is_loading)  # type: ignore[arg-type]

        outcome: object
        try:
            with watched(before_launch), announcing(lambda text, share: show(text, share, False)):
                outcome = run_job(patiently(partial(wire.take, self.folder / f"{number}.job")))
        except _SupersededError:
            outcome = None
        except VoxelsmithError as error:
            outcome = error
        except Exception as error:
            traceback.print_exc()
            outcome = VoxelsmithError(f"The job failed unexpectedly: {error!r}")
        done = self.folder / f"{number}.done"
        with self.writing:
            try:
                wire.write(done, outcome)
            except OSError as error:
                wire.write(done, VoxelsmithError(f"Cannot hand the result over in {self.folder}: {error.strerror}"))


def serve(folder: str, kernel_cache: str | None) -> None:
    """Run jobs until the input ends."""
    wp.config.kernel_cache_dir = kernel_cache
    worker = _Worker(Path(folder))
    Thread(target=worker.listen, daemon=True).start()
    while True:
        if number := worker.queue.get():
            worker.run(number)
