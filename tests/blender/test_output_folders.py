"""Runs into a folder replace only what they wrote, and redo only what they must."""

import json
import os
from pathlib import Path
from shutil import unpack_archive

import bpy
import pytest
from disks import room_for
from objects import read_file
from shapes import box
from stored import FORMAT_1
from test_attributes import globe
from test_cli import obj_text

from voxelsmith.backend.io import atomic
from voxelsmith.backend.jobs import run as jobs_run
from voxelsmith.cli import batch, demo, main
from voxelsmith.cli.records import ledger, tasks

pytestmark = pytest.mark.usefixtures("in_this_process")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("cube", "slab"):
        (tmp_path / "in" / f"{name}.obj").write_text(obj_text(box()))
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def run(tmp_path, capsys):
    """Run on all inputs, and give the counts of those that were done, were up to date and failed."""

    def counts(*arguments):
        status = main(["run", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--voxel-size", "0.5", *arguments])
        said = capsys.readouterr()
        counts.errors = said.err
        if " up to date, " not in said.out:
            return status
        found = tuple(int(each.split()[0]) for each in said.out.split("inputs: ")[-1].split(", "))
        assert status == (found[2] > 0)
        return found

    return counts


def reasons(out):
    rows = map(json.loads, (out / "report.jsonl").read_bytes().splitlines())
    return {Path(row["output"]).name: row["reason"] for row in rows}


def retouch(path):
    """Change one byte, and neither the size nor the time."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return content


@pytest.mark.parametrize(("name", "arguments"), [("cube.ply", []), ("cube_0002.ply", ["--frames", "1-2"])])
def test_a_file_that_no_run_wrote_is_kept(out, run, name, arguments):
    (out / name).write_text("mine")
    assert (run(*arguments), run(*arguments)) == ((1, 0, 1), (0, 1, 1))
    assert (out / name).read_text() == "mine"
    assert "no run wrote it" in reasons(out)["cube.ply"]
    (out / name).unlink()
    assert run(*arguments) == (1, 1, 0)


def test_a_retouched_result_is_kept(out, run):
    run()
    content = retouch(out / "cube.ply")
    assert (run(), run("--voxel-size", "0.4")) == ((0, 1, 1), (1, 0, 1))
    assert (out / "cube.ply").read_bytes() == content
    assert "has been changed" in reasons(out)["cube.ply"]


def test_a_file_that_is_saved_while_its_job_runs_is_kept(out, run, monkeypatch):
    run_job = jobs_run.run_job
    monkeypatch.setattr(jobs_run, "run_job", lambda job: ((out / "cube.ply").write_text("mine"), run_job(job))[1])
    assert run() == (1, 0, 1)
    assert (out / "cube.ply").read_text() == "mine"


def test_materials_count_as_part_of_their_result(out, run):
    globe()
    bpy.ops.export_scene.gltf(filepath=str(out.parent / "in" / "globe.glb"))
    run("--format", "obj")
    (out / "globe.voxelsmith.mtl").unlink()
    assert run("--format", "obj") == (1, 2, 0)
    before = retouch(out / "globe.voxelsmith.mtl"), (out / "globe.obj").read_bytes()
    assert run("--format", "obj", "--voxel-size", "0.4") == (2, 0, 1)
    assert ((out / "globe.voxelsmith.mtl").read_bytes(), (out / "globe.obj").read_bytes()) == before


def test_a_report_that_no_run_wrote_is_kept(out, run):
    (out / "report.jsonl").write_text(mine := '{"input": "survey", "status": "ok"}\n')
    assert run() == 1
    assert "report.jsonl is there already" in run.errors
    assert [each.read_text() for each in out.iterdir()] == [mine]


def test_lines_that_were_added_to_a_report_are_kept(out, run):
    run()
    (out / "report.jsonl").write_text((out / "report.jsonl").read_text() + "Checked by Zoë\n", "utf-8-sig")
    assert (run(), run("--voxel-size", "0.4")) == ((0, 2, 0), (2, 0, 0))
    assert (out / "report.jsonl").read_text("utf-8").endswith("}\nChecked by Zoë\n")


def test_formats_share_a_folder(out, run):
    assert [run("--format", each) for each in ("ply", "vdb", "ply", "vdb")] == [(2, 0, 0)] * 2 + [(0, 2, 0)] * 2
    assert reasons(out) == dict.fromkeys(("cube.ply", "slab.ply", "cube.vdb", "slab.vdb"))


def test_formats_share_a_folder_at_the_same_time(out, run, monkeypatch):
    run_here = batch.run_here

    def with_another_run(*arguments):
        monkeypatch.setattr(batch, "run_here", run_here)
        assert run("--format", "stl") == (2, 0, 0)
        return run_here(*arguments)

    monkeypatch.setattr(batch, "run_here", with_another_run)
    assert (run(), run(), run("--format", "stl")) == ((2, 0, 0), (0, 2, 0), (0, 2, 0))


def test_a_full_disk_counts_as_not_done(out, run):
    run("--format", "stl")
    before = (out / "cube.stl").read_bytes()
    with room_for(len(before) - 1):
        assert run("--format", "stl", "--voxel-size", "0.4") == (0, 0, 2)
    assert "disk" in reasons(out)["cube.stl"].rpartition(": ")[2]
    with room_for(0):
        assert run("--format", "stl", "--voxel-size", "0.4") == 1
    assert "report.jsonl: the disk" in run.errors
    assert ((out / "cube.stl").read_bytes(), len(list(out.iterdir()))) == (before, 3)
    assert run("--format", "stl", "--voxel-size", "0.4") == (2, 0, 0)


@pytest.mark.parametrize("is_retouched", [False, True])
def test_a_run_that_dies_before_it_reports_still_knows_its_files(out, run, monkeypatch, is_retouched):
    def die(*_arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ledger.Ledger, "record", die)
        assert run() == 130
    if is_retouched:
        retouch(out / "cube.ply")
    assert run() == (2 - is_retouched, 0, is_retouched)
    assert sorted(each.name for each in out.iterdir()) == ["cube.ply", "report.jsonl", "slab.ply"]


def test_a_report_that_is_open_elsewhere_stops_nothing(out, run, monkeypatch):
    rename = Path.replace

    def replace(source, target):
        if target.name == "report.jsonl":
            raise PermissionError(13, "Access is denied")
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        patch.setattr(atomic.time, "sleep", lambda _seconds: None)
        assert run() == 1
    assert "report.jsonl: it is write-protected, or open in another program" in run.errors
    assert run() == (0, 2, 0)
    assert reasons(out) == {"cube.ply": None, "slab.ply": None}
    assert len(list(out.iterdir())) == 3


def test_the_demo_takes_no_name_that_is_in_use(tmp_path):
    (tmp_path / "bunny.ply").write_text("mine")
    assert demo._free_paths(tmp_path, "bunny.ply", "bunny.vdb") == [tmp_path / "bunny_2.ply", tmp_path / "bunny_2.vdb"]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Three boxes and an empty file, run into .stl and then .ply. A later version would redo them all."""
    unpack_archive(FORMAT_1 / "batch.zip", tmp_path)
    monkeypatch.setattr(tasks, "version", lambda: "0.1.0")
    return tmp_path / "out"


def test_a_folder_of_the_first_release_resumes(stored, run):
    names = sorted(stored.iterdir())
    (stored / "bar.ply").unlink()
    assert run() == (1, 2, 1)
    assert run("--voxel-size", "0.25") == run("--format", "stl") == (3, 0, 1)
    assert sorted(stored.iterdir()) == names
    assert len(read_file(stored / "cube.ply")[0]) > 300


def test_what_was_retouched_in_a_folder_of_the_first_release_is_kept(stored, run):
    (stored / "bar.ply").write_text("mine")
    content = retouch(stored / "cube.ply")
    os.utime(stored / "cube.ply", (later := (stored / "report.jsonl").stat().st_mtime + 60, later))
    assert (run(), run("--voxel-size", "0.25")) == ((0, 2, 2), (1, 0, 3))
    assert ((stored / "bar.ply").read_text(), (stored / "cube.ply").read_bytes()) == ("mine", content)


def test_a_file_that_the_first_release_listed_for_a_failed_input_is_kept(stored, run):
    (stored.parent / "in" / "empty.obj").write_text(obj_text(box()))
    (stored / "empty.ply").write_text("mine")
    report = stored / "report.jsonl"
    report.write_text(report.read_text().replace('"written": []', '"written": ["empty.ply"]'))
    assert (run(), (stored / "empty.ply").read_text()) == ((0, 3, 1), "mine")


def test_a_cut_result_that_the_first_release_took_for_done_is_redone(stored, run):
    whole, report = (stored / "cube.ply").read_bytes(), stored / "report.jsonl"
    (stored / "cube.ply").write_bytes(whole[:4096])
    report.write_text(report.read_text().replace(f"[{len(whole)}]", "[4096]"))
    assert run() == (1, 2, 1)
    assert len(read_file(stored / "cube.ply")[0]) > 100
