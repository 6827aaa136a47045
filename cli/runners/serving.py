"""The other end of a `Helper`."""

import gc
import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING, Any

from ...backend.errors import VoxelsmithError
from ...backend.runtime.spawn import private_input
from ...kernels import CORES
from ..records.tasks import Row, Task
from .beside import Beside, suits

if TYPE_CHECKING:
    from ...backend.jobs.job import Job
    from .convert import Outcome

_COMPILING = "Compiling kernels for this kind of job, which is needed only once"


def serve(folder: str, kernel_cache: str | None) -> None:
    """Run tasks until the input ends, and then remove the `folder` of temporary files."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    requests = private_input()
    lines = SimpleQueue[bytes]()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Blender reports every import and export there.

    def answer(message: dict[str, Any]) -> None:
        answers.write(f"\n{json.dumps(message)}\n")

    def listen() -> None:
        for line in requests:
            lines.put(line)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # The command has gone, however it went.

    notify = cache(lambda: answer({"notice": _COMPILING}))
    Thread(target=listen, daemon=True).start()
    while True:
        fields, resources, is_only_task = json.loads(lines.get())
        task, beside = Task(**fields), None
        if is_only_task and CORES > 1 and "bpy" not in sys.modules and suits(task, resources["device"]):
            with suppress(VoxelsmithError):
                beside = Beside(kernel_cache, notify)
        answer(_attempt(task, resources, beside, kernel_cache, notify))


def _attempt(
    task: Task, resources: dict[str, Any], beside: Beside | None, kernel_cache: str | None, notify: Callable[[], None]
) -> Row:
    def run(job: "Job") -> "Outcome":
        if outcome := beside and beside.run(job):
            return outcome
        _import_jobs(kernel_cache)
        from ...kernels.core.launch import watched

        with watched(lambda is_compiling: notify() if is_compiling else None):
            return convert.run_here(job)

    gc.disable()  # As while this process started.
    from . import convert

    if not beside:
        _import_jobs(kernel_cache)
    gc.enable()
    return convert.attempt(task, **resources, runner=run)


@cache
def _import_jobs(kernel_cache: str | None) -> None:
    import warp as wp

    from ...backend.jobs import run  # noqa: F401

    wp.config.kernel_cache_dir = kernel_cache
    gc.freeze()
