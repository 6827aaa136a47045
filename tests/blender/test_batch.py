"""Runs over many files, as whole processes."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

import psutil
import pytest
from checks import examples
from objects import read_file
from shapes import box, sphere
from test_cli import obj_text

from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.cli import main
from voxelsmith.cli.records.tasks import Task
from voxelsmith.cli.runners.helpers import Helper
from voxelsmith.kernels import CORES

COMMAND = sys.executable, "-m", "voxelsmith", "run"


def fill(folder, count):
    folder.mkdir(exist_ok=True)
    for number in range(count):
        (folder / f"part {number}.obj").write_text(obj_text(sphere(1 + number / count, points=200)))
    return folder


def run(*arguments):
    return main(["run", "--voxel-size", "0.1", *map(str, arguments)])


def rows(folder):
    return [json.loads(line) for line in (folder / "report.jsonl").read_text().splitlines()]


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir() if each.name != "report.jsonl"}


def stamps(folder):
    return {each.name: each.stat().st_mtime_ns for each in folder.glob("*.ply")}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_for_one_file_blender_and_warp_start_in_a_process_each(tmp_path):
    source, helper = next(fill(tmp_path / "in", 1).iterdir()), Helper(None, 0, has_one_task=True)
    try:
        row = helper.run(
            Task(str(source), str(tmp_path / "out.ply"), Recipe.load('{"voxel_size": 0.1}').to_json()), print
        )
        assert row["status"] == "ok", row
        assert row["volume"] == pytest.approx(4.19, rel=0.05)
        own = psutil.Process(helper._process.pid)
        assert not own.children()
        if CORES > 1 and sys.platform == "linux":
            assert not [each.path for each in own.memory_maps() if each.path.endswith("warp.so")]
    finally:
        helper.close()


def test_each_file_succeeds_or_fails_alone_under_a_name_of_its_own(tmp_path):
    folder, out = tmp_path / "in [1]", tmp_path / "in [1]" / "out"
    (folder / "deep").mkdir(parents=True)
    for name in ("a.obj", "A.OBJ", "deep/a.obj", "Pièce $(x) 1.obj", "a_obj.obj", ".hidden.obj"):
        (folder / name).write_text(obj_text(box()))
    for name in ("empty.stl", "notes.txt"):
        (folder / name).write_text("")
    assert run(folder, tmp_path / "missing.obj", folder / "a.obj", "-o", f"{out}/", "--jobs", "2") == 1
    done = [row for row in rows(out) if row["status"] == "ok"]
    assert (
        len({row["output"].lower() for row in done})
        == len(done)
        == len(list(out.rglob("*.ply")))
        == len(list(folder.rglob("[!.]*.[oO][bB][jJ]")))
    )
    assert all(
        row["volume"] == pytest.approx(8, rel=0.02) and row["faces"] and row["seconds"] and row["repairs"]
        for row in done
    )
    assert sorted(row["reason"].rpartition(": ")[2] for row in rows(out) if row not in done) == [
        "it is empty",
        "there is no such file",
    ]
    assert (out / "deep" / "a.ply").exists()


def test_a_rerun_does_only_what_changed(tmp_path):
    folder, out, cutter = fill(tmp_path / "in", 4), tmp_path / "out", tmp_path / "cutter.obj"
    cutter.write_text(obj_text(box((0, 0, 0), (3, 3, 3))))
    recipe = json.dumps({"steps": [{"type": "difference", "operand": str(cutter)}]})

    def redone(*arguments):
        before = stamps(out)
        assert run(folder / "*.obj", "-o", out, "--recipe", recipe, *arguments) == 0
        return sorted(name[5] for name, stamp in stamps(out).items() if before.get(name) != stamp)

    assert redone() == list("0123")
    (folder / "part 0.obj").touch()
    assert redone() == []
    (folder / "part 1.obj").write_text(obj_text(box()))
    (out / "part 2.ply").unlink()
    (out / "part 3.ply").write_bytes(b"")
    assert redone() == list("123")
    cutter.write_text(obj_text(box((0.5, 0, 0), (3, 3, 3))))
    assert redone() == redone("--voxel-size", "0.2") == list("0123")
    assert len(rows(out)) == 4


def test_results_beside_their_inputs_replace_none_and_are_not_read_again(tmp_path):
    before = contents(fill(tmp_path, 2))
    for _ in range(2):
        assert run(tmp_path, "-o", tmp_path, "--format", "obj") == 0
        assert len(contents(tmp_path)) == 4
        assert before.items() < contents(tmp_path).items()


@pytest.mark.skipif(sys.platform == "win32", reason="it has no process groups")
@pytest.mark.parametrize("is_interrupted", [False, True])
def test_one_file_leaves_no_process_or_temporary_file_even_after_ctrl_c(tmp_path, is_interrupted):
    (temporary := tmp_path / "tëmp orary").mkdir()
    command = [*COMMAND, fill(tmp_path / "in", 1) / "part 0.obj", "-o", tmp_path / "ö.ply", "--voxel-size", "0.1"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs inherit ignoring it.
    environment = os.environ | {"TMPDIR": str(temporary)}
    with psutil.Popen(command, env=environment, process_group=0, preexec_fn=heed) as process:
        wait_for(lambda: len(process.children(recursive=True)) >= min(CORES, 2))
        others = process.children(recursive=True)
        if is_interrupted:
            os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130 * is_interrupted
    wait_for(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in others))
    assert not any(temporary.iterdir())


def test_runs_that_are_killed_resume_to_the_same_files(tmp_path):
    folder, whole, out = fill(tmp_path / "in", 40), tmp_path / "whole", tmp_path / "out"
    assert run(folder, "-o", whole, "--voxel-size", "0.03") == 0
    for pause in (random.Random(seed).uniform(0, 0.15) for seed in range(4)):
        before = len(stamps(out))
        with subprocess.Popen(
            [*COMMAND, folder, "-o", out, "--voxel-size", "0.03"], stdout=subprocess.DEVNULL
        ) as process:
            wait_for(lambda before=before: len(stamps(out)) > before or process.poll() is not None)
            time.sleep(pause)
            helpers = psutil.Process(process.pid).children() if process.poll() is None else []
            process.kill()
        assert not psutil.wait_procs(helpers, 20)[1] or all(each.status() == psutil.STATUS_ZOMBIE for each in helpers)
        assert all(each.read_bytes() == (whole / each.name).read_bytes() for each in out.glob("*.ply"))
    assert run(folder, "-o", out, "--voxel-size", "0.03") == 0
    assert contents(out) == contents(whole)
    assert [row["status"] for row in rows(out)] == ["ok"] * 40


def test_a_crash_costs_one_file(tmp_path):
    folder, out = fill(tmp_path / "in", 12), tmp_path / "out"
    with subprocess.Popen([*COMMAND, folder, "-o", out, "--jobs", "1"], stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: stamps(out))
        time.sleep(0.03)
        psutil.Process(process.pid).children()[0].kill()
    (failed,) = (row for row in rows(out) if row["status"] != "ok")
    assert process.returncode == 1
    assert "crashed" in failed["reason"]


def test_memory_stays_flat(tmp_path):
    helper, sizes = Helper("cpu", 0), []
    try:
        for number, path in enumerate(sorted(fill(tmp_path / "in", 150).iterdir())):
            assert (
                helper.run(
                    Task(
                        str(path),
                        str(tmp_path / "out.glb" if number % 2 else tmp_path / "out.ply"),
                        Recipe.from_json({"voxel_size": "5%"}).to_json(),
                    ),
                    print,
                )["status"]
                == "ok"
            )
            sizes.append(psutil.Process(helper._process.pid).memory_info().rss)
    finally:
        helper.close()
    assert sizes[-1] - sizes[30] < 10e6


def test_a_cluster_that_loses_a_worker_loses_no_file(tmp_path):
    pytest.importorskip("distributed")
    folder = fill(tmp_path / "in", 24)
    out = tmp_path / "out"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # The manual's own commands, but for the one that installs.
    ours = {"tcp://SCHEDULER:8786": f"tcp://127.0.0.1:{port}", "/shared/scans": folder, "/shared/out": out}
    lines = examples("command-line.md", "sh")[1].splitlines()[1:]
    scheduler, worker, command = ([ours.get(word, word) for word in line.split()] for line in lines)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": tmp_path}
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as running:

        def start(*words):
            process = running.enter_context(subprocess.Popen([sys.executable, "-m", *words], **quiet))
            running.callback(process.kill)
            return process

        start(*scheduler, "--port", str(port), *local)
        workers = [start(*worker, "--no-nanny", *local) for _ in range(2)]
        client = start(*command, "--voxel-size", "0.02")
        wait_for(lambda: len(stamps(out)) > 2 and psutil.Process(workers[0].pid).children())
        workers[0].kill()
        assert len(stamps(out)) < 24
        assert client.wait(120) == 0
    assert [row["status"] for row in rows(out)] == ["ok"] * 24
    assert all(len(read_file(each)[1]) > 1000 for each in sorted(out.glob("*.ply"))[::6])
