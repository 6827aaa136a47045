"""The stack that a result keeps: its sources, its recipe, and what the recipe's names stand for.

The recipe is stored as the same JSON that presets use, and the panel's fields read and write that.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from graphlib import TopologicalSorter

import bpy

from ...backend.errors import VoxelsmithError
from ...backend.recipe.lengths import Scale
from ...backend.recipe.recipe import Recipe
from ...backend.runtime.report import REPAIRS
from . import keys

FORMAT = 1
STATE = "voxelsmith"  # Kept on the data and not on the object, since undo may restore either without the other.
BAKE = "voxelsmith_bake"  # On the mesh that plays a bake.
_GONE = " (deleted)"
_FEW_SOURCES = 16  # Looking each up by name is quicker than listing the scene.
# What a step's row keeps beside the recipe, and so outside any job's key, with the values of a new row.
_NEW_ROW = {"type": "", "label": "", "is_expanded": True, "lists_all": False, "wall": 0.0, "wall_setting": ""}
_parse = lru_cache(64)(Recipe.load)


def has_stack(candidate: bpy.types.Object | None) -> bool:
    # The command does not register the property, and merely reading it would add it to every object in the file.
    is_set = candidate and hasattr(bpy.types.Object, "voxelsmith") and candidate.is_property_set("voxelsmith")
    return bool(candidate and is_set and candidate.voxelsmith.recipe)


def is_editable(candidate: bpy.types.Object | None) -> bool:
    return has_stack(candidate) and is_local(candidate)


def is_current(candidate: bpy.types.Object) -> bool:
    """Tell whether an object has a stack that this version can read."""
    return has_stack(candidate) and candidate.voxelsmith.format <= FORMAT


def is_local(candidate: bpy.types.Object) -> bool:
    """Tell whether new data for an object would be saved. That of a library or of an override is not."""
    return not any(each.library or each.override_library for each in (candidate, candidate.data))


def shows_preview(result: bpy.types.Object) -> bool:
    return result.data.get(STATE, {}).get("inputs") == ""


def shows_repairs(result: bpy.types.Object) -> bool:
    return result.type == "MESH" and REPAIRS in result.data.color_attributes


def exists(target: bpy.types.ID | None) -> bool:
    """Tell whether data is still there. A deleted object lives on, in no collection, while a stack points to it."""
    if isinstance(target, bpy.types.Object):
        return target.name in bpy.context.scene.objects or bool(target.users_collection)
    return target is not None


def find(name: str, result: bpy.types.Object | None = None) -> bpy.types.Object | bpy.types.Collection | None:
    """Look up what a `result` already knows by that name, or else an object, or else a collection."""
    for reference in result.voxelsmith.references if result else ():
        if reference.target and reference.target.name == name and exists(reference.target):
            return reference.target
    found = bpy.data.objects.get(name)
    return found if exists(found) else bpy.data.collections.get(name)


def members_of(name: str, result: bpy.types.Object | None = None) -> list[bpy.types.Object]:
    found = find(name, result)
    if isinstance(found, bpy.types.Collection):
        return list(found.all_objects)
    return [found] if found else []


def stored_recipe(result: bpy.types.Object) -> Recipe:
    """Return a result's recipe with the names that it was stored with. Any thread may call this."""
    if result.voxelsmith.format > FORMAT:
        raise VoxelsmithError("This stack was saved by a later version of Voxelsmith")
    return _parse(result.voxelsmith.recipe)


def recipe_of(result: bpy.types.Object) -> Recipe:
    """Return a result's recipe, with the names that its objects and collections have now."""
    stack, recipe = result.voxelsmith, stored_recipe(result)
    # A name whose object has gone must not fall to another object that takes it.
    current = {
        each.name: each.target.name if exists(each.target) else each.name.removesuffix(_GONE) + _GONE
        for each in stack.references
    }
    return (
        recipe
        if all(old == new for old, new in current.items())
        else recipe.renamed(lambda name: current.get(name, name))
    )


def store(result: bpy.types.Object, recipe: Recipe) -> None:
    """Replace a result's recipe."""
    stack = result.voxelsmith
    stack.format = FORMAT
    stack.recipe = json.dumps(recipe.to_json())
    known = {each.target.name: each.target for each in stack.references if exists(each.target)}
    if result.data.users - result.data.use_fake_user > 1:  # A linked duplicate now goes its own way.
        result.data = result.data.copy()
    names = dict.fromkeys(named.name for _, _, named in recipe.names(with_muted=True))
    targets = [(name, target) for name in names if (target := known.get(name) or find(name))]
    if targets != [(each.name, each.target) for each in stack.references]:  # A new pointer rebuilds the depsgraph.
        stack.references.clear()
        for name, target in targets:
            reference = stack.references.add()
            reference.name, reference.target = name, target
    keys.keep_matching(result, [step.name for step in recipe.steps])
    while len(stack.steps) > len(recipe.steps):
        stack.steps.remove(len(stack.steps) - 1)
    while len(stack.steps) < len(recipe.steps):
        stack.steps.add()
    for row, step in zip(stack.steps, recipe.steps, strict=True):
        if row.type != step.name:
            _fill_row(row, (_NEW_ROW if row.type else {}) | {"type": step.name})
    result.update_tag(refresh={"OBJECT"})


