"""The worker process, through its client."""

import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import fields, is_dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import get_args, get_type_hints

import numpy as np
import psutil
import pytest
from shapes import box, sphere

from voxelsmith.backend import VoxelsmithError, cache
from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.geometry.meshes import Output
from voxelsmith.backend.jobs.job import Job, Resources
from voxelsmith.backend.jobs.run import run_job
from voxelsmith.backend.recipe.operands import Named
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.backend.runtime.report import Report
from voxelsmith.backend.runtime.spawn import python_command, start_code
from voxelsmith.backend.worker import client as client_module
from voxelsmith.backend.worker import held, previews, server, wire
from voxelsmith.backend.worker.client import Client
from voxelsmith.backend.worker.crashes import cause_of_exit

STEPS = [{"type": "difference", "operand": ["Bö x", {"type": "sphere", "radius": 0.2}]}, {"type": "smooth"}]
JOB = Job(
    Geometry(*sphere()),
    Recipe.from_json({"voxel_size": 0.05, "steps": STEPS}),
    {Named("Bö x"): Geometry(*box((0.3,) * 3))},
)
ENDLESS = Job(
    JOB.source, Recipe.from_json({"voxel_size": 0.01, "steps": [{"type": "smooth", "iterations": 1000}] * 999})
)


@pytest.fixture
def client():
    made = Client(None)
    yield made
    made.close()


def outcome(client, until=lambda: False):
    while not (found := client.poll()) and not until():
        time.sleep(0.01)
    return found


def test_results_and_refusals_are_those_of_a_direct_run(client):
    client.submit(JOB)
    (mesh, report), (expected, direct) = outcome(client), run_job(JOB)
    assert np.array_equal(mesh.positions, expected.positions)
    assert (report.repairs, report.volume) == (direct.repairs, direct.volume)
    client.submit(Job(JOB.source, Recipe.from_json({"voxel_size": 0.001}), resources=Resources(memory_bytes=1e8)))
    with pytest.raises(VoxelsmithError, match=r"0\.10 GB is free"):
        outcome(client)


@pytest.mark.parametrize("output", [{"keep_source": True}, {"max_faces": 300}, {"type": "blocks"}, {"type": "points"}])
def test_every_kind_of_mesh_comes_back(client, output):
    vertices, faces = sphere()
    job = Job(Geometry(vertices, faces[9:]), Recipe.from_json({"voxel_size": 0.1, "output": output}))
    client.submit(job)
    found, wanted = outcome(client)[0], run_job(job)[0]
    assert (type(found), found.counts) == (type(wanted), wanted.counts)
    assert np.array_equal(found.positions, wanted.positions)


def test_a_new_job_replaces_a_running_one_in_the_same_process(client):
    client.submit(ENDLESS)
    outcome(client, lambda: client.progress[0].startswith("Step"))
    process = client.process
    client.submit(Job(JOB.source, Recipe(), resources=Resources("cpu", threads=1), is_preview=True))
    report = outcome(client)[1]
    assert (client.process, report.is_preview, report.device) == (process, True, "CPU, 1 thread")
    assert report.faces < 20_000


def test_a_dead_worker_is_reported_and_replaced(client):
    client.submit(ENDLESS)
    client.process.kill()
    with pytest.raises(VoxelsmithError, match="worker process stopped"):
        outcome(client)
    client.submit(JOB)
    assert outcome(client)[1].faces > 0


