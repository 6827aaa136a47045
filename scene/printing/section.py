"""Clip the viewports at a plane, as Blender's clipping region does, and work out the faces that close the cut."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import bpy

from . import latest
from .size import box_of

if TYPE_CHECKING:
    import numpy as np

_EVERYWHERE = 30_000  # Pixels. Blender shades what lies outside the border that a clipping region was drawn with.


class Plane(NamedTuple):
    axis: int
    level: float
    side: int  # 1 if what lies above the level stays, and -1 if what lies below.

    @property
    def equation(self) -> tuple[float, ...]:
        """The factors and the constant of what is positive on the side that stays."""
        return *(float(self.side * (axis == self.axis)) for axis in range(3)), -self.side * self.level


caps: "np.ndarray | None" = None  # [triangle, 3, 3], in world space.


def plane_of(scene: bpy.types.Scene) -> Plane | None:
    if not scene.is_property_set("voxelsmith_print") or not (settings := scene.voxelsmith_print).shows_section:
        return None
    axis = "XYZ".index(settings.section_axis)
    low, high = settings.section_low[axis], settings.section_high[axis]
    side = 1 if axis == 1 else -1  # So that the cut faces Blender's front, right and top views.
    return Plane(axis, low + (high - low) * settings.section_position / 100, -side if settings.flips_section else side)


def follow() -> None:
    """Bring the viewports and the caps in line with the scene's settings. It may run operators, so a timer calls it."""
    global caps
    if plane := plane_of(bpy.context.scene):
        for window, area in latest.viewports():
            for region in (each for each in area.regions if each.type == "WINDOW"):
                _clip(window, area, region, plane)
        caps = _caps_at(plane)
    else:
        release()
    latest.redraw()


def is_clipped(view: bpy.types.RegionView3D) -> bool:
    """Tell a section from a region that the user has drawn, whose planes differ."""
    return view.use_clip_planes and view.clip_planes[0][:] == view.clip_planes[1][:]


def release() -> None:
    global caps
    caps = None
    forget()
    for area in (area for screen in bpy.data.screens for area in screen.areas if area.type == "VIEW_3D"):
        for view in (each.data for each in area.regions if each.type == "WINDOW"):
            if view and is_clipped(view):
                view.use_clip_planes = False


def forget() -> None:
    _meshes.cache_clear()


def _clip(window: bpy.types.Window, area: bpy.types.Area, region: bpy.types.Region, plane: Plane) -> None:
    if not region.data.use_clip_planes:  # Blender clips only once this operator has given the view a border.
        with bpy.context.temp_override(window=window, area=area, region=region):
            bpy.ops.view3d.clip_border(xmin=0, ymin=0, xmax=_EVERYWHERE, ymax=_EVERYWHERE)
    region.data.clip_planes = [plane.equation] * len(region.data.clip_planes)


def _caps_at(plane: Plane) -> "np.ndarray":
    import numpy as np

    from ...backend.printing.section import cut_faces

    def is_cut(owner: bpy.types.Object) -> bool:
        low, high = box_of([owner])
        return low[plane.axis] < plane.level < high[plane.axis]

    shown = (each for each in bpy.context.view_layer.objects if each.type == "MESH" and each.visible_get())
    cut = frozenset(each.session_uid for each in shown if each.display_type not in ("WIRE", "BOUNDS") and is_cut(each))
    faces = [cut_faces(*mesh, plane.axis, plane.level) for mesh in _meshes(cut)]
    return np.concatenate([np.empty((0, 3, 3)), *faces])


@lru_cache(1)
def _meshes(wanted: frozenset[int]) -> "list[tuple[np.ndarray, np.ndarray]]":
    import numpy as np

    from ...backend.printing.section import fanned
    from ...backend.recipe.operands import Named
    from ..data.sources import read_sets

    sets = {Named(str(each.session_uid)): [each] for each in bpy.context.scene.objects if each.session_uid in wanted}
    return [(each.vertices, fanned(each.faces)) for each in read_sets(sets, np.eye(4), False).values()]
