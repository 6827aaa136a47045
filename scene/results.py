"""Run recipes on objects, and keep the results with what they were made from."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import bpy
import numpy as np
import warp as wp
from mathutils import Matrix

from ..backend.errors import VoxelsmithError
from ..backend.job import run_job
from ..backend.recipe import Recipe, VolumeOutput
from ..backend.report import Report, stage, timed_stages
from .data import IS_EXTENSION, new_mesh, new_volume, new_volume_path, user_folder
from .jobs import find, make_job, without_named
from .sources import frame_of
from .visibility import revealed

if IS_EXTENSION and wp.config.kernel_cache_dir is None:
    wp.config.kernel_cache_dir = str(user_folder("kernels"))


def create_result(context: bpy.types.Context, chosen: Sequence[bpy.types.Object], recipe: Recipe) -> Report:
    """Add the result of `recipe` as the selected, active object, and hide the `chosen` ones.

    Those that the recipe does not name are its sources, and the first source sets the lattice.
    """
    sources = without_named(chosen, recipe)
    if not sources and not recipe.sources.items:
        raise VoxelsmithError(
            "Select at least one object with faces" + " besides those that the recipe names" * bool(chosen)
        )
    stem = sources[0].name if sources else "Solid"
    name = f"{stem} {'Volume' if isinstance(recipe.output, VolumeOutput) else 'Remeshed'}"
    sculpts = [source for source in sources if source.mode == "SCULPT"]
    with _object_mode(context), _at_sculpt_level(sculpts):
        data, matrix, report = _compute(context, sources, recipe, name)
    result = bpy.data.objects.new(name, data)
    result.matrix_world = matrix
    collections = (*(sources[0].users_collection if sources else ()), context.collection)
    editable = (each for each in collections if not (each.library or each.override_library))
    shown = set(context.scene.collection.children_recursive)
    next((each for each in editable if each in shown), context.scene.collection).objects.link(result)
    if not result.visible_get():
        result.users_collection[0].objects.unlink(result)
        context.scene.collection.objects.link(result)

    result.voxelsmith.recipe, result.voxelsmith.report_json = json.dumps(recipe.to_json()), json.dumps(report.as_dict())
    for selected in context.selected_objects:
        selected.select_set(False)
    for source in sources:
        stored = result.voxelsmith.sources.add()
        stored.object, stored.is_sculpt = source, source in sculpts
    for name in {named.name for _, _, named in recipe.names()}:
        if target := find(name):
            reference = result.voxelsmith.references.add()
            reference.name, reference.target = name, target
    for each in chosen:
        each.hide_set(True)
        each.hide_render = True
    result.select_set(True)
    context.view_layer.objects.active = result
    return report


def update_result(context: bpy.types.Context, result: bpy.types.Object) -> Report:
    """Recompute a result from its sources as they are now."""
    sources = [source.object for source in result.voxelsmith.sources]
    if not all(source and source.users_collection for source in sources):
        raise VoxelsmithError(f"A source of {result.name!r} has been deleted")
    current = {each.name: each.target.name for each in result.voxelsmith.references if each.target}
    recipe = Recipe.load(result.voxelsmith.recipe).renamed(lambda name: current.get(name, name))
    if isinstance(recipe.output, VolumeOutput) != (result.type == "VOLUME"):
        raise VoxelsmithError(
            f"The output of {result.name!r} cannot change between mesh and volume; run the recipe anew"
        )
    sculpts = [source.object for source in result.voxelsmith.sources if source.is_sculpt]
    with _object_mode(context), _at_sculpt_level(sculpts):
        data, matrix, report = _compute(context, sources, recipe, result.data.name, result)
    old, result.data = result.data, data
    for material in old.materials:
        data.materials.append(material)
    if old.users == 0:
        name = old.name
        bpy.data.batch_remove([old])
        data.name = name
    result.matrix_world, result.voxelsmith.report_json = matrix, json.dumps(report.as_dict())
    return report


def _compute(
    context: bpy.types.Context,
    sources: Sequence[bpy.types.Object],
    recipe: Recipe,
    name: str,
    result: bpy.types.Object | None = None,
) -> tuple[bpy.types.ID, Matrix, Report]:
    start = time.perf_counter()
    path = new_volume_path(name) if isinstance(recipe.output, VolumeOutput) else None
    with timed_stages():
        with stage("reading the sources"), revealed(sources):
            frame = frame_of(sources[0].evaluated_get(context.evaluated_depsgraph_get())) if sources else np.eye(4)
            job = make_job(sources, recipe, frame, result)
        mesh, report = run_job(replace(job, volume_path=path))
        with stage("writing to Blender"):
            data = new_volume(name, path) if path else new_mesh(name, mesh)
    if not path:
        frame = frame @ np.array(Matrix.Translation(mesh.origin))
    if isinstance(data, bpy.types.Mesh):
        report = replace(report, faces=len(data.polygons))
    return data, Matrix(frame.tolist()), replace(report, seconds=time.perf_counter() - start)


@contextmanager
def _object_mode(context: bpy.types.Context) -> Iterator[None]:
    """Leave edit, sculpt or pose mode, which stores pending edits, and go back to it if the job is refused."""
    mode = context.object.mode if context.object else "OBJECT"
    if mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    try:
        yield
    except VoxelsmithError:
        if mode != "OBJECT":
            bpy.ops.object.mode_set(mode=mode)
        raise


@contextmanager
def _at_sculpt_level(objects: Sequence[bpy.types.Object]) -> Iterator[None]:
    """Give multiresolution meshes, for a moment, the detail that their sculptor saw."""
    levels = [(each, each.levels) for owner in objects for each in owner.modifiers if each.type == "MULTIRES"]
    try:
        for modifier, _ in levels:
            modifier.levels = modifier.sculpt_levels
        yield
    finally:
        for modifier, level in levels:
            modifier.levels = level
