"""The stack of the active result, laid out like the modifier stack."""

from typing import Any

import bpy

from ..backend.errors import VoxelsmithError
from ..backend.recipe.operands import Listing, Named, Places, Sized, Solids, place_of
from ..backend.recipe.outputs import VolumeOutput
from ..backend.recipe.recipe import Recipe
from ..backend.recipe.steps import Hollow, Split, Step
from ..operators.buttons import OUTPUT_BUTTONS, draw_setting, draw_settings, label_of
from ..operators.repairs import shows_repairs
from ..scene.jobs import estimates
from ..scene.stack import stack
from ..scene.stack.fields import shown_settings
from .common import Sidebar, draw_text

_MOST_ITEMS = 8


class VIEW3D_UL_voxelsmith_sources(bpy.types.UIList):
    def draw_item(self, _context: Any, layout: Any, _data: Any, item: Any, _icon: int, _owner: Any, _name: str) -> None:
        if stack.exists(item.object):
            row = layout.split(factor=0.55)
            row.label(text=item.object.name, translate=False, icon=f"OUTLINER_OB_{item.object.type}")
            row.prop(item, "surfaces", text="")
        else:
            layout.alert = True
            layout.label(text="Deleted", icon="ERROR")


class VIEW3D_PT_voxelsmith_stack(Sidebar):
    bl_label = "Stack"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return stack.has_stack(context.object)

    def draw_header_preset(self, context: bpy.types.Context) -> None:
        # Here, since a row that came and went would move the field that is being dragged.
        if status := _status_of(context.object):
            self.layout.label(text=f"{status[0]}  ", icon="ERROR")

    def draw(self, context: bpy.types.Context) -> None:
        layout, own = self.layout, context.object.voxelsmith
        try:
            recipe = stack.recipe_of(context.object)
        except VoxelsmithError as error:
            draw_text(layout, [str(error)], is_error=True)
            return
        layout.enabled = stack.is_editable(context.object)
        row = layout.row(align=True)
        row.prop(own, "is_live", toggle=True)
        row.operator("voxelsmith.update")
        row.operator("voxelsmith.apply")
        if own.error and not 0 < own.error_step <= len(recipe.steps):
            draw_text(layout.box(), [own.error], is_error=True)
        _draw_sources(layout, own, recipe)
        draw_settings(layout.column(), own.settings, Recipe)
        estimate = layout.column()
        estimate.active = False
        draw_text(estimate, estimates.for_report(own.report, recipe))

        layout.operator_menu_enum("voxelsmith.step_add", "type", icon="ADD")
        for index, (step, stored) in enumerate(zip(recipe.steps, own.steps, strict=False)):
            _draw_step(layout, index, step, stored, own.error if own.error_step == index + 1 else "")

        output = layout.column()
        output.use_property_split = True
        output.use_property_decorate = False
        split = output.split(factor=0.4)
        split.alignment = "RIGHT"
        split.label(text="Output")
        kinds = split.grid_flow(row_major=True, columns=2, align=True)
        for name, operator in OUTPUT_BUTTONS.items():
            kinds.operator(f"voxelsmith.{operator}", text=name.title(), depress=name == recipe.output.name)
        draw_settings(output, getattr(own, recipe.output.name), type(recipe.output))
        if isinstance(recipe.output, VolumeOutput):
            output.operator("voxelsmith.export_volume", text="Export...", icon="EXPORT")
        if status := _status_of(context.object):
            draw_text(layout.box(), [status[1]])
        elif report := own.report:
            size = f"{report['lines'][0].split(', volume')[0]}, {estimates.in_units(report['volume'], 3)}"
            draw_text(layout.box(), [size, *report["lines"][1:], *report["warnings"]])
            if context.object.type == "MESH":
                is_shown = shows_repairs(context.object)
                layout.operator("voxelsmith.show_repairs", icon="COLOR", depress=is_shown).show = not is_shown


def _status_of(result: bpy.types.Object) -> tuple[str, str] | None:
    """Say, in a word and in full, how a result falls short of its stack."""
    if stack.shows_preview(result):
        return "Preview", "This is a coarse preview. Update gives the full result"
    if result.voxelsmith.is_outdated:
        return "Out of Date", "This result is out of date, since its settings or inputs have changed"
    return None


