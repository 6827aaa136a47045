"""`voxelsmith run`."""

import json
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from pathlib import Path

from ..backend.errors import UsageError
from ..backend.runtime.report import count_of
from ..kernels import CORES
from .console import draw_bar, say, say_failure, say_warning
from .recipes import recipe_of
from .records.ledger import Ledger
from .records.tasks import FINISHED, Row, Task, find_inputs, identity, name_outputs, output_of
from .runners.farm import run_on_cluster
from .runners.helpers import run_here

_MOST_JOBS = 4
_FILES_PER_JOB = 4  # Fewer would not pay for starting another process.


def command(options: Namespace) -> int:
    recipe = recipe_of(options).renamed(_absolute_if_file)
    output, suffix, is_folder = output_of(options, recipe)
    settings = {key: getattr(options, key) for key in ("unit", "objects", "frames", "update_stacks")}
    model = Task("", str(output), recipe.to_json(), **settings)
    ledger = Ledger(output) if is_folder else None
    results = set(map(identity, ledger.written())) if ledger else set()
    inputs = find_inputs(options.inputs, output, results)
    operands = {name.name: name.name for _, _, name in recipe.names() if Path(name.name).is_absolute()}
    if ledger:
        names = name_outputs(inputs, output, suffix, ledger.names(suffix) | operands, options.frames)
        ours = ledger.ours()
        tasks = [
            replace(model, input=str(path), output=str(name), folder=str(output), ours=ours[str(path)])
            for path, name in names.items()
        ]
        tasks = [replace(task, finished=ledger.row_of(task).get(FINISHED, {})) for task in tasks]
    elif len(inputs) > 1:
        raise UsageError(f"There are {len(inputs)} inputs, so the output must be a folder; end its name with /")
    else:
        tasks = [replace(model, input=str(next(iter(inputs))))]
        if {identity(each) for each in tasks[0].files} & set(map(identity, [tasks[0].input, *operands])):
            raise UsageError(f"The output {options.output} would overwrite the input")
    return _run(tasks, ledger, options)


def _absolute_if_file(name: str) -> str:
    path = Path(name)
    return str(path.absolute()) if path.suffix and path.is_file() else name


def _run(tasks: list[Task], ledger: Ledger | None, options: Namespace) -> int:
    is_done = [bool(ledger and ledger.is_done(task)) for task in tasks]
    waiting = [task for task, is_skipped in zip(tasks, is_done, strict=True) if not is_skipped]
    failed = 0
    if ledger:
        skipped = list(compress(tasks, is_done))
        for task in skipped if options.json else ():
            _show(ledger.row_of(task), as_json=True)
        ledger.start(waiting, skipped)
    tell = cache(partial(say, is_error=True))
    jobs = options.jobs or max(min(CORES, _MOST_JOBS, len(waiting) // _FILES_PER_JOB), 1)
    if options.scheduler:
        rows = run_on_cluster(waiting, options.scheduler, options.device, tell)
    else:
        rows = run_here(waiting, jobs, options.device, tell)
    try:
        with closing(rows):
            draw_bar(0, len(waiting))
            for done, row in enumerate(rows if waiting else (), 1):
                if row.pop("is_bad_usage", False):
                    if ledger:
                        ledger.take_back()
                    raise UsageError(row["reason"])
                failed += row["status"] != "ok"
                _show(row, options.json)
                draw_bar(done, len(waiting))
                if ledger:
                    ledger.record(row)
    finally:
        draw_bar(0, 0)
        if ledger:
            ledger.save()
    if ledger and not options.json:
        counts = f"{len(waiting) - failed} done, {len(tasks) - len(waiting)} up to date, {failed} failed"
        say(f"{count_of(len(tasks), 'input', 'inputs')}: {counts}. See {ledger.path}")
    return int(failed > 0)


def _show(row: Row, as_json: bool) -> None:
    if as_json:
        say(json.dumps(row))
    elif row["status"] == "ok":
        frames = " for each frame" if row.get("frames") else ""
        say("\n  ".join([f"Wrote {row['output']}{frames}", *row["lines"]]))
    for warning in row.get("warnings", ()):
        say_warning(row["input"], warning)
    if row["status"] != "ok":
        say_failure(row["input"], row["reason"])
