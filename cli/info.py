"""`voxelsmith info`."""

import json
import platform
from argparse import Namespace
from typing import Any

import bpy
import numpy as np
import warp as wp

from ..backend.errors import UsageError, VoxelsmithError
from ..backend.jobs.inspect import inspect_job
from ..backend.runtime.devices import choose_device, describe
from ..backend.runtime.free_memory import free_bytes
from .console import say, silenced
from .inputs import open_input
from .kernel_cache import share_kernel_cache
from .recipes import recipe_of
from .records.tasks import version


def command(options: Namespace) -> int:
    share_kernel_cache()
    try:
        device, note = choose_device(options.device)
    except VoxelsmithError as error:
        raise UsageError(str(error)) from error
    found = _about_file(options, device) if options.input else _about_machine(device, note)
    if options.json:
        print(json.dumps(found))
        return 0
    for key, value in found.items():
        say(f"{key.replace('_', ' ').capitalize() + ':':20} {_in_words(value)}")
    return 0


def _in_words(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(map(_in_words, value)) or "none"
    if isinstance(value, bool) or value is None:
        return {True: "yes", False: "no", None: "not given"}[value]
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _about_machine(chosen: wp.Device, note: str) -> dict[str, Any]:
    versions = {"voxelsmith": version(), "blender": bpy.app.version_string, "warp": wp.__version__}
    devices = [f"{each} ({describe(each)}, {free_bytes(each) / 1e9:.1f} GB free)" for each in wp.get_devices()]
    return versions | {
        "numpy": np.__version__,
        "python": platform.python_version(),
        "devices": devices,
        "jobs_run_on": f"{chosen} ({note})" if note else str(chosen),
        "kernel_cache": wp.config.kernel_cache_dir,
    }


def _about_file(options: Namespace, device: wp.Device) -> dict[str, Any]:
    recipe = recipe_of(options)
    with silenced():
        opened = open_input(options.input.absolute(), options.objects, options.unit)
        job = opened.job(recipe)
    return {"file": str(options.input), "meters_per_unit": opened.convention.metres} | inspect_job(job, device)
