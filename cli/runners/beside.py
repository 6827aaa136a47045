"""Let a worker import Warp while this process imports Blender. For a small file, each takes longer than the job."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ...backend.errors import VoxelsmithError
from ...backend.io.formats import VOLUME_SUFFIXES
from ...backend.worker.client import COMPILING, Client
from ..records.tasks import Task

if TYPE_CHECKING:
    from ...backend.geometry.meshes import Output
    from ...backend.jobs.job import Job
    from ...backend.runtime.report import Report

_POLL_SECONDS = 0.002


def suits(task: Task, device: str | None) -> bool:
    """Tell whether a task is likely one job from a mesh to a mesh, on a device whose name needs no check."""
    suffixes = {Path(each).suffix.lower() for each in (task.input, task.output)}
    return device in (None, "auto", "cpu") and not (task.frames or task.update_stacks or suffixes & {*VOLUME_SUFFIXES})


class Beside:
    """A worker for one job."""

    def __init__(self, kernel_cache: str | None, on_compiling: Callable[[], None]) -> None:
        self._client = Client(kernel_cache)
        self._on_compiling = on_compiling
        self._client.start()

    def run(self, job: "Job") -> "tuple[Output, Report] | None":
        """Return the result, or None if the job must run in this process, as must one that has failed there."""
        client, shown = self._client, ""
        try:
            # Only this process has Blender's OpenVDB, and knows which files it may replace.
            if not client.process or job.volume_path or any(each.volumes for each in (job.source, *job.named.values())):
                return None
            client.submit(job)
            while not (outcome := client.poll()):
                if shown != client.progress[0] and (shown := client.progress[0]) == COMPILING:
                    self._on_compiling()
                time.sleep(_POLL_SECONDS)
        except VoxelsmithError:
            return None
        finally:
            client.close()
        return outcome
