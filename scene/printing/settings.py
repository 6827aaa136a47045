"""What a scene stores about printing."""

import math
from typing import Any

import bpy

from ...backend.printing.findings import MIN_THICKNESS_MM
from . import events, latest, size

_SIZES_MM = 1e-3, 1e9  # What the fields take.


def _side(axis: int) -> Any:
    def resize(settings: "VoxelsmithPrint", millimeters: float) -> None:
        if 0 < (now := size.size_mm(bpy.context)[axis]) < math.inf:
            size.set_mm_per_unit(settings.id_data, size.mm_per_unit(settings.id_data) * millimeters / now)

    return bpy.props.FloatProperty(
        name="XYZ"[axis],
        description="Print the selection at this size in millimeters, by setting the unit scale of the scene",
        get=lambda _: size.size_mm(bpy.context)[axis],
        set=resize,
        min=_SIZES_MM[0],
        max=_SIZES_MM[1],
        step=100,
        precision=1,
        options=set(),
    )


def _toggle_section(settings: "VoxelsmithPrint", context: bpy.types.Context) -> None:
    if settings.shows_section:
        shown = [each for each in context.view_layer.objects if each.type == "MESH" and each.visible_get()]
        settings.section_low, settings.section_high = size.box_of(size.printed_objects(context) or shown)
        for shading in (area.spaces.active.shading for _, area in latest.viewports()):
            if shading.type not in ("SOLID", "WIREFRAME"):  # Blender clips in no others.
                shading.type = "SOLID"
    events.ask_for_section()


def _move_section(_settings: "VoxelsmithPrint", _context: bpy.types.Context) -> None:
    events.ask_for_section()


class VoxelsmithPrint(bpy.types.PropertyGroup):
    size_x: _side(0)
    size_y: _side(1)
    size_z: _side(2)
    min_thickness: bpy.props.FloatProperty(
        name="Least Wall (mm)",
        description="Count thinner walls as a failure, in printed millimeters. Zero allows any",
        default=MIN_THICKNESS_MM,
        min=0,
        step=10,
        options=set(),
    )
    shows_section: bpy.props.BoolProperty(
        name="Section",
        description="Look inside by hiding all on one side of a plane. No geometry changes",
        update=_toggle_section,
        options=set(),
    )
    section_axis: bpy.props.EnumProperty(
        name="Axis",
        items=[(axis, axis, f"Cut across the {axis} axis") for axis in "XYZ"],
        default="Y",
        update=_move_section,
        options=set(),
    )
    section_position: bpy.props.FloatProperty(
        name="Position",
        description="Move the plane through the model",
        subtype="PERCENTAGE",
        default=50,
        soft_min=0,
        soft_max=100,
        precision=1,
        update=_move_section,
        options=set(),
    )
    flips_section: bpy.props.BoolProperty(
        name="Flip", description="Show the other side of the plane", update=_move_section, options=set()
    )
    # The box through which the plane moves. It stays when the selection changes.
    section_low: bpy.props.FloatVectorProperty(options={"HIDDEN"})
    section_high: bpy.props.FloatVectorProperty(options={"HIDDEN"})

    @property
    def report(self) -> dict[str, Any]:
        """What the latest check found. It is empty once that is out of date."""
        bpy.context.evaluated_depsgraph_get()  # This reports any changes that are pending.
        return shown.check.as_dict() if (shown := latest.current(self.id_data)) else {}
