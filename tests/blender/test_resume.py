"""`--frames` computes only the frames that are not there yet."""

import json

import bpy
import pytest
from objects import add
from shapes import box

from voxelsmith.backend.jobs import run as jobs_run
from voxelsmith.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, in_this_process):
    """Give a function that runs on a box whose side is the frame's number, and lists the frames that it computed."""
    source = add(box())
    for frame in range(1, 7):
        source.scale = [frame / 2] * 3
        source.keyframe_insert("scale", frame=frame)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    run_job = jobs_run.run_job

    def run(frames, voxel_size="25%", killed_at=None, folder="out"):
        computed = []

        def counted(job):
            if (frame := round(2 * job.source.vertices.max())) == killed_at:
                raise KeyboardInterrupt
            computed.append(frame)
            return run_job(job)

        monkeypatch.setattr(jobs_run, "run_job", counted)
        options = "-o", f"{tmp_path / folder}/", "--frames", frames, "--voxel-size", voxel_size
        assert bool(main(["run", str(tmp_path / "shot.blend"), *options])) == bool(killed_at)
        return computed

    return run


def test_a_run_that_was_cut_off_goes_on_with_the_same_lattice(run, tmp_path):
    assert (run("1-4", killed_at=3), run("1-4"), run("1-4")) == ([1, 2], [3, 4], [])
    run("1-4", folder="whole")
    cut, whole = ([each.read_bytes() for each in sorted(tmp_path.glob(f"{name}/*.ply"))] for name in ("out", "whole"))
    assert (cut, len(cut)) == (whole, 4)


def test_only_missing_and_new_frames_are_computed(run, tmp_path):
    run("1-4")
    before = json.loads((tmp_path / "out" / "report.jsonl").read_text())
    (tmp_path / "out" / "shot_0002.ply").unlink()
    assert run("1-4") == [2]
    after = json.loads((tmp_path / "out" / "report.jsonl").read_text())
    assert all(before[key] == after[key] for key in ("faces", "repairs", "sizes", "fingerprints", "side_files"))
    assert run("1-5") == [5]


def test_frames_of_other_settings_or_another_input_are_not_taken_over(run, tmp_path):
    assert (run("1-3"), run("2-3")) == ([1, 2, 3], [2, 3])
    assert (run("2-3", "0.3"), run("1-3", "0.3")) == ([2, 3], [1])
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.context.scene.name = "Changed"
    bpy.ops.wm.save_mainfile()
    assert run("1-3", "0.3") == [1, 2, 3]


def test_a_report_without_finished_frames_still_knows_its_files(run, tmp_path):
    run("1-2")
    row = json.loads((report := tmp_path / "out" / "report.jsonl").read_text())
    del row["finished_frames"]
    report.write_text(json.dumps(row))
    assert (run("1-2"), run("1-3")) == ([], [1, 2, 3])
