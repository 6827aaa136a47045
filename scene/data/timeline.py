"""Read animation, and visit other frames without results following."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import bpy

_ANIMATED = "objects", "shape_keys", "meshes", "curves", "armatures", "lattices", "node_groups", "materials", "textures"
_is_visiting = False


def is_visiting() -> bool:
    """Tell whether the frame is being changed only to read it."""
    return _is_visiting


def visit(frame: int, subframe: float = 0) -> None:
    """Evaluate the scene at a frame, and leave results as they are."""
    global _is_visiting
    bpy.context.view_layer.update()  # Or real changes would pass for those of the visit.
    _is_visiting = True
    try:
        bpy.context.scene.frame_set(frame, subframe=subframe)
    finally:
        _is_visiting = False


@contextmanager
def returning() -> Iterator[None]:
    """Come back to the current frame afterwards, and to any pose or value that has not been keyed yet."""
    scene = bpy.context.scene
    frame, subframe = scene.frame_current, scene.frame_subframe
    before = list(_keyed_values())
    try:
        yield
    finally:
        visit(frame, subframe)
        for owner, name, value in before:
            if _value_of(owner, name) != value:
                setattr(owner, name, value)


def curve_lists(player: bpy.types.AnimData | bpy.types.NlaStrip) -> list[Any]:
    """Return the collections of curves by which an action animates its user."""
    if not (action := player.action):
        return []
    if not hasattr(player, "action_slot"):  # Before Blender 4.4.
        return [action.fcurves]
    strips = (strip for layer in action.layers for strip in layer.strips) if player.action_slot else ()
    return [bag.fcurves for strip in strips if (bag := strip.channelbag(player.action_slot))]


def players_of(owner: bpy.types.ID) -> list[bpy.types.AnimData | bpy.types.NlaStrip]:
    """List whatever plays an action on a data block."""
    if not (animation := getattr(owner, "animation_data", None)):
        return []
    strips = (strip for track in animation.nla_tracks for strip in track.strips)
    return [each for each in (animation, *strips) if each.action]


def curves_of(owner: bpy.types.ID) -> list[bpy.types.FCurve]:
    """List the curves of all actions that play on a data block."""
    return [curve for each in players_of(owner) for curves in curve_lists(each) for curve in curves]


def is_animated(owner: bpy.types.ID) -> bool:
    animation = getattr(owner, "animation_data", None)
    return bool(animation and (animation.action or animation.drivers or animation.nla_tracks))


def _keyed_values() -> Iterator[tuple[Any, str, Any]]:
    others = (*bpy.data.cameras, *bpy.data.lights, *bpy.data.worlds, *bpy.data.scenes)
    blocks = [*(each for kind in _ANIMATED for each in getattr(bpy.data, kind)), *others]
    for block in (*blocks, *(tree for each in blocks if (tree := getattr(each, "node_tree", None)))):
        for path in {curve.data_path for curve in curves_of(block)}:
            # A custom property's path ends in its name in brackets, which `setattr` takes too.
            cut = path.rfind('["') if path.endswith('"]') else path.rfind(".")
            with suppress(ValueError, AttributeError):  # A curve may outlive its property.
                owner = block.path_resolve(path[:cut]) if cut > 0 else block
                name = path[max(cut, 0) :].removeprefix(".")
                yield owner, name, _value_of(owner, name)


def _value_of(owner: Any, name: str) -> Any:
    value = owner.path_resolve(name)
    return value if isinstance(value, str | set) or not hasattr(value, "__len__") else tuple(value)
