"""Do one task in this process."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy

from ...backend import cache
from ...backend.errors import TooLargeError, VoxelsmithError, blaming
from ...backend.geometry.meshes import Output
from ...backend.io.atomic import fingerprint, guarded
from ...backend.io.formats import USD_SUFFIXES, VOLUME_SUFFIXES, texture_folder
from ...backend.jobs.job import Job, Resources
from ...backend.recipe.outputs import VolumeOutput
from ...backend.recipe.recipe import Recipe
from ...backend.runtime.report import Report
from ...scene.files.exporting import EXPORT_BYTES, keeps_attributes, write_file
from ...scene.files.sequences import Sequence
from ...scene.jobs import plans
from ...scene.jobs.documents import Opened, save_as, unpack_images
from ...scene.stack import stack
from ...scene.stack.results import is_edited
from ..inputs import open_input, unit_warnings
from ..records.frames import FinishedFrames
from ..records.ownership import Owner
from ..records.tasks import Row, Task, failure, identity

Outcome = tuple[Output, Report]
_Runner = Callable[[Job], Outcome]
_OTHER_EXPORT_BYTES = 300  # For each face, in a format that `EXPORT_BYTES` does not list.


def run_here(job: Job) -> Outcome:
    from ...backend.jobs.run import run_job  # Late, since another process may run the job.

    return run_job(job)


def _checked_device(name: str | None, slot: int) -> str | None:
    if name in (None, "auto", "cpu") and not slot:  # Nothing to check or to hand out, so Warp is not needed.
        return name
    from ...backend.runtime.devices import nth_device

    return nth_device(name, slot)


def attempt(task: Task, device: str | None = None, threads: int = 0, slot: int = 0, runner: _Runner = run_here) -> Row:
    """Return the task's row, whatever goes wrong."""
    start = time.perf_counter()
    try:
        resources = Resources(_checked_device(device, slot), threads)
    except VoxelsmithError as error:
        return failure(task, str(error)) | {"is_bad_usage": True}
    owner = Owner(task)
    try:
        owner.require_ours(task.files)
        with guarded(owner.admit):
            row = _convert(task, owner, resources, runner)
        row["side_files"] = sorted({*owner.fingerprints} - {*map(owner.name_of, task.files)})
    except (VoxelsmithError, OSError) as error:
        row = failure(task, str(error)) | {"may_fit_alone": isinstance(error, TooLargeError)}
    except MemoryError:
        row = failure(task, "It ran out of memory; use a larger voxel size") | {"may_fit_alone": True}
    except Exception as error:
        row = failure(task, f"It failed unexpectedly: {error!r}")
    finally:
        cache.clear()
    return row | {"fingerprints": owner.fingerprints, "seconds": time.perf_counter() - start}


def _convert(task: Task, owner: Owner, resources: Resources, runner: _Runner) -> Row:
    recipe = Recipe.from_json(task.recipe)
    output = Path(task.output)
    operands = [Path(name.name) for _, _, name in recipe.names() if Path(name.name).is_absolute()]
    read = {str(path): fingerprint(path) for path in (Path(task.input), *operands)}  # First, in case they change.
    opened = open_input(Path(task.input), task.objects, task.unit, task.update_stacks)
    read = {str(path): fingerprint(path) for path in opened.companions if str(path) not in read} | read
    if not set(map(identity, task.files)).isdisjoint(map(identity, read)):
        raise VoxelsmithError(f"The output {output} would overwrite a file that the input uses")
    if not isinstance(recipe.output, VolumeOutput) and not keeps_attributes(output, opened.objects):
        recipe = replace(recipe, output=replace(recipe.output, attributes=False))

    def run(job: Job) -> Outcome:
        return runner(
            replace(job, resources=resources, export_bytes=EXPORT_BYTES.get(output.suffix.lower(), _OTHER_EXPORT_BYTES))
        )

    if opened.is_blend and output.suffix.lower() == ".blend" and not task.frames:
        report = _into_same_scene(opened, recipe, task, run)
    else:
        with TemporaryDirectory() as passing:
            if output.suffix.lower() in (".obj", *USD_SUFFIXES) and getattr(recipe.output, "attributes", False):
                unpack_images(Path(passing) if output.suffix.lower() == ".usdz" else texture_folder(output))
            report = _into_files(opened, recipe, task, run, FinishedFrames(task, owner, read))
    report = replace(report, warnings=(*report.warnings, *unit_warnings(opened, task.unit)))
    sizes = [each.stat().st_size for each in task.files]
    row = {"input": task.input, "status": "ok", "reason": None, "output": task.output, **report.as_dict()}
    return row | {"frames": task.frames, "key": task.key, "read": read, "sizes": sizes}


def _into_files(opened: Opened, recipe: Recipe, task: Task, run: _Runner, finished: FinishedFrames) -> Report:
    output = Path(task.output)
    read = partial(opened.job, recipe)
    if task.update_stacks:
        if len(opened.objects) > 1:
            names = ", ".join(repr(each.name) for each in opened.objects)
            raise VoxelsmithError(
                f"It has several stacks, so write a .blend file or choose one with --objects: {names}"
            )
        _update(stack.in_order(opened.objects)[:-1], run)
        read = partial(plans.read_in_world, opened.objects, recipe)
    if output.suffix.lower() == ".blend" and isinstance(recipe.output, VolumeOutput):
        raise VoxelsmithError("A volume goes into a .blend file only from another; write a .vdb file")
    if task.frames:
        sequence = Sequence(
            partial(read, may_be_empty=True), output, range(task.frames[0], task.frames[1] + 1), opened.convention
        )
        while not sequence.is_done:
            if report := finished.take_over(frame := sequence.frame):
                sequence.skip(report)
                continue
            with blaming(f"Frame {frame}"):
                sequence.take(*run(sequence.next_job()))
            finished.note(frame, sequence.reports[-1])
        return sequence.summary()
    if output.suffix.lower() in VOLUME_SUFFIXES:
        return run(replace(read(), volume_path=output))[1]
    mesh, report = run(read())
    return replace(report, faces=write_file(mesh, output, opened.convention, report.voxel_size))


def _into_same_scene(opened: Opened, recipe: Recipe, task: Task, run: _Runner) -> Report:
    """Save the whole scene, with a new result or with its stacks brought up to date."""
    if task.update_stacks:
        report = _update(stack.in_order(opened.objects), run)
    else:
        plan = plans.plan_new(opened.sources(), recipe, keeps_aside=True)
        report = plan.finish(*run(plan.job))
    if report is None:
        raise VoxelsmithError("Its results have been edited by hand, which updating would discard")
    save_as(Path(task.output))
    return report


def _update(results: list[bpy.types.Object], run: _Runner) -> Report | None:
    report = None
    skipped = [each for each in results if is_edited(each)]
    for result in (each for each in results if each not in skipped):
        with blaming(repr(result.name)):
            plan = plans.plan_update(result, is_live=True)  # So that no volume is written beside the input.
            report = plan.finish(*run(plan.job))
    warnings = tuple(f"{each.name!r} has been edited by hand, and is left as it is" for each in skipped)
    return report and replace(report, warnings=report.warnings + warnings)
