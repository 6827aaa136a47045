"""What the panels share."""

import textwrap
from collections.abc import Iterable

import bpy

_LETTER_WIDTH = 5.9  # In pixels; labels do not wrap by themselves.


class Sidebar(bpy.types.Panel):
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Voxelsmith"


def draw_text(layout: bpy.types.UILayout, sentences: Iterable[str], *, is_error: bool = False) -> None:
    """Draw sentences, wrapped to the width of the region."""
    context = bpy.context
    column = layout.column(align=True)
    column.alert = is_error
    column.scale_y = 0.85
    width = max(int((context.region.width / context.preferences.system.ui_scale - 55) / _LETTER_WIDTH), 10)
    for sentence in sentences:
        for line in textwrap.wrap(sentence, width):
            column.label(text=line, translate=False)
