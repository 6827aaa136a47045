"""report.jsonl: a row for each input and format, which also tells a later run what to skip and what files are ours."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...backend.errors import VoxelsmithError
from ...backend.io.atomic import fingerprint, patiently, replacing
from .migration import with_fingerprints
from .ownership import JOURNALS, UNFINISHED, add_to_journal, journal_of, parse_row, read_journal
from .tasks import FINISHED, Row, Task, failure

_Key = tuple[str, str]  # An input, and the suffix of its result.
_SAVE_SPACING = 20  # From one save of the report to the next, in times that a save takes.


def _key(source: str, output: str) -> _Key:
    return source, Path(output).suffix


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "report.jsonl"
        self._next_save = 0.0
        self._rows: dict[_Key, Row] = {}
        self._before: dict[_Key, Row] = {}
        self._changed: set[_Key] = set()
        self._settled: set[_Key] = set()  # Their journals will not grow any more.
        self._journals: dict[_Key, set[Path]] = defaultdict(set)
        self._other_lines: list[bytes] = []
        self._stamp: object = None
        self._read_report()
        for journal in folder.glob(JOURNALS):
            self._take_journal(journal)

    def _report_stamp(self) -> object:
        found = self.path.stat() if self.path.exists() else None
        return found and (found.st_mtime_ns, found.st_size, found.st_ino)

    def _read_report(self) -> None:
        """Take in what is new in the report, to which a run in another format may be adding at the same time."""
        if (stamp := self._report_stamp()) in (self._stamp, None):
            return
        lines = patiently(self.path.read_bytes).splitlines() if self.path.is_file() else [b"not a file"]
        rows = {line: parse_row(line) for line in lines if line.strip()}
        if rows and not any(rows.values()):
            raise VoxelsmithError(
                f"{self.path} is there already, and no run wrote it, so it is kept. Move it, or choose another folder"
            )
        self._other_lines = [line for line in lines if line.strip() and not rows[line]]
        for row in map(self._moved_here, filter(None, rows.values())):
            if (key := _key(row["input"], row["output"])) not in self._changed:
                self._rows[key] = row if "fingerprints" in row else with_fingerprints(row, self.path)
        self._stamp = stamp

    def _moved_here(self, row: Row) -> Row:
        """Follow a project that has been moved since, or only its output folder."""
        if row["folder"] == str(self.folder):
            return row

        def beside(path: str) -> str:
            try:
                return os.path.normpath(self.folder / os.path.relpath(path, row["folder"]))
            except ValueError:  # It is on another drive.
                return path

        def found(path: str) -> str:
            return beside(path) if Path(beside(path)).exists() else path

        read = {found(path): known for path, known in row.get("read", {}).items()}
        return row | {"input": found(row["input"]), "output": beside(row["output"]), "read": read}

    def _take_journal(self, journal: Path) -> None:
        for row in map(self._moved_here, read_journal(journal)):
            self._journals[self._keep(row)].add(journal)

    def _keep(self, row: Row) -> _Key:
        """Store a row. Until its task has succeeded, the fingerprints of the earlier files stay valid too."""
        key = _key(row["input"], row["output"])
        known = dict(self._rows.get(key, {}).get("fingerprints", {}))
        for name, new in row.get("fingerprints", {}).items():
            known[name] = new if row["status"] == "ok" else list(dict.fromkeys([*known.get(name, ()), *new]))
        frames = self._rows.get(key, {}).get(FINISHED, {}) | row.get(FINISHED, {})
        self._rows[key] = row | {"written": list(known), "fingerprints": known} | ({FINISHED: frames} if frames else {})
        self._changed.add(key)
        return key

    def row_of(self, task: Task) -> Row:
        return self._rows.get(_key(task.input, task.output), {})

    def written(self) -> list[Path]:
        """List the files that runs have written, in any format."""
        return [self.folder / name for row in self._rows.values() for name in row["fingerprints"]]

    def ours(self) -> dict[str, dict[str, list[str]]]:
        """Return, for each input, the fingerprints of the files that were written for it."""
        found: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for row in self._rows.values():
            for name, known in row["fingerprints"].items():
                found[row["input"]].setdefault(name, []).extend(known)
        return found

    def names(self, suffix: str) -> dict[str, str]:
        """Return the output of each input that has written any, in this format if there is one."""
        rows = (self._rows[key] for key in sorted(self._rows, key=lambda key: key[1] == suffix))
        present = (row for row in rows if any((self.folder / name).exists() for name in row["fingerprints"]))
        return {row["input"]: row["output"] for row in present}

    def is_done(self, task: Task) -> bool:
        row = self.row_of(task)

        def is_unchanged(path: Path) -> bool:
            known = row["fingerprints"].get(path.relative_to(self.folder).as_posix())
            return not known or fingerprint(path) in known

        return (
            (row.get("status"), row.get("key"), row.get("output")) == ("ok", task.key, task.output)
            and row.get("sizes") == [each.stat().st_size for each in task.files if each.is_file()]
            and all((self.folder / name).exists() for name in row.get("side_files", ()))
            and all(map(is_unchanged, task.files))
            and all(fingerprint(Path(path)) == known for path, known in row.get("read", {}).items())
        )

    def start(self, waiting: Iterable[Task], done: Iterable[Task]) -> None:
        """Mark what is yet to be done, so that the report of a run that is cut off says so."""
        self._before = dict(self._rows)
        self._settled |= {_key(task.input, task.output) for task in done}
        for task in waiting:
            self._keep(failure(task, UNFINISHED))
        self._save_if_possible()

    def take_back(self) -> None:
        """Undo `start`, for a run that turns out to be bad usage."""
        self._rows = self._before

    def record(self, row: Row) -> None:
        """Keep a row. A long report is saved less often, so that saving takes a small share of the time."""
        journal = journal_of(self.folder, row["output"])
        self._take_journal(journal)  # A task that crashed has told only this what it wrote.
        key = self._keep(row)
        self._journals[key].add(journal)
        self._settled.add(key)
        if time.monotonic() < self._next_save or not self._save_if_possible():
            with suppress(OSError):
                add_to_journal(self.folder, self._rows[key])

    def _save_if_possible(self) -> bool:
        """Save the report. If another program has it open the run goes on, since the journals hold the same rows."""
        start = time.monotonic()
        try:
            self.save()
        except (VoxelsmithError, OSError):
            return False
        finally:
            self._next_save = start + _SAVE_SPACING * (time.monotonic() - start)
        return True

    def save(self) -> None:
        self._read_report()
        lines = [json.dumps(row | {"folder": str(self.folder)}).encode() for row in self._rows.values()]
        with replacing(self.path) as draft:
            draft.write_bytes(b"".join(line + b"\n" for line in lines + self._other_lines))
            written = draft.stat()
        self._stamp = written.st_mtime_ns, written.st_size, written.st_ino
        while self._settled:
            for journal in self._journals.pop(self._settled.pop(), ()):
                with suppress(OSError):
                    journal.unlink()
