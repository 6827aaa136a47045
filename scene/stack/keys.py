"""The keyframes and drivers of a stack's settings, whose paths hold the number of their step."""

import re
from collections.abc import Callable, Sequence

import bpy

from ..data.timeline import curve_lists, players_of

_STEP_PATH = re.compile(r"voxelsmith\.steps\[(\d+)\]\.(\w+)\.")


def reorder(result: bpy.types.Object, order: Sequence[int]) -> None:
    """Have keys follow their steps, given the old index of each. A copy gets none, and a removed step's go."""

    def moved(path: str) -> str | None:
        if not (found := _STEP_PATH.match(path)):
            return path
        old = int(found[1])
        return f"{path[: found.start(1)]}{order.index(old)}{path[found.end(1) :]}" if old in order else None

    _rewrite(result, moved)
    drivers = (each for owner in bpy.data.objects if owner.animation_data for each in owner.animation_data.drivers)
    for target in (each for curve in drivers for variable in curve.driver.variables for each in variable.targets):
        if target.id == result and (path := moved(target.data_path) or "") != target.data_path:
            target.data_path = path


def keep_matching(result: bpy.types.Object, steps: Sequence[str]) -> None:
    """Remove the keys of steps that are no longer there, given the type of each that is."""
    present = set(enumerate(steps))
    _rewrite(
        result,
        lambda path: None if (found := _STEP_PATH.match(path)) and (int(found[1]), found[2]) not in present else path,
    )


def remove_all(result: bpy.types.Object) -> None:
    _rewrite(result, lambda path: None if path.startswith("voxelsmith.") else path)


def _rewrite(result: bpy.types.Object, changed: Callable[[str], str | None]) -> None:
    lists = [result.animation_data.drivers] if result.animation_data else []
    for player in players_of(result):
        if any(changed(each.data_path) != each.data_path for curves in curve_lists(player) for each in curves):
            _make_own(player)
            lists += curve_lists(player)
    for curves in lists:
        for curve in list(curves):
            if (path := changed(curve.data_path)) is None:
                curves.remove(curve)
            elif path != curve.data_path:
                curve.data_path = path


def _make_own(player: bpy.types.AnimData | bpy.types.NlaStrip) -> None:
    """Copy an action that also animates something else, whose steps have not moved."""
    if player.action.library or player.action.users - player.action.use_fake_user > 1:
        slot = getattr(player, "action_slot", None)
        player.action = player.action.copy()
        if slot:
            player.action_slot = player.action.slots[slot.identifier]
