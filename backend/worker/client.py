"""Hand jobs to the worker process without ever waiting for it, and without threads."""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from ..errors import VoxelsmithError
from ..geometry.meshes import Output
from ..jobs.job import Job
from ..runtime.report import Report
from . import wire
from .crashes import ErrorLog, cause_of_exit
from .spawn import python_command, start_code

_PATIENCE_SECONDS = 10  # For a result that another program holds.


class Client:
    """Runs one job at a time: a new one replaces the last. The process starts, or starts again, on demand."""

    def __init__(self, kernel_cache: str | None, python_options: Sequence[str] = ()) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.progress = "", 0.0
        self.number = 0  # Of the latest job.
        self._kernel_cache = kernel_cache
        self._python_options = python_options
        self._folder = Path()
        self._held = ExitStack()
        self._is_claimed = False
        self._deadline = math.inf

    def submit(self, job: Job) -> int:
        """Start a job, and return its number."""
        # Systems clear old temporary folders away, even under a Blender that has stayed open.
        if self.process is None or self.process.poll() is not None or not self._folder.exists():
            self._start()
        self.number += 1
        self.progress = "Starting", 0.0
        self._is_claimed, self._deadline = False, math.inf
        for unclaimed in (*self._folder.glob("*.done"), *self._folder.glob("*.progress")):
            wire.discard(unclaimed)
        try:
            wire.write(self._folder / f"{self.number}.job", job)
        except OSError as error:
            raise VoxelsmithError(f"Cannot hand the job over in {self._folder}: {error.strerror}") from error
        self._want(self.number)
        return self.number

    def poll(self) -> tuple[Output, Report] | None:
        """Return the latest job's result, once, if it is ready. Raises its refusal."""
        if self.process is None:
            raise VoxelsmithError("The worker process was closed. The next job starts a new one")
        status = self.process.poll()  # First, since it may leave a result and then stop.
        if self._is_claimed:
            return None
        with suppress(FileNotFoundError, PermissionError):
            self.progress = wire.take(self._folder / f"{self.number}.progress")
        try:
            outcome = wire.take(self._folder / f"{self.number}.done")
        except FileNotFoundError:
            if status is None:
                return None
            cause = cause_of_exit(status, self._relay_errors())
            raise VoxelsmithError(f"The worker process stopped {cause}. The next job starts a new one") from None
        except PermissionError as error:  # On Windows, while its rename or a virus scanner holds it.
            self._deadline = min(self._deadline, time.monotonic() + _PATIENCE_SECONDS)
            if time.monotonic() < self._deadline:
                return None
            raise VoxelsmithError(f"Cannot read the result in {self._folder}: another program holds it") from error
        self._is_claimed = True
        self._relay_errors()
        if isinstance(outcome, VoxelsmithError):
            raise outcome
        return outcome

    def cancel(self) -> None:
        self._want(0)

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None
        self._held.close()

    def _start(self) -> None:
        self.close()
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="voxelsmith-"))
            self._held.callback(shutil.rmtree, self._folder, ignore_errors=True)
            self._errors = ErrorLog()
            self._held.enter_context(self._errors.file)
            # Blender dies of writing to a pipe that has no reader, so it keeps the reading end open too.
            self._pipe = os.pipe()
            for end in self._pipe:
                self._held.callback(os.close, end)
            code = start_code("backend.worker.server", str(self._folder), self._kernel_cache)
            self.process = subprocess.Popen(
                python_command(code, self._python_options),
                stdin=self._pipe[0],
                stderr=self._errors.file,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise VoxelsmithError(f"Cannot start the worker process: {error}") from error

    def _relay_errors(self) -> str:
        """Pass the worker's warnings and tracebacks on to Blender's console, and return them."""
        print(said := self._errors.take(), end="", file=sys.stderr)
        return said

    def _want(self, number: int) -> None:
        if self.process:
            os.write(self._pipe[1], b"%d\n" % number)
