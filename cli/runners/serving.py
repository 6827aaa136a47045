"""The other end of a `Helper`."""

import json
import os
from queue import SimpleQueue
from threading import Thread
from typing import Any

from ...backend.worker.spawn import private_input
from ..records.tasks import Task

_COMPILING = "Compiling kernels for this kind of job, which is needed only once"


def serve(kernel_cache: str | None) -> None:
    """Run tasks until the input ends."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    requests = private_input()
    lines = SimpleQueue[bytes]()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Blender reports every import and export there.

    def answer(message: dict[str, Any]) -> None:
        answers.write(f"\n{json.dumps(message)}\n")

    def listen() -> None:
        for line in requests:
            lines.put(line)
        os._exit(0)  # The command has gone, however it went.

    import warp as wp

    from ...kernels.core.launch import watched
    from .convert import attempt

    wp.config.kernel_cache_dir = kernel_cache
    Thread(target=listen, daemon=True).start()
    with watched(lambda is_compiling: answer({"notice": _COMPILING}) if is_compiling else None):
        while True:
            task, resources = json.loads(lines.get())
            answer(attempt(Task(**task), **resources))
