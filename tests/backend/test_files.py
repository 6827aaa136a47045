"""The one way in which files are written."""

import os
from pathlib import Path

import pytest
from disks import room_for
from shapes import sphere

from voxelsmith.backend import LevelSet, VoxelsmithError
from voxelsmith.backend.io import atomic
from voxelsmith.backend.io.atomic import replacing


def held(monkeypatch, times):
    """Refuse renames, as Windows does while another program has the file open."""
    rename, refusals = Path.replace, iter(range(times))

    def replace(source, target):
        if next(refusals, None) is not None:
            raise PermissionError(13, "Access is denied")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(atomic.time, "sleep", lambda _seconds: None)


def test_a_file_that_is_briefly_held_is_tried_again(tmp_path, monkeypatch):
    path = tmp_path / "notes.json"
    held(monkeypatch, 3)
    with replacing(path) as draft:
        draft.write_text("first")
    held(monkeypatch, 1000)
    with pytest.raises(VoxelsmithError, match="open in another program"), replacing(path) as draft:
        draft.write_text("second")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("first", [path])


@pytest.mark.skipif(os.name == "nt", reason="Windows has no mode bits")
def test_a_draft_lies_in_a_folder_that_is_as_open_as_any(tmp_path):
    (tmp_path / "plain").mkdir()
    with replacing(tmp_path / "notes.json") as draft:
        draft.write_text("{}")
        assert draft.parent.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("suffix", ["nvdb", "vdb"])
def test_a_full_disk_keeps_the_earlier_level_set(tmp_path, suffix):
    path, ball = tmp_path / f"ball.{suffix}", LevelSet.from_mesh(*sphere(), 0.1)
    ball.save(path)
    whole = path.read_bytes()
    with room_for(len(whole) - 1), pytest.raises(VoxelsmithError, match=rf"ball\.{suffix}: .*disk"):
        ball.save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (whole, [path])
