"""Gather from Blender all that a recipe needs: its sources, and whatever it names."""

from collections.abc import Sequence
from pathlib import Path

import bpy
import numpy as np

from ..backend.errors import VoxelsmithError, unknown
from ..backend.inputs import Geometry, Job
from ..backend.recipe import Recipe
from ..backend.references import Named, Region
from ..backend.settings import blaming
from ..backend.volumes import VOLUME_SUFFIXES
from .files import IMPORTERS, read_file
from .sources import read_sets
from .visibility import revealed
from .weights import read_group


def find(name: str) -> bpy.types.Object | bpy.types.Collection | None:
    """Look up an object, or else a collection. An object that is in no collection has been deleted."""
    found = bpy.data.objects.get(name)
    return found if found and found.users_collection else bpy.data.collections.get(name)


def members_of(name: str) -> list[bpy.types.Object]:
    found = find(name)
    return list(found.all_objects) if isinstance(found, bpy.types.Collection) else [found] if found else []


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
    is_file: bool = False,
) -> Job:
    """Read visible `sources`, and all else, into the coordinates of `frame`.

    A collection never brings in the sources or the `result`. With `is_file`, the frame holds a file's own
    coordinates, and the recipe's numbers and other files are taken to be in those and not in the scene's.
    """
    files: dict[Named, Geometry] = {}
    sets, groups, own, outer = {Named(): sources}, {}, {*sources, result}, np.eye(4) if is_file else frame
    for where, listing, name in recipe.names():
        with blaming(where):
            if isinstance(listing, Region) and (group := read_group(sources, name.name, frame)):
                groups[name] = group
            elif not (found := find(name.name)):
                files[name] = files.get(name) or _read_path(name, outer, sources)
            elif found in own:
                raise VoxelsmithError(f"{name.name!r} cannot be used on itself")
            else:
                sets[name] = [each for each in members_of(name.name) if each not in own]
    with revealed(list({each for objects in sets.values() for each in objects})):
        named = read_sets(sets, frame) | files
    source = named.pop(Named())
    if sources and len(source.faces) == 0 and not source.primitives and not recipe.sources.items:
        names = ", ".join(repr(each.name) for each in sources[:3]) + " and the rest" * (len(sources) > 3)
        raise VoxelsmithError(f"There are no faces in {names}")
    scale = bpy.context.scene.unit_settings.scale_length
    return Job(source, recipe, named, groups, outer, -frame[2, :3] / np.linalg.norm(frame[2, :3]), scale)


def _read_path(name: Named, frame: np.ndarray, sources: Sequence[bpy.types.Object]) -> Geometry:
    path = Path(bpy.path.abspath(name.name)).expanduser()
    if path.suffix.lower() in (*IMPORTERS, *VOLUME_SUFFIXES) or len(path.parts) > 1:
        vertices, faces = read_file(path, name)
        inverse = np.linalg.inv(frame)
        return Geometry(vertices @ inverse[:3, :3].T + inverse[:3, 3], faces)
    known = [*bpy.data.objects, *bpy.data.collections, *(group for each in sources for group in each.vertex_groups)]
    raise unknown("object, collection or file", name.name, {each.name for each in known})