def copy_rows(source: bpy.types.Object, target: bpy.types.Object, order: Sequence[int] | None = None) -> None:
    """Give the steps of `target` the labels and the like of those of `source`, given the index there of each."""
    kept = [{name: getattr(row, name) for name in _NEW_ROW} for row in source.voxelsmith.steps]
    rows = target.voxelsmith.steps
    for place, index in enumerate(range(len(kept)) if order is None else order):
        _fill_row(rows[place] if place < len(rows) else rows.add(), kept[index] if index < len(kept) else _NEW_ROW)


def _fill_row(row: bpy.types.PropertyGroup, values: dict[str, object]) -> None:
    for name, value in values.items():
        setattr(row, name, value)


def scale_of(result: bpy.types.Object) -> Scale:
    """Return what the units of a result's lengths are worth."""
    scale = Scale(bpy.context.scene.unit_settings.scale_length, result.voxelsmith.report.get("longest_side") or 1)
    return replace(scale, voxel_size=stored_recipe(result).voxel_size.resolve(scale) or 1)


def add_sources(
    result: bpy.types.Object, sources: Iterable[bpy.types.Object], sculpts: Iterable[bpy.types.Object] = ()
) -> None:
    for source in sources:
        stored = result.voxelsmith.sources.add()
        stored.object = source
        stored.is_sculpt = source in sculpts


def sources_of(result: bpy.types.Object) -> list[bpy.types.Object]:
    sources = [each.object for each in result.voxelsmith.sources]
    if not all(map(exists, set(sources) - set(bpy.context.scene.objects))):
        raise VoxelsmithError("A source has been deleted. Undo that, or remove it from the list")
    return sources


def inputs_of(
    result: bpy.types.Object, recipe: Recipe | None = None, *, with_muted: bool = False
) -> set[bpy.types.Object]:
    """Return the objects that a stack reads: its sources, and all that its recipe names."""
    names = {named.name for _, _, named in (recipe or recipe_of(result)).names(with_muted=with_muted)}
    named = {member for name in names for member in members_of(name, result)} - {result}
    sources = [each.object for each in result.voxelsmith.sources]
    present = set(bpy.context.scene.objects) if len(sources) > _FEW_SOURCES else set()
    return named | {each for each in sources if each in present or exists(each)}


def with_instanced(objects: Iterable[bpy.types.Object]) -> set[bpy.types.Object]:
    """Return `objects`, and all that they instance."""
    found = set()
    waiting = set(objects)
    while waiting:
        found.add(each := waiting.pop())
        waiting |= set(each.instance_collection.all_objects if each.instance_collection else ()) - found
    return found


def upstream_of(result: bpy.types.Object) -> set[bpy.types.Object]:
    """Return all that a result is made from, also through other results and instances."""
    found: set[bpy.types.Object] = set()
    waiting = [result]
    while waiting:
        further = with_instanced(inputs_of(waiting.pop())) - found
        found |= further
        waiting += filter(is_current, further)
    return found - {result}


def in_order(results: Iterable[bpy.types.Object]) -> list[bpy.types.Object]:
    """Return `results` and all that they are made from, each after its inputs."""
    inputs = {}
    waiting = list(results)
    while waiting:
        if (result := waiting.pop()) not in inputs:
            require_no_cycle(result, recipe_of(result))
            inputs[result] = sorted(filter(is_editable, inputs_of(result)), key=lambda each: each.name)
            waiting += inputs[result]
    return list(TopologicalSorter(inputs).static_order())


def require_no_cycle(result: bpy.types.Object, recipe: Recipe) -> None:
    if result.voxelsmith.sources and result.voxelsmith.sources[0].object in result.children_recursive:
        raise VoxelsmithError("A result follows its first source, so it cannot also be its parent")
    seen = set()
    waiting = inputs_of(result, recipe)
    while waiting:
        seen.add(each := waiting.pop())
        further = inputs_of(each) if has_stack(each) else set()
        if each == result or result in further:
            raise VoxelsmithError(f"A stack cannot depend on itself, as this one would through {each.name!r}")
        waiting |= further - seen


def set_error(result: bpy.types.Object, error: VoxelsmithError | None) -> None:
    """Keep a refusal on the stack, at the step where it arose."""
    step = error.place.step if error and error.place else 0
    result.voxelsmith.error_step, result.voxelsmith.error = step, error.reason if step else str(error or "")
