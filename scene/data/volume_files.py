"""The files of Volume results.

No file is ever written twice, so undo always finds what it left. Saving copies those in use beside the
.blend, where they stay for good. The others are deleted once undo cannot reach them.
"""

import os
import re
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path

import bpy

from ...backend.errors import VoxelsmithError
from ...backend.io.atomic import replacing
from ..preferences import user_folder

_FOLDER = "voxelsmith"
_OURS = re.compile(r".*-vs[0-9a-f]{12}\.vdb")
_PREVIEWS_KEPT = 4
_MOST_BYTES = 4 << 30  # Of all the files that are kept for undo.
_unsaved: dict[Path, bool] = {}  # Oldest first, and whether each is only for a moment.
_sources: deque[list[Path]] = deque([[], []])  # Those of the job that may be running, and of the one being read.
_last_seen: dict[str, Path] = {}
_before_saving: dict[bpy.types.Volume, tuple[Path, Path]] = {}


def new_path(name: str, *, is_live: bool = False, is_passing: bool = False) -> Path:
    """Return a new path. Live edits, and files that are needed only for a moment, stay out of the user's folders."""
    prune()
    is_beside = bpy.data.filepath and not (is_live or is_passing)
    folder = Path(bpy.data.filepath).parent if is_beside else Path(bpy.app.tempdir)
    path = folder / _FOLDER / f"{bpy.path.clean_name(name)[:40]}-vs{os.urandom(6).hex()}.vdb"
    _unsaved[path], _last_seen[path.name] = is_passing, path
    return path


def begin_reading() -> None:
    """Start on the files of another job's sources, and delete those that no job can still be reading."""
    for path in _sources.popleft():
        with suppress(OSError):
            path.unlink()
    _sources.append([])


def source_path() -> Path:
    """Return a new path for the job that is being read."""
    _sources[-1].append(path := Path(bpy.app.tempdir, f"voxelsmith-source-{os.urandom(6).hex()}.vdb"))
    return path


def path_of(volume: bpy.types.Volume) -> Path:
    return Path(bpy.path.abspath(volume.filepath, library=volume.library)).resolve()


def point_at(volume: bpy.types.Volume, path: Path) -> None:
    is_beside = bpy.data.filepath and path.parent.resolve() == Path(bpy.data.filepath).resolve().parent / _FOLDER
    volume.filepath = f"//{_FOLDER}/{path.name}" if is_beside else str(path)


def prune(keep_for_undo: bool = True) -> None:
    """Delete the files that no saved .blend, no volume and no undo step can need."""
    in_use = {path_of(volume).name for volume in bpy.data.volumes} if keep_for_undo else set()
    room = {False: bpy.context.preferences.edit.undo_steps + 2, True: _PREVIEWS_KEPT} if keep_for_undo else {}
    size = 0
    for path, is_passing in reversed(list(_unsaved.items())):
        size += path.stat().st_size if path.is_file() else 0
        room[is_passing] = room.get(is_passing, 0) - 1
        if path.name not in in_use and (room[is_passing] < 0 or size > _MOST_BYTES):
            with suppress(OSError):
                path.unlink()
            del _unsaved[path]


def recover() -> None:
    """After undo, find again the files whose relative paths date from before a Save As."""
    for volume in bpy.data.volumes:
        path = path_of(volume)
        if path.name in _last_seen and not (volume.library or path.exists()):
            point_at(volume, _last_seen[path.name])


def _copy(source: Path, folder: Path) -> Path:
    _last_seen[source.name] = target = folder / source.name
    if not target.exists():
        with replacing(target) as draft:
            shutil.copyfile(source, draft)
    return target


def gather_beside(blend: str) -> None:
    """Before saving as `blend`, copy the files in use beside it."""
    _before_saving.clear()
    for volume in bpy.data.volumes:
        source = path_of(volume)
        if blend and volume.users and not volume.library and _OURS.fullmatch(source.name) and source.exists():
            try:
                target = _copy(source, Path(blend).resolve().parent / _FOLDER)
            except VoxelsmithError:  # Anywhere that lasts is better than the temporary folder.
                target = _copy(source, user_folder("volumes").resolve())
            for path in [path for path in _unsaved if path.resolve() == target]:
                del _unsaved[path]
            _before_saving[volume] = source, target
            # Saving under another name rebases relative paths from the old folder to the new one.
            start = Path(bpy.data.filepath or blend).resolve().parent
            volume.filepath = (
                bpy.path.relpath(str(target), start=str(start)) if start.anchor == target.anchor else str(target)
            )


def settle(blend: str, *, has_failed: bool = False) -> None:
    """After saving, point volumes at their copies, or back if this file itself was not what was saved."""
    moves = dict(_before_saving)
    is_saved = not has_failed and blend == bpy.data.filepath
    was_wrong = any(path_of(volume) != target for volume, (_, target) in moves.items())
    _before_saving.clear()
    for volume, (source, target) in moves.items():
        point_at(volume, target if is_saved else source)
    if is_saved and was_wrong:  # The save did not rebase paths after all.
        bpy.ops.wm.save_mainfile()
