"""Remesh in Place harms neither other objects nor the history of strokes."""

import bpy
import numpy as np
import pytest
from objects import add, link, select, state, world_mesh
from shapes import box


def remesh():
    return bpy.ops.voxelsmith.remesh_in_place("EXEC_DEFAULT", True, voxel_size_percent=10)


@pytest.mark.parametrize("mode", ["OBJECT", "SCULPT"])
def test_an_object_with_multires_keeps_the_mesh_that_it_shared(mode):
    sculpt = add(box(), "Sculpt")
    sculpt.modifiers.new("Multires", "MULTIRES")
    bpy.ops.object.multires_subdivide(modifier="Multires", mode="LINEAR")
    before = world_mesh(sculpt)[0]
    twin = link(sculpt.data, "Twin")
    bpy.ops.object.mode_set(mode=mode)
    remesh()
    assert (len(twin.data.polygons) > 400, twin.mode) == (True, mode)
    assert np.array_equal(world_mesh(sculpt)[0], before)


def test_plain_linked_duplicates_go_on_sharing():
    first = add(box())
    twin = link(first.data, "Twin")
    remesh()
    assert (first.data, len(first.data.polygons) > 400) == (twin.data, True)


def test_an_override_is_refused(tmp_path):
    bpy.data.libraries.write(str(tmp_path / "library.blend"), {source := add(box())})
    bpy.data.objects.remove(source)
    bpy.ops.wm.link(directory=f"{tmp_path}/library.blend/Object/", filename="Source")
    override = bpy.data.objects["Source"].override_create(remap_local_usages=True)
    override.data.override_create(remap_local_usages=True)
    select(override)
    before = state()
    with pytest.raises(RuntimeError, match="override"):
        remesh()
    assert (state(), override.data.library, len(override.data.polygons)) == (before, None, len(box()[1]))


@pytest.mark.parametrize("has_history", [False, True])
def test_sculpt_mode_keeps_slots_groups_and_attributes_and_leaves_nothing_behind(has_history):
    sculpt = add(box())
    for material in (None, bpy.data.materials.new("Skin"), bpy.data.materials.new("Unused"), None):
        sculpt.data.materials.append(material)
    sculpt.material_slots[3].link = "OBJECT"
    sculpt.material_slots[3].material = bpy.data.materials.new("Own")
    sculpt.data.polygons[0].material_index = 1
    for name in ("Empty", "All"):
        sculpt.vertex_groups.new(name=name).lock_weight = True
        sculpt.data.color_attributes.new(f"{name} Paint", "FLOAT_COLOR", "POINT")
    sculpt.vertex_groups["All"].add(range(8), 0.5, "REPLACE")
    sculpt.data.color_attributes.active_color_name = "All Paint"
    sculpt.data.use_mirror_x, sculpt.data.remesh_voxel_size = True, 0.25
    if has_history:
        bpy.ops.ed.undo_push()
    bpy.ops.object.mode_set("EXEC_DEFAULT", has_history, mode="SCULPT")

    def kept():
        mesh, groups = sculpt.data, sculpt.vertex_groups
        slots = [(each.name, each.link) for each in sculpt.material_slots]
        settings = mesh.name, mesh.color_attributes.active_color_name, mesh.use_mirror_x, mesh.remesh_voxel_size
        weights = [(each.name, each.lock_weight) for each in groups], groups.active_index, groups["All"].weight(7)
        return state(), len(bpy.data.node_groups), slots, settings, weights, {f.material_index for f in mesh.polygons}

    before = kept()
    remesh()
    assert len(sculpt.data.polygons) > 400
    assert kept() == before


def test_each_undo_in_sculpt_mode_takes_back_one_thing():
    def shown():
        mesh = bpy.context.object.data
        mask = mesh.attributes.get(".sculpt_mask")
        return len(mesh.polygons), round(mask.data[0].value, 2) if mask else 0

    add(box())
    bpy.ops.ed.undo_push()
    bpy.ops.object.mode_set("EXEC_DEFAULT", True, mode="SCULPT")
    history = [shown()]
    for mask in (0.25, 0.5, None, 0.75):
        remesh() if mask is None else bpy.ops.paint.mask_flood_fill("EXEC_DEFAULT", True, mode="VALUE", value=mask)
        history.append(shown())
    assert len(set(history)) == 5
    for step, states in ((bpy.ops.ed.undo, history[-2::-1]), (bpy.ops.ed.redo, history[1:])):
        assert [step() and shown() for _ in states] == states
