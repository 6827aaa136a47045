"""Hand jobs to the worker process without ever waiting for it, and without threads."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from . import wire
from .errors import VoxelsmithError
from .inputs import Job
from .outputs import Output
from .report import Report
from .starting import start_code


class Client:
    """Runs one job at a time: a new one replaces the last. The process starts, or starts again, on demand."""

    def __init__(self, kernel_cache: str | None) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.progress = "", 0.0
        self.number = 0  # Of the latest job.
        self._kernel_cache = kernel_cache
        self._folder = Path()
        self._pipe: tuple[int, ...] = ()

    def submit(self, job: Job) -> int:
        """Start a job, and give its number."""
        if self.process is None or self.process.poll() is not None:
            self._start()
        self.number += 1
        self.progress = "Starting", 0.0
        try:
            for unclaimed in (*self._folder.glob("*.done"), *self._folder.glob("*.progress")):
                unclaimed.unlink()
            wire.write(self._folder / f"{self.number}.job", job)
        except OSError as error:
            raise VoxelsmithError(f"Cannot hand the job over in {self._folder}: {error.strerror}") from error
        self._want(self.number)
        return self.number

    def poll(self) -> tuple[Output, Report] | None:
        """Give the latest job's result, once, if it is ready. Raises its refusal."""
        has_died = self.process is None or self.process.poll() is not None
        with suppress(FileNotFoundError, PermissionError):
            self.progress = wire.take(self._folder / f"{self.number}.progress")
        if (done := self._folder / f"{self.number}.done").exists():
            if isinstance(outcome := wire.take(done), str):
                raise VoxelsmithError(outcome)
            return outcome
        if has_died:
            raise VoxelsmithError(
                "The worker process stopped, perhaps for lack of memory. The next job starts a new one"
            )
        return None

    def cancel(self) -> None:
        self._want(0)

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            for end in self._pipe:
                os.close(end)
            self.process = None
            self._pipe = ()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self) -> None:
        self.close()
        self._folder = Path(tempfile.mkdtemp(prefix="voxelsmith-"))
        # Blender dies of writing to a pipe that has no reader, so it keeps the reading end open too.
        self._pipe = os.pipe()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", start_code("backend.worker", str(self._folder), self._kernel_cache)],
            stdin=self._pipe[0],
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def _want(self, number: int) -> None:
        if self.process:
            os.write(self._pipe[1], b"%d\n" % number)
