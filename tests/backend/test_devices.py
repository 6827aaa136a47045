"""What can be known about the GPU path without a GPU."""

import importlib
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import weakref
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import warp as wp
from shapes import box, flipped, joined, panels, plane, sphere, tilted, unwelded, without

from voxelsmith import kernels
from voxelsmith.backend import LevelSet, VoxelsmithError
from voxelsmith.backend.errors import TooLargeError
from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.jobs import run, sources, workload
from voxelsmith.backend.jobs.job import Job, Resources
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.backend.runtime import budget, devices, time_model
from voxelsmith.kernels.core import arrays
from voxelsmith.kernels.core.launch import SizedKernel, shuffled, thread_count
from voxelsmith.kernels.voxelize import scan_convert

MODULES = [
    importlib.import_module(each.name) for each in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}.")
]
WITH_KERNELS = [
    module
    for module in MODULES
    if any(isinstance(each, wp.Kernel) and each.module.name == module.__name__ for each in vars(module).values())
]
HOLED = without(sphere(0.5, (0, 2, 0)), lambda centres: centres[:, 2] > 0.4)
MESSY = tilted(joined(box(), sphere(0.7, (1, 0, 0)), flipped(sphere(0.3, (-0.5, 0, 0))), unwelded(HOLED), plane()))
GPU = SimpleNamespace(arch=90, is_cuda=True, is_mempool_enabled=False, name="Mock", sm_count=132, has_context=True)


def everything(device):
    level_set = LevelSet.from_mesh(*joined(MESSY, tilted(plane(), 3)), 0.04, device=device)
    grown = level_set.offset(0.1).offset(-0.05)
    sphere_at = {"type": "sphere", "center": [1, 1, 1]}
    worked = grown.smooth(mask=sphere_at).redistance().difference(sphere_at, blend=0.1).thicken(0.3)
    worked = worked.fill_cavities(0.1).remove_islands().hollow(0.1, "lowest", "gyroid")
    points = np.random.default_rng(0).uniform(-2, 2, (5000, 3))
    meshes = level_set.to_mesh(), worked.to_mesh(), grown.to_mesh(sharp=True), level_set.to_mesh(tolerance=0.02)
    meshes += (LevelSet.from_mesh(*tilted(panels(0.95)), 0.025, device=device).to_mesh(),)
    return *(array for mesh in meshes for array in mesh), LevelSet.from_volume(level_set.to_volume()).sample(points)


@pytest.mark.parametrize("module", WITH_KERNELS, ids=lambda module: module.__name__)
def test_module_compiles_to_ptx(module, tmp_path):
    if not wp.get_cuda_supported_archs():
        pytest.skip("this build of Warp has no CUDA compiler")
    wp.compile_aot_module(module, arch=75, module_dir=tmp_path, use_ptx=True)
    (ptx,) = (path.read_text() for path in tmp_path.rglob("*.ptx"))
    assert ".entry" in ptx
    for sized in (each for each in vars(module).values() if isinstance(each, SizedKernel)):
        wp.compile_aot_module(sized.for_slabs.module, arch=75, module_dir=tmp_path / "slabs", use_ptx=True)
        (text,) = (path.read_text() for path in tmp_path.glob("slabs/*.ptx"))
        assert max(map(int, re.findall(r"__local_depot\d+\[(\d+)\]", text))) < 5000  # Bytes for each thread.
    if module is scan_convert:
        assert "fma.rn.f64" not in ptx


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has a code page")
def test_kernels_compile_under_a_user_name_that_is_not_ascii(tmp_path):
    """Warp's headers, its cache and the temporary folder all lie in the user's folder."""
    home = tmp_path / "Jörg 张"
    shutil.copytree(Path(wp.__file__).parent, home / "warp")
    code = """
import warp as wp
from voxelsmith.backend.runtime.devices import choose_device
from voxelsmith.kernels.filters import thickness
assert not wp.__file__.isascii()
choose_device()
wp.load_module(thickness, "cpu")
wp.compile_aot_module(thickness, arch=75, use_ptx=True)
"""
    folders = dict.fromkeys(["WARP_CACHE_PATH", "TEMP", "TMP"], str(home))
    subprocess.run([sys.executable, "-c", code], env=os.environ | folders, cwd=home, check=True)
    assert ".entry" in next(home.rglob("*.ptx")).read_text()


