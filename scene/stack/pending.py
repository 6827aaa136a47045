"""Values that were given to a stack's fields, and are not in its recipe yet.

Blender sets a keyed or driven field while it evaluates, on any thread, and then no data may be changed. So a field
only leaves its value here. Its update callback stores it at once, and for animation, which has none, a handler does.
"""

from collections.abc import Callable
from typing import Any

import bpy

Write = Callable[[bpy.types.PropertyGroup, Any], None]
_waiting: dict[int, dict[tuple[str, str], tuple[Any, Write]]] = {}  # By `session_uid`, then by group and field.


def put(view: bpy.types.PropertyGroup, name: str, value: Any, write: Write) -> None:
    # The depsgraph of the viewport sets the original too. Any other shows a frame that the result does not follow.
    if not view.id_data.is_evaluated:
        fields = _waiting.setdefault(view.id_data.session_uid, {})
        fields[view.path_from_id(), name] = value, write


def get(view: bpy.types.PropertyGroup, name: str) -> Any:
    """Return the value that waits for a field, or None."""
    fields = _waiting.get(view.id_data.session_uid)
    return fields.get((view.path_from_id(), name), (None,))[0] if fields else None


def store(result: bpy.types.Object) -> None:
    for (path, _), (value, write) in _waiting.pop(result.session_uid, {}).items():
        write(result.path_resolve(path), value)


def store_all() -> None:
    for result in [each for each in bpy.data.objects if each.session_uid in _waiting] if _waiting else ():
        store(result)


def forget() -> None:
    _waiting.clear()
