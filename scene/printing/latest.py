"""The latest check, which holds for as long as its objects stay as they were. It is neither saved nor undone."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import bpy

from ...backend.printing.findings import Check, Walls
from .size import mm_per_unit

if TYPE_CHECKING:
    import numpy as np


@dataclass(eq=False)
class Latest:
    """A check of a mesh in millimeters, whose point x lies at `origin + x / mm_per_unit` in the world."""

    check: Check
    walls: Walls | None  # If their thickness is shown.
    origin: "np.ndarray"
    mm_per_unit: float
    title: str
    objects: frozenset[int]  # By `session_uid`.
    marked: str = ""  # The kind of finding that is shown,
    place: int = 0  # and which of its places was looked at last.

    def to_world(self, points: "np.ndarray") -> "np.ndarray":
        return self.origin + points / self.mm_per_unit


_latest: Latest | None = None


def get() -> Latest | None:
    return _latest


def shows_walls() -> bool:
    return bool(_latest and _latest.walls)


def put(latest: Latest | None) -> None:
    global _latest
    _latest = latest
    redraw()


def current(scene: bpy.types.Scene) -> Latest | None:
    """Return the latest check, unless it was made at another size or least thickness."""
    is_current = (
        _latest
        and _latest.mm_per_unit == mm_per_unit(scene)
        and math.isclose(_latest.check.min_thickness_mm, scene.voxelsmith_print.min_thickness, rel_tol=1e-6)
    )
    return _latest if is_current else None


def note_changes(changed: set[int]) -> None:
    """Forget the check if one of its objects has changed, or no longer shows."""
    if _latest and (
        not changed.isdisjoint(_latest.objects)
        or not _latest.objects
        <= {each.session_uid for each in bpy.context.view_layer.objects if each and each.visible_get()}
    ):
        put(None)


def viewports() -> list[tuple[bpy.types.Window, bpy.types.Area]]:
    windows = () if bpy.app.background else bpy.context.window_manager.windows
    return [(window, area) for window in windows for area in window.screen.areas if area.type == "VIEW_3D"]


def redraw() -> None:
    for _, area in viewports():
        area.tag_redraw()
