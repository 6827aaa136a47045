"""Splitting, extruding and displacing in a scene, and separating the pieces."""

import bpy
import numpy as np
import pytest
from checks import assert_solid, shell_volumes, volume
from objects import add, link, read_file, run, select, state, world_mesh
from shapes import box, flipped, joined, plane, sphere

from voxelsmith.scene.stack import stack


def dressed(source):
    """Give a source two materials, a vertex group, and UVs that are its x and y."""
    mesh = source.data
    for name in ("Left", "Right"):
        mesh.materials.append(bpy.data.materials.new(name))
    mesh.polygons.foreach_set("material_index", [face.center.x > 0 for face in mesh.polygons])
    mesh.uv_layers.new().uv.foreach_set(
        "vector", [n for each in mesh.loops for n in mesh.vertices[each.vertex_index].co.xy]
    )
    source.vertex_groups.new(name="All").add(range(len(mesh.vertices)), 0.5, "REPLACE")
    return source


def assert_dressed(result, tolerance):
    mesh = result.data
    assert [each.material for each in result.material_slots] == [bpy.data.materials[n] for n in ("Left", "Right")]
    assert all(face.material_index == (face.center.x > 0) for face in mesh.polygons if abs(face.center.x) > 0.3)
    misses = [
        (mesh.uv_layers[0].uv[each.index].vector - mesh.vertices[each.vertex_index].co.xy).length for each in mesh.loops
    ]
    assert np.median(misses) < tolerance
    assert result.vertex_groups["All"].weight(0) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    "step", [{"type": "extrude", "beyond": 0.3}, {"type": "displace"}, {"type": "thicken", "side": "back"}], ids=str
)
def test_new_surface_takes_the_attributes_beside_it(step):
    dressed(add(plane(8) if step["type"] == "thicken" else sphere()))
    assert_dressed(run(0.08, steps=[step]), 0.06)


def test_the_pieces_of_a_split_become_objects():
    source = dressed(add(sphere(), location=(0, 0, 2)))
    knife = link(None, "Knife", location=(0, 0, 2.2))
    knife.voxelsmith.shape = "half_space"
    select(source, knife)
    bpy.ops.voxelsmith.split(voxel_size=0.06, keys="2", clearance=0.02)
    whole = bpy.context.object
    assert "Placed 2 keys" in whole.voxelsmith.report["lines"]
    whole.voxelsmith.steps[0].split.keys = "0"  # The pieces are those of the stack as it is now.
    bpy.ops.voxelsmith.separate_pieces()
    low, high = (bpy.data.objects[f"{whole.name} Piece {number}"] for number in (1, 2))
    assert (set(bpy.context.selected_objects), whole.visible_get(), stack.has_stack(low)) == ({low, high}, False, False)
    assert (world_mesh(low)[0][:, 2].max(), world_mesh(high)[0][:, 2].min()) == pytest.approx((2.19, 2.21), abs=3e-3)
    for piece in (low, high):
        assert_solid(world_mesh(piece))
        assert_dressed(piece, 0.06)
        assert set(piece.data.attributes.keys()) <= set(whole.data.attributes.keys())


def test_close_pieces_keep_the_faces_of_their_source():
    bpy.ops.mesh.primitive_uv_sphere_add()
    bpy.context.object.data.uv_layers.remove(bpy.context.object.data.uv_layers[0])
    dressed(bpy.context.object)
    knife = {"type": "half_space", "center": [0, 0, 0.1]}
    result = run(0.04, steps=[{"type": "split", "operand": knife, "clearance": 0.02}], output={"keep_source": True})
    assert not result.data.validate()
    assert result.voxelsmith.report["kept_share"] > 0.85
    assert len(shell_volumes(world_mesh(result))) == 2
    assert_dressed(result, 0.3)  # Most corners are on the cut faces, which take the UVs of the skin.


def test_cavities_stay_with_their_piece():
    cavities = [flipped(sphere(radius, (x, 0, 0))) for radius, x in ((0.5, -0.4), (0.2, 0.6), (0.1, -0.4))]
    add(joined(box(), *cavities, sphere(0.3, (-0.4, 0, 0)), box((2, 0, 0), (3, 1, 1))))
    bpy.ops.voxelsmith.separate_pieces()
    found = [shell_volumes(world_mesh(bpy.data.objects[f"Source Piece {number}"])) for number in (1, 2, 3)]
    unit = volume(sphere())
    for own, expected in zip(found, ([8, -unit / 8, -0.008 * unit], [1], [0.027 * unit, -0.001 * unit]), strict=True):
        assert own == pytest.approx(expected, rel=1e-3)


def test_one_piece_is_refused():
    add(joined(box(), flipped(sphere(0.5))))
    before = state()
    with pytest.raises(RuntimeError, match="all one piece"):
        bpy.ops.voxelsmith.separate_pieces()
    assert state() == before


def test_extrude_follows_the_scene_and_goes_before_a_hollow():
    source = add(sphere(), rotation_euler=(1, 2, 3))
    result = run(0.08, steps=[{"type": "hollow", "thickness": 0.2}])
    bpy.ops.voxelsmith.step_add(type="extrude")
    assert [each.name for each in stack.recipe_of(result).steps] == ["extrude", "hollow"]
    result.voxelsmith.steps[0].extrude.beyond = 1
    for direction, turn in (((0, 0, -1), 1), ((0, 0, -1), 2), ((0, 1, 0), 2)):
        result.voxelsmith.steps[0].extrude.direction, source.rotation_euler.x = direction, turn
        bpy.ops.voxelsmith.update()
        assert len(shell_volumes(mesh := world_mesh(result))) == 2
        assert (mesh[0] @ direction).max() == pytest.approx(2, abs=0.02)


def test_a_knife_may_leave_the_solid_in_an_animation(tmp_path):
    knife = link(None, "Knife", empty_display_type="CUBE", empty_display_size=3)
    for frame, height in enumerate((-3, -9), 1):
        knife.location.z = height
        knife.keyframe_insert("location", frame=frame)
    bpy.context.scene.frame_set(1)
    add(box())
    run(0.2, steps=[{"type": "split", "operand": "Knife", "keys": 0}])
    bpy.ops.voxelsmith.bake(directory=str(tmp_path), frame_start=1, frame_end=2, format=".stl")
    volumes = [volume(read_file(each)) for each in sorted(tmp_path.rglob("*.stl"))]
    assert volumes == pytest.approx([8 - 4 * 0.3, 8], rel=0.06)
