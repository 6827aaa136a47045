"""Gather from Blender all that a recipe needs: its sources, and whatever it names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np

from ...backend.errors import VoxelsmithError, blaming, unknown
from ...backend.geometry.geometry import Geometry
from ...backend.io.formats import VOLUME_SUFFIXES, Convention
from ...backend.jobs.job import Job
from ...backend.recipe.operands import Masks, Named, Solids
from ...backend.recipe.recipe import Recipe
from ...backend.recipe.steps import Offset, Union
from ..data.sources import place, read_objects, read_sets
from ..data.visibility import revealed
from ..data.volume_files import begin_reading
from ..files.importing import IMPORTERS, read_with_unit
from ..stack.motion import may_move
from ..stack.stack import find, members_of
from . import kept
from .velocity import with_velocities


def without_named(chosen: Sequence[bpy.types.Object], recipe: Recipe) -> list[bpy.types.Object]:
    """Leave out the objects to which the recipe gives a role. The first stays unless it is named itself."""
    names = [name.name for _, _, name in recipe.names()]
    named = {member for name in names for member in members_of(name)}
    return [each for each in chosen if each not in named or (each == chosen[0] and each.name not in names)]


def make_job(
    sources: Sequence[bpy.types.Object],
    recipe: Recipe,
    frame: np.ndarray,
    result: bpy.types.Object | None = None,
    *,
    convention: Convention | None = None,
    may_be_empty: bool = False,
    with_velocity: bool = False,
    carrier: bpy.types.Object | None = None,
) -> Job:
    """Read visible `sources`, and all else, into the coordinates of `frame`.

    A collection never brings in the sources or the `result`. With a `convention`, the frame holds a file's own
    coordinates, and the recipe's numbers and other files are taken to be in those and not in the scene's.
    Velocity leaves out the motion of a `carrier`, the result's parent, by which a render blurs it anyway.
    """
    begin_reading()
    files: dict[Named, Geometry] = {}
    sets = _by_surfaces(sources, result)
    if with_velocity:
        sets = _with_moving_apart(sets)
    readings = list(sets)
    groups = {}
    own = {*sources, result}
    outer = np.eye(4) if convention else frame
    metres = convention.metres if convention else bpy.context.scene.unit_settings.scale_length
    for where, listing, name in recipe.names():
        with blaming(where):
            if isinstance(listing, Masks) and (group := _read_group(sources, name.name, frame)):
                groups[name] = group
            elif not (found := find(name.name, result)):
                files[name] = files.get(name) or _read_path(name, outer, metres, sources)
            elif found in own:
                raise VoxelsmithError(f"{name.name!r} cannot be used on itself")
            else:
                sets[name] = [each for each in members_of(name.name, result) if each not in own]
    with_attributes = getattr(recipe.output, "attributes", False)
    options = with_attributes, recipe.takes_points, may_be_empty, recipe.keeps_source, recipe.asks_for_balls
    with revealed(list({each for name, objects in sets.items() if name.name for each in objects})):
        settings = frame.tobytes(), options
        named = kept.read_changed(sets, lambda some: read_sets(some, frame, *options), settings) | files
        timed = (name for name in sets if len(named[name].vertices) or named[name].clouds) if with_velocity else ()
        if moving := {name: sets[name] for name in timed if may_move(sets[name])}:
            start = _matrix_of(carrier)

            def bare() -> dict[Named, Geometry]:
                now = _matrix_of(carrier)
                is_flat = not (np.linalg.det(now) and np.linalg.det(start))
                return read_sets(moving, frame if is_flat else now @ np.linalg.solve(start, frame), False, *options[1:])

            named |= with_velocities({name: named[name] for name in moving}, bare)
    source = _united({name: named.pop(name) for name in readings})
    if sources and source.is_empty and not (recipe.sources.items or may_be_empty):
        names = ", ".join(repr(each.name) for each in sources[:3])
        rest = " and the rest" if len(sources) > 3 else ""
        hint = "" if recipe.takes_points else ". Points need a point_radius"
        hint = " in this frame" if may_move(sources) and not source.unused_points else hint
        hint = " at a scale of zero" if source.has_vanished else hint
        hint = ", and no living particles" if any(each.particle_systems for each in sources) else hint
        raise VoxelsmithError(f"There are no faces in {names}{rest}{hint}")
    if source.is_empty and may_be_empty:
        recipe = _from_first_solid(recipe, named)
    scale = bpy.context.scene.unit_settings.scale_length
    return Job(source, recipe, named, groups, outer, -frame[2, :3] / np.linalg.norm(frame[2, :3]), scale)


def _matrix_of(carrier: bpy.types.Object | None) -> np.ndarray:
    return np.array(carrier.evaluated_get(bpy.context.evaluated_depsgraph_get()).matrix_world) if carrier else np.eye(4)


def _from_first_solid(recipe: Recipe, named: dict[Named, Geometry]) -> Recipe:
    """Where a frame has no sources, start from the first union that adds something."""

    def is_solid(solids: Solids) -> bool:
        return any(item not in named or not named[item].is_empty for item in solids.items)

    for index, step in enumerate(() if is_solid(recipe.sources) else recipe.steps):
        if isinstance(step, Union) and not step.mute and is_solid(step.operand):
            skipped = (replace(each, mute=True) for each in recipe.steps[:index])  # Errors name steps by number.
            growth = Offset(distance=step.clearance, mute=not step.clearance.value)
            return replace(recipe, sources=step.operand, steps=(*skipped, growth, *recipe.steps[index + 1 :]))
    return recipe


def _by_surfaces(
    sources: Sequence[bpy.types.Object], result: bpy.types.Object | None
) -> dict[Named, Sequence[bpy.types.Object]]:
    """Sort the sources by the `surfaces` that a result's stack gives each."""
    chosen = {each.object: each.surfaces for each in result.voxelsmith.sources} if result else {}
    # An empty counts as a shape or not by what stands beside it, so it stays with a real surface.
    first = next((each for each in sources if each.type != "EMPTY" or each.is_instancer), None)
    choices = [chosen.get(each if each.type != "EMPTY" or each.is_instancer else first, "recipe") for each in sources]
    return {
        Named(surfaces=choice): [each for each, own in zip(sources, choices, strict=True) if own == choice]
        for choice in dict.fromkeys(choices or ["recipe"])
    }


