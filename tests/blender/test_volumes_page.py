"""The examples of the manual's page on volumes."""

import bpy
import numpy as np
from checks import examples, shell_volumes
from objects import add, world_mesh
from shapes import sphere


def test_the_recipes():
    fog, liquid = examples("volumes.md", "json")
    add(sphere()).data.color_attributes.new("Paint", "BYTE_COLOR", "CORNER")
    bpy.ops.voxelsmith.run(recipe=fog)
    grids = bpy.context.object.data.grids
    assert sorted(each.name for each in grids) == ["color", "density", "surface"]
    assert grids[grids.active_index].name == "density"  # The one that the viewport draws.
    points = np.indices((5, 5, 5)).reshape(3, -1).T * 0.3  # Their balls do not touch.
    for recipe in (liquid, "Liquid"):
        add((points, [])).data.attributes.new("radius", "FLOAT", "POINT").data.foreach_set("value", [0.1] * 125)
        bpy.ops.voxelsmith.run(recipe=recipe)
        assert len(shell_volumes(world_mesh(bpy.context.object))) == 1


def test_the_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(*examples("volumes.md", "python"), names := {})
    errors = np.linalg.norm(names["velocities"] - np.cross((0, 0, 1), names["vertices"] - 0.5), axis=1)
    assert errors.mean() < 0.08