@pytest.mark.parametrize("seed", range(2))
def test_order_and_grain_of_threads_do_not_matter(device, seed):
    expected = everything(device)
    with shuffled(seed):
        for found, wanted in zip(everything(device), expected, strict=True):
            assert np.array_equal(found, wanted)


def test_large_arrays_keep_their_memory(monkeypatch):
    """Large arrays are backed by NumPy. Here all are, and what is let go is overwritten."""
    expected, kept = everything("cpu"), []

    def zeroed_when_dropped(size, dtype):
        kept.append(np.empty(size, dtype))
        view = np.frombuffer(memoryview(kept[-1]), dtype)
        weakref.finalize(view, kept[-1].fill, 0)
        return view

    monkeypatch.setattr(arrays, "_HUGE_PAGE_BYTES", 1)
    monkeypatch.setattr(arrays, "np", SimpleNamespace(**vars(np) | {"empty": zeroed_when_dropped}))
    for found, wanted in zip(everything("cpu"), expected, strict=True):
        assert np.array_equal(found, wanted)
    assert kept


def test_read_backs_are_few_and_do_not_grow_with_the_job(device):
    counts = []
    for size in (0.05, 0.005):
        before = arrays.read_backs
        mesh, _ = run.run_job(
            Job(Geometry(*sphere()), Recipe.from_json({"voxel_size": size}), resources=Resources(device))
        )
        counts.append(arrays.read_backs - before)
    assert counts[0] == counts[1] <= 14
    assert not mesh.positions.flags.writeable


@pytest.mark.parametrize(
    ("fault", "note"),
    [
        (RuntimeError("CUDA error 700"), "Mock failed: CUDA error 700"),
        (RuntimeError("Failed to allocate 64 bytes on device 'cuda:0'"), "Mock failed: Failed to allocate"),
        (RuntimeError("Failed to create event on device cuda:0"), "Mock failed: Failed to create event"),
        (RuntimeError("Failed to create stream on device cuda:0"), "Mock failed: Failed to create stream"),
        (Exception("CUDA kernel build failed with error code 6"), "Mock failed: CUDA kernel build"),
        (TooLargeError(), "does not fit on Mock"),
    ],
)
@pytest.mark.filterwarnings("ignore:The CPU takes over")
def test_a_failing_gpu_hands_the_job_to_the_cpu(monkeypatch, fault, note):
    from_mesh = sources.from_mesh

    def fail_on_cuda(*arguments):
        if arguments[4].is_cuda:
            raise fault
        return from_mesh(*arguments)

    monkeypatch.setattr(wp, "get_cuda_devices", lambda: [GPU])
    monkeypatch.setattr(sources, "from_mesh", fail_on_cuda)
    _, report = run.run_job(Job(Geometry(*box()), Recipe.from_json({"voxel_size": 0.05}), resources=Resources("cuda")))
    assert report.volume == pytest.approx(8, rel=0.01)
    assert report.device.startswith("CPU")
    assert note in report.lines()[-1]


@pytest.mark.parametrize(
    "mistake",
    [
        IndexError("CUDA error"),
        RuntimeError("A sign changes outside the stored leaves"),
        RuntimeError(
            "Error launching kernel 'k', trying to launch on device='cuda:0', but input array is on device=cpu"
        ),
    ],
    ids=str,
)
def test_a_mistake_in_the_code_is_not_taken_for_a_failing_gpu(monkeypatch, mistake):
    def job(device):
        if device.is_cuda:
            raise mistake

    monkeypatch.setattr(wp, "get_cuda_devices", lambda: [GPU])
    with pytest.raises(type(mistake)):
        devices.run_with_fallback(job, None)


@pytest.mark.parametrize(("gpus", "reason"), [([], "driver 580"), ([SimpleNamespace(arch=61)], "older than Turing")])
def test_the_reason_for_the_cpu_is_given(monkeypatch, gpus, reason):
    monkeypatch.setattr(wp, "get_cuda_devices", lambda: gpus)
    device, note = devices.choose_device()
    assert device.is_cpu
    assert reason in note
    with pytest.raises(VoxelsmithError, match=reason):
        devices.choose_device("cuda")
    with pytest.raises(VoxelsmithError, match="did you mean 'cpu'"):
        devices.choose_device("cpus")


