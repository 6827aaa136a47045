"""Let Blender evaluate objects that are hidden."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import bpy

_revealed: list[bpy.types.Object] = []


def is_revealed(candidate: bpy.types.Object) -> bool:
    """Tell whether an object is shown only for the moment."""
    return candidate in _revealed


def unevaluated(objects: Iterable[bpy.types.Object]) -> list[bpy.types.Object]:
    """List the objects that Blender may not evaluate, and whose changes it then does not report."""
    hidden = [each for each in objects if not each.visible_get()]
    if any(collection.hide_viewport for collection in bpy.data.collections):
        return hidden
    return [each for each in hidden if each.hide_viewport or not each.hide_get()]  # The eye alone stops nothing.


def with_backgrounds(scene: bpy.types.Scene) -> list[bpy.types.Scene]:
    """List a scene and those that it shows behind its own objects. Blender allows no cycle of them."""
    return [scene, *(with_backgrounds(scene.background_set) if scene.background_set else ())]


def is_plain(candidate: bpy.types.Object) -> bool:
    """Tell whether an object is at most one mesh, so that it can be read without listing instances."""
    has_instances = candidate.is_instancer or any(
        each.type in ("NODES", "PARTICLE_SYSTEM") for each in candidate.modifiers
    )
    return candidate.type in ("MESH", "EMPTY") and not has_instances


@contextmanager
def revealed(objects: Sequence[bpy.types.Object]) -> Iterator[None]:
    """Show objects for a moment, however they are hidden: Blender lists the instances of visible ones only."""
    top = bpy.context.scene.collection
    with ExitStack() as undo:
        stopped = set(unevaluated(objects))
        hidden = [each for each in objects if each in stopped or not (each.visible_get() or is_plain(each))]
        for each in hidden:
            _revealed.append(each)
            undo.callback(_revealed.pop)
            if each.hide_viewport:
                each.hide_viewport = False
                undo.callback(setattr, each, "hide_viewport", True)
            if top not in each.users_collection:
                top.objects.link(each)
                undo.callback(top.objects.unlink, each)
        if hidden:
            bpy.context.view_layer.update()
        for each in hidden:
            if each.hide_get():
                each.hide_set(False)
                undo.callback(each.hide_set, True)
        yield
