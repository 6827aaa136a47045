"""report.jsonl: a row for each input, which also tells a later run what it can skip."""

import json
import time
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
        self.path, self._next_save = folder / "report.jsonl", 0.0
        self.rows: dict[str, Row] = {}
        for line in self.path.read_bytes().splitlines() if self.path.is_file() else ():
            try:
                row = json.loads(line)
                self.rows[row["input"]] = row | {"output": str(folder / row["output"])}
            except (ValueError, TypeError, KeyError):  # Its input is simply done again.
                continue
        # A folder that was copied or moved has rows about the old one.
        self.rows = {name: row for name, row in self.rows.items() if Path(row["output"]).is_relative_to(folder)}

    def is_done(self, task: Task) -> bool:
        row = self.rows.get(task.input, {})
        return (
            (row.get("status"), row.get("key"), row.get("output")) == ("ok", task.key, task.output)
            and row.get("sizes") == [each.stat().st_size for each in task.files if each.is_file()]
            and all(fingerprint(Path(path)) == known for path, known in row.get("read", {}).items())
        )

    def record(self, row: Row) -> None:
        """Keep a row. A long report is saved less often, so that saving takes a small share of the time."""
        self.rows[row["input"]] = row
        if time.monotonic() > self._next_save:
            self.save()

    def save(self) -> None:
        start = time.monotonic()
        with replacing(self.path) as draft:
            draft.write_text("".join(json.dumps(row) + "\n" for row in self.rows.values()))
        self._next_save = start + 20 * (time.monotonic() - start)
