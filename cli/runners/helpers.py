"""Run tasks in processes of their own, so that a crash or a lack of memory costs one file and not the run."""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import asdict
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from ...backend.runtime.spawn import python_command, start_code
from ...backend.worker.crashes import ErrorLog, cause_of_exit
from ...kernels import CORES
from ..records.tasks import Row, Task, failure


class Helper:
    """One process, which takes a line of JSON for each task and answers with a row. It starts on demand."""

    def __init__(self, device: str | None, threads: int, slot: int = 0, *, has_one_task: bool = False) -> None:
        self._has_one_task = has_one_task
        self._resources: dict[str, Any] = {"device": device, "threads": threads, "slot": slot}
        self._process: subprocess.Popen[bytes] | None = None
        self._folder = ""
        self._command = _command()  # Here, since Blender answers only its main thread.

    def run(self, task: Task, tell: Callable[[str], None]) -> Row:
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._errors = ErrorLog()
            # Blender and Warp remove their temporary files only at a regular exit, which takes too long.
            self._folder = tempfile.mkdtemp(prefix="voxelsmith-")
            environment = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), self._folder)
            self._process = subprocess.Popen(
                self._command(self._folder),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors.file,
                env=environment,
            )
        process = self._process
        self._errors.take()  # What it said of earlier tasks is no cause for this one.
        assert process.stdin and process.stdout
        with suppress(OSError):
            process.stdin.write(json.dumps([asdict(task), self._resources, self._has_one_task]).encode() + b"\n")
            process.stdin.flush()
        for line in process.stdout:
            if line.startswith(b'{"input"'):  # Blender greets before the helper can silence it.
                return json.loads(line)
            if line.startswith(b'{"notice"'):
                tell(json.loads(line)["notice"])
        cause = cause_of_exit(process.wait(), self._errors.take(), "which may mean that the file is damaged")
        return failure(task, f"The process crashed {cause}") | {"may_fit_alone": True}

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()
            for pipe in (process.stdin, process.stdout, self._errors.file):
                with suppress(OSError):
                    pipe.close()  # type: ignore[union-attr]
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)


def _command() -> Callable[[str], list[str]]:
    """Return what gives the command for a process with that temporary folder."""
    blender = sys.modules.get("bpy")
    if not (blender and blender.app.binary_path) or getattr(blender.app, "module", False):
        return lambda folder: python_command(start_code("cli.runners.serving", folder, None))
    from ...scene.preferences import kernel_cache

    binary, cache = blender.app.binary_path, kernel_cache()
    return lambda folder: [
        binary,
        "--background",
        "--factory-startup",
        "--python-exit-code",
        "1",
        "--python-expr",
        start_code("cli.runners.serving", folder, cache),
    ]


def run_here(
    tasks: Sequence[Task], jobs: int, device: str | None, tell: Callable[[str], None]
) -> Generator[Row, None, None]:
    """Yield a row for each task as it ends. One that runs out of memory beside others is tried again alone."""
    jobs = min(jobs, len(tasks))
    crowded = []
    waiting: SimpleQueue[Task] = SimpleQueue()
    done: SimpleQueue[tuple[Task, Row]] = SimpleQueue()
    for task in tasks:
        waiting.put(task)

    def work(helper: Helper) -> None:
        with suppress(Empty):
            while task := waiting.get_nowait():
                try:
                    done.put((task, helper.run(task, tell)))
                except (OSError, ValueError) as error:
                    done.put((task, failure(task, f"Its process could not be run: {error}")))

    helpers = [Helper(device, math.ceil(CORES / jobs), slot, has_one_task=len(tasks) == 1) for slot in range(jobs)]
    threads = [Thread(target=work, args=(helper,), daemon=True) for helper in helpers]
    try:
        for thread in threads:
            thread.start()
        for _ in tasks:
            task, row = done.get()
            if row.pop("may_fit_alone", False) and jobs > 1:
                crowded.append(task)
            else:
                yield row
    finally:
        with suppress(Empty):
            while waiting.get_nowait():
                pass
        for helper, thread in zip(helpers, threads, strict=True):
            helper.close()
            thread.join()
    if crowded:
        yield from run_here(crowded, 1, device, tell)
