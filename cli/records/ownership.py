"""Which files in an output folder are ours to replace: those whose content is still exactly what a run wrote.

A task notes each file's fingerprint in a journal before it puts the file in place, so that however the run ends, no
result is left unaccounted for. The report takes over what the journals hold, and they are then deleted.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from ...backend.errors import VoxelsmithError
from ...backend.io.atomic import fingerprint
from .tasks import Row, Task, failure

JOURNALS = ".voxelsmith-journal-*"
UNFINISHED = "The run ended before this was done"


def journal_of(folder: Path, output: str) -> Path:
    name = hashlib.sha256(bytes(Path(output).relative_to(folder))).hexdigest()[:24]
    return folder / JOURNALS.replace("*", name)


def add_to_journal(folder: Path, row: Row) -> None:
    journal = journal_of(folder, row["output"])
    try:
        with journal.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(row | {"folder": str(folder)}))  # A line of its own, also after a cut one.
    except OSError:
        if not read_journal(journal):  # A full disk still takes an empty file.
            journal.unlink(missing_ok=True)
        raise


def read_journal(path: Path) -> list[Row]:
    try:
        return [row for line in path.read_bytes().splitlines() if (row := parse_row(line))]
    except FileNotFoundError:
        return []


def parse_row(line: bytes) -> Row | None:
    """Return the row on a line, or None if no run wrote that line."""
    try:
        row = json.loads(line)
    except ValueError:
        return None
    keys = "input", "output", "status", "folder"
    return row if isinstance(row, dict) and all(isinstance(row.get(key), str) for key in keys) else None


class Owner:
    """Guards the folder of one task. A task that was given a file to write has no folder, and may replace that."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._folder = Path(task.folder)
        self.fingerprints: dict[str, list[str | None]] = {}  # Of the files that it has admitted.

    def require_ours(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if not (name := self.name_of(path)) or not (path.exists() or path.is_symlink()):
                continue
            # The journal knows of an earlier try at this task, such as by a worker that was lost.
            tries = [row["fingerprints"] for row in read_journal(journal_of(self._folder, self._task.output))]
            known = [each[name] for each in (self._task.ours, *tries) if name in each]
            if known and path.is_file() and path.stat().st_size == 0:  # As a power cut leaves a new file.
                continue
            found = fingerprint(path)
            if not any(found in each for each in known):
                fault = "has been changed since a run wrote it" if known else "is there already, and no run wrote it"
                raise VoxelsmithError(f"{path} {fault}, so it is kept. Move or delete it, or choose another folder")

    def admit(self, drafts: dict[Path, Path]) -> None:
        """Check again, since someone may have saved over a result while its job ran."""
        self.require_ours(drafts)
        if new := {name: [fingerprint(draft)] for path, draft in drafts.items() if (name := self.name_of(path))}:
            add_to_journal(self._folder, failure(self._task, UNFINISHED) | {"fingerprints": new})
            self.fingerprints |= new

    def name_of(self, path: Path) -> str | None:
        is_guarded = self._task.folder and path.is_relative_to(self._folder)
        return path.relative_to(self._folder).as_posix() if is_guarded else None
