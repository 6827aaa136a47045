"""Run jobs: in the worker process when Blender has a window, and in this one when it has none."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import cache

import bpy

from ...backend.errors import VoxelsmithError
from ...backend.geometry.meshes import Output
from ...backend.jobs.job import Job, Resources
from ...backend.runtime.report import Report
from ...backend.worker.client import Client
from ..preferences import chosen_limits, kernel_cache

_POLL_SECONDS = 0.002


@cache
def client() -> Client:
    return Client(kernel_cache(), bpy.app.python_args)


def _with_preferences(job: Job) -> Job:
    return replace(job, resources=Resources(*limits)) if (limits := chosen_limits()) else job


def prepare() -> None:
    """Start the worker ahead of need. If that fails, the first job will say why."""
    with suppress(VoxelsmithError):
        client().prepare(Resources(*chosen_limits()))


def submit(job: Job) -> int:
    """Start a job in the worker, in place of any other, and return its number."""
    number = client().submit(_with_preferences(job))
    if not job.source.volumes:
        _ = job.source.key  # A result stores it, and meanwhile the worker is busy anyway.
    return number


def run_now(job: Job) -> tuple[Output, Report]:
    """Run a job and wait for it."""
    if bpy.app.background:
        import warp as wp

        from ...backend.jobs.run import run_job

        wp.config.kernel_cache_dir = wp.config.kernel_cache_dir or kernel_cache()
        return run_job(_with_preferences(job))
    submit(job)
    while not (outcome := client().poll()):
        time.sleep(_POLL_SECONDS)
    return outcome


def show_progress(workspace: bpy.types.WorkSpace, title: str | None, hint: str = "") -> None:
    """Show the worker's progress in the status bar, or with no `title` stop showing it."""
    text, share = client().progress

    def draw(header: bpy.types.Header, _context: bpy.types.Context) -> None:
        bar = header.layout.row()
        bar.ui_units_x = 7
        bar.progress(factor=share, text=title)
        header.layout.label(text=text)
        if hint:
            header.layout.label(text=hint)

    workspace.status_text_set(draw if title else None)
