"""Steps that are worked in the viewport."""

import bpy
import numpy as np
import shapes
from checks import genus
from driver import click, drawn, into_viewport, module, mouse, move, press, screenshot, settled, undo, viewport
from objects import world_mesh

from __main__ import active, start


def drains_are_placed_by_clicking():
    yield from start(shapes.sphere(), across=48)
    with bpy.context.temp_override(**viewport()):
        bpy.ops.voxelsmith.hollow("INVOKE_DEFAULT", True, thickness_percent=5)
    yield from settled()
    yield from click("place_drains")
    yield from into_viewport()
    yield from move(mouse[0] - 100, mouse[1] - 150)
    for keys in ([], ["RIGHT_BRACKET"] * 3, []):
        for key in [*keys, "LEFTMOUSE"]:
            yield from press(key)
        yield from move(mouse[0] + 130, mouse[1] + 150)
    yield from press("BACK_SPACE")
    yield from drawn()
    yield from screenshot("placing_drains")
    yield from press("RET")
    yield from settled()
    yield from screenshot("drains")
    small, large = module("operators.drains").rings_of(active())
    assert np.allclose([small.center.length, large.center.length], 1, atol=0.02)
    assert large.diameter > 1.4 * small.diameter
    assert genus(world_mesh(active())) == 1
    yield from undo()
    assert not any(each.type == "EMPTY" for each in bpy.data.objects)


QUICK = []
OTHERS = [drains_are_placed_by_clicking]
