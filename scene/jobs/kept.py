"""Keep what was read from objects, so that an update need not read, hash or send an unchanged source again.

A geometry that is read again and found equal is replaced by the kept one, whose key is known and which the worker
holds. A live update does not even read plain meshes for which Blender has reported no change.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import bpy
import numpy as np

from ...backend.geometry.geometry import Geometry
from ...backend.recipe.operands import Named
from ..data.attributes import materials_of
from ..data.sculpting import has_multires
from ..data.selection import chosen_shape, shape_of
from ..data.visibility import is_plain, is_revealed

Sets = Mapping[Named, Sequence[bpy.types.Object]]

_BUDGET_BYTES = 256 << 20  # For those that the latest job did not use.
_MOST_ENTRIES = 32
_SAMPLED_VERTICES = 16


@dataclass
class _Entry:
    geometry: Geometry
    watched: set[int]  # The `session_uid` of its objects and their data.
    signature: object  # None if it must be read to know whether it has changed.


_entries: OrderedDict[Hashable, _Entry] = OrderedDict()
_is_trusted = False


@contextmanager
def trusted() -> Iterator[None]:
    """Rely on Blender's reports of changes for the reading inside."""
    global _is_trusted
    _is_trusted = True
    try:
        yield
    finally:
        _is_trusted = False


def note_updates(depsgraph: bpy.types.Depsgraph) -> None:
    # Any change to the scene lists every object, but only for its shading.
    updates = depsgraph.updates if _entries else ()
    changed = {
        each.id.original.session_uid for each in updates if each.is_updated_geometry or each.is_updated_transform
    }
    for entry in list(_entries.values()):  # A copy, since a render reports from its own thread.
        if not changed.isdisjoint(entry.watched):
            entry.signature = None


def doubt() -> None:
    """Have everything read again, as after undo."""
    for entry in list(_entries.values()):
        entry.signature = None


def forget() -> None:
    _entries.clear()


def _can_watch(candidate: bpy.types.Object) -> bool:
    """Tell whether Blender reports every change to an object: it must be evaluated also between two readings."""
    is_sculpted = has_multires(candidate)  # It is read at another level.
    return is_plain(candidate) and candidate.mode == "OBJECT" and not is_sculpted and not is_revealed(candidate)


def read_changed(
    sets: Sets, read: Callable[[Sets], dict[Named, Geometry]], settings: Hashable
) -> dict[Named, Geometry]:
    """Return what `read` would, which depends on the objects and the `settings`."""
    if bpy.app.background and not (_is_trusted or _entries):  # No update will follow.
        return read(sets)
    depsgraph = bpy.context.evaluated_depsgraph_get()  # This reports any changes that are pending.
    keys = {name: (name, *(each.session_uid for each in objects)) for name, objects in sets.items()}
    signatures = {
        name: (settings, _signature(sets[name], depsgraph)) for name in sets if all(map(_can_watch, sets[name]))
    }
    found = {
        name: entry.geometry
        for name, signature in signatures.items()
        if _is_trusted and (entry := _entries.get(keys[name])) and entry.signature == signature
    }
    found |= read({name: objects for name, objects in sets.items() if name not in found})
    for name, objects in sets.items():
        old = _entries.pop(keys[name], None)
        if found[name].volumes:  # Their files may change.
            continue
        if old and _are_equal(old.geometry, found[name]):
            found[name] = old.geometry
        watched = {each.session_uid for owner in objects for each in (owner, owner.data) if each}
        _entries[keys[name]] = _Entry(found[name], watched, signatures.get(name))
    _trim(set(keys.values()))
    return {name: found[name] for name in sets}


def _signature(objects: Sequence[bpy.types.Object], depsgraph: bpy.types.Depsgraph) -> object:
    """Return what can change without a report: names, and whatever another add-on's handler does during one."""
    found: list[object] = [depsgraph.as_pointer()]
    for each in objects:
        shown = each.evaluated_get(depsgraph)
        found += shown.matrix_world.copy(), each.vertex_groups.keys(), materials_of(shown)
        if each.type == "EMPTY":
            found += each.empty_display_size, shape_of(each), chosen_shape(each)
            continue
        mesh = shown.data
        picked = range(0, len(mesh.vertices), len(mesh.vertices) // _SAMPLED_VERTICES + 1)
        found += len(mesh.loops), mesh.attributes.keys(), [mesh.vertices[vertex].co[:] for vertex in picked]
        found += [tuple(corner) for corner in shown.bound_box]
    return found


def _are_equal(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, np.ndarray):  # By their bits, as a key sees them.
        bits = f"u{a.itemsize}"
        return a.dtype == b.dtype and np.array_equal(a.view(bits), b.view(bits))
    if is_dataclass(a):
        return all(_are_equal(getattr(a, each.name), getattr(b, each.name)) for each in fields(a))
    if isinstance(a, dict):
        return _are_equal(tuple(a.items()), tuple(b.items()))
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_are_equal, a, b))
    return a == b


def _bytes_of(geometry: Geometry) -> int:
    arrays = geometry.vertices, geometry.faces, *(each.values for each in geometry.attributes.by_name.values())
    return sum(each.nbytes for each in arrays) + sum(map(_bytes_of, geometry.clouds))


def _trim(in_use: set[Hashable]) -> None:
    room = _BUDGET_BYTES
    for place, key in enumerate([key for key in reversed(_entries) if key not in in_use]):
        room -= _bytes_of(_entries[key].geometry)
        if room < 0 or place >= _MOST_ENTRIES:
            del _entries[key]
