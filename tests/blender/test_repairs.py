"""Each source's own `surfaces`, the choices in the report, and Show Repairs."""

import bpy
import numpy as np
import pytest
from checks import contains
from objects import add, link, run, select, world_mesh
from shapes import moved, plane, uv_sphere

BOWL = uv_sphere(rings=16, top=np.pi / 2)
MIDDLES = [(0, 0, -0.5), (3, 0, -0.5)]


def filled(result):
    return contains(world_mesh(result), MIDDLES).tolist()


def test_a_source_has_its_own_surfaces_through_saving_and_a_change_of_type(tmp_path):
    select(add(BOWL, "Body"), add(moved(BOWL, (3, 0, 0)), "Cloak"))
    result = run(0.05)
    assert filled(result) == [True, True]
    assert "set Surfaces to Sheet" in result.voxelsmith.report["lines"][-1]
    result.voxelsmith.sources[1].surfaces = "sheet"
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "bowls.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "bowls.blend"))
    bpy.ops.voxelsmith.convert_to_volume()
    bpy.ops.voxelsmith.remesh()
    assert filled(bpy.context.object) == [True, False]


def test_a_handle_stays_a_handle_beside_a_source_with_its_own_surfaces():
    select(add(BOWL), link(None, "Handle", empty_display_type="CUBE", location=(3, 0, 0)))
    result = run(0.05)
    result.voxelsmith.sources[0].surfaces = "sheet"
    bpy.ops.voxelsmith.update()
    assert filled(result) == [False, False]


def test_a_listed_source_has_its_own_surfaces():
    add(moved(BOWL, (3, 0, 0)), "Cloak")
    add(BOWL)
    result = run(0.05, sources=[{"name": "Cloak", "surfaces": "sheet"}])
    assert filled(result) == [True, False]
    bpy.ops.voxelsmith.item_surfaces(step=-1, setting="sources", index=0, surfaces="recipe")
    bpy.ops.voxelsmith.update()
    assert filled(result) == [True, True]


def test_repairs_are_colored_until_the_next_update():
    select(add(BOWL), add(moved(plane(), (1.5, 0, -0.5))))
    result = run(0.05)
    bpy.ops.voxelsmith.show_repairs()
    colors = np.array([each.color for each in result.data.color_attributes.active_color.data])
    (x, y, z), warmth = world_mesh(result)[0].T, colors[:, 0] - colors[:, 2]
    assert (warmth[(z > -0.1) & (np.hypot(x, y) < 0.8)] > 0.5).all()
    assert (warmth[x > 1.2] < -0.5).all()
    assert (warmth[z < -0.7] == 0).all()
    bpy.ops.voxelsmith.update()
    assert not result.data.color_attributes


@pytest.mark.parametrize("operator", ["apply", "update"])
def test_the_sources_own_colors_come_back_after_the_repairs(operator):
    add(BOWL).data.color_attributes.new("Paint", "FLOAT_COLOR", "POINT")
    colors = run(0.1).data.color_attributes
    bpy.ops.voxelsmith.show_repairs()
    getattr(bpy.ops.voxelsmith, operator)()
    assert (colors.keys(), colors.active_color_name, colors.default_color_name) == (["Paint"], "Paint", "Paint")


def test_showing_repairs_discards_no_edit():
    add(BOWL)
    vertex = run(0.05).data.vertices[0]
    vertex.co.x = 5
    with pytest.raises(RuntimeError, match="edited by hand"):
        bpy.ops.voxelsmith.show_repairs()
    assert bpy.context.object.data.vertices[0].co.x == 5
