"""Which stack the interface shows and edits: an object's own, or that of a result that reads the object."""

from contextlib import suppress

import bpy

from ...backend.errors import VoxelsmithError
from . import stack

_latest = ""  # The name of the result that was shown last, which wins where several read one object.


def result_in(context: bpy.types.Context) -> bpy.types.Object | None:
    global _latest
    chosen = getattr(context, "object", None) or context.view_layer.objects.active  # An editor may have pinned one.
    if chosen is None:
        return None
    objects = context.view_layer.objects
    if stack.has_stack(chosen):
        result = chosen
    elif _reads(latest := objects.get(_latest), chosen):
        result = latest
    else:
        result = next((each for each in objects if _reads(each, chosen)), None)
    _latest = result.name if result else _latest
    return result


def _reads(candidate: bpy.types.Object | None, chosen: bpy.types.Object) -> bool:
    with suppress(VoxelsmithError):
        return stack.has_stack(candidate) and chosen in stack.inputs_of(candidate, with_muted=True)
    return False
