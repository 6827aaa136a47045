"""Let Blender evaluate objects that are hidden."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import bpy


@contextmanager
def revealed(objects: Sequence[bpy.types.Object]) -> Iterator[None]:
    """Show objects for a moment, however they are hidden: Blender lists the instances of visible ones only."""
    top = bpy.context.scene.collection
    with ExitStack() as undo:
        hidden = [each for each in objects if not each.visible_get()]
        for each in hidden:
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