def test_a_worker_that_cannot_start_gives_the_cause(client, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONHOME", str(tmp_path))
    client.submit(JOB)
    with pytest.raises(VoxelsmithError, match=r"stopped with status 1: .*encodings"):
        outcome(client)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(VoxelsmithError, match="Cannot start the worker process"):
        client.submit(JOB)


def test_a_python_that_ignores_the_environment_starts_others_that_do(tmp_path):
    code = f"""
import subprocess, sys
sys.path[:] = {sys.path!r}
from voxelsmith.backend.runtime.spawn import python_command
subprocess.run(python_command("pass"), check=True)
"""
    assert (
        subprocess.run([sys.executable, "-I", "-c", code], env=os.environ | {"PYTHONHOME": str(tmp_path)}).returncode
        == 0
    )


@pytest.mark.parametrize(
    ("status", "said", "cause"),
    [
        (-9, "ValueError: long ago", "because it was killed, perhaps for lack of memory"),
        (-signal.SIGSEGV, "Warp warning: no driver\n", "with status -11 (segmentation fault)"),
        (0xC0000005, "", "with status 0xc0000005 (access violation)"),
        (1, "Traceback:\n    raise error\nImportError: no DLL.\nBye\n", "with status 1: ImportError: no DLL"),
        (134, "terminate called\n  what():  std::bad_alloc\n", "with status 134: what():  std::bad_alloc"),
        (127, "libm.so: version not found\n", "with status 127: libm.so: version not found"),
    ],
)
def test_the_cause_of_an_exit(status, said, cause):
    assert cause_of_exit(status, said) == cause


def test_a_result_that_another_program_holds_is_tried_again(client, monkeypatch):
    def refuse(*_):
        raise PermissionError

    def poll_while_held():
        number = client.submit(JOB)
        while not (client._folder / f"{number}.done").exists():
            time.sleep(0.01)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "open", refuse)
            return client.poll()

    monkeypatch.setattr(Path, "unlink", refuse)
    assert poll_while_held() is None
    assert outcome(client)[1].faces > 0
    assert client.poll() is None
    monkeypatch.setattr(client_module, "_PATIENCE_SECONDS", 0)
    with pytest.raises(VoxelsmithError, match="another program holds it"):
        poll_while_held()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit the files of another process")
def test_a_result_that_does_not_fit_on_the_disk_is_refused_with_that_cause(client):
    client.submit(JOB)
    outcome(client)
    psutil.Process(client.process.pid).rlimit(psutil.RLIMIT_FSIZE, (10_000, 10_000))
    client.submit(JOB)
    with pytest.raises(VoxelsmithError, match=r"Cannot hand the result over in .*: File too large"):
        outcome(client)
    shutil.rmtree(client._folder)
    client.submit(JOB)
    assert outcome(client)[1].faces > 0


@pytest.mark.parametrize("module", ["backend.worker.server", "cli.runners.serving"])
def test_no_thread_waits_on_standard_input(module, tmp_path):
    """The first thread to start is the one that waits for requests."""
    if module == "cli.runners.serving":
        pytest.importorskip("bpy")
    spy = "import os, threading; threading.Thread.start = lambda _: os._exit(7 + len(os.read(0, 9)))"
    arguments = str(tmp_path), None
    assert subprocess.run(python_command(spy + start_code(module, *arguments)), input=b"0\n").returncode == 7


def test_a_large_source_is_sent_once_whatever_becomes_of_jobs_and_workers(client, monkeypatch):
    sent, write = [], wire.write
    monkeypatch.setattr(wire, "write", lambda path, value: sent.append(path.suffix) or write(path, value))

    def volume_of(source):
        client.submit(Job(source, Recipe.from_json({"voxel_size": 0.05})))
        return outcome(client)[1].volume

    source, ball = Geometry(*sphere(points=4000)), pytest.approx(4 / 3 * np.pi, rel=0.02)
    client.submit(Job(source, ENDLESS.recipe))  # It is replaced before the worker has even started.
    assert (volume_of(source), volume_of(source), sent.count(".geometry")) == (ball, ball, 1)
    assert volume_of(Geometry(source.vertices * 2, source.faces)) / 8 == ball
    client.process.kill()
    client.process.wait()
    assert (volume_of(source), sent.count(".geometry")) == (ball, 3)


def test_the_worker_lets_go_of_a_source_with_its_sender(tmp_path):
    sender, receiver = held.Sender(tmp_path), held.Receiver(tmp_path)
    for radius in (1, 2, 3):
        sender.write(tmp_path / "1.job", Job(Geometry(*sphere(radius, points=4000)), Recipe()))
        assert receiver.take(tmp_path / "1.job").source.vertices.max() == pytest.approx(radius, rel=0.01)
    assert (len(receiver._held), list(tmp_path.iterdir())) == (1, [])


