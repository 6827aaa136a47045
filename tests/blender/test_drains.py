"""Drains and flat bases through the interface."""

import bpy
import numpy as np
import pytest
from checks import contains, genus, shell_volumes
from objects import add, run, select, world_mesh
from shapes import box, sphere

from voxelsmith.operators.drains import rings_of
from voxelsmith.scene.stack import stack

HOLLOW = {"type": "hollow", "thickness": 0.2}


def is_sealed(result):
    return any("sealed" in line for line in result.voxelsmith.report["lines"][3:])


def test_placed_drains_have_their_sizes_and_follow_the_source():
    source = add(box(), location=(3, 0, 0))
    result = run(0.05, steps=[HOLLOW])
    assert is_sealed(result)
    bpy.ops.voxelsmith.place_drains(location=(3, 0, -1))
    bpy.ops.voxelsmith.place_drains(location=(3, 0, 1), normal=(0, 0, 1), diameter=0.8)
    bpy.ops.voxelsmith.place_drains(location=(4, 0, 0), normal=(1, 0, 0))
    bpy.ops.voxelsmith.item_diameter(step=0, setting="drains", index=2, diameter=0.5)
    bpy.data.objects["Drain.001"].name = "Vent"
    source.location.x = 0
    bpy.context.view_layer.update()
    bpy.ops.voxelsmith.update()
    rings = list(rings_of(result))
    assert [each.diameter for each in rings] == pytest.approx([0.3, 0.8, 0.5])
    assert np.allclose([each.center for each in rings], [(0, 0, -1), (0, 0, 1), (1, 0, 0)], atol=1e-5)
    mesh = world_mesh(result)
    for center, _, diameter in rings:
        beside = [0.9 * np.array(center) + (0, diameter / 2 + step, 0) for step in (-0.06, 0.06)]
        assert contains(mesh, beside).tolist() == [False, True]
    assert (genus(mesh), is_sealed(result)) == (2, False)


@pytest.mark.parametrize(("opened", "line"), [(0, "Small pockets"), (2.5, "The hollow has no drain")])
def test_a_cut_into_the_main_void_leaves_only_pockets(opened, line):
    add(box((opened - 0.1, -0.1, 0), (opened + 0.1, 0.1, 2)), "Cutter")
    select(add(box((2, -0.4, -0.4), (2.8, 0.4, 0.4)), "Ear"), add(box()))
    result = run(0.05, steps=[HOLLOW, {"type": "difference", "operand": "Cutter"}, {"type": "smooth"}])
    assert [each[: len(line)] for each in result.voxelsmith.report["lines"] if "would trap" in each] == [line]


def test_a_drain_needs_a_hollow():
    add(box())
    run(0.2)
    with pytest.raises(RuntimeError, match="needs a Hollow"):
        bpy.ops.voxelsmith.place_drains()
    assert "Drain" not in bpy.data.objects


@pytest.mark.parametrize(
    ("shape", "order"), [("half_space", ["difference", "hollow"]), ("box", ["hollow", "difference"])]
)
def test_a_flat_base_goes_before_the_hollow_and_keeps_its_floor(shape, order):
    add(sphere())
    result = run(0.05, steps=[HOLLOW])
    bpy.ops.voxelsmith.step_add(type="difference")
    bpy.ops.voxelsmith.item_add(step=1, setting="operand", shape=shape)
    assert [each.name for each in stack.recipe_of(result).steps] == order
    bpy.data.objects[shape.replace("_", " ").title()].location.z = -0.7
    bpy.ops.voxelsmith.update()
    assert (len(shell_volumes(world_mesh(result))), is_sealed(result)) == ((2, True) if shape != "box" else (1, False))
