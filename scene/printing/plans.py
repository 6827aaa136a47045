"""Check objects, or export them for a slicer. Either is a chain of jobs: one for each result, and then the check."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...backend.errors import VoxelsmithError
from ...backend.geometry.geometry import Geometry
from ...backend.geometry.meshes import OutputMesh
from ...backend.jobs.job import Checking, Job, Reduction
from ...backend.recipe.lengths import Length, Scale
from ...backend.recipe.operands import Named
from ...backend.recipe.outputs import BlocksOutput, MeshOutput, PointsOutput
from ...backend.recipe.recipe import Recipe
from ...backend.runtime.report import Report
from ..data.sculpting import strokes_stored
from ..data.sources import place, read_objects
from ..jobs.plans import Plan, finish_previews, plan_update
from ..stack import results, stack
from ..stack.fields import as_typed
from . import latest
from .size import box_of, mm_per_unit

_TOLERANCE = Length(0.1, "vx")
_FAR = 4  # In longest sides. A print that lies farther out is moved to the origin, or 32 bits would round its detail.


def plan_check(chosen: Sequence[bpy.types.Object], *, measures_walls: bool = False) -> Plan:
    """Plan a check of what the viewport shows, once any previews are finished."""
    return _plan(chosen, [each for each in chosen if each.type == "VOLUME"], None, measures_walls)


def plan_export(chosen: Sequence[bpy.types.Object], path: Path) -> Plan:
    """Plan an STL in millimeters. Results are made anew from their stacks, with fewer faces."""
    if path.suffix.lower() != ".stl":
        raise VoxelsmithError(f"Cannot write {path}: a print is saved as .stl")
    return _plan(chosen, chosen, path, False)


def _plan(
    chosen: Sequence[bpy.types.Object], wanted_anew: Sequence[bpy.types.Object], path: Path | None, measures_walls: bool
) -> Plan:
    scene = bpy.context.scene
    anew = list(filter(_follows_stack, wanted_anew))
    finish_previews(as_shown := [each for each in chosen if each not in anew])
    low, high = map(np.array, box_of(chosen))
    origin = (low + high) / 2 if abs(low + high).max() / 2 > _FAR * (high - low).max() else np.zeros(3)
    scale, frame = mm_per_unit(scene), np.eye(4)
    frame[:3] = np.column_stack([np.eye(3) / scale, origin])
    with strokes_stored():
        shown = read_objects(as_shown, frame)
    if shown.volumes:
        raise VoxelsmithError("A volume has no faces to print. Remesh it first")
    title = chosen[0].name + " and more" * (len(chosen) > 1)
    objects = frozenset(each.session_uid for each in chosen)

    def finish(found: Any, report: Report) -> Report:
        bpy.context.evaluated_depsgraph_get()  # Changes that the check has seen must not outdate it later.
        latest.put(latest.Latest(found.check, found.walls, origin, scale, title, objects))
        return report

    def check(parts: list[Geometry], reductions: list[Reduction]) -> Plan:
        if not parts:
            raise VoxelsmithError(f"There are no faces in {title!r}")
        whole = Geometry.of(parts)
        checking = Checking(as_typed(scene.voxelsmith_print.min_thickness), measures_walls, path, tuple(reductions))
        # Rounded as in the file, so that the check is of that.
        source = Geometry(whole.vertices.astype(np.float32), whole.faces)
        return Plan(Job(source, Recipe(), metres_per_unit=0.001, checking=checking), finish)

    return _with_results(anew, frame, [shown] if len(shown.faces) else [], [], check)


def _follows_stack(candidate: bpy.types.Object) -> bool:
    """Tell whether an object is a result that its stack can make again."""
    if not stack.is_editable(candidate) or candidate.mode != "OBJECT" or candidate.modifiers:
        return False
    own = candidate.voxelsmith
    has_inputs = all(
        map(stack.exists, [*(each.object for each in own.sources), *(each.target for each in own.references)])
    )
    return has_inputs and not (
        results.is_edited(candidate) or isinstance(stack.recipe_of(candidate).output, PointsOutput)
    )


def _with_results(
    waiting: Sequence[bpy.types.Object],
    frame: np.ndarray,
    parts: list[Geometry],
    reductions: list[Reduction],
    then: Callable[[list[Geometry], list[Reduction]], Plan],
) -> Plan:
    """Plan to add the mesh of each `waiting` result to the `parts`, in the coordinates of `frame`."""
    if not waiting:
        return then(parts, reductions)
    job = plan_update(waiting[0]).job
    matrix = np.linalg.inv(frame) @ results.displacement(waiting[0]) @ job.frame
    recipe, later = _for_printing(job.recipe)

    def finish(output: Any, report: Report) -> Plan:
        mesh: OutputMesh = output
        made = place(Geometry(mesh.positions + mesh.origin, mesh.faces), matrix[None], Named())
        if not len(made.faces):
            return _with_results(waiting[1:], frame, parts, reductions, then)
        more = []
        if later:
            start, stretch = sum(len(each.vertices) for each in parts), np.linalg.norm(matrix[:3, :3], -2)
            scale = Scale(job.metres_per_unit, report.longest_side, report.voxel_size)
            tolerance = min(later.resolve(scale), _TOLERANCE.resolve(scale))  # A wider one was meant for new faces.
            more = [
                Reduction(range(start, start + len(made.vertices)), report.voxel_size * stretch, tolerance * stretch)
            ]
        return _with_results(waiting[1:], frame, [*parts, made], reductions + more, then)

    return Plan(replace(job, recipe=recipe, volume_path=None), finish, waiting[0].name)


def _for_printing(recipe: Recipe) -> tuple[Recipe, Length | None]:
    """Return the recipe without attributes, and any tolerance within which its result has still to be reduced."""
    if isinstance(recipe.output, BlocksOutput):
        return replace(recipe, output=BlocksOutput(attributes=False)), None
    output = recipe.output if isinstance(recipe.output, MeshOutput) else MeshOutput()
    tolerance = output.tolerance if output.tolerance.value else _TOLERANCE
    plain = replace(output, tolerance=tolerance, attributes=False, part_face_sets=False, thickness=False)
    if output.keep_source:  # The output would reduce only the new faces, and two reductions would add their errors.
        return replace(recipe, output=replace(plain, tolerance=MeshOutput.tolerance)), tolerance
    return replace(recipe, output=plain), None
