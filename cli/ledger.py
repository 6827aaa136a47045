"""report.jsonl: a row for each input, which also tells a later run what it can skip, and what files are ours."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..backend.files import fingerprint, replacing
from .tasks import Task

Row = dict[str, Any]


def failure(task: Task, reason: str) -> Row:
    blank = dict.fromkeys(("volume", "faces", "repairs", "seconds"))
    return {"input": task.input, "status": "failed", "reason": reason, "output": task.output, **blank}


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "report.jsonl"
        self._next_save = 0.0
        self.rows: dict[str, Row] = {}
        for line in self.path.read_bytes().splitlines() if self.path.is_file() else ():
            with suppress(ValueError, TypeError, KeyError, AttributeError):  # Its input is simply done again.
                row = self._moved_here(json.loads(line))
                self.rows[row["input"]] = row

    def _moved_here(self, row: Row) -> Row:
        """Follow a project that has been moved since, or only its output folder."""

        def beside(path: str) -> str:
            return os.path.normpath(self.folder / os.path.relpath(path, row["folder"]))

        def found(path: str) -> str:
            return path if row["folder"] == str(self.folder) or not Path(beside(path)).exists() else beside(path)

        read = {found(path): known for path, known in row.get("read", {}).items()}
        return row | {"input": found(row["input"]), "output": beside(row["output"]), "read": read}

    def written(self, rows: Iterable[Row]) -> list[Path]:
        """List the files that runs have written for some rows, in any format."""
        return [self.folder / name for row in rows for name in row.get("written", ())]

    def names(self) -> dict[str, str]:
        """Give the output of each input that has written any."""
        return {name: row["output"] for name, row in self.rows.items() if any(map(Path.exists, self.written([row])))}

    def is_done(self, task: Task) -> bool:
        row = self.rows.get(task.input, {})
        return (
            (row.get("status"), row.get("key"), row.get("output")) == ("ok", task.key, task.output)
            and row.get("sizes") == [each.stat().st_size for each in task.files if each.is_file()]
            and all(fingerprint(Path(path)) == known for path, known in row.get("read", {}).items())
        )

    def claim(self, tasks: Iterable[Task]) -> None:
        """Name results before they are written, so that a run that is cut off leaves none unaccounted for."""
        for task in tasks:
            files = [*self.written([self.rows.get(task.input, {})]), *task.files]
            self._keep(failure(task, "The run ended before this was done"), files)
        self.save()

    def record(self, row: Row) -> None:
        """Keep a row. A long report is saved less often, so that saving takes a small share of the time."""
        self._keep(row, filter(Path.exists, self.written([self.rows[row["input"]]])))
        if time.monotonic() > self._next_save:
            self.save()

    def _keep(self, row: Row, files: Iterable[Path]) -> None:
        self.rows[row["input"]] = row | {
            "written": list(dict.fromkeys(each.relative_to(self.folder).as_posix() for each in files))
        }

    def save(self) -> None:
        start = time.monotonic()
        with replacing(self.path) as draft:
            draft.write_text(
                "".join(json.dumps(row | {"folder": str(self.folder)}) + "\n" for row in self.rows.values())
            )
        self._next_save = start + 20 * (time.monotonic() - start)