def chosen(monkeypatch, recipe, name=None, threads=16, **gpu):
    """Return where a job on a ball would run."""
    monkeypatch.setattr(wp, "get_cuda_devices", lambda: [SimpleNamespace(**vars(GPU) | gpu)])
    token = thread_count.set(threads)
    job = Job(Geometry(*sphere()), Recipe.from_json(recipe))
    _, device, note = devices.run_with_fallback(lambda _: None, name, lambda: workload.workload_of(job))
    thread_count.reset(token)
    assert device.is_cuda or "too small to gain from Mock" in note
    return "gpu" if device.is_cuda else "cpu"


@pytest.mark.parametrize(
    ("recipe", "options", "device"),
    [
        ({"voxel_size": "1%"}, {}, "cpu"),
        ({"voxel_size": "1%"}, {"name": "cuda"}, "gpu"),
        ({"voxel_size": "0.05%"}, {}, "gpu"),
        ({"voxel_size": "0.05%"}, {"has_context": False}, "cpu"),
        ({"voxel_size": "0.05%"}, {"has_context": False, "threads": 2}, "gpu"),
        ({"voxel_size": "0.05%"}, {"sm_count": 14}, "cpu"),
        ({"voxel_size": "0.2%", "steps": [{"type": "offset"}]}, {}, "gpu"),
        ({"voxel_size": "0.2%", "steps": [{"type": "offset"}], "output": {"tolerance": "0.2vx"}}, {}, "cpu"),
        ({"voxel_size": 0}, {}, "cpu"),
    ],
    ids=str,
)
def test_auto_takes_a_gpu_only_where_it_is_faster(monkeypatch, recipe, options, device):
    assert chosen(monkeypatch, recipe, **options) == device


@pytest.mark.parametrize("mesh", [tilted(box()), sphere(points=9000)])
def test_the_faces_of_a_job_are_foreseen(mesh):
    job = Job(Geometry(*mesh), Recipe.from_json({"voxel_size": "1%"}), resources=Resources("cpu"))
    work = workload.workload_of(job).core_ns - time_model.TRIANGLE.core_ns * len(mesh[1])
    assert work / time_model.REMESH.core_ns == pytest.approx(run.run_job(job)[1].faces, rel=0.05)


@pytest.mark.parametrize(
    ("needed", "fits", "is_released"), [(0.8e9, True, False), (1.7e9, True, True), (2e9, False, True)]
)
def test_a_shared_gpu_has_only_what_is_free_and_what_its_pool_gives_back(monkeypatch, needed, fits, is_released):
    gpu = SimpleNamespace(is_cuda=True, is_mempool_enabled=True, total_memory=8e9, free_memory=1e9, threshold=1e9)
    monkeypatch.setattr(wp, "get_mempool_release_threshold", lambda _: gpu.threshold)
    monkeypatch.setattr(wp, "set_mempool_release_threshold", lambda _, value: setattr(gpu, "threshold", value))
    monkeypatch.setattr(wp, "synchronize_device", lambda _: setattr(gpu, "free_memory", 2e9 - gpu.threshold))
    with nullcontext() if fits else pytest.raises(TooLargeError, match=r"1\.80 GB is free"):
        budget.require_bytes(needed, gpu)
    assert (gpu.free_memory, gpu.threshold) == (2e9 if is_released else 1e9, 1e9)


def test_files_that_are_spread_over_gpus_still_choose_their_device(monkeypatch):
    class Gpu(SimpleNamespace):
        def __str__(self):
            return f"cuda:{self.ordinal}"

    gpus = [Gpu(**vars(GPU), ordinal=number) for number in range(2)]
    monkeypatch.setattr(wp, "get_cuda_devices", lambda: gpus)
    assert devices.nth_device("cuda", 3) == "cuda:1"
    name, small = devices.nth_device(None, 3), time_model.Workload()
    assert devices.run_with_fallback(lambda _: None, name, lambda: small.plus(time_model.REMESH, 1e8))[1] is gpus[1]
    assert devices.run_with_fallback(lambda _: None, name, lambda: small)[1].is_cpu
