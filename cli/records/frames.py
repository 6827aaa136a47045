"""The frames that a task has finished, so that a rerun computes only the others."""

import hashlib
import json
from dataclasses import asdict, fields, replace
from pathlib import Path

from ...backend.io.atomic import fingerprint
from ...backend.runtime.report import Repairs, Report
from .ownership import UNFINISHED, Owner, add_to_journal, journal_of, read_journal
from .tasks import FINISHED, Task, failure


class FinishedFrames:
    """Each has an entry under its number: a key for all that went into it, its files' fingerprints, and its report."""

    def __init__(self, task: Task, owner: Owner, read: dict[str, str | None]) -> None:
        self._task, self._owner, self._folder = task, owner, Path(task.folder)
        self._entries = dict(task.finished)
        # The journal knows of an earlier try at this task, such as by a worker that was lost.
        for row in read_journal(journal_of(self._folder, task.output)) if task.folder else ():
            self._entries |= row.get(FINISHED, {})
        # Lengths in percent are those of the first frame. Nothing else depends on the range.
        start = task.frames[:1] if task.frames and '%"' in json.dumps(task.recipe) else None
        inputs = replace(task, frames=start).key, sorted(map(str, read.values()))
        self._key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]
        self._seen = set(owner.fingerprints)

    def take_over(self, frame: int) -> Report | None:
        """Return the report of a frame whose files are still those that this task would write."""
        entry = self._entries.get(str(frame), {})
        if entry.get("key") != self._key:
            return None
        if any(fingerprint(self._folder / name) != known for name, known in entry["files"].items()):
            return None
        if entry["report"].keys() != {each.name for each in fields(Report)}:
            return None
        self._owner.fingerprints |= {name: [known] for name, known in entry["files"].items()}
        self._seen |= entry["files"].keys()
        report = Report(**entry["report"])
        return replace(report, repairs=Repairs(**entry["report"]["repairs"]), warnings=tuple(report.warnings))

    def note(self, frame: int, report: Report) -> None:
        """Record a frame whose files have just been put in place."""
        files = {name: known[-1] for name, known in self._owner.fingerprints.items() if name not in self._seen}
        self._seen |= files.keys()
        if files:
            entry = {"key": self._key, "files": files, "report": asdict(replace(report, seconds=0, stages={}))}
            row = failure(self._task, UNFINISHED) | {"fingerprints": {}, FINISHED: {str(frame): entry}}
            add_to_journal(self._folder, row)