def _with_moving_apart(sets: dict[Named, Sequence[bpy.types.Object]]) -> dict[Named, Sequence[bpy.types.Object]]:
    """Give each moving source a set of its own, so that one whose faces change costs no other its velocity."""
    found: dict[Named, Sequence[bpy.types.Object]] = {}
    for name, objects in sets.items():
        solid = [each for each in objects if each.type != "EMPTY"]
        apart = {each: replace(name, name=each.name_full) for each in solid[1:] if may_move([each])}
        found[name] = [each for each in objects if each not in apart]
        found |= {own: [each] for each, own in apart.items()}
    return found


def _united(parts: dict[Named, Geometry]) -> Geometry:
    found = [geometry.read_as(name.surfaces) for name, geometry in parts.items()]
    first, *rest = found
    if not rest:
        return first
    # The same parts give the same object, which is then neither hashed nor sent again.
    others, whole = first.findings.get("united", ((), first))
    if list(map(id, others)) != list(map(id, rest)):
        first.findings["united"] = rest, (whole := Geometry.of(found))
    return whole


def _read_group(sources: Sequence[bpy.types.Object], name: str, frame: np.ndarray) -> Geometry | None:
    """Return the sources' surfaces with their weights in a group, or None if none of them has that group."""
    if not any(name in source.vertex_groups for source in sources):
        return None
    found = read_objects(sources, frame, with_attributes=True)
    attribute = found.attributes.by_name.get(name)
    if not attribute or attribute.domain != "POINT":
        return None
    return Geometry(found.vertices, found.faces, weights=attribute.dense(len(found.vertices)).values[:, 0])


def _read_path(name: Named, frame: np.ndarray, metres: float | None, sources: Sequence[bpy.types.Object]) -> Geometry:
    """Read a file at its true size, in units of so many `metres`. If either unit is unknown, they count as the same."""
    path = Path(bpy.path.abspath(name.name)).expanduser()
    if path.suffix.lower() in (*IMPORTERS, *VOLUME_SUFFIXES) or len(path.parts) > 1:
        geometry, own = read_with_unit(path)
        scale = own / metres if own and metres else 1
        return place(geometry, (np.linalg.inv(frame) @ np.diag([scale, scale, scale, 1]))[None], name)
    known = [*bpy.data.objects, *bpy.data.collections, *(group for each in sources for group in each.vertex_groups)]
    raise unknown("object, collection or file", name.name, {each.name for each in known})
