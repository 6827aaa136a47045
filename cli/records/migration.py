"""Bring the rows of earlier releases' reports up to date."""

from pathlib import Path

from ...backend.io.atomic import fingerprint
from ...backend.io.formats import material_library, texture_folder
from ...backend.io.truncation import require_written
from .ownership import UNFINISHED
from .tasks import Row, Task

_CLOCK_STEP = 2  # Seconds, on the coarsest file systems.


def with_fingerprints(row: Row, report: Path) -> Row:
    """Rows once held only the names and sizes of results. One that has its size and is no newer than its row is ours.

    Others get an empty list: they count as done while their size is right, and are never replaced.
    """
    folder = report.parent
    results = Task("", row["output"], {}, frames=row.get("frames")).files
    sizes = dict(zip(results, row.get("sizes", ()), strict=False))
    files = [folder / name for name in row.get("written", ())]
    files += [material_library(each) for each in files if each.suffix == ".obj"]
    files += texture_folder(Path(row["output"])).glob("*") if files else ()
    saved = report.stat().st_mtime + _CLOCK_STEP

    def is_as_written(path: Path) -> bool:
        if row.get("reason") == UNFINISHED:
            return True
        found = path.stat()
        # A row that failed has no size, and listed whatever lay under its result's name.
        return (path not in results or sizes.get(path) == found.st_size) and found.st_mtime <= saved

    known = {each: [fingerprint(each)] if is_as_written(each) else [] for each in files if each.is_file()}
    try:
        for each in filter(known.get, sizes):
            require_written(each)
    except OSError:  # A full disk once went unnoticed.
        row = row | {"status": "failed", "reason": "Its result was cut short"}
    return row | {"fingerprints": {path.relative_to(folder).as_posix(): each for path, each in known.items()}}