def _draw_sources(layout: bpy.types.UILayout, own: Any, recipe: Recipe) -> None:
    header, body = layout.panel("voxelsmith_sources", default_closed=True)
    header.label(text=f"Sources ({len(own.sources) + len(recipe.sources.items)})")
    firsts = [stored.object for stored in own.sources[:1] if stored.object]
    firsts += [each for name in recipe.sources.named() for each in stack.members_of(name.name)[:1]]
    are_shown = any(each.visible_get() for each in firsts)
    text, icon = ("Hide", "HIDE_OFF") if are_shown else ("Show", "HIDE_ON")
    header.operator("voxelsmith.show_sources", text=text, icon=icon).show = not are_shown
    if body:
        if own.sources:
            row = body.row()
            row.template_list("VIEW3D_UL_voxelsmith_sources", "", own, "sources", own, "active_source", rows=2)
            row.operator("voxelsmith.source_remove", text="", icon="REMOVE")
        _draw_items(body, recipe.sources, -1, "sources")
        body.prop(own, "new_source", text="", icon="ADD", placeholder="Object or Collection")


def _draw_items(layout: bpy.types.UILayout, listing: Listing, step: int, setting: str) -> None:
    most = len(listing.items) if isinstance(listing, Places) else _MOST_ITEMS  # Each place has its own size to set.
    for index, listed in enumerate(listing.items[:most]):
        row = layout.row(align=True)
        item = place_of(listed)
        found = stack.find(item.name) if isinstance(item, Named) else None
        icon = "OBJECT_DATA" if found else "DOT"
        if isinstance(found, bpy.types.Collection):
            icon = "OUTLINER_COLLECTION"
        row.label(
            text=getattr(item, "name", None) or str(item if isinstance(item, int) else item.to_json()),
            icon=icon,
            translate=False,
        )
        if isinstance(item, Named) and isinstance(listing, Solids) and getattr(found, "type", "") != "EMPTY":
            text = "" if item.surfaces == "recipe" else item.surfaces.title()
            choose = row.operator_menu_enum("voxelsmith.item_surfaces", "surfaces", text=text, icon="MOD_SOLIDIFY")
            choose.step, choose.setting, choose.index = step, setting, index
        if isinstance(listing, Places) and not isinstance(item, int):
            size = row.operator("voxelsmith.item_diameter", text=_diameter_text(listed), icon="MESH_CIRCLE")
            size.step, size.setting, size.index = step, setting, index
        remove = row.operator("voxelsmith.item_remove", text="", icon="X", emboss=False)
        remove.step, remove.setting, remove.index = step, setting, index
    if len(listing.items) > most:
        layout.label(text=f"And {len(listing.items) - most} more")


def _diameter_text(item: object) -> str:
    if not isinstance(item, Sized):
        return ""
    return str(item.diameter.to_json()) if item.diameter.unit else estimates.in_units(item.diameter.value, 1)


def _draw_step(layout: bpy.types.UILayout, index: int, step: Step, stored: Any, error: str) -> None:
    box = layout.box()
    view = getattr(stored, step.name)
    header = box.row(align=True)
    header.prop(
        stored, "is_expanded", text="", emboss=False, icon="DOWNARROW_HLT" if stored.is_expanded else "RIGHTARROW"
    )
    title = header.row()
    title.alert = bool(error)
    title.active = not step.mute
    title.label(text=label_of(step))
    header.prop(view, "mute", text="", emboss=False, icon="CHECKBOX_DEHLT" if step.mute else "CHECKBOX_HLT")
    for action, icon in (("UP", "TRIA_UP"), ("DOWN", "TRIA_DOWN"), ("DUPLICATE", "DUPLICATE"), ("REMOVE", "X")):
        button = header.operator("voxelsmith.step_edit", text="", icon=icon, emboss=False)
        button.index, button.action = index, action
    if error:
        draw_text(box, [error], is_error=True)
    if not stored.is_expanded:
        return
    body = box.column()
    body.use_property_split = True
    body.use_property_decorate = False
    body.active = not step.mute
    for setting in filter(lambda each: step.uses(each.name), shown_settings(step)):
        if not isinstance(value := getattr(step, setting.name), Listing):
            draw_setting(body, view, setting)
            continue
        row = body.row(align=True)
        row.prop(view, setting.name, placeholder="Add")
        if isinstance(value, Places):
            add = row.operator("voxelsmith.item_add", text="", icon="ADD")
        else:
            add = row.operator_menu_enum("voxelsmith.item_add", "shape", text="", icon="ADD")
        add.step = index
        add.setting = setting.name
        if isinstance(step, Hollow):
            body.operator("voxelsmith.place_drains", icon="RESTRICT_SELECT_OFF").step = index
        if value.items:
            split = body.split(factor=0.1 if isinstance(value, Places) else 0.38)
            split.separator()
            _draw_items(split.column(align=True), value, index, setting.name)
    if isinstance(step, Split):
        body.operator("voxelsmith.separate_pieces", icon="MOD_EXPLODE")
