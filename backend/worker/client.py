"""Hand jobs to the worker process without ever waiting for it, and without threads.

NumPy is imported only with the first job, so that the worker can start before that.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import VoxelsmithError
from ..runtime.spawn import APART, python_command, start_code
from .crashes import ErrorLog, cause_of_exit

if TYPE_CHECKING:
    from ..geometry.meshes import Output
    from ..jobs.job import Job, Resources
    from ..runtime.report import Report
    from .held import Sender

COMPILING = "Compiling kernels, which is needed only once"  # The text of the progress meanwhile.
_LEAVING_SECONDS = 0.25  # A worker that is still importing does not listen yet, and has nothing to tidy.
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
        self._input = ExitStack()  # Closing it tells the worker to tidy up and leave.
        self._is_claimed = False
        self._deadline = math.inf
        self._sender: Sender | None = None
        self._prepared: Resources | None = None

    def start(self) -> None:
        """Start the process, unless it is running."""
        # Systems clear old temporary folders away, even under a Blender that has stayed open.
        if self.process is None or self.process.poll() is not None or not self._folder.exists():
            self._start()

    def prepare(self, resources: "Resources") -> None:
        """Have the worker compile and load kernels whenever it has no job."""
        self.start()
        if self._prepared != resources:
            self._prepared = resources
            self._send(astuple(resources))

    def submit(self, job: "Job") -> int:
        """Start a job, and return its number."""
        from . import held, wire

        self.start()
        self._sender = self._sender or held.Sender(self._folder)
        self.number += 1
        self.progress = "Starting", 0.0
        self._is_claimed, self._deadline = False, math.inf
        for unclaimed in (*self._folder.glob("*.done"), *self._folder.glob("*.progress")):
            wire.discard(unclaimed)
        try:
            self._sender.write(self._folder / f"{self.number}.job", job)
        except OSError as error:
            raise VoxelsmithError(f"Cannot hand the job over in {self._folder}: {error.strerror}") from error
        self._send(self.number)
        return self.number

    def poll(self) -> "tuple[Output, Report] | None":
        """Return the latest job's result, once, if it is ready. Raises its refusal."""
        from . import wire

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
        self._send(0)

    def forget(self) -> None:
        """Cancel, and have the worker free the sources and results that it keeps."""
        self.cancel()
        self._send(None)
        if self._sender:
            self._sender.forget()

    def close(self) -> None:
        self._input.close()
        if self.process:
            if self._prepared or not self._is_claimed:  # It may be compiling.
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(_LEAVING_SECONDS)
            self.process.kill()
            self.process.wait()
            self.process = None
        self._held.close()

    def _start(self) -> None:
        self.close()
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="voxelsmith-"))
            self._held.callback(shutil.rmtree, self._folder, ignore_errors=True)
            self._sender = None
            self._errors = ErrorLog()
            self._held.enter_context(self._errors.file)
            # Blender dies of writing to a pipe that has no reader, so it keeps the reading end open too.
            self._pipe = os.pipe()
            self._held.callback(os.close, self._pipe[0])
            self._input.callback(os.close, self._pipe[1])
            code = start_code("backend.worker.server", str(self._folder), self._kernel_cache)
            self.process = subprocess.Popen(
                python_command(code, self._python_options),
                stdin=self._pipe[0],
                stderr=self._errors.file,
                **APART,
            )
        except OSError as error:
            raise VoxelsmithError(f"Cannot start the worker process: {error}") from error
        if self._prepared:
            self._send(astuple(self._prepared))

    def _relay_errors(self) -> str:
        """Pass the worker's warnings and tracebacks on to Blender's console, and return them."""
        print(said := self._errors.take(), end="", file=sys.stderr)
        return said

    def _send(self, request: object) -> None:
        if self.process:
            os.write(self._pipe[1], f"{json.dumps(request)}\n".encode())