def test_a_preview_gives_way_to_a_full_result_that_is_known_to_be_quick(monkeypatch):
    def is_preview(**fields):
        job = Job(JOB.source, Recipe.from_json({"voxel_size": 0.02}), **fields)
        return previews.run_soonest(job, lambda _: None, lambda *_: None)[1].is_preview

    monkeypatch.setattr(previews, "_records", type(previews._records)())
    assert is_preview(is_preview=True, quick_seconds=1e6)  # Nothing is known yet.
    assert not is_preview()
    assert is_preview(is_preview=True, quick_seconds=0)
    assert not is_preview(is_preview=True, quick_seconds=1e6)
    monkeypatch.setattr(previews, "_OVERRUN", 0)
    assert is_preview(is_preview=True, quick_seconds=1e6)


@pytest.mark.parametrize("is_mapped", [False, True])
def test_arrays_of_any_layout_cross_the_wire(tmp_path, monkeypatch, is_mapped):
    monkeypatch.setattr(wire, "_WORTH_MAPPING", 0 if is_mapped else 1 << 30)
    cube = np.arange(24.0).reshape(2, 3, 4)
    arrays = cube.T, cube[:, ::2] > 5, np.empty((0, 3), np.int32), np.array(2.5), np.broadcast_to(np.int8(3), 5)
    wire.write(tmp_path / "1.job", arrays)
    for found, sent in zip(wire.take(tmp_path / "1.job"), arrays, strict=True):
        assert (found.dtype, found.shape, found.tolist()) == (sent.dtype, sent.shape, sent.tolist())
        assert found.flags.aligned
        assert found.flags.writeable
    assert not any(tmp_path.iterdir())


def test_every_record_that_a_job_or_its_outcome_can_hold_crosses_the_wire(tmp_path):
    waiting, kinds = [Job, Output, Report], set()
    while waiting:
        waiting += get_args(kind := waiting.pop())
        if (is_dataclass(kind) or hasattr(kind, "_fields")) and kind not in {*kinds, Recipe}:
            kinds.add(kind)
            waiting += get_type_hints(kind).values()
    assert {"Edges", "Sculpting", "Primitive", "Repairs"} < {kind.__name__ for kind in kinds}
    for kind in kinds - {Named}:  # That one checks its values, and is in every job of these tests.
        names = [each.name for each in fields(kind)] if is_dataclass(kind) else kind._fields
        wire.write(tmp_path / "1.job", kind(*([name, np.int32(1)] for name in names)))
        found = wire.take(tmp_path / "1.job")
        assert (type(found), [getattr(found, name) for name in names]) == (kind, [[name, 1] for name in names])


def test_forgetting_frees_the_sources_and_results_and_the_next_job_sends_them_again(client):
    worker = server._Worker.__new__(server._Worker)
    vars(worker).update(queue=SimpleQueue(), chores=None, receiver=held.Receiver(Path()))
    worker.receiver._held[1] = JOB.source
    cache.remembered("something", cache.Held)
    worker.queue.put(None)
    worker.step()
    assert not (worker.receiver._held or cache.find("something"))

    job = Job(Geometry(*sphere(points=4000)), Recipe.from_json({"voxel_size": 0.05}))
    for _ in range(2):
        client.submit(job)
        assert outcome(client)[1].volume == pytest.approx(4 / 3 * np.pi, rel=0.02)
        client.forget()


def test_the_worker_leaves_with_its_parent_even_in_the_middle_of_a_job():
    code = """
import os
import shutil
import signal
from test_worker import ENDLESS, Client, outcome
client = Client(None)
client.submit(ENDLESS)
outcome(client, lambda: client.progress[0].startswith("Step"))
print(client._folder, flush=True)
os._exit(0)
"""
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    # The worker shares its parent's output, so this returns only once both have gone.
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        timeout=200,
        check=True,
    )
    assert not Path(done.stdout.decode().splitlines()[-1]).exists()
