"""The stack's own controls."""

import bpy
import shapes
from bpy_extras.view3d_utils import location_3d_to_region_2d
from driver import (
    click,
    drawn,
    enter,
    event,
    into_viewport,
    module,
    mouse,
    move,
    point_at,
    press,
    screenshot,
    settled,
    undo,
    viewport,
    window,
)
from objects import add, select

from __main__ import active, show, start


def steps_are_found_by_typing_and_lengths_take_any_unit():
    yield from start(shapes.sphere(), across=24)
    yield from enter("0.1m", "voxel_size_text", across=0.9)
    assert abs(bpy.context.scene.voxelsmith.voxel_size - 0.1) < 1e-6
    yield from click("voxelsmith.remesh(")
    yield from settled()
    yield from click("add_step")
    yield from screenshot("add_step")
    for letter in "fill":
        event(letter.upper(), "PRESS", unicode=letter)
        yield from drawn()
    for letter in "et":
        event(letter.upper(), "PRESS", unicode=letter)
    yield from screenshot("add_step_search")
    yield from press("RET")
    yield from settled()
    assert [row.title for row in active().voxelsmith.steps] == ["Fillet"]
    yield from enter("2 lightyears", ".distance_text", across=0.8)
    yield from screenshot("bad_length")
    yield from press("ESC")
    yield from enter("150mm", ".distance_text", across=0.8)
    yield from settled()
    assert abs(active().voxelsmith.steps[0].close.distance - 0.15) < 1e-6
    yield from undo()
    assert active().voxelsmith.steps[0].close.distance_text == "3vx"


def a_cutter_is_picked_and_its_stack_stays_in_view():
    yield from start(across=256)
    bpy.ops.wm.ply_import(filepath="/src/shared/data/stanford_bunny.ply", up_axis="Y", forward_axis="NEGATIVE_Z")
    source = active()
    source.name, source.scale = "Bunny", [0.1 / source.dimensions.y] * 3
    bpy.context.scene.unit_settings.length_unit = "MILLIMETERS"
    yield from show()
    yield from screenshot("sidebar_of_scan")
    yield from click("voxelsmith.hollow(")
    yield from settled()
    result = active()
    with bpy.context.temp_override(**viewport()):  # What the menu calls.
        bpy.ops.voxelsmith.step_add("INVOKE_DEFAULT", True, type="difference", variant="flat_cut")
        bpy.ops.voxelsmith.step_add("INVOKE_DEFAULT", True, type="difference")
    result.voxelsmith.steps[0].is_expanded = result.voxelsmith.steps[1].is_expanded = False
    cutter = add(shapes.box(), "Cutter", scale=(0.012,) * 3, location=(0.025, -0.015, 0.06))
    select(result)
    bpy.ops.ed.undo_push(message="Cutter")
    yield from settled()
    yield from click("operand_object", across=0.775)
    yield from screenshot("picking")
    view = viewport()["region"]
    x, y = location_3d_to_region_2d(view, view.data, cutter.location)
    yield from move(view.x + x, view.y + y)
    yield from press("LEFTMOUSE")
    yield from settled()
    assert (cutter.display_type, cutter.hide_render, cutter.visible_get()) == ("WIRE", True, True)
    assert result.voxelsmith.steps[2].difference.operand_object is None
    for redo, count in (False, 0), (True, 1):
        yield from undo(redo)
        result = active()
        assert len(module("scene.stack.stack").recipe_of(result).steps[2].operand.items) == count
    source, cutter = bpy.data.objects["Bunny"], bpy.data.objects["Cutter"]
    result.voxelsmith.steps[1].is_expanded, result.voxelsmith.steps[2].is_expanded = True, False
    result.voxelsmith.steps[2].title = "Window"
    yield from into_viewport()
    yield from settled()
    viewport()["area"].tag_redraw()
    yield from screenshot("stack")
    select(cutter)
    source.scale.y *= 1.3
    yield from settled()
    editor = next(each for each in window().screen.areas if each.type == "PROPERTIES")
    editor.spaces.active.context = "MODIFIER"
    yield from screenshot("stack_of_cutter")
    yield from click("wall_keep", across=0.3)
    yield from settled()
    assert module("scene.stack.stack").recipe_of(result).steps[1].thickness.unit == ""
    result.voxelsmith.steps[1].is_expanded, result.voxelsmith.steps[2].is_expanded = False, True
    for number in range(6):
        result.voxelsmith.steps[2].difference.operand = add(shapes.box(), f"Far {number}", location=(9, 0, 0)).name
    select(bpy.data.objects["Half Space"])
    yield from settled()
    yield from click("lists_all", across=0.5)
    assert result.voxelsmith.steps[2].lists_all
    editor.spaces.active.context = "DATA"
    yield from screenshot("long_list")
    bpy.context.scene.unit_settings.length_unit = "METERS"


def a_drag_suits_the_size_of_the_model():
    for side in (0.1, 2, 20, 150, 2000):
        yield from start(across=16)
        add(shapes.box(), scale=(side / 2,) * 3)
        yield from show()
        yield from click("voxelsmith.offset(", across=0.3)
        yield from settled()
        before = active().voxelsmith.steps[0].offset.distance
        yield from point_at(".distance", across=0.55)
        event("LEFTMOUSE", "PRESS")
        for _ in range(6):
            yield from move(mouse[0] + 20, mouse[1])
        event("LEFTMOUSE", "RELEASE")
        yield from settled()
        share = (active().voxelsmith.steps[0].offset.distance - before) / side
        assert 0.01 < share < 0.2, share


QUICK = [steps_are_found_by_typing_and_lengths_take_any_unit]
OTHERS = [a_cutter_is_picked_and_its_stack_stays_in_view, a_drag_suits_the_size_of_the_model]
