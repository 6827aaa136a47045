"""One step of a stack, and the lists of operands, masks and places in it."""

from typing import Any

import bpy

from ..backend.recipe.operands import Listing, Named, Places, Sized, Solids, place_of
from ..backend.recipe.settings import Setting
from ..backend.recipe.steps import Hollow, Split, Step
from ..operators.catalog import entry_of
from ..operators.layout import Rows
from ..scene.jobs.estimates import in_units
from ..scene.stack import stack, walls
from ..scene.stack.fields import clear_picker, shown_settings
from .common import draw_text

_MOST_ITEMS = 4  # That a closed list shows.
_PICKER_UNITS = 2.1  # Room for the icon that lists the objects, and for the eyedropper.
_WIDE_PIXELS = 320  # In a narrower region the arrows would crowd out a step's name, and are only in its menu.


def draw_step(layout: bpy.types.UILayout, result: bpy.types.Object, index: int, step: Step) -> None:
    own, box = result.voxelsmith, layout.box()
    stored = own.steps[index]
    error = own.error if own.error_step == index + 1 else ""
    _draw_header(box.row(align=True), stored, index, step, bool(error))
    if error:
        draw_text(box, [error], is_error=True)
    if not step.mute and (change := walls.change_of(result, index)):
        _draw_wall_change(box, index, *change)
    if not stored.is_expanded:
        return
    body = box.column()
    body.active = not step.mute
    is_active = result == bpy.context.view_layer.objects.active
    settings = [each for each in shown_settings(step) if step.uses(each.name)]
    rows = Rows(body, settings)
    for setting in settings:
        if not isinstance(listing := getattr(step, setting.name), Listing):
            rows.draw(getattr(stored, step.name), setting)
            continue
        _draw_adder(rows, getattr(stored, step.name), index, setting)
        if isinstance(step, Hollow) and is_active and bpy.context.area.type == "VIEW_3D":
            body.operator("voxelsmith.place_drains", icon="RESTRICT_SELECT_OFF").step = index
        if listing.items:
            draw_items(body.column(align=True), listing, stored, index, setting.name)
    if isinstance(step, Split) and is_active:
        body.operator("voxelsmith.separate_pieces", icon="MOD_EXPLODE")


def _draw_header(header: bpy.types.UILayout, stored: Any, index: int, step: Step, has_error: bool) -> None:
    entry = entry_of(step)
    arrow = "DOWNARROW_HLT" if stored.is_expanded else "RIGHTARROW"
    header.prop(stored, "is_expanded", text="", emboss=False, icon=arrow)
    title = header.row()
    title.alert, title.active = has_error, not step.mute
    title.prop(stored, "title", text="", icon=entry.icon)
    tick = "CHECKBOX_DEHLT" if step.mute else "CHECKBOX_HLT"
    header.prop(getattr(stored, step.name), "mute", text="", emboss=False, icon=tick)
    menu = header.row(align=True)
    menu.emboss = "NONE"
    menu.operator_menu_enum("voxelsmith.step_edit", "action", text="", icon="DOWNARROW_HLT").index = index
    is_wide = bpy.context.region.width > _WIDE_PIXELS * bpy.context.preferences.system.ui_scale
    for action, icon in (*(("UP", "TRIA_UP"), ("DOWN", "TRIA_DOWN")) * is_wide, ("REMOVE", "X")):
        button = header.operator("voxelsmith.step_edit", text="", icon=icon, emboss=False)
        button.index, button.action = index, action


def _draw_wall_change(layout: bpy.types.UILayout, index: int, before: float, now: float) -> None:
    old, new = in_units(before, 1), in_units(now, 1)
    draw_text(layout, [f"The thickness is not fixed, and has gone from {old} to {new}"], is_error=True)
    row = layout.row(align=True)
    for text, restore in ((f"Keep {old}", True), ("Dismiss", False)):
        button = row.operator("voxelsmith.wall_keep", text=text, translate=False)
        button.index, button.restore = index, restore


def _draw_adder(rows: Rows, view: Any, index: int, setting: Setting) -> None:
    row = rows.layout.row(align=True) if rows.is_narrow else rows.labelled(setting.label)
    row.prop(view, setting.name, text="", placeholder=f"Add {setting.label}" if rows.is_narrow else "Add")
    draw_picker(row, view, f"{setting.name}_object")
    if issubclass(setting.kind, Places):
        add = row.operator("voxelsmith.item_add", text="", icon="ADD")
    else:
        add = row.operator_menu_enum("voxelsmith.item_add", "shape", text="", icon="ADD")
    add.step, add.setting = index, setting.name


def draw_picker(row: bpy.types.UILayout, owner: Any, name: str) -> None:
    if getattr(owner, name):  # Undo has brought back the moment of picking.
        clear_picker(owner, name)
    picker = row.row(align=True)
    picker.ui_units_x = _PICKER_UNITS
    picker.prop(owner, name, text="", placeholder=" ")


def draw_items(layout: bpy.types.UILayout, listing: Listing, stored: Any, step: int, setting: str) -> None:
    """Draw the items of a list. A long one opens by the `lists_all` of `stored`."""
    is_long = len(listing.items) > _MOST_ITEMS + 1
    for index, listed in enumerate(listing.items[: _MOST_ITEMS if is_long and not stored.lists_all else None]):
        row, item = layout.row(align=True), place_of(listed)
        found = stack.find(item.name) if isinstance(item, Named) else None
        icon = "OUTLINER_COLLECTION" if isinstance(found, bpy.types.Collection) else "OBJECT_DATA" if found else "DOT"
        text = getattr(item, "name", None) or str(item if isinstance(item, int) else item.to_json())
        row.label(text=text, icon=icon, translate=False)
        buttons = []
        if isinstance(found, bpy.types.Object):
            row.operator("voxelsmith.select", text="", icon="RESTRICT_SELECT_OFF", emboss=False).name = found.name
        if isinstance(item, Named) and isinstance(listing, Solids) and getattr(found, "type", "") != "EMPTY":
            text = "" if item.surfaces == "recipe" else item.surfaces.title()
            buttons += [row.operator_menu_enum("voxelsmith.item_surfaces", "surfaces", text=text, icon="MOD_SOLIDIFY")]
        if isinstance(listing, Places) and not isinstance(item, int):
            buttons += [row.operator("voxelsmith.item_diameter", text=_diameter_text(listed), icon="MESH_CIRCLE")]
        for button in [*buttons, row.operator("voxelsmith.item_remove", text="", icon="X", emboss=False)]:
            button.step, button.setting, button.index = step, setting, index
    if is_long:
        text = "Show Fewer" if stored.lists_all else f"Show All {len(listing.items)}"
        layout.prop(stored, "lists_all", text=text, emboss=False, icon="TRIA_UP" if stored.lists_all else "TRIA_DOWN")


def _diameter_text(item: object) -> str:
    if not isinstance(item, Sized):
        return ""
    return str(item.diameter.to_json()) if item.diameter.unit else in_units(item.diameter.value, 1)
