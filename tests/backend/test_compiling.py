"""Kernels are defined only when needed, and compiled on all cores and ahead of need."""

import os
import subprocess
import sys
import time

import psutil
import pytest
import warp as wp
from shapes import sphere

from voxelsmith.backend.errors import VoxelsmithError
from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.jobs.job import Job, Resources
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.backend.runtime import compilers, kernel_modules
from voxelsmith.backend.worker import ahead
from voxelsmith.backend.worker.client import Client
from voxelsmith.kernels import CORES

needs_cores = pytest.mark.skipif(CORES < 2, reason="one core compiles by itself")


def in_new_python(code, **environment):
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | paths | environment, text=True)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_the_list_of_modules_is_whole_and_has_no_old_names():
    usual = kernel_modules.usual_units("cpu")
    assert [name for name, _ in usual] == kernel_modules._USUAL.split()
    assert all(kernel_modules.imported(unit)[0].kernels for unit in usual + kernel_modules.other_units("cpu"))
    assert {("voxelize.partition.min_cut", "cpu"), ("grid.grid", "cuda:0")} < {*kernel_modules.usual_units("cuda:0")}


def test_a_plain_remesh_defines_no_kernels_for_steps_or_other_outputs():
    code = """
import sys
from jobs import run
from shapes import sphere
run(sphere(), {"voxel_size": 0.1})
print(*sys.modules)
"""
    names = {name.removeprefix("voxelsmith.kernels.") for name in in_new_python(code).split()}
    assert "contour.dual_mesh" in names
    assert not names & {"splice", "occupancy", "output.decimate", "output.sharpen", "output.fit", "filters.smoothing"}


@needs_cores
def test_a_script_with_an_empty_cache_has_others_compile_what_comes_next(tmp_path):
    """Under the name that Blender gives an extension, which is part of the names in the cache."""
    code = f"""
import importlib.util, sys
name = "bl_ext.mine.voxelsmith"
spec = importlib.util.spec_from_file_location(name, {str(kernel_modules.ROOT / "__init__.py")!r})
sys.modules["bl_ext"] = sys.modules[name] = importlib.util.module_from_spec(spec)
devices = importlib.import_module(name + ".backend.runtime.devices")
compilers, compiled = devices.compilers, devices.compiled
modules = sys.modules[name + ".backend.runtime.kernel_modules"]
modules._USUAL = "mesh.corners filters.volume"
devices.choose_device("cpu")
first, second = (modules.imported(unit) for unit in modules.usual_units("cpu"))
compiled.before_launch(*first, None)
for process in compilers._current.processes:
    assert process.wait() == 0
assert compiled.is_compiled(*second) and not compiled.is_compiled(*first)  # That is left to the launch.
second[0]._run_codegen = None
compiled.load_module(*second)
"""
    (temporary := tmp_path / "temporary").mkdir()
    in_new_python(code, WARP_CACHE_PATH=str(tmp_path / "cache"), TMPDIR=str(temporary))
    assert not any(temporary.iterdir())


@pytest.mark.parametrize("is_warm", [True, False])
def test_preparing_starts_compilers_only_for_what_is_missing(monkeypatch, is_warm):
    orders = []
    monkeypatch.setattr(ahead, "is_compiled", lambda *_: is_warm)
    monkeypatch.setattr(ahead, "load_module", lambda *_: None)
    monkeypatch.setattr(compilers, "start", lambda *given, everything: orders.append(given))
    list(ahead.preparing(Resources("cpu", threads=1)))
    assert orders == ([] if is_warm else [("cpu", 1)])


def test_a_job_waits_only_for_an_urgent_module_that_another_process_is_at(monkeypatch):
    monkeypatch.setattr(compilers._Compilers, "are_working", True)
    free, taken, later = *kernel_modules.usual_units("cpu")[:2], kernel_modules.other_units("cpu")[0]
    others = compilers._Compilers(0, [free, taken], [later])
    monkeypatch.setattr(compilers, "_current", others)
    waits = []

    def finish(_is_compiling):
        waits.append(unit)
        compilers._file_of(others.folder, unit).write_text("done")

    for unit in (taken, later):
        compilers._file_of(others.folder, unit).touch()
    for unit in (free, taken, later):
        compilers.provide(*kernel_modules.imported(unit), finish)
    others.close()
    assert waits == [taken]


def test_compilers_keep_to_the_threads_and_end_with_the_worker(tmp_path):
    def drafts():
        return list(tmp_path.glob("*/*_p*_t[0-9]*"))

    client = Client(str(tmp_path))
    try:
        client.prepare(Resources("cpu", threads=1))
        worker = psutil.Process(client.process.pid)
        wait_for(drafts)
        # Windows gives each process without a window a host for its console.
        (compiler,) = (each for each in worker.children() if "conhost" not in each.cmdline()[0])
    finally:
        client.close()
    wait_for(lambda: not compiler.is_running() or compiler.status() == psutil.STATUS_ZOMBIE)
    assert not drafts()


def test_a_worker_that_is_closed_while_it_compiles_leaves_no_draft(tmp_path, monkeypatch):
    monkeypatch.setattr("voxelsmith.backend.worker.client._LEAVING_SECONDS", 60)  # For a busy machine.
    client = Client(str(tmp_path))
    try:
        client.submit(Job(Geometry(*sphere()), Recipe(), resources=Resources("cpu", threads=1)))
        wait_for(lambda: list(tmp_path.glob("*/*_p*_t[0-9]*")))
    finally:
        client.close()
    assert not list(tmp_path.glob("*/*_p*_t[0-9]*"))


def test_a_cache_that_cannot_be_made_or_written_is_named(tmp_path, monkeypatch):
    wp.init()
    (file := tmp_path / "file").touch()
    client = Client(str(file))
    try:
        client.submit(Job(Geometry(*sphere()), Recipe()))
        with pytest.raises(VoxelsmithError, match=r"^Cannot keep compiled kernels in .*file"):
            wait_for(client.poll)
    finally:
        client.close()
    module = kernel_modules.imported(("mesh.corners", "cpu"))
    monkeypatch.setattr(wp.config, "kernel_cache_dir", str(file))
    with pytest.raises(VoxelsmithError, match="Cannot keep compiled kernels in"):
        compilers.provide(*module, print)
