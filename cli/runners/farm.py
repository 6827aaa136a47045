"""Send tasks to a Dask cluster whose workers have Voxelsmith, and see the same files under the same paths."""

import logging
import threading
from collections.abc import Callable, Generator, Sequence

from ...backend.errors import UsageError, VoxelsmithError
from ..records.tasks import Row, Task, failure
from .helpers import Helper

_own = threading.local()


def _run_on_worker(task: Task, device: str | None) -> Row:
    """Run a task in this thread's helper process, since Blender needs a main thread and may crash."""
    helpers = vars(_own).setdefault("helpers", {})
    if device not in helpers:
        helpers[device] = Helper(device, threads=0)
    row = helpers[device].run(task, lambda _notice: None)
    row.pop("may_fit_alone", None)
    return row


def run_on_cluster(
    tasks: Sequence[Task], address: str, device: str | None, tell: Callable[[str], None]
) -> Generator[Row, None, None]:
    """Yield a row for each task as it ends. Dask hands the tasks of a worker that is lost to another."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise UsageError('--scheduler needs Dask: pip install "voxelsmith[farm]"') from error
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise VoxelsmithError(f"Cannot reach the scheduler at {address}: {error}") from error
    with client:
        if not client.scheduler_info()["workers"]:
            tell("Waiting for the cluster's first worker")
        futures = dict(zip(client.map(_run_on_worker, tasks, device=device, pure=False), tasks, strict=True))
        for future in as_completed(futures):
            try:
                yield future.result()
            except Exception as error:
                yield failure(futures[future], f"The cluster could not run it: {error!r}")
