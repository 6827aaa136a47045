"""The stack of a result, laid out like the modifier stack, in the sidebar and in the Properties editor."""

from typing import Any

import bpy

from ..backend.errors import VoxelsmithError
from ..backend.recipe.outputs import VolumeOutput
from ..backend.recipe.recipe import Recipe
from ..operators.buttons import OUTPUT_BUTTONS
from ..operators.layout import draw_settings
from ..scene.jobs import estimates
from ..scene.stack import shown, stack
from .common import Sidebar, draw_text
from .steps import draw_items, draw_picker, draw_step


class VIEW3D_UL_voxelsmith_sources(bpy.types.UIList):
    def draw_item(self, _context: Any, layout: Any, _data: Any, item: Any, _icon: int, _owner: Any, _name: str) -> None:
        if stack.exists(item.object):
            row = layout.split(factor=0.55)
            row.label(text=item.object.name, translate=False, icon=f"OUTLINER_OB_{item.object.type}")
            row.prop(item, "surfaces", text="")
        else:
            layout.alert = True
            layout.label(text="Deleted", icon="ERROR")


class _Stack:
    layout: bpy.types.UILayout

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return shown.result_in(context) is not None

    def draw_header_preset(self, context: bpy.types.Context) -> None:
        # Here, since a row that came and went would move the field that is being dragged.
        if stack.shows_preview(result := shown.result_in(context)):
            self.layout.label(text="Preview  ", icon="ERROR")
        elif result.voxelsmith.is_outdated:
            self.layout.label(text="Out of Date  ", icon="ERROR")

    def draw(self, context: bpy.types.Context) -> None:
        layout, result = self.layout, shown.result_in(context)
        own, is_active = result.voxelsmith, result == context.view_layer.objects.active
        try:
            recipe = stack.recipe_of(result)
        except VoxelsmithError as error:
            draw_text(layout, [str(error)], is_error=True)
            return
        if not is_active:
            layout.operator("voxelsmith.select", text=result.name, translate=False, icon="BACK").name = result.name
        layout.enabled = stack.is_editable(result)
        row = layout.row(align=True)
        row.prop(own, "is_live", toggle=True)
        row.operator("voxelsmith.update")
        row.operator("voxelsmith.apply")
        if own.error and not 0 < own.error_step <= len(recipe.steps):
            draw_text(layout.box(), [own.error], is_error=True)
        if own.report_json:
            _draw_report(layout, result)
        _draw_sources(layout, own, recipe)
        draw_settings(layout.column(), own.settings, Recipe, has_points=recipe.asks_for_balls)
        estimate = layout.column()
        estimate.active = False
        draw_text(estimate, estimates.for_result(result, recipe))

        layout.operator("wm.call_menu", text="Add Step", icon="ADD").name = "VIEW3D_MT_voxelsmith_add_step"
        for index, step in enumerate(recipe.steps[: len(own.steps)]):
            draw_step(layout, result, index, step)
        _draw_output(layout, own, recipe, is_active)


class VIEW3D_PT_voxelsmith_stack(_Stack, Sidebar):
    bl_label = "Stack"


class _Properties(_Stack, bpy.types.Panel):
    bl_label = "Voxelsmith"
    bl_space_type = "PROPERTIES"
    bl_region_type = "WINDOW"


class DATA_PT_voxelsmith_stack(_Properties):
    bl_context = "modifier"


class DATA_PT_voxelsmith_stack_of_empty(_Properties):
    """An empty has no tab for modifiers."""

    bl_context = "data"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(context.object and context.object.type == "EMPTY" and super().poll(context))


def _draw_report(layout: bpy.types.UILayout, result: bpy.types.Object) -> None:
    report = result.voxelsmith.report
    size, *details = estimates.in_words(report)
    header, body = layout.panel("voxelsmith_report")
    header.label(text=size, translate=False, icon="ERROR" if report["warnings"] else "NONE")
    if result.type == "MESH":
        is_shown = stack.shows_repairs(result)
        header.operator("voxelsmith.show_repairs", text="", icon="COLOR", depress=is_shown).show = not is_shown
    if body:
        draw_text(body, [*details, *report["warnings"]])


def _draw_output(layout: bpy.types.UILayout, own: Any, recipe: Recipe, is_active: bool) -> None:
    header, body = layout.panel_prop(own, "shows_output")
    header.label(text=f"Output: {recipe.output.name.title()}")
    if not body:
        return
    kinds = body.row(align=True)
    kinds.enabled = is_active  # These buttons work on the selection.
    for name, operator in OUTPUT_BUTTONS.items():
        kinds.operator(f"voxelsmith.{operator}", text=name.title(), depress=name == recipe.output.name)
    draw_settings(body.column(), getattr(own, recipe.output.name), type(recipe.output))
    if isinstance(recipe.output, VolumeOutput) and is_active:
        body.operator("voxelsmith.export_volume", text="Export...", icon="EXPORT")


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
        draw_items(body.column(align=True), recipe.sources, own, -1, "sources")
        row = body.row(align=True)
        row.prop(own, "new_source", text="", icon="ADD", placeholder="Object or Collection")
        draw_picker(row, own, "new_source_object")
